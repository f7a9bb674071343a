// The online softmax. For each row a vector core keeps the greatest score so far, the sum of the
// weights exp(score - greatest), and the sum of the values by those weights. When the greatest
// score rises, the two sums shrink to match. The two vector cores take a block's *pieces* in turn.
#include "core/schedule/softmax.h"

#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/schedule/piece_calls.h"
#include "core/target/cube.h"

namespace tilesmith {
namespace {

constexpr double kInfiniteScore = std::numeric_limits<double>::infinity();
// Starting from a finite score, a row whose keys are all hidden so far has weights of 0, not NaN.
constexpr double kLowestScore = std::numeric_limits<float>::lowest();
constexpr double kLeastSum = std::numeric_limits<float>::min();
constexpr int64_t kFloatsPerBlock = 8;
constexpr double kTypicalPieceQueries = 16;
constexpr double kTypicalPieceMembers = 2;
constexpr double kTypicalStretch = 512;

class OnlineSoftmax {
 public:
  explicit OnlineSoftmax(const AttentionBlocks& blocks)
      : blocks_(blocks),
        context_(blocks.context),
        mask_(blocks.value.inputs.size() > 3 ? &blocks.Operand(3) : nullptr),
        piece_(context_.Symbol("piece")),
        room_(RowsOfPiece()),
        queries_(CutIntoPieces(blocks.queries, "query", room_)),
        members_(CutIntoPieces(blocks.members, "member", Max(room_ / blocks.queries.tile, 1))),
        pieces_(context_.Named("pieces", CeilDiv(CeilDiv(blocks.members.tile, members_.tile) *
                                                     CeilDiv(blocks.queries.tile, queries_.tile),
                                                 ir::kVectorCoresPerCube))),
        by_key_(NestAlong(kKeyAxis), TilingFor(blocks.Operand(0).dtype, mask_), context_),
        by_width_(NestAlong(kWidthAxis), TilingFor(blocks.value.type.dtype, nullptr), context_) {
    context_.typical.Assume(queries_.tile, kTypicalPieceQueries);
    context_.typical.Assume(members_.tile, kTypicalPieceMembers);
    context_.typical.Assume(blocks.keys.tile, kTypicalStretch);
    const Expr rows = members_.tile * queries_.tile;
    row_slot_ = Align(rows, kFloatsPerBlock);
    value_slot_ = rows * blocks.padded_width;
    greatest_ = AddState(pieces_ * row_slot_, "greatest score");
    weight_sums_ = AddState(pieces_ * row_slot_, "sum of weights");
    shrinkage_ = AddState(pieces_ * row_slot_ * AttentionBlocks::kSlots, "shrinkage");
    value_sums_ = AddState(pieces_ * value_slot_, "sum of values");
  }

  std::optional<MissingCall> Run(ir::Block& stage) {
    using ir::CoreFlag;
    AttentionPhases phases;
    phases.start = {Start()};
    phases.scores = {{ir::WaitCoreFlag{CoreFlag::kScoresStored}},
                     Weigh(),
                     {ir::SetCoreFlag{CoreFlag::kWeightsStored, ir::Pipe::kMte3}}};
    phases.values = {{ir::WaitCoreFlag{CoreFlag::kValuesStored}}, Accumulate()};
    phases.finish = {Finish()};
    for (const PieceCalls* calls : {&by_key_, &by_width_}) {
      if (const auto& call = calls->missing_call()) return MissingCall{*call, &blocks_.value};
    }
    stage.push_back(blocks_.Walk(context_.group(), std::move(phases)));
    return std::nullopt;
  }

 private:
  Expr RowsOfPiece() const {
    const Expr half = CeilDiv(blocks_.members.tile * blocks_.queries.tile, ir::kVectorCoresPerCube);
    return Min(Max(context_.tile_budget / Max(blocks_.keys.tile, blocks_.padded_width), 1), half);
  }

  ir::TiledAxis CutIntoPieces(const ir::TiledAxis& axis, const char* name, const Expr& most) const {
    const Expr tile =
        axis.tile.Is(1) ? 1 : context_.Named(absl::StrCat(name, "_piece"), Min(most, axis.tile));
    return {axis.extent, tile, CeilDiv(axis.extent, tile),
            context_.Symbol(absl::StrCat(name, "_start")),
            axis.extent.Is(1) ? 1 : context_.Symbol(absl::StrCat(name, "_size"))};
  }

  Nest NestAlong(AxisId innermost) const {
    Nest nest{.axes = blocks_.nest.axes};
    nest.axes[kWidthAxis].whole = true;
    for (const AxisId axis : {kMemberAxis, kQueryAxis}) {
      if (!blocks_.ExtentOf(axis).Is(1)) nest.order.push_back(axis);
    }
    nest.order.push_back(innermost);
    return nest;
  }

