#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "nearshap/batch.hpp"
#include "nearshap/execution.hpp"

namespace nearshap {

// Compressed sparse rows that somebody else owns, with ascending columns in each row.
struct SparseView {
  std::span<const std::byte> cells;
  std::span<const std::int32_t> columns;
  std::span<const std::int64_t> starts;  // one more than there are rows
};

// Writes a batch's model rows as compressed sparse rows, in time that grows with their entries and
// not with their columns. Cells are moved, never read. Its arguments must outlive it.
class SparseWriter {
 public:
  SparseWriter(const Batch& batch, SparseView rows, SparseView references, std::size_t cell_bytes,
               std::span<const std::uint32_t> column_players);

  // Fills the batch's size + 1 row starts. The last is the number of entries.
  void count(std::span<std::int64_t> starts, const Execution& execution = {}) const;

  // Fills the entries, given the starts from `count`.
  void write(std::span<const std::int64_t> starts, std::span<std::byte> cells,
             std::span<std::int32_t> columns, const Execution& execution = {}) const;

 private:
  template <class Visit>
  void for_each_pair(const Execution& execution, Visit&& visit) const;

  const Batch& batch_;
  SparseView rows_, references_;
  std::size_t cell_bytes_;
  std::span<const std::uint32_t> column_players_;
};

}  // namespace nearshap
