#include "nearshap/model_rules.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "engine/link.hpp"
#include "errors/sampling_variance.hpp"
#include "support/require.hpp"

namespace nearshap {
namespace {

// Tuned: enough rows to show dropout or sampling, and few enough to cost nothing.
constexpr std::size_t kRepeatedRows = 8;
// Tuned on float32 networks, BLAS and threaded forests. A difference counts as rounding up to so
// many units in the last place, or up to this share of the outputs' range. Another batch takes
// other code paths, perhaps in half precision, and so gets a larger share.
constexpr double kRepeatUnits = 32, kRepeatShare = 1e-5, kBatchUnits = 4, kBatchShare = 0.02;
// The least noise of a model that is known to look across rows, as a share of the outputs' range.
// Chosen: it is half of what counts as rounding above, and so may have gone unseen.
constexpr double kUnseenShare = kBatchShare / 2;

// Chosen: few enough to cost nothing, and a refitted model changes nearly all of its outputs.
constexpr std::size_t kWatchedRows = 4, kRowsWithMissingCells = 4;

// The significant bits of bfloat16, float16, float32 and float64.
constexpr int kBrainBits = 8, kHalfBits = 11, kSingleBits = 24, kDoubleBits = 53;

bool fits(ConstMatrix outputs, int bits) {
  return std::ranges::all_of(std::span(outputs.data, outputs.size()), [&](double output) {
    int exponent = 0;
    const double scaled = std::ldexp(std::frexp(output, &exponent), bits);
    return scaled == std::floor(scaled);
  });
}

// The relative rounding of the narrowest float type, of `least_bits` or more, that holds `outputs`.
double epsilon_of(ConstMatrix outputs, int least_bits) {
  for (const int bits : {kBrainBits, kHalfBits, kSingleBits}) {
    if (bits >= least_bits && fits(outputs, bits)) return std::ldexp(1.0, 1 - bits);
  }
  return std::ldexp(1.0, 1 - kDoubleBits);
}

ModelNoise::Cause cause_of(ConstMatrix reference_outputs, const Repeats& repeats) {
  const auto& [amid_others, first, second] = repeats;
  const auto [low, high] =
      std::ranges::minmax(std::span(reference_outputs.data, reference_outputs.size()));
  const double size = std::max(-low, high), range = high - low;
  double on_repeat = 0, in_other_batch = 0;
  for (std::size_t i = 0; i < first.rows; ++i) {
    for (std::size_t k = 0; k < first.columns; ++k) {
      on_repeat = std::max(on_repeat, std::abs(first(i, k) - second(i, k)));
      in_other_batch = std::max(in_other_batch, std::abs(first(i, k) - amid_others(i, k)));
    }
  }
  if (on_repeat > kRepeatUnits * epsilon_of(first, kSingleBits) * size + kRepeatShare * range)
    return ModelNoise::Cause::chance;
  // The outputs of one reference give no scale by which to tell rounding from a real change.
  const double allowed = kBatchUnits * epsilon_of(first, kBrainBits) * size + kBatchShare * range;
  const bool scaled = reference_outputs.rows > 1 && range > 0;
  return scaled && in_other_batch > allowed ? ModelNoise::Cause::batch : ModelNoise::Cause::none;
}

// The range of output k after the link; 1 if it never varies.
double range_of(ConstMatrix outputs, std::size_t k, Link link) {
  double low = outputs(0, k), high = low;
  for (std::size_t i = 1; i < outputs.rows; ++i) {
    low = std::min(low, outputs(i, k));
    high = std::max(high, outputs(i, k));
  }
  return low < high ? linked(link, high).value - linked(link, low).value : 1.0;
}

// The standard deviation that noise of deviation 1 gives to a value. In the exact values of d
// players, the row's own output has the coefficient 1 / d. The squares of a pair's other
// coefficients sum to at most 4.4 / d^2, and average out over the references. The deviation is
// itself an estimate, with two degrees of freedom from each repeated row.
double noise_factor(double players, double references) {
  return std::sqrt((1 + 4.4 / references) * small_sample_factor(2 * kRepeatedRows)) /
         std::max(players, 1.0);
}

// The rows that hold the highest and the lowest standard score of any finite cell.
std::array<std::size_t, 2> extreme_rows(ConstMatrix cells) {
  struct Column {
    double count = 0, mean = 0, squares = 0;
    double ends[2] = {-std::numeric_limits<double>::infinity(),
                      std::numeric_limits<double>::infinity()};
    std::size_t rows[2] = {};
  };
  std::vector<Column> columns(cells.columns);
  for (std::size_t i = 0; i < cells.rows; ++i) {
    for (std::size_t j = 0; j < cells.columns; ++j) {
      const double cell = cells(i, j);
      if (!std::isfinite(cell)) continue;
      Column& column = columns[j];
      const double step = cell - column.mean;  // Welford's update
      column.mean += step / ++column.count;
      column.squares += step * (cell - column.mean);
      if (cell > column.ends[0]) column.ends[0] = cell, column.rows[0] = i;
      if (cell < column.ends[1]) column.ends[1] = cell, column.rows[1] = i;
    }
  }
  std::array<std::size_t, 2> rows{};
  for (std::size_t end = 0; end < 2; ++end) {
    double furthest = 0;
    for (const Column& column : columns) {
      const double score =
          std::abs(column.ends[end] - column.mean) / std::sqrt(column.squares / column.count);
      if (score > furthest) furthest = score, rows[end] = column.rows[end];
    }
  }
  return rows;
}

std::vector<std::size_t> sorted_and_distinct(std::vector<std::size_t> rows) {
  std::ranges::sort(rows);
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  return rows;
}

}  // namespace

std::size_t batch_size(std::size_t row_bytes, std::size_t most_rows) {
  require(most_rows > 0, "batch_rows must be at least 1");
  return std::clamp<std::size_t>(kBatchBytes / std::max<std::size_t>(row_bytes, 1), 1, most_rows);
}

std::optional<std::size_t> first_bad_output(ConstMatrix outputs, Link link) {
  const double centre = link == Link::logit ? 0.5 : 0.0;
  const double reach =
      link == Link::logit ? 0.5 + kProbabilityRounding : std::numeric_limits<double>::max();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!(std::abs(outputs.data[i] - centre) <= reach)) return i;
  }
  return std::nullopt;
}

