#include "engine/single_baseline/observed.hpp"

#include <algorithm>

namespace nearshap {

Dense full_coalition(std::size_t players) {
  Dense coalition(1, players);
  std::fill_n(coalition[0], players, 1.0);
  return coalition;
}

Observed Observed::of_ends(std::span<const double> full, std::span<const double> empty) {
  Observed observed{Dense(1, full.size()), Dense(1, full.size())};
  std::ranges::copy(full, observed.inside[0]);
  std::ranges::copy(empty, observed.outside[0]);
  return observed;
}

Observed Observed::of_pairs(const double* outputs, std::size_t coalitions, std::size_t width) {
  Observed observed{Dense(coalitions, width), Dense(coalitions, width)};
  for (std::size_t c = 0; c < coalitions; ++c) {
    std::copy_n(outputs + 2 * c * width, width, observed.inside[c]);
    std::copy_n(outputs + (2 * c + 1) * width, width, observed.outside[c]);
  }
  return observed;
}

void Observed::append(const Observed& more) {
  inside.append(more.inside);
  outside.append(more.outside);
}

Dense Observed::odd() const {
  Dense half(inside.rows(), inside.columns());
  for (std::size_t c = 0; c < half.rows(); ++c) {
    for (std::size_t k = 0; k < half.columns(); ++k)
      half[c][k] = (inside[c][k] - outside[c][k]) / 2;
  }
  return half;
}

StepScale Observed::step_scale(std::size_t k) const {
  const double share = 0.5 / double(inside.rows());
  double lowest = inside[0][k], highest = lowest, mean = 0;
  const auto each_output = [&](auto visit) {
    for (std::size_t c = 0; c < inside.rows(); ++c) visit(inside[c][k]), visit(outside[c][k]);
  };
  each_output([&](double output) {
    lowest = std::min(lowest, output);
    highest = std::max(highest, output);
    mean += share * output;
  });
  Moments moments(mean, highest - lowest);
  each_output([&](double output) { moments.add(output, share); });
  return nearshap::step_scale(lowest, highest, mean, moments.kurtosis());
}

}  // namespace nearshap
