#pragma once

#include <map>
#include <optional>

#include "model/stages/affine.hpp"
#include "nearshap/tree_evaluator.hpp"

namespace nearshap::model {

// Weighted sums of ensembles, as one ensemble.
class EnsembleSum {
 public:
  EnsembleSum(std::size_t inputs, std::size_t outputs) : inputs_(inputs), intercept_(outputs) {}

  // In place of a split: cells of `input` up to `threshold` go left, or right if it is `reversed`.
  // With no input, all rows go that way.
  struct StandIn {
    std::optional<std::uint32_t> input;
    double threshold;
    bool reversed;
  };
  // Part of an ensemble: some of its trees, in which some splits are replaced.
  struct Excerpt {
    Indices trees;
    std::map<const Ensemble::Node*, StandIn> stand_ins;
  };

  // Adds `mix` of the outputs of an ensemble that reads these columns. It must outlive the sum, as
  // must any excerpt.
  void add(const Ensemble& ensemble, IndexSpan columns, const Affine& mix,
           const Excerpt* excerpt = nullptr);

  bool empty() const { return trees_.empty(); }
  std::span<double> intercept() { return intercept_; }
  // The most neighbouring outputs that one tree adds to.
  std::size_t leaf_width() const { return leaf_width_; }
  Ensemble ensemble() const;

 private:
  struct Tree {
    const Ensemble* ensemble;
    std::size_t number, member;
    std::vector<std::vector<Entry>> outputs;  // for each of a leaf's values
    std::size_t first_output;
    const Excerpt* excerpt;
  };
  struct Arrays;

  std::size_t inputs_, leaf_width_ = 1;
  std::vector<double> intercept_;
  std::vector<Indices> member_columns_;
  std::vector<Tree> trees_;
  const Ensemble* unchanged_ = nullptr;  // the only member, if it was added as it is
};

// Trees that are bound to a background, as the sampler takes them.
std::unique_ptr<MaskEvaluator> mask_evaluator(TreeEvaluator trees);

// A stage whose own form is `predict`.
class ByRows : public Node {
 public:
  using Node::Node;

  void apply(const Column* in, std::size_t count, Column* out, Column* spare) const override;
};

class Trees final : public ByRows {
 public:
  explicit Trees(Ensemble ensemble)
      : ByRows(ensemble.columns(), ensemble.outputs()), ensemble_(std::move(ensemble)) {}

  const Ensemble& ensemble() const { return ensemble_; }
  // The inputs that any split reads, ascending.
  Indices used_inputs() const;

  double row_nanos() const override { return 5.0 * static_cast<double>(ensemble_.trees()); }
  void predict(ConstMatrix rows, Matrix out) const override {
    ensemble_.predict(rows, out, {1, {}});
  }
  std::unique_ptr<MaskEvaluator> bind(const Background& background, IndexSpan columns,
                                      const Execution& execution) const override;
  std::vector<Stage> followed_by(const Affine& next) const override;

 private:
  Ensemble ensemble_;
};

}  // namespace nearshap::model
