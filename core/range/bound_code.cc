#include "core/range/bound_code.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/limits.h"
#include "core/range/bounded_search.h"
#include "core/search/lane_code.h"

namespace tilesmith::range {
namespace {

static_assert(TSM_MAX_VARIABLES == kMaxVariables);
static_assert(TSM_MULTIPLES == static_cast<int>(Steps::kMultiples) &&
              TSM_POWERS_OF_TWO == static_cast<int>(Steps::kPowersOfTwo) &&
              TSM_LADDER == static_cast<int>(Steps::kLadder));

// So that the search's own arithmetic cannot overflow.
constexpr int64_t kLargestSearched = int64_t{1} << 40;

}  // namespace

BoundCode::BoundCode(const CompiledVariant& variant, const VariantCode& plans,
                     const std::vector<std::string>& dims, int64_t cores) {
  const std::vector<Variable>& variables = variant.variant().space.variables;
  const Bindings options = DefaultOptions(cores);
  // An end that depends on other variables is left to the bound, which knows it as a constraint.
  const auto of_dims = [&](const Expr& end, int64_t otherwise) {
    const Expr known = Substitute(end, options);
    const auto is_dim = [&](const std::string& name) { return std::ranges::count(dims, name) > 0; };
    return std::ranges::all_of(SymbolsOf({known}), is_dim) ? known : otherwise;
  };
  std::vector<Expr> roots = {Substitute(variant.variant().guard, options)};
  std::vector<std::string> inputs = dims;
  std::vector<Expr> ends;
  for (size_t i = 0; i < variables.size(); ++i) {
    const Variable& variable = variables[i];
    const int64_t most = std::clamp<int64_t>(plans.largest(i), 0, kLargestSearched);
    const int64_t least = std::clamp<int64_t>(variable.min.constant().value_or(0), 0, most);
    hulls_.push_back({least, most});
    const Expr max =
        Min(of_dims(variable.max, most), of_dims(variable.feasible_max.value_or(most), most));
    roots.insert(roots.end(),
                 {Min(Max(of_dims(variable.min, least), least), most), Min(max, most)});
    for (const char* end : {"$low", "$high"}) {
      ends.push_back(Expr::Symbol(inputs.emplace_back(absl::StrCat(end, i))));
    }
  }
  root_code_ = FlatCode(dims, {}, roots);
  for (size_t i = 0; i < variables.size(); ++i) {
    const Variable& variable = variables[i];
    ranges_.push_back({.low = root_code_.output(1 + 2 * i),
                       .high = root_code_.output(2 + 2 * i),
                       .steps = static_cast<int64_t>(variable.steps),
                       .unit = std::min(variable.multiple_of, kLargestSearched),
                       .stage = variable.stage,
                       .weight = variable.weight});
  }

  std::vector<Expr> parameters;
  for (const std::string& name : variant.parameters())
    parameters.push_back(Substitute(Expr::Symbol(name), options));
  const Problem& problem = variant.problem();
  const LaneCode::Formulas bounds = problem.lane_code().AsFormulas(problem, parameters, ends);
  const Expr may_hold = Equal(bounds.first_broken, std::ssize(problem.constraints()));
  bound_code_ =
      FlatCode(inputs, {},
               {Select(bounds.apply, Select(may_hold, bounds.objective, INT64_MAX), -INT64_MAX)});
}

}  // namespace tilesmith::range
