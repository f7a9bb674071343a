#pragma once

#include <optional>

#include "absl/container/node_hash_map.h"
#include "core/ir/program.h"
#include "core/schedule/nest.h"
#include "core/schedule/tiling.h"
#include "core/target/target.h"

namespace tilesmith {

// How calls want a tile to lie. Strides follow the sizes of the tile in hand, so a tail is as
// compact as a full tile. A tile that has the nest's innermost axis has padded rows, of one pitch
// for every dtype so that elementwise calls can run straight through them. Any other is dense.
struct Layout {
  AxisList axes;
  ExprList extents;  // With the padding.
  Affine strides;
  bool padded = false;
  Expr elements = 1;
};

// A value on chip.
struct OnChip {
  TileId tile = 0;
  DType dtype = DType::kFloat32;
  AxisSet axes = 0;
  Affine place;  // In the tile, of each index in the tile in hand.
  bool has_call_layout = false;

  View Over(const AxisList& order) const;
};

// A call of `value`'s op, with its attributes and nothing else.
Call CallOf(const Value& value);

// Makes one nest's tiles, and the calls that fill and rearrange them.
class TileBuilder {
 public:
  TileBuilder(const Nest& nest, const NestTiling& tiling, const Chip& chip, ir::Program& program);

  const Nest& nest() const { return nest_; }
  const NestTiling& tiling() const { return tiling_; }
  const Chip& chip() const { return chip_; }
  ir::Program& program() { return program_; }
  const Expr& SizeOf(AxisId axis) const { return tiling_.axes[axis].size; }
  Expr InFullTile(const Expr& size) { return full_tile_(size); }

  const Layout& LayoutOf(AxisSet axes);
  OnChip NewTile(DType dtype, AxisSet axes);
  // One whose elements lie at `place`, within `elements` of the tile in hand.
  OnChip NewTile(DType dtype, AxisSet axes, Affine place, const Expr& elements);

  // Appends `call`, with its adjacent axes merged, if the target can do it.
  bool TryCall(Call call, ir::Block& block);
  // The same for a call that has no other form. A failure is remembered.
  void AddCall(Call call, ir::Block& block);
  // The first call that the target could not do.
  const std::optional<Call>& missing_call() const { return missing_call_; }

  OnChip Fill(const Literal& literal, AxisSet axes, ir::Block& block);
  // Copies the tile in hand along `order`. The two views are over those axes.
  void Copy(View from, View to, const AxisList& order, ir::Block& block);
  // `value` as calls want it, repeated along those of `axes` that it lacks.
  OnChip ForCalls(const OnChip& value, AxisSet axes, ir::Block& block);

 private:
  const Nest& nest_;
  const NestTiling& tiling_;
  const Chip& chip_;
  ir::Program& program_;
  ir::SymbolMap full_tile_;
  absl::node_hash_map<AxisSet, Layout> layouts_;
  std::optional<Call> missing_call_;
};

// Drops a call's axes of 1, and merges those that are adjacent in every view.
void MergeAdjacentAxes(Call& call);

}  // namespace tilesmith
