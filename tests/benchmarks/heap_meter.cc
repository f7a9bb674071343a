#include "tests/benchmarks/heap_meter.h"

#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <new>

namespace {

thread_local tilesmith::bench::HeapMeter* active_meter = nullptr;

int64_t BlockBytes(void* block) {
  return static_cast<int64_t>(malloc_usable_size(block) + sizeof(size_t));
}

}  // namespace

namespace tilesmith::bench {

HeapMeter::HeapMeter() { active_meter = this; }

HeapMeter::~HeapMeter() { active_meter = nullptr; }

}  // namespace tilesmith::bench

// The standard library's array and nothrow forms call these.
void* operator new(size_t bytes) {
  void* block = std::malloc(std::max<size_t>(bytes, 1));
  if (block == nullptr) throw std::bad_alloc();
  if (active_meter != nullptr) {
    active_meter->total_bytes += BlockBytes(block);
    active_meter->live_bytes += BlockBytes(block);
    active_meter->peak_bytes = std::max(active_meter->peak_bytes, active_meter->live_bytes);
  }
  return block;
}

void operator delete(void* block) noexcept {
  if (active_meter != nullptr && block != nullptr) active_meter->live_bytes -= BlockBytes(block);
  std::free(block);
}

void operator delete(void* block, size_t /*bytes*/) noexcept { operator delete(block); }
