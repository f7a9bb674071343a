// One call on tiles in UB, and how the device library carries it out. program.proto gives the
// meaning and the legal forms of each call.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/target/op_table.h"
#include "core/target/target.h"

namespace tilesmith {

using TileId = int;
using ExprList = absl::InlinedVector<Expr, 3>;

// A constant, already rounded to the dtype that it is used as.
struct Scalar {
  double real = 0;
  std::optional<Expr> integer;  // Counts in place of `real`, and may depend on the dims.
};

struct Literal {
  DType dtype = DType::kFloat32;
  Scalar value;
};

// Element `index` of a call's box is at offset + sum(index[i] * strides[i]) in a tile.
struct View {
  TileId tile = 0;
  DType dtype = DType::kFloat32;
  Expr offset;
  ExprList strides;
};

using CallInput = std::variant<View, Literal>;

struct Call {
  Op op = Op::kCopy;
  ExprList extents;
  absl::InlinedVector<View, 1> outputs;
  absl::InlinedVector<CallInput, 2> inputs;

  // Reductions: places in `extents`, and whether to fold into what the outputs hold.
  absl::InlinedVector<int, 2> reduced_axes;
  bool accumulate = false;
  Expr index_base;           // ArgMax with one input, and Iota.
  Expr table_extent;         // Gather.
  Expr table_stride = 1;     // Gather.
  Expr k;                    // TopK: how many results the outputs hold afterwards.
  Expr held;                 // TopK with `accumulate`: how many they hold before, at most `k`.
  bool smallest = false;     // TopK.
  bool exclusive = false;    // CumSum.
  double alpha = 0;          // LeakyRelu.
  bool approximate = false;  // Gelu.
  bool fmod = false;         // Mod.
  bool shifts_left = false;  // BitShift.
};

// The vector pipe takes `cycles` for each of `count`, if `when` holds. Cutting a call in two along
// any extent must not lower the sum of its counts, which holds for products of extents, their
// ceilings and their minima. Anything else, such as a test of alignment, belongs in `when`.
struct CostTerm {
  Expr count = 1;
  double cycles = 0;
  Expr when = 1;
};

// The call's scratch, as a LocalTensor<uint8_t> of at least `scratch_bytes`.
struct ScratchArgument {};
// Text of our own, such as "RoundMode::CAST_RINT".
struct Verbatim {
  std::string text;
};
// A View is passed as its tile, seen as the view's dtype, from the view's offset on. An Expr is an
// int64_t, and an ExprList is a braced list of them.
using Argument = std::variant<View, Literal, Expr, ExprList, ScratchArgument, Verbatim>;

struct Implementation {
  // An Ascend C call or a device function, with any template arguments. It runs on the vector pipe
  // and orders its own instructions, but not itself against other calls.
  std::string function;
  std::vector<Argument> arguments;
  // A multiple of 32. It never falls when an extent or stride grows, and never rises when a symbol
  // is replaced by its value.
  Expr scratch_bytes;
  absl::InlinedVector<CostTerm, 2> cost;
  // The output may lie exactly on an input of its width and strides.
  bool works_in_place = false;
  // It overwrites the target's `library_ub_bytes`.
  bool uses_library_ub = false;
  // For a call with one extent: it may touch each operand up to the next multiple of so many
  // elements. Every call may do so up to the end of a block.
  int64_t element_multiple = 1;
};

// Nothing if the target cannot do the call in that form. Every extent is at least 1 at run time.
std::optional<Implementation> Implement(const Target& target, const Call& call);

}  // namespace tilesmith
