// A nest's loads and stores as copy instructions.
#pragma once

#include "core/ir/program.h"
#include "core/schedule/nest.h"
#include "core/schedule/tile_builder.h"

namespace tilesmith {

// The entry that a load takes for `index`, which may count from the end or be out of range.
Expr NearestEntry(const Expr& index, const Lookup& lookup);

class TransferBuilder {
 public:
  TransferBuilder(TileBuilder& tiles, ir::SizeEstimator& typical)
      : tiles_(tiles), nest_(tiles.nest()), typical_(typical) {}

  // The result lies as it came, which need not be as calls want it.
  OnChip Load(const NestOp& load, ir::Transfer::Reread reread, ir::Block& block);
  // The value is repeated along the axes that it lacks.
  void Store(const NestOp& store, const OnChip& forwards, ir::Block& block);

  // Whether `load` reads nearly the same bytes as `other`, as a window that slides does.
  bool Overlaps(const NestOp& load, const NestOp& other);

 private:
  // One instruction for each index of `loops`, with a run of elements for each index of `rows`.
  struct Plan {
    AxisList loops;
    std::optional<AxisId> rows;
    AxisList run;  // Outermost first.
    Expr run_elements = 1;
    Affine place;  // On chip, with each axis the way that it runs in device memory.
    Expr elements;
    bool has_call_layout = false;
  };

  Plan PlanTransfer(const NestOp& op);
  void FindRun(const NestOp& op, Plan& plan) const;
  Expr ElementsOfRun(const NestOp& op, const AxisList& run) const;
  void ChooseRows(const NestOp& op, Plan& plan);
  void PlaceOnChip(const NestOp& op, Plan& plan);
  OnChip NewTile(const NestOp& op, const Plan& plan);
  OnChip FlipBackwardAxes(const NestOp& op, const Plan& plan, OnChip value) const;
  ir::Address AddressOf(const Affine& address, const Plan& plan,
                        absl::Span<const Expr> within) const;
  void Append(const NestOp& op, const Plan& plan, ir::Transfer transfer, ir::Block& block);

  TileBuilder& tiles_;
  const Nest& nest_;
  ir::SizeEstimator& typical_;
  int index_reads_ = 0;
};

}  // namespace tilesmith
