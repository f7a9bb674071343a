#pragma once

#include <deque>
#include <vector>

#include "core/schedule/steps.h"
#include "core/space/tuning_space.h"

namespace tilesmith {

struct TilePlace {
  size_t buffer = 0;
  Expr offset_bytes;
  bool advances = false;  // Its queue moves to the next copy just before the tile is first written.
};

struct Allocation {
  std::vector<Container> buffers;
  std::vector<v1::LocalBuffer::Position> positions;  // Of each buffer.
  std::vector<std::vector<TilePlace>> places;        // Of each nest's tiles.
};

// Puts the tiles of all nests in one set of UB buffers, within the chip's limits on their number.
// Tiles share bytes when they are never live together, or when a call works in place.
Allocation Allocate(const std::deque<NestSteps>& nests, const Expr& copies, const Chip& chip);

}  // namespace tilesmith
