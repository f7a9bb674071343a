// A PlanCall request once it has been read, and the three ways to answer it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/base/dtype.h"
#include "core/graph/graph.h"
#include "core/platform/chip.h"
#include "core/space/tensor.h"
#include "core/target/op_table.h"
#include "tilesmith/v1/error.pb.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith {

struct RequestedOp {
  const TensorType& Input(size_t index) const { return graph.values[index].type; }
  absl::Status Refusal(v1::Reason reason, absl::string_view message) const;
  // DOES_NOT_FIT if UB cannot hold `bytes`.
  absl::Status CheckFits(int64_t bytes) const;
  // Whether a value of one element is in a tile, and not in a variable.
  bool HasScalarsInTiles() const;
  // The statement after which the scalar unit may read such a tile.
  std::string WaitForScalars() const;

  const v1::PlanCallRequest& request;
  const Chip& chip;
  Op op = Op::kInput;
  // The inputs, and then the node in a graph's normal form.
  Graph graph;
  DType dtype = DType::kFloat32;  // Of the data operands.
  TensorType result;
  // Their names in the text.
  std::vector<std::string> sources;
  std::vector<std::string> destinations;
};

// `shape` with its last axis rounded up, or [multiple] for a scalar.
Shape PaddedShape(Shape shape, int64_t multiple);
// With its rows padded to blocks.
int64_t TileBytes(const TensorType& type);

// Returns the buffer's name in the text.
std::string AddScratch(v1::PlanCallResponse& response, int64_t bytes,
                       v1::Lifetime lifetime = v1::LIFETIME_CALL);

absl::StatusOr<v1::PlanCallResponse> PlanAutoFuseExpand(const RequestedOp& tiles);
absl::StatusOr<v1::PlanCallResponse> PlanAutoFuseReduction(const RequestedOp& tiles);
absl::StatusOr<v1::PlanCallResponse> PlanDeviceLibraryCalls(const RequestedOp& tiles);

}  // namespace tilesmith
