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
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "core/emulator/instructions.h"

namespace tilesmith::emulator {
namespace {

// Steps are kept, so an endless loop would otherwise take all the host's memory.
constexpr uint32_t kMostSteps = 1 << 24;

std::string Describe(const Core::Place& place, ByteMask bytes) {
  return absl::StrCat("byte ", place.offset / kBlockBytes * kBlockBytes + std::countr_zero(bytes),
                      " of ",
                      place.allocation != nullptr ? absl::string_view(place.allocation->name)
                                                  : NameOf(place.scope));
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

void Machine::Fail(FaultKind kind, Site site, CoreId core, absl::string_view message) const {
  report->MoveTo(site);
  report->core = core;
  report->kind = kind;
  report->Exit(Report::State::kFaulted, message);
}

// The defaults are from the manual's pages on each architecture, less the library's reserves.
int64_t Machine::Capacity(Scope scope) const {
  const auto given_or = [&](int64_t given, int64_t on_910b, int64_t on_950) {
    return given != 0 ? given : arch == Arch::k2201 ? on_910b : on_950;
  };
  // clang-format off
  switch (scope) {
    case Scope::kUb: return given_or(hardware.ub_bytes, 192 << 10, 248 << 10);
    case Scope::kL1: return given_or(hardware.l1_bytes, (512 << 10) - 128, 512 << 10);
    case Scope::kL0A: return given_or(hardware.l0a_bytes, 64 << 10, 64 << 10);
    case Scope::kL0B: return given_or(hardware.l0b_bytes, 64 << 10, 64 << 10);
    case Scope::kL0C: return given_or(hardware.l0c_bytes, 128 << 10, 256 << 10);
    case Scope::kBias: return given_or(hardware.bt_bytes, 1 << 10, 4 << 10);
    case Scope::kFixpipe: return given_or(0, 2 << 10, 4 << 10);
    case Scope::kNone: case Scope::kGm: break;
  }
  // clang-format on
  return 0;
}

void Core::Enter(Site site, absl::string_view name) {
  machine_.report->MoveTo(site);
  name_ = name;
}

void Core::Issue(Pipe pipe, Overlap overlap) {
  CheckPipe(pipe);
  step_ = machine_.steps.size();
  if (step_ == kMostSteps)
    Fail(FaultKind::kDeadlock, "is the run's instruction ", step_, ", so it is taken never to end");
  pipe_ = pipe;
  overlap_ = overlap;
  machine_.steps.push_back({site(), name_, id_, pipe, pipe == Pipe::kV && arch() == Arch::k3510,
                            ++issued_[static_cast<int>(pipe)]});
  Charge(Pipe::kS, 1);
}

void Core::Charge(Pipe pipe, double cycles) const {
  const Hardware& hardware = machine_.hardware;
  const int64_t physical = id_.is_cube ? hardware.vector_cores + id_.index % hardware.cube_cores
                                       : id_.index % hardware.vector_cores;
  machine_.cycles[physical].*kCyclesOfPipe[static_cast<int>(pipe)] += cycles;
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

void Core::CheckScope(absl::string_view what, const Tensor& tensor, Scopes allowed) const {
  if (allowed.Has(tensor.scope)) return;
  std::vector<absl::string_view> names;
  for (int i = 0; i < kScopes; ++i)
    if (allowed.Has(static_cast<Scope>(i))) names.push_back(NameOf(static_cast<Scope>(i)));
  Fail(FaultKind::kPlacement, "needs its ", what, " in ", absl::StrJoin(names, " or "), ", not in ",
       NameOf(tensor.scope));
}

void Core::CheckPipe(Pipe pipe) const {
  using enum Pipe;
  const bool lacks = id_.is_cube ? pipe == kV || (pipe == kMte3 && arch() == Arch::k3510)
                                 : pipe == kMte1 || pipe == kM || pipe == kFix;
  if (lacks) {
    Fail(FaultKind::kPlacement, "uses PIPE_", NameOf(pipe), ", which a ",
         id_.is_cube ? "cube" : "vector", " core lacks");
  }
}

Tensor Core::Whole(Scope scope) const {
  const int64_t bytes = machine_.Capacity(scope);
  return {.scope = scope, .end = bytes, .bytes = bytes};
}

void Core::FailBounds(bool writes, int64_t offset, int64_t bytes, absl::string_view name,
                      int64_t size) const {
  Fail(FaultKind::kBounds, writes ? "writes" : "reads", " bytes [", offset, ", ", offset + bytes,
       ") of ", name, ", which has ", size);
}

Core::Place Core::Locate(const Tensor& tensor, int64_t offset, int64_t bytes, bool writes) const {
  const int64_t address = tensor.address + offset;
  const auto check = [&](int64_t begin, int64_t end, const auto& name) {
    if (address < begin || address > end - bytes)
      FailBounds(writes, address - begin, bytes, name(), end - begin);
  };
  if (tensor.scope >= Scope::kUb) {
    Memory* memory = memories_[static_cast<int>(tensor.scope)].get();
    if (memory == nullptr)
      Fail(FaultKind::kPlacement, "uses ", NameOf(tensor.scope), ", which this kind of core lacks");
    check(tensor.begin, tensor.end,
          [&] { return absl::StrCat("a buffer in ", NameOf(tensor.scope)); });
    return {memory, address, tensor.scope, nullptr};
  }
  for (const Allocation& allocation : machine_.allocations) {
    const auto begin = reinterpret_cast<int64_t>(allocation.memory->data());
    const int64_t end = begin + allocation.memory->bytes();
    if (tensor.begin < begin || tensor.begin > end) continue;
    check(begin, end, [&] { return allocation.name; });
    if (writes && allocation.role == Role::kInput)
      Fail(FaultKind::kBounds, "writes to ", allocation.name, ", which is an input");
    return {allocation.memory.get(), address - begin, Scope::kGm, &allocation};
  }
  Fail(FaultKind::kBounds, tensor.scope == Scope::kGm
                               ? "uses a GlobalTensor that starts outside every allocation"
                               : "uses a tensor that has no buffer");
}

bool Core::Covers(const Clock& clock, uint32_t step) const {
  if (step < machine_.first_step) return true;
  const Step& earlier = machine_.steps[step];
  const int pipe = static_cast<int>(earlier.pipe);
  if (earlier.core == id_ && earlier.time <= clock.own[pipe]) return true;
  return earlier.time <= clock.Heard(earlier.core, pipe);
}

void Core::CheckOwnOverlap(const Place& place, const Access& earlier, ByteMask bytes,
                           bool writes) const {
  bytes &= earlier.bytes;
  if (writes == earlier.writes) {
    if (overlap_ != Overlap::kWriteOnce) return;
    Fail(FaultKind::kOverlap, "writes ", Describe(place, bytes), " twice, in no fixed order");
  }
  if (overlap_ == Overlap::kNone)
    Fail(FaultKind::kOverlap, "may not both read and write ", Describe(place, bytes));
  if (overlap_ == Overlap::kReadThenWrite && !writes)
    Fail(FaultKind::kOverlap, "reads ", Describe(place, bytes), ", which an earlier repeat wrote");
}

bool Core::Follows(const Access& earlier) const {
  const Step& other = machine_.steps[earlier.step];
  if (other.core == id_) {
    // S is serial, and has its value before it issues anything else.
    if (other.pipe == Pipe::kS && (pipe_ == Pipe::kS || !earlier.writes)) return true;
    if (other.pipe == pipe_ && other.orders_its_pipe) return true;
  }
  // S issues every instruction, so all pipes know what it knows.
  return Covers(ClockOf(pipe_), earlier.step) || Covers(ClockOf(Pipe::kS), earlier.step);
}

void Core::FailRace(const Place& place, const Access& earlier, ByteMask bytes, bool writes) const {
  const Step& other = machine_.steps[earlier.step];
  std::string remedy = "SyncAll or flag between cores";
  if (other.core == id_) {
    remedy = other.pipe == pipe_ ? absl::StrCat("PipeBarrier<PIPE_", NameOf(pipe_), ">")
                                 : absl::StrCat(NameOf(other.pipe), "_", NameOf(pipe_), " event");
  }
  Fail(FaultKind::kRace, writes ? "writes " : "reads ", Describe(place, bytes), ", which ",
       other.name, " at line ", other.site.line,
       other.core == id_ ? "" : absl::StrCat(" on ", NameOf(other.core)), " may still be ",
       earlier.writes ? "writing" : "reading", "; no ", remedy, " orders them");
}

void Core::TouchBlock(const Place& place, ByteMask bytes, bool writes) {
  const auto meet = [&](const Access& earlier) {
    const Step& other = machine_.steps[earlier.step];
    const bool may_collide = place.allocation != nullptr && place.allocation->stores_may_collide &&
                             other.site.line == site().line && other.site.file == site().file;
    // Whatever waits for this access also waits for its pipe's earlier ones.
    if (writes == earlier.writes && (!writes || may_collide))
      return other.core == id_ && other.pipe == pipe_;
    if (earlier.step == step_) {
      CheckOwnOverlap(place, earlier, bytes, writes);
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
  std::memcpy(data, place.memory->data() + place.offset, kBlockBytes);
  std::memcpy(known, place.memory->known() + place.offset, kBlockBytes);
}

void Core::WriteBlock(const Tensor& tensor, int64_t offset, ByteMask bytes, const uint8_t* data,
                      const uint8_t* known) {
  const Place place = Locate(tensor, offset, kBlockBytes, true);
  TouchBlock(place, bytes, true);
  if (bytes == kWholeBlock) {
    std::memcpy(place.memory->data() + place.offset, data, kBlockBytes);
    std::memcpy(place.memory->known() + place.offset, known, kBlockBytes);
    return;
  }
  for (; bytes != 0; bytes &= bytes - 1) {
    const int i = std::countr_zero(bytes);
    place.memory->data()[place.offset + i] = data[i];
    place.memory->known()[place.offset + i] = known[i];
  }
}

}  // namespace tilesmith::emulator
