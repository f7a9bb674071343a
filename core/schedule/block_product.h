// One block of a product on a cube core. Its operands come into L1 a *chunk* of K at a time, and go
// on to L0 a *step* at a time, while L0C holds the sums.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/cost/cube_nest.h"
#include "core/ir/program.h"
#include "core/schedule/cube_tiling.h"
#include "core/target/cube.h"

namespace tilesmith {

// One operand of a block as it lies in L1: some lines, along M or along N, by some of K.
struct Panel {
  enum class Queue : uint8_t { kLeft, kRight, kQueries };

  DType dtype = DType::kFloat16;
  bool transposed = false;  // Its rows in memory run along the lines, and not along K.
  Expr lines;               // Of a full block, as PaddedLines gives them.
  Expr depth;               // That one copy of its tile holds: whole chunks, or all of K.
  Expr copies;
  TileId tile = 0;

  // Gives it a tile in `queue`.
  void Place(Queue queue, const CubeContext& context);
  // How many lines the cube multiplies for `count`: whole fractals, and at least one square.
  Expr PaddedLines(const Expr& count) const;
  // How many of a full block's lines L1 and L0 make room for, since a move transposes whole
  // squares.
  Expr StoredLines() const;
  // The lines that a move takes together.
  int64_t LinesPerMove() const;
  // Only transposed int8 can, since its squares are two fractals wide.
  bool MayEndInsideSquare() const { return LinesPerMove() > kFractalRows; }

  // Of `count` lines by `some_depth`, from a matrix whose rows are `pitch` apart.
  ir::MatrixLoad Load(TensorId tensor, const Expr& offset, const Expr& pitch, const Expr& count,
                      const Expr& some_depth) const;
  // How many instructions a load of so many rows takes.
  Expr CallsFor(const Expr& rows, const Expr& pitch, const CubeContext& context) const;
};

// A panel's part in the block in hand.
struct BlockOperand {
  const Panel& panel;
  Expr lines;
  // Appends what brings the chunk from `start` on into the tile, unless it is there already.
  std::function<void(const Expr& start, const Expr& size, ir::Block& block)> load;
};

struct BlockProduct {
  BlockOperand left;
  BlockOperand right;
  Expr depth;  // At least 1.
  Expr chunk;
  Expr step;
  std::optional<ir::MatrixLoad> bias;  // Where it comes from: the tensor and the offset.
  ir::MatrixStore store;               // Where the block goes: up to `relu`.
};

// The longest step, within `chunk`, of which L0A and L0B each hold two.
Expr LongestStep(const Panel& left, const Panel& right, const Expr& chunk, const Chip& chip);

// How many steps `depth` takes.
inline Expr StepsIn(const Expr& depth, const Expr& chunk, const Expr& step) {
  return CeilDiv(depth * CeilDiv(chunk, step), chunk);
}

void AppendBlockProduct(const BlockProduct& product, const CubeContext& context, ir::Block& block);

ir::Statement AdvanceTo(TileId tile, const ir::Program& program);

}  // namespace tilesmith
