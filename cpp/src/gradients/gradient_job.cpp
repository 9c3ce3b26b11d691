#include "nearshap/gradient_job.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "errors/unseen.hpp"
#include "gradients/piece.hpp"
#include "gradients/tally.hpp"
#include "support/require.hpp"

namespace nearshap {
namespace {

using gradients::kPoints;

// Flips cost this many times what the points do. Chosen: on a dense and a convolutional network of
// MNIST digits, the best share for the correction was 70 to 90% of the cost.
constexpr double kFlipsPerPass = 3;
// The strata whose visits only fit the slopes, and the fewest that then count. Both chosen.
constexpr std::size_t kSlopeStrata = 8, kLeastStrata = 16;
// The fewest flips for each player, on average, at which the errors were seen to hold.
constexpr double kLeastFlips = 8;
// Under a tolerance, a round aims this far past what seems needed, and multiplies the visits by at
// least and at most these. All chosen.
constexpr double kOvershoot = 1.1, kLeastGrowth = 1.2, kMostGrowth = 16;
// A piece has at most so many strata, and holds about so many gradients.
constexpr std::size_t kPieceStrata = 64, kPieceCells = 1 << 22;
// A backward pass for one output takes about this many times as long as a forward pass.
constexpr double kBackwardTime = 1.5;

// The forward and backward passes of a stratum's two visits.
double passes_of_stratum(std::size_t outputs) {
  return 2.0 * kPoints * static_cast<double>(1 + outputs);
}

// One row's rounds. Each cuts the references' weight into strata, and visits each stratum twice.
// The first has no flips, and only fits the slopes.
class RowRun {
 public:
  RowRun(const References& references, const Weighting& weighting, ConstMatrix reference_outputs,
         Cells rows, std::size_t row, const Options& options, Results& results)
      : references_(references),
        rows_(rows),
        row_(row),
        options_(options),
        results_(results),
        weights_(weigh(weighting, reference_outputs)),
        tally_(references, rows, row, weights_, results.outputs),
        random_(Random(options.seed).child(rows.values.row(row))),
        budget_(static_cast<double>(
            options.budget ? options.budget : default_budget(references.players(), options))),
        passes_(passes_of_stratum(results.outputs)) {
    cumulative_.resize(weights_.size());
    std::partial_sum(weights_.begin(), weights_.end(), cumulative_.begin());
    start_round(kSlopeStrata);
  }

  bool wants_gradients() const { return wants_gradients_; }

  void plan(Plan& plan) {
    if (wants_gradients_) {
      piece_.emplace(references_, rows_, row_, results_.outputs, draw_references(),
                     random_.child(random_.next()));
      piece_->plan_points(plan);
      spent_ += static_cast<double>(plan.rows * (1 + results_.outputs));
      return;
    }
    const auto strata = static_cast<double>(piece_->visits().size() / 2);
    planned_ -= strata;
    const double most = std::max(budget_ - spent_ - planned_ * passes_, 0.0);
    piece_->plan_flips(strata * passes_ * kFlipsPerPass, static_cast<std::size_t>(most), plan);
    spent_ += static_cast<double>(plan.rows);
    flips_ += static_cast<double>(plan.rows);
  }

  // Returns true once the row's results are final.
  bool absorb(ConstMatrix outputs, MatrixView<const float> gradients) {
    if (wants_gradients_) {
      piece_->absorb_points(outputs, gradients, probabilities_);
      wants_gradients_ = !fitted_;
      if (fitted_) return false;
      tally_.fit_slopes(piece_->visits());
    } else {
      piece_->absorb_flips(outputs);
      tally_.add(piece_->visits());
      wants_gradients_ = true;
    }
    if (++pieces_done_ < pieces_) return false;
    const double wanted = fitted_ ? conclude() : first_strata();
    fitted_ = true;
    // The number of flips is random, so five standard deviations of it are kept in hand.
    const double left = budget_ - spent_ - 5 * std::sqrt(std::max(budget_ - spent_, 0.0));
    const double strata = std::min(std::ceil(wanted), std::floor(left / stratum_cost()));
    if (strata < kLeastStrata && tally_.visits() > 0) return true;
    start_round(static_cast<std::size_t>(std::max(strata, 1.0)));
    return false;
  }

