#include "core/schedule/price.h"

#include <algorithm>
#include <array>

#include "core/cost/vector_cost.h"

namespace tilesmith {
namespace {

// Gathers a nest's steps into the few kinds of work that the cost model prices.
class NestPricer {
 public:
  NestPricer(const Schedule& schedule, size_t index, const Machine& machine)
      : schedule_(schedule),
        machine_(machine),
        nest_(schedule.partition.nests[index]),
        tiling_(schedule.tiling.nests[index]),
        steps_(schedule.steps[index]),
        work_{.cores = schedule.tiling.cores, .buffer_copies = schedule.tiling.copies} {
    const Expr items = CeilDiv(tiling_.items, work_.cores);
    Expr trips = items * CeilDiv(tiling_.looped_tiles, tiling_.parts);
    if (nest_.split) trips = Max(trips, TilesOutside(0, Pace::kPass) / work_.cores);
    runs_ = {Min(items, CeilDiv(Max(items - 1, 0), Max(tiling_.reuse_period, 1)) + 1), items,
             trips};
    if (tiling_.reuse == (nest_.LoopAxes() & Dealt())) runs_[0] = Min(items, 1);
  }

  NestTime Time() {
    std::array<int64_t, 3> waits = {};
    for (const Section& section : steps_.sections) {
      int64_t heads = 0;
      bool transfers = false;
      for (const Step& step : section.steps) {
        if (const auto* call = std::get_if<CallStep>(&step)) {
          heads += call->head_cycles;
          for (const Labour& labour : call->labour) AddLabour(labour, section.pace);
        } else {
          AddTransfer(std::get<TransferStep>(step), section.pace);
          transfers = true;
        }
      }
      heads_[static_cast<size_t>(section.pace)] += heads;
      if (transfers) ++waits[static_cast<size_t>(section.pace)];
    }
    for (const auto& [pace, labour] : labour_) {
      const Repeats repeats = RepeatsOf(labour.axes, pace);
      work_.calls.push_back({labour.amount, labour.tensor_amount, labour.cycles_each, 0, repeats});
    }
    for (const Pace pace : {Pace::kReused, Pace::kItem, Pace::kPass}) {
      const auto which = static_cast<size_t>(pace);
      if (heads_[which] > 0)
        work_.calls.push_back(
            {.head_cycles = heads_[which], .repeats = RepeatsOf(~AxisSet{0}, pace)});
      if (waits[which] > 0 && pace != Pace::kReused)
        work_.tiles_on_busiest_core += runs_[which] * waits[which];
    }
    return TimeOf(machine_, work_);
  }

 private:
  AxisSet Dealt() const {
    AxisSet set = 0;
    for (const AxisId axis : tiling_.dealt) set |= Only(axis);
    return set;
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

  Repeats RepeatsOf(AxisSet axes, Pace pace) const {
    return {runs_[static_cast<size_t>(pace)], TilesOutside(axes, pace), pace != Pace::kReused};
  }

  void AddLabour(const Labour& labour, Pace pace) {
    const auto alike = std::ranges::find_if(labour_, [&](const auto& entry) {
      return entry.first == pace && entry.second.axes == labour.axes &&
             entry.second.amount == labour.amount;
    });
    if (alike == labour_.end()) {
      labour_.emplace_back(pace, labour);
    } else {
      alike->second.cycles_each += labour.cycles_each;
    }
  }

  TiledAxis Tiled(AxisId axis) const {
    return {nest_.axes[axis].extent, tiling_.axes[axis].tile, tiling_.axes[axis].tiles};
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
  Expr TimesFromDeviceMemory(const TransferStep& transfer, const Repeats& repeats) const {
    if (transfer.op->action == Action::kStore) return tiling_.parts;
    if (repeats.over_each_element.Is(1) && !transfer.repeats_earlier_pass) return 1;
    const int64_t room = schedule_.chip.l2_bytes / 2 / BytesOf(transfer.op->dtype);
    Expr tensor = 1;
    Expr in_flight = work_.cores;
    for (const AxisId axis : nest_.Ordered(transfer.op->axes, false)) {
      tensor *= nest_.axes[axis].extent;
      in_flight *= nest_.axes[axis].reduced ? nest_.axes[axis].extent : tiling_.axes[axis].tile;
    }
    Expr times = Select(LessEqual(tensor, room), Min(repeats.over_each_element, 1),
                        repeats.over_each_element);
    return transfer.repeats_earlier_pass ? Less(room, in_flight) * times : times;
  }

  void AddTransfer(const TransferStep& transfer, Pace pace) {
    CopyWork copy{.is_store = transfer.op->action == Action::kStore,
                  .element_bytes = BytesOf(transfer.op->dtype),
                  .wasted_bytes = WasteOf(transfer),
                  .repeats = RepeatsOf(transfer.op->axes, pace)};
    copy.times_from_gm = TimesFromDeviceMemory(transfer, copy.repeats);
    for (const AxisId axis : transfer.run) copy.run.push_back(Tiled(axis));
    for (const AxisId axis : transfer.loops) copy.loops.push_back(Tiled(axis));
    if (transfer.rows) copy.rows = Tiled(*transfer.rows);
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
    for (CopyWork& other : work_.copies) {
      copy.count = other.count;
      if (other != copy) continue;
      ++other.count;
      return;
    }
    copy.count = 1;
    work_.copies.push_back(std::move(copy));
  }

  const Schedule& schedule_;
  const Machine& machine_;
  const Nest& nest_;
  const NestTiling& tiling_;
  const NestSteps& steps_;
  NestWork work_;
  // By pace: how often the busiest core runs a section, and the calls' fixed cycles.
  std::array<Expr, 3> runs_;
  std::array<int64_t, 3> heads_ = {};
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
  space.pipes = {{"memory", sum(&NestTime::memory)},
                 {"load", sum(&NestTime::load)},
                 {"vector", sum(&NestTime::vector)},
                 {"store", sum(&NestTime::store)},
                 {"launch", launch}};
}

}  // namespace tilesmith
