#include "core/emulator/cross_core.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/emulator/instructions.h"

namespace tilesmith::emulator {
namespace {

constexpr int kFlagIds = 16;
constexpr int kMostCount = 15;
// Mode 4 has counters of its own. On the cube core, those for the second vector core start at 16.
constexpr int kMode4Ids = 11;
constexpr int kMode4Counters = 32;

int NumberOfCounter(int mode, int id) {
  return mode == CrossCoreFlags::kCubeAndVector ? kMode4Counters + id : id;
}

std::vector<CoreId> CoresFrom(CoreId first, int64_t count) {
  std::vector<CoreId> cores(count, first);
  for (int i = 0; i < count; ++i) cores[i].index += i;
  return cores;
}

}  // namespace

int64_t Grid::Resident(const Hardware& hardware) const {
  if (type.vectors == 0) return hardware.cube_cores;
  const int64_t by_vectors = std::max<int64_t>(hardware.vector_cores / type.vectors, 1);
  return type.cubes == 0 ? by_vectors : std::min(by_vectors, hardware.cube_cores);
}

CoreId Grid::CoreAt(int64_t number) const {
  const int block = number / CoresInBlock();
  const int member = number % CoresInBlock();
  if (member < type.cubes) return {block, true};
  return {block * type.vectors + member - type.cubes, false};
}

void CrossCoreFlags::CheckArguments(const Core& core, int mode, Pipe pipe, int id) const {
  if (!grid_.type.is_mixed)
    core.Fail(FaultKind::kDeadlock, "needs a mixed kernel type, such as __mix__(0, 1)");
  if (mode > kCubeAndVectors && (mode != kCubeAndVector || core.arch() != Arch::k3510))
    core.Fail(FaultKind::kRange, "does not take mode ", mode, " on this chip");
  if (pipe == Pipe::kAll) core.Fail(FaultKind::kRange, "does not take PIPE_ALL");
  core.CheckPipe(pipe);
  core.Charge(Pipe::kS, 1);
  if (mode != kCubeAndVector) {
    core.CheckRange("flag id", id, 0, kFlagIds - 1);
    return;
  }
  if (grid_.type.vectors != 2) core.Fail(FaultKind::kDeadlock, "needs __mix__(1, 2) in mode 4");
  const int first = core.id().is_cube && id >= kFlagIds ? kFlagIds : 0;
  core.CheckRange("flag id", id, first, first + kMode4Ids - 1);
}

CrossCoreFlags::Route CrossCoreFlags::RouteOf(const Core& core, int mode, int id) const {
  const CoreId self = core.id();
  const int ratio = grid_.type.vectors;
  if (mode == kSameKind) {
    const int64_t resident = grid_.Resident(core.machine().hardware);
    if (grid_.blocks > resident) {
      core.Fail(FaultKind::kDeadlock, "waits for ", grid_.blocks, " blocks, but only ", resident,
                " run at once");
    }
    const auto all = CoresFrom({0, self.is_cube}, grid_.blocks * (self.is_cube ? 1 : ratio));
    return {all, all, id};
  }
  if (grid_.type.cubes == 0 || ratio == 0) {
    core.Fail(FaultKind::kDeadlock,
              "needs both cube and vector cores, as in __mix__(1, 1) or __mix__(1, 2)");
  }
  const CoreId cube = {self.is_cube ? self.index : self.index / ratio, true};
  const std::vector<CoreId> vectors = CoresFrom({cube.index * ratio, false}, ratio);
  if (mode == kVectorPair) {
    if (self.is_cube) core.Fail(FaultKind::kPlacement, "in mode 1 is only for vector cores");
    return {vectors, vectors, id};
  }
  if (mode == kCubeAndVectors)
    return self.is_cube ? Route{{cube}, vectors, id} : Route{vectors, {cube}, id};
  if (self.is_cube) return {{cube}, {vectors[id / kFlagIds]}, NumberOfCounter(mode, id % kFlagIds)};
  return {{self}, {cube}, NumberOfCounter(mode, id + self.index % ratio * kFlagIds)};
}

// A counter does not say which set raised it, so a set must not overtake one of the same id.
void CrossCoreFlags::CheckOrder(const Core& core, Pipe pipe, int counter, const Clock& clock) {
  const LastSet now = {core.site(), pipe, clock.Heard(core.id(), static_cast<int>(pipe))};
  const LastSet last =
      std::exchange(last_sets_.try_emplace({core.id(), counter}, now).first->second, now);
  if (clock.Heard(core.id(), static_cast<int>(last.pipe)) >= last.time) return;
  core.Fail(FaultKind::kRace, "on ", NameOf(pipe), " may overtake the set of the same id on ",
            NameOf(last.pipe), " at line ", last.site.line, "; give each pipe its own id");
}

void CrossCoreFlags::Set(Core& core, int mode, Pipe pipe, int id) {
  CheckArguments(core, mode, pipe, id);
  if (pipe == Pipe::kS && mode != kCubeAndVector)
    core.Fail(FaultKind::kRange, "does not take PIPE_S");
  const Route route = RouteOf(core, mode, id);
  const Clock clock = core.ClockAfter(pipe).SentBy(core.id());
  CheckOrder(core, pipe, NumberOfCounter(mode, id), clock);

  auto& sets =
      gatherings_.try_emplace({mode, {route.setters[0], id}}, Gathering{route}).first->second.sets;
  sets[core.id()].push_back({core.site(), core.id(), clock});
  if (sets.size() < route.setters.size()) return;
  Signal round = {core.site(), core.id()};
  for (auto& [setter, signals] : sets) {
    round.clock.Join(signals.front().clock);
    signals.pop_front();
  }
  std::erase_if(sets, [](const auto& entry) { return entry.second.empty(); });
  for (const CoreId receiver : route.receivers) Raise(core, mode, {receiver, route.counter}, round);
}

void CrossCoreFlags::Raise(const Core& core, int mode, Key key, const Signal& signal) {
  Counter& counter = counters_[key];
  const bool same_mode = std::exchange(counter.mode, mode) == mode;
  // However fast the setters are, so many of the receiver's waits must have passed.
  const int64_t needed =
      std::ssize(counter.waits) + std::ssize(counter.raised) - (same_mode ? kMostCount - 1 : 0);
  if (needed > 0 && (needed > std::ssize(counter.waits) ||
                     signal.clock.Heard(key.first, kWaits) < counter.waits[needed - 1])) {
    core.Fail(FaultKind::kFlag, "may raise flag ", key.second % kMode4Counters, " of ",
              NameOf(key.first),
              same_mode ? absl::StrCat(" above ", kMostCount, "; wait for a flag back")
                        : " while it is still in use in another mode");
  }
  counter.raised.push_back(signal);
}

int CrossCoreFlags::CounterOf(const Core& core, int mode, Pipe pipe, int id) const {
  CheckArguments(core, mode, pipe, id);
  return NumberOfCounter(mode, id);
}

bool CrossCoreFlags::IsRaised(CoreId core, int counter) const {
  const auto found = counters_.find({core, counter});
  return found != counters_.end() && !found->second.raised.empty();
}

void CrossCoreFlags::Take(Core& core, Pipe pipe, int counter) {
  Counter& taken = counters_[{core.id(), counter}];
  taken.waits.push_back(core.Hear(pipe, taken.raised.front().clock));
  taken.raised.pop_front();
}

void CrossCoreFlags::FailDeadlock(const Core& core, int counter) const {
  for (const auto& [key, gathering] : gatherings_) {
    const Route& route = gathering.route;
    if (gathering.sets.empty() || route.counter != counter ||
        std::ranges::count(route.receivers, core.id()) == 0)
      continue;
    core.Fail(FaultKind::kDeadlock, "waits for ", route.setters.size(), " cores to set flag ",
              counter, ", but only ", gathering.sets.size(), " reach it");
  }
  core.Fail(FaultKind::kDeadlock, "waits for flag ", counter % kMode4Counters,
            ", and every core that could set it has ended or waits too");
}

void CrossCoreFlags::CheckNoneIsLeft(const Machine& machine) const {
  for (const auto& [key, counter] : counters_) {
    if (counter.raised.empty()) continue;
    machine.Fail(
        FaultKind::kFlag, counter.raised[0].site, counter.raised[0].setter,
        absl::StrCat(NameOf(key.first), " never waits for flag ", key.second % kMode4Counters,
                     ", so it is still raised when the kernel ends"));
  }
  for (const auto& [key, gathering] : gatherings_) {
    if (gathering.sets.empty()) continue;
    const Signal& signal = gathering.sets.begin()->second[0];
    machine.Fail(
        FaultKind::kFlag, signal.site, signal.setter,
        absl::StrCat("only ", gathering.sets.size(), " of ", gathering.route.setters.size(),
                     " cores set flag ", gathering.route.counter, " before the kernel ends"));
  }
}

}  // namespace tilesmith::emulator
