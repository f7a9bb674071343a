#include "core/schedule/price.h"

#include <algorithm>
#include "core/cost/vector_cost.h"

namespace tilesmith {
namespace {

// Describes a nest's steps to the cost model.
class NestPricer {
 public:
  NestPricer(const Schedule& schedule, size_t index, const Machine& machine)
      : schedule_(schedule),
        machine_(machine),
        nest_(schedule.partition.nests[index]),
        tiling_(schedule.tiling.nests[index]),
        steps_(schedule.steps[index]),
        work_{.dealt = Tiled(tiling_.dealt),
              .looped = Tiled(tiling_.looped),
              .parts = tiling_.parts,
              .cores = schedule.tiling.cores,
              .buffer_copies = schedule.tiling.copies,
              .item_waits = 0} {
    if (tiling_.reuse != SetOf(tiling_.dealt)) work_.reuse_period = tiling_.reuse_period;
  }

  NestTime Time() {
    for (const Section& section : steps_.sections) {
      const size_t copies_before = work_.copies.size();
      for (const Step& step : section.steps) {
        if (const auto* call = std::get_if<CallStep>(&step)) {
          AddLabour({.cycles = static_cast<double>(call->head_cycles)}, section.pace);
          for (const Labour& labour : call->labour) AddLabour(labour, section.pace);
        } else {
          AddTransfer(std::get<TransferStep>(step), section.pace);
        }
      }
      if (work_.copies.size() == copies_before || section.pace == Pace::kReused) continue;
      ++(section.pace == Pace::kItem ? work_.item_waits : work_.pass_waits);
    }
    for (const auto& [pace, labour] : labour_) {
      TiledAxes axes = Tiled(nest_.Ordered(labour.axes, false));
      for (TiledAxis& axis : axes) {
        if (axis.id != labour.padded_axis) continue;
        axis.tile = Align(axis.tile, tiling_.row_multiple);
        axis.extent = Align(axis.extent, tiling_.row_multiple);
      }
      work_.calls.push_back({pace, std::move(axes), labour.cycles, labour.count});
    }
    return TimeOf(machine_, work_);
  }

 private:
  void AddLabour(const Labour& labour, Pace pace) {
    for (auto& [other_pace, other] : labour_) {
      if (other_pace != pace || other.axes != labour.axes ||
          other.padded_axis != labour.padded_axis || other.count != labour.count)
        continue;
      other.cycles += labour.cycles;
      return;
    }
    labour_.emplace_back(pace, labour);
  }

  TiledAxes Tiled(const AxisList& axes) const {
    TiledAxes tiled;
    for (const AxisId axis : axes)
      tiled.push_back(
          {axis, nest_.axes[axis].extent, tiling_.axes[axis].tile, tiling_.axes[axis].tiles});
    return tiled;
  }

  // The tiles along the loops around a step that its own `axes` leave out.
  Expr TilesOutside(AxisSet axes, Pace pace) const {
    Expr tiles = 1;
    for (const AxisId axis : nest_.order) {
      const bool encloses = nest_.axes[axis].reduced
                                ? pace == Pace::kPass
                                : pace != Pace::kReused || !Has(tiling_.reuse, axis);
      if (encloses && !Has(axes, axis)) tiles *= tiling_.axes[axis].tiles;
    }
    return tiles;
  }

  Expr WasteOf(const TransferStep& transfer) const {
    const bool starts_anywhere =
        transfer.run.size() != 1 ||
        !(nest_.axes[transfer.run[0]].whole || tiling_.axes[transfer.run[0]].on_ladder);
    if (starts_anywhere) return machine_.line_bytes;
    const Access& access = transfer.op->access;
    const int64_t width = BytesOf(transfer.op->dtype);
    std::vector<Expr> offsets = {access.address.offset * width, access.part_stride * width};
    for (const Lookup& lookup : access.lookups) offsets.push_back(lookup.stride * width);
    for (const auto& [axis, coefficient] : access.address.terms) {
      if (axis != transfer.run[0]) offsets.push_back(coefficient * width);
    }
    Expr waste = WastedBytes(machine_, offsets);
    if (nest_.axes[transfer.run[0]].whole) return waste;
    const Expr between =
        WastedBytesBetweenTiles(machine_, tiling_.axes[transfer.run[0]].tile, width);
    return waste.Is(0) ? between : Max(waste, between);
  }

