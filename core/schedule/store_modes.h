#pragma once

#include <optional>

#include "core/platform/chip.h"
#include "core/schedule/nest.h"

namespace tilesmith {

// What a product's nest has in L0C once a block is summed.
struct BlockSums {
  OpId op = 0;                   // The product, or the Add of its bias.
  const NestOp* bias = nullptr;  // A load of a row, from which the sums start.
};

BlockSums SumsOf(const Nest& nest, const Chip& chip);

// All that a nest does with its sums, if the cube can do that by itself.
struct StoreModes {
  const NestOp* store = nullptr;
  bool relu = false;
};

// Nothing unless the store out of L0C gives the very results of the nest's ops.
std::optional<StoreModes> StoreModesOf(const Nest& nest, const Chip& chip);

}  // namespace tilesmith
