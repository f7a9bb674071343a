// The cube reads its operands straight from device memory, so the moves before one can only become
// the strides of its loads.
#pragma once

#include "absl/functional/function_ref.h"
#include "core/graph/graph.h"
#include "core/schedule/fuse.h"
#include "core/schedule/index.h"
#include "core/schedule/nest.h"

namespace tilesmith {

// The place of `id`'s element at `index` in the value that its moves start from, without deciding
// that anything is stored. In the result, each TensorId is a ValueId. `axes` are those that `index`
// speaks of.
Access TraceOperand(const Graph& graph, const Storage& storage, ValueId id,
                    const TensorIndex& index, const std::vector<Axis>& axes, bool through_gathers);

// The same if none of the moves fold, so that an earlier nest has to store `id` itself.
Access DenseOperand(const Graph& graph, ValueId id, const TensorIndex& index);

// Has the values of a traced access stored, and adds it to `nest` as an op.
OpId AddOperand(DType dtype, Access traced, Storage& storage, Nest& nest);

// Whether rows so far apart can be loaded in one call, as far as the form of the stride shows.
bool IsPitch(const Expr& stride);

}  // namespace tilesmith
