#include "model/sampled/stand_ins.hpp"

#include <algorithm>
#include <cmath>

namespace nearshap::model {
namespace {

// So many references, evenly spaced, go down the trees. A split that fewer than the second number
// reach is judged on them all. Both chosen. No choice can bias the values.
constexpr std::size_t kRoutedReferences = 1024, kFewReferences = 32;

class Search {
 public:
  Search(const Ensemble& ensemble, IndexSpan columns, const Background& background,
         EnsembleSum::Excerpt& excerpt)
      : ensemble_(ensemble), columns_(columns), background_(background), excerpt_(excerpt) {
    const std::size_t rows = background.features.rows, count = std::min(rows, kRoutedReferences);
    for (std::size_t i = 0; i < count; ++i)
      all_.push_back(static_cast<std::uint32_t>(i * rows / count));
  }

  void visit(std::size_t tree) {
    Indices references = all_;
    descend(ensemble_.nodes(tree).data(), references);
  }

 private:
  double cell(std::uint32_t reference, std::uint32_t input) const {
    return background_.features(reference, columns_[input]);
  }

  bool goes_left(const Ensemble::Node& node, std::uint32_t reference) const {
    return ensemble_.goes_left(node, cell(reference, node.column));
  }

  void descend(const Ensemble::Node* node, std::span<std::uint32_t> references) {
    if (node->leaf()) return;
    if (background_.is_derived(columns_[node->column])) {
      const IndexSpan judges = references.size() < kFewReferences ? IndexSpan(all_) : references;
      excerpt_.stand_ins[node] = best_for(*node, judges);
    }
    const auto right =
        std::ranges::partition(references, [&](std::uint32_t l) { return goes_left(*node, l); });
    descend(node + 1, references.first(references.size() - right.size()));
    descend(node + node->right, references.last(right.size()));
  }

  EnsembleSum::StandIn best_for(const Ensemble::Node& node, IndexSpan references) const {
    const auto count = std::ssize(references);
    const auto left =
        std::ranges::count_if(references, [&](std::uint32_t l) { return goes_left(node, l); });
    EnsembleSum::StandIn best{.input = {}, .threshold = 0, .reversed = 2 * left < count};
    auto most = std::max(left, count - left);
    const auto& team = background_.derived[background_.derived_places[columns_[node.column]]];
    std::vector<std::pair<double, bool>> sorted;
    for (std::uint32_t input = 0; input < columns_.size(); ++input) {
      const std::uint32_t player = background_.column_players[columns_[input]];
      if (background_.is_derived(columns_[input]) || !std::ranges::count(team.players, player))
        continue;
      sorted.clear();
      for (const std::uint32_t l : references) {
        if (!std::isnan(cell(l, input))) sorted.emplace_back(cell(l, input), goes_left(node, l));
      }
      std::ranges::sort(sorted);
      auto agreeing = count - left;  // with every reference, missing ones too, on the right
      for (std::size_t i = 0; i + 1 < sorted.size(); ++i) {
        agreeing += sorted[i].second ? 1 : -1;
        const auto score = std::max(agreeing, count - agreeing);
        if (sorted[i].first == sorted[i + 1].first || score <= most) continue;
        most = score;
        best = {input, sorted[i].first, score != agreeing};
      }
    }
    return best;
  }

  const Ensemble& ensemble_;
  IndexSpan columns_;
  const Background& background_;
  EnsembleSum::Excerpt& excerpt_;
  Indices all_;
};

}  // namespace

void find_stand_ins(const Ensemble& ensemble, IndexSpan columns, const Background& background,
                    EnsembleSum::Excerpt& excerpt) {
  if (!background.any_derived(columns)) return;
  Search search(ensemble, columns, background, excerpt);
  for (const std::uint32_t tree : excerpt.trees) search.visit(tree);
}

}  // namespace nearshap::model
