// A pair's values for the logistic function of a linear score, which changes by d_j with player j.
//
//   logistic(z) = 1/2 + the integral over w > 0 of sin(w z) / sinh(pi w)
//
// The midpoint rule makes that a short sum of sines. Each is the imaginary part of a product with
// one factor for each player, exp(i w d_j) or 1, and by Owen's (1972) formula a product's values
// are
//
//   phi_j = e_j times the integral over t in [0, 1] of the product over k != j of (1 + t e_k)
//
// with e_j = exp(i w d_j) - 1. See docs/internals/readable-models.md.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "model/sampled/pair_solver.hpp"
#include "model/stages/additive.hpp"
#include "model/stages/links.hpp"
#include "support/lane_sums.hpp"
#include "support/single.hpp"

namespace nearshap::model {
namespace {

constexpr double kPi = std::numbers::pi;
// Frequencies are taken a band at a time, and so are points of the integral over t.
constexpr std::size_t kBand = kLanes<float>, kPoints = 4;
// The sum of sines is within exp(-kDigits) of the logistic function, and up to kTailDigits closer
// for a pair that lies in one of its tails. Tuned on generated pairs of 10 to 100 players, for
// errors within kSolverError. The limit on the bands is chosen: a solve then costs a few
// permutations.
constexpr double kDigits = 11, kTailDigits = 3;
constexpr std::size_t kMostBands = 8;
// What single precision may leave in a pair's values. Derived: a few units in the last place of 1.
constexpr double kRounding = 1e-6;
// If no coalition's score comes closer to 0 than this, rounding would fail the solution anyway.
constexpr double kSaturated = 7;

// So many bands side by side. AVX-512 takes two at once.
template <std::size_t Count>
struct alignas(32 * Count) Bands {
  static constexpr std::size_t kSize = Count * kBand;
  using Vector = Lanes<float, 32 * Count>;
  float re[kSize], im[kSize];
};

// N frequencies, 2 pi / T apart, repeat the step at T from 0, and leave out exp(-2 pi^2 N / T). The
// two errors are equal where T - reach = 2 pi^2 N / T.
double half_period(double reach, std::size_t bands) {
  return (reach + std::sqrt(reach * reach + 8 * kPi * kPi * static_cast<double>(bands * kBand))) /
         2;
}

// The largest absolute score at which both are exp(-digits).
constexpr double most_reach(std::size_t bands, double digits) {
  return 2 * kPi * kPi * static_cast<double>(bands * kBand) / digits - digits;
}

// Writes each e_j for the band from frequency number `first` on, and the sines' factors at `start`.
template <class Band>
NEARSHAP_INLINE void start_band(float step, float first, float start,
                                std::span<const float> changes, Band* turns, Band& factors) {
  float frequencies[Band::kSize];
#pragma omp simd simdlen(Band::kSize)
  for (std::size_t f = 0; f < Band::kSize; ++f) {
    const float w = frequencies[f] =
        step * (first + 0.5f + static_cast<float>(static_cast<int>(f)));
    const float small = decay_single(std::numbers::pi_v<float> * w);
    const float weight = w < 8 ? step * 2 * small / (1 - small * small) : 0.0f;
    const auto [re, im] = turn_less_one(w * start);
    factors.re[f] = weight * (1 + re);
    factors.im[f] = weight * im;
  }
  for (std::size_t j = 0; j < changes.size(); ++j) {
#pragma omp simd simdlen(Band::kSize)
    for (std::size_t f = 0; f < Band::kSize; ++f) {
      const auto [re, im] = turn_less_one(frequencies[f] * changes[j]);
      turns[j].re[f] = re;
      turns[j].im[f] = im;
    }
  }
}

// A band in registers.
template <class Band>
struct Complex {
  using Vector = typename Band::Vector;
  Vector re, im;

  NEARSHAP_INLINE void read(const Band& band) {
    load(re, band.re);
    load(im, band.im);
  }

