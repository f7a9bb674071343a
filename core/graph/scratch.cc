#include "core/graph/scratch.h"

#include <algorithm>

namespace tilesmith {
namespace {

Expr Clamp(const Expr& bytes, int64_t least, int64_t most) { return Min(Max(bytes, least), most); }

}  // namespace

ReduceScratch ScratchOfReduction(Op op, DType dtype, const ReduceShape& shape, bool partial) {
  const int64_t width = std::max<int64_t>(BytesOf(dtype), 4);
  const Expr row = (shape.along_rows ? Align(shape.kept, 8) : shape.kept) * width;
  ReduceScratch scratch{shape.kept * shape.reduced * width, {row}};
  if (op == Op::kReduceSum || op == Op::kReduceMean || op == Op::kReduceProd) {
    scratch.for_call += (shape.along_rows ? 32 : 0) + (op == Op::kReduceProd ? 256 : 0);
  } else if (op == Op::kArgMax) {
    scratch.for_loop = {row * 2, row};  // Indices, values, and the best values so far.
    if (!partial) scratch.for_loop.push_back(row);
  }
  return scratch;
}

std::optional<Expr> ScratchOfConcat(DType dtype, absl::Span<const Expr> widths, const Chip& chip) {
  const int64_t width = BytesOf(dtype);
  if (std::ranges::all_of(widths, [&](const Expr& each) { return (each * width % 32).Is(0); })) {
    return std::nullopt;
  }
  if (chip.arch == kArch950) return 1024;
  const Expr widest = Fold(ExprOp::kMax, widths.subspan(1), 0);
  const Expr bytes = width == 8   ? 128 * (Align(4 * widest, 8) + 29)
                     : width == 4 ? 128 * (Align(2 * widest, 8) + 29)
                     : width == 2 ? 64 * (Align(2 * widest, 16) + 45)
                                  : 48 * (Align(2 * widest, 32) + 93);
  return Clamp(bytes, 16384, 65536);
}

Expr ScratchOfGather(DType dtype, DType index, const Expr& table_width, const Expr& result_width,
                     const Chip& chip) {
  const Expr bytes =
      table_width * BytesOf(dtype) + result_width * (index == DType::kInt64 ? 12 : 4);
  return chip.arch == kArch950 ? bytes + 1024 : Clamp(bytes, 81920, 136192);
}

}  // namespace tilesmith
