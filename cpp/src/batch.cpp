#include "nearshap/batch.hpp"

#include <cstring>
#include <type_traits>

#include "parallel.hpp"
#include "require.hpp"
#include "simd.hpp"

namespace nearshap {
namespace {

#if defined(__GNUC__)
constexpr std::size_t kBlockBytes = 32;
#else
constexpr std::size_t kBlockBytes = 1;
#endif
constexpr std::size_t kTileBlocks = 128;

// Where one strip's rows come from and go to. Sizes count cells.
struct Blend {
  const std::byte* row;
  const std::byte* reference;
  const std::uint64_t* planes;
  const std::uint32_t* column_players;
  std::size_t columns, skip, count;
  std::byte* out;
};

// Neighbouring cells that one instruction handles, where the compiler has vector types.
template <class Word, std::size_t Lanes>
struct Block {
#if defined(__GNUC__)
  typedef Word Cells __attribute__((vector_size(Lanes * sizeof(Word))));
#else
  using Cells = Word;
#endif
  Cells base, change, planes;
};

template <class Word, std::size_t Lanes>
NEARSHAP_INLINE void write(const Block<Word, Lanes>& block, std::size_t bit, std::byte* out) {
  const typename Block<Word, Lanes>::Cells cells =
      block.base ^ (block.change & (0 - ((block.planes >> bit) & 1)));
  std::memcpy(out, &cells, sizeof cells);
}

// Writes the columns [first, last), at least a block of them, of as many rows as a word has bits.
// Row follows row, so that memory is written in order; the last block may overlap the one before.
template <class Word, std::size_t Lanes>
NEARSHAP_INLINE void blend_tile(const Blend& job, std::size_t first, std::size_t last,
                                std::size_t done) {
  constexpr std::size_t kBytes = Lanes * sizeof(Word);
  Block<Word, Lanes> blocks[kTileBlocks];
  const std::size_t whole = (last - first - 1) / Lanes, stride = job.columns * sizeof(Word);
  for (std::size_t b = 0; b <= whole; ++b) {
    const std::size_t column = std::min(first + b * Lanes, last - Lanes);
    Word planes[Lanes];
    for (std::size_t j = 0; j < Lanes; ++j) {
      planes[j] =
          static_cast<Word>(job.planes[job.column_players[column + j]] >> (job.skip + done));
    }
    std::memcpy(&blocks[b].planes, planes, kBytes);
    std::memcpy(&blocks[b].base, job.reference + column * sizeof(Word), kBytes);
    std::memcpy(&blocks[b].change, job.row + column * sizeof(Word), kBytes);
    blocks[b].change ^= blocks[b].base;
  }
  std::byte* out = job.out + done * stride + first * sizeof(Word);
  const std::size_t count = std::min(8 * sizeof(Word), job.count - done);
  for (std::size_t c = 0; c < count; ++c, out += stride) {
    for (std::size_t b = 0; b < whole; ++b) write(blocks[b], c, out + b * kBytes);
    write(blocks[whole], c, out + (last - first - Lanes) * sizeof(Word));
  }
}

template <class Word, std::size_t Lanes = std::max<std::size_t>(1, kBlockBytes / sizeof(Word))>
NEARSHAP_INLINE void blend_columns(const Blend& job) {
  if constexpr (Lanes > 1) {
    if (job.columns < Lanes) return blend_columns<Word, Lanes / 2>(job);
  }
  for (std::size_t done = 0; done < job.count; done += 8 * sizeof(Word)) {
    for (std::size_t first = 0; first < job.columns; first += kTileBlocks * Lanes) {
      const std::size_t last = std::min(first + kTileBlocks * Lanes, job.columns);
      blend_tile<Word, Lanes>(job, std::min(first, last - Lanes), last, done);
    }
  }
}

NEARSHAP_WIDE void blend(const Blend& job, std::size_t cell_bytes) {
  switch (cell_bytes) {
    case 8:
      return blend_columns<std::uint64_t>(job);
    case 4:
      return blend_columns<std::uint32_t>(job);
    case 2:
      return blend_columns<std::uint16_t>(job);
    default:
      return blend_columns<std::uint8_t>(job);
  }
}

}  // namespace

Batch::Batch(const Plan& plan, std::size_t begin, std::size_t end)
    : plan_(&plan), begin_(begin), end_(end) {
  require(begin <= end && end <= plan.rows, "the batch lies outside its plan");
}

std::size_t Batch::strip_at(std::size_t position) const {
  const auto after = std::ranges::upper_bound(plan_->strips, position, {}, &Strip::first);
  return static_cast<std::size_t>(after - plan_->strips.begin()) - 1;
}

std::size_t Batch::explained_row(std::size_t position) const {
  require(position < size(), "no such row in the batch");
  return plan_->strips[strip_at(begin_ + position)].row;
}

void Batch::check(std::size_t rows, std::size_t references,
                  std::span<const std::uint32_t> column_players) const {
  for (const auto player : column_players) require(player < players(), "no such player");
  for_each_strip(0, size(), [&](const Strip& strip, auto...) {
    require(strip.row < rows && strip.reference < references, "the tables do not fit the batch");
  });
}

void Batch::write_bytes(MatrixView<const std::byte> rows, MatrixView<const std::byte> references,
                        std::span<const std::uint32_t> column_players, MatrixView<std::byte> out,
                        const Execution& execution) const {
  const std::size_t columns = column_players.size();
  const std::size_t cell_bytes = columns > 0 ? out.columns / columns : 0;
  require(std::has_single_bit(cell_bytes) && cell_bytes <= 8 && cell_bytes * columns == out.columns,
          "cells must have 1, 2, 4 or 8 bytes");
  require(rows.columns == out.columns && references.columns == out.columns && out.rows == size(),
          "the tables do not fit the batch");
  check(rows.rows, references.rows, column_players);
  const double nanos = 2 + static_cast<double>(out.columns) / 24;
  parallel_for(execution, size(), nanos, [&](std::size_t begin, std::size_t end) {
    for_each_strip(
        begin, end,
        [&](const Strip& strip, const std::uint64_t* planes, std::size_t skip, std::size_t count,
            std::size_t position) {
          blend({rows.row(strip.row).data(), references.row(strip.reference).data(), planes,
                 column_players.data(), columns, skip, count, out.row(position).data()},
                cell_bytes);
        });
  });
}

void Batch::sources(std::size_t references, MatrixView<std::int64_t> out) const {
  require(out.rows == players() && out.columns == size(), "the sources do not fit the batch");
  for_each_strip(0, size(),
                 [&](const Strip& strip, const std::uint64_t* planes, std::size_t skip,
                     std::size_t count, std::size_t position) {
                   const std::int64_t choice[] = {
                       strip.reference, static_cast<std::int64_t>(references + strip.row)};
                   for (std::size_t p = 0; p < players(); ++p) {
                     std::int64_t* cells = &out(p, position);
                     const std::uint64_t plane = planes[p] >> skip;
                     for (std::size_t c = 0; c < count; ++c) cells[c] = choice[(plane >> c) & 1];
                   }
                 });
}

}  // namespace nearshap
