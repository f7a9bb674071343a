// A move's strides suggest one way of moving whole blocks, which needs the box to be aligned. If
// that is known, the call is to that function; if it is known not to be, to GatherBox, which takes
// anything; and otherwise to a function that tests it at run time.
#include "core/target/moves.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "core/expr/simplify.h"
#include "core/target/gathers.h"
#include "core/target/instructions.h"
#include "core/target/strides.h"

namespace tilesmith {
namespace {

struct Move {
  size_t last() const { return extents.size() - 1; }
  int64_t bytes() const { return BytesOf(dst.dtype); }
  int64_t block() const { return ElementsPerBlock(dst.dtype); }
  // Whether the destination's last two axes are one run.
  bool IsPacked() const { return last() > 0 && AreEqual(dst.strides[last() - 1], extents.back()); }
  // The size of the box without its last `axes`.
  Expr Leading(size_t axes) const {
    return Product(absl::MakeConstSpan(extents).first(extents.size() - axes));
  }

  void InsertUnitAxis(size_t place, int64_t dst_stride, int64_t src_stride) {
    extents.insert(extents.begin() + place, 1);
    dst.strides.insert(dst.strides.begin() + place, dst_stride);
    src.strides.insert(src.strides.begin() + place, src_stride);
  }

  ExprList extents;
  View dst;
  View src;
};

// Whether a view's strides along all but its last `skipped` axes and `except` are whole blocks.
Expr StepsByBlocks(const View& view, size_t skipped, std::optional<size_t> except = std::nullopt) {
  Expr holds = 1;
  for (size_t axis = 0; axis + skipped < view.strides.size(); ++axis) {
    if (axis != except)
      holds = Both(holds, IsMultipleOf(view.strides[axis], ElementsPerBlock(view.dtype)));
  }
  return holds;
}

Expr LiesOnBlocks(const View& view, size_t skipped, std::optional<size_t> except = std::nullopt) {
  return Both(IsMultipleOf(view.offset, ElementsPerBlock(view.dtype)),
              StepsByBlocks(view, skipped, except));
}

// A way to move whole blocks, with the box in the shape that its device function takes.
struct BlockMove {
  enum class Kind : uint8_t { kCopy, kBroadcast, kPack, kTranspose };

