#include "core/model/kernel_writer.h"

#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/expr/text.h"

namespace tilesmith::model {
namespace {

class KernelWriter {
 public:
  explicit KernelWriter(const Model& model) : model_(model) {}

  std::optional<WrittenKernel> Write(const KernelSteps& kernel) && {
    for (const StepId id : kernel.steps) {
      const Step& step = model_.step(id);
      for (const ValueId input : step.inputs) {
        if (input != kNoValue && !Provide(input)) return std::nullopt;
      }
      AddStep(step);
    }
    for (const ValueId store : kernel.stores) {
      const std::string& name = names_.at(store);
      written_.graph.add_outputs(name);
      if (const Step& step = model_.step(model_[store].step); step.overwrites != kNoValue)
        (*written_.graph.mutable_in_place())[name] = names_.at(step.overwrites);
    }
    return std::move(written_);
  }

 private:
  bool Provide(ValueId id) {
    std::vector<ValueId> views;
    while (!names_.contains(id)) {
      const Value& value = model_[id];
      const ValueId base = value.layout.base;
      if (base != kNoValue && !IsComputedHere(base)) {
        AddInput(id);
      } else if (model_.IsWhole(id)) {
        names_[id] = WithShape("Reshape", std::string(names_.at(base)), model_[base].type.shape,
                               value.type.shape);
      } else if (value.layout.needs_memory) {
        return false;
      } else if (const Step& step = model_.step(value.step); step.inputs.empty()) {
        AddStep(step);
      } else {
        views.push_back(std::exchange(id, step.inputs[0]));
      }
    }
    for (; !views.empty(); views.pop_back()) AddStep(model_.step(model_[views.back()].step));
    return true;
  }

  bool IsComputedHere(ValueId base) const {
    return names_.contains(base) && !inputs_.contains(base);
  }

  // An axis that repeats is read once, and expanded on chip.
  void AddInput(ValueId id) {
    const Value& value = model_[id];
    TensorType read = value.type;
    for (size_t axis = 0; axis < read.shape.size(); ++axis) {
      if (value.layout.strides[axis].Is(0) && !read.shape[axis].Is(0) &&
          !ElementsIn(value.type.shape).Is(0))
        read.shape[axis] = 1;
    }
    const std::string name = absl::StrCat("x", written_.reads.size());
    *written_.graph.add_inputs() = StridedTensor(name, read, value.layout.strides);
    written_.reads.push_back(id);
    inputs_.insert(id);
    names_[id] = WithShape("Expand", name, read.shape, value.type.shape);
  }

  std::string NextName() { return absl::StrCat("t", count_++); }

  std::string WithShape(absl::string_view op, const std::string& name, const Shape& from,
                        const Shape& to) {
    return from == to ? name : AddMove(op, name, to);
  }

  std::string AddMove(absl::string_view op, const std::string& name, const Shape& to) {
    v1::Node& node = *written_.graph.add_nodes() = NodeOf(op);
    node.add_inputs(name);
    node.set_output(NextName());
    WriteShape(to, node);
    return node.output();
  }

  void AddStep(const Step& step) {
    v1::Node& node = *written_.graph.add_nodes() = *step.node;
    for (const ValueId input : step.inputs)
      node.add_inputs(input == kNoValue ? "" : names_.at(input));
    for (const ValueId result : step.results) {
      names_[result] = *(step.results.size() == 1 ? node.mutable_output() : node.add_outputs()) =
          NextName();
    }
    if (step.reshapes_result)
      names_[step.results[0]] =
          AddMove("Reshape", node.output(), model_[step.results[0]].type.shape);
  }

  const Model& model_;
  WrittenKernel written_;
  absl::flat_hash_map<ValueId, std::string> names_;
  absl::flat_hash_set<ValueId> inputs_;
  int count_ = 0;
};

}  // namespace

v1::Tensor StridedTensor(absl::string_view name, const TensorType& type, const Shape& strides) {
  v1::Tensor tensor = TensorOf(name, type);
  if (IsDense(type.shape, strides)) return tensor;
  const Shape dense = DenseStrides(type.shape);
  for (size_t axis = 0; axis < strides.size(); ++axis)
    tensor.add_strides(ToString(type.shape[axis].Is(1) ? dense[axis] : strides[axis]));
  return tensor;
}

std::optional<WrittenKernel> WriteKernel(const Model& model, const KernelSteps& kernel) {
  return KernelWriter(model).Write(kernel);
}

}  // namespace tilesmith::model
