#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace tilesmith {

// Lends threads to long lists of work, with one bound for all callers together. Thread-safe.
class SpareThreads {
 public:
  explicit SpareThreads(int64_t count) : idle_(count) {}

  // Calls `work` once for each index below `count`, on this thread and any that are spare, and
  // returns when all are done. It passes on what `work` throws.
  void ForEach(size_t count, const std::function<void(size_t)>& work);

 private:
  std::atomic<int64_t> idle_;
};

}  // namespace tilesmith
