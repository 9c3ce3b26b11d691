#include "engine/single_baseline/trend.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <span>

#include "engine/single_baseline/constants.hpp"
#include "support/quadrature.hpp"
#include "support/simd.hpp"

namespace nearshap {

using namespace single_baseline;

namespace {

// Ridge regression on coalitions.
class Regression {
 public:
  Regression(const Dense& coalitions, double ridge)
      : coalitions_(coalitions), factor_(product(coalitions, coalitions)) {
    for (std::size_t j = 0; j < factor_.rows(); ++j) factor_[j][j] += ridge;
    factorise(factor_);
  }

  Dense slopes(const Dense& targets) const {
    return solve_upper(factor_, solve_lower(factor_, product(coalitions_, targets)));
  }

 private:
  const Dense& coalitions_;
  Dense factor_;
};

double column_squares(const Dense& matrix, std::size_t column) {
  double sum = 0;
  for (std::size_t c = 0; c < matrix.rows(); ++c) sum += matrix[c][column] * matrix[c][column];
  return sum;
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

double logit(double p) { return std::log(std::max(p, kClip) / std::max(1 - p, kClip)); }

// For one wave exp(i w u) of u = sum(slope_j z_j), and players present with chance (1 + t) / 2: the
// mean is the product of cos_j + i t sin_j, and player j's mean contribution has 2 i sin_j in place
// of its own factor. This adds the imaginary part of `weight` times each contribution.
NEARSHAP_WIDE void add_wave(const double* cosines, const double* sines, double t,
                            std::complex<double> weight, std::span<double> values) {
  double real = weight.real(), imaginary = weight.imag();
  for (std::size_t j = 0; j < values.size(); ++j) {
    const double next = real * cosines[j] - imaginary * t * sines[j];
    imaginary = real * t * sines[j] + imaginary * cosines[j];
    real = next;
  }
  for (std::size_t j = 0; j < values.size(); ++j) {
    const double c = cosines[j], s = t * sines[j];
    values[j] += 2 * sines[j] * (real * c + imaginary * s) / (c * c + s * s);
  }
}

// The Shapley values of logistic(intercept + sum(slope_j z_j)), to about 1e-8.
//
// Well within (-P, P), logistic(u) - 1/2 is a smoothed square wave: the sum over odd k of
// 2 pi sin(w u) / (P sinh(pi w)) at w = pi k / P. Each wave is a product over the players, and a
// Shapley value is the integral of a mean contribution over the chance of being present.
std::vector<double> logistic_shapley(double intercept, std::span<const double> slopes) {
  constexpr double kPi = std::numbers::pi, kMargin = 19, kHighestFrequency = 6;  // exp(-19) each
  const std::size_t m = slopes.size();
  double period = std::abs(intercept) + kMargin;
  for (const double slope : slopes) period += std::abs(slope);
  // An even count, so that t is never 0. Half of m is exact, and the integrand's narrowest feature
  // has a width of 1 / sqrt(m).
  const auto enough = static_cast<std::size_t>(5 * std::sqrt(double(m)));
  const Quadrature rule((std::min(m / 2, enough) / 2 + 1) * 2);
  std::vector<double> values(m), cosines(m), sines(m);
  for (double w = kPi / period; w < kHighestFrequency; w += 2 * kPi / period) {
    for (std::size_t j = 0; j < m; ++j) {
      cosines[j] = std::cos(w * slopes[j]);
      sines[j] = std::sin(w * slopes[j]);
    }
    const auto wave = std::polar(2 * kPi / (period * std::sinh(kPi * w)), w * intercept);
    for (std::size_t q = 0; q < rule.nodes.size(); ++q) {
      add_wave(cosines.data(), sines.data(), rule.nodes[q], wave * (rule.weights[q] / 2), values);
    }
  }
  return values;
}

}  // namespace

Trend::Trend(std::size_t players, std::size_t outputs)
    : forms_(outputs, Form::none), intercepts_(outputs), slopes_(players, outputs) {}

Trend::Trend(const Dense& coalitions, const Observed& observed, bool may_be_linear)
    : Trend(coalitions.columns(), observed.inside.columns()) {
  if (forms_.size() <= kMostLogisticOutputs) fit_logistic(coalitions, observed);
  if (may_be_linear) fit_linear(coalitions, observed);
}

void Trend::fit_linear(const Dense& coalitions, const Observed& observed) {
  const Dense targets = observed.odd(), by_player = coalitions.transposed();
  const Regression regression(coalitions, kTinyRidge);
  const Dense slopes = regression.slopes(targets);
  Dense residuals = targets;
  add_product(by_player, slopes, -1, residuals);
  const Dense refinement = regression.slopes(residuals);
  const double freedom = 1 - double(coalitions.columns()) / double(coalitions.rows());
  for (std::size_t k = 0; k < forms_.size(); ++k) {
    if (column_squares(residuals, k) > kLinearShare * freedom * column_squares(targets, k))
      continue;
    forms_[k] = Form::linear;
    for (std::size_t j = 0; j < slopes.rows(); ++j) slopes_[j][k] = slopes[j][k] + refinement[j][k];
  }
}

void Trend::fit_logistic(const Dense& coalitions, const Observed& observed) {
  const std::size_t n = coalitions.rows();
  Dense targets(n, forms_.size());
  for (std::size_t k = 0; k < forms_.size(); ++k) {
    bool probabilities = true;
    for (std::size_t c = 0; c < n && probabilities; ++c) {
      const double p = observed.inside[c][k], q = observed.outside[c][k];
      probabilities = std::min(p, q) >= 0 && std::max(p, q) <= 1;
      targets[c][k] = (logit(p) - logit(q)) / 2;
      intercepts_[k] += (logit(p) + logit(q)) / double(2 * n);
    }
    if (probabilities) forms_[k] = Form::logistic;
  }
  if (std::ranges::count(forms_, Form::logistic) == 0) return;
  slopes_ = Regression(coalitions, kLogisticRidge).slopes(targets);
}

Dense Trend::odd(const Dense& coalitions) const {
  Dense out = product(coalitions.transposed(), slopes_);
  for (std::size_t c = 0; c < out.rows(); ++c) {
    for (std::size_t k = 0; k < forms_.size(); ++k) {
      if (is_linear(k)) continue;
      const double u = out[c][k], b = intercepts_[k];
      out[c][k] = is_logistic(k) ? (logistic(b + u) - logistic(b - u)) / 2 : 0.0;
    }
  }
  return out;
}

std::vector<double> Trend::shapley(std::size_t output) const {
  std::vector<double> slopes(slopes_.rows());
  if (forms_[output] == Form::none) return slopes;
  for (std::size_t j = 0; j < slopes.size(); ++j) slopes[j] = slopes_[j][output];
  if (is_logistic(output)) return logistic_shapley(intercepts_[output], slopes);
  for (double& slope : slopes) slope *= 2;
  return slopes;
}

}  // namespace nearshap
