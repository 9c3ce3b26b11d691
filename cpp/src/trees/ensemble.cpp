#include "nearshap/ensemble.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "parallel.hpp"
#include "require.hpp"

namespace nearshap {
namespace {

constexpr std::size_t kMostNodes = std::size_t{1} << 29;
constexpr std::uint32_t kColumnMask = kMostNodes - 1;
constexpr std::size_t kNoParent = std::numeric_limits<std::size_t>::max();
// Rows that go down a tree together, so that the wait for one's next node hides behind the others.
constexpr std::size_t kAbreast = 8;
constexpr std::size_t kBlockRows = 256;

}  // namespace

Ensemble::Ensemble(const TreeArrays& a, std::size_t columns)
    : columns_(columns),
      leaf_width_(a.values.columns),
      intercept_(a.intercept.begin(), a.intercept.end()),
      set_words_(a.set_words.begin(), a.set_words.end()) {
  const std::size_t count = a.left.size();
  require(a.right.size() == count && a.column.size() == count && a.threshold.size() == count &&
              a.split.size() == count && a.missing_left.size() == count && a.values.rows == count,
          "the trees' arrays must have one entry for each node");
  require(count < kMostNodes && columns < kMostNodes, "trees are limited to 2^29 nodes in all");
  require(columns > 0 && leaf_width_ > 0 && leaf_width_ <= outputs(),
          "trees need at least one column, and an output for each of a leaf's values");
  require(a.first_output.size() == a.sizes.size(), "give one first output for each tree");
  for (const std::int64_t size : a.set_sizes) {
    require(static_cast<std::size_t>(size) <= set_words_.size() - set_starts_.back(),
            "the category sets overrun their words");
    set_starts_.push_back(set_starts_.back() + static_cast<std::size_t>(size));
  }
  nodes_.reserve(count);
  for (std::size_t t = 0, first = 0; t < a.sizes.size(); ++t) {
    const auto size = static_cast<std::size_t>(a.sizes[t]);
    require(size > 0 && size <= count - first, "the trees' sizes overrun their nodes");
    first_output_.push_back(static_cast<std::size_t>(a.first_output[t]));
    require(first_output_[t] <= outputs() - leaf_width_, "a tree writes past the last output");
    add_tree(a, first, size);
    first += size;
  }
}

void Ensemble::add_tree(const TreeArrays& a, std::size_t first, std::size_t size) {
  struct Pending {
    std::int32_t node;
    std::size_t parent;  // set for right children only
  };
  for (std::vector<Pending> stack{{0, kNoParent}}; !stack.empty();) {
    const auto [node, parent] = stack.back();
    stack.pop_back();
    require(static_cast<std::size_t>(node) < size && nodes_.size() - starts_.back() < size,
            "the children do not form a tree");
    if (parent != kNoParent) {
      nodes_[parent].right = static_cast<std::uint32_t>(nodes_.size() - parent);
    }
    const std::size_t at = first + static_cast<std::size_t>(node);
    if (a.left[at] >= 0) {
      stack.push_back({a.right[at], nodes_.size()});
      stack.push_back({a.left[at], kNoParent});
      nodes_.push_back(split_at(a, at));
      continue;
    }
    const auto leaf = a.values.row(at);
    for (const double value : leaf) require(std::isfinite(value), "a leaf's value is not finite");
    const auto number = static_cast<std::uint32_t>(values_.size() / leaf_width_);
    nodes_.push_back({leaf[0], 0, number & kColumnMask, 0, 0});
    if (leaf_width_ > 1) values_.insert(values_.end(), leaf.begin(), leaf.end());
  }
  starts_.push_back(nodes_.size());
}

Ensemble::Node Ensemble::split_at(const TreeArrays& a, std::size_t at) const {
  const double threshold = a.threshold[at];
  const auto column = static_cast<std::uint32_t>(a.column[at]);
  require(column < columns_, "a split reads a column that the rows lack");
  require(a.split[at] <= Split::in_set && !std::isnan(threshold), "a split is not understood");
  require(a.split[at] != Split::in_set ||
              (threshold >= 0 && threshold < static_cast<double>(set_starts_.size() - 1)),
          "a split names a category set that does not exist");
  return {threshold, 0, column & kColumnMask, static_cast<std::uint32_t>(a.split[at]) & 3,
          a.missing_left[at] != 0};
}

void Ensemble::predict(ConstMatrix rows, Matrix out, const Execution& execution) const {
  require(rows.columns == columns_, "the rows must have the ensemble's columns");
  require(out.rows == rows.rows && out.columns == outputs(), "the output has the wrong size");
  const auto add_leaves = [&](std::size_t tree, std::size_t first, std::size_t count) {
    std::array<const Node*, kAbreast> at;
    at.fill(nodes(tree).data());
    for (bool moving = true; moving;) {
      moving = false;
      for (std::size_t i = 0; i < count; ++i) {
        const Node& node = *at[i];
        const std::uint32_t split = node.leaf() ? 0 : ~0u;
        const bool left = goes_left(node, rows(first + i, node.column & split));
        at[i] += (1 + ((node.right - 1) & (left - 1u))) & split;
        moving |= !at[i]->leaf();
      }
    }
    for (std::size_t i = 0; i < count; ++i) {
      double* sum = &out(first + i, first_output_[tree]);
      for (std::size_t k = 0; k < leaf_width_; ++k) sum[k] += values(*at[i])[k];
    }
  };
  const std::size_t blocks = (rows.rows + kBlockRows - 1) / kBlockRows;
  const double nanos = 20.0 * static_cast<double>(trees() * std::min(kBlockRows, rows.rows));
  parallel_for(execution, blocks, nanos, [&](std::size_t begin, std::size_t end) {
    begin *= kBlockRows;
    end = std::min(end * kBlockRows, rows.rows);
    for (std::size_t i = begin; i < end; ++i) std::ranges::copy(intercept_, out.row(i).begin());
    for (std::size_t tree = 0; tree < trees(); ++tree) {
      for (std::size_t i = begin; i < end; i += kAbreast) {
        add_leaves(tree, i, std::min(kAbreast, end - i));
      }
    }
  });
}

}  // namespace nearshap
