#include "nearshap/distance.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "require.hpp"
#include "simd.hpp"

namespace nearshap {
namespace {

// Caps a column's term, so that sums over any number of columns stay finite.
constexpr double kFar = 1e290;
// Past this many units of log weight, the plain sum has lost digits that matter.
constexpr double kPlainLimit = 1e4;

double inverse(double x) { return 1.0 / std::max(x, 1e-140); }

bool same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

NEARSHAP_WIDE void add_squares(const double* cells, std::size_t count, double x, double factor,
                               double* out) {
  for (std::size_t l = 0; l < count; ++l) {
    const double d = (x - cells[l]) * factor;
    out[l] += d * d;
  }
}

NEARSHAP_WIDE void add_mismatches(const double* cells, std::size_t count, double x, double term,
                                  double* out) {
  for (std::size_t l = 0; l < count; ++l) out[l] += cells[l] == x ? 0.0 : term;
}

NEARSHAP_WIDE double subtract_minimum(double* values, std::size_t count) {
  double least = std::numeric_limits<double>::infinity();
#pragma omp simd reduction(min : least)
  for (std::size_t l = 0; l < count; ++l) least = values[l] < least ? values[l] : least;
  for (std::size_t l = 0; l < count; ++l) values[l] = std::min(values[l] - least, kFar);
  return least;
}

}  // namespace

std::vector<double> standard_scale(ConstMatrix references, std::span<const double> weights) {
  require(weights.empty() || weights.size() == references.rows, "one weight for each reference");
  struct Moments {
    double mass = 0, mean = 0, reach = 0, spread = 0, first = 0;
  };
  std::vector<Moments> columns(references.columns);
  const auto each_cell = [&](auto&& visit) {
    for (std::size_t l = 0; l < references.rows; ++l) {
      const double weight = weights.empty() ? 1.0 : weights[l];
      for (std::size_t j = 0; weight > 0 && j < references.columns; ++j) {
        if (std::isfinite(references(l, j))) visit(columns[j], references(l, j), weight);
      }
    }
  };
  each_cell([](Moments& c, double cell, double weight) {
    if (c.mass == 0) c.first = cell;
    c.mass += weight;
    c.reach = std::max(c.reach, std::abs(cell / 2 - c.first / 2));
  });
  // In units of the column's reach from its first cell, no square overflows or vanishes.
  const auto unit = [](const Moments& c, double cell) {
    return c.reach > 0 ? (cell / 2 - c.first / 2) / c.reach : 0.0;
  };
  each_cell([&](Moments& c, double cell, double weight) { c.mean += weight * unit(c, cell); });
  each_cell([&](Moments& c, double cell, double weight) {
    const double d = unit(c, cell) - c.mean / c.mass;
    c.spread += weight * d * d;
  });
  std::vector<double> scale;
  for (const Moments& c : columns) {
    const double deviation = c.reach > 0 ? c.reach * (2 * std::sqrt(c.spread / c.mass)) : 0.0;
    scale.push_back(deviation > 0 ? deviation : 1.0);
  }
  return scale;
}

Distance::Distance(ConstMatrix references, std::span<const double> scale,
                   std::span<const std::uint8_t> categorical)
    : references_(references.rows), cells_(references.size()) {
  require(scale.empty() || scale.size() == references.columns, "one scale for each column");
  require(categorical.empty() || categorical.size() == references.columns,
          "one categorical flag for each column");
  for (std::size_t j = 0; j < references.columns; ++j) {
    columns_.push_back(
        {scale.empty() ? 1.0 : scale[j], !categorical.empty() && categorical[j], true});
    require(columns_[j].scale > 0, "scales must be positive");
  }
  for (std::size_t l = 0; l < references_; ++l) {
    for (std::size_t j = 0; j < references.columns; ++j) {
      cells_[j * references_ + l] = references(l, j);
      columns_[j].finite &= std::isfinite(references(l, j));
    }
  }
}

void Distance::add_column(std::size_t column, double cell, double sigma,
                          std::span<double> out) const {
  if (std::isinf(sigma)) return;
  const std::span<const double> cells(cells_.data() + column * references_, references_);
  const double mismatch = inverse(sigma) * inverse(sigma);
  if (columns_[column].categorical || !std::isfinite(cell)) {
    if (std::ranges::none_of(cells, [&](double r) { return same(r, cell); })) return;
    for (std::size_t l = 0; l < references_; ++l) out[l] += same(cells[l], cell) ? 0.0 : mismatch;
    return;
  }
  // (x - r)^2 - (x - c)^2 = (c - r)(2x - r - c), where c is the cell nearest to x.
  double nearest = std::numeric_limits<double>::quiet_NaN();
  for (const double r : cells) {
    const bool nearer = (r < nearest) == (cell < r / 2 + nearest / 2);
    if (std::isfinite(r) && (nearer || std::isnan(nearest))) nearest = r;
  }
  if (std::isnan(nearest)) return;
  const double factor = inverse(sigma) * inverse(columns_[column].scale);
  if (factor == 0 && columns_[column].finite) return;
  const auto capped = [](double term) { return term > 0 ? std::min(term, kFar) : 0.0; };
  const double near_term = capped((cell - nearest) * factor * (cell - nearest) * factor);
  const double least = columns_[column].finite ? near_term : std::min(near_term, mismatch);
  for (std::size_t l = 0; l < references_; ++l) {
    const double r = cells[l];
    const double excess = (nearest - r) * factor * (((cell - r) + (cell - nearest)) * factor);
    out[l] += std::isfinite(r) ? capped(excess) + (near_term - least) : mismatch - least;
  }
}

void Distance::total(std::span<const double> row, std::span<const double> sigma, double precision,
                     std::span<double> out) const {
  std::ranges::fill(out, 0.0);
  for (std::size_t j = 0; j < columns(); ++j) {
    const double width = sigma.empty() ? 1.0 : sigma[j];
    const double* cells = cells_.data() + j * references_;
    const double factor = inverse(width) * inverse(columns_[j].scale);
    if (!columns_[j].finite || !std::isfinite(row[j]) || factor == 0) {
      add_column(j, row[j], width, out);
    } else if (columns_[j].categorical) {
      add_mismatches(cells, references_, row[j], inverse(width) * inverse(width), out.data());
    } else {
      add_squares(cells, references_, row[j], factor, out.data());
    }
  }
  if (subtract_minimum(out.data(), references_) * precision < kPlainLimit) return;
  std::ranges::fill(out, 0.0);
  for (std::size_t j = 0; j < columns(); ++j) {
    add_column(j, row[j], sigma.empty() ? 1.0 : sigma[j], out);
  }
  subtract_minimum(out.data(), references_);
}

}  // namespace nearshap
