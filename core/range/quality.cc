#include "core/range/quality.h"

#include <algorithm>
#include <cstdint>

#include "core/base/error.h"
#include "core/range/evaluator.h"

namespace tilesmith::range {

absl::StatusOr<Quality> MeasureQuality(const RangedKernel& kernel, const Table& table,
                                       bool may_search, Sampler& sampler, WorkBudget& budget) {
  constexpr int kDrawsForEachDim = 512;
  constexpr double kMostMeanExcess = 0.1;
  // Other shapes will be worse than the worst of these.
  constexpr double kMostWithoutSearch = 0.12;
  // One search may take a 32nd of the budget.
  const int64_t last_unit =
      std::min(budget.spent() + budget.limit() / 16, budget.limit() / 16 * 15);
  Evaluator evaluator(kernel, budget);
  const std::vector<size_t> used = VariantsIn(table);
  Quality quality;
  Sizes worst;
  double total = 0;  // No one shape decides it.
  for (int i = 0; i < kDrawsForEachDim * kernel.varying_dims() && budget.spent() < last_unit; ++i) {
    const Sizes sizes = sampler.Draw(kernel.box());
    if (sampler.Has(sizes)) continue;
    TS_ASSIGN_OR_RETURN(const Sample* sample, sampler.Add(sizes));
    const int64_t cost = evaluator.Choose(table, sizes)->cost;
    TS_RETURN_IF_ERROR(evaluator.Charge());
    const Solution& target = sample->target;
    if (may_search && !table.searched.contains(target.variant) &&
        std::ranges::binary_search(used, target.variant) &&
        Excess(cost, target.cost) > kMostWithoutSearch) {
      return Quality{.to_search = {target.variant}};
    }
    const double excess = std::max(Excess(cost, sample->best_cost), 0.0);
    total += std::min(excess, 2.0);
    if (excess > quality.worst_excess) worst = sizes;
    quality.worst_excess = std::max(quality.worst_excess, excess);
    quality.mean_excess += (excess - quality.mean_excess) / static_cast<double>(++quality.shapes);
  }
  // Where Tile is so slow, the fit too has seen few shapes.
  constexpr size_t kFewestShapes = 128;
  size_t recipes = 0;
  for (const TableNode& node : table.nodes) recipes += node.leaf.candidates.size();
  if (may_search && table.searched.empty() && quality.shapes < kFewestShapes &&
      budget.spent() >= last_unit && recipes > kFewRecipes) {
    return Quality{.to_search = used};
  }
  if (total > kMostMeanExcess * std::max(static_cast<double>(quality.shapes), 32.0))
    return NoFormula(kernel, worst);
  return quality;
}

absl::Status NoFormula(const RangedKernel& kernel, const Sizes& sizes) {
  return Refuse(v1::REASON_LIMIT, "ranges", "the best plans around ", kernel.Describe(sizes),
                " follow no formula within the limit on a tiling function's size; narrow the "
                "ranges, or call Tile for each shape");
}

}  // namespace tilesmith::range
