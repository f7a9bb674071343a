// Most of a compile's time and memory go into exprs, which are built by operators that can carry no
// budget. So they count their work here, for the thread that they run on.
#pragma once

#include <cstdint>

#include "core/base/work.h"

namespace tilesmith {

// While it lives, what this thread counts is added to `budget` at each Spend. They do not nest.
class WorkMeter {
 public:
  explicit WorkMeter(const WorkBudget& budget);
  ~WorkMeter();
  WorkMeter(const WorkMeter&) = delete;
  WorkMeter& operator=(const WorkMeter&) = delete;
};

void CountWork(int64_t units);

}  // namespace tilesmith
