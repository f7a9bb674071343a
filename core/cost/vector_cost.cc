// The search bounds these expressions over ranges of tile sizes, and a product such as tiles * tile
// has useless bounds. So the busiest core's work is written as max(that product, an even share),
// which is the same number with a tight lower bound. It also runs them many times, so like terms
// are collected first.
#include "core/cost/vector_cost.h"

#include <algorithm>
#include <cmath>

namespace tilesmith {
namespace {

// Device memory moves in pieces of at least this size, and DMA in blocks of this one.
constexpr int64_t kPieceBytes = 128;
constexpr int64_t kDmaBlockBytes = 32;
// Cores queue for memory even below its limit, so a share of the shorter time shows in the longer.
constexpr int64_t kContentionShare = 16;
// While one core waits or computes, the others take up only about half of the bandwidth it leaves.
constexpr int64_t kIdleShare = 2;
// Vector time is summed in these fractions of a cycle.
constexpr int64_t kTicksPerCycle = 4096;

int64_t Ticks(double cycles) { return std::llround(cycles * kTicksPerCycle); }

// A sum of multiples of expressions.
class LinearSum {
 public:
  void Add(const Expr& term, int64_t times) {
    if (times == 0 || term.Is(0)) return;
    if (term.constant()) {
      constant_ += term * times;
    } else if (const auto like = std::ranges::find(terms_, term, &Term::first);
               like != terms_.end()) {
      like->second += times;
    } else {
      terms_.emplace_back(term, times);
    }
  }

  Expr Total() const {
    Expr total;
    for (const auto& [term, times] : terms_) total += term * times;
    return total + constant_;
  }

 private:
  using Term = std::pair<Expr, int64_t>;
  std::vector<Term> terms_;
  Expr constant_;
};

// One pipe's work on the busiest core, in units of which it does `units_per_cycle`.
class Pipe {
 public:
  Pipe(int64_t units_per_cycle, Expr cores)
      : units_per_cycle_(units_per_cycle), cores_(std::move(cores)) {}

  // Each time, a step does `per_tile` things, which come to at least `per_tensor` over a tensor.
  void Add(const Repeats& repeats, const Expr& per_tile, const Expr& per_tensor,
           int64_t units_each) {
    auto loop = std::ranges::find_if(loops_, [&](const Loop& each) {
      return each.trips == repeats.on_busiest_core && each.overlaps == repeats.overlaps;
    });
    if (loop == loops_.end())
      loop = loops_.insert(loop, {repeats.on_busiest_core, repeats.overlaps});
    if (const auto count = per_tile.constant()) return loop->fixed.Add(*count, units_each);
    loop->varying.Add(per_tile, units_each);
    if (!per_tensor.Is(0)) loop->all_cores.Add(per_tensor * repeats.over_each_element, units_each);
  }

  struct Cycles {
    Expr overlapping;
    Expr serial;
    Expr one_tile;
  };

  Cycles Total() const {
    Cycles units;
    for (const Loop& loop : loops_) {
      const Expr varying = loop.varying.Total();
      const Expr fixed = loop.fixed.Total();
      if (!loop.overlaps) {
        units.serial += loop.trips * (varying + fixed);
        continue;
      }
      units.one_tile += varying + fixed;
      if (!varying.Is(0))
        units.overlapping += Max(loop.trips * varying, loop.all_cores.Total() / cores_);
      if (!fixed.Is(0)) units.overlapping += loop.trips * fixed;
    }
    return {units.overlapping / units_per_cycle_, units.serial / units_per_cycle_,
            units.one_tile / units_per_cycle_};
  }

 private:
  struct Loop {
    Expr trips;
    bool overlaps;
    LinearSum fixed;
    LinearSum varying;
    LinearSum all_cores;
  };

