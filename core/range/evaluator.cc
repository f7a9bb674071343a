#include "core/range/evaluator.h"

#include <algorithm>
#include <map>

namespace tilesmith::range {

std::optional<int64_t> Evaluator::Cost(const Recipe& recipe, const Sizes& sizes) {
  constexpr size_t kInstructionsPerUnit = 32;
  const VariantCode& code = kernel_.CodeOf(recipe.variant);
  units_ += 1 + static_cast<int64_t>(code.code().prelude().size() / kInstructionsPerUnit);
  return code.Run(sizes, recipe, registers_);
}

std::optional<int64_t> Evaluator::CostWithin(const Recipe& recipe, const Sizes& sizes,
                                             const LocalSearch& search) {
  const std::optional<int64_t> cost = Cost(recipe, sizes);
  const Register workspace = kernel_.CodeOf(recipe.variant).workspace_bytes();
  return cost && registers_[workspace] <= search.max_workspace_bytes ? cost : std::nullopt;
}

// Tries each move once, and keeps those that gain. The other variables keep their formulas, and so
// follow the one that moved: a narrower tile gets more rows, and more tiles get more cores.
PricedRecipe Evaluator::Improve(Recipe recipe, const Sizes& sizes, const LocalSearch& search) {
  const VariantCode& code = kernel_.CodeOf(recipe.variant);
  std::vector<int64_t> values(recipe.settings.size());
  const auto read_values = [&] {
    for (size_t i = 0; i < values.size(); ++i) values[i] = registers_[code.variables()[i].value];
  };
  int64_t least = *Cost(recipe, sizes);
  read_values();
  for (const Move& move : code.moves()) {
    const int64_t limit = move.LimitFrom(values[move.variable]);
    if (limit == values[move.variable]) continue;
    Setting& setting = recipe.settings[move.variable];
    const Setting before = std::exchange(setting, {.limit = limit, .group = 1});
    if (const auto cost = CostWithin(recipe, sizes, search); cost && *cost < least) {
      least = *cost;
      read_values();
    } else {
      setting = before;
    }
  }
  return {std::move(recipe), least};
}

std::optional<PricedRecipe> Evaluator::Cheapest(absl::Span<const Recipe> recipes,
                                                const Sizes& sizes, const LocalSearch& search,
                                                int64_t enough) {
  // Recipes of the same cost mostly give the same plan, so only the first is a start.
  std::map<int64_t, const Recipe*> by_cost;
  for (const Recipe& recipe : recipes) {
    const std::optional<int64_t> cost = CostWithin(recipe, sizes, search);
    if (!cost) continue;
    if (*cost <= enough) return PricedRecipe{recipe, *cost};
    by_cost.emplace(*cost, &recipe);
  }
  if (by_cost.empty()) return std::nullopt;
  auto start = by_cost.begin();
  PricedRecipe best = {*start->second, start->first};
  for (size_t i = 0; i < std::min(search.starts, by_cost.size()) && best.cost > enough; ++i) {
    PricedRecipe improved = Improve(*start++->second, sizes, search);
    if (improved.cost < best.cost) best = std::move(improved);
  }
  return best;
}

std::optional<PricedRecipe> Evaluator::Choose(const Leaf& leaf, const Sizes& sizes,
                                              const LocalSearch& search) {
  std::optional<PricedRecipe> best = Cheapest(leaf.candidates, sizes, search);
  for (size_t i = 0; i < leaf.fallbacks.size() && !best; ++i) {
    best = Cheapest({&leaf.fallbacks[i], 1}, sizes, search);
  }
  return best;
}

}  // namespace tilesmith::range