  // Under a tolerance, another round may always follow.
  double progress() const {
    return fitted_ ? spent_ / (spent_ + (planned_ + kLeastStrata) * stratum_cost()) : 0.0;
  }

  // The variance times the cost, with gradients and without.
  std::pair<double, double> efforts() const {
    const auto [own, black_box] = tally_.effort();
    const double points = kPoints * (1 + kBackwardTime * static_cast<double>(results_.outputs));
    return {own * (points + flips_ / tally_.visits()), black_box};
  }

 private:
  // Also writes what the weights alone decide.
  std::vector<double> weigh(const Weighting& weighting, ConstMatrix reference_outputs) {
    std::vector<double> weights(references_.size());
    Support support{};
    weighting.weigh(rows_.values.row(row_), {weights.data(), 1, weights.size()}, {&support, 1});
    results_.bandwidth[row_] = support.bandwidth;
    results_.effective_references[row_] = support.effective_references;
    for (std::size_t k = 0; k < results_.outputs; ++k) {
      const std::size_t at = row_ * results_.outputs + k;
      double low = results_.predictions[at], high = low;
      for (std::size_t l = 0; l < weights.size(); ++l) {
        results_.base_values[at] += weights[l] * reference_outputs(l, k);
        low = std::min(low, reference_outputs(l, k));
        high = std::max(high, reference_outputs(l, k));
      }
      ranges_.push_back(high - low);
      probabilities_ = probabilities_ && low >= 0 && high <= 1;
    }
    return weights;
  }

  double stratum_cost() const { return passes_ * (1 + kFlipsPerPass); }

  double first_strata() const {
    const auto least = GradientJob::least_budget(references_.players(), results_.outputs);
    return (options_.tolerance > 0 ? static_cast<double>(least) : budget_) / stratum_cost();
  }

  void start_round(std::size_t strata) {
    const std::size_t cells = 2 * kPoints * references_.columns() * results_.outputs;
    const std::size_t each = std::clamp<std::size_t>(kPieceCells / cells, 1, kPieceStrata);
    strata_ = strata;
    planned_ = fitted_ ? static_cast<double>(strata) : 0.0;
    pieces_ = (strata + each - 1) / each;
    pieces_done_ = 0;
  }

  // A piece takes strata from all along the background, since it shares its flips among them.
  std::vector<std::uint32_t> draw_references() {
    std::vector<std::uint32_t> drawn;
    const auto last = std::ranges::lower_bound(cumulative_, cumulative_.back());
    for (std::size_t stratum = pieces_done_; stratum < strata_; stratum += pieces_) {
      for (int twice = 0; twice < 2; ++twice) {
        const double share =
            (static_cast<double>(stratum) + random_.uniform()) / static_cast<double>(strata_);
        const auto found = std::upper_bound(cumulative_.begin(), last, share * cumulative_.back());
        drawn.push_back(static_cast<std::uint32_t>(found - cumulative_.begin()));
      }
    }
    return drawn;
  }

  // Writes the results so far. Returns the further strata that the tolerance calls for.
  double conclude() {
    std::vector<double> unseen;
    for (const double range : ranges_)
      unseen.push_back(
          unseen_step_variance({range > 0 ? range : kUnknownScale.range, kOneGameRarity}, spent_));
    tally_.write(unseen, flips_, results_);
    double largest_value = options_.tolerance_floor, largest_error = 0;
    for (std::size_t at = results_.at(row_, 0); at < results_.at(row_ + 1, 0); ++at) {
      largest_value = std::max(largest_value, std::abs(results_.values[at]));
      largest_error = std::max(largest_error, results_.sampling_error[at]);
    }
    const double allowed = options_.tolerance * largest_value;
    results_.converged[row_] = options_.tolerance == 0 || largest_error <= allowed;
    if (results_.converged[row_]) return 0;
    const double excess = largest_error / allowed;
    const double growth = std::clamp(kOvershoot * excess * excess, kLeastGrowth, kMostGrowth);
    return std::max<double>((growth - 1) * tally_.visits() / 2, kLeastStrata);
  }

