#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/model/model.h"
#include "core/model/order_nodes.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::model {

// What an earlier reading of the same graph found.
struct Refusals {
  std::map<int, v1::ErrorDetail> by_node;
  absl::flat_hash_map<std::string, TensorType> types;  // Of every name.
};

struct LeftOutStep {
  StepId step = kNoStep;
  Unit nodes;
  v1::ErrorDetail why;
  // Names, for each of the step's inputs and results.
  std::vector<std::string> reads;
  std::vector<std::string> writes;
};

struct Output {
  std::string name;
  ValueId value = kNoValue;  // All of its base, which no other output has.
  ValueId overwrites = kNoValue;
  // Its producer writes over the input that it alone reads. Otherwise, an output that overwrites is
  // a copy that runs after all else.
  bool is_in_place = false;
};

// The request's names for a model's values.
struct Interface {
  absl::flat_hash_map<std::string, ValueId> values;
  std::vector<LeftOutStep> left_out;
  std::vector<Output> outputs;
};

// Fills an empty model. Units with a refused node are left out. Errors name the node.
absl::StatusOr<Interface> ReadModel(const v1::Graph& graph, const std::vector<Unit>& units,
                                    const Refusals& refusals, Model& model);

}  // namespace tilesmith::model
