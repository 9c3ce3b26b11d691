#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "nearshap/execution.hpp"
#include "nearshap/matrix.hpp"
#include "nearshap/weighting.hpp"

namespace nearshap {

// One stretch of a column's distribution: a Gaussian cut to [low, high], which holds its mean.
// With no deviation it is the single value `mean`, which may be NaN.
struct Bin {
  double weight, low, high, mean, deviation;
};

// Tabular LIME's samples: each cell of `bins` gets a bin of its column, drawn by weight, and the
// same cell of `cells` a value from that bin. They do not depend on the explained row.
void draw_samples(const std::vector<std::vector<Bin>>& columns, std::uint64_t seed, Matrix bins,
                  Matrix cells, const Execution& execution = {});

// A weighted ridge regression of `outputs` on `points`, to be fitted around each explained row.
struct Regression {
  ConstMatrix points;   // all finite, outside the indicator columns
  ConstMatrix outputs;  // one row for each point
  // One flag for each column: it enters as 1 where it equals the row's cell, and as 0 elsewhere.
  std::span<const std::uint8_t> indicator;
  double ridge = 1;  // the penalty on each squared coefficient; the intercept is free
  // The most columns that each output keeps; 0 for all. Up to 6 are picked by forward selection,
  // and more by the size of their coefficients, as in the lime package.
  std::size_t max_features = 0;
};

// The fits for n rows, m columns and K outputs.
struct Fits {
  Matrix coefficients;  // n x (m * K)
  Matrix predictions;   // n x K, of each fit at its row
  Matrix scores;        // n x K, the weighted R^2
};

// LIME: every column is an indicator, and a point that differs from the row in h columns weighs
// exp(-h / (2 width^2)). The row itself, with its `row_outputs`, is one more point.
void fit_lime(const Regression& regression, double width, ConstMatrix rows, ConstMatrix row_outputs,
              Fits fits, const Execution& execution = {});

// The points weigh what a weighting of one variant gives its references, for each row of `cells`.
// `rows` holds the same rows in the form of the points.
void fit_neighbourhood(const Regression& regression, const Weighting& weighting, ConstMatrix cells,
                       ConstMatrix rows, Fits fits, std::span<Support> support,
                       const Execution& execution = {});

}  // namespace nearshap
