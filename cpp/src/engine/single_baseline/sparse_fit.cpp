#include "engine/single_baseline/sparse_fit.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "designs/design.hpp"
#include "engine/single_baseline/coalitions.hpp"
#include "engine/single_baseline/constants.hpp"
#include "engine/single_baseline/posterior.hpp"
#include "errors/unseen.hpp"

namespace nearshap {

using namespace single_baseline;

namespace {

// Writes a coalition that halves each class of players that the last few coalitions have not
// parted. So about log2(players) of them give each player a code of its own.
void halve_classes(const Dense& before, Random& random, double* coalition) {
  const std::size_t players = before.columns(), length = std::bit_width(players - 1);
  const std::size_t count = before.rows(), first = count - (count - 1) % length;
  std::vector<std::uint32_t> order(players), codes(players);
  std::iota(order.begin(), order.end(), 0u);
  random.shuffle(std::span(order));
  for (std::size_t c = first; c < count; ++c) {
    for (std::size_t j = 0; j < players; ++j) codes[j] = 2 * codes[j] + (before[c][j] > 0);
  }
  std::ranges::stable_sort(order, {}, [&](std::uint32_t j) { return codes[j]; });
  for (std::size_t i = 0; i < players; ++i) coalition[order[i]] = i % 2 ? 1 : -1;
}

// The posterior's draws of all outputs, each less their mean, as draws x players.
Dense centred_draws(const std::vector<SparseEffects>& effects) {
  Dense all(0, effects.front().draws.columns());
  for (const SparseEffects& output : effects) {
    Dense own = output.draws;
    for (std::size_t j = 0; j < own.columns(); ++j) {
      double mean = 0;
      for (std::size_t d = 0; d < own.rows(); ++d) mean += own[d][j] / double(own.rows());
      for (std::size_t d = 0; d < own.rows(); ++d) own[d][j] -= mean;
    }
    all.append(own);
  }
  return all;
}

// Changes the sides of players, one at a time, where the draws then disagree more about the
// coalition. It leaves out of `draws` what the coalition will settle.
void provoke_disagreement(Dense& draws_by_player, Random& random, double* coalition) {
  const std::size_t players = draws_by_player.rows(), count = draws_by_player.columns();
  std::vector<double> heights(count);
  for (std::size_t j = 0; j < players; ++j) {
    for (std::size_t d = 0; d < count; ++d) heights[d] += coalition[j] * draws_by_player[j][d];
  }
  for (std::size_t turn = 0; turn < kSideChanges * players; ++turn) {
    const std::size_t j = random.below(players);
    const double* own = draws_by_player[j];
    double gain = 0;
    for (std::size_t d = 0; d < count; ++d)
      gain += std::abs(heights[d] - 2 * coalition[j] * own[d]) - std::abs(heights[d]);
    if (gain <= 0) continue;
    for (std::size_t d = 0; d < count; ++d) heights[d] -= 2 * coalition[j] * own[d];
    coalition[j] = -coalition[j];
  }
  const double square = std::inner_product(heights.begin(), heights.end(), heights.begin(), 0.0);
  for (std::size_t j = 0; j < players && square > 0; ++j) {
    double* own = draws_by_player[j];
    const double slope = std::inner_product(own, own + count, heights.begin(), 0.0) / square;
    for (std::size_t d = 0; d < count; ++d) own[d] -= slope * heights[d];
  }
}

// The process for what large effects leave: the players that have them interact with all the
// others.
Prior prior_given(const std::vector<SparseEffects>& effects) {
  const std::size_t players = effects.front().chances.size();
  Prior prior(players);
  for (std::size_t j = 0; j < players; ++j) {
    double chance = 0;
    for (const SparseEffects& output : effects) chance = std::max(chance, output.chances[j]);
    prior.relevance[j] =
        coarse(std::lerp(kSmallRelevance / double(players), kLargeRelevance, chance));
    prior.linear[j] = prior.relevance[j] * (chance > kSureChance ? kLargeLinear : kSmallLinear);
  }
  return prior;
}

}  // namespace

bool SparseFit::suits(std::size_t players, double rows) {
  const std::size_t most = players <= kMostChosenPlayers ? kMostSparseRowsEach * players
                                                         : 2 * (players + kSpareCoalitions - 1);
  return players <= kMostLearntPlayers && rows >= double(kLeastSparseRows) &&
         rows < std::min(double(most), Design::exact_rows(players));
}

SparseFit::SparseFit(std::size_t players, std::size_t rows, std::span<const double> full,
                     std::span<const double> empty, Random random)
    : players_(players),
      total_(rows / 2 + 1),
      random_(random),
      coalitions_(full_coalition(players)),
      observed_(Observed::of_ends(full, empty)) {
  choose_round(std::min<std::size_t>(std::bit_width(players - 1), total_ - 1), {});
}

void SparseFit::choose_round(std::size_t count, const std::vector<SparseEffects>& so_far) {
  Dense draws = so_far.empty() ? Dense() : centred_draws(so_far).transposed();
  wanted_ = Dense(count, players_);
  for (std::size_t c = 0; c < count; ++c) {
    Dense next(1, players_);
    halve_classes(coalitions_, random_, next[0]);
    if (!so_far.empty()) provoke_disagreement(draws, random_, next[0]);
    std::copy_n(next[0], players_, wanted_[c]);
    coalitions_.append(next);
  }
}

void SparseFit::choose_by_process(std::size_t count, const std::vector<SparseEffects>& so_far) {
  Posterior posterior(prior_given(so_far), coalitions_, coalitions_.rows() + count);
  CoalitionSampler sampler(players_, random_.child(coalitions_.rows()).child(0));
  for (std::size_t c = 0; c < coalitions_.rows(); ++c) sampler.take(coalitions_[c]);
  const Dense candidates = sampler.draw_new(kCandidates);
  wanted_ = Dense(count, players_);
  std::size_t next = 0;
  for (const std::size_t chosen : posterior.choose(candidates, count))
    std::copy_n(candidates[chosen], players_, wanted_[next++]);
  coalitions_.append(wanted_);
}

void SparseFit::observe(const double* outputs) {
  observed_.append(Observed::of_pairs(outputs, wanted_.rows(), observed_.inside.columns()));
  const std::size_t seen = coalitions_.rows();
  const auto effects = sparse_effects(coalitions_, observed_.odd(), random_.child(seen),
                                      seen == total_ ? kLastSweeps : kRoundSweeps);
  if (seen == total_) return conclude(effects);
  // Once there are many coalitions the suspects are few, and more rounds would only take time.
  const std::size_t count = seen < kSuspenseful ? std::max(seen / 4, kLeastRound) : total_;
  if (total_ >= players_ && players_ <= kMostChosenPlayers && seen >= kSearchShare * double(total_))
    return choose_by_process(std::min({count, total_ - seen, kChosenAtOnce}), effects);
  choose_round(std::min(count, total_ - seen), effects);
}

// The effects are measured where about half the players are in. The process takes them from there
// to Shapley values, and how far it moves a value counts towards that value's error.
void SparseFit::conclude(const std::vector<SparseEffects>& effects) {
  const std::size_t outputs = effects.size();
  Dense large(players_, outputs), left = observed_.odd();
  for (std::size_t k = 0; k < outputs; ++k) {
    for (std::size_t j = 0; j < players_; ++j)
      large[j][k] = effects[k].chances[j] * effects[k].means[j];
  }
  add_product(coalitions_.transposed(), large, -1, left);
  const Posterior posterior(prior_given(effects), coalitions_, total_);
  values_ = posterior.shapley(posterior.innovations(left));
  wanted_ = Dense();
  variances_ = Dense(players_, outputs);
  for (std::size_t k = 0; k < outputs; ++k) {
    const auto& [chances, means, variances, draws] = effects[k];
    double missing = observed_.inside[0][k] - observed_.outside[0][k], unowned = missing;
    for (std::size_t j = 0; j < players_; ++j) {
      missing -= values_[j][k] += 2 * large[j][k];
      unowned -= chances[j] > kSureChance ? values_[j][k] : 0.0;
    }
    const double rule = kRuleShare * unowned * std::min(kRuleCoalitions / double(total_), 1.0);
    const StepScale scale{observed_.step_scale(k).range, kOneGameRarity};
    const double unseen = unseen_step_variance(scale, 2 * double(total_)) + rule * rule;
    for (std::size_t j = 0; j < players_; ++j) {
      values_[j][k] += missing / double(players_);  // the trace that the nugget leaves
      variances_[j][k] = 4 * variances[j] + std::pow(values_[j][k] - 2 * means[j], 2) + unseen;
    }
  }
}

}  // namespace nearshap
