// The form that every front end lowers a kernel to. Occupancy, search, packing and explaining are
// written once, against it.
#pragma once

#include <cstdint>
#include <functional>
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
  std::optional<Expr> scratch_bytes;
  // The bytes of one copy that are not padding, where `tensor_bytes` already holds some.
  std::optional<Expr> payload_bytes;
};

struct Constraint {
  Expr holds;
  std::string rule;                 // For errors; completes "no plan meets the rule that ...".
  std::string field = "kernel";     // Where the caller wrote it.
  bool is_missing_feature = false;  // Breaking it is UNIMPLEMENTED, not the caller's doing.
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
  bool looped = false;
};

// See v1::TileGrid.
struct Grid {
  std::vector<GridAxis> axes;
  Expr cores;
  Expr parts = 1;
};

struct TuningSpace {
  std::vector<Variable> variables;
  std::vector<Container> containers;
  std::vector<NamedExpr> scratch;  // Bytes of each buffer that holds only scratch.
  std::optional<Expr> builtin_bytes;
  std::optional<Expr> reserved_bytes;
  std::vector<Constraint> constraints;
  // Cycles, unless the caller wrote it. Ties go to fewer bytes, then as in Ranking.
  Expr minimize;
  Expr block_dim = 1;
  Expr tiling_key;
  Expr workspace_bytes;  // Beyond the GM containers and the library's.
  std::vector<Field> fields;

  // What `maxTileElements` bounds and `bufferCopies` pins. Without them the option is refused.
  std::optional<Expr> tile_elements;
  std::vector<std::string> copies_variables;

  // Reported with a plan, and not searched on. No pipes means that `minimize` is not a time.
  std::vector<NamedExpr> pipes;
  Expr lower_bound_cycles;
  std::vector<Grid> grids;
};

// One compiled form of a kernel.
struct Variant {
  std::string name;
  Expr guard = 1;  // Of the dims alone, as is the score.
  Expr score;
  TuningSpace space;
  std::string struct_name;
  // What else tells this compiled code from any other, such as dtypes: part of the fingerprint.
  std::string identity;
  // For graphs. Built on demand, since most variants are never described or chosen.
  std::function<v1::Program()> program;
};

}  // namespace tilesmith
