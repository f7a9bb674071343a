// ArgMax and TopK.
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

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

struct Ranked {
  const View* values = nullptr;
  ReducedBox box;
  // Only if the elements come with indices.
  const View* indices = nullptr;
  Expr index_pitch;
};

std::optional<Ranked> RankedInputs(const Call& call) {
  const auto* values = std::get_if<View>(call.inputs.data());
  if (values == nullptr || (values->dtype != DType::kFloat32 && values->dtype != DType::kInt32 &&
                            values->dtype != DType::kInt64))
    return std::nullopt;
  const std::optional<ReducedBox> box = ReducedBoxOf(call, *values);
  if (!box || !box->layers.Is(1)) return std::nullopt;
  if (call.inputs.size() == 1) return Ranked{values, *box};
  const auto* indices = std::get_if<View>(&call.inputs[1]);
  const auto index_box = indices != nullptr ? ReducedBoxOf(call, *indices) : std::nullopt;
  if (!index_box || index_box->is_along_rows != box->is_along_rows) return std::nullopt;
  return Ranked{values, *box, indices, index_box->pitch};
}

void AppendIndexSource(const Call& call, const Ranked& ranked, std::vector<Argument>& arguments) {
  if (ranked.indices == nullptr) {
    arguments.emplace_back(call.index_base);
  } else {
    arguments.insert(arguments.end(), {*ranked.indices, ranked.index_pitch});
  }
  arguments.emplace_back(ScratchArgument{});
}

void PriceWidenIndices(const Tally& tally, const Expr& count) {
  tally.AddEach({Instruction::kAdds}, DType::kInt32, count);
  tally.AddCast(DType::kInt32, DType::kInt64, 1, RepeatsFor(count, DType::kInt64));
}

void PriceMarkBest(const Tally& tally, DType dtype, const Expr& lanes) {
  using enum Instruction;
  if (dtype == DType::kInt64) {
    tally.Add(kSub, DType::kInt32, 1, RepeatsFor(lanes, dtype));
    tally.AddCast(dtype, DType::kFloat32, 1, RepeatsFor(lanes, dtype));
    tally.AddEach({kCompareScalar}, DType::kFloat32, lanes);
  } else if (dtype == DType::kInt32) {
    tally.AddEach({kCompare}, dtype, lanes);
  } else {
    tally.AddEach({kCompare, kCompare}, dtype, lanes);
    tally.AddEach({kNot, kOr}, DType::kUint16, 1);
  }
}

// Returns its scratch.
Expr PriceSpread(const Tally& tally, DType dtype, const ReducedBox& box) {
  (box.is_along_rows ? PriceBroadcastRows : PriceCopyBlocks)(tally, dtype, box.rows, box.columns);
  return box.is_along_rows ? ScratchOfBroadcastRows(dtype, box.rows) : 0;
}

// Returns the most scratch that the functions it calls need.
Expr PriceFindArgMax(const Tally& tally, const Folder& folder, const Folder& least,
                     const ReducedBox& box) {
  const DType dtype = folder.dtype;
  ReducedBox places = box;
  places.pitch = Align(box.columns, 8);
  const Expr lanes = box.rows * places.pitch;
  const Expr for_maxima = PriceReduction(tally, folder, box, false).scratch_bytes;
  const Expr work = Max(for_maxima, PriceReduction(tally, least, places, false).scratch_bytes);
  PriceCopyBlocks(tally, dtype, box.rows, box.columns);
  PriceMarkBest(tally, dtype, lanes);
  tally.AddEach({Instruction::kSelect}, DType::kFloat32, lanes);
  tally.AddRamp(DType::kFloat32, box.is_along_rows ? box.columns : lanes, 16384);
  if (box.is_along_rows)
    PriceCopyBlocks(tally.When(Less(1, box.rows)), DType::kFloat32, box.rows, box.columns);
  return Max(work, PriceSpread(tally, dtype, box));
}

void PriceKeepMarked(const Tally& tally, const Expr& count) {
  tally.AddEach({Instruction::kDuplicate, Instruction::kSelect}, DType::kFloat32, count);
  tally.AddCast(DType::kFloat32, DType::kInt64, 1, RepeatsFor(count, DType::kInt64));
  tally.AddEach({Instruction::kAnd}, DType::kUint16, 4 * count);
}

