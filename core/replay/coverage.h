#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"

namespace tilesmith::replay {

// `rows` runs of `length` bytes, `pitch` apart, that one core or group touches.
struct Stripes {
  int64_t begin = 0;
  int64_t length = 0;
  int64_t rows = 1;
  // At least `length`.
  int64_t pitch = 0;
  int64_t core = 0;

  int64_t end() const { return begin + (rows - 1) * pitch + length; }
  bool Covers(int64_t byte) const {
    return byte >= begin && byte < end() && (byte - begin) % pitch < length;
  }
};

// A list of stripes that joins neighbours, and gives up when it grows too long to be worth keeping.
class StripeList {
 public:
  void Add(const Stripes& stripes);
  bool complete() const { return complete_; }
  const std::vector<Stripes>& all() const { return all_; }

 private:
  std::vector<Stripes> all_;
  bool complete_ = true;
};

// Whether stripes write each byte of a tensor exactly once, in time that depends only on how many
// they are. That is so just when the sum of x^byte over all that is written is the polynomial
// 1 + x + ... + x^(size - 1). The two are compared at one point modulo 2^61 - 1, where different
// polynomials agree with a chance of at most size / 2^61.
class Coverage {
 public:
  void Add(const Stripes& stripes);
  // The stripes must lie within `size`. A fault names the first wrong byte of `name`.
  absl::Status Check(int64_t size, const std::string& name);

 private:
  uint64_t Signature(const Stripes& stripes);
  uint64_t SignatureBelow(const Stripes& stripes, int64_t limit);

  StripeList list_;
  uint64_t signature_ = 0;
  // By length, rows and pitch, for stripes that begin at 0.
  absl::flat_hash_map<std::array<int64_t, 3>, uint64_t> patterns_;
};

}  // namespace tilesmith::replay
