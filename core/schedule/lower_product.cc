// If the cube can finish a block by itself, it stores it to the result. Otherwise it stores it to
// the next slot of its ring in workspace, and goes on. The rest of the nest is then an ordinary
// vector nest that loads from that slot, and the two vector cores take the block's *pieces* in
// turn.
#include "core/schedule/lower_product.h"

#include <algorithm>
#include <utility>

#include "core/schedule/block_product.h"
#include "core/schedule/layout.h"
#include "core/schedule/product_blocks.h"
#include "core/schedule/store_modes.h"
#include "core/schedule/tiling.h"

namespace tilesmith {
namespace {

// As in the vendor's kernels, whose timings the price is fitted to.
constexpr int64_t kRingSlots = 4;
// Fixpipe's pitch has 32 bits.
constexpr int64_t kMaxStorePitch = (int64_t{1} << 32) - 1;
constexpr double kTypicalPieceRows = 32;
constexpr double kTypicalBlockColumns = 256;

class ProductLowering {
 public:
  ProductLowering(const Nest& nest, const CubeContext& context)
      : nest_(nest),
        context_(context),
        program_(context.program),
        blocks_(nest, context),
        rows_(blocks_.rows()),
        columns_(blocks_.columns()) {}

  std::optional<MissingCall> Run() {
    context_.space.grids.push_back(blocks_.grid());
    if (const auto modes = StoreModesOf(nest_, context_.chip)) {
      StoreDirectly(*modes);
      return std::nullopt;
    }
    const DType dtype = nest_.product.value().value->type.dtype;
    const TensorId ring = context_.AddWorkspace(
        dtype, program_.cube_cores * kRingSlots * rows_.panel.lines * columns_.panel.lines, "ring");
    FillRing(ring);
    CubeNestWork work = blocks_.Work(dtype, columns_.panel.lines);
    work.vector_nest = program_.stages[nest_.stage].size();
    context_.space.work.push_back(std::move(work));
    return DrainRing(ring);
  }

 private:
  static ir::Block Nothing(const Expr& /*turns*/) { return {}; }

  // Among all the rows of all the rings.
  Expr FirstRowOfSlot(const Expr& cube_core) const {
    return (cube_core * kRingSlots + blocks_.turn() % kRingSlots) * rows_.panel.lines;
  }

  void StoreDirectly(const StoreModes& modes) const {
    const Access& result = modes.store->access;
    const Expr pitch = rows_.axis ? result.address.CoefficientOf(*rows_.axis) : columns_.extent;
    context_.Require(LessEqual(pitch, kMaxStorePitch),
                     "the rows of a product's result are less than 2^32 elements apart");
    BlockProduct product = blocks_.Product();
    product.store = {result.tensor, blocks_.OffsetIn(result.address), pitch, modes.relu};
    ir::Block body;
    AppendBlockProduct(product, context_, body);
    AppendTo(program_.cube_stages[nest_.stage],
             blocks_.Walk(program_.core, std::move(body), Nothing));

    CubeNestWork work = blocks_.Work(modes.store->dtype, pitch);
    Expr elements = 1;
    for (const AxisId axis : nest_.order) elements *= nest_.axes[axis].extent;
    work.gm_bytes += elements * BytesOf(modes.store->dtype);
    context_.space.work.push_back(std::move(work));
  }

  // Only the store waits for its slot, so the block's loads and multiplies go ahead.
  void FillRing(TensorId ring) const {
    const ir::Statement wait = {ir::WaitCoreFlag{ir::CoreFlag::kSlotFree}};
    const Expr& pitch = columns_.panel.lines;
    BlockProduct product = blocks_.Product();
    product.store = {ring, FirstRowOfSlot(program_.core) * pitch, pitch};
    ir::Block body;
    AppendBlockProduct(product, context_, body);
    body.insert(body.end() - 1,
                {ir::Branch{.condition = LessEqual(kRingSlots, blocks_.turn()), .body = {wait}}});
    body.push_back({ir::SetCoreFlag{ir::CoreFlag::kBlockStored, ir::Pipe::kFix}});
    const auto wait_for_last_slots = [&](const Expr& turns) {
      return ir::Block{{ir::Loop{
          .index = context_.Symbol("slot"), .end = Min(turns, kRingSlots), .body = {wait}}}};
    };
    AppendTo(program_.cube_stages[nest_.stage],
             blocks_.Walk(program_.core, std::move(body), wait_for_last_slots));
  }

