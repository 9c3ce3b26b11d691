// Accounts for the references that a row's budget could not reach.
//
// Two things are known of every reference without a visit: how far it lies from the row in each
// player, and the sum of its values. Each player's values are regressed on the first, over the
// visited references, and the fit stands in for the others (the generalised regression estimator of
// survey sampling). That is exact for a linear model. The second then makes the values add up.

#include <algorithm>
#include <cmath>

#include "engine/pair_estimate.hpp"

namespace nearshap {
namespace {

// Fewer effective draws than this support no slope, and no estimate of their own spread.
constexpr double kFewDraws = 3.5;

// The visited pairs as dense tables, with their weights in the fit.
struct Sample {
  std::size_t size, players, outputs;
  std::vector<double> values;  // size x players x outputs; the residuals, once fitted
  std::vector<double> gaps;    // size x players
  std::vector<double> shares;  // size, summing to 1
  double draws = 0, unvisited_weight = 0, unvisited_square = 0;
  // For each player: the weighted mean gap less its expanded sum, and the mean square gap.
  std::vector<double> missing_gap, gap_square;
  double missing_weight = 0;

  double& value(std::size_t i, std::size_t j, std::size_t k) {
    return values[(i * players + j) * outputs + k];
  }
};

Sample gather(const Context& context, std::size_t row, const Ledger& ledger,
              std::span<const double> weights, const PairMean& mean) {
  const std::size_t size = ledger.visited, players = context.players(), width = context.width();
  Sample s{size,
           players,
           context.outputs(),
           std::vector<double>(size * width),
           std::vector<double>(size * players),
           std::vector<double>(size),
           0,
           0,
           0,
           std::vector<double>(players),
           std::vector<double>(players)};
  std::vector<double> scratch(players);
  double drawn = 0, drawn_square = 0, expanded = 0, uncertain = 0;
  for (std::size_t i = 0; i < ledger.pairs.size(); ++i) {
    const Pair& pair = ledger.pairs[i];
    const double weight = weights[pair.reference], expansion = i < size ? mean.expansion[i] : 0.0;
    const auto gaps =
        i < size ? std::span(s.gaps).subspan(i * players, players) : std::span(scratch);
    context.references.gaps(context.rows.values.row(row),
                            context.references.distinct()[pair.reference], gaps);
    const double uncertain_weight = weight * (1 - pair.inclusion);
    for (std::size_t j = 0; j < players; ++j) {
      s.missing_gap[j] += (weight - expansion) * gaps[j];
      s.gap_square[j] += uncertain_weight * gaps[j] * gaps[j];
    }
    s.missing_weight += weight - expansion;
    uncertain += uncertain_weight;
    if (i >= size) {
      s.unvisited_weight += weight;
      if (weight > 0)
        s.unvisited_square +=
            weight * (1 - pair.inclusion) * std::min(1.0, weight / pair.inclusion);
      continue;
    }
    spread_out(ledger, pair, s.outputs, std::span(s.values).subspan(i * width, width));
    drawn += s.shares[i] = expansion * expansion * (1 - pair.inclusion);
    expanded += expansion;
  }
  for (double& square : s.gap_square) square /= std::max(uncertain, 1e-300);
  // The fit serves the pairs that were drawn by chance; the sure ones count as one more of those.
  for (double& share : s.shares) share /= std::max(drawn, 1e-300), drawn_square += share * share;
  s.draws = drawn > 1e-300 ? 1 / drawn_square : 0.0;
  for (std::size_t i = 0; i < size; ++i) {
    const double sure = expanded > 0 ? mean.expansion[i] / expanded : 1 / static_cast<double>(size);
    s.shares[i] = (s.draws * s.shares[i] + sure) / (s.draws + 1);
  }
  return s;
}

// Fits one player and output, leaves the residuals in the sample, and returns the correction.
double fit(Sample& s, std::size_t j, std::size_t k) {
  const auto gap = [&](std::size_t i) { return s.gaps[i * s.players + j]; };
  double mean_gap = 0, mean_value = 0, gg = 0, gv = 0, vv = 0;
  for (std::size_t i = 0; i < s.size; ++i) {
    mean_gap += s.shares[i] * gap(i);
    mean_value += s.shares[i] * s.value(i, j, k);
  }
  for (std::size_t i = 0; i < s.size; ++i) {
    const double g = gap(i) - mean_gap, v = s.value(i, j, k) -= mean_value;
    gg += s.shares[i] * g * g;
    gv += s.shares[i] * g * v;
    vv += s.shares[i] * v * v;
  }
  double trust = 0;
  if (s.draws >= kFewDraws && gg > 1e-20 * mean_gap * mean_gap && vv > 0) {
    // Shrink a slope by its own uncertainty, and more where the sample's gaps are unusually alike.
    const double explained = std::min(gv / gg * (gv / vv), 1.0);
    const double narrow = std::max(1.0, s.gap_square[j] / (gg + mean_gap * mean_gap));
    trust = explained / (explained + (1 - explained) * narrow * 4 / (s.draws - 2));
  }
  const double slope = trust > 0 ? trust * gv / gg : 0.0;
  for (std::size_t i = 0; i < s.size; ++i) {
    const double g = gap(i) - mean_gap;
    const double own = s.shares[i] * (1 + (trust > 0 ? trust * g * g / gg : 0.0));
    s.value(i, j, k) = (s.value(i, j, k) - slope * g) / std::max(1 - own, 0.3);
  }
  return mean_value * s.missing_weight + slope * (s.missing_gap[j] - mean_gap * s.missing_weight);
}

// Shares out what the values lack of `total`, by each player's covariance with the sum. With few
// draws the shares lean on `sizes`, the players' mean squares.
void add_up(Sample& s, std::size_t k, double total, std::span<const double> sizes,
            std::span<double> values) {
  std::vector<double> sums(s.size), shares(s.players);
  double lack = total, all_sizes = 0, variances = 0, all_shares = 0;
  for (std::size_t i = 0; i < s.size; ++i) {
    for (std::size_t j = 0; j < s.players; ++j) sums[i] += s.value(i, j, k);
    for (std::size_t j = 0; j < s.players; ++j) {
      shares[j] += s.shares[i] * s.value(i, j, k) * sums[i];
      variances += s.shares[i] * s.value(i, j, k) * s.value(i, j, k);
    }
  }
  for (std::size_t j = 0; j < s.players; ++j) {
    lack -= values[j * s.outputs + k];
    all_sizes += sizes[j];
  }
  const double lean = std::max(variances * 4 / (s.draws + 1), 1e-200);
  for (std::size_t j = 0; j < s.players; ++j)
    all_shares += shares[j] += lean * (sizes[j] / all_sizes);
  for (std::size_t j = 0; j < s.players; ++j) {
    const double share = shares[j] / all_shares;
    values[j * s.outputs + k] += share * lack;
    for (std::size_t i = 0; i < s.size; ++i)
      s.value(i, j, k) -= share * sums[i] * (1 - lean / all_shares);
  }
}

}  // namespace

void add_unvisited(const Context& context, std::size_t row, const Ledger& ledger,
                   std::span<const double> weights, std::span<const double> total, PairMean& mean) {
  Sample s = gather(context, row, ledger, weights, mean);
  mean.unseen.resize(context.width());
  mean.draws = s.draws;
  std::vector<double> sizes(s.players);
  for (std::size_t k = 0; k < s.outputs; ++k) {
    double largest = 0, residual = 0;
    for (std::size_t j = 0; j < s.players; ++j) {
      sizes[j] = 0;
      for (std::size_t i = 0; i < s.size; ++i)
        sizes[j] += s.shares[i] * std::pow(s.value(i, j, k), 2);
      largest = std::max(largest, sizes[j]);
      mean.values[j * s.outputs + k] += fit(s, j, k);
    }
    if (largest == 0) {
      // The visited references show no effect at all: any player that differs may be the cause.
      for (std::size_t j = 0; j < s.players; ++j) sizes[j] = s.gap_square[j] > 0 ? 1.0 : 1e-200;
    }
    add_up(s, k, total[k], sizes, mean.values);
    for (std::size_t at = k; at < s.values.size(); at += s.outputs) {
      residual += s.shares[at / context.width()] * s.values[at] * s.values[at] /
                  static_cast<double>(s.players);
    }
    // Allow for one more draw, as large as the players' typical residual, or with few draws as
    // large as the largest value.
    const double weight = std::min(s.unvisited_square, s.unvisited_weight * s.unvisited_weight);
    double unseen = s.draws < kFewDraws ? weight * largest : weight * residual / s.draws;
    if (largest == 0) unseen = total[k] * total[k];
    for (std::size_t j = 0; j < s.players; ++j) mean.unseen[j * s.outputs + k] = unseen;
  }
  mean.drawn = std::move(s.values);
  for (std::size_t i = 0; i < s.size; ++i) {
    const double factor = mean.expansion[i] * std::sqrt(1 - ledger.pairs[i].inclusion);
    for (double& move : std::span(mean.drawn).subspan(i * context.width(), context.width()))
      move *= factor;
  }
}

}  // namespace nearshap
