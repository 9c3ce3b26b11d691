#pragma once

#include <vector>

#include "support/dense.hpp"
#include "support/random.hpp"

namespace nearshap {

// What some coalitions say of each player's linear effect on one output.
struct SparseEffects {
  std::vector<double> chances;  // that the effect is one of the large
  std::vector<double> means;
  // Each is that of the posterior, or that with even odds on the player's being one of the few that
  // matter, if larger. So a player that the coalitions have not cleared stays in doubt.
  std::vector<double> variances;
  Dense draws;  // of the large effects, as draws x players
};

// A linear regression of each column of `targets` on `coalitions`, in which a few effects are large
// and the others small: the spike-and-slab prior of George and McCulloch (1993). The posterior is
// sampled by a few chains, of so many sweeps each.
std::vector<SparseEffects> sparse_effects(const Dense& coalitions, const Dense& targets,
                                          Random random, std::size_t sweeps);

}  // namespace nearshap
