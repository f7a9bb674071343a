#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/space/dim_check.h"
#include "core/space/tensor.h"
#include "core/target/call.h"
#include "core/target/op_table.h"
#include "tilesmith/v1/kernel.pb.h"

namespace tilesmith {

using ValueId = int;

// Of a value that the scheduler has made up.
inline constexpr int kNoOrigin = -1;

struct Value {
  Op op = Op::kInput;
  TensorType type;
  absl::InlinedVector<ValueId, 3> inputs;
  int origin = 0;  // Its place among the graph's inputs or its nodes.
  // A reduction's axes, in order; Transpose's permutation; the one axis of Slice, Concat and
  // Gather.
  absl::InlinedVector<int, 4> axes;
  Expr start;  // Slice.
  Expr step = 1;
  Scalar scalar;
  double alpha = 0;
  bool approximate = false;
  bool fmod = false;
  bool shifts_left = false;
  bool exclusive = false;
  bool smallest = false;
  bool gives_indices = false;  // Which of a TopK's two results it is.
  bool is_causal = false;
  std::optional<double> scale;
  // A product or an attention that is cut into parts; see split_product.h.
  bool is_partial = false;
  Shape strides;  // View: of its elements in its input, which is a strided input's memory.
};

// A checked graph in a normal form: reductions keep their axes, a Slice has one axis, Min and Max
// have two operands, TopK ranks the last axis, CumSum runs forwards, there is no Clip, every
// constant has a dtype, a MatMul's operands have two axes or more, and an attention's mask has
// four.
struct Graph {
  std::vector<Value> values;  // Each after its inputs.
  std::vector<ValueId> outputs;
  std::vector<std::string> dims;
  std::vector<DimCheck> checks;
  // Places in the caller's lists: an output, and the input whose memory it takes.
  std::vector<std::pair<int, int>> in_place;

  const Value& operator[](ValueId id) const { return values[id]; }
  ValueId Add(Value value) {
    values.push_back(std::move(value));
    return static_cast<ValueId>(values.size()) - 1;
  }
};

// Checks a caller's graph and infers its shapes and dtypes. Errors name the node.
absl::StatusOr<Graph> ReadGraph(const v1::Graph& message, WorkBudget& budget);

// For each value, whether an output depends on it.
std::vector<bool> LiveValues(const Graph& graph);

}  // namespace tilesmith
