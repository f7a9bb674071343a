#include "core/ops/divisors.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>

namespace tilesmith {
namespace {

// Past the widest row that any real UB holds.
constexpr uint64_t kSieveEnd = 1 << 15;

// n is a multiple of `value` if n * inverse, modulo 2^64, is at most `max_quotient`. That product
// is then the quotient, at a fraction of a division's cost.
struct OddFactor {
  explicit OddFactor(uint64_t odd)
      : value(odd), inverse(odd), max_quotient(std::numeric_limits<uint64_t>::max() / odd) {
    while (inverse * value != 1) inverse *= 2 - inverse * value;  // Newton's iteration.
  }

  uint64_t value;
  uint64_t inverse;
  uint64_t max_quotient;
};

std::vector<OddFactor> SieveOddPrimes() {
  std::vector<OddFactor> primes;
  std::vector<bool> composite(kSieveEnd);
  for (uint64_t n = 3; n < kSieveEnd; n += 2) {
    if (composite[n]) continue;
    primes.emplace_back(n);
    for (uint64_t multiple = n * n; multiple < kSieveEnd; multiple += n) composite[multiple] = true;
  }
  return primes;
}

}  // namespace

Divisors::Divisors(int64_t number, int64_t limit)
    : limit_(limit), twos_(std::countr_zero(static_cast<uint64_t>(number))), odd_{1} {
  uint64_t rest = number >> twos_;
  const auto take_out = [&](const OddFactor& prime) {
    for (size_t first = 0; rest * prime.inverse <= prime.max_quotient; rest *= prime.inverse) {
      const size_t end = odd_.size();
      for (; first < end; ++first) {
        const int64_t multiple = odd_[first] * static_cast<int64_t>(prime.value);
        if (multiple <= limit) odd_.push_back(multiple);
      }
    }
  };
  const auto worth_trying = [&](uint64_t factor) {
    return factor <= static_cast<uint64_t>(limit) && factor * factor <= rest;
  };
  static const std::vector<OddFactor> primes = SieveOddPrimes();
  for (const OddFactor& prime : primes) {
    if (!worth_trying(prime.value)) break;
    take_out(prime);
  }
  for (uint64_t factor = kSieveEnd + 1; worth_trying(factor); factor += 2) {
    if (rest % factor == 0) take_out(OddFactor(factor));
  }
  if (rest > 1 && rest <= static_cast<uint64_t>(limit)) take_out(OddFactor(rest));
}

int64_t Divisors::Largest(int64_t bound) const {
  bound = std::min(bound, limit_);
  int64_t largest = 1;
  for (const int64_t odd : odd_) {
    if (odd > bound) continue;
    const int doublings = static_cast<int>(std::bit_width(static_cast<uint64_t>(bound / odd))) - 1;
    largest = std::max(largest, odd << std::min(twos_, doublings));
  }
  return largest;
}

std::vector<int64_t> Divisors::All() const {
  std::vector<int64_t> all;
  for (const int64_t odd : odd_) {
    for (int shift = 0; shift <= twos_ && (odd << shift) <= limit_; ++shift) {
      all.push_back(odd << shift);
    }
  }
  std::ranges::sort(all, std::greater());
  return all;
}

}  // namespace tilesmith
