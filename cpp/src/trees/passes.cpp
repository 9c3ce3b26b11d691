#include "trees/passes.hpp"

#include <cmath>

#include "support/parallel.hpp"
#include "trees/by_pattern/deviations.hpp"
#include "trees/by_walk/pair_walk.hpp"
#include "trees/by_walk/walk.hpp"

// The costs that are given to `parallel_for` are rough fits to timings on the adult and bike data.
namespace nearshap::trees {
namespace {

// The most rows to classify at once, and the most results that they may have. Tuned on boosters:
// more rows share more classes, until their sums outgrow the caches.
constexpr std::size_t kChunkRows = 1 << 14, kChunkCells = 1 << 20;
// Fewer rows than this share too little to repay their classes. Tuned on the same.
constexpr std::size_t kLeastClassRows = 12;
// Each thread gets at least this many walks of one row down one tree at a time. Chosen, not tuned.
constexpr std::size_t kWalksPerThread = 32;

// A large tree serves many rows while it is in the cache, and a single row still has work for every
// thread. `weights_of(i)` gives the references' weights for row i.
template <class Weights>
void add_large(const Prepared& p, ConstMatrix rows, Weights weights_of,
               const InteractionLayout* layout, Matrix out, const Execution& execution) {
  const std::size_t most = std::min(divide_up(kWalksPerThread * thread_count(execution), rows.rows),
                                    divide_up(kChunkCells, out.size()));
  for (std::size_t first = 0; first < p.large.size(); first += most) {
    const std::size_t count = std::min(most, p.large.size() - first);
    std::vector<double> parts(count * out.size());
    const double nanos = (layout ? 4 : 1) * p.walk_nanos / static_cast<double>(p.large.size());
    parallel_for(execution, count * rows.rows, nanos, [&](std::size_t begin, std::size_t end) {
      const auto walk = [&](auto walker) {
        for (std::size_t item = begin; item < end; ++item) {
          const std::size_t i = item % rows.rows;
          walker.add_weighted(p.large[first + item / rows.rows], &rows(i, 0), weights_of(i),
                              &parts[item * out.columns]);
        }
      };
      layout ? walk(PairWalker(p.game, p.references, *layout)) : walk(Walker(p.game, p.references));
    });
    for (std::size_t t = 0; t < count; ++t) {
      for (std::size_t j = 0; j < out.size(); ++j) out.data[j] += parts[t * out.size() + j];
    }
  }
}

// Calls `add(first row, rows, out)` on chunks as large as the threads allow. `row_nanos` is the
// cost of a single row; that of more grows about as the square root of their number.
template <class Add>
void in_chunks(ConstMatrix rows, Matrix out, double row_nanos, const Execution& execution,
               Add add) {
  const auto threads = static_cast<std::size_t>(thread_count(execution));
  const std::size_t most = std::clamp<std::size_t>(kChunkCells / out.columns, 64, kChunkRows);
  const std::size_t chunks = std::min(rows.rows, divide_up(rows.rows, most * threads) * threads);
  const double nanos = row_nanos * (1 + std::sqrt(static_cast<double>(rows.rows / chunks)));
  parallel_for(execution, chunks, nanos, [&](std::size_t begin, std::size_t end) {
    const std::size_t first = begin * rows.rows / chunks, last = end * rows.rows / chunks;
    add(first, slice(rows, first, last - first), slice(out, first, last - first));
  });
}

// One stage's share for rows that all have the same weights.
void add_chunk(const Prepared& p, const Stage<Masses>& stage, ConstMatrix rows,
               const InteractionLayout* layout, Matrix out) {
  const Columns columns(rows);
  PatternScorer scorer(p.game, p.references);
  for (std::size_t t = 0; t < stage.outlines.size(); ++t) {
    const Outline& tree = stage.outlines[t];
    const Masses& masses = *stage.items[t];
    if (layout) {
      scorer.add_marginal_interactions(tree, masses, columns, *layout, out);
    } else if (rows.rows >= kLeastClassRows) {
      scorer.add_marginal(tree, masses, columns, out);
    } else {
      for (std::size_t i = 0; i < rows.rows; ++i) {
        scorer.add_alone(tree, masses, &p.known_scores(tree), &rows(i, 0), &out(i, 0));
      }
    }
  }
}

// The same with the deviations, which share the rows' classes with the values.
void add_chunk(const Prepared& p, const Stage<Masses>& stage, ConstMatrix rows, Matrix out,
               DeviationMatrix deviations, std::size_t first) {
  const Columns columns(rows);
  PatternScorer scorer(p.game, p.references);
  DeviationScorer by_blocks(p.game, *p.blocks);
  for (std::size_t t = 0; t < stage.outlines.size(); ++t) {
    const Outline& tree = stage.outlines[t];
    const Masses& masses = *stage.items[t];
    if (rows.rows >= kLeastClassRows) {
      by_blocks.add(tree, masses, scorer.add_marginal(tree, masses, columns, out), deviations,
                    first);
      continue;
    }
    for (std::size_t i = 0; i < rows.rows; ++i) {
      const Pattern* patterns =
          scorer.add_alone(tree, masses, &p.known_scores(tree), &rows(i, 0), &out(i, 0));
      by_blocks.add_alone(tree, masses, p.known_deviations(tree), patterns, deviations, first + i);
    }
  }
}

// Large trees are walked with each block's references in turn.
void add_large_by_blocks(const Prepared& p, ConstMatrix rows, Matrix out,
                         DeviationMatrix deviations, const Execution& execution) {
  const std::size_t size = out.size();
  std::vector<double> weights(p.prior.size()), sums(Blocks::kCount * size);
  for (std::size_t b = 0; b < Blocks::kCount; ++b) {
    for (std::size_t l = 0; l < weights.size(); ++l) {
      weights[l] = p.blocks->block_of(l) == b ? p.prior[l] : 0;
    }
    add_large(
        p, rows, [&](std::size_t) { return weights.data(); }, nullptr,
        {&sums[b * size], out.rows, out.columns}, execution);
  }
  for (std::size_t i = 0; i < size; ++i) {
    double total = 0;
    for (std::size_t b = 0; b < Blocks::kCount; ++b) total += sums[b * size + i];
    out.data[i] += total;
    for (std::size_t b = 0; b < Deviations::kLanes; ++b) {
      const double deviation = sums[b * size + i] - p.blocks->weight_of(b) * total;
      deviations(i % out.columns, i / out.columns).at[b] +=
          static_cast<float>(deviation / p.blocks->unit());
    }
  }
}

// One stage's share for as many rows of `weights` as there are lanes, or fewer.
void add_in_lanes(PatternScorer& scorer, const Stage<Classes>& stage, const LaneRows& rows,
                  ConstMatrix weights, const InteractionLayout* layout, Matrix out) {
  std::vector<RowLanes> lane_weights(weights.columns), sums(layout ? 0 : out.columns);
  for (std::size_t i = 0; i < weights.rows; ++i) {
    for (std::size_t l = 0; l < weights.columns; ++l) lane_weights[l].at[i] = weights(i, l);
  }
  for (std::size_t t = 0; t < stage.outlines.size(); ++t) {
    const Outline& tree = stage.outlines[t];
    if (layout) {
      scorer.add_weighted_interactions(tree, *stage.items[t], rows, lane_weights.data(), *layout,
                                       out);
    } else {
      scorer.add_weighted(tree, *stage.items[t], rows, lane_weights.data(), sums.data());
    }
  }
  for (std::size_t i = 0; i < weights.rows; ++i) {
    for (std::size_t j = 0; j < sums.size(); ++j) out(i, j) += sums[j].at[i];
  }
}

}  // namespace

void add_marginal(const Prepared& p, ConstMatrix rows, const InteractionLayout* layout, Matrix out,
                  const Execution& execution) {
  p.with_masses(false, execution, [&](const Stage<Masses>& stage) {
    in_chunks(
        rows, out, (layout ? 120 : 30) * stage.nodes, execution,
        [&](std::size_t, ConstMatrix some, Matrix own) { add_chunk(p, stage, some, layout, own); });
  });
  add_large(p, rows, [&](std::size_t) { return p.prior.data(); }, layout, out, execution);
}

void add_with_deviations(const Prepared& p, ConstMatrix rows, Matrix out,
                         DeviationMatrix deviations, const Execution& execution) {
  p.with_masses(true, execution, [&](const Stage<Masses>& stage) {
    in_chunks(rows, out, 60 * stage.nodes, execution,
              [&](std::size_t first, ConstMatrix some, Matrix own) {
                add_chunk(p, stage, some, own, deviations, first);
              });
  });
  if (!p.large.empty()) add_large_by_blocks(p, rows, out, deviations, execution);
}

void add_weighted(const Prepared& p, ConstMatrix rows, ConstMatrix weights,
                  const InteractionLayout* layout, Matrix out, const Execution& execution) {
  const std::size_t variants = weights.rows / rows.rows, runs = divide_up(weights.rows, kRowLanes);
  const double node_nanos = (layout ? 1000 : 100) + static_cast<double>(weights.columns) / 20;
  p.with_classes(execution, [&](const Stage<Classes>& stage) {
    parallel_for(execution, runs, stage.nodes * node_nanos, [&](auto begin, auto end) {
      PatternScorer scorer(p.game, p.references);
      for (std::size_t first = begin * kRowLanes; first < end * kRowLanes; first += kRowLanes) {
        const std::size_t used = std::min(kRowLanes, weights.rows - first);
        LaneRows lane_rows;
        lane_rows.fill(rows.data);
        for (std::size_t i = 0; i < used; ++i) lane_rows[i] = &rows((first + i) / variants, 0);
        add_in_lanes(scorer, stage, lane_rows, slice(weights, first, used), layout,
                     slice(out, first, used));
      }
    });
  });
  add_large(p, rows, [&](std::size_t i) { return &weights(i, 0); }, layout, out, execution);
}

std::vector<Masses> masses_under(const Prepared& p, std::span<const double> weights,
                                 const Execution& execution) {
  std::vector<Masses> masses(p.small.size());
  p.with_classes(execution, [&](const Stage<Classes>& stage) {
    Masses* out = &masses[static_cast<std::size_t>(stage.outlines.data() - p.small.data())];
    const double nanos = 3 * static_cast<double>(weights.size());
    parallel_for(execution, stage.outlines.size(), nanos, [&](std::size_t begin, std::size_t end) {
      PatternScorer scorer(p.game, p.references);
      for (std::size_t t = begin; t < end; ++t) {
        out[t] = scorer.masses(stage.outlines[t], *stage.items[t], weights.data());
        out[t].patterns.resize(out[t].patterns.size() + kPatternsAtOnce);
      }
    });
  });
  return masses;
}

void add_reweighted(const Prepared& p, std::span<const Masses> masses, ConstMatrix rows, Matrix out,
                    const Execution& execution) {
  in_chunks(rows, out, 30 * p.small_nodes, execution,
            [&](std::size_t, ConstMatrix some, Matrix own) {
              const Columns columns(some);
              PatternScorer scorer(p.game, p.references);
              for (std::size_t t = 0; t < masses.size(); ++t) {
                if (some.rows >= kLeastClassRows) {
                  scorer.add_marginal(p.small[t], masses[t], columns, own);
                  continue;
                }
                // Remembering scores, for each of the many weightings, gained too little.
                for (std::size_t i = 0; i < some.rows; ++i)
                  scorer.add_alone(p.small[t], masses[t], nullptr, &some(i, 0), &own(i, 0));
              }
            });
}

void add_pairs(const Prepared& p, ConstMatrix rows, Matrix out, const Execution& execution) {
  const std::size_t count = p.prior.size();
  p.with_classes(execution, [&](const Stage<Classes>& stage) {
    const double nanos = stage.nodes * (100 + static_cast<double>(count) / 8);
    parallel_for(execution, rows.rows, nanos, [&](std::size_t begin, std::size_t end) {
      PatternScorer scorer(p.game, p.references);
      for (std::size_t i = begin; i < end; ++i) {
        for (std::size_t t = 0; t < stage.outlines.size(); ++t) {
          scorer.add_single(stage.outlines[t], *stage.items[t], &rows(i, 0),
                            slice(out, i * count, count));
        }
      }
    });
  });
  for (const std::size_t tree : p.large) {
    const double nanos = 2 * p.walk_nanos / static_cast<double>(p.large.size());
    parallel_for(execution, rows.rows, nanos, [&](std::size_t begin, std::size_t end) {
      Walker walker(p.game, p.references);
      for (std::size_t i = begin; i < end; ++i) {
        walker.add_single(tree, &rows(i, 0), &out(i * count, 0));
      }
    });
  }
}

}  // namespace nearshap::trees
