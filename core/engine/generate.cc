#include "core/engine/generate.h"

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/error.h"
#include "core/base/names.h"
#include "core/codegen/tiling_function.h"
#include "core/engine/engine.h"
#include "core/range/range.h"
#include "core/target/target.h"

namespace tilesmith {
namespace {

absl::StatusOr<RangePlan> PlanWithinBudget(const CompiledKernel& kernel, const RangeMap& ranges,
                                           const StopCheck& should_stop) {
  WorkBudget budget(RangeWork(ranges), should_stop);
  return PlanRanges(kernel, ranges, budget);
}

std::vector<int64_t> KeysIn(const RangePlan& plan) {
  std::vector<int64_t> keys;
  for (const size_t variant : range::VariantsIn(plan.table)) {
    keys.push_back(*plan.kernel.variants()[variant]->variant().space.tiling_key.constant());
  }
  return keys;
}

void AddFile(std::string path, std::string content, v1::GenerateKernelResponse& response) {
  v1::GeneratedFile& file = *response.add_files();
  file.set_path(std::move(path));
  file.set_content(std::move(content));
}

}  // namespace

absl::StatusOr<v1::DescribeKernelResponse> Describe(const CompiledKernel& kernel,
                                                    const v1::DescribeKernelRequest& request,
                                                    WorkBudget& budget,
                                                    const StopCheck& should_stop) {
  if (request.ranges().empty()) return kernel.Describe(budget);
  TS_ASSIGN_OR_RETURN(const RangePlan plan,
                      PlanWithinBudget(kernel, request.ranges(), should_stop));
  return DescribeRanges(plan, budget);
}

absl::StatusOr<v1::GenerateKernelResponse> Generate(const CompiledKernel& kernel,
                                                    const v1::GenerateKernelRequest& request,
                                                    WorkBudget& budget,
                                                    const StopCheck& should_stop) {
  const std::string name = request.name().empty() ? kDefaultKernelName : request.name();
  TS_RETURN_IF_ERROR(CheckIdentifier(name, "name"));
  const bool has_ranges = !request.ranges().empty();
  std::optional<RangePlan> plan;
  if (has_ranges || kernel.dims().empty()) {
    TS_ASSIGN_OR_RETURN(plan, PlanWithinBudget(kernel, request.ranges(), should_stop));
  }
  if (!plan && !request.kernel().has_graph()) {
    return Refuse(v1::REASON_UNSUPPORTED, "kernel",
                  "only a graph has a generated kernel; for the tiling function of a matmul or a "
                  "space, give a range for each dim");
  }

  v1::GenerateKernelResponse response;
  // A compiler with its own back end for a chip can still use the tiling function.
  const bool only_tiling =
      has_ranges && !TargetOf(plan->kernel.variants().front()->writer().chip()).has_generator;
  if (request.kernel().has_graph() && !only_tiling) {
    TS_ASSIGN_OR_RETURN(
        std::string source,
        kernel.Generate(name, has_ranges ? KeysIn(*plan) : std::vector<int64_t>(), budget));
    AddFile(name + ".asc", std::move(source), response);
  }
  if (plan) {
    AddFile(name + "_tiling.h", TilingHeader(*plan, name), response);
    response.set_max_workspace_bytes(plan->max_workspace_bytes());
  }
  return response;
}

}  // namespace tilesmith
