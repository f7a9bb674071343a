#include "core/replay/model.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/base/error.h"
#include "core/replay/roles.h"
#include "core/replay/shapes.h"

namespace tilesmith::replay {
namespace {

// Whether operand `i` of `op` holds indices, or the ends of groups.
bool IsIndices(Op op, size_t i) {
  const Family family = FamilyOf(op);
  if (family == Family::kGroupedMatMul) return i == 2;
  return i == 1 && (family == Family::kGather || family == Family::kGatherElements ||
                    family == Family::kScatter);
}

bool IsMask(Op op, size_t i) { return op == Op::kAttention && i == 3; }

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
    const Places memories = places_;
    for (const v1::Tensor& input : graph.inputs()) {
      if (!input.strides().empty()) TS_RETURN_IF_ERROR(ViewWithStrides(input));
    }
    for (const v1::Node& node : graph.nodes()) {
      if (node.outputs().empty()) nodes_[node.output()] = &node;
      for (const std::string& output : node.outputs()) nodes_[output] = &node;
    }
    for (const std::string& output : graph.outputs()) {
      TS_RETURN_IF_ERROR(Resolve(output));
      model_.outputs.push_back(places_[output]);
      TS_RETURN_IF_ERROR(PlaceOutput(output, memories));
    }
    MarkRoles(model_);
    return std::move(model_);
  }

 private:
  using Places = absl::flat_hash_map<std::string, size_t>;

  size_t Append(Value value) {
    model_.values.push_back(std::move(value));
    return model_.values.size() - 1;
  }

  absl::Status ViewWithStrides(const v1::Tensor& input) {
    size_t& place = places_[input.name()];
    TensorType& memory = model_.values[place];
    Value view = {memory, input.name(), {Op::kCopy}, {place}};
    TS_ASSIGN_OR_RETURN(memory, InferStrides(request_, input, view));
    place = Append(std::move(view));
    return absl::OkStatus();
  }

  absl::Status PlaceOutput(const std::string& output, const Places& inputs) {
    std::optional<size_t>& place = model_.in_place_of.emplace_back();
    const auto& in_place = request_.kernel().graph().in_place();
    const auto wanted = in_place.find(output);
    if (wanted == in_place.end()) return absl::OkStatus();
    const auto input = inputs.find(wanted->second);
    const Value& value = model_.values[places_[output]];
    if (input == inputs.end() || model_.values[input->second].dtype != value.dtype ||
        model_.values[input->second].elements != value.elements) {
      return Unreadable(output, "it does not fit the input whose memory it takes");
    }
    place = input->second;
    return absl::OkStatus();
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
        TS_ASSIGN_OR_RETURN(const size_t place, Infer(*found->second, name));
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
    for (int i = op == Op::kWhere ? 1 : 0; i < node.inputs_size(); ++i) {
      if (node.inputs(i).empty() || IsIndices(op, i) || IsMask(op, i)) continue;
      const DType own = model_.values[places_.at(node.inputs(i))].dtype;
      if (UntypedConstant(node.inputs(i)) == nullptr) return own;
      if (IsFloat(own)) dtype = own;
    }
    return dtype;
  }

  absl::Status BindOperands(const v1::Node& node, Value& value) {
    const Op op = value.operation.op;
    const int given = node.inputs_size();
    const int most = RowOf(op).most_inputs;
    const bool variadic = most == kVariadic;
    if (given < RowOf(op).least_inputs || given > most) {
      return Unreadable(value.name, "it has ", given, " inputs");
    }
    value.dtype = DataType(node, op);
    value.operation.operands = value.dtype;
    for (int i = 0; i < (variadic ? given : most); ++i) {
      const bool is_condition = op == Op::kWhere && i == 0;
      const bool is_index = IsIndices(op, i);
      const DType wanted = is_condition ? DType::kBool : is_index ? DType::kInt64 : value.dtype;
      size_t place = 0;
      if (i >= given || node.inputs(i).empty()) {
        if (IsMask(op, i)) continue;
        if (op != Op::kClip || i == 0) return Unreadable(value.name, "an input has no name");
        place = AppendConstant(wanted, Extreme(wanted, i == 2));
      } else if (const v1::Node* constant = UntypedConstant(node.inputs(i))) {
        place = AppendConstant(*constant, wanted);
      } else {
        place = places_.at(node.inputs(i));
      }
      if (is_condition || is_index) place = Converted(place, wanted);
      if (model_.values[place].dtype != wanted && op != Op::kPow && !IsMask(op, i)) {
        return Unreadable(value.name, "dtypes clash");
      }
      value.operands.push_back(place);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<size_t> Infer(const v1::Node& node, const std::string& name) {
    const std::optional<Op> op = FindOp(node.op());
    if (!op) return Unreadable(name, "its op is unknown");
    DType named = node.has_int_value() || *op == Op::kIota ? DType::kInt64 : DType::kFloat32;
    if (*op == Op::kCast || !node.to().empty()) {
      TS_ASSIGN_OR_RETURN(named, ParseDType(node.to(), "to"));
    }
    if (*op == Op::kConstant) return AppendConstant(node, named);

    Value value;
    value.name = name;
    value.operation = OperationOf(*op, node);
    value.reverse = node.reverse();
    value.is_causal = node.is_causal();
    if (node.has_scale()) value.scale = node.scale();
    value.gives_indices = node.outputs_size() > 1 && name == node.outputs(1);
    TS_RETURN_IF_ERROR(BindOperands(node, value));
    TS_RETURN_IF_ERROR(InferShape(request_, model_, node, value));
    if (*op == Op::kArgMax || value.gives_indices) value.dtype = DType::kInt64;
    if (*op == Op::kCast || *op == Op::kIota) value.dtype = named;
    if (*op == Op::kMatMul || *op == Op::kGroupedMatMul) {
      value.dtype = !node.to().empty() ? named : IsFloat(value.dtype) ? value.dtype : DType::kInt32;
    }
    if (GivesBool(*op) || GivesBool(MeaningOf(*op).fold)) value.dtype = DType::kBool;
    value.operation.result = value.dtype;
    if (*op == Op::kPow && model_.values[value.operands[1]].dtype != value.dtype) {
      const DType base = value.dtype;
      const DType wide = base == DType::kFloat64 ? base : DType::kFloat32;
      for (size_t& operand : value.operands) operand = Converted(operand, wide);
      value.dtype = value.operation.operands = value.operation.result = wide;
      return Converted(Append(std::move(value)), base);
    }
    return Append(std::move(value));
  }

  const v1::TileRequest& request_;
  absl::flat_hash_map<std::string, const v1::Node*> nodes_;
  Places places_;
  Model model_;
};

}  // namespace

absl::StatusOr<Model> InferModel(const v1::TileRequest& request) {
  return Inference(request).Run();
}

}  // namespace tilesmith::replay
