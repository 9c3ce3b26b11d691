#include "model/sampled/scores.hpp"

#include <algorithm>
#include <cmath>

#include "model/exact/closed_form.hpp"
#include "model/sampled/stand_ins.hpp"
#include "model/stages/compose.hpp"
#include "model/stages/trees.hpp"

namespace nearshap::model {
namespace {

using stages::Part;

// Each reweighing takes time for every tree and reference, and memory for about the square of each
// tree's leaves. A model that would pass these limits lends only its first trees, which in a
// booster hold most of the signal. Chosen: 1,000 trees of 31 leaves fit, against 40,000 references.
constexpr double kMostTreeReferences = 4e7, kMostSquaredLeaves = 1e6;
// The larger trees of a forest cannot be reweighed at all.
constexpr std::size_t kMostLeaves = 256;
// Each output's trees hold a copy of the references. Chosen: all but the first fit in 512 MB.
constexpr std::size_t kMostCopiedCells = std::size_t{1} << 26;

Stage collect_heads(const Stage& stage, IndexSpan columns, std::vector<Part>& heads) {
  if (const auto* chain = as<Chain>(stage)) {
    std::vector<Stage> steps(chain->stages().begin(), chain->stages().end());
    steps[0] = collect_heads(steps[0], columns, heads);
    return stages::chain(steps);
  }
  const auto* sides = as<SideBySide>(stage);
  if (!sides) {
    heads.push_back({{columns.begin(), columns.end()}, stage});
    return stages::select(first_indices(stage.outputs()), stage.outputs());
  }
  std::vector<Part> tails;
  std::uint32_t width = 0;
  for (const auto& [places, part] : sides->parts()) {
    const Stage tail = collect_heads(part, gathered(columns, places), heads);
    tails.push_back({first_indices(tail.inputs()), tail});
    for (std::uint32_t& column : tails.back().columns) column = width++;
  }
  return stages::side_by_side(std::move(tails), width);
}

// The trees that fit `share` of the limits, with stand-ins for splits on derived columns.
std::optional<Stage> some_trees(const Part& head, const Background& background, double share) {
  const Trees& trees = *as<Trees>(head.stage);
  const Ensemble& ensemble = trees.ensemble();
  EnsembleSum::Excerpt excerpt;
  double squares = 0;
  for (std::uint32_t t = 0; t < ensemble.trees(); ++t) {
    const std::size_t leaves = ensemble.nodes(t).size() / 2 + 1;
    if (leaves > kMostLeaves) continue;
    squares += static_cast<double>(leaves * leaves);
    const auto cells = static_cast<double>(excerpt.trees.size() * background.features.rows);
    if (squares > share * kMostSquaredLeaves || cells > share * kMostTreeReferences) break;
    excerpt.trees.push_back(t);
  }
  find_stand_ins(ensemble, head.columns, background, excerpt);
  if (excerpt.trees.empty()) return {};
  if (excerpt.trees.size() == ensemble.trees() && excerpt.stand_ins.empty()) return head.stage;
  EnsembleSum some(trees.inputs(), trees.outputs());
  some.add(ensemble, first_indices(trees.inputs()), Affine::identity(trees.outputs()), &excerpt);
  return stages::trees(some.ensemble());
}

// Without its derived columns. Inputs that are only handed on may be missing, and make no score.
std::optional<Stage> some_slopes(const Part& head, const Background& background) {
  const Affine& affine = *as<Affine>(head.stage);
  if (affine.selected()) return {};
  if (!background.any_derived(head.columns)) return head.stage;
  std::vector<Affine::Row> rows(affine.rows().begin(), affine.rows().end());
  for (Affine::Row& row : rows) {
    std::erase_if(row.entries, [&](Entry e) { return background.is_derived(head.columns[e.at]); });
  }
  return make_stage<Affine>(std::move(rows), affine.inputs());
}

}  // namespace

Split split(const Stage& model) {
  std::vector<Part> heads;
  Stage tail = collect_heads(model, first_indices(model.inputs()), heads);
  return {std::move(heads), std::move(tail)};
}

bool is_same(const Part& a, const Part& b) {
  return &a.stage.node() == &b.stage.node() && a.columns == b.columns;
}

std::vector<Part> closed_scores(const Stage& model, const Background& background) {
  const std::vector<Part> heads = split(model).heads;
  const auto is_trees = [](const Part& head) { return as<Trees>(head.stage) != nullptr; };
  const auto ensembles = static_cast<double>(std::ranges::count_if(heads, is_trees));
  std::vector<Part> scores;
  for (const Part& head : heads) {
    const auto& [columns, stage] = head;
    if (is_trees(head) && (model.outputs() - 1) * background.features.size() > kMostCopiedCells)
      continue;
    const std::optional<Stage> score = is_trees(head) ? some_trees(head, background, 1 / ensembles)
                                       : as<Affine>(stage) ? some_slopes(head, background)
                                                           : stage;
    if (score &&
        has_closed_form({*score, columns, Affine::identity(stage.outputs())}, background)) {
      scores.push_back({columns, *score});
    }
  }
  return scores;
}

}  // namespace nearshap::model
