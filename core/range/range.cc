#include "core/range/range.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "core/range/fallbacks.h"
#include "core/range/proof.h"
#include "core/range/sampler.h"
#include "core/range/tree_fitter.h"
#include "core/range/workspace.h"

namespace tilesmith {
namespace {

size_t RangedDims(const RangeMap& ranges) {
  return std::count_if(ranges.begin(), ranges.end(),
                       [](const auto& entry) { return entry.second.min() != entry.second.max(); });
}

absl::StatusOr<range::Box> ReadRanges(const std::vector<std::string>& dims,
                                      const RangeMap& ranges) {
  std::set<std::string> unknown;  // Sorted, so that the error does not depend on the map's order.
  for (const auto& entry : ranges) {
    if (std::ranges::count(dims, entry.first) == 0) unknown.insert(entry.first);
  }
  if (!unknown.empty()) {
    return Malformed("ranges", Quote(*unknown.begin()), " is not a dim of this kernel, which has ",
                     dims.empty() ? "none" : absl::StrJoin(dims, ", "),
                     "; rename or drop its range");
  }
  range::Box box;
  for (const std::string& dim : dims) {
    const auto found = ranges.find(dim);
    if (found == ranges.end()) {
      return Malformed(
          "ranges", "the dim ", Quote(dim),
          " has none; give a range for every dim, with min equal to max for a fixed one");
    }
    const Interval range = {found->second.min(), found->second.max()};
    const std::string field = absl::StrCat("ranges[", Quote(dim), "]");
    if (range.low < 0) return Malformed(field, "starts at ", range.low, "; a size is 0 or more");
    if (range.empty()) {
      return Malformed(field, "is empty, since its min ", range.low, " is above its max ",
                       range.high, "; give a max that is at least the min");
    }
    box.push_back(range);
  }
  TS_RETURN_IF_ERROR(
      CheckLimit(RangedDims(ranges), kMaxRangedDims, "dims with more than one size", "ranges"));
  return box;
}

// Fills in the rest of a plan that has its kernel.
absl::Status FitAndProve(RangePlan& plan, WorkBudget& budget) {
  range::Sampler sampler(plan.kernel, budget);
  range::TreeFitter fitter(plan.kernel, sampler, budget);
  TS_RETURN_IF_ERROR(fitter.Fit());
  TS_ASSIGN_OR_RETURN(plan.table, range::AddFallbacks(plan.kernel, fitter, sampler, budget));
  TS_RETURN_IF_ERROR(range::ProveTable(plan.kernel, plan.table, budget));
  TS_ASSIGN_OR_RETURN(plan.table.max_workspace_bytes,
                      range::WorkspaceLimit(plan.kernel, plan.table, sampler, budget));
  do {
    plan.table.searched.insert(plan.quality.to_search.begin(), plan.quality.to_search.end());
    TS_ASSIGN_OR_RETURN(plan.quality, range::MeasureQuality(plan.kernel, plan.table,
                                                            fitter.CanPrice(), sampler, budget));
  } while (!plan.quality.to_search.empty());
  return absl::OkStatus();
}

}  // namespace

int64_t RangeWork(const RangeMap& ranges) {
  return RangedDims(ranges) <= 1 ? 20'000'000 : 85'000'000;
}

int64_t RangeBytes(const RangeMap& ranges) {
  const int64_t units = ranges.empty() ? 0 : RangeWork(ranges);
  return range::BytesForSamples(units) + range::BytesForProof(units);
}

absl::StatusOr<RangePlan> PlanRanges(const CompiledKernel& kernel, const RangeMap& ranges,
                                     WorkBudget& budget) {
  std::optional<SearchedVariants> searched = kernel.Searched();
  if (!searched) {
    return Refuse(v1::REASON_UNSUPPORTED, "ranges",
                  "a tiling function is made for a graph, a matmul or a space; call Tile for each "
                  "shape of this kernel");
  }
  TS_ASSIGN_OR_RETURN(range::Box box, ReadRanges(kernel.dims(), ranges));
  RangePlan plan{range::RangedKernel(kernel, *std::move(searched), std::move(box))};
  const absl::Status status = FitAndProve(plan, budget);
  if (const v1::ErrorDetail detail = DetailOf(status);
      detail.reason() == v1::REASON_LIMIT && detail.field() != "ranges") {
    return Refuse(v1::REASON_LIMIT, "ranges", "fitting a table to them passes the work limit of ",
                  budget.limit(), " units; narrow them, or split the kernel");
  }
  TS_RETURN_IF_ERROR(status);
  return plan;
}

absl::StatusOr<v1::DescribeKernelResponse> DescribeRanges(const RangePlan& plan,
                                                          WorkBudget& budget) {
  TS_ASSIGN_OR_RETURN(v1::DescribeKernelResponse all, plan.kernel.compiled().Describe(budget));
  v1::DescribeKernelResponse response;
  for (const size_t variant : range::VariantsIn(plan.table)) {
    response.add_variants()->Swap(all.mutable_variants(static_cast<int>(variant)));
  }
  response.set_max_workspace_bytes(plan.max_workspace_bytes());
  return response;
}

}  // namespace tilesmith
