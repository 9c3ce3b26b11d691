#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "nearshap/execution.hpp"
#include "nearshap/job.hpp"
#include "nearshap/matrix.hpp"
#include "nearshap/weighting.hpp"

namespace nearshap {

// Fills `outputs` (rows.rows x Setup::outputs) with finite numbers. Both views last for one call.
using Model = std::function<void(ConstMatrix rows, Matrix outputs)>;

// What an explainer needs to know about its model and background. Every list may be empty.
struct Setup {
  std::size_t outputs = 1;                         // of the model, for one row
  std::vector<double> weights = {};                // one for each reference
  std::vector<std::uint32_t> column_players = {};  // each column's player, to form groups
  std::vector<std::uint8_t> categorical = {};      // a flag for each column
  std::vector<double> scale = {};  // each column's unit; by default, its standard deviation
  std::size_t batch_rows = 65536;  // the most rows in one call of the model
};

// Marginal and Neighbourhood SHAP for any model. Missing cells are NaN.
//
// The model is called only from the calling thread. Calls change nothing, so threads may share an
// explainer if they may share its model. Bad input throws std::invalid_argument, a bad output of
// the model std::domain_error, and the stop callback `Stopped`; the model's own exceptions pass.
class Explainer {
 public:
  // Copies the background, and evaluates the model on it.
  Explainer(Model model, ConstMatrix background, Setup setup = {});

  Results marginal(ConstMatrix rows, const Options& options = {},
                   const Execution& execution = {}) const;

  Results neighbourhood(ConstMatrix rows, const Bandwidth& bandwidth = Bandwidth::automatic(),
                        const Options& options = {}, const Execution& execution = {}) const;

  // Marginal SHAP as variant 0 and then each of `bandwidths`, all from one set of model calls.
  Results sweep(ConstMatrix rows, std::vector<Bandwidth> bandwidths, const Options& options = {},
                const Execution& execution = {}) const;

 private:
  class Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace nearshap
