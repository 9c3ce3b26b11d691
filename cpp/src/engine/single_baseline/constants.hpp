#pragma once

#include <cmath>
#include <cstddef>

// The constants of the estimator for few references that were tuned or chosen.
namespace nearshap::single_baseline {

// The nearest power of 2^(1/4). Such steps keep rounding in the model's outputs, which may vary
// with the batch, out of the choice of coalitions.
inline double coarse(double value) { return std::exp2(std::round(4 * std::log2(value)) / 4); }

// ---- Rounds and errors (learner.cpp)

// Tuned on the games that docs/benchmarks/single_baseline.md marks so.
inline constexpr double kRoundEnds[] = {0.3, 0.6, 1};  // as shares of the coalitions in the fit
inline constexpr std::size_t kCandidates = 96, kChosenAtOnce = 24;
// The process takes its variances as known, and a real game is rougher in some places than others.
inline constexpr double kErrorFactor = 1.25;
// Normal innovations have 3 degrees of freedom for each one that matters. This allows for worse.
inline constexpr double kFreedomEach = 1.5;

// Tuned on the games with one baseline of `benchmarks.coverage`.
//
// With as many coalitions as players, a player's variance is at least this multiple of the mean,
// and at most this share of the round before's stays. Both fade as the square of the coalitions.
inline constexpr double kDoubt = 2, kMostKept = 0.5;
// Chosen coalitions meet a step sooner than a design's do, so rarity counts for only this share.
inline constexpr double kRarityShare = 0.4;
// A fit to no more coalitions than this gets the allowance of a game that looks linear.
inline constexpr double kFewCoalitions = 28;
// The looks that each test of a linear game is worth.
inline constexpr double kLooksEachTest = 5;

// A limit on time, which grows as the cube of the coalitions in the fit. With `most_fitted`, it is
// about 30 ms up to 128 players and a second at the most, on one core of an AMD EPYC.
inline constexpr std::size_t kMostLearntPlayers = 512;

// The coalitions, beyond one for each player, that show a game to be linear.
inline constexpr std::size_t kSpareCoalitions = 8;

// Fewer samples than this could not estimate their own variance.
inline constexpr std::size_t kLeastSamples = 32, kSamplesAtOnce = 512;

// ---- The prior (prior.cpp)

// Tuned on the games that docs/benchmarks/single_baseline.md marks so.
inline constexpr double kFirstRelevance = 2;  // summed over the players
inline constexpr double kFirstLinear = 10;    // as a multiple of a player's relevance
inline constexpr double kNugget = 2e-3;       // as a share of `higher_variance`
inline constexpr int kSteps = 2;              // more would fit the few observations too closely
inline constexpr double kStepPower = 1.5;     // of the factor that a step applies
// The weight, in observations, of the belief that a player is like the others, and the power of
// its distance from their mean with which that belief pulls.
inline constexpr double kRelevanceWeight = 1, kLinearWeight = 0.35, kPullPower = 0.25;

// These keep the covariance well conditioned, and the quadrature accurate to about 1e-9.
inline constexpr double kLeastRelevance = 1e-5, kMostRelevance = 0.95, kLeastTotal = 0.3,
                        kMostTotal = 12;
// The next three are multiples of `higher_variance`.
inline constexpr double kLeastLinear = 1e-8, kFreeLinear = 100, kMostLinear = 1e4;
inline constexpr double kFullNugget = 1e-4;  // the share of the nugget that the full coalition has
inline constexpr std::size_t kNodes = 16;

// ---- The trend (trend.cpp)

// Tuned on the games that docs/benchmarks/single_baseline.md marks so.
inline constexpr double kLinearShare = 1e-7;  // of the variance, that a linear trend may leave
inline constexpr double kLogisticRidge = 0.3;
inline constexpr double kClip = 1e-9;  // keeps probabilities this far from 0 and 1

// Each logistic trend costs about as much as the rest of the work, so many outputs get none.
inline constexpr std::size_t kMostLogisticOutputs = 10;
// Only keeps a singular system solvable: a second pass takes its effect out again.
inline constexpr double kTinyRidge = 1e-8;

// ---- Where few players matter (sparse_fit.cpp and spike_and_slab.cpp)

// With fewer model rows, not even one player of a hundred could be singled out.
inline constexpr std::size_t kLeastSparseRows = 14;

// Tuned on the generated games and the tuning questions of `benchmarks.context`.
//
// Up to so many coalitions, a round adds a quarter more, and at least so many.
inline constexpr std::size_t kSuspenseful = 48, kLeastRound = 2;
inline constexpr std::size_t kSideChanges = 2;  // that are tried in a coalition, for each player
// With a coalition for each of up to so many players, this share of them looks for large effects.
// The process chooses the rest. That beats learning the prior, up to so many rows for each player.
inline constexpr std::size_t kMostChosenPlayers = 16, kMostSparseRowsEach = 8;
inline constexpr double kSearchShare = 0.3;
// The relevance of a player with a large effect, and of all the others together; and the variances
// of their own terms, as multiples of that.
inline constexpr double kLargeRelevance = 0.8, kSmallRelevance = 1.2, kLargeLinear = 1000,
                        kSmallLinear = 2;
inline constexpr double kAnotherEffect = 0.5, kExpectedEffects = 4;
inline constexpr double kNoiseShare = 0.3;  // beside the variance of all the small effects
// What no player is this sure to own may come of a rule that the coalitions have hardly met. Any
// player gets this share of it as an error, whose 95% interval holds the third that one of three
// players is owed. It fades past so many coalitions.
inline constexpr double kSureChance = 0.9, kRuleShare = 0.17, kRuleCoalitions = 32;

// Chosen: more chains or sweeps changed no error. They take some tenths of a second for an output.
inline constexpr std::size_t kChains = 8, kDrawsEach = 16, kRoundSweeps = 32, kLastSweeps = 64;
inline constexpr std::size_t kMostSlots = 12;
inline constexpr double kNoiseStep = 6;  // times the root of the coalitions, in the logarithm
// In units of the targets' root mean square, and of its square. The least noise hides that step.
inline constexpr double kTargetStep = 1.0 / 64, kLeastNoise = 4e-4, kMostNoise = 4;

// ---- The task (task.cpp)

// One unit of a step's load for so many numbers held, which bounds a step to about 64 MB.
inline constexpr std::size_t kNumbersPerWork = 32;

// Chosen. Under a tolerance, a pair's first round has so many rows for each player, and so many
// more.
inline constexpr std::size_t kPilotRowsEach = 4, kPilotRows = 48;
// In `benchmarks.single_baseline.race`, the error falls as about this power of the rows.
inline constexpr double kOrder = 0.8;
// Chosen: a round takes the whole budget, unless that is this multiple of its rows.
inline constexpr double kLastGrowth = 1.4;

}  // namespace nearshap::single_baseline
