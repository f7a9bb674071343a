#include "core/ops/pack_v2_splits.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "core/ops/divisors.h"

namespace tilesmith {
namespace {

// Key 1's loop counters and tables are int32, and its element offsets are uint32.
constexpr int64_t kMaxCount = std::numeric_limits<int32_t>::max();
constexpr int64_t kMaxOffset = std::numeric_limits<uint32_t>::max();

int64_t Shares(int64_t whole, int64_t share) { return (whole - 1) / share + 1; }

// Whole units, as evenly as they go.
WordSplit SplitEvenly(int64_t words, int64_t unit_words, int64_t tile_words, int64_t cores) {
  const int64_t units = words / unit_words;
  cores = std::min(cores, units);
  const int64_t small_words = units / cores * unit_words;
  const int64_t big_cores = units % cores;
  return {tile_words, cores, big_cores, big_cores > 0 ? small_words + unit_words : 0, small_words};
}

// Equal numbers of whole tiles for all cores but the last, which takes one short tile. This keeps
// tiles large when `blocks` has no large divisor. About one tile size in `cores` will do.
std::optional<WordSplit> SplitWithRemainder(int64_t blocks, int64_t max_tile_blocks,
                                            int64_t cores) {
  const int64_t big_cores = cores - 1;
  for (int64_t tile = max_tile_blocks; tile > 0 && big_cores > 0;) {
    const int64_t loops = blocks / (big_cores * tile);
    const int64_t rest = blocks % (big_cores * tile);
    if (rest > 0 && rest <= tile) {
      return WordSplit{tile * kPackBlockWords, cores, big_cores, loops * tile * kPackBlockWords,
                       rest * kPackBlockWords};
    }
    tile = blocks / (big_cores * (loops + 1));
  }
  return std::nullopt;
}

bool Addressable(const RowSplit& split) {
  const PackRows& rows = split.rows;
  const int64_t longest = std::max(split.big_cores > 0 ? split.big_rows : 0, split.small_rows);
  const int64_t last_row = kMaxOffset / rows.width;
  if (longest > kMaxCount || (rows.paired ? 2 * longest : longest) - 1 > last_row) return false;
  if (rows.paired) return split.Start(split.cores - 1) <= std::min(last_row, kMaxCount);
  if (rows.count / 2 <= last_row) return true;
  for (int64_t core = 1; core < split.cores; ++core) {
    const int64_t start = split.Start(core);
    const int64_t x = rows.XBefore(start);
    const bool reads_x = x < rows.count / 2;
    if ((reads_x ? x : start - x) > last_row) return false;
  }
  return true;
}

}  // namespace

std::vector<WordSplit> SplitWords(int64_t words, int64_t max_tile_words, int64_t cores) {
  const int64_t blocks = words / kPackBlockWords;
  const int64_t max_tile_blocks = max_tile_words / kPackBlockWords;
  const int64_t share = Shares(blocks, cores);
  if (share <= max_tile_blocks) {
    return {SplitEvenly(words, kPackBlockWords, share * kPackBlockWords, cores)};
  }
  // The largest tile may leave some cores a whole tile more to do; a sixteenth of a share cannot
  // unbalance them by much.
  const Divisors divisors(blocks, max_tile_blocks);
  std::vector<WordSplit> splits;
  splits.reserve(3);
  for (const int64_t bound : {share, Shares(share, 16)}) {
    const int64_t tile_words = divisors.Largest(bound) * kPackBlockWords;
    if (!splits.empty() && splits.back().tile_words == tile_words) continue;
    splits.push_back(SplitEvenly(words, tile_words, tile_words, cores));
  }
  if (const auto split = SplitWithRemainder(blocks, max_tile_blocks, cores))
    splits.push_back(*split);
  return splits;
}

int64_t PackRows::XBefore(int64_t row) const {
  return paired ? row : row / (2 * run) * run + std::min(row % (2 * run), run);
}

int64_t RowSplit::Start(int64_t core) const {
  if (core >= cores) return rows.count;
  return core * big_rows - std::max<int64_t>(core - big_cores, 0);
}

void SplitRows(const PackRows& rows, int64_t cores, std::vector<RowSplit>& splits) {
  if (cores > rows.count || (!rows.paired && rows.count > kMaxCount)) return;
  const int64_t share = rows.count / cores;
  if (const RowSplit even{rows, cores, rows.count % cores, share + 1, share}; Addressable(even)) {
    splits.push_back(even);
    return;
  }
  // A core can start only where its input offsets fit 32 bits: up to `head_end`, and in the last
  // run of y, where it reads no x, up to `tail_end`. So the cores crowd into those two stretches,
  // and the last one takes the rest.
  const int64_t last_row = std::min(kMaxOffset / rows.width, kMaxCount);
  const int64_t head_end =
      rows.paired ? last_row : last_row / rows.run * 2 * rows.run + last_row % rows.run;
  const int64_t tail_begin = rows.count - rows.run;
  const int64_t tail_end = head_end + rows.run;
  const int64_t big_cores = cores - 1;
  const int64_t fewest_in_head = rows.paired ? std::max<int64_t>(big_cores, 1) : 0;
  for (int64_t in_head = big_cores; big_cores > 0 && in_head >= fewest_in_head; --in_head) {
    int64_t big_rows = share + 1;
    if (in_head < big_cores) {
      big_rows = std::max(big_rows, Shares(tail_begin, in_head + 1));
      big_rows = std::min(big_rows, tail_end / big_cores);
    }
    if (in_head > 0) big_rows = std::min(big_rows, head_end / in_head);
    const RowSplit split{rows, cores, big_cores, big_rows, rows.count - big_cores * big_rows};
    if (split.big_rows > 0 && split.small_rows > 0 && Addressable(split)) {
      splits.push_back(split);
      return;
    }
  }
}

}  // namespace tilesmith
