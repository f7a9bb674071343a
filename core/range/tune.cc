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

namespace tilesmith::range {
namespace {

class Tuner {
 public:
  Tuner(const Target& seed, const std::vector<Target>& targets, Judge& judge)
      : seed_(*seed.sample),
        // It must gain on the seed, or fitting would not end.
        max_seed_loss_(seed.loss / 2),
        targets_(targets),
        judge_(judge),
        code_(judge.model().CodeOf(seed_.target.variant)),
        fixed_(FixedRecipe(seed_.target)),
        best_(fixed_) {
    judge_.Loss(fixed_, seed_);
    at_seed_ = judge_.registers();
    best_penalty_ = PenaltyOf(fixed_);
  }

  absl::StatusOr<Recipe> Run(const std::vector<Recipe>& known) && {
    const size_t count = best_.settings.size();
    // The later variables, such as the cores, go first: they are right for any tile once they
    // adapt.
    for (size_t i = count; i-- > 0;) {
      if (!code_.variables()[i].is_tile) Improve(i, known);
    }
    for (size_t i = count; i-- > 0;) {
      if (code_.variables()[i].is_tile) Improve(i, known);
      TS_RETURN_IF_ERROR(judge_.Charge());
    }
    for (size_t i = count; i-- > 0;) {
      if (!code_.variables()[i].is_tile && code_.variables()[i].has_tiles) Improve(i, known);
    }
    return std::move(best_);
  }

 private:
  // Mostly what it adds to the known recipes, and partly how it does alone, so that it may replace
  // them. Gives up once it is no better than the best so far.
  float PenaltyOf(const Recipe& recipe) {
    constexpr float kShareAlone = 0.25F;
    float penalty = 0;
    for (const auto& [sample, known_loss] : targets_) {
      const float loss = judge_.Loss(recipe, *sample);
      penalty += Judge::Penalty(std::min(loss, known_loss), *sample) +
                 kShareAlone * Judge::Penalty(loss, *sample);
      if (penalty >= best_penalty_) break;
    }
    return penalty;
  }

  void Try(size_t variable, const Setting& setting) {
    // A budget that has failed stays so, and Run reports it.
    if (setting == best_.settings[variable] || !judge_.Charge().ok()) return;
    Recipe recipe = best_;
    recipe.settings[variable] = setting;
    const float loss = judge_.Loss(recipe, seed_);
    if (loss > max_seed_loss_ || !Judge::IsTolerable(2 * loss, seed_)) return;
    if (const float penalty = PenaltyOf(recipe); penalty < best_penalty_) {
      best_ = std::move(recipe);
      best_penalty_ = penalty;
    }
  }

  // The largest value that is valid for the seed, to within a few percent.
  int64_t LargestValid(size_t variable) {
    Recipe recipe = fixed_;
    Interval open = {std::max<int64_t>(seed_.target.values[variable], 1), code_.largest(variable)};
    int64_t valid = open.low;
    for (int64_t tried = open.high; open.high - open.low > open.low / 32;
         tried = Middle(open) + 1) {
      recipe.settings[variable].limit = tried;
      if (judge_.Loss(recipe, seed_) == Judge::kInvalid) {
        open.high = tried - 1;
      } else {
        open.low = tried;
        valid = judge_.registers()[code_.variables()[variable].value];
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
    for (const Recipe& recipe : known) {
      if (recipe.variant != best_.variant) continue;
      Try(variable, recipe.settings[variable]);
    }
    std::set<std::pair<int64_t, bool>> groups = {{0, false}};
    if (formula.has_tiles) groups.emplace(1, false);
    if (formula.has_tiles && formula.is_tile) {
      groups.emplace(at_seed_[formula.tiles], false);
      for (const int64_t cores : {judge_.model().cores(), at_seed_[code_.block_dim()]}) {
        groups.emplace(cores, false);
        if (HasOtherTiles(variable)) groups.emplace(cores, true);
      }
    }
    for (Setting setting : limits) {
      for (const auto& [group, shares_group] : groups) {
        setting.group = group;
        setting.shares_group = shares_group;
        Try(variable, setting);
      }
    }
  }

  bool HasOtherTiles(size_t variable) const {
    return std::ranges::count(code_.variables(), true, &VariantCode::FormulaRegisters::is_tile) >
           (code_.variables()[variable].is_tile ? 1 : 0);
  }

  const Sample& seed_;
  float max_seed_loss_;
  const std::vector<Target>& targets_;
  Judge& judge_;
  const VariantCode& code_;
  Recipe fixed_;
  std::vector<int64_t> at_seed_;  // The registers of `fixed_`.
  Recipe best_;
  float best_penalty_ = std::numeric_limits<float>::max();
};

}  // namespace

Recipe FixedRecipe(const Solution& solution) {
  Recipe recipe{.variant = solution.variant};
  for (const int64_t value : solution.values) recipe.settings.push_back({.limit = value});
  return recipe;
}

absl::StatusOr<Recipe> Tune(const Target& seed, const std::vector<Target>& targets,
                            const std::vector<Recipe>& known, Judge& judge) {
  return Tuner(seed, targets, judge).Run(known);
}

}  // namespace tilesmith::range
