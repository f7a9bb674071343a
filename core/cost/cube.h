// The cycles of each of a cube core's pipes, and from those the time of a product by the Matmul
// API. docs/matmul.md gives the model, and each parameter's source. The chip's target must have a
// cube.
#pragma once

#include <cstdint>
#include <vector>

#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/platform/chip.h"
#include "core/space/tuning_space.h"

namespace tilesmith {

// The MDL template's scalar work for each multiply.
inline constexpr int64_t kMdlIssueCycles = 250;
// Overlap is never perfect: each of a core's two chains of pipes also adds this fraction of its
// time.
inline constexpr int64_t kOverlapLoss = 64;

// A core's copies between a row-major matrix in GM and its own memory.
struct RowCopies {
  Expr bytes;
  // Of those, the ones that it is the first to read. Only loads need this and `calls`.
  Expr missed_bytes;
  Expr calls;
  Expr row_bytes;
  Expr pitch_bytes;
  // From one core's first column to the next one's.
  Expr core_offset_bytes;
};

// From GM into fractals in L1.
Expr LoadCycles(const RowCopies& copies, const Chip& chip);

// Of one load whose bytes L2 does not have.
Expr FirstLoadCycles(const Expr& bytes, const Chip& chip);

// From L1 to L0A and L0B, in `calls` calls altogether.
Expr MoveCycles(const Expr& a_bytes, const Expr& b_bytes, const Expr& calls, const Chip& chip);

// Of `fractals` 16 x 16 blocks of the result, each summed over `k`, in `calls` calls altogether.
Expr MultiplyCycles(DType dtype, const Expr& fractals, const Expr& k, const Expr& calls,
                    const Chip& chip);

// From L0C to GM.
Expr StoreCycles(const RowCopies& copies, const Chip& chip);

// What a cube core spends once before its first load, beyond LaunchCycles.
int64_t SetupCycles(bool uses_vector_cores, const Chip& chip);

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
