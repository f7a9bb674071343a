#include "core/emulator/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>

namespace tilesmith::emulator {
namespace {

// A multiple of any page size.
constexpr int64_t kGuardBytes = 1 << 20;

}  // namespace

Pages::Pages(int64_t bytes, bool shared) : bytes_(std::max<int64_t>(bytes, 1)) {
  constexpr int kFlags = MAP_ANONYMOUS | MAP_NORESERVE;
  void* all = mmap(nullptr, bytes_ + 2 * kGuardBytes, PROT_NONE, kFlags | MAP_PRIVATE, -1, 0);
  if (all == MAP_FAILED) return;
  void* usable = mmap(static_cast<uint8_t*>(all) + kGuardBytes, bytes_, PROT_READ | PROT_WRITE,
                      kFlags | MAP_FIXED | (shared ? MAP_SHARED : MAP_PRIVATE), -1, 0);
  if (usable != MAP_FAILED) {
    data_ = static_cast<uint8_t*>(usable);
  } else {
    munmap(all, bytes_ + 2 * kGuardBytes);
  }
}

Pages::~Pages() {
  if (data_ != nullptr) munmap(data_ - kGuardBytes, bytes_ + 2 * kGuardBytes);
}

Memory::Memory(uint8_t* data, int64_t bytes)
    : data_(data),
      bytes_(bytes),
      shadow_(DivideUp(bytes, kBlockBytes) * (kBlockBytes + sizeof(uint32_t))),
      heads_(ok()
                 ? reinterpret_cast<uint32_t*>(known() + DivideUp(bytes, kBlockBytes) * kBlockBytes)
                 : nullptr) {}

void Memory::Reset() {
  std::fill_n(known(), used_blocks_ * kBlockBytes, 0);
  std::fill_n(heads_, used_blocks_, 0);
  used_blocks_ = 0;
  accesses_.resize(1);
  free_ = 0;
}

const Access* Memory::LastWrite(int64_t offset) const {
  for (uint32_t i = heads_[offset / kBlockBytes]; i != 0; i = accesses_[i].next) {
    if (accesses_[i].writes && (accesses_[i].bytes & BytesFrom(offset % kBlockBytes, 1)) != 0)
      return &accesses_[i];
  }
  return nullptr;
}

}  // namespace tilesmith::emulator
