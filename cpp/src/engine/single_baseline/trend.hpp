#pragma once

#include <vector>

#include "engine/single_baseline/observed.hpp"

namespace nearshap {

// A simple game for each output, fitted to the observations, that leaves the Gaussian process less
// to explain. It is linear if that fits almost perfectly, so that such games come out exact. For a
// probability it is the logistic function of a linear game, whose interactions are many and alike.
class Trend {
 public:
  // No trend.
  Trend(std::size_t players, std::size_t outputs);
  // It is linear only if `may_be_linear`, which takes more coalitions than players.
  Trend(const Dense& coalitions, const Observed& observed, bool may_be_linear);

  bool is_linear(std::size_t output) const { return forms_[output] == Form::linear; }
  bool is_logistic(std::size_t output) const { return forms_[output] == Form::logistic; }

  // The odd part, as coalitions x outputs.
  Dense odd(const Dense& coalitions) const;
  std::vector<double> shapley(std::size_t output) const;

 private:
  enum class Form { none, linear, logistic };

  void fit_linear(const Dense& coalitions, const Observed& observed);
  void fit_logistic(const Dense& coalitions, const Observed& observed);

  std::vector<Form> forms_;
  std::vector<double> intercepts_;
  Dense slopes_;  // players x outputs
};

}  // namespace nearshap
