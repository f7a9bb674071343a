#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/platform/chip.h"
#include "core/search/compiled_kernel.h"
#include "tilesmith/v1/kernel.pb.h"

namespace tilesmith {

// TCubeTiling for Ascend C's Matmul API. See docs/matmul.md.
absl::StatusOr<std::unique_ptr<CompiledKernel>> CompileMatmul(const v1::Matmul& kernel,
                                                              const Chip& chip, WorkBudget& budget);

}  // namespace tilesmith
