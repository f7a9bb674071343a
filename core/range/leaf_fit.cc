#include "core/range/leaf_fit.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "core/base/error.h"
#include "core/range/loss.h"
#include "core/range/tune.h"

namespace tilesmith::range {
namespace {

float MeanOf(const std::vector<float>& losses) {
  const auto add = [](float sum, float loss) { return sum + std::min(loss, 1.0F); };
  return std::accumulate(losses.begin(), losses.end(), 0.0F, add) /
         static_cast<float>(std::max<size_t>(losses.size(), 1));
}

}  // namespace

bool LeafFit::Add(const Sample& sample, Evaluator& evaluator) {
  if (!members_.insert(&sample).second) return true;
  samples_.push_back(&sample);
  best_.push_back(kInvalidLoss);
  second_best_.push_back(kInvalidLoss);
  for (size_t i = 0; i < recipes_.size(); ++i) {
    NoteLoss(best_.size() - 1, losses_[i].emplace_back(Loss(recipes_[i], sample, evaluator)));
  }
  const bool is_suited = IsTolerable(best_.back(), sample);
  if (!is_suited && !recipes_.empty()) misses_.push_back(sample.sizes);
  return is_suited;
}

void LeafFit::NoteLoss(size_t sample, float loss) {
  second_best_[sample] = std::min(second_best_[sample], std::max(best_[sample], loss));
  best_[sample] = std::min(best_[sample], loss);
}

void LeafFit::FindBestLosses() {
  best_.assign(samples_.size(), kInvalidLoss);
  second_best_ = best_;
  for (const std::vector<float>& losses : losses_) {
    for (size_t i = 0; i < losses.size(); ++i) NoteLoss(i, losses[i]);
  }
}

absl::Status LeafFit::AddRecipeFor(size_t sample, RecipePool* pool, Evaluator& evaluator) {
  // Tuning looks at a few of the samples: half of them in need, if there are so many.
  constexpr size_t kTargets = 12;
  std::vector<Target> targets;
  for (const bool served : {false, true}) {
    std::vector<Target> kind;
    for (size_t i = 0; i < best_.size(); ++i) {
      if (IsTolerable(best_[i], *samples_[i]) == served) kind.push_back({samples_[i], best_[i]});
    }
    const size_t count = std::min(kind.size(), kTargets);
    for (size_t i = 0; i < count; ++i) targets.push_back(kind[i * kind.size() / count]);
  }
  const Target seed = {samples_[sample], best_[sample]};
  std::optional<Recipe> recipe;
  if (pool != nullptr) {
    TS_ASSIGN_OR_RETURN(recipe, SelectRecipe(seed, targets, *pool, evaluator));
  }
  if (!recipe) {
    TS_ASSIGN_OR_RETURN(recipe, Tune(seed, targets, recipes_, evaluator));
    if (pool != nullptr) pool->push_back(*recipe);
  }
  std::vector<float>& losses = losses_.emplace_back();
  for (const Sample* each : samples_) {
    losses.push_back(Loss(*recipe, *each, evaluator));
    NoteLoss(losses.size() - 1, losses.back());
    TS_RETURN_IF_ERROR(evaluator.Charge());
  }
  recipes_.push_back(*std::move(recipe));
  return absl::OkStatus();
}

void LeafFit::DropRedundant() {
  float mean = MeanOf(best_);
  for (size_t recipe = 0; recipe < recipes_.size() && recipes_.size() > 1;) {
    float added = 0;
    bool needed = false;
    for (size_t i = 0; i < best_.size() && !needed; ++i) {
      if (losses_[recipe][i] >= second_best_[i]) continue;
      added += std::min(second_best_[i], 1.0F) - std::min(best_[i], 1.0F);
      needed = !IsTolerable(second_best_[i], *samples_[i]);
    }
    if (needed ||
        (added > 0 && mean + added / static_cast<float>(best_.size()) > 0.75F * kMeanLoss)) {
      ++recipe;
      continue;
    }
    recipes_.erase(recipes_.begin() + static_cast<ptrdiff_t>(recipe));
    losses_.erase(losses_.begin() + static_cast<ptrdiff_t>(recipe));
    FindBestLosses();
    mean = MeanOf(best_);
  }
}

absl::StatusOr<bool> LeafFit::Fit(size_t max_recipes, RecipePool* pool, Evaluator& evaluator) {
  // One more recipe may make two others redundant.
  for (size_t added = 0; recipes_.size() <= max_recipes + 1; ++added) {
    evaluator.CountReads(8 * samples_.size());
    const auto rank = [&](size_t i) {
      return std::pair(!IsTolerable(best_[i], *samples_[i]), best_[i]);
    };
    size_t worst = 0;
    for (size_t i = 1; i < best_.size(); ++i) worst = rank(i) > rank(worst) ? i : worst;
    if (!rank(worst).first && MeanOf(best_) <= kMeanLoss) return recipes_.size() <= max_recipes;
    if (added > 2 * max_recipes) break;
    TS_RETURN_IF_ERROR(AddRecipeFor(worst, pool, evaluator));
    DropRedundant();
    evaluator.CountReads(2 * recipes_.size() * samples_.size());
  }
  return false;
}

absl::Status LeafFit::Cover(const Sample& sample, Evaluator& evaluator) {
  Add(sample, evaluator);
  const size_t index = std::ranges::find(samples_, &sample) - samples_.begin();
  return best_[index] == kInvalidLoss ? AddRecipeFor(index, nullptr, evaluator) : absl::OkStatus();
}

std::optional<Branch> LeafFit::BestBranch() const {
  const size_t count = samples_.size();
  // For each number of the samples in `order`, the penalty of the best single recipe on them.
  const auto penalties = [&](const std::vector<size_t>& order) {
    std::vector<float> least(count + 1, kInvalidLoss);
    for (const std::vector<float>& losses : losses_) {
      float sum = 0;
      for (size_t i = 0; i < count; ++i) {
        sum += Penalty(losses[order[i]], *samples_[order[i]]);
        least[i + 1] = std::min(least[i + 1], sum);
      }
    }
    return least;
  };
  std::optional<Branch> best;
  float best_score = 0;
  for (size_t dim = 0; dim < box_.size(); ++dim) {
    if (box_[dim].is_point()) continue;
    const auto size = [&](size_t i) { return samples_[i]->sizes[dim]; };
    std::vector<size_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, size);
    const std::vector<float> below = penalties(order);
    const std::vector<float> above = penalties({order.rbegin(), order.rend()});
    for (size_t cut = 1; cut < count; ++cut) {
      const Interval gap = {size(order[cut - 1]), size(order[cut])};
      if (gap.is_point()) continue;
      // Even sides keep the tree shallow, and decide where nothing else does.
      const auto smaller = static_cast<float>(std::min(cut, count - cut));
      const float gain = std::max(below[count] - below[cut] - above[count - cut], 0.0F);
      const float score =
          (gain + 0.01F * smaller) * std::min(smaller, static_cast<float>(count) / 4);
      if (score > best_score) best = Branch{.dim = dim, .last_low = Middle(gap)};
      best_score = std::max(score, best_score);
    }
  }
  return best;
}

LeafFit LeafFit::Side(const Branch& branch, bool upper) const {
  LeafFit side(box_);
  if (upper) side.box_[branch.dim].low = branch.last_low + 1;
  if (!upper) side.box_[branch.dim].high = branch.last_low;
  side.recipes_ = recipes_;
  std::ranges::copy_if(misses_, std::back_inserter(side.misses_), [&](const Sizes& sizes) {
    return (sizes[branch.dim] > branch.last_low) == upper;
  });
  side.losses_.resize(recipes_.size());
  for (size_t i = 0; i < samples_.size(); ++i) {
    if ((samples_[i]->sizes[branch.dim] > branch.last_low) != upper) continue;
    side.samples_.push_back(samples_[i]);
    side.members_.insert(samples_[i]);
    for (size_t recipe = 0; recipe < recipes_.size(); ++recipe) {
      side.losses_[recipe].push_back(losses_[recipe][i]);
    }
  }
  side.FindBestLosses();
  side.DropRedundant();
  return side;
}

}  // namespace tilesmith::range
