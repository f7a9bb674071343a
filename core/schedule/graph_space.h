// From a variant's program to the tuning space that the search takes.
#pragma once

#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/cost/price.h"
#include "core/ir/limits.h"
#include "core/ir/program.h"
#include "core/schedule/nest.h"
#include "core/schedule/tiling.h"
#include "core/space/tuning_space.h"

namespace tilesmith {

// What all of a graph's variants share.
struct GraphSizes {
  absl::Span<const std::string> dims;
  Expr is_empty;  // Then nothing is launched.
  Expr roofline_cycles;
};

Grid GridOf(const Nest& nest, const NestTiling& tiling, const Expr& cores);

// `program` is allocated. The caller sets the tiling key.
TuningSpace SpaceOf(const GraphSizes& graph, const ir::Program& program, const KernelTiling& tiling,
                    Price price, ir::Limits limits, std::vector<Grid> grids);

}  // namespace tilesmith
