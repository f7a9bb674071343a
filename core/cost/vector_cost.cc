// The search bounds these expressions over ranges of tile sizes, and a product such as tiles * tile
// has useless bounds. So a core's share of some axes is written as max(that product, an even
// share), which is the same number with a tight lower bound. The search also runs them many times,
// so like terms are collected first.
#include "core/cost/vector_cost.h"

#include <algorithm>
#include <cmath>
#include <deque>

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

Expr ProductOf(absl::Span<const TiledAxis> axes, Expr TiledAxis::* member) {
  Expr product = 1;
  for (const TiledAxis& axis : axes) product *= axis.*member;
  return product;
}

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

// A number of things in one tile, and over all of the busiest core's tiles. Those are all full.
struct Amount {
  Expr in_tile;
  Expr on_core;
  int64_t scale = 1;  // Of both.
};

class Shares {
 public:
  explicit Shares(const NestWork& work)
      : work_(work),
        items_(CeilDiv(ProductOf(work.dealt, &TiledAxis::tiles) * work.parts, work.cores)),
        trips_(CeilDiv(ProductOf(work.looped, &TiledAxis::tiles), work.parts)) {}

  // The elements of a tile along `axes`, for a step that runs at `pace`.
  const Amount& Of(Pace pace, const TiledAxes& axes) {
    for (const Known& known : known_) {
      if (known.pace == pace && known.axes == axes) return known.amount;
    }
    known_.push_back({pace, axes, Compute(pace, axes)});
    return known_.back().amount;
  }

 private:
  struct Known {
    Pace pace;
    TiledAxes axes;
    Amount amount;
  };

  struct Cover {
    Expr tile = 1;
    Expr all = 1;  // At most what all of the loops' tiles hold.
  };

  static Cover CoverOf(const TiledAxes& loops, const TiledAxes& axes) {
    Cover cover;
    for (const TiledAxis& loop : loops) {
      const auto* axis = std::ranges::find(axes, loop.id, &TiledAxis::id);
      if (axis != axes.end()) cover.tile *= axis->tile;
      cover.all *= axis != axes.end() ? axis->extent : loop.tiles;
    }
    return cover;
  }

  Amount Compute(Pace pace, const TiledAxes& axes) const {
    const Cover dealt = CoverOf(work_.dealt, axes);
    const Cover looped = CoverOf(work_.looped, axes);
    Expr whole = 1;
    for (const TiledAxis& axis : axes) {
      if (std::ranges::count(work_.dealt, axis.id, &TiledAxis::id) +
              std::ranges::count(work_.looped, axis.id, &TiledAxis::id) ==
          0)
        whole *= axis.tile;
    }
    Amount amount{dealt.tile * looped.tile, items_ * dealt.tile};
    if (pace == Pace::kReused) {
      const Expr runs =
          work_.reuse_period ? CeilDiv(Max(items_ - 1, 0), Max(*work_.reuse_period, 1)) + 1 : 1;
      amount.on_core = Min(items_, runs) * dealt.tile;
    } else if (!dealt.tile.Is(1)) {
      amount.on_core = Max(amount.on_core, dealt.all * work_.parts / work_.cores);
    }
    if (pace == Pace::kPass) {
      amount.on_core *=
          looped.tile.Is(1) ? trips_ : Max(trips_ * looped.tile, looped.all / work_.parts);
      if (!work_.parts.Is(1))
        amount.on_core = Max(amount.on_core, dealt.all * looped.all / work_.cores);
    }
    if (const auto scale = whole.constant()) return {amount.in_tile, amount.on_core, *scale};
    return {amount.in_tile * whole, amount.on_core * whole};
  }

  const NestWork& work_;
  Expr items_;
  Expr trips_;
  std::deque<Known> known_;
};

// One pipe's work on the busiest core, in units of which it does a fixed number in a cycle.
class Pipe {
 public:
  struct Cycles {
    Expr overlapping;
    Expr serial;
    Expr one_tile;
  };

  // Each thing in `amount` takes `count` times `units`.
  void Add(Pace pace, const Amount& amount, const Expr& count, int64_t units) {
    const auto scale = count.constant()
                           ? Apply(ExprOp::kMul, *count.constant() * units, amount.scale)
                           : std::nullopt;
    const Expr factor = scale ? 1 : count * amount.scale;
    (pace == Pace::kReused ? serial_ : overlapping_)
        .Add(amount.on_core * factor, scale.value_or(units));
    if (pace != Pace::kReused) one_tile_.Add(amount.in_tile * factor, scale.value_or(units));
  }

