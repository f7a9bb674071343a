#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "absl/status/status.h"
#include "core/replay/pipes.h"
#include "core/replay/program.h"

namespace tilesmith::replay {

// The counters between a group's cube core and its two vector cores, for one stage. Each count
// carries the clock of the pipe that set it to the core that takes it.
class CoreFlags {
 public:
  static constexpr int64_t kIds = 8;
  static constexpr int64_t kMaxCount = 15;

  // Fails unless the counter stays within its limit under every timing.
  absl::Status Set(const Pipes& pipes, Member member, const Step& step);
  // False if the core must wait for another one.
  bool TryWait(Pipes& pipes, Member member, const Step& step);
  absl::Status CheckAllTaken() const;

 private:
  // One way between the cube core and one vector core.
  struct Counter {
    std::deque<Clock> counts;
    // The number of each wait so far, on its core's scalar pipe.
    std::vector<int64_t> waits;
  };
  struct Channel {
    // Its latest set, and the core that ran it.
    const Step* set = nullptr;
    Member setter = kCubeCore;
    // By vector core.
    std::array<Counter, 2> counters;
  };

  std::array<Channel, kIds> channels_;
};

}  // namespace tilesmith::replay
