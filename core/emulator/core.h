// One core's pipes, and the checks on each access to memory.
//
// Instructions take effect in program order, but the chip runs its pipes at once. So each pipe has
// a vector clock of the work that is known to have ended, which flags and barriers advance. Two
// accesses to a byte, one a write, race unless the later one's clock covers the earlier one.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "core/emulator/clock.h"
#include "core/emulator/emulator.h"
#include "core/emulator/include/emulator_cube_calls.h"
#include "core/emulator/include/emulator_runtime.h"
#include "core/emulator/instructions.h"
#include "core/emulator/memory.h"

namespace tilesmith::emulator {

inline constexpr int kEventIds = 8;
// In the order of Pipe.
inline constexpr std::array kCyclesOfPipe = {
    &PipeCycles::scalar, &PipeCycles::vector, &PipeCycles::mte2,   &PipeCycles::mte3,
    &PipeCycles::mte1,   &PipeCycles::cube,   &PipeCycles::fixpipe};

// What the process that runs the kernels leaves for its parent.
struct Report {
  enum class State : uint8_t { kRunning, kFaulted, kRefused, kReturned } state = State::kRunning;
  // The fault's place or, until then, the last call that was made. The parent reads `file`, since
  // `site` points into a library that it has not loaded.
  Site site = Site(0, nullptr);
  std::array<char, 1024> file = {};
  CoreId core;
  FaultKind kind = FaultKind::kCrash;
  absl::StatusCode refusal = absl::StatusCode::kOk;
  std::array<char, 1024> message = {};
  // The most that any launch asked for.
  int64_t vector_cores = 0;
  int64_t cube_cores = 0;

  void MoveTo(Site place);
  [[noreturn]] void Exit(State result, absl::string_view text = "");
};

struct Allocation {
  std::string name;
  Role role;
  std::unique_ptr<Memory> memory;
  bool stores_may_collide;
};

// An instruction that ran.
struct Step {
  Site site;
  absl::string_view name;
  CoreId core;
  Pipe pipe;
  // Whether the hardware holds back those of its pipe's later instructions that depend on it.
  bool orders_its_pipe;
  // Its place among its pipe's instructions, from 1.
  uint32_t time;
};

// What all cores share.
struct Machine {
  // Ends the process.
  [[noreturn]] void Fail(FaultKind kind, Site site, CoreId core, absl::string_view message) const;
  // In bytes, for a core's own memory.
  int64_t Capacity(Scope scope) const;

  Arch arch;
  Hardware hardware;
  Report* report;
  // For each physical vector core, and then each cube core.
  PipeCycles* cycles;
  std::vector<Allocation> allocations;
  std::deque<Step> steps;
  // Earlier steps belong to launches that have ended.
  uint32_t first_step = 0;
};

// What one instruction may do with a byte that it touches twice.
enum class Overlap : uint8_t {
  kNone,           // It may not both read and write it.
  kReadThenWrite,  // It may not read it once it has written it.
  kWriteOnce,      // It may not write it twice.
  kAny,
};

// By scope. Null for those that the core lacks.
using Memories = std::array<std::unique_ptr<Memory>, kScopes>;

struct MaskRegister {
  // Whether `low` counts the lanes of a whole call. If not, each lane of a repeat has a bit.
  bool counts = false;
  uint64_t low = ~uint64_t{0};
  uint64_t high = ~uint64_t{0};
};

class Core {
 public:
  Core(Machine& machine, CoreId id, const Memories& memories)
      : saturation{machine.hardware.starts_saturating},
        machine_(machine),
        id_(id),
        memories_(memories) {}

  Machine& machine() const { return machine_; }
  Arch arch() const { return machine_.arch; }
  CoreId id() const { return id_; }
  Site site() const { return machine_.report->site; }

  // Names the call that faults are blamed on.
  void Enter(Site site, absl::string_view name);
  // Starts an instruction of that call, to which later accesses belong.
  void Issue(Pipe pipe, Overlap overlap = Overlap::kAny);
  void Allow(Overlap overlap) { overlap_ = overlap; }
  void OrderWithinPipe() { machine_.steps[step_].orders_its_pipe = true; }
  void Charge(Pipe pipe, double cycles) const;

