// A request's graph with every shape and dtype worked out, by the replayer's own inference.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/replay/meaning.h"
#include "core/replay/number.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith::replay {

using Shape = std::vector<int64_t>;

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;
  int64_t elements = 1;
};

// An input or the result of one op. Implicit conversions and left-out bounds are values too.
struct Value : TensorType {
  std::string name;
  Operation operation = {Op::kInput};
  // Places in Model::values, all earlier than this one.
  std::vector<size_t> operands;
  Word constant = 0;
  // The reduced axes, or the one axis that the op works along.
  std::vector<int64_t> axes;
  // CumSum: it runs from the end. TopK: this is its second result.
  bool reverse = false;
  bool gives_indices = false;
  // An op that only moves its one operand: element `index` is that operand's element start +
  // sum(index[i] * strides[i]), in row-major order.
  int64_t start = 0;
  Shape strides;
  // If this feeds the indices of gathers or scatters, the shortest axis that they index; else -1.
  int64_t index_limit = -1;
};

struct Model {
  // The inputs, then what the outputs need. An input with strides is the flat run of elements from
  // its first to its last, and a later value views it.
  std::vector<Value> values;
  size_t input_count = 0;
  std::vector<size_t> outputs;
  // For each output: the input whose memory it takes, if it is in place.
  std::vector<std::optional<size_t>> in_place_of;
};

// Gives an input's element by its place in row-major order, so that a huge table needs no memory.
using Source = std::function<Word(int64_t)>;

// Both give INVALID_ARGUMENT for what they cannot make sense of.
absl::StatusOr<TensorType> TypeOf(const v1::Tensor& tensor, const v1::TileRequest& request);
absl::StatusOr<Model> InferModel(const v1::TileRequest& request);

}  // namespace tilesmith::replay
