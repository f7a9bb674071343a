// What any TCubeTiling means: its struct, its buffers, its rules and its time.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/platform/chip.h"
#include "core/space/tuning_space.h"

namespace tilesmith {

inline constexpr int64_t kMaxMatmulSize = std::numeric_limits<int32_t>::max();
// The accumulator and the bias are float32 or int32.
inline constexpr int64_t kSumBytes = 4;

// The Matmul API's templates, by tiling key.
enum class MatmulTemplate : uint8_t { kNorm = 0, kMdl = 1 };

struct MatmulProblem {
  DType dtype = DType::kFloat16;
  DType output_dtype = DType::kFloat16;
  bool transpose_a = false;
  bool transpose_b = false;
  bool bias = false;
  // Constants or dims. M and N may be 0, and then K too.
  Expr m;
  Expr n;
  Expr k;

  // What baseK must be a multiple of.
  int64_t BaseKUnit() const;
};

// A's members of the struct, along M, or B's, along N.
struct SideTiling {
  Expr single;
  Expr base;
  Expr step;
  Expr step_k;
  Expr depth;
  Expr l0_copies;

  // These follow from the members. A space that knows them sooner gives the search better bounds.
  Expr l1_copies;
  Expr held;        // See CubeSide.
  Expr cost_base;   // Equals `base` in every plan that fits.
  Expr cost_chunk;  // Equals step_k * baseK in every plan that fits.
};

struct SideNames {
  const char* single;
  const char* base;
  const char* step;
  const char* step_k;
  const char* depth;
  const char* l0_copies;
};

inline constexpr SideNames kANames{"singleCoreM", "baseM", "stepM", "stepKa", "depthA1", "dbL0A"};
inline constexpr SideNames kBNames{"singleCoreN", "baseN", "stepN", "stepKb", "depthB1", "dbL0B"};

struct MatmulTiling {
  SideTiling a;
  SideTiling b;
  Expr base_k;
  Expr cost_base_k;
  Expr l0c_copies;
  Expr iterate_order;  // 0: M advances first, so B is the outer loop's operand.
};

// The cores of the grid; 0 for an empty product.
Expr UsedCores(const MatmulProblem& problem, const MatmulTiling& tiling);

// The rules that tie the L1 members together.
std::vector<Constraint> L1Rules(const MatmulProblem& problem, const MatmulTiling& tiling,
                                MatmulTemplate kind);

// All but the variables and constraints.
Variant MatmulVariant(const MatmulProblem& problem, const MatmulTiling& tiling, MatmulTemplate kind,
                      const Chip& chip);

// Every valid tiling, with the struct's members as variables. It is what callers see and what
// errors are explained in, but too large to search for each request. `buffer_copies` is the option,
// or 0.
Variant EveryTiling(const MatmulProblem& problem, MatmulTemplate kind, int64_t buffer_copies,
                    const Chip& chip);

}  // namespace tilesmith