  NestTiling TilingFor(DType stored, const NestOp* mask) const {
    const Expr& width = blocks_.ExtentOf(kWidthAxis);
    const DType narrowest = mask != nullptr && mask->dtype == DType::kBool ? mask->dtype : stored;
    return {.axes = {blocks_.batch,
                     blocks_.head,
                     members_,
                     queries_,
                     {},
                     blocks_.keys,
                     {.extent = width, .tile = Max(width, 1), .tiles = 1, .size = width},
                     blocks_.part},
            .row_multiple = kBlockBytes / BytesOf(narrowest)};
  }

  TileId AddState(const Expr& elements, const char* label) const {
    return context_.program.AddTile({.dtype = DType::kFloat32,
                                     .elements = elements,
                                     .payload = elements,
                                     .label = label,
                                     .is_used_in_parts = true});
  }

  OnChip RowsOf(TileId state, const Expr& slot = 0) {
    return by_key_.PartOf(state, (slot * pieces_ + piece_) * row_slot_, by_key_.row_axes());
  }
  OnChip ValueSums() {
    return by_width_.PartOf(value_sums_, piece_ * value_slot_, by_width_.all_axes());
  }

  // The loop over this core's pieces, which runs once for each block or for each stretch. Its axes
  // are those that it is priced by.
  ir::Loop Pieces(bool for_each_stretch) const {
    const Expr across = CeilDiv(blocks_.queries.size, queries_.tile);
    ir::Loop loop{.kind = ir::Loop::Kind::kDistributed,
                  .index = piece_,
                  .end = ShareOf(CeilDiv(blocks_.members.size, members_.tile) * across,
                                 context_.lane(), ir::kVectorCoresPerCube),
                  .axes = {blocks_.batch, blocks_.head, blocks_.part, members_, queries_},
                  .turns_on_core = blocks_.turns * pieces_};
    const Expr number = piece_ * ir::kVectorCoresPerCube + context_.lane();
    const auto define = [&](const ir::TiledAxis& own, const ir::TiledAxis& block, const char* name,
                            const Expr& place) {
      Expr skipped = context_.Define(name, place * own.tile, loop.body);
      loop.body.push_back({ir::Let{own.start, block.start + skipped}});
      if (!own.size.Is(1))
        loop.body.push_back({ir::Let{own.size, Min(own.tile, block.size - skipped)}});
      return skipped;
    };
    const Expr member = define(members_, blocks_.members, "members_before", number / across);
    const Expr query = define(queries_, blocks_.queries, "queries_before", number % across);
    if (!for_each_stretch) return loop;
    const Expr& stretches = blocks_.mean_stretches;
    const Expr mean_stretch = Align(CeilDiv(blocks_.mean_keys, stretches), kFractalRows);
    loop.axes.push_back({blocks_.mean_keys, mean_stretch, stretches, blocks_.keys.start,
                         blocks_.keys.size, /*on_ladder=*/true});
    loop.turns_on_core = *loop.turns_on_core * stretches;
    context_.Define(
        "part", blocks_.FirstRowOfSlot(context_.group()) + member * blocks_.queries.tile + query,
        loop.body);
    return loop;
  }

  // The piece in hand. A block stacks its members only if it has all of their queries.
  Access InRing(TensorId ring, AxisId innermost, const Expr& pitch) const {
    return {.tensor = ring,
            .address = {.terms = {{kMemberAxis, blocks_.queries.tile * pitch},
                                  {kQueryAxis, pitch},
                                  {innermost, 1}}},
            .part_stride = pitch,
            .in_ring = true};
  }

  ir::Statement Start() {
    ir::Loop loop = Pieces(false);
    by_width_.Into(loop.body);
    by_width_.Fill(RowsOf(greatest_), kLowestScore);
    by_width_.Fill(RowsOf(weight_sums_), 0);
    by_width_.Fill(ValueSums(), 0);
    return {std::move(loop)};
  }

  OpInput Scale() {
    const Expr& depth = blocks_.nest.product.value().depth;
    if (blocks_.value.scale) return Float32(static_cast<float>(*blocks_.value.scale));
    if (const auto known = Max(depth, 1).constant())
      return Float32(static_cast<float>(1 / std::sqrt(static_cast<double>(*known))));
    const OnChip root = by_key_.Apply(Op::kSqrt, {Literal{DType::kFloat32, {.integer = depth}}});
    return by_key_.Apply(Op::kDiv, {Float32(1), root});
  }