  // The nest with a load in the place of its sums, over the rows and columns of one block.
  Nest Epilogue(TensorId ring) const {
    Nest epilogue = nest_;
    epilogue.product.reset();
    epilogue.order = nest_.Ordered(nest_.LoopAxes() & ~SetOf(blocks_.batch_axes()));
    for (NestOp& op : epilogue.ops) op.axes &= epilogue.LoopAxes();
    NestOp& sums = epilogue.ops[SumsOf(nest_, context_.chip).op];
    sums.action = Action::kLoad;
    sums.inputs.clear();
    sums.access = {.tensor = ring,
                   .address = Affine::Of(columns_.axis.value()),
                   .part_stride = columns_.panel.lines,
                   .in_ring = true};
    if (rows_.axis) sums.access.address.terms.emplace_back(*rows_.axis, columns_.panel.lines);
    DropDeadOps(epilogue);
    FindMemoryOrders(epilogue);
    return epilogue;
  }

  std::optional<MissingCall> DrainRing(TensorId ring) const {
    const Expr& width = columns_.panel.lines;
    const Expr half =
        CeilDiv(Min(rows_.panel.lines, Max(rows_.extent, 1)), ir::kVectorCoresPerCube);
    const Expr height =
        context_.Named("piece_rows", Min(Max(context_.tile_budget / width, 1), half));
    context_.typical.Assume(height, kTypicalPieceRows);
    context_.typical.Assume(width, kTypicalBlockColumns);

    const Nest epilogue = Epilogue(ring);
    NestTiling tiling{.axes = std::vector<ir::TiledAxis>(nest_.axes.size()),
                      .row_multiple = RowMultipleOf(epilogue)};
    ir::Loop pieces{
        .kind = ir::Loop::Kind::kDistributed,
        .index = context_.Symbol("piece"),
        .end = ShareOf(CeilDiv(rows_.size, height), context_.lane(), ir::kVectorCoresPerCube),
        .axes = blocks_.batch(),
        .turns_on_core = blocks_.turns() *
                         CeilDiv(CeilDiv(blocks_.priced_rows(), height), ir::kVectorCoresPerCube)};
    for (size_t place = 0; place < pieces.axes.size(); ++place)
      tiling.axes[blocks_.batch_axes()[place]] = pieces.axes[place];
    const Expr top = context_.Define(
        "piece_top", (pieces.index * ir::kVectorCoresPerCube + context_.lane()) * height,
        pieces.body);
    context_.Define("part", FirstRowOfSlot(context_.group()) + top, pieces.body);
    if (rows_.axis) {
      const Expr start = context_.Define("piece_start", rows_.start + top, pieces.body);
      const Expr size = context_.Define("piece_size", Min(height, rows_.size - top), pieces.body);
      pieces.axes.push_back({rows_.extent, height, CeilDiv(rows_.extent, height), start, size});
      tiling.axes[*rows_.axis] = pieces.axes.back();
    }
    pieces.axes.push_back({.extent = columns_.extent,
                           .tile = Min(width, Max(columns_.extent, 1)),
                           .tiles = columns_.blocks,
                           .start = columns_.start,
                           .size = columns_.size,
                           .restarts = columns_.patch_offset()});
    tiling.axes[columns_.axis.value()] = pieces.axes.back();

    if (auto missing = LowerTile(epilogue, tiling, context_.chip, context_.label_of,
                                 context_.typical, program_, pieces.body)) {
      return missing;
    }
    ir::Block body = {{ir::WaitCoreFlag{ir::CoreFlag::kBlockStored}},
                      {std::move(pieces)},
                      {ir::SetCoreFlag{ir::CoreFlag::kSlotFree, ir::Pipe::kMte2}}};
    AppendTo(program_.stages[nest_.stage],
             blocks_.Walk(context_.group(), std::move(body), Nothing));
    return std::nullopt;
  }

  const Nest& nest_;
  const CubeContext& context_;
  ir::Program& program_;
  ProductBlocks blocks_;
  const ProductSide& rows_;
  const ProductSide& columns_;
};

}  // namespace

std::optional<MissingCall> LowerProduct(const Nest& nest, const CubeContext& context) {
  return ProductLowering(nest, context).Run();
}

}  // namespace tilesmith
