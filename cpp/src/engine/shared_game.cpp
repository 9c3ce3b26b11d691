#include "engine/shared_game.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "nearshap/pool.hpp"
#include "simd.hpp"

namespace nearshap {
namespace {

constexpr std::size_t kNoTable = ~std::size_t{0};

// out (rows x columns) += a (rows x depth, at the given strides) times b (depth x columns).
NEARSHAP_WIDE void add_product(const double* a, std::size_t row_stride, std::size_t depth_stride,
                               const double* b, std::size_t rows, std::size_t depth,
                               std::size_t columns, double* out) {
  constexpr std::size_t kLanes = 8, kRows = 4;
  const std::size_t wide = columns / kLanes * kLanes;
  for (std::size_t first = 0; first < wide; first += kLanes) {
    for (std::size_t top = 0; top < rows; top += kRows) {
      double sums[kRows][kLanes] = {};
      for (std::size_t d = 0; d < depth; ++d) {
#pragma GCC unroll 4
        for (std::size_t i = 0; i < kRows; ++i) {
          const double factor = a[std::min(top + i, rows - 1) * row_stride + d * depth_stride];
#pragma GCC unroll 8
          for (std::size_t j = 0; j < kLanes; ++j)
            sums[i][j] += factor * b[d * columns + first + j];
        }
      }
      for (std::size_t i = 0; i < kRows && top + i < rows; ++i) {
        for (std::size_t j = 0; j < kLanes; ++j) out[(top + i) * columns + first + j] += sums[i][j];
      }
    }
  }
  for (std::size_t i = 0; i < rows; ++i) {
    for (std::size_t j = wide; j < columns; ++j) {
      double sum = 0;
#pragma omp simd reduction(+ : sum)
      for (std::size_t d = 0; d < depth; ++d)
        sum += a[i * row_stride + d * depth_stride] * b[d * columns + j];
      out[i * columns + j] += sum;
    }
  }
}

NEARSHAP_WIDE void subtract_least(double* values, std::size_t count) {
  double least = std::numeric_limits<double>::infinity();
#pragma omp simd reduction(min : least)
  for (std::size_t l = 0; l < count; ++l) least = values[l] < least ? values[l] : least;
  for (std::size_t l = 0; l < count; ++l) values[l] -= least;
}

NEARSHAP_WIDE void weigh(const double* prior, const double* exponents, double precision,
                         std::size_t count, double* weights) {
  double total = 0;
#pragma omp simd reduction(+ : total)
  for (std::size_t l = 0; l < count; ++l) {
    weights[l] = prior[l] * decay(exponents[l] * precision);
    total += weights[l];
  }
  const double factor = 1 / total;
  for (std::size_t l = 0; l < count; ++l) weights[l] *= factor;
}

// The jackknife's factor for a reference that stands for several equal copies.
NEARSHAP_WIDE void find_leverage(const double* weights, const double* copies,
                                 const double* root_copies, std::size_t count, double* out) {
  for (std::size_t l = 0; l < count; ++l) {
    out[l] = root_copies[l] * weights[l] / std::max(copies[l] - weights[l], 1e-9);
  }
}

NEARSHAP_WIDE double dot(const double* a, const double* b, std::size_t count) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t l = 0; l < count; ++l) sum += a[l] * b[l];
  return sum;
}

NEARSHAP_WIDE void find_moves(const double* leverage, const double* outputs, double mean,
                              double slope, std::size_t count, double* moves) {
  for (std::size_t l = 0; l < count; ++l) moves[l] = slope * leverage[l] * (outputs[l] - mean);
}

}  // namespace

SharedGame::SharedGame(const Context& context, std::size_t row,
                       std::span<const std::uint32_t> references,
                       std::span<const std::uint32_t> active, std::span<const double> weights,
                       std::span<const Support> support)
    : context_(context),
      row_(row),
      count_(references.size()),
      active_(active.size()),
      references_(references),
      players_(active),
      dropped_(context.options.over == Over::dropped),
      table_of_(context.variants(), kNoTable),
      precision_(context.variants(), 1.0),
      influence_(context.variants() * context.outputs() * active_ * count_) {
  const auto distinct = context.references.distinct();
  std::vector<double> prior(distinct.size()), outputs(count_);
  for (std::size_t l = 0; l < context.references.size(); ++l) {
    prior[context.references.copies()[l]] += context.weighting.prior()[l];
  }
  for (const auto l : references) {
    copies_.push_back(context.copies[l]);
    root_copies_.push_back(std::sqrt(context.copies[l]));
  }
  for (const double output : context.row_outputs.row(row))
    predictions_.push_back(link(output).value);
  for (std::size_t v = 0; v < context.variants(); ++v) {
    const auto own = weights.subspan(v * distinct.size(), distinct.size());
    rests_on_one_.push_back(rests_on_one(own));
    for (const auto l : references) weights_.push_back(dropped_ ? prior[l] : own[l]);
    for (const auto l : references) empty_weights_.push_back(own[l]);
    for (std::size_t k = 0; k < context.outputs(); ++k) {
      double mean = 0;
      for (const auto l : references) mean += own[l] * context.reference_outputs(distinct[l], k);
      base_values_.push_back(link(mean).value);
    }
    if (dropped_ && !context.weighting.bandwidth(v).marginal()) find_terms(v, support);
  }
}

SharedGame::Linked SharedGame::link(double mean) {
  if (context_.options.link == Link::identity) return {mean, 1};
  const double p = std::clamp(mean, kLogitClip, 1 - kLogitClip);
  clipped_ += p != mean;
  return {std::log(p / (1 - p)), p == mean ? 1 / (p * (1 - p)) : 0.0};
}

