#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "nearshap/batch.hpp"
#include "nearshap/references.hpp"
#include "support/random.hpp"

namespace nearshap::gradients {

// A visit to a reference has two independent halves, each of two coalitions and their complements.
// Point 2i + 1 is the complement of point 2i, and points 0 to 3 are the first half.
inline constexpr std::size_t kPoints = 8, kPairs = kPoints / 2;

struct Visit {
  std::uint32_t reference;
  std::vector<std::uint32_t> players;  // those in which the reference differs from the row
  std::vector<std::uint8_t> members;   // for each of them, a bit for each point that holds it
  // By point, player and output: the first-order guess at each marginal contribution.
  std::vector<float> guesses;
  // By half, player and output: the correction of the half's mean guess, from the flips.
  std::vector<double> corrections;
};

// Some visits of one row, in two steps: their points, and then flips of single players at them.
class Piece {
 public:
  Piece(const References& references, Cells rows, std::size_t row, std::size_t outputs,
        std::span<const std::uint32_t> visited, Random random);

  void plan_points(Plan& plan) const;
  void absorb_points(ConstMatrix outputs, MatrixView<const float> gradients, bool probabilities);

  // Draws about `expected` flips, and never more than `most`.
  void plan_flips(double expected, std::size_t most, Plan& plan);
  void absorb_flips(ConstMatrix outputs);

  std::span<const Visit> visits() const { return visits_; }

 private:
  struct Flip {
    std::uint32_t visit, point, place;  // `place` is among the visit's players
    double probability;
  };

  // By visit, point and player: how large the gap between guess and truth is likely to be.
  std::vector<float> scores() const;
  void write(std::span<const Flip> strip, Plan& plan) const;

  const References& references_;
  std::span<const double> cells_;
  std::uint32_t row_;
  std::size_t outputs_;
  Random random_;
  std::vector<Visit> visits_;
  std::vector<double> point_outputs_;
  std::vector<Flip> flips_;
};

}  // namespace nearshap::gradients
