#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "core/range/evaluator.h"
#include "core/range/recipe.h"
#include "core/range/sampler.h"

namespace tilesmith::range {

struct Target {
  const Sample* sample;
  float loss;  // Of the best recipe so far.
};

// A recipe that suits the seed, and as many of `targets` as it can. It may borrow from `known`.
absl::StatusOr<Recipe> Tune(const Target& seed, const std::vector<Target>& targets,
                            const std::vector<Recipe>& known, Evaluator& evaluator);

// The same from among `recipes` as they are. Nothing if none suits the seed.
absl::StatusOr<std::optional<Recipe>> SelectRecipe(const Target& seed,
                                                   const std::vector<Target>& targets,
                                                   const std::vector<Recipe>& recipes,
                                                   Evaluator& evaluator);

}  // namespace tilesmith::range
