#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "nearshap/execution.hpp"
#include "nearshap/matrix.hpp"

namespace nearshap {

struct KMeansOptions {
  std::size_t clusters = 10;
  bool round = true;  // move each mean to the nearest cell that its cluster holds
  std::uint64_t seed = 0;
};

// A few weighted rows that stand for a table, heaviest first.
struct Summary {
  std::vector<double> centres;  // clusters x columns
  std::vector<double> weights;  // they sum to 1
};

// k-means under the distance of `Distance`, with fewer clusters if there are fewer distinct rows.
//
// A centre's categorical or missing cell is one that its cluster holds, chosen so that each such
// value's share of the summary stays near its share of the table. `weights` holds one entry for
// each row, and `scale` and `categorical` one for each column.
Summary kmeans(ConstMatrix table, std::span<const double> weights, std::span<const double> scale,
               std::span<const std::uint8_t> categorical, const KMeansOptions& options,
               const Execution& execution = {});

}  // namespace nearshap
