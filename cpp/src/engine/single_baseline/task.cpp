// Explains one row against a few references, with a `GameFit` for each pair.

#include "engine/single_baseline/task.hpp"

#include <cmath>
#include <limits>

#include "engine/single_baseline/constants.hpp"
#include "engine/single_baseline/learner.hpp"
#include "engine/single_baseline/sparse_fit.hpp"
#include "errors/jackknife.hpp"

namespace nearshap {

using namespace single_baseline;

namespace {

// The pair of the row and one distinct reference.
struct Game {
  std::uint32_t reference;             // its place among the distinct references
  std::vector<std::uint32_t> players;  // those that differ
  double share = 0;                    // of the budget
  std::size_t rows = 0;                // that it has been given so far
  std::unique_ptr<GameFit> fit = {};
  Learner* learner = nullptr;  // the same, if it can go on under a tolerance
};

class LearningTask final : public Task {
 public:
  LearningTask(const Context& context, std::size_t row) : Task(context, row) {}

  // Shares out the budget. Returns false if some pair's part does not suit a learner.
  bool start();
  Load prepare(std::size_t capacity) override;
  void emit(PlanWriter& writer) override;
  bool absorb(const double* outputs) override;
  double progress() const override { return double(spent_) / budget(); }

 private:
  double budget() const { return double(context_.options.budget); }
  bool is_sparse(const Game& game, double rows) const {
    return context_.options.few_matter && context_.references.distinct().size() == 1 &&
           SparseFit::suits(game.players.size(), rows);
  }
  bool go_on();
  double weight(std::size_t variant, std::size_t reference) const {
    return weights_[variant * context_.references.distinct().size() + reference];
  }
  std::span<const double> reference_outputs(std::size_t reference) const {
    return context_.reference_outputs.row(context_.references.distinct()[reference]);
  }
  // Calls visit(reference, values, variances) for each distinct reference, with arrays of `width`.
  template <class Visit>
  void each_pair(Visit visit) const;
  void write_values(std::size_t variant);
  void write_errors(std::size_t entry, std::size_t variant, std::optional<std::size_t> less);

