// A long sum with a small result leaves most cube cores idle. So a variant cuts it into parts,
// which are one more batch axis, and joins those with ordinary ops. Their order is fixed, so
// results repeat from run to run.
//
// A partial MatMul gives the sums [parts, ..., M, N] over each part of K. A partial Attention gives
// [3, parts, B, H, Sq, Dv] for each part of the keys: the weighted sum of the values and, repeated
// along Dv, the greatest score and the sum of the weights.
#pragma once

#include <optional>

#include "core/graph/graph.h"
#include "core/platform/chip.h"

namespace tilesmith {

struct SplitGraph {
  Graph graph;
  Expr guard;  // Of the dims: when splitting could pay.
  Expr most_parts;
};

// Cuts the product or attention that stands to gain the most into `parts`. Nothing if no dims could
// make that pay. The result has to be legalized.
std::optional<SplitGraph> SplitLongestSum(const Graph& graph, const Chip& chip, const Expr& parts);

}  // namespace tilesmith
