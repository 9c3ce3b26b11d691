#include "engine/noise.hpp"

#include <algorithm>
#include <numeric>

namespace nearshap {
namespace {

// What the other players' ratio counts for, in replicates of a player's own.
constexpr double kChainPooling = 1, kBalancedPooling = 8;

}  // namespace

double small_sample_factor(double freedom) {
  // The ratio of Student's 97.5% quantile to the normal one, as a series in 1 / freedom.
  const double x = 1 / std::max(freedom, 1.0);
  const double ratio = 1 + x * (1.21 + x * (1.44 + x * (1.3 + x * 1.5)));
  return ratio * ratio;
}

Noise::Noise(std::size_t players, std::size_t outputs)
    : outputs_(outputs), exposure_(players), seen_(players), squares_(players * outputs) {}

void Noise::expose(std::span<const std::uint32_t> players, double predicted) {
  for (const auto player : players) exposure_[player] += predicted;
}

void Noise::observe(std::span<const std::uint32_t> players, double predicted, double multiple,
                    std::uint64_t blocks, bool balanced, const double* squares, double factor) {
  const double mass = predicted * multiple;
  mass_ += mass;
  spread_ += mass * mass / static_cast<double>(blocks - 1);
  balanced_ += balanced ? mass : 0.0;
  extrapolated_ += mass - predicted;
  for (const auto player : players) {
    seen_[player] += mass;
    for (std::size_t k = 0; k < outputs_; ++k) {
      squares_[player * outputs_ + k] += multiple * factor * *squares++;
    }
  }
}

double Noise::finish(std::span<double> variance) const {
  const double freedom = spread_ > 0 ? mass_ / spread_ * mass_ : 1.0;  // Satterthwaite's
  const double pooling = kChainPooling + (kBalancedPooling - kChainPooling) * balanced_ / mass_;
  const double all_seen = std::accumulate(seen_.begin(), seen_.end(), 0.0);
  const double borrowed = pooling * mass_ / freedom;
  for (std::size_t k = 0; k < outputs_; ++k) {
    double all_squares = 0;
    for (std::size_t j = 0; j < seen_.size(); ++j) all_squares += squares_[j * outputs_ + k];
    for (std::size_t j = 0; j < seen_.size(); ++j) {
      const double squares = squares_[j * outputs_ + k] + borrowed * (all_squares / all_seen);
      variance[j * outputs_ + k] = exposure_[j] / (seen_[j] + borrowed) * squares;
    }
  }
  // Pooling over players cannot show how the estimates that were not replicated differ.
  const double pooled = freedom + pooling * (1 - extrapolated_ / mass_);
  return small_sample_factor(std::min(pooled, freedom * (all_seen / mass_ - 1)));
}

}  // namespace nearshap
