#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "nearshap/job.hpp"
#include "nearshap/matrix.hpp"
#include "nearshap/results.hpp"

// How a model is called and checked. The Python and the C++ driver both follow these rules.
namespace nearshap {

// Tuned on scikit-learn and LightGBM models: a batch is large enough to hide the cost of a call,
// and small enough for the model's own buffers to stay modest.
inline constexpr std::size_t kBatchRows = 1 << 15, kBatchBytes = 8 << 20;
// Derived: the outputs for one row fill a batch's bytes.
inline constexpr std::size_t kMostOutputs = kBatchBytes / sizeof(double);
// Derived: probabilities may stray outside [0, 1] by a few roundings in single precision.
inline constexpr double kProbabilityRounding = 1e-6;

// The most rows of `row_bytes` each to put in one call, if the caller allows `most_rows`.
std::size_t batch_size(std::size_t row_bytes, std::size_t most_rows = kBatchRows);

// The position of the first output that is not finite or, under the logit link, no probability.
std::optional<std::size_t> first_bad_output(ConstMatrix outputs, Link link);

// How far a model is from being a fixed function of each row. Rounding does not count.
struct ModelNoise {
  enum class Cause {
    none,
    chance,  // the same batch gave other outputs
    batch,   // a row gave other outputs in another batch
  };

  Cause cause = Cause::none;
  // For each output, the standard deviation of one evaluation, after the link.
  std::vector<double> deviation = {};
};

// The references to evaluate twice more, as one batch, to see whether a model repeats itself.
std::vector<std::size_t> repeated_references(std::size_t references);
// The same, but the last of them are those that a step which fills or clips cells would treat
// apart.
std::vector<std::size_t> repeated_references(ConstMatrix cells);

// A few rows that have missing cells, in different columns where they can.
std::vector<std::size_t> rows_with_missing_cells(ConstMatrix cells);

// A few references with different outputs, which a refitted model is unlikely all to keep. They go
// along with each call, to show whether the model has changed.
std::vector<std::size_t> watched_references(ConstMatrix outputs);

// The outputs for the same few rows: amid other rows, and then twice as one batch.
struct Repeats {
  ConstMatrix amid_others, first, second;
};

// The references' outputs give the scale of rounding. A model that is known to look `across_rows`
// has noise even if these rows do not show it.
ModelNoise measure_noise(ConstMatrix reference_outputs, const Repeats& repeats, Link link,
                         bool across_rows = false);

// Widens the sampling errors by the model's noise, which no budget removes, and marks the rows
// that then miss `tolerance` as not converged.
void add_noise(const ModelNoise& noise, double tolerance, Results& results);

}  // namespace nearshap
