// The search bounds these expressions over ranges of tile sizes, and a product such as tiles * tile
// has useless bounds. So the busiest core's work is written as max(that product, an even share),
// which is the same number with a tight lower bound.
#include "core/cost/vector_cost.h"

#include <cmath>

namespace tilesmith {
namespace {

// Device memory moves in pieces of at least this size, and DMA in blocks of this one.
constexpr int64_t kPieceBytes = 128;
constexpr int64_t kBlockBytes = 32;
// Cores queue for memory even below its limit, so a share of the shorter time shows in the longer.
constexpr int64_t kContentionShare = 16;
// While one core waits or computes, the others take up only about half of the bandwidth it leaves.
constexpr int64_t kIdleShare = 2;

struct PipeSum {
  Expr overlapping;
  Expr serial;
  Expr one_tile;

  void Add(const Repeats& repeats, const Expr& total, const Expr& tile) {
    (repeats.overlaps ? overlapping : serial) += total;
    if (repeats.overlaps) one_tile += tile;
  }
};

Expr OnBusiestCore(const Expr& per_tile, const Expr& per_tensor, const Repeats& repeats,
                   const Expr& cores) {
  const Expr exact = repeats.on_busiest_core * per_tile;
  return per_tile.constant() || !repeats.overlaps
             ? exact
             : Max(exact, per_tensor * repeats.over_each_element / cores);
}

// Adds the copy to its core's pipe, and returns the bytes of bandwidth that it takes.
Expr AddCopy(const Machine& machine, const CopyWork& copy, const Expr& cores, PipeSum& pipe) {
  Expr calls = 1;
  Expr tensor_runs = 1;
  Expr tile_elements = 1;
  Expr tensor_elements = 1;
  for (const TiledAxis& axis : copy.loops) {
    calls *= axis.tile;
    tensor_runs *= axis.extent;
    tensor_elements *= axis.extent;
  }
  Expr tile_runs = calls;
  if (copy.rows) {
    tile_runs *= Select(copy.rows_adjoin, 1, copy.rows->tile);
    tensor_runs *= Select(copy.rows_adjoin, copy.rows->tiles, copy.rows->extent);
    tile_elements = copy.rows->tile;
    tensor_elements *= copy.rows->extent;
  }
  for (const TiledAxis& axis : copy.run) {
    tensor_runs *= axis.tiles;
    tile_elements *= axis.tile;
    tensor_elements *= axis.extent;
  }
  const Expr run_bytes = (copy.wasted_bytes + machine.run_overhead_bytes) * copy.count;
  const Expr tile_bytes =
      calls * tile_elements * (copy.element_bytes * copy.count) + tile_runs * run_bytes;
  const Expr tensor_bytes =
      tensor_elements * (copy.element_bytes * copy.count) + tensor_runs * run_bytes;
  const Expr issue = calls * (machine.copy_call_cycles * copy.count);
  const Expr core_bytes = OnBusiestCore(tile_bytes, tensor_bytes, copy.repeats, cores);
  pipe.Add(copy.repeats,
           core_bytes / machine.core_bytes_per_cycle + copy.repeats.on_busiest_core * issue,
           tile_bytes / machine.core_bytes_per_cycle + issue);
  return tensor_bytes * copy.times_from_gm;
}

}  // namespace

Expr WastedBytes(const Machine& machine, absl::Span<const Expr> offsets) {
  Expr past_piece;
  Expr past_block;
  for (const Expr& offset : offsets) {
    past_piece += offset % kPieceBytes;
    past_block += offset % kBlockBytes;
  }
  return Select(past_block, machine.line_bytes, Select(past_piece, kPieceBytes / 2, 0));
}

Expr WastedBytesBetweenTiles(const Machine& machine, const Expr& tile_bytes) {
  return Select(Less(tile_bytes, kBlockBytes), machine.line_bytes,
                Less(tile_bytes, kPieceBytes) * (kPieceBytes / 2));
}

Expr VectorCycles(const Expr& elements, double cycles_per_element) {
  constexpr int64_t kScale = 4096;
  return elements * std::llround(cycles_per_element * kScale) / kScale;
}

NestTime TimeOf(const Machine& machine, const NestWork& work) {
  PipeSum load;
  PipeSum store;
  PipeSum vector;
  Expr gm_bytes;
  for (const CopyWork& copy : work.copies)
    gm_bytes += AddCopy(machine, copy, work.cores, copy.is_store ? store : load);
  for (const VectorWork& call : work.calls) {
    const Expr elements =
        OnBusiestCore(call.tile_elements, call.total_elements, call.repeats, work.cores);
    const bool per_element = call.cycles_per_element > 0;
    vector.Add(call.repeats,
               (per_element ? VectorCycles(elements, call.cycles_per_element) : 0) +
                   (call.head_cycles > 0 ? call.repeats.on_busiest_core * call.head_cycles : 0),
               (per_element ? VectorCycles(call.tile_elements, call.cycles_per_element) : 0) +
                   call.head_cycles);
  }

  // With two copies the pipes run side by side, once the first tile has gone through the other two.
  const Expr doubled = Less(1, work.buffer_copies);
  const Expr fill =
      Min(load.one_tile + Min(store.one_tile, vector.one_tile), store.one_tile + vector.one_tile);
  const Expr idle_alone =
      vector.overlapping + work.tiles_on_busiest_core * machine.tile_latency_cycles;
  const Expr core = load.serial + vector.serial +
                    Select(doubled,
                           Max(Max(load.overlapping, store.overlapping), vector.overlapping) +
                               fill + machine.tile_latency_cycles,
                           load.overlapping + store.overlapping + idle_alone);
  const Expr memory = CeilDiv(gm_bytes, machine.gm_bytes_per_cycle);
  const Expr shared =
      memory +
      Select(doubled, vector.one_tile + machine.tile_latency_cycles, idle_alone) / kIdleShare;
  return {.memory = memory,
          .load = load.overlapping + load.serial,
          .vector = vector.overlapping + vector.serial,
          .store = store.overlapping,
          .total = Max(core, shared) + Min(core, shared) / kContentionShare};
}

Expr LaunchCycles(const Machine& machine, const Expr& cores, int64_t stages) {
  // No timing of a barrier is published, so it is priced as the fixed part of a launch.
  return cores * machine.launch_cycles_per_core + machine.launch_cycles * stages;
}

}  // namespace tilesmith
