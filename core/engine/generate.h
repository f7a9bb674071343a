// The two methods that take ranges.
#pragma once

#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/search/compiled_kernel.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith {

// `budget` is for the text. Ranges have a budget of their own, which `should_stop` ends.
absl::StatusOr<v1::DescribeKernelResponse> Describe(const CompiledKernel& kernel,
                                                    const v1::DescribeKernelRequest& request,
                                                    WorkBudget& budget,
                                                    const StopCheck& should_stop);
absl::StatusOr<v1::GenerateKernelResponse> Generate(const CompiledKernel& kernel,
                                                    const v1::GenerateKernelRequest& request,
                                                    WorkBudget& budget,
                                                    const StopCheck& should_stop);

}  // namespace tilesmith
