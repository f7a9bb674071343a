#include "core/expr/flat.h"

#include <algorithm>
#include <iterator>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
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
    : variable_count_(variables.size()), parameter_count_(parameters.size()) {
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
  Run(prelude_, registers.data());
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

std::vector<Expr> FlatCode::Formulas(absl::Span<const Expr> parameters) const {
  std::vector<Expr> registers(initial_.size());
  std::ranges::transform(initial_, registers.begin(), &Interval::low);
  std::ranges::copy(parameters.first(parameter_count_), registers.data() + variable_count_);
  for (const Instruction& step : prelude_) {
    const Expr& a = registers[step.a];
    const Expr& b = registers[step.b];
    registers[step.result] =
        step.op == ExprOp::kSelect ? Select(a, b, registers[step.c]) : Expr::Binary(step.op, a, b);
  }
  return registers;
}

MergedCode::MergedCode(absl::Span<const FlatCode* const> codes) {
  std::vector<std::string> names;
  std::vector<Expr> parameters;
  std::vector<Expr> registers;
  for (const FlatCode* code : codes) {
    while (names.size() < code->parameters())
      parameters.push_back(Expr::Symbol(names.emplace_back(absl::StrCat("p", names.size()))));
    starts_.push_back(registers.size());
    std::ranges::move(code->Formulas(parameters), std::back_inserter(registers));
  }
  code_ = FlatCode(names, {}, registers);
}

[[gnu::flatten]] void Run(absl::Span<const Instruction> code, Interval* registers) {
  for (const Instruction& step : code) {
    const Interval& a = registers[step.a];
    const Interval& b = registers[step.b];
    const Interval& c = registers[step.c];
    registers[step.result] = NeedsNoChecks(step.op, a, b, c) ? BoundUnchecked(step.op, a, b, c)
                                                             : Bound(step.op, a, b, c);
  }
}

}  // namespace tilesmith