  int64_t units_per_cycle_;
  Expr cores_;
  std::vector<Loop> loops_;
};

// What a copy moves, for one tile and over its tensor.
struct Traffic {
  Expr calls = 1;
  Expr tile_elements = 1;
  Expr tensor_elements = 1;
  Expr tile_lost_bytes;
  Expr tensor_lost_bytes;
};

Traffic TrafficOf(const Machine& machine, const CopyWork& copy) {
  Traffic traffic;
  Expr tensor_runs = 1;
  for (const TiledAxis& axis : copy.run) {
    tensor_runs *= axis.tiles;
    traffic.tile_elements *= axis.tile;
    traffic.tensor_elements *= axis.extent;
  }
  Expr tile_runs = 1;
  if (copy.rows) {
    tile_runs = Select(copy.rows_adjoin, 1, copy.rows->tile);
    tensor_runs *= Select(copy.rows_adjoin, copy.rows->tiles, copy.rows->extent);
    traffic.tile_elements = copy.rows->tile * traffic.tile_elements;
    traffic.tensor_elements *= copy.rows->extent;
  }
  for (const TiledAxis& axis : copy.loops) {
    traffic.calls *= axis.tile;
    tensor_runs *= axis.extent;
    traffic.tensor_elements *= axis.extent;
  }
  const Expr lost_bytes = copy.wasted_bytes + machine.run_overhead_bytes;
  traffic.tile_elements *= traffic.calls;
  traffic.tile_lost_bytes = tile_runs * traffic.calls * lost_bytes;
  traffic.tensor_lost_bytes = tensor_runs * lost_bytes;
  return traffic;
}

void AddCopy(const Machine& machine, const CopyWork& copy, const Traffic& traffic, Pipe& pipe) {
  pipe.Add(copy.repeats, traffic.tile_elements, traffic.tensor_elements,
           copy.element_bytes * copy.count);
  pipe.Add(copy.repeats, traffic.tile_lost_bytes, traffic.tensor_lost_bytes, copy.count);
  pipe.Add(copy.repeats, traffic.calls, 0,
           machine.copy_call_cycles * machine.core_bytes_per_cycle * copy.count);
}

}  // namespace

Expr WastedBytes(const Machine& machine, absl::Span<const Expr> offsets) {
  Expr past_piece;
  Expr past_block;
  for (const Expr& offset : offsets) {
    past_piece += offset % kPieceBytes;
    past_block += offset % kDmaBlockBytes;
  }
  return Select(past_block, machine.line_bytes, Select(past_piece, kPieceBytes / 2, 0));
}

Expr WastedBytesBetweenTiles(const Machine& machine, const Expr& tile, int64_t element_bytes) {
  return Select(Less(tile, kDmaBlockBytes / element_bytes), machine.line_bytes,
                Select(Less(tile, kPieceBytes / element_bytes), kPieceBytes / 2, 0));
}

Expr VectorCycles(const Expr& elements, double cycles_per_element) {
  return elements * Ticks(cycles_per_element) / kTicksPerCycle;
}

NestTime TimeOf(const Machine& machine, const NestWork& work) {
  // Loads and stores share the core's one path to memory. Each is summed alone only to be reported.
  Pipe copy_pipe(machine.core_bytes_per_cycle, work.cores);
  Pipe load_pipe = copy_pipe;
  Pipe store_pipe = copy_pipe;
  LinearSum gm_bytes;
  for (const CopyWork& copy : work.copies) {
    const Traffic traffic = TrafficOf(machine, copy);
    AddCopy(machine, copy, traffic, copy_pipe);
    AddCopy(machine, copy, traffic, copy.is_store ? store_pipe : load_pipe);
    gm_bytes.Add(traffic.tensor_elements * copy.times_from_gm, copy.element_bytes * copy.count);
    gm_bytes.Add(traffic.tensor_lost_bytes * copy.times_from_gm, copy.count);
  }
  Pipe vector_pipe(kTicksPerCycle, work.cores);
  for (const VectorWork& call : work.calls) {
    vector_pipe.Add(call.repeats, call.tile_elements, call.total_elements,
                    Ticks(call.cycles_per_element));
    vector_pipe.Add(call.repeats, 1, 0, call.head_cycles * kTicksPerCycle);
  }
  const Pipe::Cycles copy = copy_pipe.Total();
  const Pipe::Cycles vector = vector_pipe.Total();

  // With two copies the pipes run side by side, but for the shorter one's work on one tile.
  const Expr doubled = Less(1, work.buffer_copies);
  const Expr idle_alone =
      vector.overlapping + work.tiles_on_busiest_core * machine.tile_latency_cycles;
  const Expr side_by_side = Max(copy.overlapping, vector.overlapping) +
                            Min(copy.one_tile, vector.one_tile) + machine.tile_latency_cycles;
  const Expr core =
      copy.serial + vector.serial + Select(doubled, side_by_side, copy.overlapping + idle_alone);
  const Expr memory = CeilDiv(gm_bytes.Total(), machine.gm_bytes_per_cycle);
  const Expr shared =
      memory +
      Select(doubled, vector.one_tile + machine.tile_latency_cycles, idle_alone) / kIdleShare;
  const Pipe::Cycles load = load_pipe.Total();
  return {.memory = memory,
          .load = load.overlapping + load.serial,
          .vector = vector.overlapping + vector.serial,
          .store = store_pipe.Total().overlapping,
          .total = Max(core, shared) + Min(core, shared) / kContentionShare};
}

Expr LaunchCycles(const Machine& machine, const Expr& cores, int64_t stages) {
  // No timing of a barrier is published, so it is priced as the fixed part of a launch.
  return cores * machine.launch_cycles_per_core + machine.launch_cycles * stages;
}

}  // namespace tilesmith
