// The predicted time of a vector kernel, as expressions of its tile sizes. docs/cost-model.md
// explains the model.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/cost/machine.h"
#include "core/expr/expr.h"

namespace tilesmith {

struct TiledAxis {
  int id = 0;
  Expr extent;
  Expr tile;
  Expr tiles;  // ceildiv(extent, tile).

  friend bool operator==(const TiledAxis&, const TiledAxis&) = default;
};

using TiledAxes = absl::InlinedVector<TiledAxis, 2>;

// When in a nest a step runs.
enum class Pace : uint8_t {
  kReused,  // On a core's first item, and then once a reuse period. The other steps wait for it.
  kItem,
  kPass,  // For each tile of the looped axes.
};

// A tile's move between device memory and UB: one call for each index of `loops`, each moving a run
// of adjacent elements for each index of `rows`.
struct CopyWork {
  Pace pace = Pace::kItem;
  bool is_store = false;
  int64_t element_bytes = 0;
  TiledAxes run;  // Empty if no two elements are adjacent.
  std::optional<TiledAxis> rows;
  TiledAxes loops;
  Expr rows_adjoin;        // Whether each row continues the one before, on both sides.
  Expr wasted_bytes;       // By each run; see WastedBytes.
  Expr times_from_gm = 1;  // How often each element moves without L2's help.
};

// Vector time: `cycles` times `count` for each element of a tile along `axes`, padding included.
struct VectorWork {
  Pace pace = Pace::kItem;
  TiledAxes axes;
  double cycles = 0;
  Expr count = 1;
};

// The work items are the tiles of the dealt axes, each in `parts` parts that share its looped axes.
struct NestWork {
  TiledAxes dealt;
  TiledAxes looped;
  Expr parts = 1;
  std::optional<Expr> reuse_period;  // In items; nothing if it spans them all.
  Expr cores;
  Expr buffer_copies;
  std::vector<CopyWork> copies;
  std::vector<VectorWork> calls;
  // How often an item, and a tile of the looped axes, waits for data unless it is double-buffered.
  int64_t item_waits = 1;
  int64_t pass_waits = 0;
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
