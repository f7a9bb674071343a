// The table starts as one region. In rounds, each region gets new samples, refits its recipes to
// them, and is split if it needs too many recipes. A region is done once a run of new samples has
// found no fault with it. Then each is proven: a counterexample becomes a sample, and where the
// proof is too hard, a plainer recipe is added as a reserve. Last, new samples show how good the
// table is.
#include "core/range/builder.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "core/base/error.h"
#include "core/range/proof.h"
#include "core/range/region.h"
#include "core/range/sampler.h"
#include "core/range/tune.h"

namespace tilesmith::range {
namespace {

// These keep a header small.
constexpr size_t kMaxRegions = 160;
constexpr size_t kMaxRecipes = 1200;
// A row may have this many recipes, or as many as take this many instructions to price.
constexpr size_t kLongRow = 64;
constexpr size_t kInstructionsInLongRow = 24'000;

// Pricing this many instructions would take some 64 KB of C.
constexpr size_t kMaxPricedCode = 6000;

constexpr size_t kSamplesInRound = 16;
constexpr size_t kMissesKept = 16;
constexpr int kCleanSamplesForEachDim = 768;
// The boxes that a proof may take before a reserve is sought.
constexpr int64_t kBoxesInQuickProof = 96;

class TableBuilder {
 public:
  TableBuilder(const Model& model, WorkBudget& budget)
      : model_(model),
        budget_(budget),
        sampler_(model, budget),
        judge_(model, budget),
        varying_dims_(std::ssize(model.box()) -
                      std::ranges::count_if(model.box(), &Interval::is_point)) {}

  absl::StatusOr<FittedTable> Build() && {
    TS_ASSIGN_OR_RETURN(const auto survey, sampler_.Survey(128 * varying_dims_));
    TS_ASSIGN_OR_RETURN(const ProofGap gap, ProveChecks(model_, budget_));
    if (gap.counterexample) return sampler_.NoPlan(*gap.counterexample);
    TS_RETURN_IF_ERROR(Grow(survey));
    // So many splits mean that they buy nothing, as when the cores must divide a dim.
    if (leaves_.size() >= kMaxRegions && budget_.spent() < budget_.limit() / 4) {
      splits_last_ = true;
      TS_RETURN_IF_ERROR(Grow(survey));
    }
    // A proof may split its leaf, and then the sides come later.
    for (auto leaf = leaves_.begin(); leaf != leaves_.end();) {
      const size_t node = leaf->first;
      TS_RETURN_IF_ERROR(Prove(node));
      leaf = leaves_.upper_bound(node);
    }
    TS_ASSIGN_OR_RETURN(const Quality quality, Measure());
    return FittedTable{std::move(table_), quality};
  }

 private:
  struct Leaf {
    Region region;
    int clean_samples = 0;  // In a row.
    bool has_corners = false;
  };

  // The rest is for the proofs.
  bool MaySample() const {
    size_t recipes = 0;
    int64_t bytes = sampler_.bytes();
    for (const auto& [node, leaf] : leaves_) {
      recipes += leaf.region.recipes().size();
      bytes += leaf.region.bytes();
    }
    return recipes < kMaxRecipes && bytes < BytesForSamples(budget_.limit()) &&
           budget_.spent() < budget_.limit() / 2;
  }

  bool MayFit() const { return budget_.spent() < budget_.limit() / 5 * 3; }

  // Starts a new table.
  absl::Status Grow(const std::vector<const Sample*>& survey) {
    table_.assign(1, {});
    leaves_.clear();
    Leaf& root = leaves_.emplace(0, Leaf{Region(model_.box())}).first->second;
    for (const Sample* sample : survey) root.region.Add(*sample, judge_);
    const int wanted_clean = kCleanSamplesForEachDim * varying_dims_;
    TS_RETURN_IF_ERROR(Fit(0));
    for (bool any_open = true; any_open && MaySample() && leaves_.size() < kMaxRegions;) {
      std::vector<size_t> open;
      for (const auto& [node, leaf] : leaves_) {
        if (leaf.clean_samples < wanted_clean) open.push_back(node);
      }
      any_open = !open.empty();
      for (const size_t node : open) {
        if (!MaySample()) break;
        TS_RETURN_IF_ERROR(SampleMore(leaves_.at(node)));
        TS_RETURN_IF_ERROR(Fit(node));
      }
    }
    return absl::OkStatus();
  }

