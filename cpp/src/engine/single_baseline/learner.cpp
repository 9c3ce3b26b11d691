#include "engine/single_baseline/learner.hpp"

#include <algorithm>
#include <cmath>

#include "designs/design.hpp"
#include "engine/single_baseline/constants.hpp"
#include "errors/sampling_variance.hpp"
#include "errors/unseen.hpp"

namespace nearshap {

using namespace single_baseline;

namespace {
std::size_t most_fitted(std::size_t players) {
  return std::clamp<std::size_t>(4 * players, 512, 1024);
}

// The prior is learnt from this many of the first coalitions.
std::size_t most_learnt_from(std::size_t players) {
  return std::clamp<std::size_t>(2 * players, 320, 640);
}

}  // namespace

bool Learner::suits(std::size_t players, double rows) {
  return players <= kMostLearntPlayers && rows >= double(2 * players) &&
         rows < Design::exact_rows(players);
}

Learner::Learner(std::size_t players, std::size_t rows, std::span<const double> full,
                 std::span<const double> empty, Random random)
    : players_(players),
      outputs_(full.size()),
      sampler_(players, random),
      observed_(Observed::of_ends(full, empty)),
      trend_(players, outputs_),
      trend_weights_(outputs_),
      posterior_(Prior(players), full_coalition(players), 1),
      fit_variances_(players, outputs_),
      sums_(players, outputs_),
      squares_(players, outputs_) {
  extend(rows);
}

void Learner::extend(std::size_t rows) {
  const std::size_t coalitions = rows / 2 + 1, most = most_fitted(players_), before = fitted_;
  if (sampled_ == 0)
    fitted_ =
        coalitions < std::max(most, fitted_) + kLeastSamples ? coalitions : std::max(most, fitted_);
  sampled_ = coalitions - fitted_;
  if (fitted_ == before) return sample_or_conclude();
  posterior_ = Posterior(posterior_.prior(), posterior_.coalitions(), fitted_);
  choose_round();
}

void Learner::observe(const double* outputs) {
  const Observed latest = Observed::of_pairs(outputs, wanted_.rows(), outputs_);
  if (observed_.inside.rows() == fitted_) {
    add_samples(latest);
  } else {
    observed_.append(latest);
    validate();
    refit();
    if (observed_.inside.rows() < fitted_) return choose_round();
    conclude_fit();
  }
  sample_or_conclude();
}

void Learner::sample_or_conclude() {
  wanted_ = sampler_.draw(std::min(sampled_ - samples_seen_, kSamplesAtOnce));
  if (!done()) return;
  values_ = fit_values_;
  variances_ = fit_variances_;
  if (sampled_ > 0) apply_samples();
  allow_for_unseen_steps();
}

bool Learner::is_short() const { return fitted_ < players_ + kSpareCoalitions; }

void Learner::choose_round() {
  // A short budget starts with a permutation, on which a linear fit is well conditioned.
  if (round_ == 0 && is_short()) {
    round_ = std::size(kRoundEnds);
    wanted_ = Dense(players_ - 1, players_);
    return choose_among(sampler_.draw_nested(), 0, players_ - 1);
  }
  const double share = round_ < std::size(kRoundEnds) ? kRoundEnds[round_++] : 1.0;
  const std::size_t first = posterior_.coalitions().rows();
  const auto end = std::max(static_cast<std::size_t>(share * double(fitted_)), first + 1);
  wanted_ = Dense(end - first, players_);
  for (std::size_t c = 0; c < wanted_.rows(); c += kChosenAtOnce)
    choose_among(sampler_.draw_new(kCandidates), c, std::min(wanted_.rows() - c, kChosenAtOnce));
}

// Fills `count` of the wanted coalitions, from `first` on.
void Learner::choose_among(const Dense& candidates, std::size_t first, std::size_t count) {
  for (const std::size_t chosen : posterior_.choose(candidates, count)) {
    sampler_.take(candidates[chosen]);
    std::copy_n(candidates[chosen], players_, wanted_[first++]);
  }
}

// The latest round played no part in the prior or the trend, so it tests them fairly. It decides
// how much of a logistic trend to use, and the scale of the errors.
void Learner::validate() {
  const Dense& coalitions = posterior_.coalitions();
  const std::size_t n = coalitions.rows(), first = n - wanted_.rows();
  Dense innovations = posterior_.innovations(observed_.odd());
  const Dense of_trend = posterior_.innovations(trend_.odd(coalitions));
  for (std::size_t k = 0; k < outputs_; ++k) {
    double agreement = 0, square = 0;
    for (std::size_t c = first; c < n; ++c) {
      agreement += innovations[c][k] * of_trend[c][k];
      square += of_trend[c][k] * of_trend[c][k];
    }
    double& weight = trend_weights_[k];
    weight = trend_.is_linear(k) ? 1 : square > 0 ? std::clamp(agreement / square, 0.0, 1.0) : 0;
    for (std::size_t c = first; c < n; ++c) innovations[c][k] -= weight * of_trend[c][k];
  }
  // A round may have met no surprise by chance, so a share of the one before's variance stays.
  const Dense before = fit_variances_;
  const double kept = std::min(std::pow(double(players_) / double(n), 2), kMostKept);
  for (std::size_t k = 0; k < outputs_; ++k) {
    set_variances(innovations, k, first, n - first);
    for (std::size_t j = 0; j < players_; ++j)
      fit_variances_[j][k] = std::max(fit_variances_[j][k], kept * before[j][k]);
  }
}

void Learner::refit() {
  const Dense& coalitions = posterior_.coalitions();
  trend_ = Trend(coalitions, observed_,
                 coalitions.rows() >= players_ + (is_short() ? 1 : kSpareCoalitions));
  bool any_linear = false;
  for (std::size_t k = 0; k < outputs_; ++k) {
    if (!trend_.is_linear(k)) continue;
    any_linear = true;
    trend_weights_[k] = 1;
  }
  // The last of many coalitions would teach too little to pay for a new factorisation.
  const bool finished = coalitions.rows() == fitted_;
  if (finished && fitted_ > most_learnt_from(players_) && !any_linear) return;
  Dense first = coalitions, targets = residuals(coalitions, observed_.odd());
  first.resize(std::min(first.rows(), most_learnt_from(players_)));
  targets.resize(first.rows());
  Prior prior = posterior_.prior();
  prior.learn(first, targets, any_linear);
  posterior_ = Posterior(std::move(prior), coalitions, fitted_);
}

Dense Learner::residuals(const Dense& coalitions, Dense odd) const {
  const Dense trend = trend_.odd(coalitions);
  for (std::size_t c = 0; c < odd.rows(); ++c) {
    for (std::size_t k = 0; k < outputs_; ++k) odd[c][k] -= trend_weights_[k] * trend[c][k];
  }
  return odd;
}

// Takes the scale of an output from its innovations, from `first` on. Where a few large ones make
// up most of the sum, it is less certain; that sets the degrees of freedom.
void Learner::set_variances(const Dense& innovations, std::size_t k, std::size_t first,
                            std::size_t count) {
  double squares = 0, fourths = 0;
  for (std::size_t c = first; c < innovations.rows(); ++c)
    squares += std::pow(innovations[c][k], 2);
  for (std::size_t c = first; c < innovations.rows() && squares > 0; ++c) {
    fourths += std::pow(std::pow(innovations[c][k], 2) / squares, 2);
  }
  const double freedom = std::min(double(count), kFreedomEach / std::max(fourths, 1e-9));
  const double scale =
      kErrorFactor * kErrorFactor * small_sample_factor(freedom) * squares / double(count);
  const auto variance = posterior_.variance();
  double mean = 0;
  for (const double each : variance) mean += each / double(players_);
  // With few coalitions for each player, one that seems idle may only have been overlooked.
  const double doubt = std::min(kDoubt * std::pow(double(players_) / double(fitted_), 2), 1.0);
  for (std::size_t j = 0; j < players_; ++j)
    fit_variances_[j][k] = scale * std::max(variance[j], doubt * mean);
}

void Learner::conclude_fit() {
  const Dense odd = observed_.odd();
  innovations_ = posterior_.innovations(residuals(posterior_.coalitions(), odd));
  fit_values_ = posterior_.shapley(innovations_);
  for (std::size_t k = 0; k < outputs_; ++k) {
    if (trend_.is_linear(k)) set_variances(innovations_, k, 0, fitted_ - players_);
    if (trend_weights_[k] > 0) {
      const auto trend = trend_.shapley(k);
      for (std::size_t j = 0; j < players_; ++j) fit_values_[j][k] += trend_weights_[k] * trend[j];
    }
    // The nugget leaves a trace of the full coalition unexplained.
    double missing = 2 * odd[0][k];
    for (std::size_t j = 0; j < players_; ++j) missing -= fit_values_[j][k];
    for (std::size_t j = 0; j < players_; ++j) fit_values_[j][k] += missing / double(players_);
  }
}

void Learner::add_samples(const Observed& observed) {
  const Dense left = residuals(wanted_, observed.odd());
  const Dense fit = posterior_.predict(innovations_, wanted_);
  std::vector<double> coefficients(players_);
  for (std::size_t c = 0; c < wanted_.rows(); ++c) {
    sampler_.coefficients(wanted_[c], coefficients);
    for (std::size_t j = 0; j < players_; ++j) {
      for (std::size_t k = 0; k < outputs_; ++k) {
        const double estimate = coefficients[j] * (left[c][k] - fit[c][k]);
        sums_[j][k] += estimate;
        squares_[j][k] += estimate * estimate;
      }
    }
  }
  samples_seen_ += wanted_.rows();
}

// The fit plus the samples' mean is unbiased. It is averaged with the fit alone, by the inverse of
// their variances, so that the bias dies away as the budget grows.
void Learner::apply_samples() {
  const auto n = double(sampled_);
  for (std::size_t k = 0; k < outputs_; ++k) {
    double of_fit = 0, of_samples = 0, seen = 0;
    for (std::size_t j = 0; j < players_; ++j) {
      of_fit += variances_[j][k];
      of_samples += squares_[j][k] / (n * n);
      seen += std::pow(sums_[j][k] / n, 2);
    }
    if (!(of_samples > 0)) continue;
    // The samples may show that the fit is further off than it claims.
    const double excess = std::max(seen - of_samples - of_fit, 0.0);
    const double weight = (of_fit + excess) / (of_fit + excess + of_samples);
    for (std::size_t j = 0; j < players_; ++j) {
      const double own = variances_[j][k] + excess / double(players_);
      values_[j][k] += weight * sums_[j][k] / n;
      variances_[j][k] =
          std::pow(1 - weight, 2) * own + std::pow(kErrorFactor * weight / n, 2) * squares_[j][k];
    }
  }
}

StepScale Learner::step_scale_of(std::size_t k) const {
  const StepScale seen = observed_.step_scale(k);
  // A few coalitions cannot tell a game from a plain one with a rule on top.
  const double plain = trend_.is_linear(k) ? 1.0 : std::min(kFewCoalitions / double(fitted_), 1.0);
  const double least = std::lerp(kOneGameRarity, kPlainGameRarity, plain);
  return {seen.range, std::max(kRarityShare * seen.rarity, least)};
}

void Learner::allow_for_unseen_steps() {
  for (std::size_t k = 0; k < outputs_; ++k) {
    double looks = double(2 * (fitted_ + sampled_)), own_share = 0;
    if (trend_.is_linear(k)) {
      // Only the coalitions beyond one for each player test that a game is linear.
      const auto tests = double(fitted_ + sampled_ + 1 - players_);
      looks = std::min(looks, kLooksEachTest * tests);
      own_share = is_short() ? 1 / (tests * tests) : 0.0;
    }
    const double unseen = unseen_step_variance(step_scale_of(k), looks);
    for (std::size_t j = 0; j < players_; ++j)
      variances_[j][k] += unseen + own_share * values_[j][k] * values_[j][k];
  }
}

}  // namespace nearshap
