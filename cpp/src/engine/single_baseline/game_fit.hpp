#pragma once

#include <cstddef>

#include "support/dense.hpp"

namespace nearshap {

// Estimates the Shapley values of one game, in rounds:
//
//   while (!fit.done()) fit.observe(the outputs for fit.wanted());
class GameFit {
 public:
  virtual ~GameFit() = default;

  bool done() const { return wanted_.rows() == 0; }
  // The coalitions of this round, as rows of +1 and -1.
  const Dense& wanted() const { return wanted_; }
  // `outputs` has a row for each wanted coalition, followed by one for its complement.
  virtual void observe(const double* outputs) = 0;
  // Roughly the most numbers that it holds between rounds.
  virtual std::size_t memory() const = 0;

  // Once done; each is players x outputs.
  const Dense& values() const { return values_; }
  const Dense& variances() const { return variances_; }

 protected:
  Dense wanted_, values_, variances_;
};

}  // namespace nearshap
