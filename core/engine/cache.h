#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "core/engine/engine.h"

namespace tilesmith {

// Keeps the most recently used values, within a bound in bytes. A value that somebody holds is not
// evicted, since that would free nothing. Thread-safe.
template <typename Value>
class Cache {
 public:
  explicit Cache(int64_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}

  bool enabled() const { return capacity_bytes_ > 0; }

  // Null on a miss. A caller that will then look under another key leaves that one to count it.
  std::shared_ptr<const Value> Find(absl::string_view key, bool counts_miss = true) {
    const std::scoped_lock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) {
      stats_.misses += counts_miss ? 1 : 0;
      return nullptr;
    }
    ++stats_.hits;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // False if the key is present or no room can be made.
  bool Insert(std::string key, std::shared_ptr<const Value> value, int64_t value_bytes) {
    const int64_t bytes = value_bytes + static_cast<int64_t>(key.capacity()) + kOverheadBytes;
    std::list<Entry> evicted;  // Freed after the lock is released.
    const std::scoped_lock lock(mutex_);
    if (bytes > capacity_bytes_ || index_.contains(key)) return false;
    std::vector<typename std::list<Entry>::iterator> victims;
    int64_t kept_bytes = stats_.bytes;
    for (auto entry = entries_.end(); kept_bytes + bytes > capacity_bytes_;) {
      if (entry == entries_.begin()) return false;
      if ((--entry)->value.use_count() > 1) continue;
      victims.push_back(entry);
      kept_bytes -= entry->bytes;
    }
    for (const auto victim : victims) {
      ++stats_.evictions;
      index_.erase(victim->key);
      evicted.splice(evicted.end(), entries_, victim);
    }
    entries_.push_front({std::move(key), std::move(value), bytes});
    index_.emplace(entries_.front().key, entries_.begin());
    stats_.bytes = kept_bytes + bytes;
    return true;
  }

  CacheStats stats() const {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const Value> value;
    int64_t bytes;
  };
  // The list node, the index slot, the shared pointer's block and their allocator headers.
  static constexpr int64_t kOverheadBytes = 256;

  const int64_t capacity_bytes_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;  // Most recent first. The index's keys point into them.
  absl::flat_hash_map<absl::string_view, typename std::list<Entry>::iterator> index_;
  CacheStats stats_;
};

}  // namespace tilesmith
