// Exporters compute shapes with ordinary ops. Those are evaluated here, to numbers or to formulas
// of the symbolic dims, and cost no kernel.
#pragma once

#include <optional>
#include <vector>

#include "client/onnx/term.h"
#include "core/replay/reference.h"

namespace tilesmith::importer {

// Nothing unless the inputs and the result are small, and known without running the model.
std::optional<Term> FoldOnHost(Translation& translation, const v1::Node& op,
                               const std::vector<Term>& inputs);

// a / b, with any factors that they share taken out.
Expr Quotient(const Shape& a, const Shape& b);

// A kernel of `op` alone, on dense inputs, for the replayer's reference.
v1::TileRequest LoneKernel(v1::Node op, const std::vector<std::optional<TensorType>>& inputs,
                           size_t results);

}  // namespace tilesmith::importer
