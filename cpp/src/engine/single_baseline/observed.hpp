#pragma once

#include <span>

#include "errors/unseen.hpp"
#include "support/dense.hpp"

namespace nearshap {

// The one coalition of all the players, as a row of +1.
Dense full_coalition(std::size_t players);

// What the model gave for some coalitions, and for their complements. Each is coalitions x outputs.
struct Observed {
  Dense inside, outside;

  // Of the full coalition alone.
  static Observed of_ends(std::span<const double> full, std::span<const double> empty);
  // `outputs` has a row of `width` for each coalition, followed by one for its complement.
  static Observed of_pairs(const double* outputs, std::size_t coalitions, std::size_t width);

  void append(const Observed& more);
  // Half their difference.
  Dense odd() const;
  StepScale step_scale(std::size_t output) const;
};

}  // namespace nearshap
