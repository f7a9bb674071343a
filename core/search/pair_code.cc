#include "core/search/pair_code.h"

#include <algorithm>
#include <cfloat>
#include <utility>

namespace tilesmith {
namespace {

static_assert(FLT_EVAL_METHOD == 0, "rounding by addition needs doubles of their own width");

// Up to here, no quotient of doubles is rounded onto an integer that the true one misses.
constexpr int64_t kMaxExact = int64_t{1} << 51;

bool IsExactInDoubles(const Instruction& step, absl::Span<const Interval> registers) {
  const auto is_small = [&](Register index) {
    const Interval& values = registers[index];
    return values.low >= -kMaxExact && values.high <= kMaxExact;
  };
  return NeedsNoChecks(step.op, registers[step.a], registers[step.b], registers[step.c]) &&
         is_small(step.a) && is_small(step.b) && is_small(step.c) && is_small(step.result);
}

}  // namespace

PairCode::PairCode(std::vector<Instruction> steps, size_t first_part,
                   absl::Span<const Register> outputs, absl::Span<const Interval> root)
    : steps_(std::move(steps)), first_part_(first_part) {
  for (const Instruction& step : steps_) {
    if (!step.unchecked || !IsExactInDoubles(step, root)) risky_steps_.push_back(step);
  }
  for (const Register output : outputs) {
    // An output may be a variable or a constant, which no step would check.
    const Instruction copy{
        .op = ExprOp::kMax, .result = output, .a = output, .b = output, .c = output};
    if (!IsExactInDoubles(copy, root)) risky_steps_.push_back(copy);
  }
  for (std::vector<Interval>& half : integers_) half.assign(root.begin(), root.end());
  doubles_.reserve(root.size());
  for (const Interval& values : root) doubles_.push_back(ToLanes(values, values));
  in_doubles_ = risky_steps_.empty();
}

PairCode::LaneBounds PairCode::ToLanes(const Interval& first, const Interval& second) {
  return {Lanes{static_cast<double>(first.low), static_cast<double>(second.low)},
          Lanes{static_cast<double>(first.high), static_cast<double>(second.high)}};
}

void PairCode::Set(size_t variable, const Interval& first, const Interval& second) {
  integers_[0][variable] = first;
  integers_[1][variable] = second;
  doubles_[variable] = ToLanes(first, second);
  stale_first_ |= 1U << variable;
  stale_rest_ |= 1U << variable;
}

void PairCode::RunFirstPart() {
  Run(absl::MakeSpan(steps_).first(first_part_), std::exchange(stale_first_, 0));
}

void PairCode::RunRest() {
  Run(absl::MakeSpan(steps_).subspan(first_part_), std::exchange(stale_rest_, 0));
}

Interval PairCode::Get(Register index, size_t half) const {
  if (!in_doubles_) return integers_[half][index];
  const LaneBounds& bounds = doubles_[index];
  return {static_cast<int64_t>(bounds.low[half]), static_cast<int64_t>(bounds.high[half])};
}

bool PairCode::SuitsDoubles(size_t half) const {
  return in_doubles_ || std::ranges::all_of(risky_steps_, [&](const Instruction& step) {
           return IsExactInDoubles(step, integers_[half]);
         });
}

void PairCode::UseDoubles(bool in_doubles) {
  if (std::exchange(in_doubles_, in_doubles) != in_doubles) stale_first_ = stale_rest_ = ~0U;
}

void PairCode::Run(absl::Span<const Instruction> steps, uint32_t changed) {
  if (in_doubles_) {
    RunInDoubles(steps, changed);
    return;
  }
  for (std::vector<Interval>& half : integers_) tilesmith::Run(steps, changed, half.data());
}

// BoundUnchecked, lane by lane.
void PairCode::RunInDoubles(absl::Span<const Instruction> steps, uint32_t changed) {
  constexpr Lanes kZero = {0, 0};
  constexpr Lanes kOne = {1, 1};
  const auto truth = [&](auto holds) { return holds ? kOne : kZero; };
  const auto min = [](Lanes x, Lanes y) { return x < y ? x : y; };
  const auto max = [](Lanes x, Lanes y) { return x > y ? x : y; };
  // From 2^52 on, a double has no fraction.
  const auto rounded = [](Lanes x) { return x + 0x1p52 - 0x1p52; };
  const auto floor = [&](Lanes x) { return rounded(x) - truth(rounded(x) > x); };
  const auto ceiling = [&](Lanes x) { return rounded(x) + truth(rounded(x) < x); };
  LaneBounds* const registers = doubles_.data();
  for (const Instruction& step : steps) {
    if ((step.variables & changed) == 0) continue;
    const LaneBounds a = registers[step.a];
    const LaneBounds b = registers[step.b];
    LaneBounds& result = registers[step.result];
    switch (step.op) {
      case ExprOp::kAdd:
        result = {a.low + b.low, a.high + b.high};
        break;
      case ExprOp::kSub:
        result = {a.low - b.high, a.high - b.low};
        break;
      case ExprOp::kMul:
        result = {a.low * b.low, a.high * b.high};
        break;
      case ExprOp::kDiv:
        result = {floor(a.low / b.high), floor(a.high / b.low)};
        break;
      case ExprOp::kCeilDiv:
        result = {ceiling(a.low / b.high), ceiling(a.high / b.low)};
        break;
      case ExprOp::kAlign:
        result = {
            b.low == b.high ? ceiling(a.low / b.low) * b.low : truth(a.low > 0) * max(a.low, b.low),
            b.low == b.high ? ceiling(a.high / b.low) * b.low : a.high + b.high - 1};
        break;
      case ExprOp::kMin:
        result = {min(a.low, b.low), min(a.high, b.high)};
        break;
      case ExprOp::kMax:
        result = {max(a.low, b.low), max(a.high, b.high)};
        break;
      case ExprOp::kLess:
        result = {truth(a.high < b.low), truth(a.low < b.high)};
        break;
      case ExprOp::kLessEqual:
        result = {truth(a.high <= b.low), truth(a.low <= b.high)};
        break;
      case ExprOp::kEqual:
        result = {truth(a.low == b.high) * truth(a.high == b.low),
                  truth(max(a.low, b.low) <= min(a.high, b.high))};
        break;
      case ExprOp::kAnd:
        result = {truth(min(a.low, b.low) > 0), truth(min(a.high, b.high) > 0)};
        break;
      case ExprOp::kOr:
        result = {truth(max(a.low, b.low) > 0), truth(max(a.high, b.high) > 0)};
        break;
      case ExprOp::kSelect: {
        const LaneBounds c = registers[step.c];
        result = {a.low > 0 ? b.low : (a.high == 0 ? c.low : min(b.low, c.low)),
                  a.low > 0 ? b.high : (a.high == 0 ? c.high : max(b.high, c.high))};
        break;
      }
      default: {
        const auto half = [&](size_t i) {
          return BoundUnchecked(step.op, Get(step.a, i), Get(step.b, i), {});
        };
        result = ToLanes(half(0), half(1));
      }
    }
  }
}

}  // namespace tilesmith
