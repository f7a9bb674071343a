// The form that every front end lowers a kernel to. Occupancy, search, packing and explaining are
// written once, against it.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/space/variable.h"
#include "tilesmith/v1/plan.pb.h"

namespace tilesmith {

struct NamedExpr {
  std::string name;
  Expr value;
};

// A queue or buffer that its tensors use in turn.
struct Container {
  std::string name;
  v1::Scope scope = v1::SCOPE_UB;
  Expr copies = 1;
  int64_t align_bytes = 0;  // 0: the scope's.
  std::vector<Expr> tensor_bytes;
  std::vector<std::vector<size_t>> coexisting;  // Groups of places in `tensor_bytes`.
  // Scratch that takes a turn too. With no tensors, the container is reported as USE_SCRATCH.
  std::optional<Expr> scratch_bytes;
  int64_t scratch_floor_bytes = 0;  // The least that a turn as scratch takes.
  // The bytes of one copy that are not padding, where `tensor_bytes` already holds some.
  std::optional<Expr> payload_bytes;
};

struct Constraint {
  Expr holds;
  std::string rule;                 // For errors; completes "no plan meets the rule that ...".
  std::string field = "kernel";     // Where the caller wrote it.
  bool is_missing_feature = false;  // Breaking it is UNIMPLEMENTED, not the caller's doing.
  bool only_prunes = false;         // A plan that breaks it is valid, but not worth searching.
};

struct Field {
  std::string name;
  DType type = DType::kInt64;
  std::vector<Expr> values;  // More than one for an array.
};

struct GridAxis {
  std::string name;
  Expr extent;
  Expr tile;
  bool looped = false;  // Walked inside each work item. The other axes are distributed over cores.
};

// See v1::TileGrid.
struct Grid {
  std::vector<GridAxis> axes;
  Expr cores;
  Expr parts = 1;
  bool on_cube = false;
};

// What is reported beside a predicted time, and not searched on.
struct Timing {
  std::vector<NamedExpr> pipes;  // The cycles of each; at least one.
  Expr lower_bound_cycles;
};

// Who wrote a space's expressions, and so who is to blame when they fail.
enum class Author : uint8_t { kTilesmith, kCaller };

struct TuningSpace {
  Author author = Author::kTilesmith;
  std::vector<Variable> variables;
  std::vector<Container> containers;
  // Bytes of each UB buffer that holds only scratch, and so takes at least kScratchFloorBytes.
  std::vector<NamedExpr> scratch;
  std::optional<Expr> builtin_bytes;
  std::optional<Expr> reserved_bytes;
  std::vector<Constraint> constraints;
  // Cycles, if there is a `timing`. Ties go to fewer bytes, then as in Ranking.
  Expr minimize;
  Expr block_dim = 1;
  Expr tiling_key;
  Expr workspace_bytes;  // Beyond the GM containers and the library's.
  std::vector<Field> fields;

  // What `maxTileElements` bounds and `bufferCopies` pins. Without them the option is refused.
  std::optional<Expr> tile_elements;
  std::vector<std::string> copies_variables;

  std::optional<Timing> timing;
  std::vector<Grid> grids;
};

inline constexpr int64_t kNoFloor = std::numeric_limits<int64_t>::min();

// One compiled form of a kernel.
struct Variant {
  std::string name;
  Expr guard = 1;  // Of the dims alone, as are the score and the floor.
  Expr score;
  // No plan's `minimize` is less. It lets the search pass over a variant without looking at it.
  Expr floor = kNoFloor;
  // For verdicts and errors: what it means that the guard does not hold.
  std::string unguarded = "its guard does not hold for these dims";
  TuningSpace space;
  std::string struct_name;
  // These two run on demand, on any thread, since most variants are never described or chosen.
  // All that the compiled code depends on besides the architecture, key, name and struct: dtypes
  // and buffers, say, but never a dim's value. The fingerprint is a hash of them all.
  std::function<std::string()> identity;
  // For graphs.
  std::function<v1::Program()> program;
};

}  // namespace tilesmith
