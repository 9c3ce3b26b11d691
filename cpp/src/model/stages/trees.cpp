#include "model/stages/trees.hpp"

#include <algorithm>

#include "nearshap/tree_evaluator.hpp"

namespace nearshap {
namespace model {
namespace {

class TreeMaskEvaluator final : public MaskEvaluator {
 public:
  explicit TreeMaskEvaluator(TreeEvaluator trees) : trees_(std::move(trees)) {}

  double row_nanos() const override { return trees_.row_nanos(); }

  void evaluate(const Strips& strips, Matrix out) const override {
    trees_.evaluate({strips.plan, strips.begin(), strips.end()}, strips.rows, strips.tables, out,
                    {1, {}});
  }

 private:
  TreeEvaluator trees_;
};

}  // namespace

std::unique_ptr<MaskEvaluator> mask_evaluator(TreeEvaluator trees) {
  return std::make_unique<TreeMaskEvaluator>(std::move(trees));
}

// The arrays that `TreeArrays` views.
struct EnsembleSum::Arrays {
  std::vector<std::int64_t> sizes, set_sizes;
  std::vector<std::int32_t> left, right, column, first_output;
  std::vector<double> threshold, values;
  std::vector<Split> split;
  std::vector<std::uint8_t> missing_left;
  std::vector<std::uint32_t> set_words;

  void add(const Tree& tree, IndexSpan columns, std::size_t first, std::size_t width) {
    const auto nodes = tree.ensemble->nodes(tree.number);
    sizes.push_back(std::ssize(nodes));
    first_output.push_back(static_cast<std::int32_t>(first));
    for (std::size_t place = 0; place < nodes.size(); ++place) {
      const auto at = static_cast<std::int32_t>(past_settled(tree, place));
      const Ensemble::Node& node = nodes[static_cast<std::size_t>(at)];
      const bool leaf = node.leaf();
      left.push_back(leaf ? -1 : at + 1);
      right.push_back(leaf ? -1 : at + static_cast<std::int32_t>(node.right));
      column.push_back(leaf ? 0 : static_cast<std::int32_t>(columns[node.column]));
      split.push_back(node.split());
      missing_left.push_back(node.missing_left);
      const bool by_set = !leaf && node.split() == Split::in_set;
      threshold.push_back(by_set ? add_set(*tree.ensemble, node) : node.threshold);
      if (const StandIn* other = stand_in(tree, node)) {
        column.back() = static_cast<std::int32_t>(columns[*other->input]);
        threshold.back() = other->threshold;
        split.back() = Split::at_most;
        missing_left.back() = false;
        if (other->reversed) std::swap(left.back(), right.back());
      }
      values.resize(values.size() + width);
      for (std::size_t v = 0; leaf && v < tree.outputs.size(); ++v) {
        for (const auto [k, factor] : tree.outputs[v]) {
          values[values.size() - width + k - first] += factor * tree.ensemble->values(node)[v];
        }
      }
    }
  }

  static const StandIn* stand_in(const Tree& tree, const Ensemble::Node& node) {
    if (!tree.excerpt) return nullptr;
    const auto found = tree.excerpt->stand_ins.find(&node);
    return found == tree.excerpt->stand_ins.end() ? nullptr : &found->second;
  }

  // A split that sends all rows one way gives its place to the child that it leads to.
  static std::size_t past_settled(const Tree& tree, std::size_t at) {
    const auto nodes = tree.ensemble->nodes(tree.number);
    for (const StandIn* other; (other = stand_in(tree, nodes[at])) && !other->input;)
      at += other->reversed ? nodes[at].right : 1;
    return at;
  }

