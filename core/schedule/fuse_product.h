#pragma once

#include <optional>

#include "core/graph/graph.h"
#include "core/schedule/fuse.h"
#include "core/schedule/index.h"
#include "core/schedule/nest.h"

namespace tilesmith {

// Makes a MatMul or a GroupedMatMul at `index` the product of `nest`, with its operands. Nothing if
// the nest's tiles would not be blocks of it. That never happens if the nest `is_alone`: shaped for
// this value, and doing nothing but storing it.
std::optional<OpId> FuseProduct(const Graph& graph, const Value& value, const TensorIndex& index,
                                bool is_alone, Storage& storage, Nest& nest);

// The nest that computes an Attention and stores it to `tensor`, at these strides.
Nest AttentionNest(const Graph& graph, const Value& value, TensorId tensor, const Expr& offset,
                   const Shape& strides, Storage& storage);

}  // namespace tilesmith
