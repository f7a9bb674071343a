#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/schedule/nest.h"
#include "core/space/variable.h"

namespace tilesmith {

// Names for a program's own symbols that keep clear of the caller's dims.
class Namer {
 public:
  explicit Namer(std::vector<std::string> dims) : dims_(std::move(dims)) {}

  std::string Name(std::string wanted) const;
  Expr Symbol(std::string wanted) const { return Expr::Symbol(Name(std::move(wanted))); }

 private:
  std::vector<std::string> dims_;
};

struct AxisTiling {
  Expr tile;   // At least 1.
  Expr tiles;  // Along the axis.
  // Of the tile in hand: symbols that the program's loops define, unless the axis is whole.
  Expr start;
  Expr size;
  bool on_ladder = false;  // Its tile is a power of two, a multiple of 128 B, or all of it.
};

// A nest's loops. Its work items are the tiles of the dealt axes, each in `parts` parts, and cores
// take them in even runs. An item walks the tiles of the looped axes, or its part of them.
struct NestTiling {
  std::vector<AxisTiling> axes;
  AxisList dealt;   // Slowest first.
  AxisList looped;  // The reduced axes that are not whole.
  // The fastest of the dealt axes. What varies along none of them stays on chip between items.
  AxisSet reuse = 0;
  int64_t row_multiple = 1;  // Rows on chip are padded to this many elements, whatever their dtype.
  Expr parts = 1;
  Expr items;
  Expr reuse_period;
  Expr looped_tiles;
};

struct KernelTiling {
  std::vector<Variable> variables;
  Expr cores;
  Expr copies;
  std::vector<NestTiling> nests;
};

// The heaviest nest gets a variable for its columns and one for its rows; the others share one
// budget of elements, so that the search and the struct stay small however many nests there are.
// Fills in the extents and workspace that depend on the number of parts.
KernelTiling TileNests(Partition& partition, const Chip& chip, const Namer& names);

// A rough number for ordering sizes before the dims and tiles are known.
double Typical(const Expr& size);

}  // namespace tilesmith
