#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace tilesmith::server {

// Bounds the calls that are being worked on, and lets them finish at shutdown. Thread-safe.
class Admission {
 public:
  enum class Verdict { kAdmitted, kFull, kDraining };

  explicit Admission(int64_t capacity) : capacity_(capacity) {}

  // Never waits. Call Leave() after kAdmitted.
  Verdict Enter();
  void Leave();

  // Admits no more calls, and waits for the admitted ones. If `patience` runs out first, it sets
  // abandoned() and gives false.
  bool Drain(std::chrono::milliseconds patience);

  // Whether the admitted calls should give up.
  bool abandoned() const { return abandoned_; }
  int64_t capacity() const { return capacity_; }
  int64_t in_flight() const;
  // How many have been admitted so far.
  int64_t admitted() const { return admitted_; }

 private:
  const int64_t capacity_;
  mutable std::mutex mutex_;
  std::condition_variable emptied_;
  int64_t in_flight_ = 0;
  bool draining_ = false;
  std::atomic<bool> abandoned_ = false;
  std::atomic<int64_t> admitted_ = 0;
};

// An amount that calls take from and give back. Thread-safe.
class Quota {
 public:
  explicit Quota(int64_t amount) : left_(amount) {}

  // False if not enough is left, even after `patience`.
  bool Take(int64_t amount, std::chrono::milliseconds patience = {});
  void Give(int64_t amount);

 private:
  std::mutex mutex_;
  std::condition_variable given_;
  int64_t left_;
};

// Lets a number of events through in each second. Thread-safe.
class Throttle {
 public:
  explicit Throttle(int64_t per_second) : per_second_(per_second) {}

  bool Allow(std::chrono::steady_clock::time_point now);

 private:
  const int64_t per_second_;
  std::mutex mutex_;
  std::chrono::steady_clock::time_point window_end_;
  int64_t left_ = 0;
};

}  // namespace tilesmith::server
