// Reads a LaneCode back as expressions, for code that is written out and not run.
#include <vector>

#include "core/search/lane_code.h"

namespace tilesmith {
namespace {

// Those of the registers that depend on no variable.
std::vector<Expr> PreludeOf(const Problem& problem, absl::Span<const Expr> parameters) {
  std::vector<Expr> registers;
  for (const Interval& constant : problem.code().initial()) registers.emplace_back(constant.low);
  std::ranges::copy(parameters, registers.begin() + std::ssize(problem.variables()));
  for (const Instruction& step : problem.code().prelude()) {
    const Expr& a = registers[step.a];
    const Expr& b = registers[step.b];
    registers[step.result] =
        step.op == ExprOp::kSelect ? Select(a, b, registers[step.c]) : Expr::Binary(step.op, a, b);
  }
  return registers;
}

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
  const std::vector<Expr> registers = PreludeOf(problem, parameters);
  std::vector<Expr> slots(slots_);
  for (const Input& input : inputs_) slots[input.slot] = registers[input.index];
  std::ranges::copy(ends, slots.begin());
  for (const auto& [slot, value] : literals_) slots[slot] = static_cast<int64_t>(value);
  const auto at = [&](Offset offset) -> Expr& { return slots[offset / sizeof(Lanes)]; };
  for (const Step& step : absl::MakeSpan(steps_).first(steps_.size() - 1)) {
    at(step.result) = FormulaOf(step.op, at(step.a), at(step.b), at(step.c), at(step.d));
  }
  return {slots[first_broken()], slots[objective()]};
}

}  // namespace tilesmith
