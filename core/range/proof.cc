// A box is settled once the bounds on it prove one recipe's conditions. Otherwise it is split along
// a dim that an open condition depends on, and its corners are tried as counterexamples.
#include "core/range/proof.h"

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <utility>
#include <vector>

#include "core/base/error.h"
#include "core/range/bounds.h"
#include "core/range/evaluator.h"

namespace tilesmith::range {
namespace {

// Bounding an instruction takes about a quarter of a unit of work.
constexpr int64_t kBoundsPerUnit = 4;

// Code whose conditions may hold, with the inputs that follow the dims.
struct Claim {
  const FlatCode* code;
  absl::Span<const Register> conditions;
  Box numbers;
  // One more condition: that the register `workspace` is at most `max_workspace`.
  Register workspace = 0;
  int64_t max_workspace = kAnyWorkspace;
};

Claim ClaimOf(const RangedKernel& kernel, const Recipe& recipe) {
  const VariantCode& code = kernel.CodeOf(recipe.variant);
  Claim claim{&code.code(), code.conditions(), {}};
  for (const Setting& setting : recipe.settings) {
    for (const int64_t number : setting.Numbers()) claim.numbers.push_back(Interval::Point(number));
  }
  return claim;
}

std::vector<Claim> ClaimsOf(const RangedKernel& kernel, const Leaf& leaf, int64_t max_workspace) {
  std::vector<Claim> claims;
  for (const Recipe* recipe : leaf.All()) {
    claims.push_back(ClaimOf(kernel, *recipe));
    claims.back().workspace = kernel.CodeOf(recipe->variant).workspace_bytes();
    claims.back().max_workspace = max_workspace;
  }
  return claims;
}

// Halves the widest by ratio of the dims in `inputs`, which numbers them as Fact does.
std::pair<Box, Box> Halve(const Box& box, uint32_t inputs) {
  size_t widest = 0;
  std::pair<bool, double> widest_rank(false, 0);
  for (size_t dim = 0; dim < box.size(); ++dim) {
    const auto [low, high] = box[dim];
    if (low == high) continue;
    const double width =
        low == 0 ? 1e30 : static_cast<double>(high - low) / static_cast<double>(low);
    const std::pair rank((std::exchange(inputs, inputs >> 1U) & 1U) != 0, width);
    if (rank > widest_rank) widest = dim;
    widest_rank = std::max(rank, widest_rank);
  }
  std::pair<Box, Box> halves(box, box);
  halves.first[widest].high = Middle(box[widest]);
  halves.second[widest].low = halves.first[widest].high + 1;
  return halves;
}

class Prover {
 public:
  Prover(const RangedKernel& kernel, WorkBudget& budget) : kernel_(kernel), budget_(budget) {}

  // Breadth first while there is memory for it, so that a hard part does not hide a counterexample
  // in another.
  absl::StatusOr<ProofGap> Prove(const std::vector<Claim>& claims, const Box& box,
                                 int64_t max_boxes,
                                 int64_t last_unit = std::numeric_limits<int64_t>::max()) {
    struct Part {
      Box box;
      std::vector<const Claim*> claims;  // Those that may hold somewhere in it.
    };
    std::deque<Part> parts = {{box, {}}};
    for (const Claim& claim : claims) parts.front().claims.push_back(&claim);
    const size_t most_parts =
        BytesForProof(budget_.limit()) /
        (2 * sizeof(Part) + box.size() * sizeof(Interval) + claims.size() * sizeof(void*));
    for (int64_t boxes = 1; !parts.empty(); ++boxes) {
      const bool is_full = parts.size() > most_parts;
      const Part part = std::move(is_full ? parts.back() : parts.front());
      if (is_full) {
        parts.pop_back();
      } else {
        parts.pop_front();
      }
      TS_RETURN_IF_ERROR(Charge(part.box));
      std::vector<const Claim*> open;
      uint32_t inputs = 0;
      const auto settles = [&](const Claim* claim) {
        const Fact* doubt = FirstUnproven(*claim, part.box);
        if (doubt != nullptr && doubt->range.may_be_true()) {
          open.push_back(claim);
          inputs |= doubt->inputs;
        }
        return doubt == nullptr;
      };
      if (std::ranges::any_of(part.claims, settles)) continue;
      for (Sizes& corner : std::array{LowestCorner(part.box), HighestCorner(part.box)}) {
        const auto holds = [&](const Claim* claim) {
          return FirstUnproven(*claim, BoxOf(corner)) == nullptr;
        };
        const auto holder = std::ranges::find_if(open, holds);
        if (holder == open.end()) return ProofGap{.counterexample = std::move(corner)};
        std::rotate(open.begin(), holder, holder + 1);  // The likeliest to settle a half.
      }
      if (boxes + std::ssize(parts) >= max_boxes || budget_.spent() > last_unit)
        return ProofGap{.undecided = part.box};
      auto [lower, upper] = Halve(part.box, inputs);
      parts.push_back({std::move(lower), open});
      parts.push_back({std::move(upper), std::move(open)});
    }
    return ProofGap();
  }

