#include "core/target/reductions.h"

#include <array>
#include <cstddef>
#include <limits>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "core/target/elementwise.h"
#include "core/target/moves.h"
#include "core/target/op_table.h"
#include "core/target/strides.h"

namespace tilesmith {
namespace {

constexpr int64_t kPartialBytes = 8192;
// The chunks of MapInt64s.
constexpr int64_t kInt64sAtOnce = 2048;

struct FoldRow {
  absl::string_view name;
  Op op;
  Instruction lanewise;
  std::optional<Instruction> of_blocks;
};

// In the order of FoldKind.
constexpr auto kFolds = std::to_array<FoldRow>({
    {"Fold::kSum", Op::kAdd, Instruction::kAdd, Instruction::kBlockReduceSum},
    {"Fold::kProduct", Op::kMul, Instruction::kMul, std::nullopt},
    {"Fold::kMax", Op::kMax, Instruction::kMax, Instruction::kBlockReduceMax},
    {"Fold::kMin", Op::kMin, Instruction::kMin, Instruction::kBlockReduceMin},
});

const FoldRow& RowOf(FoldKind fold) { return kFolds.at(static_cast<size_t>(fold)); }

double CyclesAt(const Implementation& function, int64_t count) {
  double cycles = 0;
  for (const CostTerm& term : function.cost) {
    const Expr times = Substitute(term.count * term.when, {{"count", count}});
    cycles += term.cycles * static_cast<double>(times.constant().value_or(0));
  }
  return cycles;
}

ReductionChoice PriceColumns(const Tally& tally, const Folder& folder, const ReducedBox& box,
                             bool accumulate) {
  const int64_t room = kPartialBytes / BytesOf(folder.dtype);
  const Expr& rows = box.rows;
  const Expr is_grouped = Both(LessEqual(box.pitch, room / 2), LessEqual(4, rows));
  const Expr repeats = RepeatsFor(box.columns, folder.dtype);

  // Row by row. Without `accumulate`, the first is not folded into anything.
  const Tally singly = tally.When(Not(is_grouped));
  const Expr issues = folder.IssuesFor(box.columns);
  if (accumulate) {
    singly.Add(folder.rate, rows * issues, rows * repeats);
  } else {
    singly.When(Equal(rows, 1)).Add(Instruction::kDataCopy, folder.dtype, 1, repeats);
    singly.When(Equal(rows, 2)).Add(folder.rate, issues, repeats);
    singly.When(Equal(rows, 3)).Add(folder.rate, 2 * issues, 2 * repeats);
    singly.When(Less(3, rows)).Scaled(0.87).Add(folder.rate, rows * issues, rows * repeats);
  }

  // In groups, and then by halves.
  const Tally grouped = tally.When(is_grouped);
  const Expr is_one_pass = LessEqual(rows * box.pitch, 2 * room);
  Expr halvings;
  for (int64_t group = 1; group < room / ElementsPerBlock(folder.dtype); group *= 2)
    halvings += Both(Less(2 * group, rows), LessEqual(box.pitch, room / 2 / group));
  grouped.Scaled(0.9).Add(folder.rate, 0, RepeatsFor(rows * box.pitch, folder.dtype));
  grouped.Add(folder.rate, Max(halvings, 1), 0);
  grouped.When(is_one_pass).Add(folder.rate, 1, 0);
  grouped.When(Not(is_one_pass)).Scaled(0.95).Add(folder.rate, CeilDiv(rows * box.pitch, room), 0);
  grouped.When(Both(is_one_pass, Not(IsMultipleOf(rows, 2)))).Scaled(0.5).Add(folder.rate, 1, 0);
  if (accumulate) grouped.Add(folder.rate, 1, repeats);

  const Expr partial = Min(CeilDiv(rows, 2) * box.pitch * BytesOf(folder.dtype), kPartialBytes);
  return {absl::StrCat("ReduceColumns<", folder.type, ">"),
          (is_grouped.Is(0) ? 0 : Align(partial, kBlockBytes)) +
              folder.ScratchFor(Max(box.columns, partial / BytesOf(folder.dtype)))};
}

ReductionChoice PriceRows(const Tally& tally, const Folder& folder, const ReducedBox& box,
                          bool accumulate) {
  const DType dtype = folder.dtype;
  const Instruction of_blocks = *RowOf(folder.fold).of_blocks;
  const int64_t lanes = kRepeatBytes / BytesOf(dtype);
  const Expr& rows = box.rows;
  const Expr folds = Either(Less(1, box.layers), Less(lanes, box.columns));

  const Tally folding = tally.When(folds);
  const Expr chunks = CeilDiv(rows, 32);
  const Expr strips = CeilDiv(box.columns, lanes);
  folding.Add(Instruction::kDuplicate, dtype, chunks, rows);
  // The repeats take the longest axis. If that is a row's strips, its tail is another instruction.
  const Expr per_strip = Min(rows * CeilDiv(box.layers, kMaxRepeats), chunks * box.layers);
  folding.Add(folder.rate, Min(per_strip * strips, rows * box.layers), rows * box.layers * strips);
  folding.When(Both(Not(IsMultipleOf(box.columns, lanes)), Less(Max(rows, box.layers), strips)))
      .Add(folder.rate, per_strip, 0);

  const Tally long_rows = tally.When(Less(ElementsPerBlock(dtype), box.columns));
  long_rows.Add(of_blocks, dtype, 0, rows);
  tally.Add(of_blocks, dtype, 0, CeilDiv(rows, 8));
  tally.When(Both(Less(8, rows), Not(IsMultipleOf(rows, 8)))).Add(of_blocks, dtype, 1, 0);
  for (const bool is_folded : {false, true}) {
    const Expr condition = is_folded ? folds : Not(folds);
    const Expr issues = is_folded ? chunks : CeilDiv(rows, 224);
    long_rows.When(condition).Add(of_blocks, dtype, issues, 0);
    tally.When(condition).Add(of_blocks, dtype, issues, 0);
    if (accumulate) tally.When(condition).Add(folder.rate, issues, issues);
  }

  const Expr if_folded = Min(rows, 32) * (2 * kBlockBytes + kRepeatBytes);
  const Expr if_not = Min(rows, 224) * 2 * kBlockBytes;
  return {absl::StrCat("ReduceRows<", RowOf(folder.fold).name, ">"), !folds.constant()
                                                                         ? Max(if_folded, if_not)
                                                                     : folds.Is(0) ? if_not
                                                                                   : if_folded};
}

ReductionChoice PriceRowsInPairs(const Tally& tally, const Folder& folder, const ReducedBox& box,
                                 bool accumulate) {
  const DType dtype = folder.dtype;
  const int64_t block = ElementsPerBlock(dtype);
  const int64_t room = kPartialBytes / BytesOf(dtype);
  const Expr& rows = box.rows;
  tally.Add(Instruction::kDuplicate, DType::kUint32, 2, 2);
  Expr reaches_width = 1;
  for (int64_t width = block, levels = block == 8 ? 3 : 2; width <= room; width *= 8, levels += 3) {
    const Expr widens = 8 * width > room
                            ? 0
                            : Both(Less(2 * width, box.columns), LessEqual(rows, room / 8 / width));
    const Tally each = tally.When(Both(reaches_width, Not(widens)));
    reaches_width = widens;
    const Expr chunks = width == block ? CeilDiv(rows, room / width) : 1;
    const Expr strips = box.layers * CeilDiv(box.columns, width);
    const Expr repeats = RepeatsFor(rows * width, dtype);
    PriceFillWith(each.When(Not(IsMultipleOf(box.columns, width))).Times(box.layers * chunks),
                  dtype, Min(rows, room / width) * width);
    each.Add(Instruction::kCopy, DType::kUint16, chunks * strips,
             rows * strips * RepeatsFor(width, dtype));
    each.Add(folder.rate, chunks * strips, repeats * strips);
    each.Times(levels - (accumulate ? 0 : 1)).Add(folder.rate, chunks, 0);
    each.Times(2 * levels).Add(Instruction::kGatherMask, DType::kUint32, chunks, 0);
    each.Times(4).Add(Instruction::kGatherMask, DType::kUint32, 0, repeats);
  }
  const Expr partial =
      Min(Align(rows * (4 * box.columns + block) * BytesOf(dtype), kRepeatBytes), kPartialBytes);
  return {absl::StrCat("ReduceRowsInPairs<", folder.type, ">"),
          2 * (partial + kBlockBytes) + folder.ScratchFor(partial / BytesOf(dtype))};
}

bool ReducesBlocks(const Tally& tally, const Folder& folder) {
  const std::optional<Instruction> instruction = RowOf(folder.fold).of_blocks;
  return instruction && tally.instructions().RateOf(*instruction, folder.dtype);
}

}  // namespace

Expr Folder::ScratchFor(const Expr& count) const {
  return function ? Substitute(function->scratch_bytes, {{"count", count}}) : 0;
}

Expr Folder::IssuesFor(const Expr& count) const {
  return function ? CeilDiv(count, kInt64sAtOnce) : 1;
}

std::optional<Folder> FolderFor(const Target& target, FoldKind fold, DType dtype,
                                CallPrice& price) {
  if (const auto rate = target.instructions->RateOf(RowOf(fold).lanewise, dtype))
    return Folder{fold, dtype, absl::StrCat("VectorFold<", RowOf(fold).name, ">"), *rate};
  const View view = {.dtype = dtype, .strides = {1}};
  std::optional<Implementation> function =
      ImplementElementwise(target, {.op = RowOf(fold).op,
                                    .extents = {Expr::Symbol("count")},
                                    .outputs = {view},
                                    .inputs = {view, view}});
  if (!function) return std::nullopt;
  absl::string_view of_int64s = function->function;
  if (!absl::ConsumePrefix(&of_int64s, "MapInt64s")) return std::nullopt;
  const double few = CyclesAt(*function, 64);
  const double per_element = (CyclesAt(*function, kInt64sAtOnce) - few) / (kInt64sAtOnce - 64);
  price.uses_library_ub |= function->uses_library_ub;
  return Folder{fold,
                dtype,
                absl::StrCat("Int64Fold", of_int64s),
                {few - 64 * per_element, per_element * kRepeatBytes / 8},
                function};
}

Literal IdentityOf(const Folder& folder) {
  const DType dtype = folder.dtype;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto either = [&](double real, int64_t integer) {
    return Literal{dtype, IsFloat(dtype) ? Scalar{.real = real} : Scalar{.integer = integer}};
  };
  switch (folder.fold) {
    case FoldKind::kSum:
      return either(0, 0);
    case FoldKind::kProduct:
      return either(1, 1);
    case FoldKind::kMax:
      return either(-kInfinity, IsFloat(dtype) ? 0 : LowestOf(dtype));
    case FoldKind::kMin:
      break;
  }
  return either(kInfinity, IsFloat(dtype) || IsUnsigned(dtype) ? -1 : HighestOf(dtype));
}

std::optional<ReducedBox> ReducedBoxOf(const Call& call, const View& input) {
  ExprList extents = call.extents;
  ExprList strides = input.strides;
  std::vector<bool> is_reduced(extents.size());
  for (const int axis : call.reduced_axes) is_reduced[axis] = true;
  // Rows of one element may come without their axis.
  if (extents.empty() || (!strides.back().Is(1) && !extents.back().Is(1))) {
    is_reduced.push_back(extents.size() != 1 || !is_reduced[0]);
    extents.emplace_back(1);
    strides.emplace_back(1);
  }
  const size_t last = extents.size() - 1;
  for (size_t axis = 0; axis < last; ++axis) {
    if (IsMultipleOf(strides[axis], ElementsPerBlock(input.dtype)).Is(0) ||
        RunsBackwards(strides[axis]))
      return std::nullopt;
  }
  ReducedBox box = {.is_along_rows = is_reduced[last], .columns = extents[last]};
  size_t axis = 0;
  if (axis < last && is_reduced[axis] != box.is_along_rows) {
    box.rows = extents[axis];
    box.pitch = strides[axis++];
  }
  if (axis < last && is_reduced[axis] && box.is_along_rows) {
    box.layers = extents[axis];
    box.layer_stride = strides[axis++];
  }
  return axis == last ? std::optional(box) : std::nullopt;
}

ReductionChoice PriceReduction(const Tally& tally, const Folder& folder, const ReducedBox& box,
                               bool accumulate) {
  if (!box.is_along_rows) return PriceColumns(tally, folder, box, accumulate);
  if (ReducesBlocks(tally, folder)) return PriceRows(tally, folder, box, accumulate);
  return PriceRowsInPairs(tally, folder, box, accumulate);
}

std::optional<Implementation> ImplementReduction(const Target& target, const Call& call,
                                                 FoldKind fold) {
  const auto* input = std::get_if<View>(call.inputs.data());
  if (input == nullptr) return std::nullopt;
  // Sums and products of 16-bit floats would lose too much, and narrow integers have no pairs.
  const bool is_exact_half = input->dtype == DType::kFloat16 && fold >= FoldKind::kMax;
  if (BytesOf(input->dtype) < 4 && !is_exact_half) return std::nullopt;
  CallPrice price;
  const std::optional<Folder> folder = FolderFor(target, fold, input->dtype, price);
  const std::optional<ReducedBox> box = ReducedBoxOf(call, *input);
  if (!folder || !box) return std::nullopt;
  const ReductionChoice choice =
      PriceReduction(Tally(target, price), *folder, *box, call.accumulate);
  std::vector<Argument> arguments = {call.outputs[0], *input};
  if (box->is_along_rows) {
    arguments.insert(arguments.end(),
                     {ExprList{box->rows, box->layers, box->columns},
                      ExprList{box->pitch, box->layer_stride, 1}, IdentityOf(*folder)});
  } else {
    arguments.insert(arguments.end(), {box->rows, box->columns, box->pitch});
  }
  arguments.insert(arguments.end(), {BoolArgument(call.accumulate), ScratchArgument{}});
  return Priced(choice.function, arguments, choice.scratch_bytes, price);
}

}  // namespace tilesmith
