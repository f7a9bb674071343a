// Plans a kernel once for a range of each of its dims. docs/ranges.md explains how.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/range/quality.h"
#include "core/range/ranged_kernel.h"
#include "core/range/table.h"
#include "core/search/compiled_kernel.h"
#include "google/protobuf/map.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith {

// Of those with more than one size.
inline constexpr size_t kMaxRangedDims = 4;

using RangeMap = google::protobuf::Map<std::string, v1::Range>;

// A table that is proven to give a valid plan for every shape in the ranges.
struct RangePlan {
  range::RangedKernel kernel;
  range::Table table;
  range::Quality quality;

  int64_t max_workspace_bytes() const { return table.max_workspace_bytes; }
};

// The work that these ranges may take, for PlanRanges's budget.
int64_t RangeWork(const RangeMap& ranges);
// About the most memory that this work holds, beside the kernel's.
int64_t RangeBytes(const RangeMap& ranges);

// `ranges` must have one for each of the kernel's dims. If a shape in them has no plan, the error
// names it. The same budget gives the same table, and a larger one may give a better one. `kernel`
// must outlive the result.
absl::StatusOr<RangePlan> PlanRanges(const CompiledKernel& kernel, const RangeMap& ranges,
                                     WorkBudget& budget);

// The kernel's description with only the variants that the plan uses, and the largest workspace.
absl::StatusOr<v1::DescribeKernelResponse> DescribeRanges(const RangePlan& plan,
                                                          WorkBudget& budget);

}  // namespace tilesmith
