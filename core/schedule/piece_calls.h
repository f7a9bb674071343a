#pragma once

#include <optional>
#include <vector>

#include "core/schedule/calls.h"
#include "core/schedule/cube_tiling.h"
#include "core/schedule/nest.h"
#include "core/schedule/tile_builder.h"
#include "core/schedule/tiling.h"
#include "core/schedule/transfers.h"

namespace tilesmith {

// Lowers ops one by one, as a nest's are lowered, for work that no graph spells out. It appends to
// the block that `into` last named.
class PieceCalls {
 public:
  // `nest` has axes, and no ops.
  PieceCalls(Nest nest, NestTiling tiling, const CubeContext& context);
  PieceCalls(const PieceCalls&) = delete;
  PieceCalls& operator=(const PieceCalls&) = delete;

  void Into(ir::Block& block) { block_ = &block; }
  AxisSet all_axes() const { return nest_.LoopAxes(); }
  // All but the innermost.
  AxisSet row_axes() const { return all_axes() & ~Only(nest_.order.back()); }
  const std::optional<Call>& missing_call() const { return tiles_.missing_call(); }

  // A float32 value in part of a tile that outlasts the piece. The offset is in whole blocks.
  OnChip PartOf(TileId tile, const Expr& offset, AxisSet axes);

  OnChip Load(DType dtype, Access access);
  // Repeats the value along the axes that it lacks.
  void Store(Access access, const OnChip& value);
  // In float32, and to a new tile unless `result` is given.
  OnChip Apply(Op op, std::vector<OpInput> inputs, std::optional<OnChip> result = std::nullopt);
  OnChip Cast(const OnChip& value, DType dtype);
  // Along the innermost axis.
  OnChip Reduce(Op op, const OnChip& value);
  // `first` plus each element's place along `axis`, in float32.
  OnChip Count(AxisId axis, const Expr& first);
  void Fill(const OnChip& result, double value);

 private:
  OnChip Compute(Op op, DType dtype, std::vector<OpInput> inputs, std::optional<OnChip> result);
  NestOp TransferOf(Action action, DType dtype, Access access, AxisSet axes) const;

  Nest nest_;
  NestTiling tiling_;
  TileBuilder tiles_;
  TransferBuilder transfers_;
  ir::Block* block_ = nullptr;
};

inline Literal Float32(double value) { return {DType::kFloat32, {.real = value}}; }

}  // namespace tilesmith