  Cycles Total(int64_t units_per_cycle) const {
    return {overlapping_.Total() / units_per_cycle, serial_.Total() / units_per_cycle,
            one_tile_.Total() / units_per_cycle};
  }

 private:
  LinearSum overlapping_;
  LinearSum serial_;
  LinearSum one_tile_;
};

struct CopyTotals {
  // Loads and stores share the core's one path to memory. Each is summed alone only to be reported.
  Pipe both;
  Pipe loads;
  Pipe stores;
  LinearSum gm_bytes;
};

void AddCopy(const Machine& machine, const CopyWork& copy, Shares& shares, CopyTotals& totals) {
  TiledAxes axes = copy.loops;
  const Amount calls = shares.Of(copy.pace, axes);
  Amount runs = calls;
  Expr tensor_runs =
      ProductOf(copy.run, &TiledAxis::tiles) * ProductOf(copy.loops, &TiledAxis::extent);
  if (copy.rows) {
    axes.push_back(*copy.rows);
    const Amount rows = shares.Of(copy.pace, axes);
    const auto unless_adjoining = [&](Expr Amount::* member) {
      return Select(copy.rows_adjoin, calls.*member * calls.scale, rows.*member * rows.scale);
    };
    runs = {unless_adjoining(&Amount::in_tile), unless_adjoining(&Amount::on_core)};
    tensor_runs *= Select(copy.rows_adjoin, copy.rows->tiles, copy.rows->extent);
  }
  axes.insert(axes.end(), copy.run.begin(), copy.run.end());
  const Expr lost_bytes = copy.wasted_bytes + machine.run_overhead_bytes;
  for (Pipe* pipe : {&totals.both, copy.is_store ? &totals.stores : &totals.loads}) {
    pipe->Add(copy.pace, shares.Of(copy.pace, axes), 1, copy.element_bytes);
    pipe->Add(copy.pace, runs, lost_bytes, 1);
    pipe->Add(copy.pace, calls, 1, machine.copy_call_cycles * machine.core_bytes_per_cycle);
  }
  totals.gm_bytes.Add(ProductOf(axes, &TiledAxis::extent) * copy.times_from_gm, copy.element_bytes);
  totals.gm_bytes.Add(tensor_runs * lost_bytes * copy.times_from_gm, 1);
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
  Shares shares(work);
  CopyTotals copies;
  for (const CopyWork& copy : work.copies) AddCopy(machine, copy, shares, copies);
  Pipe vector_pipe;
  for (const VectorWork& call : work.calls)
    vector_pipe.Add(call.pace, shares.Of(call.pace, call.axes), call.count, Ticks(call.cycles));
  LinearSum latencies;
  latencies.Add(shares.Of(Pace::kItem, {}).on_core, work.item_waits * machine.tile_latency_cycles);
  latencies.Add(shares.Of(Pace::kPass, {}).on_core, work.pass_waits * machine.tile_latency_cycles);
  const Pipe::Cycles copy = copies.both.Total(machine.core_bytes_per_cycle);
  const Pipe::Cycles vector = vector_pipe.Total(kTicksPerCycle);

  // With two copies the pipes run side by side, but for the shorter one's work on one tile.
  const Expr doubled = Less(1, work.buffer_copies);
  const Expr idle_alone = vector.overlapping + latencies.Total();
  const Expr side_by_side = Max(copy.overlapping, vector.overlapping) +
                            Min(copy.one_tile, vector.one_tile) + machine.tile_latency_cycles;
  const Expr core =
      copy.serial + vector.serial + Select(doubled, side_by_side, copy.overlapping + idle_alone);
  const Expr memory = CeilDiv(copies.gm_bytes.Total(), machine.gm_bytes_per_cycle);
  const Expr shared =
      memory +
      Select(doubled, vector.one_tile + machine.tile_latency_cycles, idle_alone) / kIdleShare;
  const Pipe::Cycles load = copies.loads.Total(machine.core_bytes_per_cycle);
  return {.memory = memory,
          .load = load.overlapping + load.serial,
          .vector = vector.overlapping + vector.serial,
          .store = copies.stores.Total(machine.core_bytes_per_cycle).overlapping,
          .total = Max(core, shared) + Min(core, shared) / kContentionShare};
}

Expr LaunchCycles(const Machine& machine, const Expr& cores, int64_t stages) {
  // No timing of a barrier is published, so it is priced as the fixed part of a launch.
  return cores * machine.launch_cycles_per_core + machine.launch_cycles * stages;
}

}  // namespace tilesmith
