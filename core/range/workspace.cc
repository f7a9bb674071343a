// A bound on all of a table's recipes is often far above what any shape takes, since it counts
// those that are valid but never the cheapest. So the limit is set by the plans that shapes do get,
// and the tiling function passes over any plan that needs more. What must be proven is that one is
// left.
#include "core/range/workspace.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/base/error.h"
#include "core/range/evaluator.h"
#include "core/range/proof.h"

namespace tilesmith::range {
namespace {

// The parts of the budget for finding the hungriest shape, for one try at a proof, and for all
// tries.
constexpr int64_t kSearchShare = 32;
constexpr int64_t kTryShare = 64;
constexpr int64_t kProofShare = 12;

// The room keeps the best plans of shapes that take more than any that was seen.
int64_t HalfAgain(int64_t bytes) {
  return Apply(ExprOp::kAdd, bytes, bytes / 2).value_or(std::numeric_limits<int64_t>::max());
}

// The most workspace that a climb from the bound's hungriest shape finds. It stops near the bound.
absl::StatusOr<int64_t> MostTaken(const RangedKernel& kernel, const Table& table,
                                  const WorkspaceBound& bound, Sampler& sampler,
                                  WorkBudget& budget) {
  const int64_t last_unit = budget.spent() + budget.limit() / kSearchShare;
  Evaluator evaluator(kernel, budget);
  Sizes hungriest = bound.hungriest;
  int64_t most = evaluator.Choose(table, hungriest)->workspace_bytes;
  // A search may take plans that no recipe gives, such as the samples' best.
  for (const auto& [sizes, sample] : sampler.samples()) {
    const Solution& best = sample.target;
    if (!table.searched.contains(best.variant)) continue;
    const Register workspace = kernel.CodeOf(best.variant).workspace_bytes();
    const auto bytes = evaluator.Value(workspace, FixedRecipe(best.variant, best.values), sizes);
    TS_RETURN_IF_ERROR(evaluator.Charge());
    if (bytes > most) hungriest = sizes;
    most = std::max(most, bytes.value_or(0));
  }
  for (bool is_near = true; HalfAgain(most) < bound.most && budget.spent() < last_unit;
       is_near = !is_near) {
    Sizes sizes =
        is_near ? sampler.DrawNear({&hungriest, 1}, kernel.box()) : sampler.Draw(kernel.box());
    const int64_t bytes = evaluator.Choose(table, sizes)->workspace_bytes;
    TS_RETURN_IF_ERROR(evaluator.Charge());
    if (bytes >= most) hungriest = std::move(sizes);
    most = std::max(most, bytes);
  }
  return most;
}

}  // namespace

absl::StatusOr<int64_t> WorkspaceLimit(const RangedKernel& kernel, const Table& table,
                                       Sampler& sampler, WorkBudget& budget) {
  TS_ASSIGN_OR_RETURN(const WorkspaceBound bound, BoundWorkspace(kernel, table, budget));
  TS_ASSIGN_OR_RETURN(const int64_t taken, MostTaken(kernel, table, bound, sampler, budget));
  int64_t limit = HalfAgain(taken);
  const int64_t last_unit = budget.spent() + std::min(budget.limit() / kProofShare,
                                                      (budget.limit() - budget.spent()) / 2);
  const auto leaves = LeavesOf(table, kernel.box());
  // A leaf that is proven for one limit is so for any higher one.
  for (auto next = leaves->begin(); next != leaves->end();) {
    if (limit >= bound.most || budget.spent() >= last_unit) return bound.most;
    const int64_t units = std::min(budget.limit() / kTryShare, last_unit - budget.spent());
    TS_ASSIGN_OR_RETURN(const ProofGap gap,
                        ProveWorkspace(kernel, *next->leaf, next->box, limit, units, budget));
    if (gap.is_proven()) {
      ++next;
    } else {
      limit = HalfAgain(std::max<int64_t>(limit, 2));
    }
  }
  return limit;
}

}  // namespace tilesmith::range