std::vector<std::size_t> repeated_references(std::size_t references) {
  // Only the first half is used, so that the batch is never the whole background again.
  std::vector<std::size_t> repeated(kRepeatedRows);
  for (std::size_t i = 0; i < kRepeatedRows; ++i)
    repeated[i] = i * ((references + 1) / 2) / kRepeatedRows;
  return repeated;
}

std::vector<std::size_t> repeated_references(ConstMatrix cells) {
  auto repeated = repeated_references(cells.rows);
  if (cells.rows <= repeated.size()) return repeated;
  auto odd = rows_with_missing_cells(cells);
  std::ranges::copy(extreme_rows(cells), std::back_inserter(odd));
  std::ranges::copy_backward(odd, repeated.end());
  return repeated;
}

std::vector<std::size_t> rows_with_missing_cells(ConstMatrix cells) {
  std::vector<std::size_t> rows;
  std::vector<bool> seen(cells.columns);
  for (std::size_t i = 0; i < cells.rows && rows.size() < kRowsWithMissingCells; ++i) {
    bool is_first = false;
    for (std::size_t j = 0; j < cells.columns; ++j) {
      if (std::isnan(cells(i, j)) && !seen[j]) is_first = seen[j] = true;
    }
    if (is_first) rows.push_back(i);
  }
  return rows;
}

std::vector<std::size_t> watched_references(ConstMatrix outputs) {
  require(outputs.size() > 0, "there are no outputs to watch");
  const auto output = [&](std::size_t l) { return outputs(l, outputs.columns - 1); };
  double lowest = output(0), highest = lowest;
  for (std::size_t l = 1; l < outputs.rows; ++l) {
    lowest = std::min(lowest, output(l));
    highest = std::max(highest, output(l));
  }
  std::vector<std::size_t> watched(kWatchedRows);
  for (std::size_t i = 0; i < kWatchedRows; ++i) {
    const double aim = std::lerp(lowest, highest, static_cast<double>(i) / (kWatchedRows - 1));
    for (std::size_t l = 1; l < outputs.rows; ++l) {
      if (std::abs(output(l) - aim) < std::abs(output(watched[i]) - aim)) watched[i] = l;
    }
  }
  return sorted_and_distinct(std::move(watched));
}

ModelNoise measure_noise(ConstMatrix reference_outputs, const Repeats& repeats, Link link,
                         bool across_rows) {
  const auto& [amid_others, first, second] = repeats;
  const std::size_t outputs = reference_outputs.columns;
  for (const ConstMatrix each : {amid_others, first, second}) {
    require(reference_outputs.size() > 0 && each.rows > 0 && each.rows == first.rows &&
                each.columns == outputs,
            "the repeated outputs have the wrong shape");
  }
  ModelNoise noise{cause_of(reference_outputs, repeats)};
  if (across_rows && noise.cause == ModelNoise::Cause::none) noise.cause = ModelNoise::Cause::batch;
  if (noise.cause == ModelNoise::Cause::none) return noise;
  noise.deviation.resize(outputs);
  for (std::size_t k = 0; k < outputs; ++k) {
    double norm = 0;
    for (std::size_t i = 0; i < first.rows; ++i) {
      const double a = linked(link, amid_others(i, k)).value;
      const double b = linked(link, first(i, k)).value, c = linked(link, second(i, k)).value;
      norm = std::hypot(norm, std::hypot(a - b, b - c, c - a));
    }
    // Each of the three differences has twice the variance of one evaluation.
    noise.deviation[k] = norm / std::sqrt(6.0 * static_cast<double>(first.rows));
    if (across_rows) {
      noise.deviation[k] =
          std::max(noise.deviation[k], kUnseenShare * range_of(reference_outputs, k, link));
    }
  }
  return noise;
}

void add_noise(const ModelNoise& noise, double tolerance, Results& results) {
  if (noise.cause == ModelNoise::Cause::none) return;
  const std::size_t outputs = results.outputs;
  require(noise.deviation.size() == outputs, "the noise is that of another model");
  for (std::size_t row = 0; row < results.rows; ++row) {
    double moved = 0, largest_value = 0, largest_error = 0;
    for (std::size_t j = 0; j < results.players; ++j)
      moved += results.values[results.at(row, j)] != 0;
    for (std::size_t entry = 0; entry < error_entries(results.variants); ++entry) {
      const std::size_t v = entry < results.variants ? entry : entry - results.variants + 1;
      // What the batch does to a row is no chance, and does not average out.
      const double factor =
          noise.cause == ModelNoise::Cause::batch
              ? 1.0
              : noise_factor(moved, results.effective_references[v * results.rows + row]);
      const std::size_t begin = results.at(row, 0, 0, entry);
      for (std::size_t i = 0; i < results.players * results.outputs; ++i) {
        double& error = results.sampling_error[begin + i];
        error = std::hypot(error, factor * noise.deviation[i % outputs]);
        if (entry > 0) continue;
        largest_value = std::max(largest_value, std::abs(results.values[begin + i]));
        largest_error = std::max(largest_error, error);
      }
    }
    if (tolerance > 0 && largest_error > tolerance * largest_value) results.converged[row] = 0;
  }
}

}  // namespace nearshap