  // L2 serves an element's later reads if all that is read in between takes at most half of it.
  Expr TimesFromDeviceMemory(const TransferStep& transfer, Pace pace) const {
    if (transfer.op->action == Action::kStore) return tiling_.parts;
    const Expr reads = TilesOutside(transfer.op->axes, pace);
    if (reads.Is(1) && !transfer.repeats_earlier_pass) return 1;
    const int64_t room = schedule_.chip.l2_bytes / 2 / BytesOf(transfer.op->dtype);
    Expr tensor = 1;
    Expr in_flight = work_.cores;
    for (const AxisId axis : nest_.Ordered(transfer.op->axes, false)) {
      tensor *= nest_.axes[axis].extent;
      in_flight *= nest_.axes[axis].reduced ? nest_.axes[axis].extent : tiling_.axes[axis].tile;
    }
    Expr times = Select(LessEqual(tensor, room), Min(reads, 1), reads);
    return transfer.repeats_earlier_pass ? Less(room, in_flight) * times : times;
  }

  void AddTransfer(const TransferStep& transfer, Pace pace) {
    CopyWork copy{.pace = pace,
                  .is_store = transfer.op->action == Action::kStore,
                  .element_bytes = BytesOf(transfer.op->dtype),
                  .run = Tiled(transfer.run),
                  .loops = Tiled(transfer.loops),
                  .wasted_bytes = WasteOf(transfer),
                  .times_from_gm = TimesFromDeviceMemory(transfer, pace)};
    if (transfer.rows) copy.rows = Tiled({*transfer.rows})[0];
    if (transfer.rows && copy.run.size() == 1 &&
        transfer.op->access.address.CoefficientOf(*transfer.rows) == copy.run[0].extent) {
      const Expr& width = copy.run[0].extent;
      const bool padded =
          steps_.tiles[transfer.tile].layout->padded &&
          nest_.OrderFor(transfer.op->before_transpose).back() == nest_.axes[transfer.run[0]].base;
      copy.rows_adjoin =
          And(Equal(width % (padded ? tiling_.row_multiple : kBlockBytes / copy.element_bytes), 0),
              LessEqual(width, copy.run[0].tile));
    }
    work_.copies.push_back(std::move(copy));
  }

  const Schedule& schedule_;
  const Machine& machine_;
  const Nest& nest_;
  const NestTiling& tiling_;
  const NestSteps& steps_;
  NestWork work_;
  std::vector<std::pair<Pace, Labour>> labour_;
};

}  // namespace

void Price(const Schedule& schedule, TuningSpace& space) {
  const Machine machine = MachineOf(schedule.chip);
  std::vector<NestTime> times;
  times.reserve(schedule.steps.size());
  for (size_t nest = 0; nest < schedule.steps.size(); ++nest)
    times.push_back(NestPricer(schedule, nest, machine).Time());
  const auto sum = [&](Expr NestTime::* part) {
    std::vector<Expr> terms;
    terms.reserve(times.size());
    for (const NestTime& time : times) terms.push_back(time.*part);
    return Sum(terms);
  };
  const int stages =
      std::ranges::max_element(schedule.partition.nests, {}, &Nest::stage)->stage + 1;
  const Expr launch = LaunchCycles(machine, schedule.tiling.cores, stages);
  space.minimize = sum(&NestTime::total) + launch;
  space.timing->pipes = {{"memory", sum(&NestTime::memory)},
                         {"load", sum(&NestTime::load)},
                         {"vector", sum(&NestTime::vector)},
                         {"store", sum(&NestTime::store)},
                         {"launch", launch}};
}

}  // namespace tilesmith
