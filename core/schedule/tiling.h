#pragma once

#include <cstdint>
#include <vector>

#include "core/ir/program.h"
#include "core/platform/chip.h"
#include "core/schedule/cube_tiling.h"
#include "core/schedule/nest.h"
#include "core/space/variable.h"

namespace tilesmith {

// A nest's loops. Its work items are the tiles of the distributed axes, each in `parts` parts, and
// cores take them in even runs. An item walks the tiles of the serial axes, or its part of them.
struct NestTiling {
  // Of a whole axis, the start is 0 and the size is its extent.
  std::vector<ir::TiledAxis> axes;
  AxisList distributed;  // Slowest first.
  AxisList serial;       // The reduced axes that are not whole.
  // The fastest of the distributed axes. What varies along none of them stays on chip between
  // items.
  AxisSet reuse = 0;
  int64_t row_multiple = 1;  // Rows on chip are padded to this many elements, whatever their dtype.
  Expr parts = 1;
  Expr partial_results = 1;  // How many the next nest joins: one for each part, or for each core.
  Expr items;
  Expr serial_tiles;
};

struct KernelTiling {
  std::vector<Variable> variables;
  Expr cores;  // Vector cores.
  Expr cube_cores;
  Expr copies;
  Expr budget;  // The elements of a tile, for the nests that have no variables of their own.
  CubeTiling cube;
  std::vector<NestTiling> nests;  // Empty for a nest on the cube.
};

int64_t RowMultipleOf(const Nest& nest);

// Of the part of `base`'s tile in hand that lies in a window.
Expr WindowStart(const Axis& window, const ir::TiledAxis& base);
Expr WindowSize(const Axis& window, const ir::TiledAxis& base, const Expr& start);

// The costliest nest gets tile variables of its own, or those on the cube do. The others share one
// budget of elements, so that the search and the struct stay small however many nests there are.
// Fills in the extents and workspace that depend on the number of parts, and tells `typical` about
// the variables.
KernelTiling TileNests(Partition& partition, const Chip& chip, const ir::Namer& names,
                       ir::SizeEstimator& typical);

}  // namespace tilesmith
