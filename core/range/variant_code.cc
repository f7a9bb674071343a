#include "core/range/variant_code.h"

#include <algorithm>
#include <limits>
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

}  // namespace

Bindings DefaultOptions(int64_t cores) {
  return {{kMaxCoresParameter, cores},
          {kMaxTileElementsParameter, kHighest},
          {kTilingKeyParameter, -1}};
}

VariantCode::VariantCode(const CompiledVariant& variant, const std::vector<std::string>& dims,
                         const Box& box, int64_t cores) {
  const TuningSpace& space = variant.variant().space;
  Bindings bindings = DefaultOptions(cores);
  largest_ = LargestValues(space, dims, box, bindings, /*only_feasible=*/true);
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
