// Tracks what happens before what among the pipes of one group of cores, so that a race is found
// whatever the timing.
//
// Each pipe numbers its work, and has a vector clock: for every pipe of the group, the last work
// that is known to have ended before its own next work starts. A flag carries its source's clock,
// and all that the source has issued, to its target. A barrier does the same within one pipe.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <tuple>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/replay/chip_rules.h"
#include "core/replay/program.h"

namespace tilesmith::replay {

// One pipe of one core.
struct Lane {
  Member member = kFirstVectorCore;
  Pipe pipe = kLoadPipe;

  size_t place() const { return member * kPipeCount + pipe; }
  bool operator==(const Lane&) const = default;
};

using Clock = std::array<int64_t, kMemberCount * kPipeCount>;

// A transfer or a call. Each lane numbers them from 1 in each stage.
struct Work {
  Lane lane;
  int64_t number = 0;
  const Step* step = nullptr;
};

class Pipes {
 public:
  explicit Pipes(const ChipRules& rules) : rules_(&rules) {}

  // The end of a stage orders everything. Flags keep their state.
  void EndStage();
  absl::Status CheckFlagsAreDown(Member member) const;

  // Starts the work of `step`, which must outlive the stage.
  void Issue(Member member, const Step& step);
  const Work& current() const { return current_; }
  // Whether that work of `lane` ends before the current work starts.
  bool HasEnded(Lane lane, int64_t number) const {
    return clocks_[current_.lane.place()][lane.place()] >= number;
  }

  absl::Status Set(Member member, const Step& step, int64_t id);
  absl::Status Wait(Member member, const Step& step, int64_t id);
  void Barrier(Lane lane);

  // What has ended by the time that a flag is raised which `lane` sets now.
  Clock Signal(Lane lane) const;
  // Holds back all of a core's later work until `clock`. Gives this wait's number on the core's
  // scalar pipe.
  int64_t Stall(Member member, const Clock& clock);

 private:
  struct Event {
    // The step that raised it; null while it is down.
    const Step* set = nullptr;
    Clock clock = {};
    // The latest wait's number in the target pipe.
    int64_t wait = 0;
  };

  absl::StatusOr<Event*> EventOf(Member member, const Flag& flag, int64_t id);

  const ChipRules* rules_;
  Clock issued_ = {};
  std::array<Clock, std::tuple_size_v<Clock>> clocks_ = {};
  Work current_;
  // By core, source, target and id.
  std::map<std::tuple<Member, Pipe, Pipe, int64_t>, Event> events_;
};

// Makes `clock` cover `other` too.
void Join(Clock& clock, const Clock& other);

}  // namespace tilesmith::replay
