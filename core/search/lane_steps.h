// Runs the steps of a LaneCode on the processor's vectors.
//
// No function here takes or returns a vector by value. Those with AVX pass one differently from
// those without, and which are inlined into which depends on the compiler and its flags.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "core/search/lane_code.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tilesmith {

// Every 64-bit processor has vectors of two doubles.
struct TwoWide {
  using Vector [[gnu::vector_size(16), gnu::may_alias]] = double;
  using Bits [[gnu::vector_size(16)]] = int64_t;

  static void RoundDown(Vector& a) {
    // A double of this size has no bits left for a fraction.
    const Vector nearest = (a + 0x1.8p52) - 0x1.8p52;
    a = a < nearest ? nearest - 1 : nearest;
  }
  static void RoundUp(Vector& a) {
    a = -a;
    RoundDown(a);
    a = -a;
  }
};

#ifdef __x86_64__
// Most x86 processors have vectors of four, and round them in one instruction.
struct FourWide {
  using Vector [[gnu::vector_size(32), gnu::may_alias]] = double;
  using Bits [[gnu::vector_size(32)]] = int64_t;

  // A caller without AVX aligns a vector to 16 bytes only.
  [[gnu::target("avx2")]] static void RoundDown(Vector& a) {
    auto* const lanes = reinterpret_cast<double*>(&a);
    _mm256_storeu_pd(lanes, _mm256_floor_pd(_mm256_loadu_pd(lanes)));
  }
  [[gnu::target("avx2")]] static void RoundUp(Vector& a) {
    auto* const lanes = reinterpret_cast<double*>(&a);
    _mm256_storeu_pd(lanes, _mm256_ceil_pd(_mm256_loadu_pd(lanes)));
  }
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
  const auto least = [](Vector& out, const Vector& a, const Vector& b) { out = a < b ? a : b; };
  const auto most = [](Vector& out, const Vector& a, const Vector& b) { out = a > b ? a : b; };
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
      (compute(result[kVector], kVector), ...);
    }
    step = next;
  };
  const auto watched = [&](auto compute) {
    each([&](Vector& out, size_t i) {
      Vector value;
      compute(value, i);
      const auto magnitude = __builtin_bit_cast(typename Width::Bits, value) & INT64_MAX;
      most(largest[i], __builtin_bit_cast(Vector, magnitude), largest[i]);
      out = value;
    });
  };
  const auto divide = [&](auto round) {
    each([&](Vector& out, size_t i) {
      out = a[i] / b[i];
      round(out);
    });
  };
  const auto select = [&](auto choose) {
    each([&](Vector& out, size_t i) {
      Vector either;
      choose(either, b[i], c[i]);
      out = a[i] > 0 ? b[i] : d[i] > 0 ? either : c[i];
    });
  };
  while (step->op != Op::kInput) {
    switch (step->op) {
      case Op::kInput:
        break;
      case Op::kAdd:
        watched([&](Vector& out, size_t i) { out = a[i] + b[i]; });
        break;
      case Op::kSub:
        watched([&](Vector& out, size_t i) { out = a[i] - b[i]; });
        break;
      case Op::kMul:
        watched([&](Vector& out, size_t i) { out = a[i] * b[i]; });
        break;
      case Op::kMulAdd:
        // A product that is too large to be exact is so large that the sum is too.
        watched([&](Vector& out, size_t i) { out = a[i] + b[i] * c[i]; });
        break;
      case Op::kDiv:
        divide([](Vector& quotient) { Width::RoundDown(quotient); });
        break;
      case Op::kCeilDiv:
        divide([](Vector& quotient) { Width::RoundUp(quotient); });
        break;
      case Op::kMin:
        each([&](Vector& out, size_t i) { least(out, a[i], b[i]); });
        break;
      case Op::kMax:
        each([&](Vector& out, size_t i) { most(out, a[i], b[i]); });
        break;
      case Op::kLess:
        each([&](Vector& out, size_t i) { out = a[i] < b[i] ? one : zero; });
        break;
      case Op::kLessEqual:
        each([&](Vector& out, size_t i) { out = a[i] <= b[i] ? one : zero; });
        break;
      case Op::kSelectLow:
        select(least);
        break;
      case Op::kSelectHigh:
        select(most);
        break;
      case Op::kRequire:
        watched([&](Vector& out, size_t i) { out = a[i] < b[i] ? too_large : zero; });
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

static_assert(kLanes == 8);

// Each gives what LaneCode::Run does. They are static so that a test has unoptimised copies.
static inline uint32_t RunTwoWide(const LaneCode::Step* steps, Lanes* slots) {
  return RunSteps<TwoWide, 0, 1, 2, 3>(steps, slots);
}

#ifdef __x86_64__
[[gnu::target("avx2"), gnu::flatten]] static inline uint32_t RunWithAvx2(
    const LaneCode::Step* steps, Lanes* slots) {
  return RunSteps<FourWide, 0, 1>(steps, slots);
}
#endif

}  // namespace tilesmith