  // The message follows the call's name.
  template <typename... Pieces>
  [[noreturn]] void Fail(FaultKind kind, const Pieces&... pieces) const {
    machine_.Fail(kind, site(), id_, absl::StrCat(name_, " ", pieces...));
  }
  void CheckRange(absl::string_view what, int64_t value, int64_t least, int64_t most) const;
  void CheckAligned(absl::string_view what, const Tensor& tensor,
                    int64_t bytes = kBlockBytes) const;
  void CheckType(Op op, Type type) const;
  void CheckScope(absl::string_view what, const Tensor& tensor, Scopes allowed) const;
  // Fails if this kind of core lacks the pipe.
  void CheckPipe(Pipe pipe) const;

  // All of one of the core's memories.
  Tensor Whole(Scope scope) const;

  // These check bounds, races and overlap. Offsets are in bytes from the tensor's start.
  void Read(const Tensor& tensor, int64_t offset, int64_t bytes, uint8_t* data, uint8_t* known);
  void Write(const Tensor& tensor, int64_t offset, int64_t bytes, const uint8_t* data,
             const uint8_t* known);
  // The same for some bytes of one block on the chip. A read fills all 32 B.
  void ReadBlock(const Tensor& tensor, int64_t offset, ByteMask bytes, uint8_t* data,
                 uint8_t* known);
  void WriteBlock(const Tensor& tensor, int64_t offset, ByteMask bytes, const uint8_t* data,
                  const uint8_t* known);
  // Leaves junk in the bytes.
  void Clobber(const Tensor& tensor, int64_t offset, int64_t bytes);

  struct Place {
    Memory* memory;
    int64_t offset;
    Scope scope;
    // Null on the chip.
    const Allocation* allocation;
  };
  // Checks only bounds.
  Place Locate(const Tensor& tensor, int64_t offset, int64_t bytes, bool writes) const;
  // Checks races and overlap, and records the access.
  void Touch(const Place& place, int64_t bytes, bool writes);

  void SetFlag(Event event, int id);
  void WaitFlag(Event event, int id);
  void Barrier(Pipe pipe);
  void CheckNoFlagIsSet() const;
  const Clock& ClockOf(Pipe pipe) const { return clocks_[static_cast<int>(pipe)]; }
  bool Covers(const Clock& clock, uint32_t step) const;
  // What has ended once all that was issued to the pipe has.
  Clock ClockAfter(Pipe pipe) const;
  // The pipe passes a wait for other cores. Returns the place of this wait among all, from 1.
  uint32_t Hear(Pipe pipe, const Clock& clock);

  MaskRegister mask;
  // The scale of a cast from int32 to half. The 910B class starts with whatever was left there.
  std::optional<float> deq_scale;
  FixpipeRegisters fixpipe;
  Saturation saturation;

 private:
  struct Flag {
    std::optional<Site> set_at;
    Clock clock;
  };

  Flag& FlagOf(Event event, int id);
  [[noreturn]] void FailBounds(bool writes, int64_t offset, int64_t bytes, absl::string_view name,
                               int64_t size) const;
  void TouchBlock(const Place& place, ByteMask bytes, bool writes);
  void CheckOwnOverlap(const Place& place, const Access& earlier, ByteMask bytes,
                       bool writes) const;
  // Whether the current instruction starts after that access has ended.
  bool Follows(const Access& earlier) const;
  [[noreturn]] void FailRace(const Place& place, const Access& earlier, ByteMask bytes,
                             bool writes) const;

  Machine& machine_;
  CoreId id_;
  const Memories& memories_;

  absl::string_view name_;
  uint32_t step_ = 0;
  Pipe pipe_ = Pipe::kS;
  Overlap overlap_ = Overlap::kAny;

  Times issued_ = {};
  std::array<Clock, kPipes> clocks_;
  std::array<Flag, kPipes * kPipes * kEventIds> flags_;
};

}  // namespace tilesmith::emulator
