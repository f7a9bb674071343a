#pragma once

#include <cstdint>
#include <vector>

namespace tilesmith {

// The divisors of one number that do not pass a limit. Factoring stops at the smaller of the limit
// and the square root of what is left.
class Divisors {
 public:
  // Both are positive.
  Divisors(int64_t number, int64_t limit);

  // The largest that is at most `bound`, which is positive.
  int64_t Largest(int64_t bound) const;
  // Largest first.
  std::vector<int64_t> All() const;

 private:
  int64_t limit_;
  int twos_;
  std::vector<int64_t> odd_;
};

}  // namespace tilesmith
