#include "core/range/variant_code.h"

#include <utility>

#include "core/base/dtype.h"

namespace tilesmith::range {
namespace {

constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

Expr DoesNotFault(const Expr& value) { return LessEqual(value, kHighest); }

// Bounds the variables' ranges, which may depend on one another, over `box`.
std::vector<int64_t> LargestValues(const TuningSpace& space, const std::vector<std::string>& dims,
                                   const Box& box, const Bindings& options, bool only_feasible) {
  std::vector<std::string> inputs = dims;
  std::vector<Expr> ends;
  for (const Variable& variable : space.variables) {
    inputs.push_back(variable.name);
    ends.push_back(variable.min);
    ends.push_back(only_feasible && variable.feasible_max
                       ? Min(variable.max, *variable.feasible_max)
                       : variable.max);
  }
  const FlatCode code(inputs, {}, Substitute(ends, options));
  const size_t count = space.variables.size();
  std::vector<Interval> registers(code.initial().begin(), code.initial().end());
  std::ranges::copy(box, registers.begin());
  std::fill_n(registers.begin() + std::ssize(box), count, Interval::Everything());
  std::vector<int64_t> largest(count);
  for (size_t round = 0; round < count; ++round) {
    for (const Instruction& step : code.prelude()) {
      registers[step.result] =
          Bound(step.op, registers[step.a], registers[step.b], registers[step.c]);
    }
    for (size_t i = 0; i < count; ++i) {
      largest[i] = registers[code.output(2 * i + 1)].high;
      registers[box.size() + i] = {registers[code.output(2 * i)].low, largest[i]};
    }
  }
  return largest;
}

// A variable with few values tries each. Any other is halved and doubled, with finer steps where it
// has values in between.
void AddMoves(size_t index, const Variable& variable, int64_t largest, std::vector<Move>& moves) {
  constexpr int64_t kFewValues = 8;
  constexpr int64_t kLargestLimit = int64_t{1} << 48;  // So that no move overflows.
  // In twelfths of the value.
  constexpr int64_t kHalf = 6;
  constexpr int64_t kThreeQuarters = 9;
  constexpr int64_t kFourThirds = 16;
  constexpr int64_t kDouble = 24;
  const int64_t most = std::clamp<int64_t>(largest, 0, kLargestLimit);
  const auto add = [&](int64_t twelfths, int64_t plus) {
    moves.push_back({index, twelfths, plus, most});
  };
  if (variable.steps == Steps::kMultiples && most <= kFewValues) {
    const int64_t least = std::max<int64_t>(variable.min.constant().value_or(0), 0);
    for (int64_t value = least; value <= most; ++value) add(0, value);
    return;
  }
  add(kHalf, 0);
  add(kDouble, 0);
  if (variable.steps == Steps::kPowersOfTwo || variable.multiple_of > most) return;
  add(kThreeQuarters, 0);
  add(kFourThirds, 1);  // The 1 moves a value that is too small to grow by a third.
}

// In terms of the dims, the options and the variables.
std::vector<Expr> ConditionsOf(const CompiledVariant& variant, int64_t cores) {
  const TuningSpace& space = variant.variant().space;
  std::vector<Expr> conditions;
  for (const ScopeUse& scope : variant.writer().scopes()) {
    const auto capacity = CapacityBytes(variant.writer().chip(), scope.scope);
    conditions.push_back(LessEqual(scope.total_bytes, capacity.value_or(kHighest)));
  }
  for (const Constraint& rule : variant.Rules(cores)) {
    if (!rule.only_prunes) conditions.push_back(rule.holds);
  }
  for (const Field& field : space.fields) {
    for (const Expr& value : field.values) {
      conditions.push_back(LessEqual(std::max(LowestOf(field.type), -kHighest), value));
      conditions.push_back(LessEqual(value, HighestOf(field.type)));
    }
  }
  absl::flat_hash_map<std::string, const Variable*> variables;
  for (const Variable& variable : space.variables) variables[variable.name] = &variable;
  for (const Variable& variable : space.variables) {
    const Expr value = Expr::Symbol(variable.name);
    conditions.push_back(DoesNotFault(value));
    // A formula keeps to its variable's range, but for ranges that depend on each other in a ring.
    const auto is_variable = [&](const std::string& name) { return variables.contains(name); };
    if (std::ranges::any_of(SymbolsOf({variable.min, variable.max}), is_variable)) {
      conditions.push_back(LessEqual(variable.min, value));
      conditions.push_back(LessEqual(value, variable.max));
    }
  }
  conditions.insert(conditions.end(),
                    {LessEqual(0, variant.writer().workspace_bytes()),
                     DoesNotFault(space.tiling_key), DoesNotFault(space.minimize)});
  return conditions;
}

int64_t RunWithChecks(ExprOp op, int64_t a, int64_t b, int64_t c) {
  if (a == kFault) return kFault;
  if (op == ExprOp::kSelect) return a != 0 ? b : c;
  if (op == ExprOp::kAnd && a == 0) return 0;
  if (op == ExprOp::kOr && a != 0) return 1;
  return b == kFault ? kFault : Apply(op, a, b).value_or(kFault);
}

// Fitting spends most of its time here. Positive operands, the usual ones, need few checks.
inline int64_t RunStep(ExprOp op, int64_t a, int64_t b, int64_t c) {
  const Interval x = Interval::Point(a);
  const Interval y = Interval::Point(b);
  const Interval z = Interval::Point(c);
  const auto run = [&](ExprOp known) {
    return (a | b) >= 0 && NeedsNoChecks(known, x, y, z) ? BoundUnchecked(known, x, y, z).low
                                                         : RunWithChecks(op, a, b, c);
  };
  // With a constant op, each call compiles to a few instructions.
  if (op == ExprOp::kMul) return run(ExprOp::kMul);
  if (op == ExprOp::kAdd) return run(ExprOp::kAdd);
  const bool divides_by_zero = b == 0 && op >= ExprOp::kDiv && op <= ExprOp::kAlign;
  constexpr uint64_t kSafeOperands = uint64_t{1} << 62U;  // No sum of two below it overflows.
  if (static_cast<uint64_t>(a | b) >= kSafeOperands || divides_by_zero)
    return RunWithChecks(op, a, b, c);
  return BoundUnchecked(op, x, y, z).low;
}

}  // namespace

VariantCode::VariantCode(const CompiledVariant& variant, const std::vector<std::string>& dims,
                         const Box& box, int64_t cores) {
  const TuningSpace& space = variant.variant().space;
  Bindings bindings = {{kMaxCoresParameter, cores},
                       {kMaxTileElementsParameter, kHighest},
                       {kTilingKeyParameter, -1}};
  largest_ = LargestValues(space, dims, box, bindings, /*only_feasible=*/true);
  for (size_t i = 0; i < largest_.size(); ++i) AddMoves(i, space.variables[i], largest_[i], moves_);
  const std::vector<VariableFormula> formulas = FormulasFor(
      space, bindings, LargestValues(space, dims, box, bindings, /*only_feasible=*/false));

  // The guard goes first, since it rules out many recipes at once.
  std::vector<Expr> outputs = {variant.variant().guard};
  for (size_t i = 0; i < formulas.size(); ++i) {
    bindings[space.variables[i].name] = formulas[i].value;
    outputs.insert(outputs.end(), {formulas[i].value, formulas[i].footprint, formulas[i].tiles});
  }
  const size_t first_condition = outputs.size();
  for (const VariableFormula& formula : formulas) outputs.push_back(formula.is_valid);
  for (const Expr& condition : ConditionsOf(variant, cores)) outputs.push_back(condition);
  const size_t first_result = outputs.size();
  outputs.insert(outputs.end(), {space.minimize, space.tiling_key, space.block_dim,
                                 variant.writer().workspace_bytes()});
  for (const Field& field : space.fields) {
    outputs.insert(outputs.end(), field.values.begin(), field.values.end());
  }
  std::vector<std::string> inputs = dims;
  for (std::string& name : SettingNames(formulas.size())) inputs.push_back(std::move(name));
  code_ = FlatCode(inputs, {}, Substitute(outputs, bindings));
  for (const Interval& value : code_.initial()) initial_.push_back(value.low);

  size_t next = 0;
  const auto take = [&] { return code_.output(next++); };
  conditions_.push_back(guard_ = take());
  for (const VariableFormula& formula : formulas) {
    variables_.push_back({take(), take(), take(), !formula.footprint.constant(),
                          !formula.tiles.constant(), formula.is_tile});
  }
  for (next = first_condition; next < first_result;) conditions_.push_back(take());
  // Registers are numbered in the order computed, so the first to fail is found soonest.
  std::ranges::sort(conditions_);
  conditions_.erase(std::ranges::unique(conditions_).begin(), conditions_.end());
  for (Register* result : {&cost_, &tiling_key_, &block_dim_, &workspace_bytes_}) *result = take();
  while (next < outputs.size()) fields_.push_back(take());
}

[[gnu::flatten]] std::optional<int64_t> VariantCode::Run(const Sizes& sizes, const Recipe& recipe,
                                                         std::vector<int64_t>& registers) const {
  registers = initial_;
  auto input = std::ranges::copy(sizes, registers.begin()).out;
  for (const Setting& setting : recipe.settings) {
    input = std::ranges::copy(setting.Numbers(), input).out;
  }
  const Instruction* step = code_.prelude().begin();
  const auto run_to = [&](Register last) {
    for (; step != code_.prelude().end() && step->result <= last; ++step) {
      registers[step->result] =
          RunStep(step->op, registers[step->a], registers[step->b], registers[step->c]);
    }
  };
  for (const Register condition : conditions_) {
    run_to(condition);
    if (registers[condition] == 0 || registers[condition] == kFault) return std::nullopt;
  }
  run_to(registers.size());
  return registers[cost_];
}

}  // namespace tilesmith::range