  absl::Status SampleMore(Leaf& leaf) {
    const Box& box = leaf.region.box();
    std::vector<Sizes> shapes;
    if (!std::exchange(leaf.has_corners, true)) shapes = {LowestCorner(box), HighestCorner(box)};
    const absl::Span<const Sizes> misses = leaf.region.misses();
    while (shapes.size() < kSamplesInRound) {
      const bool is_near = !misses.empty() && shapes.size() % 4 == 0;
      shapes.push_back(
          is_near ? sampler_.DrawNear(misses.last(std::min(misses.size(), kMissesKept)), box)
                  : sampler_.Draw(box));
    }
    for (const Sizes& sizes : shapes) {
      if (!MayFit()) break;
      TS_ASSIGN_OR_RETURN(const Sample* sample, sampler_.Add(sizes));
      const bool is_clean = leaf.region.Add(*sample, judge_);
      leaf.clean_samples = is_clean ? leaf.clean_samples + 1 : 0;
    }
    return judge_.Charge();
  }

  size_t LargestCode() const {
    size_t registers = 1;
    for (const size_t variant : sampler_.kept())
      registers = std::max(registers, model_.CodeOf(variant).code().registers());
    return registers;
  }

  size_t LongestRow() const { return std::max(kLongRow, kInstructionsInLongRow / LargestCode()); }

  // Each recipe in a row takes time at every launch. But with several dims, what is best turns on
  // their remainders as much as on their sizes, and a long row suits unseen shapes far better than
  // many short ones.
  size_t RecipesAllowed() const {
    if (splits_last_ || leaves_.size() >= kMaxRegions) return LongestRow();
    if (varying_dims_ > 1) return std::min(varying_dims_ * (3 + leaves_.size()), kLongRow);
    // A row of one needs no prices.
    return LargestCode() > kMaxPricedCode ? 1 : 2 + leaves_.size() / 24;
  }

  // Fits the leaf's recipes to its samples, and splits it as needed.
  absl::Status Fit(size_t first) {
    for (std::vector<size_t> pending = {first}; !pending.empty() && MayFit();) {
      const size_t node = pending.front();
      pending.erase(pending.begin());
      Region& region = leaves_.at(node).region;
      TS_ASSIGN_OR_RETURN(const bool fits, region.Fit(RecipesAllowed(), judge_));
      if (fits || leaves_.size() >= kMaxRegions) continue;
      std::optional<Branch> branch = region.BestBranch();
      if (!branch) continue;
      branch->low = table_.size();
      table_[node] = {.branch = branch};
      for (const bool upper : {false, true}) {
        pending.push_back(table_.size());
        leaves_.emplace(table_.size(), Leaf{region.Side(*branch, upper)});
        table_.emplace_back();
      }
      leaves_.erase(node);
    }
    return absl::OkStatus();
  }

  // Fills in the leaf's row, unless it is split on the way.
  absl::Status Prove(size_t node) {
    constexpr int kCounterexamplesBeforeReserve = 12;
    std::vector<Recipe> reserves;
    int64_t max_boxes = kBoxesInQuickProof;
    for (int counterexamples = 0; leaves_.contains(node);) {
      Region& region = leaves_.at(node).region;
      const Row row{region.recipes(), reserves};
      TS_ASSIGN_OR_RETURN(ProofGap gap, ProveRow(model_, row, region.box(), max_boxes, budget_));
      if (gap.is_proven()) {
        table_[node].row = row;
        break;
      }
      if (gap.undecided) {
        TS_ASSIGN_OR_RETURN(gap.counterexample, Hunt(region));
        if (gap.counterexample && counterexamples < kCounterexamplesBeforeReserve)
          gap.undecided.reset();
      }
      if (gap.undecided || ++counterexamples > kCounterexamplesBeforeReserve) {
        TS_ASSIGN_OR_RETURN(const bool added, AddReserve(gap, region, reserves));
        if (added) continue;
      }
      if (gap.undecided) {
        max_boxes = kAnyNumberOfBoxes;
        continue;
      }
      TS_RETURN_IF_ERROR(Learn(*gap.counterexample, node));
    }
    return absl::OkStatus();
  }

  // A reserve is slow, so before one is relied on, this looks for a shape that would fall to it.
  absl::StatusOr<std::optional<Sizes>> Hunt(const Region& region) {
    constexpr int kShapesTried = 4096;
    for (int i = 0; i < kShapesTried && budget_.spent() < budget_.limit() / 4 * 3; ++i) {
      const Sample shape{.sizes = sampler_.Draw(region.box())};
      const auto is_valid = [&](const Recipe& recipe) {
        return judge_.Loss(recipe, shape) != Judge::kInvalid;
      };
      if (std::ranges::none_of(region.recipes(), is_valid)) return shape.sizes;
      TS_RETURN_IF_ERROR(judge_.Charge());
    }
    return std::nullopt;
  }

