#include "core/search/pair_code.h"

#include <bit>

namespace tilesmith {
namespace {

// A step's kind is its ExprOp if it needs no checks, or one of these.
constexpr uint8_t kChecked = 0;
constexpr uint8_t kByPowerOfTwo = static_cast<uint8_t>(ExprOp::kSelect) + 1;  // Plus the op.

constexpr uint8_t KindOf(ExprOp op) { return static_cast<uint8_t>(op); }

template <ExprOp Op>
void BoundPair(const Instruction& step, IntervalPair* registers) {
  const auto half = [&](size_t i) {
    const Interval bound =
        BoundUnchecked(Op, registers[step.a][i], registers[step.b][i], registers[step.c][i]);
    registers[step.result][i].low = bound.low;
    registers[step.result][i].high = bound.high;
  };
  half(0);
  half(1);
}

// For an operation that never falls as operand a rises.
template <typename Function>
void MapPair(const Instruction& step, IntervalPair* registers, const Function& function) {
  const auto [first, second] = registers[step.a];
  registers[step.result] = {Interval{function(first.low), function(first.high)},
                            Interval{function(second.low), function(second.high)}};
}

}  // namespace

PairStep::PairStep(const Instruction& source, const Interval& divisor)
    : kind(source.unchecked ? KindOf(source.op) : kChecked), instruction(source) {
  const bool divides =
      source.op == ExprOp::kDiv || source.op == ExprOp::kCeilDiv || source.op == ExprOp::kAlign;
  const auto value = static_cast<uint64_t>(divisor.low);
  if (source.unchecked && divides && divisor.is_point() && std::has_single_bit(value)) {
    kind += kByPowerOfTwo;
    shift = std::countr_zero(value);
  }
}

[[gnu::flatten]] void RunPairs(absl::Span<const PairStep> code, uint32_t changed,
                               IntervalPair* registers) {
  using enum ExprOp;
  for (const PairStep& pair : code) {
    const Instruction& step = pair.instruction;
    if ((step.variables & changed) == 0) continue;
    const auto floor = [&](int64_t x) { return x >> pair.shift; };
    const auto ceiling = [&](int64_t x) { return -(-x >> pair.shift); };
    switch (pair.kind) {
      case KindOf(kAdd):
        BoundPair<kAdd>(step, registers);
        break;
      case KindOf(kSub):
        BoundPair<kSub>(step, registers);
        break;
      case KindOf(kMul):
        BoundPair<kMul>(step, registers);
        break;
      case KindOf(kDiv):
        BoundPair<kDiv>(step, registers);
        break;
      case KindOf(kMod):
        BoundPair<kMod>(step, registers);
        break;
      case KindOf(kCeilDiv):
        BoundPair<kCeilDiv>(step, registers);
        break;
      case KindOf(kAlign):
        BoundPair<kAlign>(step, registers);
        break;
      case KindOf(kMin):
        BoundPair<kMin>(step, registers);
        break;
      case KindOf(kMax):
        BoundPair<kMax>(step, registers);
        break;
      case KindOf(kLess):
        BoundPair<kLess>(step, registers);
        break;
      case KindOf(kLessEqual):
        BoundPair<kLessEqual>(step, registers);
        break;
      case KindOf(kEqual):
        BoundPair<kEqual>(step, registers);
        break;
      case KindOf(kNotEqual):
        BoundPair<kNotEqual>(step, registers);
        break;
      case KindOf(kAnd):
        BoundPair<kAnd>(step, registers);
        break;
      case KindOf(kOr):
        BoundPair<kOr>(step, registers);
        break;
      case KindOf(kSelect):
        BoundPair<kSelect>(step, registers);
        break;
      case kByPowerOfTwo + KindOf(kDiv):
        MapPair(step, registers, floor);
        break;
      case kByPowerOfTwo + KindOf(kCeilDiv):
        MapPair(step, registers, ceiling);
        break;
      case kByPowerOfTwo + KindOf(kAlign):
        MapPair(step, registers, [&](int64_t x) { return ceiling(x) << pair.shift; });
        break;
      default:
        for (size_t i = 0; i < 2; ++i) {
          registers[step.result][i] =
              Bound(step.op, registers[step.a][i], registers[step.b][i], registers[step.c][i]);
        }
    }
  }
}

}  // namespace tilesmith
