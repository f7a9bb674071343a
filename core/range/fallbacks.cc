// Each leaf gets a quick proof. A counterexample goes back to the fitter as a sample. Where the
// proof is too hard, or counterexamples keep coming, the leaf gets plainer recipes as fallbacks.
#include "core/range/fallbacks.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "core/base/error.h"
#include "core/range/evaluator.h"
#include "core/range/proof.h"

namespace tilesmith::range {
namespace {

constexpr int64_t kBoxesInQuickProof = 96;
constexpr int kCounterexamplesBeforeFallback = 12;

class FallbackFinder {
 public:
  FallbackFinder(const RangedKernel& kernel, TreeFitter& fitter, Sampler& sampler,
                 WorkBudget& budget)
      : kernel_(kernel),
        fitter_(fitter),
        sampler_(sampler),
        budget_(budget),
        evaluator_(kernel, budget) {}

  // The fallbacks with which the node's leaf is proven. They mean nothing if it is split on the
  // way.
  absl::StatusOr<std::vector<Recipe>> FallbacksFor(size_t node) {
    std::vector<Recipe> fallbacks;
    int64_t max_boxes = kBoxesInQuickProof;
    for (int counterexamples = 0; fitter_.LeafAt(node) != nullptr;) {
      const LeafFit& fit = *fitter_.LeafAt(node);
      TS_ASSIGN_OR_RETURN(ProofGap gap, ProveLeaf(kernel_, {fit.recipes(), fallbacks}, fit.box(),
                                                  max_boxes, budget_));
      if (gap.is_proven()) break;
      if (gap.undecided) {
        TS_ASSIGN_OR_RETURN(gap.counterexample, DrawCounterexample(fit));
        if (gap.counterexample && counterexamples < kCounterexamplesBeforeFallback)
          gap.undecided.reset();
      }
      if (gap.undecided || ++counterexamples > kCounterexamplesBeforeFallback) {
        TS_ASSIGN_OR_RETURN(const bool added, AddFallback(gap, fit, fallbacks));
        if (added) continue;
      }
      if (gap.undecided) {
        max_boxes = kAnyNumberOfBoxes;
        continue;
      }
      TS_RETURN_IF_ERROR(fitter_.AddCounterexample(*gap.counterexample, node));
    }
    return fallbacks;
  }

 private:
  // A fallback's plan is slow, so before one is relied on, this looks for a shape that would get
  // it.
  absl::StatusOr<std::optional<Sizes>> DrawCounterexample(const LeafFit& fit) {
    constexpr int kShapesTried = 4096;
    for (int i = 0; i < kShapesTried && budget_.spent() < budget_.limit() / 4 * 3; ++i) {
      Sizes sizes = sampler_.Draw(fit.box());
      const auto is_valid = [&](const Recipe& recipe) {
        return evaluator_.Cost(recipe, sizes).has_value();
      };
      if (std::ranges::none_of(fit.recipes(), is_valid)) return sizes;
      TS_RETURN_IF_ERROR(evaluator_.Charge());
    }
    return std::nullopt;
  }

  // The smallest values are the likeliest to be valid, and the easiest to prove so.
  absl::StatusOr<bool> AddFallback(const ProofGap& gap, const LeafFit& fit,
                                   std::vector<Recipe>& fallbacks) {
    const Box part = gap.undecided ? *gap.undecided : BoxOf(*gap.counterexample);
    // No variant is compiled just to be a fallback if another will do.
    std::vector<size_t> variants = sampler_.kept();
    for (size_t i = 0; i < kernel_.variants().size(); ++i) {
      if (std::ranges::count(sampler_.kept(), i) == 0) variants.push_back(i);
    }
    for (const Box& box : {fit.box(), part}) {
      for (const size_t variant : variants) {
        const size_t count = kernel_.variants()[variant]->variant().space.variables.size();
        const Recipe least{variant, std::vector<Setting>(count)};
        if (std::ranges::count(fallbacks, least) > 0) continue;
        TS_ASSIGN_OR_RETURN(const ProofGap left, ProveLeaf(kernel_, {.candidates = {least}}, box,
                                                           kBoxesInQuickProof, budget_));
        if (!left.is_proven()) continue;
        if (!fit.recipes().empty()) fallbacks.push_back(WithHalfTiles(fit.recipes(), variant));
        fallbacks.push_back(least);
        return true;
      }
    }
    return false;
  }

  // The smallest values are very slow, so one of the variant's usual recipes gets a turn before
  // them, with smaller tiles.
  Recipe WithHalfTiles(const std::vector<Recipe>& recipes, size_t variant) const {
    const auto usual = std::ranges::find(recipes, variant, &Recipe::variant);
    Recipe recipe = usual == recipes.end() ? recipes.back() : *usual;
    for (size_t i = 0; i < recipe.settings.size(); ++i) {
      if (kernel_.CodeOf(recipe.variant).variables()[i].is_tile) recipe.settings[i].limit /= 2;
    }
    return recipe;
  }

  const RangedKernel& kernel_;
  TreeFitter& fitter_;
  Sampler& sampler_;
  WorkBudget& budget_;
  Evaluator evaluator_;
};

}  // namespace

absl::StatusOr<Table> AddFallbacks(const RangedKernel& kernel, TreeFitter& fitter, Sampler& sampler,
                                   WorkBudget& budget) {
  FallbackFinder finder(kernel, fitter, sampler, budget);
  std::map<size_t, std::vector<Recipe>> fallbacks;
  // If a leaf is split, its sides become the last nodes.
  for (size_t node = 0; node < fitter.nodes(); ++node) {
    TS_ASSIGN_OR_RETURN(fallbacks[node], finder.FallbacksFor(node));
  }
  Table table = fitter.ToTable();
  for (auto& [node, recipes] : fallbacks) {
    if (!table.nodes[node].branch) table.nodes[node].leaf.fallbacks = std::move(recipes);
  }
  return table;
}

}  // namespace tilesmith::range
