#include "tests/benchmarks/sized_space.h"

#include <algorithm>

#include "core/space/occupancy.h"

namespace tilesmith::bench {

SizedSpace::SizedSpace(const TuningSpace& space, const Bindings& dims, const Chip& chip)
    : space_(space) {
  std::vector<std::string> names;
  for (const Variable& variable : space.variables) {
    names.push_back(variable.name);
    domains_.emplace_back(variable, Interval{Substitute(variable.min, dims).constant().value(),
                                             Substitute(variable.max, dims).constant().value()});
  }
  Expr feasible = 1;
  Expr ub_bytes;
  for (const Constraint& constraint : space.constraints) feasible = And(feasible, constraint.holds);
  for (const ScopeUse& scope : OccupancyOf(space)) {
    if (scope.scope == v1::SCOPE_UB) ub_bytes = scope.total_bytes;
    if (const auto capacity = CapacityBytes(chip, scope.scope))
      feasible = And(feasible, LessEqual(scope.total_bytes, *capacity));
  }
  // At reads them back in this order.
  std::vector<Expr> outputs = {feasible, space.minimize, ub_bytes,
                               space.reserved_bytes.value_or(0)};
  for (const Grid& grid : space.grids) {
    outputs.push_back(grid.parts);
    for (const GridAxis& axis : grid.axes) outputs.insert(outputs.end(), {axis.extent, axis.tile});
  }
  code_ = FlatCode(names, {}, Substitute(outputs, dims));
}

std::optional<size_t> SizedSpace::Find(absl::string_view variable) const {
  const auto found = std::ranges::find(space_.variables, variable, &Variable::name);
  if (found == space_.variables.end()) return std::nullopt;
  return found - space_.variables.begin();
}

const Outcome& SizedSpace::At(const Point& point) {
  const auto [entry, is_new] = outcomes_.try_emplace(point);
  Outcome& outcome = entry->second;
  if (!is_new) return outcome;

  const auto results = code_.Evaluate(point);
  auto result = results.begin();
  const auto next = [&] { return (result++)->value_or(1); };
  outcome.feasible = next() != 0 && std::ranges::count(results, std::optional<int64_t>()) == 0;
  outcome.cycles = next();
  outcome.ub_bytes = next();
  outcome.reserved_bytes = next();
  for (const Grid& grid : space_.grids) {
    NestAt& nest = outcome.nests.emplace_back();
    nest.items = next();
    for (const GridAxis& source : grid.axes) {
      const AxisAt axis{next(), next(), source.looped};
      const int64_t tiles = (axis.extent + axis.tile - 1) / axis.tile;
      if (!axis.looped) nest.items *= tiles;
      if (!axis.looped || !grid.parts.Is(1)) nest.tiles *= tiles;
      nest.axes.push_back(axis);
    }
  }
  return outcome;
}

}  // namespace tilesmith::bench