  const References& references_;
  Cells rows_;
  std::size_t row_;
  const Options& options_;
  Results& results_;
  bool probabilities_ = true;  // whether the outputs may be such; a wrong belief brings no bias
  std::vector<double> ranges_, weights_, cumulative_;
  gradients::Tally tally_;
  Random random_;
  double budget_, passes_;
  double spent_ = 0, flips_ = 0, planned_ = 0;  // `planned_` counts strata that have no flips yet
  std::size_t strata_ = 0, pieces_ = 0, pieces_done_ = 0;
  bool fitted_ = false, wants_gradients_ = true;
  std::optional<gradients::Piece> piece_;
};

}  // namespace

struct GradientJob::State {
  const References& references;
  const Weighting& weighting;
  ConstMatrix reference_outputs;
  Cells rows;
  Options options;
  Results results;
  Plan plan = {};
  std::optional<RowRun> run = {};
  std::size_t finished = 0;
  bool planned = false;
  double log_gains = 0;
};

GradientJob::GradientJob(const References& references, const Weighting& weighting,
                         ConstMatrix reference_outputs, Cells rows, ConstMatrix row_outputs,
                         const Options& options) {
  const std::size_t n = rows.values.rows, outputs = row_outputs.columns;
  require(rows.values.columns == references.columns() &&
              weighting.columns() == references.columns() &&
              weighting.references() == references.size() &&
              (rows.residuals.size() == 0 || rows.residuals.size() == rows.values.size()),
          "the rows and the weighting must be for these references");
  require(outputs > 0 && row_outputs.rows == n && reference_outputs.columns == outputs &&
              reference_outputs.rows == references.size(),
          "the model's outputs have the wrong shape");
  require(weighting.variants() == 1 && options.link == Link::identity && options.over == Over::all,
          "gradients serve one plain mean over the references");
  require(options.budget == 0 || options.budget >= least_budget(0, outputs),
          "the budget is too small for gradients");
  state_.reset(new State{references, weighting, reference_outputs, rows, options,
                         Results::zeros(n, 1, references.players(), outputs)});
  std::copy_n(row_outputs.data, row_outputs.size(), state_->results.predictions.begin());
  std::ranges::fill(state_->results.estimator, Estimator::per_reference);
}

GradientJob::~GradientJob() = default;

std::uint64_t GradientJob::least_budget(std::size_t players, std::size_t outputs) {
  const double passes = passes_of_stratum(outputs);
  const double flips =
      std::max(kLeastFlips * static_cast<double>(players), kLeastStrata * passes * kFlipsPerPass);
  return static_cast<std::uint64_t>(kSlopeStrata * passes + flips * (1 + 1 / kFlipsPerPass));
}

bool GradientJob::next() {
  State& s = *state_;
  require(!s.planned, "absorb the outputs of one step before asking for the next");
  if (s.finished == s.results.rows) return false;
  if (!s.run)
    s.run.emplace(s.references, s.weighting, s.reference_outputs, s.rows, s.finished, s.options,
                  s.results);
  s.run->plan(s.plan);
  s.planned = true;
  return true;
}

const Plan& GradientJob::plan() const { return state_->plan; }

bool GradientJob::wants_gradients() const {
  return state_->planned && state_->run->wants_gradients();
}

void GradientJob::absorb(ConstMatrix outputs, MatrixView<const float> gradients) {
  State& s = *state_;
  require(s.planned, "there is no step to absorb");
  require(outputs.rows == s.plan.rows && outputs.columns == s.results.outputs,
          "the model's outputs have the wrong shape");
  require(!wants_gradients() || (gradients.rows == s.plan.rows &&
                                 gradients.columns == s.results.outputs * s.references.columns()),
          "the gradients have the wrong shape");
  s.planned = false;
  if (!s.run->absorb(outputs, gradients)) return;
  const auto [own, black_box] = s.run->efforts();
  // If nothing varied, a job without gradients has nothing to sample either.
  s.log_gains += std::log(own > 0 ? black_box / own : 0.0);
  s.run.reset();
  ++s.finished;
}

double GradientJob::progress() const {
  return static_cast<double>(state_->finished) + (state_->run ? state_->run->progress() : 0.0);
}

std::size_t GradientJob::finished() const { return state_->finished; }

const Results& GradientJob::results() const { return state_->results; }

double GradientJob::gain() const {
  return std::exp(state_->log_gains /
                  static_cast<double>(std::max<std::size_t>(state_->finished, 1)));
}

}  // namespace nearshap
