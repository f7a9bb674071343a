// The replayer's own shape inference.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/base/error.h"
#include "core/replay/model.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::replay {

template <typename... Parts>
absl::Status Unreadable(const std::string& name, const Parts&... problem) {
  return Malformed("kernel", "the replayer cannot make sense of \"", name, "\": ", problem...);
}

// Row-major; all 0 for an empty tensor.
Shape DenseStrides(const Shape& shape);
// Of a dense tensor of shape `from`, along the axes of `to`.
Shape BroadcastStrides(const Shape& from, const Shape& to);

// All but the last two axes.
Shape BatchAxesOf(const Shape& shape);

// Fills in the shape, elements, axes, start and strides of `value`, whose operands are in `model`.
absl::Status InferShape(const v1::TileRequest& request, const Model& model, const v1::Node& node,
                        Value& value);

// Fills in the strides of `view`, which has the type of `input`, and gives the memory under it.
absl::StatusOr<TensorType> InferStrides(const v1::TileRequest& request, const v1::Tensor& input,
                                        Value& view);

}  // namespace tilesmith::replay
