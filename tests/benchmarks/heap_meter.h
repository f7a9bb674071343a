#pragma once

#include <cstdint>

namespace tilesmith::bench {

// Counts what this thread takes through operator new while it exists: whole blocks of the
// allocator, headers included. One at a time.
struct HeapMeter {
  HeapMeter();
  HeapMeter(const HeapMeter&) = delete;
  HeapMeter& operator=(const HeapMeter&) = delete;
  ~HeapMeter();

  int64_t total_bytes = 0;
  int64_t live_bytes = 0;
  int64_t peak_bytes = 0;
};

}  // namespace tilesmith::bench
