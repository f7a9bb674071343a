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

std::optional<Evaluator::Price> Evaluator::PriceWithin(const Recipe& recipe, const Sizes& sizes,
                                                       const LocalSearch& search) {
  const std::optional<int64_t> cost = Cost(recipe, sizes);
  const int64_t workspace = registers_[kernel_.CodeOf(recipe.variant).workspace_bytes()];
  if (!cost || workspace > search.max_workspace_bytes) return std::nullopt;
  return Price{*cost, workspace};
}

// Tries each move once, and keeps those that gain. The other variables keep their formulas, and so
// follow the one that moved: a narrower tile gets more rows, and more tiles get more cores.
PricedRecipe Evaluator::Improve(Recipe recipe, const Sizes& sizes, const LocalSearch& search) {
  const VariantCode& code = kernel_.CodeOf(recipe.variant);
  std::vector<int64_t> values(recipe.settings.size());
  const auto read_values = [&] {
    for (size_t i = 0; i < values.size(); ++i) values[i] = registers_[code.variables()[i].value];
  };
  Price least = *PriceWithin(recipe, sizes, search);
  read_values();
  for (const Move& move : code.moves()) {
    const int64_t limit = move.LimitFrom(values[move.variable]);
    if (limit == values[move.variable]) continue;
    Setting& setting = recipe.settings[move.variable];
    const Setting before = std::exchange(setting, {.limit = limit, .group = 1});
    if (const auto price = PriceWithin(recipe, sizes, search); price && price->cost < least.cost) {
      least = *price;
      read_values();
    } else {
      setting = before;
    }
  }
  return {std::move(recipe), least.cost, least.workspace_bytes};
}

std::optional<PricedRecipe> Evaluator::Cheapest(absl::Span<const Recipe> recipes,
                                                const Sizes& sizes, const LocalSearch& search,
                                                int64_t enough) {
  // Recipes of the same cost mostly give the same plan, so only the first is a start.
  std::map<int64_t, std::pair<const Recipe*, Price>> by_cost;
  for (const Recipe& recipe : recipes) {
    const std::optional<Price> price = PriceWithin(recipe, sizes, search);
    if (!price) continue;
    if (price->cost <= enough) return PricedRecipe{recipe, price->cost, price->workspace_bytes};
    by_cost.try_emplace(price->cost, &recipe, *price);
  }
  if (by_cost.empty()) return std::nullopt;
  auto start = by_cost.begin();
  const auto [cheapest, price] = start->second;
  PricedRecipe best = {*cheapest, price.cost, price.workspace_bytes};
  for (size_t i = 0; i < std::min(search.starts, by_cost.size()) && best.cost > enough; ++i) {
    PricedRecipe improved = Improve(*start++->second.first, sizes, search);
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
