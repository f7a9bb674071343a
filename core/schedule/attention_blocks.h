// The blocks of an attention, and the order in which the cube cores take them.
//
// A block is some queries of one head of k and v. If the queries are few, it stacks those of
// several *members*: the heads of q that share that head. Blocks are dealt round-robin, so that the
// cores that run together read the same keys. Under a causal mask each work item is a pair of
// blocks, one from each end, so that all items have as many keys.
//
// A block's keys go by in *stretches*. For each, the cube gives the scores, the vector cores turn
// those into weights, the cube sums the values by the weights, and the vector cores add that to the
// result. Both sides start a stretch's first half before they finish the last one's second, so that
// neither waits.
#pragma once

#include "core/ir/program.h"
#include "core/schedule/cube_tiling.h"
#include "core/schedule/nest.h"

namespace tilesmith {

// One side's statements for a block.
struct AttentionPhases {
  ir::Block start;
  ir::Block scores;  // For each stretch.
  ir::Block values;  // For each stretch, one later.
  ir::Block finish;
};

struct AttentionBlocks {
  // A stretch is in flight in each half, and the order of the two sides' flags keeps a third out.
  static constexpr int64_t kSlots = 2;

  AttentionBlocks(const Nest& attention, const CubeContext& cube_context);

  // For each block of cube core `core`.
  ir::Statement Walk(const Expr& core, AttentionPhases phases) const;
  // Among all the rows of a ring, of the stretch in hand.
  Expr FirstRowOfSlot(const Expr& core) const { return (core * kSlots + slot) * padded_rows; }
  const Expr& ExtentOf(AxisId axis) const { return nest.axes[axis].extent; }
  const NestOp& Operand(size_t place) const { return nest.ops[place]; }
  Grid grid() const;

  const Nest& nest;
  const Value& value;
  const CubeContext& context;

  // Tiles, with symbols for those in hand. The first three have tiles of 1.
  ir::TiledAxis batch;
  ir::TiledAxis head;
  ir::TiledAxis part;
  ir::TiledAxis members;
  ir::TiledAxis queries;
  ir::TiledAxis keys;  // Its extent is one part's.
  Expr slot;           // A symbol.
  Expr padded_rows;
  Expr padded_width;  // Of v.
  Expr query_items;
  Expr items;

  // In workspace: a ring of each for each cube core.
  TensorId scores = 0;
  TensorId weights = 0;
  TensorId sums = 0;

  // For the price: the busiest core's blocks, and the keys and stretches of an average one.
  Expr turns;
  Expr mean_keys;
  Expr mean_stretches;
};

}  // namespace tilesmith
