// The blocks of a product, and the order in which the cube cores take them.
//
// Blocks are numbered in *strips* of some rows of blocks, a column at a time, and distributed
// round-robin. So the cores that run together share the right operand, and the strip's part of the
// left one stays in L2. The groups of a GroupedMatMul are found on the device, and each is
// distributed on from where the last ended.
//
// A graph's only product may instead give each core a *patch*: a rectangle of the result, which the
// core cuts into blocks by itself. Patches are even where rounds of blocks are not, and one operand
// may be *held*: it gets the rest of L1, and may stay there from block to block. In a batch, a
// *team* of cores has the patches of one matrix. A patch is rounded up so that aligned rows stay
// aligned, unless the variable `even` asks for patches that are as equal as they can be.
#pragma once

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/cost/cube_nest.h"
#include "core/schedule/block_product.h"
#include "core/schedule/cube_tiling.h"
#include "core/schedule/nest.h"

namespace tilesmith {

// M with the left operand, or N with the right one.
struct ProductSide {
  bool is_left = true;
  Expr depth_stride;  // Of its operand.
  std::optional<AxisId> axis;
  Expr extent;
  const NestOp* operand = nullptr;
  Expr pitch;
  Panel panel;
  Expr blocks;
  Expr span;          // Of a full patch, or else the extent. At least 1.
  Expr patch_blocks;  // Along the span.
  Expr is_held;
  Expr is_outer;  // In a patch, whether its block changes less often than the other side's.
  Expr stays;     // Whether one load serves all of the other side's blocks in the patch.
  // Symbols for the block in hand.
  Expr index;
  Expr start;
  Expr size;

  Expr patches() const { return CeilDiv(extent, span); }
  // From one patch to the next, or 0 if there is only one.
  Expr patch_offset() const {
    return span == Max(extent, 1) ? 0 : Select(Less(span, extent), span, 0);
  }
};

class ProductBlocks {
 public:
  ProductBlocks(const Nest& nest, const CubeContext& context);

  const ProductSide& rows() const { return rows_; }
  const ProductSide& columns() const { return columns_; }
  // The nest's other axes, of which a block has one index each. Their starts are symbols.
  const AxisList& batch_axes() const { return batch_axes_; }
  const std::vector<ir::TiledAxis>& batch() const { return batch_; }
  // How many blocks the running core has had before the one in hand.
  const Expr& turn() const { return turn_; }
  // How many the busiest core is predicted to take.
  const Expr& turns() const { return turns_; }
  const Expr& priced_rows() const { return priced_rows_; }

  // Runs `body` for each block of cube core `core`, and then `finish` of their number.
  ir::Block Walk(const Expr& core, ir::Block body,
                 absl::FunctionRef<ir::Block(const Expr&)> finish) const;
  // The first element of the block in hand.
  Expr OffsetIn(const Affine& address) const;
  // The block in hand, but for its store.
  BlockProduct Product() const;

  // Its stores are of `dtype`, to rows `pitch` apart. Their share of `gm_bytes` is left out.
  CubeNestWork Work(DType dtype, const Expr& pitch) const;
  Grid grid() const;

 private:
  // The rows or columns of a patch or a group.
  struct Stretch {
    Expr first;
    Expr end;
    Expr blocks;
  };

  ProductSide MakeSide(size_t side, const char* name, const Expr& block) const;
  const ProductSide& Other(const ProductSide& own) const { return own.is_left ? columns_ : rows_; }
  Expr AlignedUnit(const ProductSide& own) const;
  void CutPatches();
  void Hold(const char* name, ProductSide& own);
  void Locate(const Expr& item, const Expr& team, const Stretch& rows, const Stretch& columns,
              ir::Block& block) const;
  ir::Block WalkGroups(const Expr& core, ir::Block body, ir::Block finish) const;
  void AppendLoad(const ProductSide& own, const Expr& start, const Expr& size,
                  ir::Block& block) const;
  Expr GmBytes(const ProductSide& own) const;
  Expr OnCore(const Expr& in_patch, const Expr& in_block, const Expr& total) const;
  OperandLoads LoadsOf(const ProductSide& own, const Expr& mean_lines, const Expr& all_lines) const;

  const Nest& nest_;
  const Contraction& product_;
  const NestOp& op_;
  const NestOp* bias_;
  const CubeContext& context_;
  Expr cores_;
  Expr has_patches_;
  Expr longest_depth_;  // Of a part, and at least 1.
  Expr chunk_;
  ProductSide rows_;
  ProductSide columns_;
  AxisList batch_axes_;
  std::vector<ir::TiledAxis> batch_;
  Expr matrices_;
  Expr teams_ = 1;
  Expr step_;
  Expr strip_;
  Expr turns_;
  Expr priced_rows_;  // Of an average block.
  Expr turn_;
  Expr group_;
  // Of the block in hand. With no terms it multiplies zeros, so that all else stays the same.
  Expr first_depth_;
  Expr depth_;
  Expr has_terms_ = 1;
};

}  // namespace tilesmith
