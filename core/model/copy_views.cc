#include "core/model/copy_views.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace tilesmith::model {
namespace {

// Of a chain of views, so many nearest to the reader may be copied.
constexpr size_t kViewsTried = 6;

class ViewCopier {
 public:
  ViewCopier(Model& model, const Dataflow& dataflow, Pricer& pricer)
      : model_(model), dataflow_(dataflow), pricer_(pricer) {}

  // Earlier views go first, since one copy of a transpose may serve all slices of it.
  absl::Status Run() && {
    for (const StepId step : dataflow_.steps()) {
      if (model_.step(step).role == Role::kCompute) NoteReader(step, kNoValue);
    }
    for (const auto& [view, readers] : readers_) TS_RETURN_IF_ERROR(TryCopy(view, readers));
    return model_.TakeStatus();
  }

 private:
  bool HasStrides(ValueId id) const {
    const Value& value = model_[id];
    return value.layout.base != kNoValue && !IsDense(value.type.shape, value.layout.strides);
  }

  // `input`, the value that it is a view of, and so on while they have strides.
  std::vector<ValueId> ChainFrom(ValueId input) const {
    std::vector<ValueId> chain;
    while (input != kNoValue && HasStrides(input) && chain.size() < kViewsTried) {
      chain.push_back(input);
      const StepId step = model_[input].step;
      const bool has_node = step != kNoStep && model_.step(step).node != nullptr;
      input = has_node ? model_.step(step).inputs[0] : kNoValue;
    }
    return chain;
  }

  void NoteReader(StepId reader, ValueId after) {
    for (const ValueId input : model_.step(reader).inputs) {
      for (const ValueId view : ChainFrom(input)) {
        // A copy of their operand would do as much.
        const StepId step = model_[view].step;
        const Op op = step == kNoStep ? Op::kView : model_.step(step).op;
        if (view > after && op != Op::kReshape && op != Op::kExpand) readers_[view].insert(reader);
      }
    }
  }

  // The same elements as `input`, from `copy` if they come from `view`.
  ValueId Redirected(ValueId input, ValueId view, ValueId copy) {
    const std::vector<ValueId> chain = ChainFrom(input);
    auto link = std::ranges::find(chain, view);
    if (link == chain.end()) return input;
    while (link != chain.begin())
      copy = model_.Apply(*model_.step(model_[*--link].step).node, {copy})[0];
    return copy;
  }

  absl::Status TryCopy(ValueId view, const std::set<StepId>& readers) {
    if (pricer_.is_exhausted()) return absl::OkStatus();
    const StepId source = model_[view].step;
    model_.SetOrigin(model_.step(source == kNoStep ? *readers.begin() : source).origins[0]);
    const ValueId copy = model_.Copy(view);
    std::map<StepId, std::vector<ValueId>> new_inputs;
    int64_t gain = 0;
    for (const StepId reader : readers) {
      std::vector<ValueId>& own = model_.step(reader).inputs;
      std::vector<ValueId> inputs = own;
      for (ValueId& input : inputs) input = Redirected(input, view, copy);
      TS_RETURN_IF_ERROR(model_.TakeStatus());
      const KernelSteps kernel = dataflow_.KernelOf({reader});
      TS_ASSIGN_OR_RETURN(const auto strided, pricer_.TryCycles(model_, kernel));
      own.swap(inputs);
      TS_ASSIGN_OR_RETURN(const auto dense, pricer_.TryCycles(model_, kernel));
      own.swap(inputs);
      if (!strided || !dense || *dense >= *strided) continue;
      gain += *strided - *dense;
      new_inputs[reader] = std::move(inputs);
    }
    if (gain == 0) return absl::OkStatus();
    TS_ASSIGN_OR_RETURN(const auto cost, pricer_.TryCycles(model_, {{model_[copy].step}, {copy}}));
    if (!cost || *cost >= gain) return absl::OkStatus();
    for (auto& [reader, inputs] : new_inputs) {
      model_.step(reader).inputs = std::move(inputs);
      NoteReader(reader, copy);
    }
    return absl::OkStatus();
  }

  Model& model_;
  const Dataflow& dataflow_;
  Pricer& pricer_;
  std::map<ValueId, std::set<StepId>> readers_;  // Of each view, or of views of it.
};

}  // namespace

absl::Status CopySlowViews(Model& model, const Dataflow& dataflow, Pricer& pricer) {
  return ViewCopier(model, dataflow, pricer).Run();
}

}  // namespace tilesmith::model
