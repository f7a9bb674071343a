#include "core/engine/memory_gate.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"

namespace tilesmith {

int64_t MemoryGate::waiting() const {
  const std::scoped_lock lock(mutex_);
  return static_cast<int64_t>(queue_.size());
}

Claim::~Claim() { Release(); }

void Claim::Release() {
  std::unique_lock lock(gate_.mutex_);
  held_bytes_ = reserved_bytes_ = denied_bytes_ = 0;
  SetPooled(0);
  if (gate_.turn_ == this) EndTurn(lock);
}

// A call may have a quarter of what the others leave. So however many calls of one size there are,
// they leave room for smaller ones.
bool Claim::FitsPool(int64_t bytes) const {
  return bytes <= (gate_.pool_bytes_ - gate_.pooled_bytes_ + pooled_bytes_) / 4;
}

void Claim::SetPooled(int64_t bytes) {
  gate_.pooled_bytes_ += bytes - std::exchange(pooled_bytes_, bytes);
}

void Claim::EndTurn(std::unique_lock<std::mutex>& lock) {
  lock.unlock();
  if (gate_.after_turn_) gate_.after_turn_();
  lock.lock();
  gate_.turn_ = nullptr;
  gate_.freed_.notify_all();
}

bool Claim::Add(int64_t bytes) {
  const std::scoped_lock lock(gate_.mutex_);
  const int64_t total = held_bytes_ + bytes;
  if (gate_.turn_ != this) {
    if (total <= pooled_bytes_ || FitsPool(total)) {
      SetPooled(std::max(total, reserved_bytes_));
    } else if (kind_ == Kind::kMayBeHeavy && gate_.turn_ == nullptr && gate_.queue_.empty()) {
      gate_.turn_ = this;
      SetPooled(0);
    } else {
      denied_bytes_ = std::max(denied_bytes_, total);
      return false;
    }
  }
  held_bytes_ = total;
  return true;
}

bool Claim::denied() const {
  const std::scoped_lock lock(gate_.mutex_);
  return denied_bytes_ > 0;
}

absl::Status Claim::Wait(const StopCheck& should_stop) {
  std::unique_lock lock(gate_.mutex_);
  held_bytes_ = 0;
  if (denied_bytes_ == 0) return absl::OkStatus();
  // Doubling bounds the number of attempts.
  const int64_t wanted = 2 * std::exchange(denied_bytes_, 0);
  reserved_bytes_ = 0;
  SetPooled(0);
  ++waits_;
  if (gate_.turn_ == this) return absl::OkStatus();
  gate_.queue_.push_back(this);
  const absl::Cleanup leave = [&] { std::erase(gate_.queue_, this); };
  while (!FitsPool(wanted)) {
    if (gate_.turn_ == nullptr && gate_.queue_.front() == this) {
      gate_.turn_ = this;
      return absl::OkStatus();
    }
    gate_.freed_.wait_for(lock, kStopPollInterval);
    lock.unlock();
    const bool stop = should_stop && should_stop();
    lock.lock();
    if (stop) return Stopped();
  }
  SetPooled(reserved_bytes_ = wanted);
  return absl::OkStatus();
}

void Claim::OfferTurn() {
  std::unique_lock lock(gate_.mutex_);
  // A call that gave the turn up and then needed it again keeps it, so that it ends.
  if (gate_.turn_ != this || waits_ > 1 || !FitsPool(held_bytes_)) return;
  SetPooled(held_bytes_);
  EndTurn(lock);
}

absl::Status Hold::Set(int64_t bytes) {
  if (bytes != bytes_ && !claim_->Add(bytes - bytes_)) return Stopped();
  bytes_ = bytes;
  return absl::OkStatus();
}

}  // namespace tilesmith
