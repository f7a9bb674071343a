// The predicted time of a loop nest on the vector cores, as expressions of its tile sizes.
// docs/cost-model.md explains the model.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "core/cost/machine.h"
#include "core/expr/expr.h"
#include "core/ir/program.h"

namespace tilesmith {

// How often a step of a nest runs.
enum class LoopLevel : uint8_t {
  kHoisted,  // Once a reuse period. The other steps wait for it.
  kItem,
  kPass,  // For each tile of the serial axes.
};

// `calls` copy instructions, each of `rows` runs of adjacent elements. Here and in VectorWork,
// counts are in terms of the axes' sizes.
struct CopyWork {
  LoopLevel level = LoopLevel::kItem;
  bool is_store = false;
  int64_t element_bytes = 0;
  Expr calls = 1;
  Expr rows = 1;
  Expr row_elements = 1;
  Expr rows_adjoin;        // Whether each row continues the one before, on both sides.
  Expr wasted_bytes;       // By each run; see WastedBytes.
  Expr times_from_gm = 1;  // How often each element moves without L2's help.
};

struct VectorWork {
  LoopLevel level = LoopLevel::kItem;
  CostTerm term;
};

// The work items are the tiles of the distributed axes, each in `parts` parts that share its serial
// axes.
struct NestWork {
  std::vector<ir::TiledAxis> distributed;
  std::vector<ir::TiledAxis> serial;
  Expr parts = 1;
  std::optional<Expr> reuse_period;  // In items; nothing if it spans them all.
  Expr cores;
  std::optional<Expr> items_on_core;  // Of the busiest, if cores do not take them in even runs.
  Expr buffer_copies;
  std::vector<CopyWork> copies;
  std::vector<VectorWork> calls;
  // How often an item, and a tile of the serial axes, waits for data unless it is double-buffered.
  int64_t item_waits = 1;
  int64_t pass_waits = 0;
};

// Cycles. The pipes are the busiest core's, but for `memory`, which all cores share.
struct NestTime {
  Expr memory;
  Expr load;
  Expr vector;
  Expr store;
  Expr core;  // The three, as far as they overlap.
  Expr total;
};

// Whether `count` depends on the size of the axis or of one of its windows.
bool VariesAlong(const Expr& count, const ir::TiledAxis& axis);

// The bandwidth that a run loses when it starts at the byte `offsets` plus any of their multiples.
Expr WastedBytes(const Machine& machine, absl::Span<const Expr> offsets);

// The same for runs that start at the multiples of `tile`, whose bytes are a power of two or a
// multiple of 128.
Expr WastedBytesBetweenTiles(const Machine& machine, const Expr& tile, int64_t element_bytes);

NestTime TimeOf(const Machine& machine, const NestWork& work);

// The cycles that `elements` take on one core.
Expr VectorCycles(const Expr& elements, double cycles_per_element);

}  // namespace tilesmith
