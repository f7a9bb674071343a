// The naive evaluation of a graph, one whole tensor at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/replay/inputs.h"
#include "core/replay/interval.h"
#include "core/replay/model.h"

namespace tilesmith::replay {

// What each output may hold. Nothing if the graph gathers from an empty axis.
std::optional<std::vector<std::vector<Interval>>> EvaluateGraph(const Model& model,
                                                                const std::vector<Source>& inputs,
                                                                const Tolerance& tolerance);

// The elements that EvaluateGraph reads or makes, saturating. Each may take 16 B. Inputs are not
// counted, since a Source needs no memory.
int64_t ReferenceWork(const Model& model);

}  // namespace tilesmith::replay
