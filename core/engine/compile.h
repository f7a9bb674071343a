#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/platform/chip.h"
#include "core/search/compiled_kernel.h"
#include "tilesmith/v1/kernel.pb.h"

namespace tilesmith {

// Hands `kernel` to the front end for its kind.
absl::StatusOr<std::unique_ptr<CompiledKernel>> Compile(const v1::Kernel& kernel, const Chip& chip,
                                                        WorkBudget& budget);

}  // namespace tilesmith
