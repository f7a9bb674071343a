#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "core/base/work.h"
#include "core/range/ranged_kernel.h"
#include "core/range/recipe.h"
#include "core/range/table.h"

namespace tilesmith::range {

struct PricedRecipe {
  Recipe recipe;
  int64_t cost = 0;
  int64_t workspace_bytes = 0;
};

// Does in process what a tiling function does, and counts the work.
class Evaluator {
 public:
  // Both must outlive it.
  Evaluator(const RangedKernel& kernel, WorkBudget& budget) : kernel_(kernel), budget_(budget) {}

  const RangedKernel& kernel() const { return kernel_; }

  // Nothing if the recipe's plan is not valid.
  std::optional<int64_t> Cost(const Recipe& recipe, const Sizes& sizes);
  // The same for another register of the variant's code.
  std::optional<int64_t> Value(Register index, const Recipe& recipe, const Sizes& sizes) {
    return Cost(recipe, sizes) ? std::optional(registers_[index]) : std::nullopt;
  }
  // All of them. If the plan is not valid, those after the condition that fails are not computed.
  std::vector<int64_t> Registers(const Recipe& recipe, const Sizes& sizes) {
    Cost(recipe, sizes);
    return registers_;
  }

  // The cheapest valid plan of the recipes, or that `search` reaches from them. It settles for the
  // first that costs at most `enough`.
  std::optional<PricedRecipe> Cheapest(absl::Span<const Recipe> recipes, const Sizes& sizes,
                                       const LocalSearch& search, int64_t enough = kFault);
  // The same for a leaf's candidates, or else its fallbacks. A proven leaf always has a plan.
  std::optional<PricedRecipe> Choose(const Leaf& leaf, const Sizes& sizes,
                                     const LocalSearch& search);
  // The plan that the table's tiling function gives.
  std::optional<PricedRecipe> Choose(const Table& table, const Sizes& sizes) {
    return Choose(LeafFor(table, sizes), sizes, table.search);
  }

  // Counts bookkeeping that reads so many numbers.
  void CountReads(size_t numbers) { units_ += static_cast<int64_t>(numbers / 32); }
  // Spends for the calls so far.
  absl::Status Charge() { return budget_.Spend(std::exchange(units_, 0)); }

 private:
  struct Price {
    int64_t cost;
    int64_t workspace_bytes;
  };

  std::optional<Price> PriceWithin(const Recipe& recipe, const Sizes& sizes,
                                   const LocalSearch& search);
  PricedRecipe Improve(Recipe recipe, const Sizes& sizes, const LocalSearch& search);

  const RangedKernel& kernel_;
  WorkBudget& budget_;
  std::vector<int64_t> registers_;
  int64_t units_ = 0;
};

}  // namespace tilesmith::range