  // Only a stretch that reaches the diagonal has keys to hide. Each score meets a bound of +inf or
  // -inf.
  void HideLaterKeys(const OnChip& scores, ir::Block& block) {
    const ir::TiledAxis& keys = blocks_.keys;
    ir::Branch diagonal{.condition = Less(queries_.start + 1, keys.start + keys.size),
                        .one_in = blocks_.mean_stretches};
    by_key_.Into(diagonal.body);
    const OpInput query =
        queries_.size.Is(1) ? OpInput(Float32(0.5))
                            : by_key_.Apply(Op::kAdd, {by_key_.Count(kQueryAxis, 0), Float32(0.5)});
    const OnChip key = by_key_.Count(kKeyAxis, keys.start - queries_.start);
    const OnChip lead = by_key_.Apply(Op::kSub, {key, query});
    by_key_.Apply(Op::kMin, {scores, by_key_.Apply(Op::kMul, {lead, Float32(-kInfiniteScore)})},
                  scores);
    block.push_back({std::move(diagonal)});
    by_key_.Into(block);
  }

  ir::Statement Weigh() {
    ir::Loop loop = Pieces(true);
    PieceCalls& calls = by_key_;
    calls.Into(loop.body);
    const Expr& pitch = blocks_.keys.tile;
    OnChip scores = calls.Load(DType::kFloat32, InRing(blocks_.scores, kKeyAxis, pitch));
    scores = calls.Apply(Op::kMul, {scores, Scale()});
    if (mask_ != nullptr) {
      const OnChip mask = calls.Load(mask_->dtype, mask_->access);
      scores = mask.dtype == DType::kBool
                   ? calls.Apply(Op::kWhere, {mask, scores, Float32(-kInfiniteScore)})
                   : calls.Apply(Op::kAdd, {scores, calls.Cast(mask, DType::kFloat32)});
    }
    if (blocks_.value.is_causal) HideLaterKeys(scores, loop.body);

    const OnChip before = RowsOf(greatest_);
    const OnChip greatest = calls.Apply(Op::kMax, {before, calls.Reduce(Op::kReduceMax, scores)});
    const OnChip shrinkage = calls.Apply(Op::kExp, {calls.Apply(Op::kSub, {before, greatest})},
                                         RowsOf(shrinkage_, blocks_.slot));
    calls.Apply(Op::kMul, {greatest, Float32(1)}, before);
    const OnChip weights = calls.Apply(Op::kExp, {calls.Apply(Op::kSub, {scores, greatest})});
    const OnChip sum = RowsOf(weight_sums_);
    const OnChip added = calls.Reduce(Op::kReduceSum, weights);
    calls.Apply(Op::kAdd, {calls.Apply(Op::kMul, {sum, shrinkage}), added}, sum);
    calls.Store(InRing(blocks_.weights, kKeyAxis, pitch),
                calls.Cast(weights, blocks_.Operand(0).dtype));
    return {std::move(loop)};
  }

  ir::Statement Accumulate() {
    ir::Loop loop = Pieces(true);
    by_width_.Into(loop.body);
    const OnChip added =
        by_width_.Load(DType::kFloat32, InRing(blocks_.sums, kWidthAxis, blocks_.padded_width));
    const OnChip sum = ValueSums();
    const OnChip shrunk = by_width_.Apply(Op::kMul, {sum, RowsOf(shrinkage_, blocks_.slot)});
    by_width_.Apply(Op::kAdd, {shrunk, added}, sum);
    return {std::move(loop)};
  }

  ir::Statement Finish() {
    ir::Loop loop = Pieces(false);
    PieceCalls& calls = by_width_;
    calls.Into(loop.body);
    Access result = blocks_.nest.ops.back().access;
    if (!blocks_.value.is_partial) {
      const OnChip sum = calls.Apply(Op::kMax, {RowsOf(weight_sums_), Float32(kLeastSum)});
      const OnChip mean = calls.Apply(Op::kDiv, {ValueSums(), sum});
      calls.Store(std::move(result), calls.Cast(mean, blocks_.value.type.dtype));
      return {std::move(loop)};
    }
    // A store takes a tile of its own.
    for (const OnChip& plane : {ValueSums(), RowsOf(greatest_), RowsOf(weight_sums_)}) {
      calls.Store(result, calls.Apply(Op::kMul, {plane, Float32(1)}));
      result.address.offset += blocks_.nest.product.value().plane_stride;
    }
    return {std::move(loop)};
  }

  const AttentionBlocks& blocks_;
  const CubeContext& context_;
  const NestOp* mask_;
  Expr piece_;  // Among this core's.
  Expr room_;   // The most rows of a piece.
  ir::TiledAxis queries_;
  ir::TiledAxis members_;
  Expr pieces_;  // The most that one core has of a block.
  PieceCalls by_key_;
  PieceCalls by_width_;
  // Each of these tiles has a slot for each piece.
  Expr row_slot_;
  Expr value_slot_;
  TileId greatest_ = 0;
  TileId weight_sums_ = 0;
  TileId shrinkage_ = 0;
  TileId value_sums_ = 0;
};

}  // namespace

std::optional<MissingCall> AppendSoftmax(const AttentionBlocks& blocks, ir::Block& stage) {
  return OnlineSoftmax(blocks).Run(stage);
}

}  // namespace tilesmith