  // Makes the leaf's recipes valid for a shape for which none is.
  absl::Status Learn(const Sizes& sizes, size_t node) {
    TS_ASSIGN_OR_RETURN(const Sample* sample, sampler_.Add(sizes));
    Region& region = leaves_.at(node).region;
    const size_t before = region.recipes().size();
    TS_RETURN_IF_ERROR(region.Cover(*sample, judge_));
    if (region.recipes().size() == before || before > 2 * LongestRow() ||
        judge_.Loss(region.recipes().back(), *sample) == Judge::kInvalid) {
      return NoFormula(sizes);
    }
    return Fit(node);
  }

  // The smallest values are the likeliest to be valid, and the easiest to prove so.
  absl::StatusOr<bool> AddReserve(const ProofGap& gap, const Region& region,
                                  std::vector<Recipe>& reserves) {
    const Box part = gap.undecided ? *gap.undecided : BoxOf(*gap.counterexample);
    // No variant is compiled just to be a reserve if another will do.
    std::vector<size_t> variants = sampler_.kept();
    for (size_t i = 0; i < model_.variants().size(); ++i) {
      if (std::ranges::count(sampler_.kept(), i) == 0) variants.push_back(i);
    }
    for (const Box& box : {region.box(), part}) {
      for (const size_t variant : variants) {
        const size_t count = model_.variants()[variant]->variant().space.variables.size();
        const Recipe least{variant, std::vector<Setting>(count)};
        if (std::ranges::count(reserves, least) > 0) continue;
        TS_ASSIGN_OR_RETURN(const ProofGap left, ProveRow(model_, {.choices = {least}}, box,
                                                          kBoxesInQuickProof, budget_));
        if (!left.is_proven()) continue;
        AddCautious(region, variant, reserves);
        reserves.push_back(least);
        return true;
      }
    }
    return false;
  }

  // The smallest values are very slow, so one of the variant's usual recipes gets a turn before
  // them, with smaller tiles.
  void AddCautious(const Region& region, size_t variant, std::vector<Recipe>& reserves) const {
    const auto& recipes = region.recipes();
    auto usual = std::ranges::find(recipes, variant, &Recipe::variant);
    if (recipes.empty()) return;
    Recipe recipe = usual == recipes.end() ? recipes.back() : *usual;
    for (size_t i = 0; i < recipe.settings.size(); ++i) {
      if (model_.CodeOf(recipe.variant).variables()[i].is_tile) recipe.settings[i].limit /= 2;
    }
    reserves.push_back(std::move(recipe));
  }

  absl::Status NoFormula(const Sizes& sizes) const {
    return Refuse(v1::REASON_LIMIT, "ranges", "the best plans around ", model_.Describe(sizes),
                  " follow no formula within the limit on a tiling function's size; narrow the "
                  "ranges, or call Tile for each shape");
  }

  // Refuses a table that is far from the best on average: its user is better off with Tile.
  absl::StatusOr<Quality> Measure() {
    constexpr int kDrawsForEachDim = 512;
    constexpr double kMostMeanExcess = 0.1;
    const int64_t last_unit =
        std::min(budget_.spent() + budget_.limit() / 16, budget_.limit() / 4 * 3);
    Quality quality;
    Sizes worst;
    double total = 0;  // No one shape decides it.
    std::vector<int64_t> registers;
    for (int i = 0; i < kDrawsForEachDim * varying_dims_ && budget_.spent() < last_unit; ++i) {
      const Sizes sizes = sampler_.Draw(model_.box());
      if (sampler_.Has(sizes)) continue;
      TS_ASSIGN_OR_RETURN(const Sample* sample, sampler_.Add(sizes));
      const Row& row = RowFor(table_, sizes);
      const VariantCode& code = model_.CodeOf(Choose(model_, row, sizes, registers)->variant);
      TS_RETURN_IF_ERROR(
          budget_.Spend((1 + std::ssize(row.choices)) * UnitsToRun(code.code().prelude().size())));
      const double excess = std::max(Excess(registers[code.cost()], sample->best_cost), 0.0);
      total += std::min(excess, 2.0);
      if (excess > quality.worst_excess) worst = sizes;
      quality.worst_excess = std::max(quality.worst_excess, excess);
      quality.mean_excess += (excess - quality.mean_excess) / static_cast<double>(++quality.shapes);
    }
    if (total > kMostMeanExcess * std::max(static_cast<double>(quality.shapes), 32.0))
      return NoFormula(worst);
    return quality;
  }

  const Model& model_;
  WorkBudget& budget_;
  Sampler sampler_;
  Judge judge_;
  int varying_dims_;
  Table table_;
  bool splits_last_ = false;
  std::map<size_t, Leaf> leaves_;  // By their nodes.
};

}  // namespace

absl::StatusOr<FittedTable> BuildTable(const Model& model, WorkBudget& budget) {
  return TableBuilder(model, budget).Build();
}

}  // namespace tilesmith::range
