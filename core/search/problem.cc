#include "core/search/problem.h"

#include <utility>

#include "core/search/lane_code.h"

namespace tilesmith {

Problem::Problem(absl::Span<const std::string> parameters, std::vector<Variable> variables,
                 absl::Span<const Expr> constraints, const Expr& objective, const Expr& tiebreak)
    : variables_(std::move(variables)) {
  std::vector<std::string> names;
  std::vector<Expr> outputs;
  for (const Variable& variable : variables_) {
    names.push_back(variable.name);
    outputs.insert(outputs.end(),
                   {variable.min, variable.max, variable.feasible_max.value_or(variable.max)});
    outputs.insert(outputs.end(), variable.tile_of.begin(), variable.tile_of.end());
  }
  for (const Variable& variable : variables_) {
    // A range that depends on other variables is only bounded at the root.
    const Expr symbol = Expr::Symbol(variable.name);
    if (!variable.min.constant()) outputs.push_back(LessEqual(variable.min, symbol));
    if (!variable.max.constant()) outputs.push_back(LessEqual(symbol, variable.max));
  }
  outputs.insert(outputs.end(), constraints.begin(), constraints.end());
  outputs.insert(outputs.end(), {objective, tiebreak});
  code_ = FlatCode(parameters, names, outputs);

  size_t next = 0;
  const auto take = [&] { return code_.output(next++); };
  for (const Variable& variable : variables_) {
    Limits& limits = limits_.emplace_back(Limits{take(), take(), take(), {}});
    while (limits.tile_of.size() < variable.tile_of.size()) limits.tile_of.push_back(take());
  }
  limits_size_ = code_.BodySizeFor(next);
  while (next + 2 < outputs.size()) constraints_.push_back(take());
  objective_ = take();
  tiebreak_ = take();

  std::vector<uint32_t> depends_on(code_.registers());
  for (size_t i = 0; i < names.size(); ++i) depends_on[i] = 1U << i;
  for (const Instruction& step : code_.body()) depends_on[step.result] = step.variables;
  for (const Register holds : constraints_) constraint_variables_.push_back(depends_on[holds]);
  rank_variables_ = depends_on[objective_] | depends_on[tiebreak_];
  lane_code_ = std::make_shared<const LaneCode>(*this, parameters.size());
}

}  // namespace tilesmith
