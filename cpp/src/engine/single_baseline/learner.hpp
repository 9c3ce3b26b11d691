#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/single_baseline/coalitions.hpp"
#include "engine/single_baseline/game_fit.hpp"
#include "engine/single_baseline/posterior.hpp"
#include "engine/single_baseline/trend.hpp"
#include "errors/unseen.hpp"

namespace nearshap {

// Each of the first rounds learns from the earlier ones which players interact, and chooses its
// coalitions to suit. If the budget lasts, random coalitions then sample what the fit has missed.
class Learner final : public GameFit {
 public:
  // Whether it suits a game of so many players, with a budget of so many model rows.
  static bool suits(std::size_t players, double rows);

  // `full` and `empty` are the outputs for those two coalitions.
  Learner(std::size_t players, std::size_t rows, std::span<const double> full,
          std::span<const double> empty, Random random);

  void observe(const double* outputs) override;
  // Once done, goes on until it has taken `rows` model rows in all, which must still suit it.
  void extend(std::size_t rows);
  std::size_t memory() const override { return fitted_ * (fitted_ + 2 * players_); }

 private:
  bool is_short() const;
  void choose_round();
  void choose_among(const Dense& candidates, std::size_t first, std::size_t count);
  void validate();
  void refit();
  Dense residuals(const Dense& coalitions, Dense odd) const;
  void set_variances(const Dense& innovations, std::size_t output, std::size_t first,
                     std::size_t count);
  void conclude_fit();
  void sample_or_conclude();
  void add_samples(const Observed& observed);
  void apply_samples();
  StepScale step_scale_of(std::size_t output) const;
  void allow_for_unseen_steps();

  std::size_t players_, outputs_;
  std::size_t fitted_ = 0,
              sampled_ = 0;  // the coalitions for the fit, the full one included, and after it
  std::size_t round_ = 0, samples_seen_ = 0;
  CoalitionSampler sampler_;
  Observed observed_;
  Trend trend_;
  std::vector<double> trend_weights_;  // how much of each output's trend is used, from 0 to 1
  Posterior posterior_;
  Dense innovations_;  // of the finished fit
  Dense fit_values_, fit_variances_;
  Dense sums_, squares_;  // of the samples' estimates of the fit's error
};

}  // namespace nearshap
