// The ways to split a stack of two tensors among cores that the PackV2 kernel can follow.
#pragma once

#include <cstdint>
#include <vector>

namespace tilesmith {

// Key 1's tables have this many entries.
inline constexpr int64_t kPackTableCores = 8;
// Key 0 moves 4-byte words, in whole 32 B blocks.
inline constexpr int64_t kPackWordBytes = 4;
inline constexpr int64_t kPackBlockWords = 8;

// Key 0. The first `big_cores` take `big_words` each and the others `small_words`. A share is one
// tile or a whole number of them, since the kernel reads a short last tile from the wrong place.
struct WordSplit {
  int64_t tile_words = 0;
  int64_t cores = 0;
  int64_t big_cores = 0;
  int64_t big_words = 0;
  int64_t small_words = 0;
};

// Splits of `words`, in tiles of at most `max_tile_words`, among at most `cores`. Both counts of
// words are positive multiples of kPackBlockWords.
std::vector<WordSplit> SplitWords(int64_t words, int64_t max_tile_words, int64_t cores);

// Key 1's view of the output, as `count` rows.
struct PackRows {
  int64_t count = 0;
  int64_t width = 0;  // Elements of one copy.
  // Each row is `width` of x, then as many of y. Otherwise `run` rows of x and of y alternate.
  bool paired = true;
  int64_t run = 1;

  // How many rows of each input lie before output row `row`.
  int64_t XBefore(int64_t row) const;
  int64_t YBefore(int64_t row) const { return paired ? row : row - XBefore(row); }
};

// Key 1. The first `big_cores` take `big_rows` each and the others `small_rows`. The kernel places
// the others as if they took big_rows - 1, so only a lone one can take another number.
struct RowSplit {
  PackRows rows;
  int64_t cores = 0;
  int64_t big_cores = 0;
  int64_t big_rows = 0;
  int64_t small_rows = 0;

  // The first row of `core`; past the last core, the number of rows.
  int64_t Start(int64_t core) const;
};

// Appends the splits of `rows` among exactly `cores` in which none of the kernel's 32-bit offsets
// wraps.
void SplitRows(const PackRows& rows, int64_t cores, std::vector<RowSplit>& splits);

}  // namespace tilesmith
