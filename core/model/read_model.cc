#include "core/model/read_model.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "core/base/names.h"
#include "core/graph/read_node.h"
#include "core/model/composites.h"

namespace tilesmith::model {
namespace {

class ModelReader {
 public:
  ModelReader(const v1::Graph& graph, const Refusals& refusals, Model& model)
      : graph_(graph), refusals_(refusals), model_(model) {}

  absl::StatusOr<Interface> Read(const std::vector<Unit>& units) && {
    for (int i = 0; i < graph_.inputs_size(); ++i) TS_RETURN_IF_ERROR(ReadInput(i));
    for (const Unit& unit : units) {
      const auto refused =
          std::ranges::find_if(unit, [&](int node) { return refusals_.by_node.contains(node); });
      Unit omitted;
      for (const int node : unit) {
        // Other units may share a constant, and the caller has no tensor for it.
        if (refused != unit.end() && graph_.nodes(node).op() != "Constant") {
          omitted.push_back(node);
          continue;
        }
        model_.SetOrigin(node);
        IsExternal(graph_.nodes(node)) ? ReadExternal(node) : ReadNode(graph_.nodes(node));
        TS_RETURN_IF_ERROR(AtNode(model_.TakeStatus(), graph_, node));
      }
      if (!omitted.empty()) LeaveOutRefused(omitted, refusals_.by_node.at(*refused));
    }
    TS_RETURN_IF_ERROR(ReadOutputs());
    TS_RETURN_IF_ERROR(model_.TakeStatus());
    return std::move(interface_);
  }

 private:
  absl::Status ReadInput(int index) {
    const std::string field = absl::StrCat("graph.inputs[", index, "]");
    v1::Tensor tensor = graph_.inputs(index);
    if (!tensor.strides().empty() && tensor.strides_size() != tensor.shape_size()) {
      return Malformed(field, "has ", tensor.strides_size(), " strides for ", tensor.shape_size(),
                       " axes; give one for each, or none");
    }
    tensor.clear_strides();
    std::vector<DimCheck> checks;
    TS_ASSIGN_OR_RETURN(TensorType type, ReadTensor(tensor, field, &checks));
    Shape strides;
    for (const std::string& text : graph_.inputs(index).strides()) {
      TS_ASSIGN_OR_RETURN(strides.emplace_back(), ReadSize(text, field + ".strides", &checks));
    }
    model_.Require(checks);
    interface_.values[tensor.name()] = model_.AddInput(std::move(type), std::move(strides));
    if (model_.ok()) return absl::OkStatus();
    const v1::ErrorDetail detail = DetailOf(model_.TakeStatus());
    return Refuse(detail.reason(), field, detail.problem());
  }

  void ReadNode(const v1::Node& node) {
    std::vector<ValueId> inputs;
    for (const std::string& name : node.inputs())
      inputs.push_back(name.empty() ? kNoValue : interface_.values.at(name));
    const std::vector<ValueId> results = AddNode(model_, node, std::move(inputs));
    if (model_.ok()) Name(ResultNames(node), results);
  }

  void Name(const std::vector<std::string>& names, const std::vector<ValueId>& values) {
    for (size_t i = 0; i < names.size(); ++i) {
      if (!names[i].empty()) interface_.values[names[i]] = values[i];
    }
  }

  void ReadExternal(int index) {
    const v1::Node& node = graph_.nodes(index);
    model_.Fail(CheckAttributes(node, kLoneNode, "outputs results reason"));
    if (std::ssize(ResultNames(node)) != node.results_size())
      model_.Bad("needs one of `results` for each of its outputs");
    std::vector<TensorType> types;
    std::vector<DimCheck> checks;
    for (const v1::Tensor& result : node.results()) {
      const absl::StatusOr<TensorType> type = ReadTensor(result, "", &checks);
      model_.Fail(type.status());
      types.push_back(type.value_or(TensorType()));
    }
    model_.Require(checks);
    if (!model_.ok()) return;
    const absl::Status why = Refuse(v1::REASON_UNSUPPORTED, "",
                                    node.reason().empty() ? "the caller runs it" : node.reason());
    LeaveOut({.nodes = {index},
              .why = DetailOf(AtNode(why, graph_, index)),
              .writes = ResultNames(node)},
             types);
  }

