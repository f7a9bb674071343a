#include "core/search/lane_code.h"

#include <array>
#include <bit>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tilesmith {
namespace {

// Wide vectors are passed only between functions that are inlined.
#pragma GCC diagnostic ignored "-Wpsabi"

// Every 64-bit processor has vectors of two doubles.
struct TwoWide {
  using Vector [[gnu::vector_size(16), gnu::may_alias]] = double;
  using Bits [[gnu::vector_size(16)]] = int64_t;

  static Vector Floor(const Vector& a) {
    // A double of this size has no bits left for a fraction.
    const Vector nearest = (a + 0x1.8p52) - 0x1.8p52;
    return a < nearest ? nearest - 1 : nearest;
  }
  static Vector Ceil(const Vector& a) { return -Floor(-a); }
};

#ifdef __x86_64__
// Most x86 processors have vectors of four, and round them in one instruction.
struct FourWide {
  using Vector [[gnu::vector_size(32), gnu::may_alias]] = double;
  using Bits [[gnu::vector_size(32)]] = int64_t;

  [[gnu::target("avx2")]] static Vector Floor(const Vector& a) { return _mm256_floor_pd(a); }
  [[gnu::target("avx2")]] static Vector Ceil(const Vector& a) { return _mm256_ceil_pd(a); }
};
#endif

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array would drop a vector's attributes.

// A quotient of integers within kLargestInLane is never rounded onto a whole number that it is not,
// so its floor and ceiling are exact.
template <typename Width, size_t... kVector>
[[gnu::flatten]] inline uint32_t RunSteps(const LaneCode::Step* step, Lanes* slots) {
  using Op = LaneCode::Op;
  using Vector = Width::Vector;
  constexpr size_t kWidth = sizeof(Vector) / sizeof(double);
  const Vector zero = {};
  const Vector one = zero + 1;
  const Vector too_large = zero + 2.0 * kLargestInLane;
  const auto least = [](const Vector& a, const Vector& b) { return a < b ? a : b; };
  const auto most = [](const Vector& a, const Vector& b) { return a > b ? a : b; };
  const auto magnitude = [](const Vector& a) {
    return __builtin_bit_cast(Vector, __builtin_bit_cast(typename Width::Bits, a) & INT64_MAX);
  };
  const auto at = [start = reinterpret_cast<std::byte*>(slots)](LaneCode::Offset offset) {
    return reinterpret_cast<Vector*>(start + offset);
  };
  // Its indices are all constants, so that it stays in registers.
  Vector largest[sizeof...(kVector)] = {};
  const Vector* a = nullptr;
  const Vector* b = nullptr;
  const Vector* c = nullptr;
  const Vector* d = nullptr;
  // These run the steps up to the next change of op.
  const auto each = [&](auto compute) {
    const LaneCode::Step* next = step;
    for (const Op op = next->op; next->op == op; ++next) {
      a = at(next->a);
      b = at(next->b);
      c = at(next->c);
      d = at(next->d);
      Vector* const result = at(next->result);
      ((result[kVector] = compute(kVector)), ...);
    }
    step = next;
  };
  const auto watched = [&](auto compute) {
    each([&](size_t i) {
      const Vector value = compute(i);
      largest[i] = most(magnitude(value), largest[i]);
      return value;
    });
  };
  const auto select = [&](auto either) {
    each([&](size_t i) { return a[i] > 0 ? b[i] : d[i] > 0 ? either(b[i], c[i]) : c[i]; });
  };
  while (step->op != Op::kInput) {
    switch (step->op) {
      case Op::kInput:
        break;
      case Op::kAdd:
        watched([&](size_t i) { return a[i] + b[i]; });
        break;
      case Op::kSub:
        watched([&](size_t i) { return a[i] - b[i]; });
        break;
      case Op::kMul:
        watched([&](size_t i) { return a[i] * b[i]; });
        break;
      case Op::kMulAdd:
        // A product that is too large to be exact is so large that the sum is too.
        watched([&](size_t i) { return a[i] + b[i] * c[i]; });
        break;
      case Op::kDiv:
        each([&](size_t i) { return Width::Floor(a[i] / b[i]); });
        break;
      case Op::kCeilDiv:
        each([&](size_t i) { return Width::Ceil(a[i] / b[i]); });
        break;
      case Op::kMin:
        each([&](size_t i) { return least(a[i], b[i]); });
        break;
      case Op::kMax:
        each([&](size_t i) { return most(a[i], b[i]); });
        break;
      case Op::kLess:
        each([&](size_t i) { return a[i] < b[i] ? one : zero; });
        break;
      case Op::kLessEqual:
        each([&](size_t i) { return a[i] <= b[i] ? one : zero; });
        break;
      case Op::kSelectLow:
        select(least);
        break;
      case Op::kSelectHigh:
        select(most);
        break;
      case Op::kRequire:
        watched([&](size_t i) { return a[i] < b[i] ? too_large : zero; });
        break;
    }
  }
  const auto failures = [](const Vector& most_seen) {
    // GCC warns wrongly of a vector's subscript under UBSan.
    const auto lanes = std::bit_cast<std::array<double, kWidth>>(most_seen);
    uint32_t failed = 0;
    for (size_t lane = 0; lane < kWidth; ++lane)
      failed |= (lanes[lane] > kLargestInLane ? 1U : 0U) << lane;
    return failed;
  };
  return ((failures(largest[kVector] + 0) << kWidth * kVector) | ...);
}

// NOLINTEND(modernize-avoid-c-arrays)

#ifdef __x86_64__
[[gnu::target("avx2"), gnu::flatten]] uint32_t RunWithAvx2(const LaneCode::Step* steps,
                                                           Lanes* slots) {
  return RunSteps<FourWide, 0, 1>(steps, slots);
}
#endif

}  // namespace

LaneSlots::LaneSlots(size_t count) {
  size_t size = (count + 1) * sizeof(Lanes);
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would clear them.
  bytes_ = std::make_unique_for_overwrite<std::byte[]>(size);
  void* start = bytes_.get();
  first_ = static_cast<Lanes*>(std::align(alignof(Lanes), count * sizeof(Lanes), start, size));
}

bool LaneCode::Bind(absl::Span<const Interval> registers, const LaneSlots& slots) const {
  const auto fill = [&](Slot slot, double value) {
    const TwoWide::Vector both = {value, value};
    auto* vectors = reinterpret_cast<TwoWide::Vector*>(&slots[slot]);
#pragma GCC unroll 4
    for (size_t i = 0; i < kLanes / 2; ++i) vectors[i] = both;
  };
  for (const auto& [slot, index, expected] : inputs_) {
    const Interval values = registers[index];
    if (values.empty() || values.low < expected.low || values.high > expected.high) return false;
    fill(slot, static_cast<double>(values.low));
  }
  for (const auto& [slot, value] : literals_) fill(slot, value);
  return true;
}

[[gnu::noinline]] uint32_t LaneCode::Run(const LaneSlots& slots) const {
  static_assert(kLanes == 8);
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return RunWithAvx2(steps_.data(), &slots[0]);
#endif
  return RunSteps<TwoWide, 0, 1, 2, 3>(steps_.data(), &slots[0]);
}

int64_t LaneCode::StepsToRun(size_t lanes) const {
  return static_cast<int64_t>(steps_.size() * (lanes + 4) / 6);
}

}  // namespace tilesmith
