// Where an element lies in each of the cube's memories, as program.proto gives it. Places count
// elements from the start of a tile.
#pragma once

#include <cstdint>

#include "core/replay/chip_rules.h"
#include "core/replay/formula.h"
#include "core/replay/program.h"

namespace tilesmith::replay {

// C0: the elements in one row of a fractal.
inline int64_t BlockElements(const LocalTile& tile) { return kBlockBytes / tile.width; }

// The side of the squares that a transposed move flips.
inline int64_t FlippedSide(const LocalTile& tile) {
  return tile.width == 1 ? 2 * kFractalRows : kFractalRows;
}

inline int64_t PlaceInL1(const LocalTile& tile, int64_t row, int64_t column) {
  const int64_t c0 = BlockElements(tile);
  return (column / c0 * tile.rows + row) * c0 + column % c0;
}

// An operand of `extent` x `depth` in L0A or L0B, both in whole fractals.
struct OperandLayout {
  OperandLayout(const Program& program, const LocalTile& tile, int64_t rows, int64_t columns)
      : c0(BlockElements(tile)),
        extent(rows),
        depth(RoundUp(columns, c0)),
        depth_is_inner(program.buffers[tile.buffer].scope == v1::SCOPE_L0A &&
                       program.rules.cube == LeftLayout::kZz) {}

  int64_t PlaceOf(int64_t i, int64_t k) const {
    const int64_t fractal = depth_is_inner ? i / kFractalRows * (depth / c0) + k / c0
                                           : k / c0 * (extent / kFractalRows) + i / kFractalRows;
    return (fractal * kFractalRows + i % kFractalRows) * c0 + k % c0;
  }

  int64_t c0;
  int64_t extent;
  int64_t depth;
  bool depth_is_inner;
};

// As a move writes it, and as a multiply reads it.
inline OperandLayout LayoutOf(const Program& program, const MatrixMove& move) {
  const LocalTile& tile = program.tiles[move.target];
  return {program, tile, move.extent, RoundUp(move.depth, move.transposed ? FlippedSide(tile) : 1)};
}
inline OperandLayout LeftLayoutOf(const Program& program, const Multiply& multiply) {
  return {program, program.tiles[multiply.left], multiply.m,
          RoundUp(multiply.k, multiply.pads_depth ? kFractalRows : 1)};
}
inline OperandLayout RightLayoutOf(const Program& program, const Multiply& multiply) {
  return {program, program.tiles[multiply.right], multiply.n, multiply.k};
}

// Among sums with `rows` rows.
inline int64_t PlaceInL0C(int64_t rows, int64_t i, int64_t j) {
  return (j / kFractalRows * rows + i) * kFractalRows + j % kFractalRows;
}

}  // namespace tilesmith::replay
