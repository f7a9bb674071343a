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

// What a value's elements stand for, where ordinary numbers would test too little. A value with
// several roles takes the last of them.
struct Role {
  enum Kind : uint8_t { kData, kAttendedValues, kMask, kGroupEnds, kIndices };
  Kind kind = kData;
  // In that order: nothing; how many values to leave at 0 for each that is not; the number of keys;
  // the number of rows; and the shortest axis that is indexed.
  int64_t extent = 0;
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
  // Attention.
  bool is_causal = false;
  std::optional<double> scale;
  Role role;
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
