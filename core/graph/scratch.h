// Scratch for the ops whose need depends on more than one tile's size. The rules are CANN
// AutoFuse's.
#pragma once

#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "core/target/op_table.h"

namespace tilesmith {

// A reduction's tile, with its last axis rounded up to 8.
struct ReduceShape {
  Expr kept;
  Expr reduced;
  bool along_rows = false;  // The last axis is reduced.
};

struct ReduceScratch {
  Expr for_call;
  std::vector<Expr> for_loop;  // Each in a buffer of its own.
};

// `partial` is the first phase of a reduction that is split over cores.
ReduceScratch ScratchOfReduction(Op op, DType dtype, const ReduceShape& shape, bool partial);

// `widths` are the elements that each input gives to one row of the result.
std::optional<Expr> ScratchOfConcat(DType dtype, absl::Span<const Expr> widths, const Chip& chip);

// For a gather along the last axis, from rows of `table_width` to rows of `result_width`.
Expr ScratchOfGather(DType dtype, DType index, const Expr& table_width, const Expr& result_width,
                     const Chip& chip);

}  // namespace tilesmith
