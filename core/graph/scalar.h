#pragma once

#include <optional>

#include "core/graph/graph.h"

namespace tilesmith {

// A Constant node's value as `dtype`: rounded to nearest even for a float, and nothing if an
// integer or bool cannot hold it exactly.
std::optional<Scalar> ScalarOf(const v1::Node& constant, DType dtype);

}  // namespace tilesmith
