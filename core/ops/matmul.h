#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/platform/chip.h"
#include "core/search/compiled_kernel.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith {

// TCubeTiling for Ascend C's Matmul API. See docs/matmul.md.
absl::StatusOr<std::unique_ptr<CompiledKernel>> CompileMatmul(const v1::Matmul& kernel,
                                                              const Chip& chip, WorkBudget& budget);

// A baseline for a matmul `request` that Tile accepts: the pins for the vendor's default base
// block, on the even split of all cores whose parts are nearest to square. The other members stay
// free.
absl::StatusOr<std::map<std::string, int64_t>> VendorDefaultPins(const v1::TileRequest& request,
                                                                 const Chip& chip);

}  // namespace tilesmith