  // Returns the number of the copy.
  double add_set(const Ensemble& ensemble, const Ensemble::Node& node) {
    const Indices codes = ensemble.categories(node);
    const std::size_t start = set_words.size(), words = codes.empty() ? 0 : codes.back() / 32 + 1;
    set_words.resize(start + words);
    for (const std::uint32_t code : codes) set_words[start + code / 32] |= 1u << code % 32;
    set_sizes.push_back(static_cast<std::int64_t>(words));
    return static_cast<double>(set_sizes.size() - 1);
  }
};

void EnsembleSum::add(const Ensemble& ensemble, IndexSpan columns, const Affine& mix,
                      const Excerpt* excerpt) {
  const auto outputs = mix.by_input();
  for (std::size_t k = 0; k < intercept_.size(); ++k) {
    intercept_[k] += mix.rows()[k].offset;
    for (const auto [j, factor] : mix.rows()[k].entries) {
      intercept_[k] += factor * ensemble.intercept()[j];
    }
  }
  for (const std::uint32_t t : excerpt ? excerpt->trees : first_indices(ensemble.trees())) {
    const auto own = std::span(outputs).subspan(ensemble.first_output(t), ensemble.leaf_width());
    std::size_t first = intercept_.size(), last = 0;
    for (const auto& entries : own) {
      if (entries.empty()) continue;
      first = std::min<std::size_t>(first, entries.front().at);
      last = std::max<std::size_t>(last, entries.back().at);
    }
    if (first > last) continue;
    leaf_width_ = std::max(leaf_width_, last - first + 1);
    trees_.push_back(
        {&ensemble, t, member_columns_.size(), {own.begin(), own.end()}, first, excerpt});
  }
  const bool as_it_is = !excerpt && ensemble.columns() == inputs_ &&
                        std::ranges::equal(columns, first_indices(inputs_)) &&
                        mix.selected() == first_indices(ensemble.outputs());
  unchanged_ = as_it_is && member_columns_.empty() ? &ensemble : nullptr;
  member_columns_.emplace_back(columns.begin(), columns.end());
}

Ensemble EnsembleSum::ensemble() const {
  if (unchanged_ && std::ranges::equal(intercept_, unchanged_->intercept())) return *unchanged_;
  Arrays a;
  for (const Tree& tree : trees_) {
    const std::size_t first = std::min(tree.first_output, intercept_.size() - leaf_width_);
    a.add(tree, member_columns_[tree.member], first, leaf_width_);
  }
  const ConstMatrix values{a.values.data(), a.left.size(), leaf_width_};
  return {{a.sizes, a.left, a.right, a.column, a.threshold, a.split, a.missing_left, values,
           a.first_output, intercept_, a.set_sizes, a.set_words},
          inputs_};
}

Indices Trees::used_inputs() const {
  std::vector<bool> read(inputs());
  for (std::size_t t = 0; t < ensemble_.trees(); ++t) {
    for (const Ensemble::Node& node : ensemble_.nodes(t)) {
      if (!node.leaf()) read[node.column] = true;
    }
  }
  Indices used = first_indices(inputs());
  std::erase_if(used, [&](std::uint32_t j) { return !read[j]; });
  return used;
}

void ByRows::apply(const Column* in, std::size_t count, Column* out, Column*) const {
  std::vector<double> buffer(count * (inputs() + outputs()));
  const Matrix rows{buffer.data(), count, inputs()};
  const Matrix scores{buffer.data() + rows.size(), count, outputs()};
  write_block(in, rows);
  predict(rows, scores);
  read_block(scores, out);
}

std::unique_ptr<MaskEvaluator> Trees::bind(const Background& background, IndexSpan columns,
                                           const Execution& execution) const {
  EnsembleSum placed(background.features.columns, outputs());
  placed.add(ensemble_, columns, Affine::selection(first_indices(outputs()), outputs()));
  return mask_evaluator(
      {placed.ensemble(), background.features, background.column_players, execution});
}

std::vector<Stage> Trees::followed_by(const Affine& next) const {
  EnsembleSum folded(inputs(), next.outputs());
  folded.add(ensemble_, first_indices(inputs()), next);
  if (folded.empty() || folded.leaf_width() > ensemble_.leaf_width()) return {};
  return {make_stage<Trees>(folded.ensemble())};
}

}  // namespace model

Stage stages::trees(Ensemble ensemble) {
  return model::make_stage<model::Trees>(std::move(ensemble));
}

}  // namespace nearshap
