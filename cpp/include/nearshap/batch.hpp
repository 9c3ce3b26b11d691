#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "nearshap/execution.hpp"
#include "nearshap/matrix.hpp"

namespace nearshap {

// Up to 64 model rows that mix one explained row with one reference.
struct Strip {
  std::uint32_t row;
  std::uint32_t reference;
  std::size_t first;  // the position of its first model row in the plan
  std::uint32_t count;
};

// Model rows, described without their cells. Bit c of a strip's plane for player p is set if the
// strip's c-th model row takes that player from the explained row, and not from the reference.
struct Plan {
  std::size_t players = 0;
  std::size_t rows = 0;
  std::vector<Strip> strips;
  std::vector<std::uint64_t> planes;  // strips x players
};

// The model rows [begin, end) of a plan, which must outlive it.
class Batch {
 public:
  Batch(const Plan& plan, std::size_t begin, std::size_t end);

  std::size_t size() const { return end_ - begin_; }
  std::size_t players() const { return plan_->players; }

  // The explained row behind one of the batch's model rows.
  std::size_t explained_row(std::size_t position) const;

  // Throws unless tables with these sizes hold every row and player that the batch refers to.
  void check(std::size_t rows, std::size_t references,
             std::span<const std::uint32_t> column_players) const;

  // Writes the model rows. Cells are moved, never read, so any type of 1, 2, 4 or 8 bytes will do.
  template <class T>
  void write(MatrixView<const T> rows, MatrixView<const T> references,
             std::span<const std::uint32_t> column_players, MatrixView<T> out,
             const Execution& execution = {}) const {
    const auto bytes = [](auto view) {
      return MatrixView<const std::byte>{reinterpret_cast<const std::byte*>(view.data), view.rows,
                                         view.columns * sizeof(T)};
    };
    write_bytes(bytes(rows), bytes(references), column_players,
                {reinterpret_cast<std::byte*>(out.data), out.rows, out.columns * sizeof(T)},
                execution);
  }

  // The same for a type known only at run time; the views' columns count bytes.
  void write_bytes(MatrixView<const std::byte> rows, MatrixView<const std::byte> references,
                   std::span<const std::uint32_t> column_players, MatrixView<std::byte> out,
                   const Execution& execution) const;

  // Says where each cell comes from: `out` is players x size(), and holds row numbers in the table
  // made of the `references` background rows followed by the explained rows.
  void sources(std::size_t references, MatrixView<std::int64_t> out) const;

  // Calls visit(strip, planes, skip, count, position) for each strip that meets the model rows
  // [begin, end) of the batch: `count` rows, from bit `skip` on, that go to `position` onwards.
  template <class Visit>
  void for_each_strip(std::size_t begin, std::size_t end, Visit&& visit) const {
    for (std::size_t at = begin_ + begin, s = strip_at(at); at < begin_ + end; ++s) {
      const Strip& strip = plan_->strips[s];
      const std::size_t count = std::min(strip.first + strip.count, begin_ + end) - at;
      visit(strip, plan_->planes.data() + s * players(), at - strip.first, count, at - begin_);
      at += count;
    }
  }

 private:
  std::size_t strip_at(std::size_t position) const;

  const Plan* plan_;
  std::size_t begin_, end_;
};

}  // namespace nearshap
