#include "core/base/work.h"

#include <utility>

#include "core/base/error.h"

namespace tilesmith {

WorkBudget::WorkBudget(int64_t limit, StopCheck should_stop)
    : limit_(limit), should_stop_(std::move(should_stop)) {}

absl::Status WorkBudget::Spend(int64_t units) {
  // About a millisecond of work.
  constexpr int64_t kUnitsPerPoll = 8192;
  if (!status_.ok()) return status_;
  spent_ += units;
  if (spent_ > limit_) {
    status_ = Refuse(v1::REASON_LIMIT, "kernel", "compiling it passes the work limit of ", limit_,
                     " units; split it into smaller kernels, or use fewer dynamic dims");
  } else if (spent_ >= next_poll_) {
    next_poll_ = spent_ + kUnitsPerPoll;
    if (should_stop_ && should_stop_()) status_ = Stopped();
  }
  return status_;
}

absl::Status Stopped() {
  return Refuse(v1::REASON_STOPPED, "", "the call was cancelled or ran out of time");
}

}  // namespace tilesmith
