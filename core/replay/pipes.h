// Checks one core's synchronisation by happens-before, so a race is found whatever the timing.
//
// Each pipe numbers its work, and has a vector clock: for every pipe, the last work that is known
// to have ended before its own next work starts. A flag carries its source's clock, and all that
// the source has issued, to its target. A barrier does the same within one pipe. Two accesses to a
// block of UB, one of them a write, race unless the later one's clock covers the earlier.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/replay/program.h"
#include "core/target/target.h"

namespace tilesmith::replay {

class Pipes {
 public:
  explicit Pipes(const Target& target);

  // The end of a stage orders everything. Flags keep their state.
  void EndStage();
  absl::Status CheckFlagsAreDown() const;

  // Starts a transfer or a call, whose accesses follow. The step must outlive the stage.
  void Issue(Pipe pipe, const Step& step);
  absl::Status Access(int64_t begin, int64_t end, bool writes);

  absl::Status Set(const Step& step, int64_t id);
  absl::Status Wait(const Step& step, int64_t id);
  void Barrier(Pipe pipe);

  // The number of the latest transfer or call, from 1 in each stage.
  int64_t number() const { return current_.number; }
  // Whether that work of `pipe` ends before the latest transfer or call starts.
  bool HasEnded(Pipe pipe, int64_t number) const { return clocks_[current_.pipe][pipe] >= number; }

 private:
  using Clock = std::array<int64_t, kPipeCount>;

  struct Work {
    Pipe pipe = kLoadPipe;
    int64_t number = 0;
    const Step* step = nullptr;
  };
  struct History {
    Work write;
    // The latest of each pipe since then.
    std::array<Work, kPipeCount> reads;
  };
  struct Event {
    // The step that raised it; null while it is down.
    const Step* set = nullptr;
    int64_t id = 0;
    Clock clock = {};
    // The latest wait's number in the target pipe.
    int64_t wait = 0;
  };

  absl::StatusOr<Event*> EventOf(const Flag& flag, int64_t id);
  std::map<int64_t, History>::iterator SplitAt(int64_t byte);
  bool Races(const Work& earlier) const;

  const Target* target_;
  Clock issued_ = {};
  std::array<Clock, kPipeCount> clocks_ = {};
  Work current_;
  // By source, target and id.
  std::vector<Event> events_;
  // Each entry holds from its byte of UB up to the next entry's.
  std::map<int64_t, History> history_ = {{0, History()}};
};

}  // namespace tilesmith::replay