void SharedGame::find_terms(std::size_t v, std::span<const Support> support) {
  const double sigma = support[v].bandwidth;
  const bool shared = !std::isnan(sigma);
  if (shared) precision_[v] = std::min(1 / (sigma * sigma), 1e300);
  for (std::size_t earlier = 0; shared && earlier < v; ++earlier) {
    if (table_of_[earlier] == kNoTable || std::isnan(support[earlier].bandwidth)) continue;
    table_of_[v] = table_of_[earlier];
    return;
  }
  table_of_[v] = terms_.size();
  auto& terms = terms_.emplace_back(active_ * count_);
  std::vector<double> column(context_.references.size());
  const auto column_players = context_.references.column_players();
  for (std::size_t j = 0; j < column_players.size(); ++j) {
    const auto place = std::ranges::lower_bound(players_, column_players[j]);
    if (place == players_.end() || *place != column_players[j]) continue;
    std::ranges::fill(column, 0.0);
    context_.weighting.add_column(v, shared ? 1.0 : sigma, j, context_.rows.values(row_, j),
                                  column);
    double* out = &terms[static_cast<std::size_t>(place - players_.begin()) * count_];
    for (const auto l : references_) *out++ += column[context_.references.distinct()[l]];
  }
}

void SharedGame::find_exponents(const Coalitions& coalitions, std::size_t table) {
  std::vector<double> left_out(coalitions.count * active_);
  for (std::size_t c = 0; c < coalitions.count; ++c) {
    for (std::size_t j = 0; j < active_; ++j)
      left_out[c * active_ + j] = !((coalitions.planes[j] >> c) & 1);
  }
  exponents_.assign(coalitions.count * count_, 0.0);
  add_product(left_out.data(), active_, 1, terms_[table].data(), coalitions.count, active_, count_,
              exponents_.data());
  for (std::size_t c = 0; c < coalitions.count; ++c)
    subtract_least(&exponents_[c * count_], count_);
}

void SharedGame::add_variant(const Coalitions& coalitions, std::size_t v,
                             std::span<double> values) {
  const std::size_t outputs = context_.outputs(), count = coalitions.count;
  const double* weights = &weights_[v * count_];
  for (std::size_t c = 0; c < count; ++c) {
    if (table_of_[v] != kNoTable) {
      weigh(&weights_[v * count_], &exponents_[c * count_], precision_[v], count_, local_.data());
      weights = local_.data();
    }
    if (c == 0 || table_of_[v] != kNoTable) {
      find_leverage(weights, copies_.data(), root_copies_.data(), count_, leverage_.data());
    }
    for (std::size_t k = 0; k < outputs; ++k) {
      const double* cells = coalitions.outputs + (k * count + c) * count_;
      const double mean = dot(weights, cells, count_);
      const Linked linked = link(mean);
      // Values are taken from the full coalition's, which then needs no term of its own.
      worth_[c * outputs + k] = linked.value - predictions_[k];
      find_moves(leverage_.data(), cells, mean, linked.slope, count_,
                 &moves_[(k * count + c) * count_]);
    }
  }
  add_product(coalitions.coefficients, 1, active_, worth_.data(), active_, count, outputs,
              values.data() + v * active_ * outputs);
  for (std::size_t k = 0; k < outputs; ++k) {
    add_product(coalitions.coefficients, 1, active_, &moves_[k * count * count_], active_, count,
                count_, influence_.data() + (v * outputs + k) * active_ * count_);
  }
}

void SharedGame::add(const Coalitions& coalitions, std::span<double> values) {
  local_.resize(count_);
  leverage_.resize(count_);
  worth_.resize(context_.outputs() * coalitions.count);
  moves_.resize(worth_.size() * count_);
  std::size_t table = kNoTable;
  for (std::size_t v = 0; v < context_.variants(); ++v) {
    if (table_of_[v] != kNoTable && table_of_[v] != table)
      find_exponents(coalitions, table = table_of_[v]);
    add_variant(coalitions, v, values);
  }
}

void SharedGame::add_empty(std::span<const double> coefficients, std::span<double> values) {
  const std::vector<std::uint64_t> planes(active_);
  std::vector<double> outputs;
  for (std::size_t k = 0; k < context_.outputs(); ++k) {
    for (const auto l : references_) {
      outputs.push_back(context_.reference_outputs(context_.references.distinct()[l], k));
    }
  }
  const std::uint64_t counted = clipped_;
  // Summed terms can overflow, and then give other weights than those of the base values.
  auto tables = std::exchange(table_of_, std::vector(context_.variants(), kNoTable));
  weights_.swap(empty_weights_);
  add({1, planes.data(), coefficients.data(), outputs.data()}, values);
  weights_.swap(empty_weights_);
  table_of_ = std::move(tables);
  clipped_ = counted;
}

void SharedGame::background_variance(std::size_t v, bool contrast, double blocks,
                                     std::span<double> out) const {
  const std::size_t outputs = context_.outputs();
  const bool unknown = rests_on_one_[v] || (contrast && rests_on_one_[0]);
  for (std::size_t k = 0; k < outputs; ++k) {
    for (std::size_t j = 0; j < active_; ++j) {
      const double* own = &influence_[((v * outputs + k) * active_ + j) * count_];
      const double* first = &influence_[(k * active_ + j) * count_];
      double squares = 0;
      for (std::size_t l = 0; l < count_; ++l) {
        const double move = (own[l] - (contrast ? first[l] : 0.0)) / blocks;
        squares += move * move;
      }
      out[j * outputs + k] = unknown ? std::numeric_limits<double>::infinity() : squares;
    }
  }
}

}  // namespace nearshap
