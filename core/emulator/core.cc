#include "core/emulator/core.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "core/emulator/instructions.h"

namespace tilesmith::emulator {
namespace {

// Steps are kept, so an endless loop would otherwise take all the host's memory.
constexpr uint32_t kMostSteps = 1 << 24;

std::string NameOfFlag(Event event, int id) {
  return absl::StrCat(NameOf(event.from), "_", NameOf(event.to), " flag ", id);
}

std::string Describe(const Core::Place& place, ByteMask bytes) {
  return absl::StrCat("byte ", place.offset / kBlockBytes * kBlockBytes + std::countr_zero(bytes),
                      " of ", place.allocation != nullptr ? place.allocation->name : "UB");
}

}  // namespace

void Report::MoveTo(Site place) {
  if (place.file != site.file) absl::SNPrintF(file.data(), file.size(), "%s", place.file);
  site = place;
}

void Report::Exit(State result, absl::string_view text) {
  absl::SNPrintF(message.data(), message.size(), "%s", text);
  state = result;
  std::fflush(stdout);
  _exit(0);
}

void Machine::Fail(FaultKind kind, Site site, int core, absl::string_view message) const {
  report->MoveTo(site);
  report->core = core;
  report->kind = kind;
  report->Exit(Report::State::kFaulted, message);
}

void Clock::Join(const Clock& other) {
  const auto later = [](uint32_t a, uint32_t b) { return std::max(a, b); };
  std::ranges::transform(own, other.own, own.begin(), later);
  if (all_cores == nullptr) all_cores = other.all_cores;
  if (other.all_cores == nullptr || other.all_cores == all_cores) return;
  auto joined = std::make_shared<std::vector<uint32_t>>(*all_cores);
  std::ranges::transform(*joined, *other.all_cores, joined->begin(), later);
  all_cores = joined;
}

void Core::Enter(Site site, absl::string_view name) {
  machine_.report->MoveTo(site);
  name_ = name;
}

void Core::Issue(Pipe pipe, Overlap overlap) {
  step_ = machine_.steps.size();
  if (step_ == kMostSteps)
    Fail(FaultKind::kDeadlock, "is the run's instruction ", step_, ", so it is taken never to end");
  pipe_ = pipe;
  overlap_ = overlap;
  machine_.steps.push_back({site(), name_, index_, pipe, ++issued_[static_cast<int>(pipe)]});
  Charge(Pipe::kS, 1);
}

void Core::Charge(Pipe pipe, double cycles) const {
  static constexpr std::array kFields = {&PipeCycles::scalar, &PipeCycles::vector,
                                         &PipeCycles::mte2, &PipeCycles::mte3};
  machine_.cycles[index_ % machine_.hardware.vector_cores].*kFields[static_cast<int>(pipe)] +=
      cycles;
}

void Core::CheckRange(absl::string_view what, int64_t value, int64_t least, int64_t most) const {
  if (value < least || value > most)
    Fail(FaultKind::kRange, "has ", what, " ", value, ", outside [", least, ", ", most, "]");
}

void Core::CheckAligned(absl::string_view what, const Tensor& tensor, int64_t bytes) const {
  if (tensor.address % bytes != 0) {
    Fail(FaultKind::kAlignment, "needs its ", what, " on a multiple of ", bytes, " B, but it is ",
         tensor.address % bytes, " B past one");
  }
}

void Core::CheckType(Op op, Type type) const {
  if (!InstructionOf(op).Takes(type, arch()))
    Fail(FaultKind::kDType, "does not take ", NameOf(type), " on this chip");
}

void Core::FailBounds(bool writes, int64_t offset, int64_t bytes, absl::string_view name,
                      int64_t size) const {
  Fail(FaultKind::kBounds, writes ? "writes" : "reads", " bytes [", offset, ", ", offset + bytes,
       ") of ", name, ", which has ", size);
}

Core::Place Core::Locate(const Tensor& tensor, int64_t offset, int64_t bytes, bool writes) const {
  const int64_t address = tensor.address + offset;
  const auto check = [&](int64_t begin, int64_t end, absl::string_view name) {
    if (address < begin || address > end - bytes)
      FailBounds(writes, address - begin, bytes, name, end - begin);
  };
  if (tensor.scope == Scope::kUb) {
    check(tensor.begin, tensor.end, "a buffer in UB");
    return {&ub_, address, nullptr};
  }
  for (const Allocation& allocation : machine_.allocations) {
    const auto begin = reinterpret_cast<int64_t>(allocation.memory->data());
    const int64_t end = begin + allocation.memory->bytes();
    if (tensor.begin < begin || tensor.begin > end) continue;
    check(begin, end, allocation.name);
    if (writes && allocation.role == Role::kInput)
      Fail(FaultKind::kBounds, "writes to ", allocation.name, ", which is an input");
    return {allocation.memory.get(), address - begin, &allocation};
  }
  Fail(FaultKind::kBounds, tensor.scope == Scope::kGm
                               ? "uses a GlobalTensor that starts outside every allocation"
                               : "uses a tensor that has no buffer");
}

bool Core::Covers(const Clock& clock, uint32_t step) const {
  if (step < machine_.first_step) return true;
  const Step& earlier = machine_.steps[step];
  const int pipe = static_cast<int>(earlier.pipe);
  if (earlier.core == index_) return earlier.time <= clock.own[pipe];
  return clock.all_cores != nullptr &&
         earlier.time <= (*clock.all_cores)[earlier.core * kPipes + pipe];
}

void Core::CheckOwnOverlap(const Place& place, ByteMask bytes, bool writes) const {
  if (overlap_ == Overlap::kNone)
    Fail(FaultKind::kOverlap, "may not both read and write ", Describe(place, bytes));
  if (overlap_ == Overlap::kReadThenWrite && !writes)
    Fail(FaultKind::kOverlap, "reads ", Describe(place, bytes), ", which an earlier repeat wrote");
}

bool Core::Follows(const Access& earlier) const {
  const Step& other = machine_.steps[earlier.step];
  if (other.core == index_) {
    // S is serial, and has its value before it issues anything else.
    if (other.pipe == Pipe::kS && (pipe_ == Pipe::kS || !earlier.writes)) return true;
    if (other.pipe == Pipe::kV && pipe_ == Pipe::kV && arch() == Arch::k3510) return true;
  }
  // S issues every instruction, so all pipes know what it knows.
  return Covers(ClockOf(pipe_), earlier.step) || Covers(ClockOf(Pipe::kS), earlier.step);
}

void Core::FailRace(const Place& place, const Access& earlier, ByteMask bytes, bool writes) const {
  const Step& other = machine_.steps[earlier.step];
  std::string remedy = "SyncAll";
  if (other.core == index_) {
    remedy = other.pipe == pipe_ ? absl::StrCat("PipeBarrier<PIPE_", NameOf(pipe_), ">")
                                 : absl::StrCat(NameOf(other.pipe), "_", NameOf(pipe_), " event");
  }
  Fail(FaultKind::kRace, writes ? "writes " : "reads ", Describe(place, bytes), ", which ",
       other.name, " at line ", other.site.line,
       other.core == index_ ? "" : absl::StrCat(" on core ", other.core), " may still be ",
       earlier.writes ? "writing" : "reading", "; no ", remedy, " orders them");
}

void Core::TouchBlock(const Place& place, ByteMask bytes, bool writes) {
  const auto meet = [&](const Access& earlier) {
    const Step& other = machine_.steps[earlier.step];
    const bool may_collide = place.allocation != nullptr && place.allocation->stores_may_collide &&
                             other.site.line == site().line && other.site.file == site().file;
    // Whatever waits for this access also waits for its pipe's earlier ones.
    if (writes == earlier.writes && (!writes || may_collide))
      return other.core == index_ && other.pipe == pipe_;
    if (earlier.step == step_) {
      if (writes != earlier.writes) CheckOwnOverlap(place, earlier.bytes & bytes, writes);
    } else if (!Follows(earlier)) {
      FailRace(place, earlier, earlier.bytes & bytes, writes);
    }
    return writes;
  };
  place.memory->Record(place.offset / kBlockBytes,
                       {.step = step_, .bytes = bytes, .writes = writes}, meet);
}

void Core::Touch(const Place& place, int64_t bytes, bool writes) {
  const int64_t end = place.offset + bytes;
  for (Place at = place; at.offset < end;) {
    const int64_t first = at.offset % kBlockBytes;
    const int64_t count = std::min(kBlockBytes - first, end - at.offset);
    TouchBlock(at, BytesFrom(first, count), writes);
    at.offset += count;
  }
}

void Core::Read(const Tensor& tensor, int64_t offset, int64_t bytes, uint8_t* data,
                uint8_t* known) {
  if (bytes == 0) return;
  const Place place = Locate(tensor, offset, bytes, false);
  std::memcpy(data, place.memory->data() + place.offset, bytes);
  if (place.allocation != nullptr && place.allocation->role == Role::kInput) {
    std::memset(known, 0xFF, bytes);
    return;
  }
  Touch(place, bytes, false);
  std::memcpy(known, place.memory->known() + place.offset, bytes);
}

void Core::Write(const Tensor& tensor, int64_t offset, int64_t bytes, const uint8_t* data,
                 const uint8_t* known) {
  if (bytes == 0) return;
  const Place place = Locate(tensor, offset, bytes, true);
  Touch(place, bytes, true);
  std::memcpy(place.memory->data() + place.offset, data, bytes);
  std::memcpy(place.memory->known() + place.offset, known, bytes);
}

void Core::Clobber(const Tensor& tensor, int64_t offset, int64_t bytes) {
  if (bytes == 0) return;
  const Place place = Locate(tensor, offset, bytes, true);
  Touch(place, bytes, true);
  std::memset(place.memory->known() + place.offset, 0, bytes);
}

void Core::ReadBlock(const Tensor& tensor, int64_t offset, ByteMask bytes, uint8_t* data,
                     uint8_t* known) {
  const Place place = Locate(tensor, offset, kBlockBytes, false);
  TouchBlock(place, bytes, false);
  std::memcpy(data, ub_.data() + place.offset, kBlockBytes);
  std::memcpy(known, ub_.known() + place.offset, kBlockBytes);
}

void Core::WriteBlock(const Tensor& tensor, int64_t offset, ByteMask bytes, const uint8_t* data,
                      const uint8_t* known) {
  const Place place = Locate(tensor, offset, kBlockBytes, true);
  TouchBlock(place, bytes, true);
  if (bytes == kWholeBlock) {
    std::memcpy(ub_.data() + place.offset, data, kBlockBytes);
    std::memcpy(ub_.known() + place.offset, known, kBlockBytes);
    return;
  }
  for (; bytes != 0; bytes &= bytes - 1) {
    const int i = std::countr_zero(bytes);
    ub_.data()[place.offset + i] = data[i];
    ub_.known()[place.offset + i] = known[i];
  }
}

Core::Flag& Core::FlagOf(Event event, int id) {
  CheckRange("event id", id, 0, kEventIds - 1);
  Charge(Pipe::kS, 1);
  return flags_[(static_cast<int>(event.from) * kPipes + static_cast<int>(event.to)) * kEventIds +
                id];
}

void Core::SetFlag(Event event, int id) {
  Flag& flag = FlagOf(event, id);
  if (flag.set_at.has_value()) {
    Fail(FaultKind::kFlag, "sets ", NameOfFlag(event, id), ", which line ", flag.set_at->line,
         " set and nothing has waited for");
  }
  flag = {site(), ClockOf(event.from)};
  flag.clock.Join(ClockOf(Pipe::kS));
  flag.clock.own[static_cast<int>(event.from)] = issued_[static_cast<int>(event.from)];
}

void Core::WaitFlag(Event event, int id) {
  Flag& flag = FlagOf(event, id);
  if (!flag.set_at.has_value())
    Fail(FaultKind::kDeadlock, "waits for ", NameOfFlag(event, id), ", which is not set");
  clocks_[static_cast<int>(event.to)].Join(flag.clock);
  flag.set_at.reset();
}

void Core::Barrier(Pipe pipe) {
  if (pipe == Pipe::kS) Fail(FaultKind::kRange, "does not take PIPE_S");
  Charge(Pipe::kS, 1);
  if (pipe != Pipe::kAll) {
    clocks_[static_cast<int>(pipe)].own[static_cast<int>(pipe)] = issued_[static_cast<int>(pipe)];
    return;
  }
  Clock all = {.own = issued_};
  for (const Clock& clock : clocks_) all.Join(clock);
  Learn(all);
}

void Core::Learn(const Clock& clock) {
  for (Clock& own : clocks_) own.Join(clock);
}

void Core::CheckNoFlagIsSet() const {
  for (int i = 0; i < std::ssize(flags_); ++i) {
    if (!flags_[i].set_at.has_value()) continue;
    const Event event = {static_cast<Pipe>(i / kEventIds / kPipes),
                         static_cast<Pipe>(i / kEventIds % kPipes)};
    machine_.Fail(FaultKind::kFlag, *flags_[i].set_at, index_,
                  absl::StrCat("nothing waits for ", NameOfFlag(event, i % kEventIds),
                               ", so it is still set when the kernel ends"));
  }
}

}  // namespace tilesmith::emulator
