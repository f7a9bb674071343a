#pragma once

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "core/ir/program.h"
#include "core/platform/chip.h"
#include "core/schedule/nest.h"
#include "core/schedule/tiling.h"

namespace tilesmith {

// A call that the chip cannot do, and the value that needs it, if that is not a load or a store.
struct MissingCall {
  Call call;
  const Value* value = nullptr;
};

// Appends a nest's loops to its stage of `program`. `label_of` names a value for people.
std::optional<MissingCall> LowerNest(const Nest& nest, const NestTiling& tiling, const Chip& chip,
                                     absl::FunctionRef<std::string(const Value&)> label_of,
                                     ir::SizeEstimator& typical, ir::Program& program);

// Appends only the work on the tile in hand, for a nest that reduces nothing. The caller's loops
// define the starts and sizes of `tiling`.
std::optional<MissingCall> LowerTile(const Nest& nest, const NestTiling& tiling, const Chip& chip,
                                     absl::FunctionRef<std::string(const Value&)> label_of,
                                     ir::SizeEstimator& typical, ir::Program& program,
                                     ir::Block& block);

}  // namespace tilesmith
