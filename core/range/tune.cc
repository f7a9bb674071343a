// Many settings give about the same plan for the seed, and differ on other shapes: a tile of 86
// rows may be "at most 86", "a 48th of the rows" or "as many as fit". Starting from the seed's own
// values, each variable in turn takes the reading that does best on the targets.
#include "core/range/tune.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <set>
#include <utility>

#include "core/base/error.h"
#include "core/range/loss.h"

namespace tilesmith::range {
namespace {

// Keeps the best of the recipes that it is shown.
class BestRecipe {
 public:
  BestRecipe(const Target& seed, const std::vector<Target>& targets, Evaluator& evaluator)
      : seed_(seed), targets_(targets), evaluator_(evaluator) {}

  const std::optional<Recipe>& get() const { return best_; }

  void Try(const Recipe& recipe) {
    // A budget that has failed stays so, and the caller reports it.
    if (recipe == best_ || !evaluator_.Charge().ok()) return;
    const float loss = Loss(recipe, *seed_.sample, evaluator_);
    // It must gain on the seed, or fitting would not end.
    if (2 * loss <= seed_.loss && IsTolerable(2 * loss, *seed_.sample)) TryOnTargets(recipe);
  }

  // What counts is mostly what it adds to the known recipes, and partly how it does alone, so that
  // it may replace them.
  void TryOnTargets(const Recipe& recipe) {
    constexpr float kShareAlone = 0.25F;
    float penalty = 0;
    for (const auto& [sample, known_loss] : targets_) {
      const float loss = Loss(recipe, *sample, evaluator_);
      penalty +=
          Penalty(std::min(loss, known_loss), *sample) + kShareAlone * Penalty(loss, *sample);
      if (penalty >= penalty_) return;
    }
    best_ = recipe;
    penalty_ = penalty;
  }

 private:
  Target seed_;
  const std::vector<Target>& targets_;
  Evaluator& evaluator_;
  std::optional<Recipe> best_;
  float penalty_ = std::numeric_limits<float>::max();
};

class Tuner {
 public:
  Tuner(const Target& seed, const std::vector<Target>& targets, Evaluator& evaluator)
      : seed_(*seed.sample),
        evaluator_(evaluator),
        code_(evaluator.kernel().CodeOf(seed_.target.variant)),
        fixed_(FixedRecipe(seed_.target.variant, seed_.target.values)),
        best_(seed, targets, evaluator) {
    at_seed_ = evaluator_.Registers(fixed_, seed_.sizes);
    best_.TryOnTargets(fixed_);
  }

  absl::StatusOr<Recipe> Run(const std::vector<Recipe>& known) && {
    const size_t count = fixed_.settings.size();
    // The later variables, such as the cores, go first: they are right for any tile once they
    // adapt.
    for (size_t i = count; i-- > 0;) {
      if (!code_.variables()[i].is_tile) Improve(i, known);
    }
    for (size_t i = count; i-- > 0;) {
      if (code_.variables()[i].is_tile) Improve(i, known);
      TS_RETURN_IF_ERROR(evaluator_.Charge());
    }
    for (size_t i = count; i-- > 0;) {
      if (!code_.variables()[i].is_tile && code_.variables()[i].has_tiles) Improve(i, known);
    }
    return *best_.get();
  }

 private:
  void Try(size_t variable, const Setting& setting) {
    Recipe recipe = *best_.get();
    recipe.settings[variable] = setting;
    best_.Try(recipe);
  }

  // The largest value that is valid for the seed, to within a few percent.
  int64_t LargestValid(size_t variable) {
    Recipe recipe = fixed_;
    Interval open = {std::max<int64_t>(seed_.target.values[variable], 1), code_.largest(variable)};
    int64_t valid = open.low;
    for (int64_t tried = open.high; open.high - open.low > open.low / 32;
         tried = Middle(open) + 1) {
      recipe.settings[variable].limit = tried;
      if (const auto value =
              evaluator_.Value(code_.variables()[variable].value, recipe, seed_.sizes)) {
        open.low = tried;
        valid = *value;
      } else {
        open.high = tried - 1;
      }
      if (open.low >= open.high) break;
    }
    return valid;
  }

