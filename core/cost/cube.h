// The time of a blocked matrix product on the cube cores. docs/matmul.md gives the model, and each
// parameter's source.
#pragma once

#include <cstdint>
#include <vector>

#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/platform/chip.h"
#include "core/space/tuning_space.h"

namespace tilesmith {

// A core's copies between a row-major matrix in GM and its own memory.
struct RowCopies {
  Expr bytes;
  // Of those, the ones that it is the first to read.
  Expr missed_bytes;
  Expr calls;
  Expr row_bytes;
  Expr pitch_bytes;
  // From one core's first column to the next one's.
  Expr core_offset_bytes;
};

// Here and below, the chip's target must have a cube.
Expr LoadCycles(const RowCopies& copies, const Chip& chip);

// How A is cut along M, or B along N. Every size is positive.
struct CubeSide {
  Expr extent;
  bool k_contiguous = true;
  Expr single;  // Of one core.
  Expr base;
  // One L1 buffer holds `step` base blocks along the extent, by `chunk` elements of K.
  Expr step = 1;
  Expr chunk;
  Expr l1_copies = 2;
  // Whether this is the outer loop's operand, and all of K stays in L1 while the inner loop runs.
  Expr held;
};

struct CubeWork {
  DType dtype = DType::kFloat16;
  DType output_dtype = DType::kFloat16;
  // The MDL template loads a chunk in one call; Norm loads a base block in one call.
  bool mdl = true;
  CubeSide a;
  CubeSide b;
  Expr k;
  Expr base_k;
  // Conditions.
  Expr a_is_outer;
  Expr l0_double_buffered;
  Expr l0c_double_buffered;
  // At least the cores used. It only tightens the bounds that a search gets from intervals.
  Expr max_cores;
};

struct CubeCost {
  Expr cycles;
  std::vector<NamedExpr> pipes;
  Expr lower_bound_cycles;
};

CubeCost CubeCostOf(const CubeWork& work, const Chip& chip);

}  // namespace tilesmith
