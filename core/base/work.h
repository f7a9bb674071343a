#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/status.h"

namespace tilesmith {

// Work stands for memory too: a unit holds about so many bytes.
inline constexpr int64_t kBytesPerUnit = 16;

// Polled during long work, by one thread at a time; true ends the call with CANCELLED. May be
// empty.
using StopCheck = std::function<bool()>;

// What compiling one kernel may spend. It counts work and not time, so that every replica refuses
// the same requests. A unit is about one expression node built or visited. Not thread-safe.
class WorkBudget {
 public:
  explicit WorkBudget(int64_t limit, StopCheck should_stop = {});

  // Fails once the limit is passed or the caller has given up, and from then on.
  absl::Status Spend(int64_t units);

  int64_t spent() const { return spent_; }
  int64_t limit() const { return limit_; }

 private:
  int64_t limit_;
  StopCheck should_stop_;
  int64_t spent_ = 0;
  int64_t next_poll_ = 0;
  absl::Status status_;
};

// The failure of a call whose StopCheck said so.
absl::Status Stopped();

}  // namespace tilesmith
