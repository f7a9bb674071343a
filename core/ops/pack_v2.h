#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "core/platform/chip.h"
#include "core/search/compiled_kernel.h"
#include "tilesmith/v1/kernel.pb.h"

namespace tilesmith {

// Tilings for the vendor's unmodified PackV2 kernel, in closed form. See docs/pack-v2.md.
absl::StatusOr<std::unique_ptr<CompiledKernel>> CompilePackV2(const v1::PackV2& kernel,
                                                              const Chip& chip);

}  // namespace tilesmith