  void Improve(size_t variable, const std::vector<Recipe>& known) {
    const VariantCode::FormulaRegisters& formula = code_.variables()[variable];
    const int64_t value = seed_.target.values[variable];
    std::set<Setting> limits = {{.limit = value}, {.limit = code_.largest(variable)}};
    if (!formula.is_tile && value >= 0 && value <= std::numeric_limits<int32_t>::max()) {
      // The seed may not care, where other shapes do.
      for (const int64_t other : {value - 1, value + 1, value / 2, value * 2}) {
        if (other >= 0 && other <= code_.largest(variable)) limits.insert({.limit = other});
      }
    } else if (formula.is_tile) {
      const int64_t largest = LargestValid(variable);
      for (const int64_t limit : {value, largest, std::max(value, largest / 2)}) {
        limits.insert({.limit = limit});
        const auto bytes = Apply(ExprOp::kMul, limit, at_seed_[formula.footprint]);
        if (formula.has_footprint && bytes) limits.insert({.limit = *bytes, .in_bytes = true});
      }
    }
    std::set<Setting> settings;
    for (const Recipe& recipe : known) {
      if (recipe.variant == fixed_.variant) settings.insert(recipe.settings[variable]);
    }
    for (const Setting& setting : settings) Try(variable, setting);
    const auto groups = GroupsFor(variable);
    for (Setting setting : limits) {
      for (const auto& [group, counts] : groups) {
        setting.group = group;
        setting.counts = counts;
        if (!settings.contains(setting)) Try(variable, setting);
      }
    }
  }

  std::set<std::pair<int64_t, Counts>> GroupsFor(size_t variable) const {
    const VariantCode::FormulaRegisters& formula = code_.variables()[variable];
    std::set<std::pair<int64_t, Counts>> groups = {{0, Counts::kOwn}};
    if (formula.has_tiles) groups.emplace(1, Counts::kOwn);
    if (!formula.has_tiles || !formula.is_tile) return groups;
    groups.emplace(at_seed_[formula.tiles], Counts::kOwn);
    const int64_t cores = evaluator_.kernel().cores();
    for (const int64_t group : {cores, at_seed_[code_.block_dim()]}) {
      groups.emplace(group, Counts::kOwn);
    }
    for (size_t i = 0; i < code_.variables().size(); ++i) {
      const VariantCode::FormulaRegisters& other = code_.variables()[i];
      if (i == variable) continue;
      if (!other.is_tile) {
        // It may say how many cores share this axis, or the others.
        const int64_t parts = at_seed_[other.value];
        if (!other.has_tiles || parts < 2 || parts > cores) continue;
        groups.emplace(parts, Counts::kOwn);
        groups.emplace(cores / parts, Counts::kOwn);
        continue;
      }
      // Something else, such as a batch or a split sum, may take its share of the cores.
      const int64_t both =
          Apply(ExprOp::kMul, at_seed_[formula.tiles], at_seed_[other.tiles]).value_or(cores);
      for (const int64_t group : {cores, at_seed_[code_.block_dim()], std::min(both, cores)}) {
        groups.emplace(group, Counts::kAllIfSmallest);
        if (i > variable) groups.emplace(group, Counts::kAllAtLimits);
      }
    }
    return groups;
  }

  const Sample& seed_;
  Evaluator& evaluator_;
  const VariantCode& code_;
  Recipe fixed_;
  std::vector<int64_t> at_seed_;  // The registers of `fixed_`.
  BestRecipe best_;
};

}  // namespace

absl::StatusOr<Recipe> Tune(const Target& seed, const std::vector<Target>& targets,
                            const std::vector<Recipe>& known, Evaluator& evaluator) {
  return Tuner(seed, targets, evaluator).Run(known);
}

absl::StatusOr<std::optional<Recipe>> SelectRecipe(const Target& seed,
                                                   const std::vector<Target>& targets,
                                                   const std::vector<Recipe>& recipes,
                                                   Evaluator& evaluator) {
  BestRecipe best(seed, targets, evaluator);
  for (const Recipe& recipe : recipes) {
    if (recipe.variant == seed.sample->target.variant) best.Try(recipe);
  }
  TS_RETURN_IF_ERROR(evaluator.Charge());
  return best.get();
}

}  // namespace tilesmith::range
