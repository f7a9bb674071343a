#include "core/model/dataflow.h"

#include <algorithm>
#include <utility>

namespace tilesmith::model {
namespace {

void AppendProducers(const Model& model, StepId step, std::vector<StepId>& steps) {
  for (const ValueId input : model.step(step).inputs) {
    if (input != kNoValue) steps.push_back(model[input].step);
  }
}

}  // namespace

Liveness::Liveness(const v1::Graph& graph, const Model& model, const Interface& interface)
    : model_(model) {
  std::vector<StepId> roots;
  roots.reserve(interface.outputs.size() + interface.left_out.size());
  for (const Output& output : interface.outputs) roots.push_back(model[output.value].step);
  for (const LeftOutStep& each : interface.left_out) {
    if (IsExternal(graph.nodes(each.nodes[0]))) roots.push_back(each.step);
  }
  Count(std::move(roots), 1);
}

std::vector<StepId> Liveness::CountInputs(StepId step, int change) {
  std::vector<StepId> producers;
  AppendProducers(model_, step, producers);
  return Count(std::move(producers), change);
}

void Liveness::MoveUses(StepId from, StepId to) {
  uses_.resize(model_.step_count());
  uses_[to] = std::exchange(uses_[from], 0);
}

std::vector<StepId> Liveness::Count(std::vector<StepId> pending, int change) {
  uses_.resize(model_.step_count());
  std::vector<StepId> changed;
  while (!pending.empty()) {
    const StepId step = pending.back();
    pending.pop_back();
    if (step == kNoStep) continue;
    const bool was_live = IsLive(step);
    uses_[step] += change;
    if (was_live == IsLive(step)) continue;
    changed.push_back(step);
    AppendProducers(model_, step, pending);
  }
  return changed;
}

Dataflow::Dataflow(const Model& model, const Interface& interface, const Liveness& liveness)
    : model_(model), readers_(model.value_count()) {
  for (const Output& output : interface.outputs) {
    const ValueId base = model[output.value].layout.base;
    outputs_.insert(base);
    if (output.overwrites != kNoValue && !output.is_in_place) last_copies_.insert(model[base].step);
  }
  OrderSteps(liveness);
  for (const StepId id : steps_) {
    for (const ValueId input : model.step(id).inputs) {
      if (input == kNoValue || model[input].layout.base == kNoValue) continue;
      std::vector<StepId>& readers = readers_[model[input].layout.base];
      if (readers.empty() || readers.back() != id) readers.push_back(id);
    }
  }
}

// In the order of their ids, but a step that a rewrite added goes just before its first reader.
void Dataflow::OrderSteps(const Liveness& liveness) {
  std::vector<bool> is_seen(model_.step_count());
  std::vector<std::pair<StepId, bool>> stack;  // With whether its producers have been placed.
  for (StepId id = model_.step_count(); id-- > 0;) {
    const Role role = model_.step(id).role;
    if (liveness.IsLive(id) && (role == Role::kCompute || role == Role::kLeftOut))
      stack.emplace_back(id, false);
  }
  while (!stack.empty()) {
    const auto [id, is_ready] = stack.back();
    stack.pop_back();
    if (is_ready) steps_.push_back(id);
    if (is_seen[id]) continue;
    is_seen[id] = true;
    stack.emplace_back(id, true);
    const std::vector<ValueId>& inputs = model_.step(id).inputs;
    for (size_t i = inputs.size(); i-- > 0;) {
      const ValueId base = inputs[i] == kNoValue ? kNoValue : model_[inputs[i]].layout.base;
      if (base != kNoValue && model_[base].step != kNoStep)
        stack.emplace_back(model_[base].step, false);
    }
  }
  std::ranges::stable_partition(steps_, [&](StepId id) { return !last_copies_.contains(id); });
}

bool Dataflow::StandsAlone(StepId step) const {
  return model_.step(step).role == Role::kLeftOut || last_copies_.contains(step);
}

KernelSteps Dataflow::KernelOf(std::vector<StepId> steps) const {
  KernelSteps kernel{.steps = std::move(steps)};
  const auto is_outside = [&](StepId step) { return std::ranges::count(kernel.steps, step) == 0; };
  for (const StepId step : kernel.steps) {
    for (const ValueId result : model_.step(step).results) {
      if (IsOutput(result) || std::ranges::any_of(readers_[result], is_outside))
        kernel.stores.push_back(result);
    }
  }
  return kernel;
}

}  // namespace tilesmith::model
