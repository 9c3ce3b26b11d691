// With Z the coalitions of m players, the targets are y = Z (large + small) + noise. The small
// effects have the variance s / m, the noise kNoiseShare s, and a large effect that is present the
// variance 1, in units of the targets' mean square. Whitening by the covariance of the last two
// terms leaves a plain regression with the noise s, whose Gram matrix is G and whose moments are b.

#include "engine/single_baseline/spike_and_slab.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/single_baseline/constants.hpp"

namespace nearshap {

using namespace single_baseline;

namespace {

struct Regression {
  const Dense& gram;
  std::vector<double> moments;
  double square;      // of the whitened targets
  std::size_t count;  // of the coalitions
};

// The regression given that some players have large effects, which are integrated out. For each
// other player it keeps the precision and the moment that are left, as a Cholesky factorisation
// does.
class Given {
 public:
  Given(const Regression& regression, const std::vector<std::size_t>& members, double noise)
      : noise_(noise),
        precisions_(regression.moments.size()),
        moments_(regression.moments),
        rows_(members.size(), moments_.size()) {
    const std::size_t m = moments_.size();
    for (std::size_t j = 0; j < m; ++j) precisions_[j] = regression.gram[j][j] + noise;
    log_likelihood_ = -(double(regression.count) * std::log(noise) + regression.square / noise) / 2;
    for (std::size_t i = 0; i < members.size(); ++i) {
      const std::size_t member = members[i];
      log_likelihood_ += log_gain(member);
      const double root = std::sqrt(precisions_[member]), moment = moments_[member] / root;
      double* row = rows_[i];
      std::copy_n(regression.gram[member], m, row);
      for (std::size_t before = 0; before < i; ++before) {
        const double weight = rows_[before][member];
        for (std::size_t j = 0; j < m; ++j) row[j] -= weight * rows_[before][j];
      }
      for (std::size_t j = 0; j < m; ++j) {
        row[j] /= root;
        precisions_[j] = std::max(precisions_[j] - row[j] * row[j], noise);
        moments_[j] -= row[j] * moment;
      }
    }
  }

  double log_likelihood() const { return log_likelihood_; }
  // Of the likelihood, if this player had a large effect too.
  double log_gain(std::size_t j) const {
    return (moments_[j] * mean(j) / noise_ + std::log(variance(j))) / 2;
  }
  // Of that effect.
  double mean(std::size_t j) const { return moments_[j] / precisions_[j]; }
  double variance(std::size_t j) const { return noise_ / precisions_[j]; }

 private:
  double noise_, log_likelihood_;
  std::vector<double> precisions_, moments_;
  Dense rows_;
};

// For each player, sums over the sweeps of its chance of a large effect, and of that chance times
// the effect and its square.
struct Sums {
  std::vector<double> chances, effects, squares;
  double noise = 0, sweeps = 0;

  explicit Sums(std::size_t players) : chances(players), effects(players), squares(players) {}
};

// A Gibbs sampler with a fixed number of slots, each empty or holding a player with a large effect,
// as in Wang, Sarkar, Carbonetto and Stephens (2020). One step can so replace a player by any
// other.
class Chain {
 public:
  Chain(const Regression& regression, Random random)
      : regression_(regression),
        players_(regression.moments.size()),
        random_(random),
        slots_(std::min({players_, regression.count / 2, kMostSlots}), kEmpty),
        weights_(players_) {}

  // Adds to `sums`, and writes the large effects to `draw`, unless those are null.
  void sweep(Sums* sums, double* draw) {
    for (std::size_t& slot : slots_) refill(slot, sums, draw);
    move_noise();
    if (sums) sums->noise += noise_, sums->sweeps += 1;
  }

 private:
  static constexpr std::size_t kEmpty = -1;

  std::vector<std::size_t> members() const {
    std::vector<std::size_t> filled = slots_;
    std::erase(filled, kEmpty);
    return filled;
  }

  void refill(std::size_t& slot, Sums* sums, double* draw) {
    slot = kEmpty;
    const auto others = members();
    const Given given(regression_, others, noise_);
    // Each further large effect is kAnotherEffect times as likely, whichever slots and players.
    const auto k = double(others.size());
    const double odds =
        kAnotherEffect * (k + 1) / ((double(slots_.size()) - k) * (double(players_) - k));
    for (std::size_t j = 0; j < players_; ++j) weights_[j] = given.log_gain(j);
    for (const std::size_t j : others) weights_[j] = -HUGE_VAL;
    const double most = std::max(std::ranges::max(weights_), 0.0);
    double total = std::exp(-most);
    for (double& weight : weights_) total += weight = odds * std::exp(weight - most);
    double left = random_.uniform() * total;
    for (std::size_t j = 0; j < players_; ++j) {
      if (left >= 0 && (left -= weights_[j]) < 0) slot = j;
      if (!sums) continue;
      const double chance = weights_[j] / total, mean = given.mean(j);
      sums->chances[j] += chance;
      sums->effects[j] += chance * mean;
      sums->squares[j] += chance * (mean * mean + given.variance(j));
    }
    if (draw && slot != kEmpty) draw[slot] = given.mean(slot);
  }

