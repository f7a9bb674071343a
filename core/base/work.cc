#include "core/base/work.h"

#include <utility>

#include "core/base/error.h"
#include "core/base/work_meter.h"

namespace tilesmith {
namespace {

thread_local const WorkBudget* metered = nullptr;
thread_local int64_t counted = 0;

}  // namespace

WorkMeter::WorkMeter(const WorkBudget& budget) {
  metered = &budget;
  counted = 0;
}

WorkMeter::~WorkMeter() { metered = nullptr; }

void CountWork(int64_t units) { counted += units; }

WorkBudget::WorkBudget(int64_t limit, StopCheck should_stop)
    : limit_(limit), should_stop_(std::move(should_stop)) {}

absl::Status WorkBudget::Spend(int64_t units) {
  // About a millisecond of work.
  constexpr int64_t kUnitsPerPoll = 8192;
  if (!status_.ok()) return status_;
  spent_ += units + (metered == this ? std::exchange(counted, 0) : 0);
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
