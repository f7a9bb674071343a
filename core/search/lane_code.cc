#include "core/search/lane_code.h"

namespace tilesmith {
namespace {

// Every 64-bit processor has vectors of two doubles.
using Vector [[gnu::vector_size(16), gnu::may_alias]] = double;
using VectorBits [[gnu::vector_size(16)]] = int64_t;
constexpr size_t kLanesInVector = 2;

[[gnu::always_inline]] inline Vector Least(Vector a, Vector b) { return a < b ? a : b; }
[[gnu::always_inline]] inline Vector Most(Vector a, Vector b) { return a > b ? a : b; }

[[gnu::always_inline]] inline Vector Magnitude(Vector a) {
  return __builtin_bit_cast(Vector, __builtin_bit_cast(VectorBits, a) & INT64_MAX);
}

// A double of this size has no bits left for a fraction.
[[gnu::always_inline]] inline Vector Nearest(Vector a) { return (a + 0x1.8p52) - 0x1.8p52; }

// A quotient of integers within kLargestInLane is never rounded onto a whole number that it is not,
// so its floor and ceiling are exact.
template <size_t kVectors>
[[gnu::flatten]] uint32_t RunSteps(absl::Span<const LaneCode::Step> steps, Lanes* slots) {
  using Op = LaneCode::Op;
  constexpr Vector kZero = {0, 0};
  constexpr Vector kOne = {1, 1};
  constexpr Vector kTooLarge = {2.0 * kLargestInLane, 2.0 * kLargestInLane};
  const auto at = [slots](LaneCode::Slot slot) { return reinterpret_cast<Vector*>(&slots[slot]); };
  Vector largest[kVectors] = {};  // NOLINT(modernize-avoid-c-arrays): std::array drops attributes.
  for (const LaneCode::Step& step : steps) {
    const Vector* a = at(step.a);
    const Vector* b = at(step.b);
    Vector* result = at(step.result);
    const auto each = [&](auto compute) {
#pragma GCC unroll 4
      for (size_t i = 0; i < kVectors; ++i) result[i] = compute(i);
    };
    const auto watch = [&](size_t i, Vector value) {
      largest[i] = Most(Magnitude(value), largest[i]);
      return value;
    };
    const auto select = [&](auto either) {
      const Vector* c = at(step.c);
      const Vector* d = at(step.d);
      each([&](size_t i) { return a[i] > 0 ? b[i] : d[i] > 0 ? either(b[i], c[i]) : c[i]; });
    };
    switch (step.op) {
      case Op::kInput:
        break;
      case Op::kAdd:
        each([&](size_t i) { return watch(i, a[i] + b[i]); });
        break;
      case Op::kSub:
        each([&](size_t i) { return watch(i, a[i] - b[i]); });
        break;
      case Op::kMul:
        each([&](size_t i) { return watch(i, a[i] * b[i]); });
        break;
      case Op::kMulAdd:
        // A product that is too large to be exact is so large that the sum is too.
        each([&, c = at(step.c)](size_t i) { return watch(i, a[i] + b[i] * c[i]); });
        break;
      case Op::kDiv:
        each([&](size_t i) {
          const Vector quotient = a[i] / b[i];
          return Nearest(quotient) - (quotient < Nearest(quotient) ? kOne : kZero);
        });
        break;
      case Op::kCeilDiv:
        each([&](size_t i) {
          const Vector quotient = a[i] / b[i];
          return Nearest(quotient) + (Nearest(quotient) < quotient ? kOne : kZero);
        });
        break;
      case Op::kMin:
        each([&](size_t i) { return Least(a[i], b[i]); });
        break;
      case Op::kMax:
        each([&](size_t i) { return Most(a[i], b[i]); });
        break;
      case Op::kLess:
        each([&](size_t i) { return a[i] < b[i] ? kOne : kZero; });
        break;
      case Op::kLessEqual:
        each([&](size_t i) { return a[i] <= b[i] ? kOne : kZero; });
        break;
      case Op::kSelectLow:
        select([](Vector x, Vector y) { return Least(x, y); });
        break;
      case Op::kSelectHigh:
        select([](Vector x, Vector y) { return Most(x, y); });
        break;
      case Op::kRequire:
        each([&](size_t i) { return watch(i, a[i] < b[i] ? kTooLarge : kZero); });
        break;
    }
  }
  uint32_t failed = 0;
#pragma GCC unroll 4
  for (size_t i = 0; i < kVectors; ++i) {
    const VectorBits fails = largest[i] > static_cast<double>(kLargestInLane);
    failed |= static_cast<uint32_t>((fails[0] & 1) | (fails[1] & 2)) << (kLanesInVector * i);
  }
  return failed;
}

}  // namespace

std::unique_ptr<Lanes[]> LaneCode::Bind(absl::Span<const Interval> registers) const {
  auto slots = std::make_unique_for_overwrite<Lanes[]>(slots_);
  const auto fill = [&](Slot slot, double value) {
    const Vector both = {value, value};
    auto* vectors = reinterpret_cast<Vector*>(&slots[slot]);
#pragma GCC unroll 4
    for (size_t i = 0; i < kLanes / kLanesInVector; ++i) vectors[i] = both;
  };
  for (const auto& [slot, index, expected] : inputs_) {
    const Interval values = registers[index];
    if (values.empty() || values.low < expected.low || values.high > expected.high) return nullptr;
    fill(slot, static_cast<double>(values.low));
  }
  for (const auto& [slot, value] : literals_) fill(slot, value);
  return slots;
}

uint32_t LaneCode::Run(Lanes* slots, size_t lanes) const {
  if (lanes <= kLanesInVector) return RunSteps<1>(steps_, slots);
  if (lanes <= 2 * kLanesInVector) return RunSteps<2>(steps_, slots);
  return RunSteps<kLanes / kLanesInVector>(steps_, slots);
}

int64_t LaneCode::StepsToRun(size_t lanes) const {
  return static_cast<int64_t>(steps_.size() * (lanes + 4) / 6);
}

}  // namespace tilesmith
