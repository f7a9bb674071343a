#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/range/model.h"
#include "core/range/recipe.h"
#include "core/range/sampler.h"
#include "core/range/table.h"

namespace tilesmith::range {

// Measures recipes on samples, and spends for it.
class Judge {
 public:
  // The loss of a recipe whose conditions fail.
  static constexpr float kInvalid = 1e9;

  Judge(const Model& model, WorkBudget& budget) : model_(model), budget_(budget) {}

  const Model& model() const { return model_; }
  // The recipe's excess over the sample's target, or 0 if it is cheaper.
  float Loss(const Recipe& recipe, const Sample& sample);
  // Of the last call of Loss.
  const std::vector<int64_t>& registers() const { return registers_; }
  // Counts bookkeeping that reads so many losses.
  void CountReads(size_t losses) { units_ += static_cast<int64_t>(losses / 32); }
  // Spends for the calls so far.
  absl::Status Charge() { return budget_.Spend(std::exchange(units_, 0)); }

  // Whether the loss keeps the sample well within what is promised for every shape.
  static bool IsTolerable(float loss, const Sample& sample);
  // What fitting minimises: the loss, with a step where it stops being tolerable.
  static float Penalty(float loss, const Sample& sample);

 private:
  const Model& model_;
  WorkBudget& budget_;
  std::vector<int64_t> registers_;
  int64_t units_ = 0;
};

// A box of shapes, its samples, and recipes of which the best suits each sample.
class Region {
 public:
  explicit Region(Box box) : box_(std::move(box)) {}

  const Box& box() const { return box_; }
  const std::vector<Recipe>& recipes() const { return recipes_; }
  int64_t bytes() const {
    return static_cast<int64_t>(sizeof(float) * samples_.size() * recipes_.size());
  }
  // The shapes that the recipes did not suit at first. Others that they do not suit are likely
  // near.
  const std::vector<Sizes>& misses() const { return misses_; }

  // False if it is new, and no recipe suits it yet.
  bool Add(const Sample& sample, Judge& judge);
  // Changes the recipes until they suit the samples. False if that takes more than `max_recipes`.
  absl::StatusOr<bool> Fit(size_t max_recipes, Judge& judge);
  // Adds a recipe for the sample whatever their number is, unless one is valid for it.
  absl::Status Cover(const Sample& sample, Judge& judge);

  // Where the best recipe changes most. Nothing if there is a single sample. It leaves `low` unset.
  std::optional<Branch> BestBranch() const;
  // The lower or upper side of a branch, with the recipes that it needs.
  Region Side(const Branch& branch, bool upper) const;

 private:
  absl::Status AddRecipeFor(size_t sample, Judge& judge);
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
