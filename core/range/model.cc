#include "core/range/model.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/dtype.h"

namespace tilesmith::range {
namespace {

constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

Expr DoesNotFault(const Expr& value) { return LessEqual(value, kHighest); }

// Bounds the variables' ranges, which may depend on one another, over `box`.
std::vector<int64_t> LargestValues(const TuningSpace& space, const std::vector<std::string>& dims,
                                   const Box& box, const Bindings& options) {
  std::vector<std::string> inputs = dims;
  std::vector<Expr> ends;
  for (const Variable& variable : space.variables) {
    inputs.push_back(variable.name);
    ends.insert(ends.end(), {variable.min, variable.max});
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
  std::vector<Expr> conditions = {variant.variant().guard};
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

// Fitting spends most of its time here. Small operands, which are the usual ones, need no checks.
inline int64_t RunStep(ExprOp op, int64_t a, int64_t b, int64_t c) {
  const bool divides_by_zero = b == 0 && op >= ExprOp::kDiv && op <= ExprOp::kAlign;
  if ((static_cast<uint64_t>(a | b) >> 31U) != 0 || divides_by_zero)
    return RunWithChecks(op, a, b, c);
  return BoundUnchecked(op, Interval::Point(a), Interval::Point(b), Interval::Point(c)).low;
}

}  // namespace

Box BoxOf(const Sizes& sizes) {
  Box box(sizes.size());
  std::ranges::transform(sizes, box.begin(), Interval::Point);
  return box;
}

Sizes LowestCorner(const Box& box) {
  Sizes sizes(box.size());
  std::ranges::transform(box, sizes.begin(), &Interval::low);
  return sizes;
}

Sizes HighestCorner(const Box& box) {
  Sizes sizes(box.size());
  std::ranges::transform(box, sizes.begin(), &Interval::high);
  return sizes;
}

int64_t Middle(Interval range) {
  if (range.low == 0) return 0;  // An empty tensor is a case of its own.
  if (range.high / 4 < range.low) return range.low + (range.high - range.low) / 2;
  return static_cast<int64_t>(
      std::sqrt(static_cast<double>(range.low) * static_cast<double>(range.high)));
}

VariantCode::VariantCode(const CompiledVariant& variant, const std::vector<std::string>& dims,
                         const Box& box, int64_t cores) {
  const TuningSpace& space = variant.variant().space;
  Bindings bindings = {{kMaxCoresParameter, cores},
                       {kMaxTileElementsParameter, kHighest},
                       {kTilingKeyParameter, -1}};
  largest_ = LargestValues(space, dims, box, bindings);
  const std::vector<VariableFormula> formulas = FormulasFor(space, bindings, largest_);

  std::vector<Expr> outputs;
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

Model::Model(const CompiledKernel& kernel, SearchedVariants searched, Box box)
    : kernel_(&kernel), searched_(std::move(searched)), box_(std::move(box)) {}

const VariantCode& Model::CodeOf(size_t variant) const {
  return codes_.try_emplace(variant, *variants()[variant], kernel_->dims(), box_, cores())
      .first->second;
}

std::string Model::Describe(const Box& box) const {
  std::vector<std::string> parts;
  parts.reserve(box.size());
  for (size_t i = 0; i < box.size(); ++i) {
    parts.push_back(absl::StrCat(kernel_->dims()[i], "=", box[i].low,
                                 box[i].is_point() ? "" : absl::StrCat(" to ", box[i].high)));
  }
  return parts.empty() ? "the kernel's one shape" : absl::StrJoin(parts, ", ");
}

}  // namespace tilesmith::range
