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
#include "core/emulator/emulator.h"
#include "core/emulator/include/emulator_runtime.h"
#include "core/emulator/memory.h"

namespace tilesmith::emulator {

inline constexpr int kEventIds = 8;

// What the process that runs the kernels leaves for its parent.
struct Report {
  enum class State : uint8_t { kRunning, kFaulted, kRefused, kReturned } state = State::kRunning;
  // The fault's place or, until then, the last call that was made. The parent reads `file`, since
  // `site` points into a library that it has not loaded.
  Site site = Site(0, nullptr);
  std::array<char, 1024> file = {};
  int core = -1;
  FaultKind kind = FaultKind::kCrash;
  absl::StatusCode refusal = absl::StatusCode::kOk;
  std::array<char, 1024> message = {};
  int64_t cores_used = 0;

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
  int core;
  Pipe pipe;
  // Its place among its pipe's instructions, from 1.
  uint32_t time;
};

// What all cores share.
struct Machine {
  // Ends the process.
  [[noreturn]] void Fail(FaultKind kind, Site site, int core, absl::string_view message) const;

  Arch arch;
  Hardware hardware;
  Report* report;
  // For each physical core.
  PipeCycles* cycles;
  std::vector<Allocation> allocations;
  std::deque<Step> steps;
  // Earlier steps belong to launches that have ended.
  uint32_t first_step = 0;
};

// For each pipe, the time of its last instruction that is known to have ended.
struct Clock {
  void Join(const Clock& other);

  std::array<uint32_t, kPipes> own = {};
  // At core × kPipes + pipe. Null until cores synchronise.
  std::shared_ptr<const std::vector<uint32_t>> all_cores;
};

// What one instruction may do with a byte that it both reads and writes.
enum class Overlap : uint8_t { kNone, kReadThenWrite, kAny };

struct MaskRegister {
  // Whether `low` counts the lanes of a whole call. If not, each lane of a repeat has a bit.
  bool counts = false;
  uint64_t low = ~uint64_t{0};
  uint64_t high = ~uint64_t{0};
};

class Core {
 public:
  Core(Machine& machine, int index, Memory& ub) : machine_(machine), index_(index), ub_(ub) {}

  Machine& machine() const { return machine_; }
  Arch arch() const { return machine_.arch; }
  int index() const { return index_; }
  Site site() const { return machine_.report->site; }

  // Names the call that faults are blamed on.
  void Enter(Site site, absl::string_view name);
  // Starts an instruction of that call, to which later accesses belong.
  void Issue(Pipe pipe, Overlap overlap = Overlap::kAny);
  void Allow(Overlap overlap) { overlap_ = overlap; }
  void Charge(Pipe pipe, double cycles) const;

  // The message follows the call's name.
  template <typename... Pieces>
  [[noreturn]] void Fail(FaultKind kind, const Pieces&... pieces) const {
    machine_.Fail(kind, site(), index_, absl::StrCat(name_, " ", pieces...));
  }
  void CheckRange(absl::string_view what, int64_t value, int64_t least, int64_t most) const;
  void CheckAligned(absl::string_view what, const Tensor& tensor,
                    int64_t bytes = kBlockBytes) const;
  void CheckType(Op op, Type type) const;

  // These check bounds, races and overlap. Offsets are in bytes from the tensor's start.
  void Read(const Tensor& tensor, int64_t offset, int64_t bytes, uint8_t* data, uint8_t* known);
  void Write(const Tensor& tensor, int64_t offset, int64_t bytes, const uint8_t* data,
             const uint8_t* known);
  // The same for some bytes of one block of UB. A read fills all 32 B.
  void ReadBlock(const Tensor& tensor, int64_t offset, ByteMask bytes, uint8_t* data,
                 uint8_t* known);
  void WriteBlock(const Tensor& tensor, int64_t offset, ByteMask bytes, const uint8_t* data,
                  const uint8_t* known);
  // Leaves junk in the bytes.
  void Clobber(const Tensor& tensor, int64_t offset, int64_t bytes);

  struct Place {
    Memory* memory;
    int64_t offset;
    // Null in UB.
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
  // Tells every pipe that this work has ended.
  void Learn(const Clock& clock);

  MaskRegister mask;
  // The scale of a cast from int32 to half. The 910B class starts with whatever was left there.
  std::optional<float> deq_scale;

 private:
  struct Flag {
    std::optional<Site> set_at;
    Clock clock;
  };

  Flag& FlagOf(Event event, int id);
  [[noreturn]] void FailBounds(bool writes, int64_t offset, int64_t bytes, absl::string_view name,
                               int64_t size) const;
  void TouchBlock(const Place& place, ByteMask bytes, bool writes);
  void CheckOwnOverlap(const Place& place, ByteMask bytes, bool writes) const;
  // Whether the current instruction starts after that access has ended.
  bool Follows(const Access& earlier) const;
  [[noreturn]] void FailRace(const Place& place, const Access& earlier, ByteMask bytes,
                             bool writes) const;

  Machine& machine_;
  int index_;
  Memory& ub_;

  absl::string_view name_;
  uint32_t step_ = 0;
  Pipe pipe_ = Pipe::kS;
  Overlap overlap_ = Overlap::kAny;

  std::array<uint32_t, kPipes> issued_ = {};
  std::array<Clock, kPipes> clocks_;
  std::array<Flag, kPipes * kPipes * kEventIds> flags_;
};

}  // namespace tilesmith::emulator
