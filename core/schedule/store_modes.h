#pragma once

#include <optional>

#include "core/platform/chip.h"
#include "core/schedule/nest.h"

namespace tilesmith {

// All that a nest does after its product, if the cube can do that by itself.
struct StoreModes {
  const NestOp* store = nullptr;
  const NestOp* bias = nullptr;  // A load of a row, from which the sums start.
  bool relu = false;
};

// Nothing unless the bias table and the store out of L0C give the very results of the nest's ops.
std::optional<StoreModes> StoreModesOf(const Nest& nest, const Chip& chip);

}  // namespace tilesmith
