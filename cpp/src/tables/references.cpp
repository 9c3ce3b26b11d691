#include "nearshap/references.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <string_view>

#include "support/lanes.hpp"
#include "support/require.hpp"
#include "support/slice.hpp"

namespace nearshap {
namespace {

// Derived: four cache lines. Where a stretch holds over four differences on average, few are equal.
constexpr std::size_t kStretch = 32;
// Derived: the cells in a cache line of 64 bytes.
constexpr std::size_t kLineCells = 8;

// Cells are compared as numbers, so -0 equals 0; and all NaNs are equal.
NEARSHAP_INLINE bool differ(double a, double b) { return (a != b) & ((a == a) | (b == b)); }

NEARSHAP_INLINE double measured_gap(double a, double b) {
  const bool usable = References::ordinary(a), also = References::ordinary(b);
  return (usable & also) ? a - b : 0.0;
}

NEARSHAP_WIDE std::size_t list_differences(const double* a, const double* b, std::size_t columns,
                                           std::uint32_t* out) {
  std::size_t count = 0;
  for (std::size_t j = 0; j < columns; ++j) count += differ(a[j], b[j]);
  if (count == columns) {
    std::iota(out, out + columns, 0u);
    return count;
  }
  for (std::size_t j = 0, found = 0; found < count; ++j) {
    // Sparse rows agree over long stretches, which are passed over whole.
    while (j % kStretch == 0 && j + kStretch <= columns && count * kStretch < 4 * columns &&
           std::memcmp(a + j, b + j, kStretch * sizeof(double)) == 0)
      j += kStretch;
    out[found] = static_cast<std::uint32_t>(j);
    found += differ(a[j], b[j]);
  }
  return count;
}

// The gaps where each column is a player. `measured_column[j]` is `j` for a measured one.
NEARSHAP_WIDE void column_gaps(const double* a, const double* b,
                               std::span<const std::uint32_t> measured_column, double* out) {
  const auto columns = static_cast<std::uint32_t>(measured_column.size());
#pragma omp simd
  for (std::uint32_t j = 0; j < columns; ++j) {
    const double gap = measured_gap(a[j], b[j]), mark = differ(a[j], b[j]) ? 1.0 : 0.0;
    out[j] = measured_column[j] == j ? gap : mark;
  }
}

double residual(const Cells& cells, std::size_t row, std::size_t column) {
  return cells.residuals.size() > 0 ? cells.residuals(row, column) : 0.0;
}

}  // namespace

References::References(Cells cells, std::span<const std::uint32_t> column_players,
                       std::span<const std::uint8_t> categorical)
    : cells_(cells), column_players_(cells.values.columns) {
  require(cells.residuals.size() == 0 || cells.residuals.size() == cells.values.size(),
          "residuals must have the shape of their cells");
  form_players(column_players, categorical);
  // Open addressing, at most half full. An entry is 1 more than a place among the distinct ones.
  std::vector<std::uint32_t> table(std::bit_ceil(2 * size())), scratch(players());
  const auto bytes_of = [&](std::size_t l) {
    const auto bytes = std::as_bytes(cells.values.row(l));
    return std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
  copies_.reserve(size());
  for (std::uint32_t l = 0; l < size(); ++l) {
    std::size_t at = std::hash<std::string_view>{}(bytes_of(l)) & (table.size() - 1);
    while (table[at] != 0 && bytes_of(distinct_[table[at] - 1]) != bytes_of(l))
      at = (at + 1) & (table.size() - 1);
    const auto next = static_cast<std::uint32_t>(distinct_.size());
    const bool copy = table[at] != 0 && differing(cells, l, distinct_[table[at] - 1], scratch) == 0;
    copies_.push_back(copy ? table[at] - 1 : next);
    if (!copy) distinct_.push_back(l);
    if (table[at] == 0) table[at] = next + 1;
  }
}

void References::form_players(std::span<const std::uint32_t> column_players,
                              std::span<const std::uint8_t> categorical) {
  require(size() > 0 && columns() > 0, "the background needs at least one row and one column");
  require(size() < kUnmeasured, "the background has too many rows");
  require(column_players.empty() || column_players.size() == columns(),
          "give one player for each column");
  require(categorical.empty() || categorical.size() == columns(),
          "give one categorical flag for each column");
  std::iota(column_players_.begin(), column_players_.end(), 0u);
  std::ranges::copy(column_players, column_players_.begin());
  require(std::ranges::max(column_players_) < columns(), "every player needs a column");
  measured_column_.resize(std::ranges::max(column_players_) + 1);
  std::vector<std::size_t> members(players());
  for (std::uint32_t j = 0; j < columns(); ++j) {
    const std::uint32_t player = column_players_[j];
    const bool alone = ++members[player] == 1 && (categorical.empty() || !categorical[j]);
    measured_column_[player] = alone ? j : kUnmeasured;
    columns_play_alone_ &= player == j;
  }
  require(std::ranges::min(members) > 0, "every player needs a column");
}

std::size_t References::differing(Cells rows, std::size_t row, std::size_t reference,
                                  std::span<std::uint32_t> out) const {
  const double* x = rows.values.row(row).data();
  const Cells table = sparse_.width ? expanded(reference) : cells_;
  const std::size_t l = sparse_.width ? 0 : reference;
  const double* r = table.values.row(l).data();
  if (columns_play_alone_ && rows.residuals.size() + table.residuals.size() == 0) {
    return list_differences(x, r, columns(), out.data());
  }
  std::fill_n(out.begin(), players(), 0u);
  for (std::size_t j = 0; j < columns(); ++j) {
    out[column_players_[j]] |=
        differ(x[j], r[j]) || residual(rows, row, j) != residual(table, l, j);
  }
  std::size_t count = 0;
  for (std::uint32_t player = 0; player < players(); ++player) {
    if (out[player]) out[count++] = player;
  }
  return count;
}

Cells References::exact_cells(std::size_t reference) const {
  if (sparse_.width) return expanded(reference);
  const bool exact = cells_.residuals.size() == 0;
  return {slice(cells_.values, reference, 1),
          exact ? ConstMatrix{} : slice(cells_.residuals, reference, 1)};
}

void References::prefetch(std::size_t reference) const {
  if (sparse_.width) return;
  // The processor follows a longer row by itself.
  const auto start = cells_.values.row(reference).first(std::min(columns(), kStretch));
  for (std::size_t j = 0; j < start.size(); j += kLineCells) prefetch_to_read(&start[j]);
  prefetch_to_read(&start.back());
}

void References::gaps(std::span<const double> row, std::size_t reference,
                      std::span<double> out) const {
  const auto r = cells(reference);
  if (columns_play_alone_) return column_gaps(row.data(), r.data(), measured_column_, out.data());
  std::ranges::fill(out, 0.0);
  for (std::size_t j = 0; j < columns(); ++j) {
    const std::uint32_t player = column_players_[j];
    if (measured(player)) {
      out[player] = measured_gap(row[j], r[j]);
    } else if (differ(row[j], r[j])) {
      out[player] = 1;
    }
  }
}

}  // namespace nearshap
