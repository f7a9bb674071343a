// The search bounds these expressions over ranges of tile sizes, and a product such as tiles * tile
// has useless bounds. So a core's share of some axes is written as max(that product, an even
// share), which is the same number with a tight lower bound. The search also runs them many times,
// so like terms are collected first.
#include "core/cost/vector_cost.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace tilesmith {
namespace {

// DMA moves in blocks of this size.
constexpr int64_t kDmaBlockBytes = 32;
// Cores queue for memory even below its limit, so a share of the shorter time shows in the longer.
constexpr int64_t kContentionShare = 16;
// While one core waits or computes, the others take up only about half of the bandwidth it leaves.
constexpr int64_t kIdleShare = 2;
// Vector time is summed in these fractions of a cycle.
constexpr int64_t kTicksPerCycle = 4096;

int64_t Ticks(double cycles) { return std::llround(cycles * kTicksPerCycle); }

Expr TilesOf(absl::Span<const ir::TiledAxis> axes) {
  Expr tiles = 1;
  for (const ir::TiledAxis& axis : axes) tiles *= axis.tiles;
  return tiles;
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
        items_(work.items_on_core.value_or(
            CeilDiv(TilesOf(work.distributed) * work.parts, work.cores))),
        trips_(CeilDiv(TilesOf(work.serial), work.parts)) {
    for (const auto* axes : {&work.distributed, &work.serial}) {
      ir::BindFullTile(*axes, full_tile_);
      ir::BindExtents(*axes, whole_);
    }
  }

  // Of a step that runs at `level`, and has `count` things in the tile in hand.
  Amount Of(LoopLevel level, const Expr& count) {
    const auto [entry, is_new] = known_.try_emplace(std::pair(level, count));
    if (is_new) entry->second = Compute(level, count);
    return entry->second;
  }

  Expr InFullTile(const Expr& count) { return full_tile_(count); }
  Expr InWholeNest(const Expr& count) { return whole_(count); }

 private:
  // A count, split by the loops that its factors vary along.
  struct Factors {
    Expr fixed = 1;
    Expr distributed = 1;
    Expr serial = 1;
    Expr both = 1;
  };

  static bool Varies(const Expr& count, absl::Span<const ir::TiledAxis> axes) {
    return std::ranges::any_of(axes,
                               [&](const ir::TiledAxis& axis) { return VariesAlong(count, axis); });
  }

  void Factor(const Expr& count, Factors& factors) const {
    if (count.op() == ExprOp::kMul) {
      for (const Expr& factor : count.args()) Factor(factor, factors);
      return;
    }
    const bool distributed = Varies(count, work_.distributed);
    (Varies(count, work_.serial) ? distributed ? factors.both : factors.serial
     : distributed               ? factors.distributed
                                 : factors.fixed) *= count;
  }

  // At most the sum of `count` over all of the tiles of `axes`.
  Expr Total(const Expr& count, absl::Span<const ir::TiledAxis> axes) {
    Expr total = whole_(count);
    for (const ir::TiledAxis& axis : axes) {
      if (!VariesAlong(count, axis)) total *= axis.tiles;
    }
    return total;
  }

  // Most tiles have no part in a short window, so no core has more than all of it.
  Expr WithinWindows(const Expr& share, const Expr& count, absl::Span<const ir::TiledAxis> axes) {
    for (const ir::TiledAxis& axis : axes) {
      if (VariesAlong(count, axis) && !ir::Mentions(count, axis.size))
        return Min(share, Total(count, axes));
    }
    return share;
  }

  Amount Compute(LoopLevel level, const Expr& count) {
    Factors factors;
    Factor(count, factors);
    const Expr distributed = full_tile_(factors.distributed);
    const Expr serial = full_tile_(factors.serial);
    const Expr both = full_tile_(factors.both);
    Amount amount{distributed * serial * both, items_ * distributed};
    if (level == LoopLevel::kHoisted) {
      const Expr runs =
          work_.reuse_period ? CeilDiv(Max(items_ - 1, 0), Max(*work_.reuse_period, 1)) + 1 : 1;
      amount.on_core = Min(items_, runs) * distributed;
    } else if (!distributed.Is(1)) {
      amount.on_core =
          Max(WithinWindows(amount.on_core, factors.distributed, work_.distributed),
              Total(factors.distributed, work_.distributed) * work_.parts / work_.cores);
    }
    if (level == LoopLevel::kPass) {
      amount.on_core *= serial.Is(1)
                            ? trips_
                            : Max(WithinWindows(trips_ * serial, factors.serial, work_.serial),
                                  Total(factors.serial, work_.serial) / work_.parts);
      if (!work_.parts.Is(1) || !both.Is(1)) {
        std::vector<ir::TiledAxis> axes = work_.distributed;
        axes.insert(axes.end(), work_.serial.begin(), work_.serial.end());
        const Expr varying = factors.distributed * factors.serial * factors.both;
        amount.on_core = Max(amount.on_core * both, Total(varying, axes) / work_.cores);
      }
    }
    if (const auto scale = factors.fixed.constant())
      return {amount.in_tile, amount.on_core, *scale};
    return {amount.in_tile * factors.fixed, amount.on_core * factors.fixed};
  }

  const NestWork& work_;
  Expr items_;
  Expr trips_;
  ir::SymbolMap full_tile_;
  ir::SymbolMap whole_;
  absl::flat_hash_map<std::pair<LoopLevel, Expr>, Amount> known_;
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
  void Add(LoopLevel level, const Amount& amount, const Expr& count, int64_t units) {
    const auto scale = count.constant()
                           ? Apply(ExprOp::kMul, *count.constant() * units, amount.scale)
                           : std::nullopt;
    const Expr factor = scale ? 1 : count * amount.scale;
    (level == LoopLevel::kHoisted ? serial_ : overlapping_)
        .Add(amount.on_core * factor, scale.value_or(units));
    if (level != LoopLevel::kHoisted) one_tile_.Add(amount.in_tile * factor, scale.value_or(units));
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

void AddCopy(const Machine& machine, const NestWork& work, const CopyWork& copy, Shares& shares,
             CopyTotals& totals) {
  const Expr elements = copy.calls * copy.rows * copy.row_elements;
  // The number of instructions or runs in the whole tensor, from that in one tile.
  const auto in_tensor = [&](const Expr& count) {
    Expr total = shares.InWholeNest(count);
    for (const auto* axes : {&work.distributed, &work.serial}) {
      for (const ir::TiledAxis& axis : *axes) {
        if (VariesAlong(elements, axis) && !VariesAlong(count, axis)) total *= axis.tiles;
      }
    }
    return total;
  };
  const Amount calls = shares.Of(copy.level, copy.calls);
  Amount runs = shares.Of(copy.level, copy.calls * copy.rows);
  Expr tensor_runs = in_tensor(copy.calls * copy.rows);
  if (!copy.rows_adjoin.Is(0)) {
    const auto unless_adjoining = [&](Expr Amount::* member) {
      return Select(copy.rows_adjoin, calls.*member * calls.scale, runs.*member * runs.scale);
    };
    runs = {unless_adjoining(&Amount::in_tile), unless_adjoining(&Amount::on_core)};
    tensor_runs = Select(copy.rows_adjoin, in_tensor(copy.calls), tensor_runs);
  }
  const Expr lost_bytes = copy.wasted_bytes + machine.run_overhead_bytes;
  for (Pipe* pipe : {&totals.both, copy.is_store ? &totals.stores : &totals.loads}) {
    pipe->Add(copy.level, shares.Of(copy.level, elements), 1, copy.element_bytes);
    pipe->Add(copy.level, runs, lost_bytes, 1);
    pipe->Add(copy.level, calls, 1, machine.copy_call_cycles * machine.core_bytes_per_cycle);
  }
  if (copy.times_from_gm.Is(0)) return;
  totals.gm_bytes.Add(shares.InWholeNest(elements) * copy.times_from_gm, copy.element_bytes);
  totals.gm_bytes.Add(tensor_runs * lost_bytes * copy.times_from_gm, 1);
}

}  // namespace

bool VariesAlong(const Expr& count, const ir::TiledAxis& axis) {
  return (!axis.size.constant() && ir::Mentions(count, axis.size)) ||
         std::ranges::any_of(axis.windows, [&](const ir::Window& window) {
           return ir::Mentions(count, window.size);
         });
}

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
  for (const CopyWork& copy : work.copies) AddCopy(machine, work, copy, shares, copies);
  Pipe vector_pipe;
  for (const auto& [level, term] : work.calls) {
    const Expr when = shares.InFullTile(term.when);
    if (when.Is(0)) continue;
    vector_pipe.Add(level, shares.Of(level, term.count), Select(when, 1, 0), Ticks(term.cycles));
  }
  LinearSum latencies;
  latencies.Add(shares.Of(LoopLevel::kItem, 1).on_core,
                work.item_waits * machine.tile_latency_cycles);
  latencies.Add(shares.Of(LoopLevel::kPass, 1).on_core,
                work.pass_waits * machine.tile_latency_cycles);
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
  const Pipe::Cycles store = copies.stores.Total(machine.core_bytes_per_cycle);
  return {.memory = memory,
          .load = load.overlapping + load.serial,
          .vector = vector.overlapping + vector.serial,
          .store = store.overlapping + store.serial,
          .core = core,
          .total = Max(core, shared) + Min(core, shared) / kContentionShare};
}

}  // namespace tilesmith
