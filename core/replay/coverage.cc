#include "core/replay/coverage.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_join.h"
#include "core/replay/fault.h"
#include "core/replay/formula.h"

namespace tilesmith::replay {
namespace {

constexpr size_t kMaxListedStripes = 2'000'000;
constexpr size_t kMaxPatterns = 100'000;
constexpr uint64_t kModulus = (uint64_t{1} << 61) - 1;
// 37 generates the whole group, and so does its power to a prime that does not divide 2^61 - 2.
constexpr uint64_t kGenerator = 37;
constexpr uint64_t kScatter = 1'000'003;

constexpr uint64_t Plus(uint64_t a, uint64_t b) {
  return a + b >= kModulus ? a + b - kModulus : a + b;
}

constexpr uint64_t Times(uint64_t a, uint64_t b) {
  const Wide product = Wide{a} * b;
  return Plus(static_cast<uint64_t>(product) & kModulus, static_cast<uint64_t>(product >> 61));
}

// [i][j] is x^(j * 256^i).
constexpr auto kPowers = [] {
  uint64_t x = 1;
  uint64_t square = kGenerator;
  for (uint64_t rest = kScatter; rest != 0; rest >>= 1, square = Times(square, square)) {
    if ((rest & 1) != 0) x = Times(x, square);
  }
  std::array<std::array<uint64_t, 256>, 8> powers = {};
  for (auto& row : powers) {
    row[0] = 1;
    for (size_t j = 1; j < row.size(); ++j) row[j] = Times(row[j - 1], x);
    x = Times(row.back(), x);
  }
  return powers;
}();

uint64_t PowerOfX(int64_t exponent) {
  uint64_t power = kPowers[0][exponent & 255];
  for (size_t i = 1; (exponent >>= 8) != 0; ++i) power = Times(power, kPowers[i][exponent & 255]);
  return power;
}

// 1 + ratio + ... + ratio^(terms - 1).
uint64_t Series(uint64_t ratio, int64_t terms) {
  uint64_t sum = 0;
  uint64_t power = 1;
  for (auto bit = std::bit_floor(static_cast<uint64_t>(terms)); bit != 0; bit >>= 1) {
    sum = Times(sum, Plus(1, power));
    power = Times(power, power);
    if ((static_cast<uint64_t>(terms) & bit) != 0) {
      sum = Plus(sum, power);
      power = Times(power, ratio);
    }
  }
  return sum;
}

}  // namespace

void StripeList::Add(const Stripes& stripes) {
  Stripes next = stripes;
  if (next.rows == 1 || next.pitch == next.length) {
    next.pitch = next.length *= next.rows;
    next.rows = 1;
  }
  if (!all_.empty() && all_.back().core == next.core) {
    Stripes& last = all_.back();
    if (last.rows == 1 && next.rows == 1 && next.begin == last.end()) {
      last.pitch = last.length += next.length;
      return;
    }
    const int64_t pitch = last.rows == 1 ? next.begin - last.begin : last.pitch;
    if (next.length == last.length && pitch >= last.length &&
        next.begin == last.begin + last.rows * pitch && (next.rows == 1 || next.pitch == pitch)) {
      last.rows += next.rows;
      last.pitch = pitch;
      return;
    }
  }
  complete_ = complete_ && all_.size() < kMaxListedStripes;
  if (complete_) all_.push_back(next);
}

uint64_t Coverage::Signature(const Stripes& stripes) {
  if (patterns_.size() > kMaxPatterns) patterns_.clear();
  const int64_t pitch = stripes.rows > 1 ? stripes.pitch : 0;
  const auto [pattern, added] = patterns_.try_emplace({stripes.length, stripes.rows, pitch});
  if (added) {
    pattern->second =
        Times(Series(PowerOfX(1), stripes.length), Series(PowerOfX(pitch), stripes.rows));
  }
  return Times(pattern->second, PowerOfX(stripes.begin));
}

uint64_t Coverage::SignatureBelow(const Stripes& stripes, int64_t limit) {
  if (limit <= stripes.begin) return 0;
  if (limit >= stripes.end()) return Signature(stripes);
  const int64_t rows = (limit - stripes.begin) / stripes.pitch;
  const int64_t cut = stripes.begin + rows * stripes.pitch;
  return Plus(Signature({stripes.begin, stripes.length, rows, stripes.pitch}),
              Signature({cut, std::min(stripes.length, limit - cut)}));
}

void Coverage::Add(const Stripes& stripes) {
  signature_ = Plus(signature_, Signature(stripes));
  list_.Add(stripes);
}

absl::Status Coverage::Check(int64_t size, const std::string& name) {
  if (signature_ == Signature({0, size})) return absl::OkStatus();
  if (!list_.complete()) return Fault("some bytes of ", name, " are not written exactly once");
  // Bisects for the first wrong byte: all below `low` are right, and one below `high` is not.
  std::vector<Stripes> open = list_.all();
  uint64_t settled = 0;
  int64_t low = 0;
  for (int64_t high = size; high - low > 1;) {
    const int64_t middle = low + (high - low) / 2;
    uint64_t below = settled;
    for (const Stripes& stripes : open) below = Plus(below, SignatureBelow(stripes, middle));
    (below == Signature({0, middle}) ? low : high) = middle;
    for (const Stripes& stripes : open) {
      if (stripes.end() <= low) settled = Plus(settled, Signature(stripes));
    }
    std::erase_if(open,
                  [&](const Stripes& each) { return each.end() <= low || each.begin >= high; });
  }
  std::vector<int64_t> cores;
  for (const Stripes& stripes : open) {
    if (stripes.Covers(low) && cores.size() < 2) {
      cores.push_back(stripes.core);
    }
  }
  if (cores.empty()) return Fault("byte ", low, " of ", name, " is never written");
  return Fault("byte ", low, " of ", name, " is written twice, by cores ",
               absl::StrJoin(cores, " and "));
}

}  // namespace tilesmith::replay
