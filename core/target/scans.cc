// CumSum.
#include <cstddef>
#include <cstdint>
#include <optional>
#include <tuple>
#include <variant>

#include "absl/strings/str_cat.h"
#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/target/call.h"
#include "core/target/gathers.h"
#include "core/target/instructions.h"
#include "core/target/moves.h"
#include "core/target/reductions.h"
#include "core/target/tally.h"

namespace tilesmith {
namespace {

// A scan's box as [lines, length, columns].
struct ScannedBox {
  bool is_along_rows = true;
  ExprList extents = {1, 1, 1};
  ExprList input_strides = {0, 0, 1};
  Expr totals_pitch;
  // In the output: from one place along the axis to the next, and from one line to the next.
  Expr step = 1;
  Expr line;
};

std::optional<ScannedBox> ScannedBoxOf(const Call& call, const View& input) {
  if (call.reduced_axes.size() != 1) return std::nullopt;
  const View& output = call.outputs[0];
  const size_t axis = call.reduced_axes[0];
  const size_t after = call.extents.size() - 1 - axis;
  if (axis > 1 || after > 1) return std::nullopt;
  ScannedBox box;
  box.extents[1] = call.extents[axis];
  box.input_strides[1] = input.strides[axis];
  box.is_along_rows = after == 0 && output.strides[axis].Is(1);
  if (after == 1) box.extents[2] = call.extents.back();
  if ((box.is_along_rows || after == 1) && !input.strides.back().Is(1)) return std::nullopt;
  const int64_t block = ElementsPerBlock(input.dtype);
  if (!box.is_along_rows) box.step = Align(box.extents[2], block);
  box.line = box.is_along_rows ? Align(box.extents[1], block) : box.extents[1] * box.step;
  if (!AreEqual(output.strides[axis], box.step)) return std::nullopt;
  if (axis == 0) return box;
  box.extents[0] = call.extents[0];
  box.input_strides[0] = input.strides[0];
  if (call.outputs.size() > 1) box.totals_pitch = call.outputs[1].strides[0];
  return AreEqual(output.strides[0], box.line) ? std::optional(box) : std::nullopt;
}

// ScanSteps::Move by `steps`. Returns its scratch.
Expr PriceScanMove(const Tally& tally, DType dtype, const ScannedBox& box, int64_t steps) {
  const Expr elements = box.extents[0] * box.line;
  PriceCopyBlocks(tally, dtype, box.extents[0], box.step * steps);
  if (box.is_along_rows && steps < ElementsPerBlock(dtype)) {
    const View moved = {.dtype = dtype, .offset = steps, .strides = {1}};
    const int64_t block = ElementsPerBlock(dtype);
    PriceGatherBox(tally.When(Equal(elements, block)), {block - steps}, moved, moved);
    return PriceGatherBox(tally.When(Less(block, elements)), {elements}, moved, moved);
  }
  tally.When(Less(steps, box.extents[0] * box.extents[1]))
      .Scaled(0.9)
      .AddEach({Instruction::kDataCopy}, dtype, elements);
  return 0;
}

// What WordRounds does beside its two scans.
void PriceCarries(const Tally& tally, const Expr& elements) {
  using enum Instruction;
  using enum DType;
  tally.AddEach({kShiftRight, kShiftLeft, kSub, kShiftRight, kAdd, kGatherMask, kAdd}, kInt32,
                2 * elements);
  tally.AddEach({kShiftRight, kMuls}, kInt32, elements);
  tally.AddCast(kInt32, kFloat32, 1, RepeatsFor(elements, kInt32));
  tally.AddCast(kFloat32, kInt64, 1, RepeatsFor(elements, kInt64));
}

}  // namespace

std::optional<Implementation> ImplementCumSum(const Target& target, const Call& call) {
  const auto* input = std::get_if<View>(call.inputs.data());
  if (input == nullptr || BytesOf(input->dtype) < 4) return std::nullopt;
  const DType dtype = input->dtype;
  CallPrice price;
  const std::optional<Folder> folder = FolderFor(target, FoldKind::kSum, dtype, price);
  const std::optional<ScannedBox> box = ScannedBoxOf(call, *input);
  const bool has_totals = call.outputs.size() > 1;
  if (!folder || !box || (call.accumulate && !has_totals)) return std::nullopt;

  const Tally tally(target, price);
  const auto& [lines, length, columns] =
      std::tie(box->extents[0], box->extents[1], box->extents[2]);
  const Expr elements = lines * box->line;
  const Expr repeats = RepeatsFor(elements, dtype);
  const bool by_words = folder->function.has_value();
  const DType added = by_words ? DType::kInt32 : dtype;
  Expr work;
  PriceCopyBlocks(tally, dtype, box->is_along_rows ? lines : lines * length,
                  box->is_along_rows ? length : columns);
  tally.Add(Instruction::kDuplicate, DType::kInt32, 1, 1);
  const int64_t longest = kMaxTileBytes / (box->is_along_rows ? BytesOf(dtype) : kBlockBytes);
  for (int64_t steps = 1; steps < longest; steps *= 2) {
    const Tally round = tally.When(Less(steps, length)).Times(by_words ? 2 : 1);
    const Expr scratch = PriceScanMove(round, dtype, *box, steps);
    if (steps == 1) work = scratch;
    round.Add(Instruction::kAdd, added, 1, repeats);
  }
  if (by_words) {
    PriceCarries(tally, elements);
    work += elements * BytesOf(dtype);
  }
  if (call.exclusive) {
    PriceScanMove(tally, dtype, *box, 1);
    tally.AddEach({Instruction::kDataCopy}, dtype, elements);
  }
  if (call.accumulate) {
    tally.Add(Instruction::kDuplicate, DType::kInt32, 1, repeats);
    tally.Add(Instruction::kAdd, added, 1, repeats);
    if (by_words) tally.AddEach({Instruction::kShiftRight, Instruction::kAdd}, added, 2 * elements);
    const Tally starts = tally.Times(call.exclusive ? 2 : 1);
    (box->is_along_rows ? PriceBroadcastRows : PriceCopyBlocks)(starts, dtype, lines, columns);
  }
  if (has_totals && box->is_along_rows) {
    const View totals = {.dtype = dtype, .strides = {1}};
    PriceGatherBox(tally, {lines}, totals, totals);
  } else if (has_totals) {
    PriceCopyBlocks(tally, dtype, lines, columns);
  }

  const Verbatim use = {!has_totals       ? "Totals::kUnused"
                        : call.accumulate ? "Totals::kContinued"
                                          : "Totals::kWritten"};
  return Priced(
      absl::StrCat("RunningSums<", BoolArgument(box->is_along_rows).text, ", ",
                   by_words ? "WordFold, WordRounds" : folder->type, ">"),
      {call.outputs[0], *input, box->extents, box->input_strides, BoolArgument(call.exclusive), use,
       call.outputs.back(), box->totals_pitch, ScratchArgument{}},
      kBlockBytes + elements * BytesOf(dtype) + work, price);
}

}  // namespace tilesmith
