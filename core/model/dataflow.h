// Which steps a model needs, and who reads what they store.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/model/kernel_writer.h"
#include "core/model/model.h"
#include "core/model/read_model.h"

namespace tilesmith::model {

// Counts the uses of each step, so that a rewrite can see what it adds and what it makes needless.
class Liveness {
 public:
  // The outputs and the External nodes are in use.
  Liveness(const v1::Graph& graph, const Model& model, const Interface& interface);

  bool IsLive(StepId step) const { return step < std::ssize(uses_) && uses_[step] > 0; }
  // Adds `change`, which is 1 or -1, to the uses of what `step` reads. Gives the steps that this
  // brings to life or ends.
  std::vector<StepId> CountInputs(StepId step, int change);
  void MoveUses(StepId from, StepId to);

 private:
  std::vector<StepId> Count(std::vector<StepId> pending, int change);

  const Model& model_;
  std::vector<int> uses_;
};

class Dataflow {
 public:
  Dataflow(const Model& model, const Interface& interface, const Liveness& liveness);

  // Those that are live, and computed or left out, in an order in which they can run.
  const std::vector<StepId>& steps() const { return steps_; }
  // Of the value or of any view of it, each once.
  const std::vector<StepId>& ReadersOf(ValueId base) const { return readers_[base]; }
  bool IsOutput(ValueId base) const { return outputs_.contains(base); }
  // Left out, or a copy that has to run last.
  bool StandsAlone(StepId step) const;

  // One kernel for `steps`, which are in order. It stores what anything else needs.
  KernelSteps KernelOf(std::vector<StepId> steps) const;

 private:
  void OrderSteps(const Liveness& liveness);

  const Model& model_;
  std::vector<StepId> steps_;
  std::vector<std::vector<StepId>> readers_;
  absl::flat_hash_set<ValueId> outputs_;
  absl::flat_hash_set<StepId> last_copies_;
};

}  // namespace tilesmith::model
