// Bounds the memory that all calls hold together for one purpose.
//
// Light calls share a pool. A call that outgrows its part of the pool is heavy, and heavy calls
// take turns: only one at a time has the turn, and only the limits on one request bound it. Nobody
// waits while holding memory. A call that is denied unwinds, waits with nothing, and starts again.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <utility>

#include "absl/status/status.h"
#include "core/base/work.h"

namespace tilesmith {

class Claim;

// Thread-safe.
class MemoryGate {
 public:
  // `after_turn`, if not empty, runs before the turn passes on.
  MemoryGate(int64_t pool_bytes, std::function<void()> after_turn)
      : pool_bytes_(pool_bytes), after_turn_(std::move(after_turn)) {}

  int64_t waiting() const;

 private:
  friend class Claim;

  const int64_t pool_bytes_;
  const std::function<void()> after_turn_;
  mutable std::mutex mutex_;
  std::condition_variable freed_;
  int64_t pooled_bytes_ = 0;
  const Claim* turn_ = nullptr;
  std::deque<const Claim*> queue_;
};

// What one call holds. Add is thread-safe; the rest is for the call's own thread.
class Claim {
 public:
  enum class Kind : uint8_t { kMayBeHeavy, kLightOnly };

  explicit Claim(MemoryGate& gate, Kind kind = Kind::kMayBeHeavy) : gate_(gate), kind_(kind) {}
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  // Counts `bytes` more, or fewer if negative. It never waits. False if they are denied.
  bool Add(int64_t bytes);
  bool denied() const;

  // For a call that has unwound. Forgets what was added and, if it was denied, waits until another
  // attempt will get further. It keeps the turn if it has it.
  absl::Status Wait(const StopCheck& should_stop);

  // Passes the turn on, if what is held now fits the pool.
  void OfferTurn();
  // Gives up everything, the turn included.
  void Release();

 private:
  bool FitsPool(int64_t bytes) const;
  void SetPooled(int64_t bytes);
  void EndTurn(std::unique_lock<std::mutex>& lock);

  MemoryGate& gate_;
  const Kind kind_;
  // The gate's mutex guards these.
  int64_t held_bytes_ = 0;
  int64_t pooled_bytes_ = 0;
  int64_t reserved_bytes_ = 0;
  int64_t denied_bytes_ = 0;
  int waits_ = 0;
};

// A part of a claim that ends with its scope.
class Hold {
 public:
  explicit Hold(Claim& claim) : claim_(&claim) {}
  Hold(Hold&& other) noexcept : claim_(other.claim_), bytes_(std::exchange(other.bytes_, 0)) {}
  ~Hold() { Set(0).IgnoreError(); }

  // Fails if the bytes are denied.
  absl::Status Set(int64_t bytes);

 private:
  Claim* claim_;
  int64_t bytes_ = 0;
};

// How often a call that waits asks whether it should stop.
inline constexpr std::chrono::milliseconds kStopPollInterval{10};

}  // namespace tilesmith