// Returns the most scratch that the functions it calls need. `words` adds 4-byte lanes.
Expr PriceWriteGiven(const Tally& tally, Folder words, ReducedBox box) {
  words.dtype = DType::kInt64;
  box.pitch = Align(box.columns, 8);
  tally.AddEach({Instruction::kCompare}, DType::kFloat32, box.rows * box.pitch);
  PriceCopyBlocks(tally, DType::kInt64, box.rows, box.columns);
  PriceKeepMarked(tally, box.rows * box.pitch);
  const Expr for_spread = PriceSpread(tally, DType::kFloat32, box);
  return Max(for_spread, PriceReduction(tally, words, box, false).scratch_bytes);
}

void PriceMergeArgMax(const Tally& tally, const Folder& folder, const Expr& kept) {
  using enum Instruction;
  tally.Add(folder.rate, 1, RepeatsFor(kept, folder.dtype));
  tally.AddEach({kDataCopy, kDataCopy}, folder.dtype, kept);
  PriceMarkBest(tally, folder.dtype, kept);
  PriceKeepMarked(tally, kept);
  tally.AddEach({kSub, kAdd}, DType::kInt32, 2 * kept);
}

void PriceSortByKeys(const Tally& tally, const Expr& rows, const Expr& pitch, const Expr& keep) {
  const Expr sorted = rows * CeilDiv(pitch, 32);
  tally.Add(Instruction::kSort32, DType::kFloat32, 1, sorted);
  tally.Add(Instruction::kGatherMask, DType::kInt32, 1, sorted);
  for (int64_t span = 32; span < kMaxTopKCandidates; span *= 4) {
    const Tally level = tally.When(Less(span, pitch));
    level.Add(Instruction::kMrgSort, DType::kFloat32, rows * CeilDiv(pitch, 4 * span), 0);
    level.Scaled(1.0 / 32).Add(Instruction::kMrgSort, DType::kFloat32, 0,
                               rows * Min(pitch, CeilDiv(pitch, span) * keep));
  }
}

// For floats, this is the price of rows without NaN.
void PriceSort(const Tally& tally, const Folder& greatest, DType dtype, const Expr& rows,
               const Expr& length, const Expr& k) {
  using enum Instruction;
  const Expr pitch = Align(length, 32);
  const Expr lanes = rows * pitch;
  const int64_t passes = dtype == DType::kFloat32 ? 1 : BytesOf(dtype) / 2;
  tally.AddRamp(DType::kInt32, lanes, 16384);
  tally.When(Not(IsMultipleOf(length, 32))).Times(passes).Add(kDuplicate, DType::kFloat32, 1, rows);
  if (dtype == DType::kFloat32) {
    tally.AddEach({kMuls, kAdds}, dtype, lanes);
    tally.Add(greatest.rate, 4, RepeatsFor(lanes, dtype));
  } else {
    tally.Times(passes).AddEach({kMuls, kGather, kShiftLeft, kShiftRight, kMuls}, DType::kInt32,
                                lanes);
    PriceSortByKeys(tally.Times(passes - 1), rows, pitch, pitch);
  }
  PriceSortByKeys(tally, rows, pitch, k);
}

}  // namespace

