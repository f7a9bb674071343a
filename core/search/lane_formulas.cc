// Reads a LaneCode back as expressions, for code that is written out and not run.
#include <algorithm>
#include <vector>

#include "core/search/lane_code.h"

namespace tilesmith {
namespace {

Expr FormulaOf(LaneCode::Op op, const Expr& a, const Expr& b, const Expr& c, const Expr& d) {
  using Op = LaneCode::Op;
  const auto select = [&](const Expr& either) {
    return Select(a, b, a == d ? c : Select(d, either, c));
  };
  switch (op) {
    case Op::kAdd:
      return a + b;
    case Op::kSub:
      return a - b;
    case Op::kMul:
      return a * b;
    case Op::kMulAdd:
      return a + b * c;
    case Op::kDiv:
      return a / b;
    case Op::kCeilDiv:
      return CeilDiv(a, b);
    case Op::kMin:
      return Min(a, b);
    case Op::kMax:
      return Max(a, b);
    case Op::kLess:
      return Less(a, b);
    case Op::kLessEqual:
      return LessEqual(a, b);
    case Op::kSelectLow:
      return select(Min(b, c));
    case Op::kSelectHigh:
      return select(Max(b, c));
    case Op::kInput:
    case Op::kRequire:
      break;  // Nothing reads their results.
  }
  return 0;
}

}  // namespace

LaneCode::Formulas LaneCode::AsFormulas(const Problem& problem, absl::Span<const Expr> parameters,
                                        absl::Span<const Expr> ends) const {
  const std::vector<Expr> registers = problem.code().Formulas(parameters);
  std::vector<Expr> slots(slots_);
  for (const Input& input : inputs_) slots[input.slot] = registers[input.index];
  std::ranges::copy(ends, slots.begin());
  for (const auto& [slot, value] : literals_) slots[slot] = static_cast<int64_t>(value);
  const auto at = [&](Offset offset) -> Expr& { return slots[offset / sizeof(Lanes)]; };
  std::vector<Expr> signs;
  for (const Step& step : absl::MakeSpan(steps_).first(steps_.size() - 1)) {
    // A lane also fails on a divisor of 0. Any bound will do for that, since it is a fault.
    if (step.op == Op::kRequire) signs.push_back(LessEqual(0, at(step.a)));
    at(step.result) = FormulaOf(step.op, at(step.a), at(step.b), at(step.c), at(step.d));
  }
  return {slots[first_broken()], slots[objective()], Fold(ExprOp::kAnd, signs, 1)};
}

}  // namespace tilesmith
