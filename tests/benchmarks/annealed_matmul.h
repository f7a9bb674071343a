#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "core/platform/chip.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::bench {

// The pins of the cheapest MDL tiling that a seeded annealing over every valid one finds, starting
// from `plan`, which answers the matmul `request` and has its fields.
std::map<std::string, int64_t> AnnealedPins(const v1::TileRequest& request, const v1::Plan& plan,
                                            const Chip& chip);

}  // namespace tilesmith::bench
