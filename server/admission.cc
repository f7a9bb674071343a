#include "server/admission.h"

namespace tilesmith::server {

Admission::Verdict Admission::Enter() {
  const std::scoped_lock lock(mutex_);
  if (draining_) return Verdict::kDraining;
  if (in_flight_ >= capacity_) return Verdict::kFull;
  ++in_flight_;
  ++admitted_;
  return Verdict::kAdmitted;
}

void Admission::Leave() {
  const std::scoped_lock lock(mutex_);
  if (--in_flight_ == 0 && draining_) emptied_.notify_all();
}

bool Admission::Drain(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  draining_ = true;
  abandoned_ = !emptied_.wait_for(lock, patience, [&] { return in_flight_ == 0; });
  return !abandoned_;
}

int64_t Admission::in_flight() const {
  const std::scoped_lock lock(mutex_);
  return in_flight_;
}

bool Quota::Take(int64_t amount, std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  if (!given_.wait_for(lock, patience, [&] { return left_ >= amount; })) return false;
  left_ -= amount;
  return true;
}

void Quota::Give(int64_t amount) {
  const std::scoped_lock lock(mutex_);
  left_ += amount;
  given_.notify_all();
}

bool Throttle::Allow(std::chrono::steady_clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  if (now >= window_end_) {
    window_end_ = now + std::chrono::seconds(1);
    left_ = per_second_;
  }
  return left_-- > 0;
}

}  // namespace tilesmith::server
