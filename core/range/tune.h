#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "core/range/recipe.h"
#include "core/range/region.h"
#include "core/range/sampler.h"

namespace tilesmith::range {

struct Target {
  const Sample* sample;
  float loss;  // Of the best recipe so far.
};

// The recipe that gives the solution's values wherever they are in range.
Recipe FixedRecipe(const Solution& solution);

// A recipe that suits the seed, and as many of `targets` as it can. It may borrow from `known`.
absl::StatusOr<Recipe> Tune(const Target& seed, const std::vector<Target>& targets,
                            const std::vector<Recipe>& known, Judge& judge);

}  // namespace tilesmith::range
