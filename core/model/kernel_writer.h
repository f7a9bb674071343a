#pragma once

#include <optional>
#include <vector>

#include "core/model/model.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::model {

struct KernelSteps {
  std::vector<StepId> steps;  // Computed ones, in an order in which they can run.
  std::vector<ValueId> stores;
};

struct WrittenKernel {
  v1::Graph graph;
  std::vector<ValueId> reads;  // For each input of the graph, whose first element is the value's.
};

// Names count up from 0, so equal layers give equal graphs. A view of what another kernel stored
// becomes an input with strides, and a view between two of the steps becomes nodes. Nothing if such
// a view has no nodes.
std::optional<WrittenKernel> WriteKernel(const Model& model, const KernelSteps& kernel);

// With strides, unless it is dense.
v1::Tensor StridedTensor(absl::string_view name, const TensorType& type, const Shape& strides);

}  // namespace tilesmith::model
