#include "bandwidth_rules.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "simd.hpp"

namespace nearshap {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kTolerance = 1e-12;

struct Odds {
  double log, slope;
};

// The log odds of the weight `inside` a set against the rest, and its slope in the precision.
NEARSHAP_WIDE Odds odds_at(const double* distances, const double* prior, const double* inside,
                           std::size_t count, double precision) {
  double in = 0, out = 0, in_moment = 0, out_moment = 0;
#pragma omp simd reduction(+ : in, out, in_moment, out_moment)
  for (std::size_t l = 0; l < count; ++l) {
    const double kernel = decay(distances[l] * precision);
    const double a = inside[l] * kernel;
    const double b = (prior[l] - inside[l]) * kernel;
    in += a;
    out += b;
    in_moment += a * distances[l];
    out_moment += b * distances[l];
  }
  return {std::log(in / out), out_moment / out - in_moment / in};
}

// The precision below `high` at which `inside` holds `share`; it holds less at 0, more at `high`.
// Newton's method, kept within a bracket that may span hundreds of orders of magnitude.
double solve_share(std::span<const double> distances, std::span<const double> prior,
                   std::span<const double> inside, double share, double high) {
  const double target = std::log(share / (1 - share));
  double low = 0, precision = 0;
  for (int step = 0; step < 200; ++step) {
    const Odds odds =
        odds_at(distances.data(), prior.data(), inside.data(), prior.size(), precision);
    if (std::abs(odds.log - target) < kTolerance) break;
    (odds.log < target ? low : high) = precision;
    precision += (target - odds.log) / odds.slope;
    if (step > 20 || !(precision > low && precision < high)) {
      precision = std::sqrt(std::max(low, 1e-300)) * std::sqrt(std::min(high, 1e300));
    }
  }
  return precision;
}

// The least distance within which a quarter of the weight lies, by selection.
double quartile(std::span<const double> distances, std::span<const double> prior) {
  std::vector<std::pair<double, double>> items(prior.size());
  for (std::size_t l = 0; l < items.size(); ++l) items[l] = {distances[l], prior[l]};
  auto first = items.begin(), last = items.end();
  for (double wanted = 0.25; last - first > 1;) {
    const auto middle = first + (last - first) / 2;
    std::nth_element(first, middle, last, [](auto& a, auto& b) { return a.first < b.first; });
    double mass = 0;
    for (auto item = first; item != middle; ++item) mass += item->second;
    if (mass >= wanted) {
      last = middle;
    } else {
      first = middle;
      wanted -= mass;
    }
  }
  return first->first;
}

}  // namespace

double automatic_precision(std::span<const double> distances, std::span<const double> prior) {
  const double edge = quartile(distances, prior);
  double nearest = 0, within = 0, on_edge = 0;
  for (std::size_t l = 0; l < prior.size(); ++l) {
    nearest += distances[l] == 0 ? prior[l] : 0.0;
    within += distances[l] < edge ? prior[l] : 0.0;
    on_edge += distances[l] == edge ? prior[l] : 0.0;
  }
  if (nearest > 1.0 / 3 - kTolerance) return kInfinity;
  const double part = std::clamp((0.25 - within) / on_edge, 0.0, 1.0);
  std::vector<double> inside(prior.size());
  for (std::size_t l = 0; l < prior.size(); ++l) {
    inside[l] = prior[l] * (distances[l] < edge ? 1.0 : distances[l] == edge ? part : 0.0);
  }
  return solve_share(distances, prior, inside, 0.75, kInfinity);
}

double max_weight_precision(std::span<const double> distances, std::span<const double> prior,
                            double limit) {
  // Each log weight is concave in the precision, so a reference breaks the limit on one interval.
  // Walk down from infinity, to the lower end of each such interval in turn.
  std::vector<double> inside(prior.size());
  double precision = kInfinity;
  for (std::size_t step = 0; step <= prior.size(); ++step) {
    double total = 0;
    for (std::size_t l = 0; l < prior.size(); ++l) {
      total += inside[l] = prior[l] * (distances[l] > 0 ? decay(distances[l] * precision) : 1.0);
    }
    const auto top = static_cast<std::size_t>(std::ranges::max_element(inside) - inside.begin());
    if (inside[top] <= total * limit * (1 + 10 * kTolerance)) break;
    if (prior[top] >= limit) return 0;
    std::ranges::fill(inside, 0.0);
    inside[top] = prior[top];
    precision = solve_share(distances, prior, inside, limit, precision);
  }
  return precision;
}

}  // namespace nearshap