  Kind kind;
  Move move;
  Expr fits;
  size_t source_row_axis = 0;  // Of a transpose.
};

// From this many lanes on, a row is worth an instruction of its own.
constexpr int64_t kLongRow = 128;

BlockMove AsCopy(const Move& move) {
  Expr fits = Both(LiesOnBlocks(move.dst, 1), LiesOnBlocks(move.src, 1));
  const auto leading = absl::MakeConstSpan(move.src.strides).first(move.last());
  if (!leading.empty() && std::ranges::all_of(leading, RunsBackwards))
    fits = Both(fits, LessEqual(kLongRow / 2, move.extents.back()));
  return {BlockMove::Kind::kCopy, move, fits};
}

BlockMove AsBroadcast(Move move) {
  if (move.last() == 0) move.InsertUnitAxis(0, 0, 1);
  const bool are_adjacent = move.src.strides[move.last() - 1].Is(1) && move.bytes() > 1;
  return {BlockMove::Kind::kBroadcast, move,
          are_adjacent ? Both(LiesOnBlocks(move.dst, 1), LiesOnBlocks(move.src, 2)) : 0};
}

BlockMove AsPack(Move move) {
  // GatherMask takes a repeat for a row however short, so Gather is faster for many short ones.
  Expr fits = 1;
  if (move.IsPacked()) {
    fits = Either(LessEqual(8, move.extents.back()), LessEqual(move.Leading(1), 256));
  } else {
    if (move.last() > 0) fits = LessEqual(kLongRow, move.extents.back());
    move.InsertUnitAxis(move.last(), 0, 0);
  }
  const Expr first = move.src.offset % move.block();
  const Expr known_first = Simplify(first);
  fits = Both(fits, Less(known_first.constant() ? known_first : first, move.src.strides.back()));
  fits = Both(fits, Both(LiesOnBlocks(move.dst, 2), StepsByBlocks(move.src, 1)));
  return {BlockMove::Kind::kPack, move,
          Both(fits, RunsForwards(move.src.strides[move.last() - 1]))};
}

std::optional<BlockMove> SuggestedBlockMove(const Target& target, Move move) {
  const Expr step = move.src.strides.back();
  const bool can_pack = move.bytes() > 1 && target.instructions->gather_mask_counts_each_repeat;
  if (step.Is(0)) return AsBroadcast(move);
  if (step.Is(1)) {
    const BlockMove copy = AsCopy(move);
    return can_pack && move.IsPacked() && !copy.fits.Is(1) ? AsPack(move) : copy;
  }
  if (RunsBackwards(step)) return std::nullopt;
  const size_t row_axis = std::ranges::find(move.src.strides, Expr(1)) - move.src.strides.begin();
  if (row_axis < move.last() && move.bytes() <= 4) {
    const Expr fits = Both(Both(LiesOnBlocks(move.dst, 1), LiesOnBlocks(move.src, 0, row_axis)),
                           RunsForwards(step));
    if (!fits.Is(0)) return BlockMove{BlockMove::Kind::kTranspose, move, fits, row_axis};
  }
  if (!can_pack) return std::nullopt;
  if ((step.Is(2) || step.Is(4)) && move.bytes() <= 4) return AsPack(move);
  // A column is rows of one element. With that further axis, it must start on a block.
  if (!Both(IsMultipleOf(step, move.block()), IsMultipleOf(move.dst.offset, move.block())).Is(1))
    return std::nullopt;
  move.InsertUnitAxis(move.extents.size(), 1, 1);
  return AsPack(move);
}

void PriceCopy(const Tally& tally, const Move& move) {
  // The repeats take the longest axis.
  std::optional<Expr> issues;
  for (size_t axis = 0; axis < move.last(); ++axis) {
    if (RunsBackwards(move.src.strides[axis])) continue;
    ExprList loops(move.extents.begin(), move.extents.end() - 1);
    loops[axis] = CeilDiv(loops[axis], kMaxRepeats);
    issues = issues ? Min(*issues, Product(loops)) : Product(loops);
  }
  tally.Add(Instruction::kCopy, DType::kUint16, issues.value_or(move.Leading(1)),
            move.Leading(1) * RepeatsFor(move.extents.back(), move.dst.dtype));
}

// Returns its scratch.
Expr PriceTranspose(const Tally& tally, const Move& move, size_t row_axis) {
  const int64_t width = move.bytes() == 4 ? 8 : 16;
  const int64_t step = move.bytes() == 1 ? 32 : 16;
  const Expr& rows = move.extents[row_axis];
  const Expr& length = move.extents.back();
  ExprList others(move.extents.begin(), move.extents.end() - 1);
  others[row_axis] = 1;
  const Expr strips = Product(others) * CeilDiv(rows, width);
  const auto add = [&](const Tally& part, const Expr& issues, const Expr& repeats) {
    part.Add(Instruction::kTransDataTo5HD, LaneTypeOf(move.dst.dtype), issues, repeats);
  };
  // A strip takes one instruction for each half of its whole steps, and more for the rest.
  add(tally, 0, strips * CeilDiv(length, 16));
  add(tally.When(LessEqual(step, length)).Times(step / 16), strips, 0);
  add(tally.When(Not(IsMultipleOf(length, step))), strips, 0);
  if (step == 32) add(tally.When(Less(16, length % step)), strips, 0);
  // The last strip, if it is narrow, is cut every eight steps.
  add(tally.When(Both(Not(IsMultipleOf(rows, width)), Less(9 * step, length))).Scaled(0.8 / 128),
      Product(others) * length, 0);
  const Expr is_whole = Both(IsMultipleOf(rows, width), IsMultipleOf(length, 16));
  return is_whole.Is(1) ? 0 : 512 * Min(CeilDiv(length, step), 8);
}

// Returns the function's name and its scratch, if it takes any.
std::pair<std::string, std::optional<Expr>> PriceBlockMove(const Tally& tally,
                                                           const BlockMove& block_move) {
  const Move& move = block_move.move;
  const DType dtype = move.dst.dtype;
  switch (block_move.kind) {
    case BlockMove::Kind::kCopy:
      PriceCopy(tally, move);
      return {"CopyBlocks", std::nullopt};
    case BlockMove::Kind::kBroadcast: {
      const Expr& rows = move.extents[move.last() - 1];
      PriceBroadcastRows(tally.Times(move.Leading(2)), dtype, rows, move.extents.back());
      return {"BroadcastRows", ScratchOfBroadcastRows(dtype, rows)};
    }
    case BlockMove::Kind::kPack:
      tally.Add(Instruction::kGatherMask, LaneTypeOf(dtype), move.Leading(2),
                move.Leading(1) * RepeatsFor(move.extents.back() * move.src.strides.back(), dtype));
      return {"PackRows", std::nullopt};
    case BlockMove::Kind::kTranspose:
      break;
  }
  return {"TransposeBlocks", PriceTranspose(tally, move, block_move.source_row_axis)};
}

std::vector<Argument> ArgumentsOf(const Move& move) {
  return {View{.tile = move.dst.tile, .dtype = move.dst.dtype},
          move.dst.offset,
          View{.tile = move.src.tile, .dtype = move.src.dtype},
          move.src.offset,
          move.extents,
          move.dst.strides,
          move.src.strides};
}

// Gives the destination a last stride of 1, and a last extent of 1 the source stride that suits it.
void Normalize(Move& move) {
  if (move.extents.size() > 1 && move.extents.back().Is(1) && move.IsPacked()) {
    for (ExprList* list : {&move.extents, &move.dst.strides, &move.src.strides}) list->pop_back();
  }
  if (move.extents.empty() || (!move.dst.strides.back().Is(1) && !move.extents.back().Is(1)))
    move.InsertUnitAxis(move.extents.size(), 1, 1);
  if (move.extents.back().Is(1)) {
    move.dst.strides.back() = 1;
    move.src.strides.back() = move.last() > 0 && move.src.strides[move.last() - 1].Is(1) ? 0 : 1;
  }
}

// The same move with each two neighbours as one element. Gather's time goes by the lane.
std::optional<Move> Widened(Move move) {
  if (move.bytes() > 2 || !move.src.strides.back().Is(1)) return std::nullopt;
  std::vector<Expr*> halved = {&move.extents.back()};
  for (View* view : {&move.dst, &move.src}) {
    view->dtype = BytesOf(view->dtype) == 1 ? DType::kUint16 : DType::kUint32;
    halved.push_back(&view->offset);
    for (size_t axis = 0; axis < move.last(); ++axis) halved.push_back(&view->strides[axis]);
  }
  for (Expr* count : halved) {
    if (!IsMultipleOf(*count, 2).Is(1)) return std::nullopt;
    *count = *count / 2;
  }
  return move;
}

std::optional<Implementation> ImplementBlockMove(const Target& target,
                                                 const BlockMove& block_move) {
  const Move& move = block_move.move;
  CallPrice price;
  const Tally tally(target, price);
  auto [function, scratch] = PriceBlockMove(tally.When(block_move.fits), block_move);
  std::vector<Argument> arguments = ArgumentsOf(move);
  if (!block_move.fits.Is(1)) {
    function += "OrGather";
    arguments.insert(arguments.begin(), block_move.fits);
    scratch = Max(scratch.value_or(0), PriceGatherBox(tally.When(Not(block_move.fits)),
                                                      move.extents, move.dst, move.src));
  }
  if (block_move.kind == BlockMove::Kind::kTranspose)
    absl::StrAppend(&function, "<", block_move.source_row_axis, ">");
  if (scratch) arguments.emplace_back(ScratchArgument{});
  return Priced(function, arguments, scratch.value_or(0), price);
}

std::optional<Implementation> ImplementBox(const Target& target, Move move) {
  Normalize(move);
  CallPrice price;
  const Tally tally(target, price);
  if (const auto block_move = SuggestedBlockMove(target, move);
      block_move && !block_move->fits.Is(0)) {
    if (block_move->kind == BlockMove::Kind::kCopy && block_move->fits.Is(1) && move.last() == 0) {
      const Expr& count = move.extents[0];
      tally.AddEach({Instruction::kDataCopy}, DType::kUint8, count * move.bytes());
      return Priced("DataCopy", {move.dst, move.src, Align(count, move.block())}, 0, price);
    }
    if (auto implementation = ImplementBlockMove(target, *block_move)) return implementation;
  }
  if (const auto wider = Widened(move)) return ImplementBox(target, *wider);
  const Expr scratch = PriceGatherBox(tally, move.extents, move.dst, move.src);
  std::vector<Argument> arguments = ArgumentsOf(move);
  arguments.emplace_back(ScratchArgument{});
  return Priced("GatherBox", arguments, scratch, price);
}

}  // namespace

std::optional<Implementation> ImplementDuplicate(const Target& target, const Call& call) {
  const View& output = call.outputs[0];
  const auto* given = std::get_if<Literal>(call.inputs.data());
  if (given == nullptr) return std::nullopt;
  Literal value = {output.dtype, given->value};
  std::string function =
      BytesOf(output.dtype) == 2 || BytesOf(output.dtype) == 4 ? "Duplicate" : "FillWith";
  if (output.dtype == DType::kBfloat16) {
    function = "FillWithBfloat16";
    value.dtype = DType::kFloat32;
  }
  if (output.dtype == DType::kFloat64) return std::nullopt;
  const Expr count = Product(call.extents);
  CallPrice price;
  PriceFillWith(Tally(target, price), output.dtype, count);
  return Priced(function, {output, value, count}, 0, price);
}

std::optional<Implementation> ImplementMove(const Target& target, const Call& call) {
  const auto* input = std::get_if<View>(call.inputs.data());
  if (input == nullptr || input->dtype == DType::kFloat64) return std::nullopt;
  return ImplementBox(target, {call.extents, call.outputs[0], *input});
}

void PriceCopyBlocks(const Tally& tally, DType dtype, const Expr& rows, const Expr& columns) {
  tally.Add(Instruction::kCopy, DType::kUint16, CeilDiv(rows, kMaxRepeats),
            rows * RepeatsFor(columns, dtype));
}

void PriceBroadcastRows(const Tally& tally, DType dtype, const Expr& rows, const Expr& columns) {
  const int64_t lanes = BytesOf(dtype) == 8 ? 2 : 1;
  const Expr chunks = CeilDiv(rows, 128 / lanes);
  tally.Add(Instruction::kBrcb, LaneTypeOf(dtype), chunks, CeilDiv(rows, 8 / lanes));
  if (lanes == 2) tally.Add(Instruction::kCopy, DType::kUint32, chunks, rows);
  tally.Add(Instruction::kCopy, DType::kUint16, chunks, rows * RepeatsFor(columns, dtype));
}

Expr ScratchOfBroadcastRows(DType dtype, const Expr& rows) {
  return Min(Align(rows * (BytesOf(dtype) == 8 ? 2 : 1), 8), 128) * kBlockBytes;
}

void PriceFillWith(const Tally& tally, DType dtype, const Expr& count) {
  if (BytesOf(dtype) < 8) {
    tally.Add(Instruction::kDuplicate, LaneTypeOf(dtype), 1, RepeatsFor(count, dtype));
    return;
  }
  tally.Add(Instruction::kDuplicate, DType::kUint32, 2, 2);
  PriceCopyBlocks(tally.When(Less(4, count)), dtype, 1, count);
}

}  // namespace tilesmith