  void LeaveOutRefused(const Unit& nodes, const v1::ErrorDetail& why) {
    LeftOutStep step{.nodes = nodes, .why = why};
    std::vector<TensorType> types;
    for (const int node : nodes) {
      for (const std::string& name : ResultNames(graph_.nodes(node))) {
        if (name.empty()) continue;
        step.writes.push_back(name);
        types.push_back(refusals_.types.at(name));
      }
    }
    model_.SetOrigin(why.node());
    LeaveOut(std::move(step), types);
  }

  void LeaveOut(LeftOutStep step, const std::vector<TensorType>& types) {
    std::vector<ValueId> inputs;
    absl::flat_hash_set<absl::string_view> seen;
    for (const int node : step.nodes) {
      for (const std::string& name : graph_.nodes(node).inputs()) {
        const auto found = interface_.values.find(name);
        if (found == interface_.values.end() || !seen.insert(name).second) continue;
        // The caller knows the constants of an op that it sent, which have no dtype of their own.
        const StepId source = model_[found->second].step;
        if (!IsExternal(graph_.nodes(node)) && source != kNoStep &&
            model_.step(source).op == Op::kConstant)
          continue;
        step.reads.push_back(name);
        inputs.push_back(found->second);
      }
    }
    step.step = model_.LeaveOut(std::move(inputs), types);
    Name(step.writes, model_.step(step.step).results);
    for (size_t i = 0; i < step.writes.size(); ++i)
      left_out_names_[model_.step(step.step).results[i]] = step.writes[i];
    interface_.left_out.push_back(std::move(step));
  }

  absl::Status ReadOutputs() {
    if (graph_.outputs().empty() && interface_.left_out.empty())
      return Malformed("graph.outputs", "is empty; name at least one result");
    absl::flat_hash_set<absl::string_view> names;
    for (const std::string& name : graph_.outputs()) {
      const auto found = interface_.values.find(name);
      if (found == interface_.values.end()) {
        return Malformed("graph.outputs", Quote(name),
                         " is no input or node's output; check its spelling");
      }
      if (names.insert(name).second) interface_.outputs.push_back({name, found->second});
    }
    TS_RETURN_IF_ERROR(ReadInPlace(names));
    for (StepId id = 0; id < model_.step_count(); ++id) {
      if (model_.step(id).role == Role::kView) continue;
      for (const ValueId input : model_.step(id).inputs) {
        if (input != kNoValue) ++readers_[model_[input].layout.base];
      }
    }
    for (const Output& output : interface_.outputs) ++readers_[model_[output.value].layout.base];
    for (Output& output : interface_.outputs) GiveMemory(output);
    for (Output& output : interface_.outputs) {
      if (output.overwrites != kNoValue && !output.is_in_place) output.value = CopyOf(output.value);
    }
    return absl::OkStatus();
  }

  absl::Status ReadInPlace(const absl::flat_hash_set<absl::string_view>& outputs) {
    constexpr absl::string_view kField = "graph.inPlace";
    const std::map<std::string, std::string> pairs(graph_.in_place().begin(),
                                                   graph_.in_place().end());
    for (const auto& pair : pairs) {
      if (!outputs.contains(pair.first))
        return Malformed(kField, Quote(pair.first), " must be listed in `outputs`");
    }
    for (Output& output : interface_.outputs) {
      const auto pair = pairs.find(output.name);
      if (pair == pairs.end()) continue;
      if (!IsInput(pair->second) || !overwritten_.insert(interface_.values.at(pair->second)).second)
        return Malformed(kField, Quote(pair->second),
                         " is no input, or another output has taken it");
      output.overwrites = interface_.values.at(pair->second);
      const TensorType& ours = model_[output.value].type;
      const TensorType& theirs = model_[output.overwrites].type;
      const absl::Status clash =
          Malformed(kField, Quote(output.name), " is ", NameOf(ours.dtype), " ",
                    ShapeText(ours.shape), " but ", Quote(pair->second),
                    " is not; an output can take only a dense input of its dtype and shape");
      if (!model_.IsWhole(output.overwrites) || ours.dtype != theirs.dtype ||
          ours.shape.size() != theirs.shape.size())
        return clash;
      for (size_t axis = 0; axis < ours.shape.size(); ++axis)
        model_.Require(Equal(ours.shape[axis], theirs.shape[axis]), clash);
    }
    return absl::OkStatus();
  }

