#pragma once

#include <memory>
#include <optional>
#include <span>

#include "nearshap/execution.hpp"
#include "nearshap/matrix.hpp"
#include "nearshap/weighting.hpp"

namespace nearshap {

// Kernel-weighted means of what is known at some anchors, such as their Shapley values. It works
// through a few rows at a time, and never holds a rows x anchors matrix.
class Smoother {
 public:
  // Three tables with a row for each anchor, or for each smoothed row; any may have no columns.
  // `errors` and `variances` are summed in single precision, so scale their columns to about 1.
  template <class View>
  struct Tables {
    View values;     // smoothed to sum(w * value)
    View errors;     // smoothed to sum(w * error)
    View variances;  // smoothed to sum(w^2 * variance)
  };

  // The weighting's references are the anchors, all of equal prior weight. All cells are finite.
  Smoother(Weighting weighting, Tables<ConstMatrix> anchors);

  const Weighting& weighting() const;

  // Smooths each row. The weighting must have one variant.
  void smooth(ConstMatrix rows, Tables<Matrix> out, std::span<Support> support,
              const Execution& execution = {}) const;

  // Fills `out` (rows x variants) with the sum of squared differences between each row's smoothed
  // values and its `targets`. With `left_out`, the rows are the anchors from that one on, and none
  // counts for itself.
  void squared_errors(ConstMatrix rows, ConstMatrix targets, std::optional<std::size_t> left_out,
                      Matrix out, const Execution& execution = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace nearshap