  // A Metropolis step on the logarithm of the noise, whose prior is flat.
  void move_noise() {
    const double reach = kNoiseStep / std::sqrt(double(regression_.count));
    const double other = noise_ * std::exp(reach * (2 * random_.uniform() - 1));
    const double threshold = std::log(1 - random_.uniform());
    if (other < kLeastNoise || other > kMostNoise) return;
    const auto filled = members();
    if (threshold < Given(regression_, filled, other).log_likelihood() -
                        Given(regression_, filled, noise_).log_likelihood())
      noise_ = other;
  }

  const Regression& regression_;
  std::size_t players_;
  Random random_;
  std::vector<std::size_t> slots_;
  std::vector<double> weights_;
  double noise_ = 1;
};

// `exact` are the moments before the targets were rounded.
SparseEffects effects_of(const Regression& regression, const std::vector<double>& exact,
                         double unit, Random random, std::size_t sweeps) {
  const std::size_t m = exact.size();
  SparseEffects found{std::vector<double>(m), std::vector<double>(m), std::vector<double>(m),
                      Dense(kChains * kDrawsEach, m)};
  Sums sums(m);
  for (std::size_t c = 0; c < kChains && unit > 0; ++c) {
    Chain chain(regression, random.child(c));
    for (std::size_t s = 0; s < sweeps; ++s) chain.sweep(nullptr, nullptr);
    for (std::size_t s = 0, each = sweeps / kDrawsEach; s < each * kDrawsEach; ++s)
      chain.sweep(&sums, s % each ? nullptr : found.draws[c * kDrawsEach + s / each]);
  }
  for (std::size_t j = 0; j < m && unit > 0; ++j) {
    const double chance = std::min(sums.chances[j] / sums.sweeps, 1.0);
    const double mean = sums.effects[j] / sums.sweeps, square = sums.squares[j] / sums.sweeps;
    const double present = std::max(square - mean * mean * (2 - chance), 0.0);
    const auto variance = [&](double odds) {
      return ((1 - chance) * mean * mean + odds * present) / (1 - chance + odds * chance);
    };
    const double fitted =
        std::inner_product(sums.effects.begin(), sums.effects.end(), regression.gram[j], 0.0);
    const double small = (exact[j] - fitted / sums.sweeps) / double(m);
    const double of_small =
        sums.noise / sums.sweeps * (1 - regression.gram[j][j] / double(m)) / double(m);
    found.chances[j] = chance;
    found.means[j] = unit * (mean + small);
    found.variances[j] =
        unit * unit * (std::max(variance(1), variance(double(m) / kExpectedEffects)) + of_small);
    for (std::size_t d = 0; d < found.draws.rows(); ++d) found.draws[d][j] *= unit;
  }
  return found;
}

}  // namespace

std::vector<SparseEffects> sparse_effects(const Dense& coalitions, const Dense& targets,
                                          Random random, std::size_t sweeps) {
  const std::size_t n = coalitions.rows(), m = coalitions.columns();
  const Dense by_player = coalitions.transposed();
  Dense factor(n, n);
  add_product(by_player, by_player, 1 / double(m), factor);
  for (std::size_t c = 0; c < n; ++c) factor[c][c] += kNoiseShare;
  factorise(factor);
  const Dense whitened = solve_lower(factor, coalitions), gram = product(whitened, whitened);
  std::vector<SparseEffects> effects;
  for (std::size_t k = 0; k < targets.columns(); ++k) {
    double unit = 0;
    for (std::size_t c = 0; c < n; ++c)
      unit = std::hypot(unit, targets[c][k] / std::sqrt(double(n)));
    // The chains see coarse targets, so that rounding in the model seldom changes their course.
    unit = unit > 0 ? coarse(unit) : 0.0;
    Dense both(n, 2);
    for (std::size_t c = 0; c < n && unit > 0; ++c) {
      both[c][1] = targets[c][k] / unit;
      both[c][0] = std::round(both[c][1] / kTargetStep) * kTargetStep;
    }
    both = solve_lower(factor, std::move(both));
    const Dense moments = product(both, whitened);
    const Regression regression{gram, {moments[0], moments[0] + m}, product(both, both)[0][0], n};
    effects.push_back(effects_of(regression, {moments[1], moments[1] + m}, unit, random, sweeps));
  }
  return effects;
}

}  // namespace nearshap