  // Null if all of the conditions are proven. Valid until the next call.
  const Fact* FirstUnproven(const Claim& claim, Box inputs) {
    inputs.insert(inputs.end(), claim.numbers.begin(), claim.numbers.end());
    bounds_.Reset(*claim.code, inputs);
    for (const Register condition : claim.conditions) {
      if (!bounds_.Holds(condition)) return &bounds_.FactOf(condition);
    }
    if (claim.max_workspace == kAnyWorkspace) return nullptr;
    const Fact& bytes = bounds_.FactOf(claim.workspace);
    if (bytes.range.high <= claim.max_workspace) return nullptr;
    fits_workspace_ = {.range = {0, bytes.range.low <= claim.max_workspace ? 1 : 0},
                       .inputs = bytes.inputs};
    return &fits_workspace_;
  }

  // Bounds the workspace of the recipes in `leaf` that may be taken in `box`.
  Fact WorkspaceIn(const Leaf& leaf, const Box& box) {
    Fact most;
    for (const Recipe* recipe : leaf.All()) {
      const Fact* doubt = FirstUnproven(ClaimOf(kernel_, *recipe), box);
      if (doubt != nullptr && !doubt->range.may_be_true()) continue;
      const Fact& bytes = bounds_.FactOf(kernel_.CodeOf(recipe->variant).workspace_bytes());
      if (bytes.range.high > most.range.high) most = bytes;
    }
    return most;
  }

  absl::Status Charge(const Box& box) {
    const int64_t units = bounds_.work() / kBoundsPerUnit;
    const absl::Status status = budget_.Spend(1 + units - std::exchange(charged_, units));
    return status.ok() || absl::IsCancelled(status) ? status : OutOfBudget(box);
  }

 private:
  absl::Status OutOfBudget(const Box& box) const {
    return Refuse(
        v1::REASON_BUDGET, "ranges", "the proof ran out of budget at ", kernel_.Describe(box),
        ", though every shape may have a plan; narrow the ranges, or ask for them in parts");
  }

