#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tilesmith/v1/kernel.pb.h"

namespace tilesmith::model {

// Nodes that are planned or left out together: neighbours of one origin.
using Unit = std::vector<int>;

// Checks the graph's names, and gives its units in an order in which they can run.
absl::StatusOr<std::vector<Unit>> OrderNodes(const v1::Graph& graph);

inline bool IsExternal(const v1::Node& node) { return node.op() == "External"; }

// Of each of its results.
std::vector<std::string> ResultNames(const v1::Node& node);

// `error`, as a fault of the model's node at `index`.
absl::Status AtNode(const absl::Status& error, const v1::Graph& graph, int index);

}  // namespace tilesmith::model
