#include "nearshap/weighting.hpp"

#include <algorithm>
#include <cmath>

#include "bandwidth_rules.hpp"
#include "parallel.hpp"
#include "require.hpp"
#include "simd.hpp"

namespace nearshap {
namespace {

constexpr double kMostPrecision = 1e300;

double precision_of(double sigma) { return std::min(1 / (sigma * sigma), kMostPrecision); }

// out = prior * exp(-distances * precision), normalised. Returns 1 / sum(out^2).
NEARSHAP_WIDE double fill_weights(const double* distances, const double* prior, std::size_t count,
                                  double precision, double* out) {
  double total = 0, squares = 0;
#pragma omp simd reduction(+ : total)
  for (std::size_t l = 0; l < count; ++l) {
    out[l] = prior[l] * decay(distances[l] * precision);
    total += out[l];
  }
  const double factor = 1 / total;
#pragma omp simd reduction(+ : squares)
  for (std::size_t l = 0; l < count; ++l) {
    out[l] *= factor;
    squares += out[l] * out[l];
  }
  return 1 / squares;
}

void check(const Bandwidth& bandwidth, std::size_t columns) {
  require(bandwidth.sigma.size() == 1 || bandwidth.sigma.size() == columns,
          "give one bandwidth, or one for each column");
  for (const double sigma : bandwidth.sigma) require(sigma > 0, "bandwidths must be positive");
  if (bandwidth.rule == Bandwidth::Rule::max_weight) {
    require(bandwidth.limit > 0 && bandwidth.limit < 1, "max_weight must lie between 0 and 1");
  }
}

std::vector<double> normalised(std::span<const double> weights, std::size_t count) {
  require(count > 0, "the background has no rows");
  require(weights.empty() || weights.size() == count, "give one weight for each reference");
  std::vector<double> prior(count, 1.0);
  std::ranges::copy(weights, prior.begin());
  for (const double weight : prior) {
    require(weight >= 0 && std::isfinite(weight), "weights must be finite and not negative");
  }
  const double largest = std::ranges::max(prior);
  require(largest > 0, "at least one weight must be positive");
  double total = 0;
  for (double& weight : prior) total += weight /= largest;
  for (double& weight : prior) weight = weight / total < 1e-290 ? 0.0 : weight / total;
  return prior;
}

}  // namespace

bool Bandwidth::marginal() const {
  return rule == Rule::fixed && std::ranges::all_of(sigma, [](double s) { return std::isinf(s); });
}

Weighting::Weighting(ConstMatrix references, std::span<const double> weights,
                     std::span<const double> scale, std::span<const std::uint8_t> categorical,
                     std::vector<Bandwidth> bandwidths)
    : columns_(references.columns),
      bandwidths_(std::move(bandwidths)),
      prior_(normalised(weights, references.rows)) {
  require(!bandwidths_.empty(), "give at least one bandwidth");
  for (const Bandwidth& bandwidth : bandwidths_) check(bandwidth, columns_);
  for (std::size_t l = 0; l < prior_.size(); ++l) {
    if (prior_[l] == 0) continue;
    live_.push_back(l);
    live_prior_.push_back(prior_[l]);
  }
  if (std::ranges::all_of(bandwidths_, &Bandwidth::marginal)) return;
  std::vector<double> kept;
  if (live_.size() < references.rows) {
    for (const std::size_t l : live_) {
      kept.insert(kept.end(), references.row(l).begin(), references.row(l).end());
    }
    references = {kept.data(), live_.size(), columns_};
  }
  distance_.emplace(references, scale, categorical);
}

void Weighting::weigh(std::span<const double> row, Matrix weights,
                      std::span<Support> support) const {
  const std::size_t live = live_.size();
  std::vector<double> shared(live, 0.0), own;
  double finest = 0;
  for (const Bandwidth& b : bandwidths_) {
    if (b.rule != Bandwidth::Rule::fixed) finest = std::max(finest, 1.0);
    if (b.sigma.size() == 1) finest = std::max(finest, precision_of(b.sigma[0]));
  }
  if (finest > 0) distance_->total(row, {}, finest, shared);

  for (std::size_t v = 0; v < variants(); ++v) {
    const Bandwidth& b = bandwidths_[v];
    const double* distances = shared.data();
    double sigma = b.sigma[0], precision = precision_of(sigma);
    if (b.rule != Bandwidth::Rule::fixed) {
      precision = b.rule == Bandwidth::Rule::automatic
                      ? automatic_precision(shared, live_prior_)
                      : max_weight_precision(shared, live_prior_, b.limit);
      sigma = 1 / std::sqrt(precision);
      precision = std::min(precision, kMostPrecision);
    } else if (b.sigma.size() > 1 && !b.marginal()) {
      own.resize(live);
      distance_->total(row, b.sigma, precision = 1, own);
      distances = own.data();
      sigma = std::numeric_limits<double>::quiet_NaN();
    }
    double* out = weights.row(v).data();
    support[v] = {sigma, fill_weights(distances, live_prior_.data(), live, precision, out)};
    if (live == references()) continue;
    std::fill(out + live, out + references(), 0.0);
    for (std::size_t i = live; i-- > 0;) std::swap(out[i], out[live_[i]]);
  }
}

void Weighting::weigh(ConstMatrix rows, Matrix weights, std::span<Support> support,
                      const Execution& execution) const {
  require(rows.columns == columns_, "rows and references must have the same columns");
  require(weights.rows == rows.rows * variants() && weights.columns == references() &&
              support.size() == weights.rows,
          "the weights' buffers have the wrong size");
  const double nanos = static_cast<double>(references() * (columns_ / 2 + 5 * variants()));
  parallel_for(execution, rows.rows, nanos, [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) {
      weigh(rows.row(i), {weights.row(i * variants()).data(), variants(), references()},
            support.subspan(i * variants(), variants()));
    }
  });
}

void Weighting::add_column(std::size_t variant, double sigma, std::size_t column, double cell,
                           std::span<double> out) const {
  const Bandwidth& b = bandwidths_[variant];
  if (b.marginal()) return;
  if (std::isnan(sigma)) sigma = b.sigma[column];
  if (live_.size() == references()) return distance_->add_column(column, cell, sigma, out);
  std::vector<double> terms(live_.size(), 0.0);
  distance_->add_column(column, cell, sigma, terms);
  for (std::size_t i = 0; i < live_.size(); ++i) out[live_[i]] += terms[i];
}

}  // namespace nearshap