  std::vector<Game> games_;
  std::size_t spent_ = 0;
};

bool LearningTask::start() {
  const auto distinct = context_.references.distinct();
  std::vector<double> needs;
  double total = 0;
  for (std::uint32_t l = 0; l < distinct.size(); ++l) {
    double largest = 0;
    for (std::size_t v = 0; v < context_.variants(); ++v) largest = std::max(largest, weight(v, l));
    std::vector<std::uint32_t> players(context_.players());
    players.resize(context_.references.differing(context_.rows, row_, distinct[l], players));
    if (largest == 0 || players.empty()) continue;
    // Neyman's allocation, for a variance in proportion to the players.
    total += needs.emplace_back(largest * std::sqrt(double(players.size())));
    games_.push_back({l, std::move(players)});
  }
  for (std::size_t i = 0; i < games_.size(); ++i) {
    games_[i].share = needs[i] / total;
    const double rows = std::floor(budget() * games_[i].share);
    if (!Learner::suits(games_[i].players.size(), rows) && !is_sparse(games_[i], rows))
      return false;
  }
  for (Game& game : games_) {
    game.rows = static_cast<std::size_t>(budget() * game.share);
    const std::size_t players = game.players.size(), pilot = kPilotRowsEach * players + kPilotRows;
    const auto full = context_.row_outputs.row(row_), empty = reference_outputs(game.reference);
    const Random random = random_.child(game.reference);
    if (is_sparse(game, double(game.rows))) {
      game.fit = std::make_unique<SparseFit>(players, game.rows, full, empty, random);
      continue;
    }
    if (context_.options.tolerance > 0 && kLastGrowth * double(pilot) < double(game.rows))
      game.rows = pilot;
    auto learner = std::make_unique<Learner>(players, game.rows, full, empty, random);
    game.learner = learner.get();
    game.fit = std::move(learner);
  }
  return !games_.empty();
}

Load LearningTask::prepare(std::size_t) {
  Load load;
  for (const Game& game : games_) {
    const std::size_t count = game.fit->wanted().rows();
    load.add(context_, 2 * count, (count + 31) / 32);
    load.work += game.fit->memory() / kNumbersPerWork;
  }
  spent_ += load.rows;
  return load;
}

void LearningTask::emit(PlanWriter& writer) {
  for (const Game& game : games_) {
    std::vector<std::uint64_t> planes(game.players.size());
    const Dense& wanted = game.fit->wanted();
    for (std::size_t first = 0; first < wanted.rows(); first += 32) {
      const std::size_t count = std::min<std::size_t>(wanted.rows() - first, 32);
      std::ranges::fill(planes, 0);
      for (std::size_t c = 0; c < count; ++c) {
        for (std::size_t j = 0; j < game.players.size(); ++j) {
          planes[j] |= std::uint64_t{1} << (2 * c + (wanted[first + c][j] < 0));
        }
      }
      writer.write(planes, static_cast<std::uint32_t>(2 * count),
                   context_.references.distinct()[game.reference], game.players);
    }
  }
}

bool LearningTask::absorb(const double* outputs) {
  bool done = true;
  for (Game& game : games_) {
    if (game.fit->done()) continue;
    const std::size_t count = 2 * game.fit->wanted().rows() * context_.outputs();
    game.fit->observe(outputs);
    outputs += count;
    done = done && game.fit->done();
  }
  if (!done) return false;
  std::ranges::copy(context_.row_outputs.row(row_),
                    part(context_.results.predictions, 0, context_.outputs()).begin());
  clear_results();
  for (std::size_t v = 0; v < context_.variants(); ++v) {
    write_values(v);
    write_errors(v, v, std::nullopt);
    if (v > 0) write_errors(contrast_entry(context_.variants(), v), 0, v);
  }
  if (go_on()) return false;
  finish();
  return true;
}

// Plans the rows that a tolerance seems to need. A learner fits afresh, but keeps its coalitions.
bool LearningTask::go_on() {
  const auto standing = unfinished(double(spent_), double(spent_), budget());
  if (!standing) return false;
  double rows = rows_afresh({standing->held, budget(), standing->excess}, kOrder);
  // A round's errors are measured on its own coalitions, so the last must not be a small one.
  if (kLastGrowth * rows > budget()) rows = budget();
  bool more = false;
  for (Game& game : games_) {
    const auto own = static_cast<std::size_t>(rows * game.share);
    if (!game.learner || own < game.rows + 2) continue;
    game.learner->extend(game.rows = own);
    more = true;
  }
  return more;
}

template <class Visit>
void LearningTask::each_pair(Visit visit) const {
  const std::size_t outputs = context_.outputs();
  for (std::size_t l = 0; l < context_.references.distinct().size(); ++l) {
    std::vector<double> values(context_.width()), variances(context_.width());
    const auto game = std::ranges::find(games_, l, &Game::reference);
    for (std::size_t j = 0; game != games_.end() && j < game->players.size(); ++j) {
      for (std::size_t k = 0; k < outputs; ++k) {
        const std::size_t at = game->players[j] * outputs + k;
        values[at] = game->fit->values()[j][k];
        // It stays positive through underflow, since only an exact value has an error of 0.
        variances[at] = game->fit->variances()[j][k] + std::numeric_limits<double>::min();
      }
    }
    visit(l, values, variances);
  }
}

void LearningTask::write_values(std::size_t variant) {
  const auto means = part(context_.results.values, variant, context_.width());
  const auto base = part(context_.results.base_values, variant, context_.outputs());
  each_pair([&](std::size_t l, const auto& values, const auto&) {
    const double share = weight(variant, l);
    for (std::size_t at = 0; at < means.size(); ++at) means[at] += share * values[at];
    for (std::size_t k = 0; k < base.size(); ++k) base[k] += share * reference_outputs(l)[k];
  });
}

// The errors of a variant, or of that variant less another.
void LearningTask::write_errors(std::size_t entry, std::size_t variant,
                                std::optional<std::size_t> less) {
  Results& results = context_.results;
  const std::size_t width = context_.width();
  const auto sampling = part(results.sampling_error, entry, width);
  const auto background = part(results.background_error, entry, width);
  const auto means = part(results.values, variant, width);
  const auto others = part(results.values, less.value_or(variant), width);
  bool unknown = false;
  each_pair([&](std::size_t l, const auto& values, const auto& variances) {
    const double own = weight(variant, l), other = less ? weight(*less, l) : 0.0;
    const double copies = std::max(context_.copies[l], 1.0), root = std::sqrt(copies);
    const double shares[] = {own / copies, other / copies};
    unknown = unknown || rests_on_one(shares);
    for (std::size_t at = 0; at < width; ++at) {
      const double move = jackknife_factor(own, copies, root) * (values[at] - means[at]) -
                          jackknife_factor(other, copies, root) * (values[at] - others[at]);
      sampling[at] += (own - other) * (own - other) * variances[at];
      background[at] += move * move;
    }
  });
  for (std::size_t at = 0; at < width; ++at) {
    const double size = std::abs(context_.row_outputs(row_, at % context_.outputs()));
    sampling[at] = sampling[at] > 0 ? std::max(std::sqrt(sampling[at]), rounding_error(size)) : 0;
  }
  for (double& each : background) {
    each = unknown ? std::numeric_limits<double>::infinity() : std::sqrt(each);
  }
}

}  // namespace

std::unique_ptr<Task> learning_task(const Context& context, std::size_t row) {
  auto task = std::make_unique<LearningTask>(context, row);
  return task->start() ? std::move(task) : nullptr;
}

}  // namespace nearshap
