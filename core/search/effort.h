#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "core/base/limits.h"

namespace tilesmith {

// The steps that a budget allows for each candidate. A step is one instruction run on the halves of
// a box, or about as much other work.
inline constexpr int64_t kStepsPerCandidate = 64;

// What the searches for one request may spend, and what they have spent. Steps bound the time that
// a large problem takes, and candidates that of a small one.
struct Effort {
  int64_t budget = kSearchBudget;
  bool prune = true;
  std::function<bool()> should_stop;
  int64_t step_budget = budget * kStepsPerCandidate;

  int64_t candidates = 0;
  int64_t steps = 0;
  bool gave_up = false;  // A budget ran out, or `should_stop` said so.
  bool stopped = false;

  // Asks `should_stop` now.
  bool IsStopped() { return stopped = stopped || (should_stop && should_stop()); }

  // False once it has given up.
  bool Spend(int64_t more_candidates, int64_t more_steps) {
    // About a tenth of a millisecond of work.
    constexpr int64_t kStepsPerStopCheck = 1 << 15;
    candidates += more_candidates;
    const int64_t before = std::exchange(steps, steps + more_steps);
    if (steps / kStepsPerStopCheck != before / kStepsPerStopCheck) IsStopped();
    gave_up = gave_up || stopped || candidates > budget || steps > step_budget;
    return !gave_up;
  }
};

}  // namespace tilesmith
