// What fitting minimises: by how much a recipe's plan for a sample costs more than the best one.
#pragma once

#include <algorithm>

#include "core/range/evaluator.h"
#include "core/range/recipe.h"
#include "core/range/sampler.h"

namespace tilesmith::range {

// The aims are 15% at worst and 3% on average. These leave room for the shapes between samples, and
// for the variants that are dropped.
inline constexpr float kWorstLoss = 0.07F;
inline constexpr float kMeanLoss = 0.012F;
// What a recipe may lose where a dropped variant has already used up kWorstLoss.
inline constexpr float kLeastLoss = 0.02F;
// The loss of a recipe whose plan is not valid.
inline constexpr float kInvalidLoss = 1e9;

// The recipe's excess over the sample's target, or 0 if it is cheaper.
inline float Loss(const Recipe& recipe, const Sample& sample, Evaluator& evaluator) {
  const auto cost = evaluator.Cost(recipe, sample.sizes);
  return cost ? static_cast<float>(std::clamp(Excess(*cost, sample.target.cost), 0.0, 1e6))
              : kInvalidLoss;
}

inline bool IsTolerable(float loss, const Sample& sample) {
  return loss <= kLeastLoss || loss + Excess(sample.target.cost, sample.best_cost) <= kWorstLoss;
}

// The loss, with a step where it stops being tolerable.
inline float Penalty(float loss, const Sample& sample) {
  constexpr float kStep = 0.2F;
  if (loss == kInvalidLoss) return 4 * kStep;
  return IsTolerable(loss, sample) ? loss : kStep + std::min(loss, 2 * kStep);
}

}  // namespace tilesmith::range
