#pragma once

// The activations of a network, in single precision and in forms that vectorise.

#include <cmath>

#include "support/single.hpp"

namespace nearshap::model {

NEARSHAP_INLINE float rectified_unit(float z) { return z < 0 ? 0.0f : z; }

// The slope is the default of torch.nn.LeakyReLU.
NEARSHAP_INLINE float leaky_unit(float z) { return z < 0 ? 0.01f * z : z; }

NEARSHAP_INLINE float tanh_unit(float z) {
  const float small = decay_single(2 * std::abs(z));
  return std::copysign((1 - small) / (1 + small), z);
}

NEARSHAP_INLINE float logistic_unit(float z) { return 0.5f + 0.5f * tanh_unit(z / 2); }

NEARSHAP_INLINE float exponential_unit(float z) {
  const float below = decay_single(std::abs(z)) - 1;
  return z < 0 ? below : z;
}

NEARSHAP_INLINE float sigmoid_weighted_unit(float z) { return z * logistic_unit(z); }

// z times the normal distribution function. Its tail is from Abramowitz and Stegun (1964), 26.2.17,
// which is within 7.5e-8.
NEARSHAP_INLINE float gaussian_unit(float z) {
  const float t = 1 / (1 + 0.2316419f * std::abs(z));
  const float series =
      t * (0.319381530f +
           t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f))));
  const float tail = 0.398942280f * decay_single(z * z / 2) * series;
  return z * (z < 0 ? tail : 1 - tail);
}

}  // namespace nearshap::model
