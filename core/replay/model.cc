#include "core/replay/model.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/base/error.h"

namespace tilesmith::replay {
namespace {

template <typename... Parts>
absl::Status Unreadable(const std::string& name, const Parts&... problem) {
  return Malformed("kernel", "the replayer cannot make sense of \"", name, "\": ", problem...);
}

// For a Tensor or a Node.
template <typename Shaped>
absl::StatusOr<Shape> BindShape(const Shaped& shaped, const std::string& name,
                                const v1::TileRequest& request) {
  Shape shape(shaped.shape().begin(), shaped.shape().end());
  int next = 0;
  for (int64_t& size : shape) {
    if (size == -1 && next < shaped.dynamic_dims_size()) {
      const auto found = request.dims().find(shaped.dynamic_dims(next++));
      if (found != request.dims().end()) size = found->second;
    }
    if (size < 0) return Unreadable(name, "a size is negative or unbound");
  }
  return shape;
}

absl::Status CountElements(const std::string& name, TensorType& type) {
  type.elements = std::ranges::count(type.shape, 0) > 0 ? 0 : 1;
  for (const int64_t size : type.shape) {
    if (__builtin_mul_overflow(type.elements, size, &type.elements)) {
      return Unreadable(name, "its size passes 64 bits");
    }
  }
  return absl::OkStatus();
}

absl::Status BroadcastInto(Value& value, const Shape& other) {
  Shape& shape = value.shape;
  if (shape.size() < other.size()) shape.insert(shape.begin(), other.size() - shape.size(), 1);
  for (size_t i = 0; i < other.size(); ++i) {
    int64_t& size = shape[shape.size() - other.size() + i];
    if (size == 1) size = other[i];
    if (other[i] != 1 && other[i] != size) return Unreadable(value.name, "shapes clash");
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> AxisOf(const Value& value, int64_t axis, const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  if (axis < -rank || axis >= rank) return Unreadable(value.name, "there is no axis ", axis);
  return axis < 0 ? axis + rank : axis;
}

absl::Status InferReduction(const v1::Node& node, const Shape& from, Value& value) {
  for (const int64_t given : node.axes()) {
    TS_ASSIGN_OR_RETURN(const int64_t axis, AxisOf(value, given, from));
    value.axes.push_back(axis);
  }
  const Op op = value.formula.op;
  const bool needs_terms = op == Op::kReduceMax || op == Op::kReduceMin || op == Op::kArgMax;
  for (int64_t axis = 0; axis < std::ssize(from); ++axis) {
    if (node.axes().empty()) value.axes.push_back(axis);
    const bool reduced = std::ranges::count(value.axes, axis) > 0;
    if (reduced && needs_terms && from[axis] == 0) return Unreadable(value.name, "it has no terms");
    if (!reduced || node.keep_dims()) value.shape.push_back(reduced ? 1 : from[axis]);
  }
  if (op == Op::kArgMax) value.dtype = DType::kInt64;
  if (op == Op::kReduceAny || op == Op::kReduceAll) value.dtype = DType::kBool;
  return absl::OkStatus();
}

absl::Status InferTranspose(const v1::Node& node, const Shape& from, Value& value) {
  for (int64_t i = 0; i < std::ssize(from); ++i) {
    const int64_t given = i < node.perm_size() ? node.perm(static_cast<int>(i)) : -1 - i;
    TS_ASSIGN_OR_RETURN(const int64_t axis, AxisOf(value, given, from));
    if (std::ranges::count(value.axes, axis) > 0) return Unreadable(value.name, "an axis repeats");
    value.axes.push_back(axis);
    value.shape.push_back(from[axis]);
  }
  return absl::OkStatus();
}

absl::Status InferSlice(const v1::Node& node, const Shape& from, Value& value) {
  if (node.ends_size() != node.starts_size()) return Unreadable(value.name, "ends are missing");
  value.shape = from;
  value.starts.assign(from.size(), 0);
  value.steps.assign(from.size(), 1);
  for (int i = 0; i < node.starts_size(); ++i) {
    TS_ASSIGN_OR_RETURN(const int64_t axis,
                        AxisOf(value, i < node.axes_size() ? node.axes(i) : i, from));
    const auto clamp = [size = from[axis]](int64_t place) {
      return std::clamp<int64_t>(place < 0 ? place + size : place, 0, size);
    };
    const int64_t step = i < node.steps_size() ? node.steps(i) : 1;
    if (step < 1) return Unreadable(value.name, "a step is not positive");
    const int64_t length = clamp(node.ends(i)) - clamp(node.starts(i));
    value.starts[axis] = clamp(node.starts(i));
    value.shape[axis] = length <= 0 ? 0 : (length - 1) / step + 1;
    value.steps[axis] = value.shape[axis] > 1 ? step : 1;
  }
  return absl::OkStatus();
}

class Inference {
 public:
  explicit Inference(const v1::TileRequest& request) : request_(request) {}

  absl::StatusOr<Model> Run() {
    const v1::Graph& graph = request_.kernel().graph();
    for (const v1::Tensor& input : graph.inputs()) {
      TS_ASSIGN_OR_RETURN(const TensorType type, TypeOf(input, request_));
      places_[input.name()] = Append({type, input.name()});
    }
    model_.input_count = model_.values.size();
    for (const v1::Node& node : graph.nodes()) nodes_[node.output()] = &node;
    for (const std::string& output : graph.outputs()) {
      TS_RETURN_IF_ERROR(Resolve(output));
      model_.outputs.push_back(places_[output]);
    }
    MarkIndices();
    return std::move(model_);
  }

 private:
  size_t Append(Value value) {
    model_.values.push_back(std::move(value));
    return model_.values.size() - 1;
  }

  size_t AppendConstant(DType dtype, Word constant) {
    return Append({{dtype}, "constant", {Op::kConstant}, {}, constant});
  }

  size_t AppendConstant(const v1::Node& node, DType dtype) {
    return AppendConstant(dtype, node.has_int_value()
                                     ? Convert(node.int_value(), DType::kInt64, dtype)
                                     : Convert(AsWord(node.value()), DType::kFloat64, dtype));
  }

  size_t Converted(size_t place, DType dtype) {
    const Value& from = model_.values[place];
    if (from.dtype == dtype) return place;
    return Append(
        {{dtype, from.shape, from.elements}, from.name, {Op::kCast, from.dtype, dtype}, {place}});
  }

  // Depth first with its own stack, since a chain may be 10,000 nodes long.
  absl::Status Resolve(const std::string& output) {
    std::vector<std::string> stack = {output};
    absl::flat_hash_set<std::string> opened;
    while (!stack.empty()) {
      const std::string name = stack.back();
      if (places_.contains(name)) {
        stack.pop_back();
        continue;
      }
      const auto found = nodes_.find(name);
      if (found == nodes_.end()) return Unreadable(name, "nothing has that name");
      const size_t depth = stack.size();
      for (const std::string& input : found->second->inputs()) {
        if (!input.empty() && !places_.contains(input)) stack.push_back(input);
      }
      if (stack.size() == depth) {
        TS_ASSIGN_OR_RETURN(const size_t place, Infer(*found->second));
        places_[name] = place;
      } else if (!opened.insert(name).second) {
        return Unreadable(name, "it depends on itself");
      }
    }
    return absl::OkStatus();
  }

  const v1::Node* UntypedConstant(const std::string& name) const {
    const auto found = nodes_.find(name);
    if (found == nodes_.end()) return nullptr;
    return found->second->op() == "Constant" && found->second->to().empty() ? found->second
                                                                            : nullptr;
  }

  DType DataType(const v1::Node& node, Op op) const {
    DType dtype = DType::kInt64;
    const int end = op == Op::kGather ? 1 : node.inputs_size();
    for (int i = op == Op::kWhere ? 1 : 0; i < end; ++i) {
      if (node.inputs(i).empty()) continue;
      const DType own = model_.values[places_.at(node.inputs(i))].dtype;
      if (UntypedConstant(node.inputs(i)) == nullptr) return own;
      if (IsFloat(own)) dtype = own;
    }
    return dtype;
  }

  absl::Status BindOperands(const v1::Node& node, Value& value) {
    const Op op = value.formula.op;
    const int given = node.inputs_size();
    const bool variadic = op == Op::kMin || op == Op::kMax || op == Op::kConcat;
    const int most = IsElementwise(op) ? static_cast<int>(ArityOf(op)) : op == Op::kGather ? 2 : 1;
    if (given < (variadic || op == Op::kClip ? 1 : most) || (!variadic && given > most)) {
      return Unreadable(value.name, "it has ", given, " inputs");
    }
    value.dtype = DataType(node, op);
    value.formula.operands = value.dtype;
    for (int i = 0; i < (variadic ? given : most); ++i) {
      const bool is_condition = op == Op::kWhere && i == 0;
      const bool is_index = op == Op::kGather && i == 1;
      const DType wanted = is_condition ? DType::kBool : is_index ? DType::kInt64 : value.dtype;
      size_t place = 0;
      if (i >= given || node.inputs(i).empty()) {
        if (op != Op::kClip || i == 0) return Unreadable(value.name, "an input has no name");
        place = AppendConstant(wanted, Extreme(wanted, i == 2));
      } else if (const v1::Node* constant = UntypedConstant(node.inputs(i))) {
        place = AppendConstant(*constant, wanted);
      } else {
        place = places_.at(node.inputs(i));
      }
      if (is_condition || is_index) place = Converted(place, wanted);
      if (model_.values[place].dtype != wanted && op != Op::kPow) {
        return Unreadable(value.name, "dtypes clash");
      }
      value.operands.push_back(place);
    }
    return absl::OkStatus();
  }

  absl::Status InferJoin(const v1::Node& node, const Shape& from, Value& value) const {
    TS_ASSIGN_OR_RETURN(const int64_t axis, AxisOf(value, node.axis(), from));
    value.axes = {axis};
    value.shape = from;
    if (value.formula.op == Op::kGather) {
      const Shape& indices = model_.values[value.operands[1]].shape;
      value.shape.insert(value.shape.erase(value.shape.begin() + axis), indices.begin(),
                         indices.end());
      return absl::OkStatus();
    }
    for (size_t i = 1; i < value.operands.size(); ++i) {
      Shape part = model_.values[value.operands[i]].shape;
      if (part.size() != from.size() ||
          __builtin_add_overflow(value.shape[axis], std::exchange(part[axis], from[axis]),
                                 &value.shape[axis]) ||
          part != from) {
        return Unreadable(value.name, "shapes clash");
      }
    }
    return absl::OkStatus();
  }

  absl::Status InferShape(const v1::Node& node, Value& value) const {
    const Op op = value.formula.op;
    const Shape& from = model_.values[value.operands[0]].shape;
    if (IsReduction(op)) return InferReduction(node, from, value);
    if (op == Op::kTranspose) return InferTranspose(node, from, value);
    if (op == Op::kSlice) return InferSlice(node, from, value);
    if (op == Op::kConcat || op == Op::kGather) return InferJoin(node, from, value);
    if (op == Op::kReshape || op == Op::kExpand) {
      TS_ASSIGN_OR_RETURN(value.shape, BindShape(node, value.name, request_));
      if (op == Op::kReshape) return absl::OkStatus();
    }
    for (const size_t operand : value.operands) {
      TS_RETURN_IF_ERROR(BroadcastInto(value, model_.values[operand].shape));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<size_t> Infer(const v1::Node& node) {
    const std::optional<Op> op = FindOp(node.op());
    if (!op || *op > Op::kConstant || *op == Op::kBitwiseAnd) {
      return Unreadable(node.output(), "its op is unknown");
    }
    DType named = node.has_int_value() ? DType::kInt64 : DType::kFloat32;
    if (*op == Op::kCast || !node.to().empty()) {
      TS_ASSIGN_OR_RETURN(named, ParseDType(node.to(), "to"));
    }
    if (*op == Op::kConstant) return AppendConstant(node, named);

    Value value;
    value.name = node.output();
    value.formula = {.op = *op,
                     .alpha = node.has_alpha() ? node.alpha() : 0.01,
                     .approximate = node.approximate()};
    TS_RETURN_IF_ERROR(BindOperands(node, value));
    TS_RETURN_IF_ERROR(InferShape(node, value));
    TS_RETURN_IF_ERROR(CountElements(value.name, value));
    if (*op == Op::kReshape && value.elements != model_.values[value.operands[0]].elements) {
      return Unreadable(value.name, "it changes the number of elements");
    }
    if (*op == Op::kCast) value.dtype = named;
    if (GivesBool(*op)) value.dtype = DType::kBool;
    value.formula.result = value.dtype;
    if (*op == Op::kPow && model_.values[value.operands[1]].dtype != value.dtype) {
      const DType base = value.dtype;
      const DType wide = base == DType::kFloat64 ? base : DType::kFloat32;
      for (size_t& operand : value.operands) operand = Converted(operand, wide);
      value.dtype = value.formula.operands = value.formula.result = wide;
      return Converted(Append(std::move(value)), base);
    }
    return Append(std::move(value));
  }

  void MarkIndices() {
    for (size_t place = model_.values.size(); place-- > model_.input_count;) {
      const Value& value = model_.values[place];
      const Op op = value.formula.op;
      for (size_t i = 0; i < value.operands.size(); ++i) {
        int64_t limit = value.index_limit;
        if (op == Op::kGather && i == 1) {
          limit = model_.values[value.operands[0]].shape[value.axes[0]];
        } else if (op == Op::kArgMax || GivesBool(op) || (op == Op::kWhere && i == 0)) {
          limit = -1;
        }
        int64_t& own = model_.values[value.operands[i]].index_limit;
        if (limit >= 0 && (own < 0 || limit < own)) own = limit;
      }
    }
  }

  const v1::TileRequest& request_;
  absl::flat_hash_map<std::string, const v1::Node*> nodes_;
  absl::flat_hash_map<std::string, size_t> places_;
  Model model_;
};

}  // namespace

absl::StatusOr<TensorType> TypeOf(const v1::Tensor& tensor, const v1::TileRequest& request) {
  TensorType type;
  TS_ASSIGN_OR_RETURN(type.dtype, ParseDType(tensor.dtype(), "dtype"));
  TS_ASSIGN_OR_RETURN(type.shape, BindShape(tensor, tensor.name(), request));
  TS_RETURN_IF_ERROR(CountElements(tensor.name(), type));
  return type;
}

absl::StatusOr<Model> InferModel(const v1::TileRequest& request) {
  return Inference(request).Run();
}

}  // namespace tilesmith::replay
