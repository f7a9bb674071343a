#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/range/evaluator.h"
#include "core/range/leaf_fit.h"
#include "core/range/ranged_kernel.h"
#include "core/range/sampler.h"
#include "core/range/table.h"

namespace tilesmith::range {

// Fits a decision tree, and the candidates of its leaves, to samples.
class TreeFitter {
 public:
  // All three must outlive it.
  TreeFitter(const RangedKernel& kernel, Sampler& sampler, WorkBudget& budget);

  // It leaves some of the budget for the proofs.
  absl::Status Fit();
  // Makes a leaf's recipes valid for a shape for which none is. That may split the leaf.
  absl::Status AddCounterexample(const Sizes& sizes, size_t node);

  size_t nodes() const { return nodes_.size(); }
  // Null if the node is a branch.
  const LeafFit* LeafAt(size_t node) const;
  Table ToTable() const;
  // False if the variants' prices are too long to put in a header.
  bool CanPrice() const;

 private:
  struct OpenLeaf {
    LeafFit fit;
    int64_t clean_samples = 0;  // In a row.
    bool has_corners = false;
  };

  absl::Status Start(const std::vector<const Sample*>& samples);
  absl::Status Grow(int64_t last_unit);
  absl::Status SampleMore(OpenLeaf& leaf);
  absl::StatusOr<bool> Suits(const LeafFit& fit, const Sizes& sizes);
  absl::Status Refit(size_t first);

  bool IsDone(const OpenLeaf& leaf) const;
  bool SplitsPay() const;
  bool HasRoom() const;
  bool MayFit() const;
  size_t LargestCode() const;
  size_t LongestLeaf() const;
  size_t RecipesAllowed() const;
  bool Searches() const;
  size_t MostLeaves() const;

  const RangedKernel& kernel_;
  Sampler& sampler_;
  WorkBudget& budget_;
  Evaluator evaluator_;
  bool has_long_leaves_ = false;
  std::vector<TableNode> nodes_;       // Without their recipes.
  std::map<size_t, OpenLeaf> leaves_;  // By their nodes.
  // The size of a searching function's code, by the number of variants that are kept.
  mutable std::map<size_t, size_t> searched_sizes_;
  RecipePool pool_;  // All that long leaves have had.
};

}  // namespace tilesmith::range