  // Inputs are the first values, in order.
  bool IsInput(const std::string& name) const {
    const auto found = interface_.values.find(name);
    return found != interface_.values.end() && found->second <= graph_.inputs_size() &&
           graph_.inputs(found->second - 1).name() == name;
  }

  // The operand of the output's producer that it can write over, if there is one.
  ValueId OperandInPlace(const Output& output) const {
    const Value& base = model_[model_[output.value].layout.base];
    if (base.step == kNoStep || model_.step(base.step).role != Role::kCompute) return kNoValue;
    const Step& step = model_.step(base.step);
    const OpKind kind = InfoOf(step.op).kind;
    const bool is_pointwise = kind == OpKind::kArithmetic || kind == OpKind::kElementwise;
    if (!is_pointwise && step.op != Op::kScatterND) return kNoValue;
    for (const ValueId input :
         absl::MakeConstSpan(step.inputs).first(is_pointwise ? step.inputs.size() : 1)) {
      if (input != kNoValue && model_[input].layout.base == output.overwrites &&
          model_.IsWhole(input) && model_[input].type.shape == base.type.shape &&
          readers_.at(output.overwrites) == 1)
        return input;
    }
    return kNoValue;
  }

  void GiveMemory(Output& output) {
    const ValueId base = model_[output.value].layout.base;
    if (output.overwrites != kNoValue) {
      if (model_.IsWhole(output.value)) {
        const ValueId operand = OperandInPlace(output);
        const bool is_direct = operand != kNoValue && taken_.insert(base).second;
        if (is_direct) model_.step(model_[base].step).overwrites = operand;
        output.is_in_place = is_direct || base == output.overwrites;
      }
      // The last copies must not read what one of them writes.
      if (!output.is_in_place && overwritten_.contains(base)) output.value = CopyOf(output.value);
      return;
    }
    if (IsInput(output.name)) {
      if (overwritten_.contains(base) || !model_.IsWhole(base))
        model_.Fail(
            Malformed("graph.outputs", Quote(output.name),
                      " is an input that has strides or is overwritten; list an Identity of it"));
      return;
    }
    const auto left_out = left_out_names_.find(base);
    const bool is_its_own = model_.IsWhole(output.value) && model_[base].step != kNoStep &&
                            (left_out == left_out_names_.end() || left_out->second == output.name);
    if (!is_its_own || !taken_.insert(base).second) output.value = CopyOf(output.value);
  }

  ValueId CopyOf(ValueId value) {
    const StepId source = model_[value].step;
    model_.SetOrigin(source == kNoStep ? NodeThatGives(value) : model_.step(source).origins[0]);
    return model_.Copy(value);
  }

  // An Identity adds no step, so its place has to be looked for. -1 if there is none.
  int NodeThatGives(ValueId input) {
    for (int i = identities_.empty() ? 0 : graph_.nodes_size(); i < graph_.nodes_size(); ++i) {
      const auto found = interface_.values.find(NameOf(graph_.nodes(i)));
      if (found != interface_.values.end()) identities_.emplace(found->second, i);
    }
    const auto found = identities_.find(input);
    return found == identities_.end() ? -1 : found->second;
  }

  const v1::Graph& graph_;
  const Refusals& refusals_;
  Model& model_;
  Interface interface_;
  absl::flat_hash_map<ValueId, std::string> left_out_names_;
  absl::flat_hash_map<ValueId, int> identities_;
  absl::flat_hash_map<ValueId, int> readers_;  // Of each base: steps and outputs.
  absl::flat_hash_set<ValueId> overwritten_;
  absl::flat_hash_set<ValueId> taken_;  // Bases that are an output's.
};

}  // namespace

absl::StatusOr<Interface> ReadModel(const v1::Graph& graph, const std::vector<Unit>& units,
                                    const Refusals& refusals, Model& model) {
  return ModelReader(graph, refusals, model).Read(units);
}

}  // namespace tilesmith::model
