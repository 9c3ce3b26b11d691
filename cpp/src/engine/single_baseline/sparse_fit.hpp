#pragma once

#include <span>

#include "engine/single_baseline/game_fit.hpp"
#include "engine/single_baseline/observed.hpp"
#include "engine/single_baseline/spike_and_slab.hpp"

namespace nearshap {

// For a game with hardly more coalitions than players, or fewer, in which few players matter. It
// asks which players those are, and each round parts the suspects that the earlier ones left.
class SparseFit final : public GameFit {
 public:
  // Whether it suits such a game of so many players, with a budget of so many model rows.
  static bool suits(std::size_t players, double rows);

  // `full` and `empty` are the outputs for those two coalitions.
  SparseFit(std::size_t players, std::size_t rows, std::span<const double> full,
            std::span<const double> empty, Random random);

  void observe(const double* outputs) override;
  std::size_t memory() const override { return players_ * (players_ + 2 * total_); }

 private:
  void choose_round(std::size_t count, const std::vector<SparseEffects>& so_far);
  void choose_by_process(std::size_t count, const std::vector<SparseEffects>& so_far);
  void conclude(const std::vector<SparseEffects>& effects);

  std::size_t players_, total_;  // the latter counts coalitions, the full one included
  Random random_;
  Dense coalitions_;
  Observed observed_;
};

}  // namespace nearshap
