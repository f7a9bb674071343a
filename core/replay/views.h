// The geometry of a call's views.
#pragma once

#include <cstdint>
#include <vector>

#include "core/replay/formula.h"
#include "core/replay/program.h"

namespace tilesmith::replay {

// Elements of a tile, at offset + sum(index[i] * strides[i]).
struct Box {
  int64_t offset = 0;
  Shape extents;
  Shape strides;
};

// The elements that `view` has in a box of `extents`, each once: without the axes that have an
// extent of 1 or a stride of 0.
Box BoxOf(const Operand& view, const Shape& extents);

// The first element of a box, and one past its last.
Wide BeginOf(const Box& box);
Wide EndOf(const Box& box);

// Takes the last axes that are dense out of `box`, and gives the length of the row that they form.
int64_t TakeRow(Box& box);

// Whether `box` is dense rows that are whole blocks apart.
bool HasPaddedRows(Box box, int64_t width);

// Appends the blocks that `box` touches, which must lie within the tile.
void AddBlocks(const LocalTile& tile, Box box, bool writes, std::vector<Blocks>& footprint);

}  // namespace tilesmith::replay
