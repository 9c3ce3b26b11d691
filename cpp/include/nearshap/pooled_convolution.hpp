#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "nearshap/execution.hpp"
#include "nearshap/matrix.hpp"

namespace nearshap {

// DeepLIFT's backward step through max pooling and the convolution before it. Only one of a
// window's inputs gets a multiplier, so the transposed convolution visits just those.
//
// Images are flattened as (height, width, channels).
class PooledConvolution {
 public:
  struct Axis {
    std::size_t size, kernel, stride, padding;

    std::size_t padded() const { return size + 2 * padding; }
    std::size_t convolved() const { return (padded() - kernel) / stride + 1; }
  };

  // What the forward pass kept, with a line for each of some rows.
  struct Activations {
    MatrixView<const float> convolved, pooled;
    MatrixView<const std::int64_t> winners;  // for each pooled number, its place in `convolved`
  };

  // `weights` has a line for each output channel, which holds its kernel as an image. `factors`
  // are the constants by which each convolved number is scaled before it is pooled.
  PooledConvolution(Axis height, Axis width, MatrixView<const float> weights,
                    std::span<const float> factors, std::size_t pooled_height);

  std::size_t inputs() const { return height_.size * width_.size * channels_; }

  // `multipliers` and `result` have a line for each row, reference and output, in that order.
  void backward(const Activations& rows, const Activations& references,
                MatrixView<const float> multipliers, MatrixView<float> result,
                const Execution& execution) const;

 private:
  Axis height_, width_;
  std::size_t filters_, channels_, pooled_height_;
  std::size_t line_;  // a kernel's line of pixels, filled with zeros to whole vectors
  std::vector<float> weights_, factors_;
  std::vector<std::uint32_t> corners_;  // of each convolved number's window, in the padded image
};

}  // namespace nearshap
