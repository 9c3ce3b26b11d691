#include "nearshap/pooled_convolution.hpp"

#include <algorithm>
#include <limits>

#include "support/lanes.hpp"
#include "support/parallel.hpp"
#include "support/require.hpp"

namespace nearshap {
namespace {

constexpr std::size_t kFloats = kLanes<float>;

// A kernel, to be added to the padded image so many times over.
struct Stamp {
  std::uint32_t corner, kernel;
  float times;
};

NEARSHAP_WIDE void add_line(std::span<const Stamp> stamps, const float* weights, std::size_t line,
                            float* image) {
  for (const auto [corner, kernel, times] : stamps) {
    for (std::size_t j = 0; j < line; j += kFloats) {
      Lanes<float> sum, weight;
      load(sum, image + corner + j);
      load(weight, weights + kernel + j);
      sum += weight * times;
      store(sum, image + corner + j);
    }
  }
}

}  // namespace

PooledConvolution::PooledConvolution(Axis height, Axis width, MatrixView<const float> weights,
                                     std::span<const float> factors, std::size_t pooled_height)
    : height_(height),
      width_(width),
      filters_(weights.rows),
      pooled_height_(pooled_height),
      factors_(factors.begin(), factors.end()) {
  for (const Axis& axis : {height, width})
    require(axis.stride && axis.kernel && axis.kernel <= axis.padded(), "the kernel does not fit");
  channels_ = weights.columns / (height.kernel * width.kernel);
  const std::size_t used = width.kernel * channels_;
  line_ = (used + kFloats - 1) / kFloats * kFloats;
  require(filters_ && pooled_height && weights.columns == height.kernel * used &&
              factors.size() == height.convolved() * width.convolved() * filters_,
          "the weights and factors do not match the image");
  require(height.padded() * width.padded() * channels_ + filters_ * height.kernel * line_ <
              std::numeric_limits<std::uint32_t>::max(),
          "the image is too large");
  weights_.resize(filters_ * height.kernel * line_);
  for (std::size_t i = 0; i < filters_ * height.kernel; ++i)
    std::copy_n(weights.data + i * used, used, &weights_[i * line_]);
  for (std::size_t y = 0; y < height.convolved(); ++y) {
    for (std::size_t x = 0; x < width.convolved(); ++x) {
      const std::size_t pixel = y * height.stride * width.padded() + x * width.stride;
      corners_.insert(corners_.end(), filters_, static_cast<std::uint32_t>(pixel * channels_));
    }
  }
}

void PooledConvolution::backward(const Activations& rows, const Activations& references,
                                 MatrixView<const float> multipliers, MatrixView<float> result,
                                 const Execution& execution) const {
  const std::size_t pairs = rows.pooled.rows * references.pooled.rows, count = multipliers.columns;
  const std::size_t outputs = pairs ? multipliers.rows / pairs : 0, across = count / pooled_height_;
  const auto is_inside = [&](std::int64_t place) { return std::size_t(place) < corners_.size(); };
  for (const auto& [convolved, pooled, winners] : {rows, references}) {
    require(convolved.columns == corners_.size() && pooled.columns == count &&
                winners.columns == count && convolved.rows == pooled.rows &&
                winners.rows == pooled.rows &&
                std::all_of(winners.data, winners.data + winners.rows * count, is_inside),
            "the activations do not match the convolution");
  }
  require(multipliers.rows == pairs * outputs && count % (pooled_height_ * filters_) == 0 &&
              result.rows == multipliers.rows && result.columns == inputs(),
          "the multipliers do not match the activations");
  const std::size_t pitch = width_.padded() * channels_, kept = width_.size * channels_;
  const double nanos = double(count * outputs * height_.kernel * (line_ / kFloats + 1));
  parallel_for(execution, pairs, nanos, [&](std::size_t begin, std::size_t end) {
    std::vector<Stamp> shares(count), stamps(count);
    std::vector<float> image(height_.padded() * pitch + kFloats);
    for (std::size_t pair = begin; pair < end; ++pair) {
      const std::size_t i = pair / references.pooled.rows, l = pair % references.pooled.rows;
      // The rule of `Maximum`, in python/nearshap/_explainers/deep/nonlinear.py.
      const std::int64_t* const winners[] = {&references.winners(l, 0), &rows.winners(i, 0)};
      for (std::size_t j = 0, filter = 0; j < count; ++j) {
        const float rise = rows.pooled(i, j) - references.pooled(l, j);
        const auto place = static_cast<std::size_t>(winners[rise >= 0][j]);
        const float run = rows.convolved(i, place) - references.convolved(l, place);
        const auto is_still = static_cast<float>(run == 0);
        shares[j] = {corners_[place], static_cast<std::uint32_t>(filter * height_.kernel * line_),
                     factors_[place] * (rise + is_still) / (run + is_still)};
        filter = filter + 1 == filters_ ? 0 : filter + 1;
      }
      for (std::size_t line = pair * outputs; line < (pair + 1) * outputs; ++line) {
        // Down each column, since a sum that overlaps the one before would have to wait for it.
        std::size_t taken = 0;
        for (std::size_t first = 0; first < across; ++first) {
          for (std::size_t j = first; j < count; j += across) {
            const float times = shares[j].times * multipliers(line, j);
            stamps[taken] = {shares[j].corner, shares[j].kernel, times};
            taken += times != 0;
          }
        }
        std::ranges::fill(image, 0.0f);
        for (std::size_t y = 0; y < height_.kernel; ++y)
          add_line(std::span(stamps).first(taken), &weights_[y * line_], line_, &image[y * pitch]);
        for (std::size_t y = 0; y < height_.size; ++y) {
          std::copy_n(&image[(y + height_.padding) * pitch + width_.padding * channels_], kept,
                      &result(line, y * kept));
        }
      }
    }
  });
}

}  // namespace nearshap
