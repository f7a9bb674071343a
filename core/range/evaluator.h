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

  // Whether one of the recipes gives a valid plan that costs at most `enough`.
  bool Reaches(absl::Span<const Recipe> recipes, const Sizes& sizes, int64_t enough);
  // The plan that the table's tiling function gives. A proven table always has one.
  std::optional<PricedRecipe> Choose(const Table& table, const Sizes& sizes);

  // Counts bookkeeping that reads so many numbers.
  void CountReads(size_t numbers) { units_ += static_cast<int64_t>(numbers / 32); }
  // Spends for the calls so far.
  absl::Status Charge() { return budget_.Spend(std::exchange(units_, 0)); }

 private:
  class Searcher;

  std::optional<PricedRecipe> Price(const Table& table, const Recipe& recipe, const Sizes& sizes);
  void CountRun(const FlatCode& code);

  const RangedKernel& kernel_;
  WorkBudget& budget_;
  std::vector<int64_t> registers_;
  int64_t units_ = 0;
};

}  // namespace tilesmith::range