  // Multiplies by 1 + t e. What has all but vanished is kept from the slow subnormal numbers.
  NEARSHAP_INLINE void turn(float t, const Complex& e) {
    const Vector real = e.re * t + 1.0f, imaginary = e.im * t;
    Vector next_re = 1e-15f - im * imaginary, next_im = im * real;
    next_re += re * real;
    next_im += re * imaginary;
    re = next_re;
    im = next_im;
  }
};

// Adds one band's share, at kPoints points, to each player's lanes. `before` has room for kPoints
// bands for each player: the products over the players before it.
template <class Band>
NEARSHAP_INLINE void add_points(const double* nodes, const double* weights, const Band& factors,
                                std::span<const Band> turns, Band* before, Band* sums) {
  using Vector = typename Band::Vector;
  Complex<Band> products[kPoints], e, left;
  float t[kPoints];
  NEARSHAP_UNROLL for (std::size_t q = 0; q < kPoints; ++q) {
    t[q] = static_cast<float>(nodes[q]);
    products[q].read(factors);
  }
  for (std::size_t j = 0; j < turns.size(); ++j) {
    e.read(turns[j]);
    NEARSHAP_UNROLL for (std::size_t q = 0; q < kPoints; ++q) {
      store(products[q].re, before[j * kPoints + q].re);
      store(products[q].im, before[j * kPoints + q].im);
      products[q].turn(t[q], e);
    }
  }
  NEARSHAP_UNROLL for (std::size_t q = 0; q < kPoints; ++q) {
    products[q].im = Vector{};
    products[q].re = products[q].im + static_cast<float>(weights[q]);
  }
  for (std::size_t j = turns.size(); j-- > 0;) {
    Vector reals = {}, imaginaries = {}, crossed = {}, sum;
    e.read(turns[j]);
    NEARSHAP_UNROLL for (std::size_t q = 0; q < kPoints; ++q) {
      left.read(before[j * kPoints + q]);
      reals += left.re * products[q].re;
      imaginaries += left.im * products[q].im;
      crossed += left.re * products[q].im;
      crossed += left.im * products[q].re;
      products[q].turn(t[q], e);
    }
    reals += imaginaries * -1.0f;
    load(sum, sums[j].im);
    sum += reals * e.im;
    sum += crossed * e.re;
    store(sum, sums[j].im);
  }
}

// One pair's integral, of which `values` gathers each moving player's.
struct Integral {
  float step, start;
  std::span<const float> changes;
  const UnitRule& rule;
  float* values;
};

// Adds the bands from `first` up to `last`. `room` has 2 + kPoints for each player.
template <class Band>
NEARSHAP_INLINE void add_bands(const Integral& integral, std::size_t first, std::size_t last,
                               Band* room) {
  const auto& [step, start, changes, rule, values] = integral;
  const std::size_t count = changes.size();
  Band *sums = room, *turns = sums + count, *before = turns + count, factors;
  std::fill_n(sums, count, Band{});
  for (std::size_t frequency = first * kBand; frequency < last * kBand; frequency += Band::kSize) {
    start_band(step, static_cast<float>(frequency), start, changes, turns, factors);
    for (std::size_t q = 0; q < rule.nodes.size(); q += kPoints)
      add_points<Band>(&rule.nodes[q], &rule.weights[q], factors, {turns, count}, before, sums);
  }
  for (std::size_t j = 0; j < count; ++j) {
    typename Band::Vector lanes;
    load(lanes, sums[j].im);
    values[j] += sum_of_lanes<float, sizeof lanes>(lanes);
  }
}

NEARSHAP_WIDE void add_single_bands(const Integral& integral, std::size_t first, std::size_t last,
                                    Bands<1>* room) {
  add_bands(integral, first, last, room);
}

NEARSHAP_WIDEST void add_double_bands(const Integral& integral, std::size_t last, Bands<2>* room) {
  add_bands(integral, 0, last, room);
}

double logistic(double z) { return 1 / (1 + std::exp(-z)); }

// One pair at a time. Use one of these on each thread.
class PairGame {
 public:
  explicit PairGame(std::size_t players) : changes(players), values_(players) {}

  // The score at the reference, and its change with each player. Set them, and then call `solve`.
  double start = 0;
  std::vector<double> changes;

  void solve() {
    double end = start, size = 0, squares = 0;
    for (const double change : changes) {
      end += change;
      size += std::abs(change);
      squares += change * change;
    }
    // By Hoeffding's inequality, under exp(-8) of the coalitions of any size stray this far from
    // their mean score, which lies between the two ends.
    const double stray = std::min(2 * std::sqrt(squares), (size - std::abs(end - start)) / 2);
    const double low = std::min(start, end) - stray, high = std::max(start, end) + stray;
    const double reach = std::max(-low, high);
    solved_ = high > -kSaturated && low < kSaturated && std::isfinite(reach);
    if (!solved_) return;
    // Scores that reach too far are shrunk, and the engine samples what that changes.
    shrink_ = std::min(1.0, most_reach(kMostBands, kDigits) / reach);
    const double depth = start * end > 0 ? std::min(std::abs(start), std::abs(end)) : 0.0;
    const double digits = kDigits + std::min(depth, kTailDigits);
    std::size_t bands = 1;
    while (bands < kMostBands && most_reach(bands, digits) < reach) ++bands;
    solved_ = find_values(2 * kPi / half_period(reach * shrink_, bands), bands);
  }

