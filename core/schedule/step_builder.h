#pragma once

#include <optional>

#include "absl/container/flat_hash_map.h"
#include "core/schedule/steps.h"

namespace tilesmith {

// Lays out tiles, and appends the steps that move and reshape them.
//
// A tile that has the nest's innermost axis has padded rows, of one pitch for every dtype so that
// elementwise calls can run straight through them. Any other tile is dense.
class StepBuilder {
 public:
  StepBuilder(const Nest& nest, const NestTiling& tiling, const Chip& chip, NestSteps& steps)
      : nest_(nest), tiling_(tiling), chip_(chip), steps_(steps) {}

  const Layout& LayoutOf(AxisSet axes, bool before_transpose);
  const Layout& LayoutOf(TileId tile) const { return *steps_.tiles[tile].layout; }
  DType DTypeOf(TileId tile) const { return steps_.tiles[tile].dtype; }
  TileId NewTile(DType dtype, const Layout& layout);

  // A call that writes `output` over the tile in hand, axis by axis.
  CallStep CallOver(Op op, const AxisList& axes, TileId output) const;
  // A call that writes `output` as one run, padding and all.
  CallStep FlatCall(Op op, TileId output) const;
  TileView ViewOf(TileId tile, const AxisList& axes) const;
  void AddScratch(CallStep& call, const std::optional<Expr>& bytes, Home home = Home::kCallScratch);
  static void AddLabour(CallStep& call, const Layout& layout, double cycles_per_element);
  static void AddRowLabour(CallStep& call, const AxisList& axes, double cycles_per_row);

  TileId Load(const NestOp& op, bool repeats_earlier_pass, Section& section);
  void Store(const NestOp& op, TileId tile, Section& section);
  TileId Fill(const Scalar& scalar, DType dtype, const Layout& layout, Section& section);
  // `tile` repeated along the axes that it lacks; itself if it lacks none.
  TileId Expand(TileId tile, AxisSet axes, bool before_transpose, Section& section);
  // Completes and appends a Copy over `axes` that has its views.
  void AppendCopy(CallStep call, const AxisList& axes, Section& section) const;

 private:
  const Layout& AddLayout(const AxisList& axes, size_t run_length, int64_t row_multiple);
  TransferStep PlanTransfer(const NestOp& op) const;
  std::optional<TileId> StagingFor(const TransferStep& transfer, const Layout& layout);
  void Repack(TileId from, TileId to, Section& section) const;

  const Nest& nest_;
  const NestTiling& tiling_;
  const Chip& chip_;
  NestSteps& steps_;
  absl::flat_hash_map<std::pair<AxisSet, bool>, const Layout*> layouts_;
};

}  // namespace tilesmith
