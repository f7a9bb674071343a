// The tree starts as one leaf. In rounds, each leaf gets new samples, refits its recipes to them,
// and is split if it needs too many. A leaf is done once a run of new samples has found no miss: a
// shape whose plan is too slow.
//
// Along one dim the best plan usually changes at a few sizes, so there are many leaves with a
// recipe or two. With several dims it turns on their remainders as much as on their sizes, and no
// tree follows that. Then the leaves are few and long. If their misses do not end, the function
// goes on from the best with a search.
#include "core/range/tree_fitter.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "core/base/error.h"
#include "core/range/loss.h"
#include "core/range/proof.h"
#include "core/range/quality.h"

namespace tilesmith::range {
namespace {

// These keep a header small.
constexpr size_t kMaxLeaves = 160;
constexpr size_t kMaxSearchedLeaves = 6;
constexpr size_t kMaxRecipes = 1200;
// Pricing this many instructions would take some 40 KB of C.
constexpr size_t kMaxPricedCode = 6000;
// The prices and bounds of a function that searches all its variants take some 55 KB at this size.
constexpr size_t kMaxSearchedCode = 9000;

// This keeps a call short.
constexpr size_t kInstructionsInLongLeaf = 100'000;

constexpr size_t kSamplesInRound = 16;
// For each dim that varies: the first samples, and the run without a miss that ends a leaf's fit.
constexpr int64_t kInitialSamples = 128;
constexpr int64_t kCleanRunOfShortLeaf = 768;
constexpr int64_t kCleanRunOfLongLeaf = 4096;

// The percentages of the budget at which each stage ends. The rest is for proofs and measurement.
constexpr int64_t kEndOfTrialOfSplits = 20;
constexpr int64_t kEndOfShortLeaves = 50;
constexpr int64_t kEndOfLongLeaves = 70;
constexpr int64_t kEndOfRefitting = 75;

int64_t PercentOf(const WorkBudget& budget, int64_t percent) {
  return budget.limit() / 100 * percent;
}

// The registers of the prices and bounds of a function that searches these variants.
size_t SearchedSize(const RangedKernel& kernel, const std::vector<size_t>& variants) {
  size_t registers = 0;
  for (const std::vector<size_t>& group : kernel.WithSameVariables(variants)) {
    std::vector<const FlatCode*> prices;
    std::vector<const FlatCode*> bounds;
    for (const size_t variant : group) {
      prices.push_back(&kernel.CodeOf(variant).code());
      bounds.push_back(&kernel.BoundsOf(variant).bound_code());
    }
    registers += MergedCode(prices).code().registers() + MergedCode(bounds).code().registers();
  }
  return registers;
}

}  // namespace

TreeFitter::TreeFitter(const RangedKernel& kernel, Sampler& sampler, WorkBudget& budget)
    : kernel_(kernel), sampler_(sampler), budget_(budget), evaluator_(kernel, budget) {}

absl::Status TreeFitter::Fit() {
  TS_ASSIGN_OR_RETURN(const auto samples,
                      sampler_.InitialSamples(kInitialSamples * kernel_.varying_dims()));
  TS_ASSIGN_OR_RETURN(const ProofGap gap, ProveChecks(kernel_, budget_));
  if (gap.counterexample) return sampler_.NoPlan(*gap.counterexample);
  if (kernel_.varying_dims() <= 1 || !CanPrice()) {
    TS_RETURN_IF_ERROR(Start(samples));
    TS_RETURN_IF_ERROR(Grow(PercentOf(budget_, kEndOfTrialOfSplits)));
    if (!CanPrice() || SplitsPay()) return Grow(PercentOf(budget_, kEndOfShortLeaves));
  }
  has_long_leaves_ = true;
  TS_RETURN_IF_ERROR(Start(samples));
  return Grow(PercentOf(budget_, kEndOfLongLeaves));
}

absl::Status TreeFitter::Start(const std::vector<const Sample*>& samples) {
  nodes_.assign(1, {});
  leaves_.clear();
  OpenLeaf& root = leaves_.emplace(0, OpenLeaf{LeafFit(kernel_.box())}).first->second;
  for (const Sample* sample : samples) root.fit.Add(*sample, evaluator_);
  return Refit(0);
}

// They do not if the tree is large and misses are still common. That happens where remainders
// matter even along one dim, such as a product's K, or a dim that the cores must divide.
bool TreeFitter::SplitsPay() const {
  constexpr size_t kManyLeaves = 16;
  constexpr int64_t kUsualCleanRun = 128;
  int64_t clean = 0;
  for (const auto& [node, leaf] : leaves_) clean += leaf.clean_samples;
  return leaves_.size() < kManyLeaves ||
         (leaves_.size() < kMaxLeaves && clean >= kUsualCleanRun * std::ssize(leaves_));
}

bool TreeFitter::IsDone(const OpenLeaf& leaf) const {
  return leaf.clean_samples >=
         (has_long_leaves_ ? kCleanRunOfLongLeaf : kCleanRunOfShortLeaf) * kernel_.varying_dims();
}

// Samples until each leaf is done, or the budget has spent `last_unit`. The rest is for the proofs.
absl::Status TreeFitter::Grow(int64_t last_unit) {
  const auto may_sample = [&] { return budget_.spent() < last_unit && HasRoom(); };
  for (bool any_open = true; any_open && may_sample() && leaves_.size() < MostLeaves();) {
    std::vector<size_t> open;
    for (const auto& [node, leaf] : leaves_) {
      if (!IsDone(leaf)) open.push_back(node);
    }
    any_open = !open.empty();
    for (const size_t node : open) {
      if (!may_sample()) break;
      TS_RETURN_IF_ERROR(SampleMore(leaves_.at(node)));
      TS_RETURN_IF_ERROR(Refit(node));
    }
  }
  return absl::OkStatus();
}

absl::Status TreeFitter::SampleMore(OpenLeaf& leaf) {
  // Once a long leaf has so many samples, it keeps only those that it misses.
  constexpr size_t kUsualSamples = 256;
  constexpr size_t kMissesKept = 64;
  const Box& box = leaf.fit.box();
  std::vector<Sizes> shapes;
  if (!std::exchange(leaf.has_corners, true)) shapes = {LowestCorner(box), HighestCorner(box)};
  const absl::Span<const Sizes> misses = leaf.fit.misses();
  const size_t near_one_in = has_long_leaves_ ? 2 : 4;  // Of the samples, near an earlier miss.
  while (shapes.size() < kSamplesInRound) {
    const bool is_near = !misses.empty() && shapes.size() % near_one_in == 0;
    shapes.push_back(is_near
                         ? sampler_.DrawNear(misses.last(std::min(misses.size(), kMissesKept)), box)
                         : sampler_.Draw(box));
  }
  for (const Sizes& sizes : shapes) {
    if (!MayFit()) break;
    bool is_clean = false;
    if (has_long_leaves_ && leaf.fit.samples() >= kUsualSamples) {
      TS_ASSIGN_OR_RETURN(is_clean, Suits(leaf.fit, sizes));
    }
    if (!is_clean) {
      TS_ASSIGN_OR_RETURN(const Sample* sample, sampler_.Add(sizes));
      is_clean = leaf.fit.Add(*sample, evaluator_);
    }
    leaf.clean_samples = is_clean ? leaf.clean_samples + 1 : 0;
  }
  return evaluator_.Charge();
}

// Whether the leaf comes near enough to the best plan.
absl::StatusOr<bool> TreeFitter::Suits(const LeafFit& fit, const Sizes& sizes) {
  TS_ASSIGN_OR_RETURN(const int64_t best, sampler_.BestCost(sizes));
  const auto slack = static_cast<int64_t>(kWorstLoss * std::abs(static_cast<double>(best)));
  const int64_t enough = Apply(ExprOp::kAdd, best, slack).value_or(best);
  return evaluator_.Reaches(fit.recipes(), sizes, enough);
}

// Fits the leaf's recipes to its samples, and splits it as needed.
absl::Status TreeFitter::Refit(size_t first) {
  for (std::vector<size_t> pending = {first}; !pending.empty() && MayFit();) {
    const size_t node = pending.front();
    pending.erase(pending.begin());
    LeafFit& fit = leaves_.at(node).fit;
    TS_ASSIGN_OR_RETURN(const bool fits,
                        fit.Fit(RecipesAllowed(), has_long_leaves_ ? &pool_ : nullptr, evaluator_));
    if (fits || leaves_.size() >= MostLeaves()) continue;
    std::optional<Branch> branch = fit.BestBranch();
    if (!branch) continue;
    branch->low = nodes_.size();
    nodes_[node] = {.branch = branch};
    for (const bool upper : {false, true}) {
      pending.push_back(nodes_.size());
      leaves_.emplace(nodes_.size(), OpenLeaf{fit.Side(*branch, upper)});
      nodes_.emplace_back();
    }
    leaves_.erase(node);
  }
  return absl::OkStatus();
}

absl::Status TreeFitter::AddCounterexample(const Sizes& sizes, size_t node) {
  TS_ASSIGN_OR_RETURN(const Sample* sample, sampler_.Add(sizes));
  LeafFit& fit = leaves_.at(node).fit;
  const size_t before = fit.recipes().size();
  TS_RETURN_IF_ERROR(fit.Cover(*sample, evaluator_));
  if (fit.recipes().size() == before || before > 2 * LongestLeaf() ||
      !evaluator_.Cost(fit.recipes().back(), sizes)) {
    return NoFormula(kernel_, sizes);
  }
  return Refit(node);
}

const LeafFit* TreeFitter::LeafAt(size_t node) const {
  const auto leaf = leaves_.find(node);
  return leaf == leaves_.end() ? nullptr : &leaf->second.fit;
}

Table TreeFitter::ToTable() const {
  Table table{nodes_};
  for (const auto& [node, leaf] : leaves_) table.nodes[node].leaf.candidates = leaf.fit.recipes();
  if (Searches()) {
    for (const size_t variant : VariantsIn(table)) table.searched.insert(variant);
  }
  return table;
}

bool TreeFitter::HasRoom() const {
  size_t recipes = 0;
  int64_t bytes = sampler_.bytes();
  for (const auto& [node, leaf] : leaves_) {
    recipes += leaf.fit.recipes().size();
    bytes += leaf.fit.bytes();
  }
  return recipes < kMaxRecipes && bytes < BytesForSamples(budget_.limit());
}

bool TreeFitter::MayFit() const { return budget_.spent() < PercentOf(budget_, kEndOfRefitting); }

size_t TreeFitter::LargestCode() const {
  size_t registers = 1;
  for (const size_t variant : sampler_.kept())
    registers = std::max(registers, kernel_.CodeOf(variant).code().registers());
  return registers;
}

bool TreeFitter::CanPrice() const { return LargestCode() <= kMaxPricedCode; }

// Each recipe in a leaf takes time at every launch.
size_t TreeFitter::LongestLeaf() const {
  constexpr size_t kFewestRecipes = 32;  // Fewer would not cover several dims.
  constexpr size_t kMostRecipes = 100;
  return std::clamp(kInstructionsInLongLeaf / LargestCode(), kFewestRecipes, kMostRecipes);
}

size_t TreeFitter::RecipesAllowed() const {
  if (has_long_leaves_ || leaves_.size() >= kMaxLeaves) return LongestLeaf();
  // A leaf of one needs no prices, and so is ten times quicker. That is worth a few splits.
  constexpr size_t kLeavesOfOne = 8;
  if (leaves_.size() < kLeavesOfOne || !CanPrice()) return 1;
  // The larger the tree, the less a split has helped, so leaves may grow instead.
  constexpr size_t kLeavesForEachMoreRecipe = 24;
  return 2 + leaves_.size() / kLeavesForEachMoreRecipe;
}

// Long leaves whose misses have not ended will miss again. If a search would make the header too
// large, it is left to MeasureQuality to name the variants that need one.
bool TreeFitter::Searches() const {
  const auto is_done = [&](const auto& entry) { return IsDone(entry.second); };
  if (pool_.size() <= kFewRecipes || std::ranges::all_of(leaves_, is_done)) return false;
  const auto [size, is_new] = searched_sizes_.try_emplace(sampler_.kept().size());
  if (is_new) size->second = SearchedSize(kernel_, sampler_.kept());
  return size->second <= kMaxSearchedCode;
}

// A search finds what more leaves would, in less text.
size_t TreeFitter::MostLeaves() const { return Searches() ? kMaxSearchedLeaves : kMaxLeaves; }

}  // namespace tilesmith::range