  const RangedKernel& kernel_;
  WorkBudget& budget_;
  BoxBounds bounds_;
  Fact fits_workspace_;  // The one condition that has no register.
  int64_t charged_ = 0;
};

absl::Status BadTable(absl::string_view problem) {
  return absl::InternalError(absl::StrCat("the tiling table fails its proof: ", problem));
}

}  // namespace

absl::StatusOr<ProofGap> ProveLeaf(const RangedKernel& kernel, const Leaf& leaf, const Box& box,
                                   int64_t max_boxes, WorkBudget& budget) {
  return Prover(kernel, budget).Prove(ClaimsOf(kernel, leaf, kAnyWorkspace), box, max_boxes);
}

absl::StatusOr<ProofGap> ProveWorkspace(const RangedKernel& kernel, const Leaf& leaf,
                                        const Box& box, int64_t max_bytes, int64_t max_units,
                                        WorkBudget& budget) {
  return Prover(kernel, budget)
      .Prove(ClaimsOf(kernel, leaf, max_bytes), box, kAnyNumberOfBoxes, budget.spent() + max_units);
}

absl::StatusOr<ProofGap> ProveChecks(const RangedKernel& kernel, WorkBudget& budget) {
  const FlatCode code(kernel.compiled().dims(), {}, kernel.checks());
  std::vector<Register> conditions(kernel.checks().size());
  for (size_t i = 0; i < conditions.size(); ++i) conditions[i] = code.output(i);
  return Prover(kernel, budget).Prove({{&code, conditions, {}}}, kernel.box(), kAnyNumberOfBoxes);
}

absl::Status ProveTable(const RangedKernel& kernel, const Table& table, WorkBudget& budget) {
  const auto leaves = LeavesOf(table, kernel.box());
  if (!leaves) return BadTable("its branches do not divide the ranges");
  TS_ASSIGN_OR_RETURN(ProofGap gap, ProveChecks(kernel, budget));
  for (const auto& [leaf, box] : *leaves) {
    if (!gap.is_proven()) break;
    for (const Recipe* recipe : leaf->All()) {
      if (recipe->variant >= kernel.variants().size() ||
          recipe->settings.size() != kernel.CodeOf(recipe->variant).variables().size()) {
        return BadTable("a recipe suits no variant");
      }
    }
    TS_ASSIGN_OR_RETURN(
        gap, ProveWorkspace(kernel, *leaf, box, table.max_workspace_bytes, budget.limit(), budget));
  }
  if (gap.is_proven()) return absl::OkStatus();
  return BadTable(absl::StrCat("it has no valid plan for ", kernel.Describe(*gap.counterexample)));
}

absl::StatusOr<WorkspaceBound> BoundWorkspace(const RangedKernel& kernel, const Table& table,
                                              WorkBudget& budget) {
  constexpr int kMaxSplits = 1024;
  const int64_t last_unit = budget.spent() + budget.limit() / 64;
  struct Part {
    const Leaf* leaf;
    Box box;
    uint32_t inputs;
  };
  Prover prover(kernel, budget);
  std::multimap<int64_t, Part, std::greater<>> parts;  // By their bounds.
  int64_t needed = 0;                                  // By some shape.
  Sizes hungriest;
  Evaluator evaluator(kernel, budget);
  const auto add = [&](const Leaf* leaf, Box box) {
    Sizes corner = HighestCorner(box);
    const int64_t taken = evaluator.Choose(table, corner)->workspace_bytes;
    if (taken >= needed) hungriest = std::move(corner);
    needed = std::max(needed, taken);
    if (std::ranges::all_of(box, &Interval::is_point)) return;
    const Fact bytes = prover.WorkspaceIn(*leaf, box);
    parts.emplace(bytes.range.high, Part{leaf, std::move(box), bytes.inputs});
  };
  const auto leaves = LeavesOf(table, kernel.box());
  for (const auto& [leaf, box] : *leaves) add(leaf, box);
  for (int splits = 0; !parts.empty() && parts.begin()->first > needed; ++splits) {
    const Part part = parts.begin()->second;
    absl::Status status = evaluator.Charge();
    status.Update(prover.Charge(part.box));
    if (absl::IsCancelled(status)) return status;
    if (!status.ok() || splits == kMaxSplits || budget.spent() > last_unit)
      return WorkspaceBound{parts.begin()->first, hungriest};
    parts.erase(parts.begin());
    auto [lower, upper] = Halve(part.box, part.inputs);
    add(part.leaf, std::move(lower));
    add(part.leaf, std::move(upper));
  }
  return WorkspaceBound{needed, hungriest};
}

}  // namespace tilesmith::range
