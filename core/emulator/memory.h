// Emulated memory. Beside each byte it keeps which bits are initialised, and beside each block the
// accesses that a later one could race with.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace tilesmith::emulator {

inline constexpr int64_t kBlockBytes = 32;
inline constexpr int64_t kRepeatBytes = 256;

constexpr int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// A bit for each byte of a block.
using ByteMask = uint32_t;
inline constexpr ByteMask kWholeBlock = ~ByteMask{0};

// `count` bytes of a block, from `first` on.
constexpr ByteMask BytesFrom(int64_t first, int64_t count) {
  return static_cast<ByteMask>(((uint64_t{1} << count) - 1) << first);
}

// Zeroed pages, which cost nothing until they are touched, between two that trap any access.
class Pages {
 public:
  // Shared pages show a child process's writes to its parent.
  explicit Pages(int64_t bytes, bool shared = false);
  ~Pages();
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;

  // Null if there was no room.
  uint8_t* data() const { return data_; }

 private:
  int64_t bytes_;
  uint8_t* data_ = nullptr;
};

struct Access {
  // The instruction, as an index into the device's steps.
  uint32_t step = 0;
  // The bytes for which no later access has taken this one's place.
  ByteMask bytes = 0;
  uint32_t next = 0;
  bool writes = false;
};

class Memory {
 public:
  // `data` is padded to a whole block, and outlives this.
  Memory(uint8_t* data, int64_t bytes);

  bool ok() const { return data_ != nullptr && shadow_.data() != nullptr; }
  int64_t bytes() const { return bytes_; }
  uint8_t* data() const { return data_; }
  // A bit is set if that bit of the data is initialised.
  uint8_t* known() const { return shadow_.data(); }

  // Forgets all accesses, and makes what they wrote uninitialised.
  void Reset();

  // Records an access to a block. First it calls `meet` with each earlier one to the same bytes,
  // which returns whether the new access takes its place there.
  template <typename Meet>
  void Record(int64_t block, Access access, const Meet& meet) {
    used_blocks_ = std::max(used_blocks_, block + 1);
    for (uint32_t* link = &heads_[block]; *link != 0;) {
      Access& earlier = accesses_[*link];
      if ((earlier.bytes & access.bytes) != 0 && meet(earlier)) earlier.bytes &= ~access.bytes;
      if (earlier.step == access.step && earlier.writes == access.writes) {
        access.bytes |= earlier.bytes;
        earlier.bytes = 0;
      }
      if (earlier.bytes != 0) {
        link = &earlier.next;
        continue;
      }
      const uint32_t freed = *link;
      *link = earlier.next;
      earlier.next = free_;
      free_ = freed;
    }
    if (free_ == 0) {
      free_ = accesses_.size();
      accesses_.emplace_back();
    }
    const uint32_t index = free_;
    free_ = accesses_[index].next;
    access.next = heads_[block];
    accesses_[index] = access;
    heads_[block] = index;
  }

  // The last write to the byte at `offset`, or null.
  const Access* LastWrite(int64_t offset) const;

 private:
  uint8_t* data_;
  int64_t bytes_;
  Pages shadow_;
  // Each block's accesses are a list in `accesses_`, where index 0 ends a list.
  uint32_t* heads_;
  std::vector<Access> accesses_ = {Access()};
  uint32_t free_ = 0;
  int64_t used_blocks_ = 0;
};

}  // namespace tilesmith::emulator
