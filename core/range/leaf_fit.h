#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/range/evaluator.h"
#include "core/range/recipe.h"
#include "core/range/sampler.h"
#include "core/range/table.h"

namespace tilesmith::range {

using RecipePool = std::vector<Recipe>;

// A box of shapes, its samples, and recipes of which the best suits each sample.
class LeafFit {
 public:
  explicit LeafFit(Box box) : box_(std::move(box)) {}

  const Box& box() const { return box_; }
  const std::vector<Recipe>& recipes() const { return recipes_; }
  size_t samples() const { return samples_.size(); }
  int64_t bytes() const {
    return static_cast<int64_t>(sizeof(float) * samples_.size() * recipes_.size());
  }
  // The shapes that the recipes did not suit at first. Others that they do not suit are likely
  // near.
  const std::vector<Sizes>& misses() const { return misses_; }

  // False if it is new, and no recipe suits it yet.
  bool Add(const Sample& sample, Evaluator& evaluator);
  // Changes the recipes until they suit the samples. False if that takes more than `max_recipes`.
  // It prefers those in `pool`, if there is one, and adds to it those that it makes.
  absl::StatusOr<bool> Fit(size_t max_recipes, RecipePool* pool, Evaluator& evaluator);
  // Adds a recipe for the sample whatever their number is, unless one is valid for it.
  absl::Status Cover(const Sample& sample, Evaluator& evaluator);

  // Where the best recipe changes most. Nothing if there is a single sample. It leaves `low` unset.
  std::optional<Branch> BestBranch() const;
  // The lower or upper side of a branch, with the recipes that it needs.
  LeafFit Side(const Branch& branch, bool upper) const;

 private:
  absl::Status AddRecipeFor(size_t sample, RecipePool* pool, Evaluator& evaluator);
  void NoteLoss(size_t sample, float loss);
  void FindBestLosses();
  void DropRedundant();

  Box box_;
  std::vector<const Sample*> samples_;
  absl::flat_hash_set<const Sample*> members_;  // The same, for looking up.
  std::vector<Sizes> misses_;
  std::vector<Recipe> recipes_;
  std::vector<std::vector<float>> losses_;  // By recipe, then sample.
  std::vector<float> best_;                 // Each sample's least loss.
  std::vector<float> second_best_;
};

}  // namespace tilesmith::range
