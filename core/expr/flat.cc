#include "core/expr/flat.h"

#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "core/expr/walk.h"

namespace tilesmith {

class FlatCode::Builder {
 public:
  explicit Builder(FlatCode& code) : code_(code) {
    constexpr size_t kUsualSize = 256;
    walk_.Reserve(kUsualSize);
    emitted_.reserve(kUsualSize);
  }

  void AddInput(const std::string& name, uint32_t variables) {
    inputs_[name] = NewRegister({}, variables);
  }

  Register Emit(const Expr& expr) {
    return walk_(expr, [this](const Expr& node, absl::Span<const Register> args) {
      return EmitNode(node, args);
    });
  }

 private:
  Register EmitNode(const Expr& expr, absl::Span<const Register> args) {
    switch (expr.op()) {
      case ExprOp::kConstant: {
        const auto [entry, is_new] = constants_.try_emplace(*expr.constant());
        if (is_new) entry->second = NewRegister(Interval::Point(entry->first), 0);
        return entry->second;
      }
      case ExprOp::kSymbol:
        return inputs_.at(expr.name());
      case ExprOp::kNamed:
        return args[0];
      default:
        break;
    }
    Instruction step{.op = expr.op(), .a = args[0], .b = args[1], .c = args.back()};
    const auto [entry, is_new] = emitted_.try_emplace(std::tuple(step.op, step.a, step.b, step.c));
    if (is_new) {
      step.variables = variables_[step.a] | variables_[step.b] | variables_[step.c];
      entry->second = step.result = NewRegister({}, step.variables);
      (step.variables == 0 ? code_.prelude_ : code_.body_).push_back(step);
    }
    return entry->second;
  }

  Register NewRegister(Interval value, uint32_t variables) {
    code_.initial_.push_back(value);
    variables_.push_back(variables);
    return variables_.size() - 1;
  }

  FlatCode& code_;
  std::vector<uint32_t> variables_;
  absl::flat_hash_map<absl::string_view, Register> inputs_;
  absl::flat_hash_map<int64_t, Register> constants_;
  BottomUp<Register> walk_;
  absl::flat_hash_map<std::tuple<ExprOp, Register, Register, Register>, Register> emitted_;
};

FlatCode::FlatCode(absl::Span<const std::string> parameters,
                   absl::Span<const std::string> variables, absl::Span<const Expr> outputs)
    : variable_count_(variables.size()) {
  Builder builder(*this);
  for (size_t i = 0; i < variables.size(); ++i) builder.AddInput(variables[i], 1U << i);
  for (const std::string& name : parameters) builder.AddInput(name, 0);
  for (const Expr& output : outputs) {
    outputs_.push_back(builder.Emit(output));
    body_ends_.push_back(body_.size());
  }
}

std::vector<Interval> FlatCode::Bind(absl::Span<const int64_t> parameters) const {
  std::vector<Interval> registers = initial_;
  for (size_t i = 0; i < parameters.size(); ++i) {
    registers[variable_count_ + i] = Interval::Point(parameters[i]);
  }
  for (const Instruction& step : prelude_) {
    registers[step.result] =
        Bound(step.op, registers[step.a], registers[step.b], registers[step.c]);
  }
  return registers;
}

std::vector<std::optional<int64_t>> FlatCode::Evaluate(absl::Span<const int64_t> parameters) const {
  const std::vector<Interval> registers = Bind(parameters);
  std::vector<std::optional<int64_t>> values(outputs_.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (!registers[outputs_[i]].empty()) values[i] = registers[outputs_[i]].low;
  }
  return values;
}

void Run(absl::Span<const Instruction> code, uint32_t changed, Interval* registers) {
  for (const Instruction& step : code) {
    if ((step.variables & changed) == 0) continue;
    const Interval& a = registers[step.a];
    const Interval& b = registers[step.b];
    const Interval& c = registers[step.c];
    registers[step.result] =
        step.unchecked ? BoundUnchecked(step.op, a, b, c) : Bound(step.op, a, b, c);
  }
}

[[gnu::flatten]] void Run(absl::Span<const Instruction> code, uint32_t changed,
                          IntervalPair* registers) {
  for (const Instruction& step : code) {
    if ((step.variables & changed) == 0) continue;
    const IntervalPair& a = registers[step.a];
    const IntervalPair& b = registers[step.b];
    const IntervalPair& c = registers[step.c];
    IntervalPair& result = registers[step.result];
    if (!step.unchecked) {
      result = {Bound(step.op, a[0], b[0], c[0]), Bound(step.op, a[1], b[1], c[1])};
      continue;
    }
    // Each case is compiled for its own op, so an instruction takes one jump.
    const auto both = [&](ExprOp op) -> IntervalPair {
      return {BoundUnchecked(op, a[0], b[0], c[0]), BoundUnchecked(op, a[1], b[1], c[1])};
    };
    switch (step.op) {
      case ExprOp::kAdd:
        result = both(ExprOp::kAdd);
        break;
      case ExprOp::kMul:
        result = both(ExprOp::kMul);
        break;
      case ExprOp::kDiv:
        result = both(ExprOp::kDiv);
        break;
      case ExprOp::kCeilDiv:
        result = both(ExprOp::kCeilDiv);
        break;
      case ExprOp::kMin:
        result = both(ExprOp::kMin);
        break;
      case ExprOp::kMax:
        result = both(ExprOp::kMax);
        break;
      case ExprOp::kSelect:
        result = both(ExprOp::kSelect);
        break;

      default:
        result = both(step.op);
    }
  }
}

}  // namespace tilesmith
