// The predicted time of a vector kernel, as expressions of its tile sizes. docs/cost-model.md
// explains the model.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/cost/machine.h"
#include "core/expr/expr.h"

namespace tilesmith {

struct TiledAxis {
  Expr extent;
  Expr tile;
  Expr tiles;  // ceildiv(extent, tile).

  friend bool operator==(const TiledAxis&, const TiledAxis&) = default;
};

// How often a step runs.
struct Repeats {
  Expr on_busiest_core;
  Expr over_each_element = 1;  // More than 1 for an operand that is broadcast or read again.
  bool overlaps = true;        // False for set-up that the other steps wait for.

  friend bool operator==(const Repeats&, const Repeats&) = default;
};

// A tile's move between device memory and UB: one call for each index of `loops`, each moving a run
// of adjacent elements for each index of `rows`.
struct CopyWork {
  bool is_store = false;
  int64_t element_bytes = 0;
  std::vector<TiledAxis> run;  // Empty if no two elements are adjacent.
  std::optional<TiledAxis> rows;
  std::vector<TiledAxis> loops;
  Expr rows_adjoin;   // Whether each row continues the one before, on both sides.
  Expr wasted_bytes;  // By each run; see WastedBytes.
  Repeats repeats;
  Expr times_from_gm = 1;  // Of the repeats over each element, those that L2 does not serve.
  int64_t count = 1;       // Of steps just like it.

  friend bool operator==(const CopyWork&, const CopyWork&) = default;
};

// Vector calls that run equally often on tiles of one shape.
struct VectorWork {
  Expr tile_elements;   // With padding.
  Expr total_elements;  // Of the whole tensor: no more than its tiles hold.
  double cycles_per_element = 0;
  int64_t head_cycles = 0;
  Repeats repeats;
};

struct NestWork {
  std::vector<CopyWork> copies;
  std::vector<VectorWork> calls;
  Expr tiles_on_busiest_core;  // Each waits for its data unless it is double-buffered.
  Expr cores;
  Expr buffer_copies;
};

// Cycles. The pipes are the busiest core's, but for `memory`, which all cores share.
struct NestTime {
  Expr memory;
  Expr load;
  Expr vector;
  Expr store;
  Expr total;
};

// The bandwidth that a run loses when it starts at the byte `offsets` plus any of their multiples.
Expr WastedBytes(const Machine& machine, absl::Span<const Expr> offsets);

// The same for runs that start at the multiples of `tile`, whose bytes are a power of two or a
// multiple of 128.
Expr WastedBytesBetweenTiles(const Machine& machine, const Expr& tile, int64_t element_bytes);

NestTime TimeOf(const Machine& machine, const NestWork& work);

// Starting the cores, and the barriers between `stages`.
Expr LaunchCycles(const Machine& machine, const Expr& cores, int64_t stages);

// The cycles that `elements` take on one core.
Expr VectorCycles(const Expr& elements, double cycles_per_element);

}  // namespace tilesmith