  // The outputs of a strip.
  void write(const std::uint64_t* planes, std::size_t count, double* out) {
    if (solved_) sum_changes(shrink_ < 1 ? 0.0 : logistic(start), values_, planes, count, sums_);
    if (!solved_ || shrink_ < 1) {
      sum_changes(start, changes, planes, count, scores_);
      if (solved_) subtract_shrunk();
      map_column(stages::Function::logistic, scores_, scores_);
      solved_ ? add_scaled(1, scores_, sums_) : void(sums_ = scores_);
    }
    std::copy_n(sums_.at, count, out);
  }

 private:
  void subtract_shrunk() {
    Column shrunk{};
    add_scaled(shrink_, scores_, shrunk);
    map_column(stages::Function::logistic, shrunk, shrunk);
    const double first = logistic(shrink_ * start);
    for (std::size_t c = 0; c < kBlockRows; ++c) sums_[c] -= shrunk[c] - first;
  }

  // The integrand is a polynomial with a degree under the number of players. It is as smooth as the
  // scores' spread at each t, and the link's own of pi^2 / 3, are wide beside their whole change.
  // The factor was tuned on logistic and naive Bayes models of the breast cancer and digits data.
  std::size_t points() const {
    float size = 0, squares = 0;
    for (const float change : moving_) {
      size += std::abs(change);
      squares += change * change;
    }
    const auto wanted = static_cast<std::size_t>(2 + 1.5 * size / std::sqrt(squares + 13));
    const std::size_t count = std::min({wanted, (moving_.size() + 1) / 2, kMostPoints});
    return (count + kPoints - 1) / kPoints * kPoints;
  }

  bool find_values(double step, std::size_t bands) {
    moving_.clear();
    double end = start;
    for (const double change : changes) {
      if (change != 0) moving_.push_back(static_cast<float>(change * shrink_));
      end += change;
    }
    const std::size_t count = moving_.size();
    const std::size_t doubled = NEARSHAP_IS_WIDEST ? bands / 2 * 2 : 0;
    found_.assign(count, 0);
    room_.resize((2 + kPoints) * count);
    if (doubled > 0) double_room_.resize(room_.size());
    const Integral integral{static_cast<float>(step), static_cast<float>(start * shrink_), moving_,
                            unit_rule(points()), found_.data()};
    if (doubled > 0) add_double_bands(integral, doubled, double_room_.data());
    if (doubled < bands) add_single_bands(integral, doubled, bands, room_.data());
    for (std::size_t p = 0, j = 0; p < changes.size(); ++p)
      values_[p] = changes[p] != 0 ? found_[j++] : 0.0;
    return make_up_sum(values_, logistic(end * shrink_) - logistic(start * shrink_), kRounding);
  }

  std::vector<double> values_;
  std::vector<float> moving_, found_;  // the changes that are not 0, and their values
  std::vector<Bands<1>> room_;
  std::vector<Bands<2>> double_room_;
  double shrink_ = 1;
  bool solved_ = false;
  Column sums_{}, scores_{};
};

class LogisticGames final : public MaskEvaluator {
 public:
  LogisticGames(const Affine& score, const Background& background, IndexSpan columns)
      : score_(score.after(Affine::selection(columns, background.features.columns)).rows()[0]),
        background_(background) {}

  double row_nanos() const override { return 15 + static_cast<double>(background_.players) / 16; }

  void evaluate(const Strips& strips, Matrix out) const override {
    PairGame game(background_.players);
    strips.for_each([&](const Strip& strip, const auto* planes, std::size_t at, bool starts_pair) {
      if (starts_pair) {
        game.start = pair_changes(score_, strips.rows.row(strip.row), strip.reference, background_,
                                  game.changes);
        game.solve();
      }
      game.write(planes, strip.count, &out(at, 0));
    });
  }

 private:
  Affine::Row score_;
  const Background& background_;
};

}  // namespace

std::unique_ptr<MaskEvaluator> logistic_games(const Affine& score, const Background& background,
                                              IndexSpan columns) {
  return std::make_unique<LogisticGames>(score, background, columns);
}

}  // namespace nearshap::model
