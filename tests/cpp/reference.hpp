// Test data, and slow, obvious versions of the definitions.
#pragma once

#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "nearshap/explain.hpp"

namespace reference {

using nearshap::ConstMatrix;
using nearshap::Matrix;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Table {
  Table(std::size_t height, std::size_t width)
      : rows(height), columns(width), cells(height * width) {}
  // Cells between -2 and 2.
  Table(std::size_t height, std::size_t width, unsigned seed) : Table(height, width) {
    std::mt19937 random(seed);
    for (double& cell : cells) cell = static_cast<double>(random()) / (1 << 30) - 2;
  }

  operator ConstMatrix() const { return {cells.data(), rows, columns}; }
  Matrix view() { return {cells.data(), rows, columns}; }
  std::span<const double> row(std::size_t i) const { return ConstMatrix(*this).row(i); }

  std::size_t rows, columns;
  std::vector<double> cells;
};

// A probability, with interactions of every order.
inline void interacting(ConstMatrix x, Matrix y) {
  for (std::size_t i = 0; i < x.rows; ++i) {
    const double* cells = x.data + i * x.columns;
    double score = cells[0] * cells[1] * cells[2];
    for (std::size_t j = 0; j < x.columns; ++j) score += cells[j] / static_cast<double>(j + 1);
    y(i, 0) = 1 / (1 + std::exp(-score / 2));
  }
}

// The kernel weights, in raw units, over the columns that are not in the mask `ignored`.
inline std::vector<double> weights(std::span<const double> x, ConstMatrix background, double sigma,
                                   unsigned ignored = 0) {
  std::vector<double> w(background.rows);
  double total = 0;
  for (std::size_t l = 0; l < w.size(); ++l) {
    double distance = 0;
    for (std::size_t j = 0; j < x.size(); ++j) {
      if (!(ignored >> j & 1)) distance += std::pow((x[j] - background(l, j)) / sigma, 2);
    }
    total += w[l] = std::exp(-distance);
  }
  for (double& weight : w) weight /= total;
  return w;
}

// The Shapley values of a model with one output, for one row, from the formula.
inline std::vector<double> shapley(const nearshap::Model& model, std::span<const double> x,
                                   ConstMatrix background, double sigma = kInfinity,
                                   const nearshap::Options& options = {}) {
  const std::size_t m = x.size();
  std::vector<double> worth(std::size_t{1} << m), values(m);
  for (unsigned kept = 0; kept < worth.size(); ++kept) {
    Table mixed(background.rows, m), outputs(background.rows, 1);
    for (std::size_t i = 0; i < mixed.cells.size(); ++i) {
      mixed.cells[i] = kept >> i % m & 1 ? x[i % m] : background.data[i];
    }
    model(mixed, outputs.view());
    const bool dropped = options.over == nearshap::Over::dropped;
    const auto w = weights(x, background, sigma, dropped ? kept : 0);
    double mean = 0;
    for (std::size_t l = 0; l < w.size(); ++l) mean += w[l] * outputs.cells[l];
    worth[kept] = options.link == nearshap::Link::logit ? std::log(mean / (1 - mean)) : mean;
  }
  for (unsigned kept = 0; kept + 1 < worth.size(); ++kept) {
    const double size = std::popcount(kept), players = static_cast<double>(m);
    const double share =
        std::tgamma(size + 1) * std::tgamma(players - size) / std::tgamma(players + 1);
    for (std::size_t j = 0; j < m; ++j) values[j] += share * (worth[kept | 1u << j] - worth[kept]);
  }
  return values;
}

}  // namespace reference