std::optional<Implementation> ImplementArgMax(const Target& target, const Call& call) {
  const std::optional<Ranked> ranked = RankedInputs(call);
  if (!ranked) return std::nullopt;
  const DType dtype = ranked->values->dtype;
  const ReducedBox& box = ranked->box;
  CallPrice price;
  const std::optional<Folder> folder = FolderFor(target, FoldKind::kMax, dtype, price);
  const std::optional<Folder> least = FolderFor(target, FoldKind::kMin, DType::kFloat32, price);
  const std::optional<Folder> words = FolderFor(target, FoldKind::kSum, DType::kInt32, price);
  if (!folder || !least || !words) return std::nullopt;

  const Tally tally(target, price);
  const Expr& kept = box.is_along_rows ? box.rows : box.columns;
  const int64_t bytes = BytesOf(dtype);
  const Expr results = Align(kept, 8);
  const Expr room = Align(box.rows * Align(box.columns, 8) + results, 256);
  Expr work = Max(PriceFindArgMax(tally, *folder, *least, box),
                  Max(room * bytes, folder->ScratchFor(kept)));
  if (ranked->indices == nullptr) {
    if (!box.is_along_rows) tally.AddEach({Instruction::kMuls}, DType::kFloat32, kept);
    tally.AddCast(DType::kFloat32, DType::kInt32, 1, RepeatsFor(kept, DType::kInt32));
    PriceWidenIndices(tally, kept);
  } else {
    work = Max(work, 8 * room + Max(8 * room, PriceWriteGiven(tally, *words, box)));
  }
  if (call.accumulate) PriceMergeArgMax(tally, *folder, kept);
  const Expr scratch = results * (bytes + 12) + room / 4 + room * bytes + work;
  std::vector<Argument> arguments = {
      call.outputs[0], call.outputs[1], *ranked->values,     box.rows,
      box.columns,     box.pitch,       IdentityOf(*folder), BoolArgument(call.accumulate)};
  AppendIndexSource(call, *ranked, arguments);
  return Priced(absl::StrCat(ranked->indices == nullptr ? "ArgMaxOf<" : "ArgMaxOfParts<",
                             BoolArgument(box.is_along_rows).text, ", ", folder->type, ">"),
                arguments, scratch, price);
}

std::optional<Implementation> ImplementTopK(const Target& target, const Call& call) {
  const std::optional<Ranked> ranked = RankedInputs(call);
  CallPrice price;
  const std::optional<Folder> greatest = FolderFor(target, FoldKind::kMax, DType::kFloat32, price);
  if (!ranked || !ranked->box.is_along_rows || !greatest) return std::nullopt;
  const DType dtype = ranked->values->dtype;
  const ReducedBox& box = ranked->box;
  const Expr& rows = box.rows;
  const Expr held = call.accumulate ? call.held : 0;
  // A count that changes from call to call is priced at its most.
  const Expr most_held = held.constant() ? held : call.k;
  const Expr length = most_held + box.columns;
  if (Less(kMaxTopKCandidates, length).Is(1)) return std::nullopt;

  const Tally tally(target, price);
  const auto price_placing = [&](DType placed) {
    const Expr fits = IsMultipleOf(most_held, ElementsPerBlock(placed));
    const View dst = {.dtype = placed, .offset = most_held, .strides = {Align(length, 32), 1}};
    PriceCopyBlocks(tally.When(fits), placed, rows, box.columns);
    PriceGatherBox(tally.When(Not(fits)), {rows, box.columns}, dst, dst);
  };
  price_placing(dtype);
  PriceSort(tally, *greatest, dtype, rows, length, call.k);
  if (ranked->indices != nullptr) {
    price_placing(DType::kInt64);
  } else {
    tally.AddRamp(DType::kInt32, length, 16384);
    PriceWidenIndices(tally, length);
    PriceCopyBlocks(tally.When(Less(1, rows)), DType::kInt64, rows, length);
  }
  ExprList pitches;
  for (const View& output : call.outputs) {
    pitches.push_back(output.strides.size() > 1 ? output.strides[0] : 0);
    if (!held.Is(0)) PriceCopyBlocks(tally, output.dtype, rows, most_held);
    PriceLookUp(tally, {rows, call.k}, {.dtype = output.dtype, .strides = {pitches.back(), 1}},
                {1, 1});
  }
  pitches.push_back(box.pitch);

  const Expr lanes = rows * Align(length, 32);
  // Rows that are too long to merge get more scratch than any chip has.
  const Expr scratch = kRepeatBytes + lanes * (16 + BytesOf(dtype)) + 18 * Min(2 * lanes, 1024) +
                       Less(kMaxTopKCandidates, length) * (1 << 20);
  std::vector<Argument> arguments = {
      call.outputs[0], call.outputs[1], *ranked->values, rows, box.columns, call.k, held, pitches};
  AppendIndexSource(call, *ranked, arguments);
  return Priced(absl::StrCat(ranked->indices == nullptr ? "TopKOf<" : "TopKOfParts<",
                             BoolArgument(call.smallest).text, ">"),
                arguments, scratch, price);
}

}  // namespace tilesmith
