#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/model/kernel_writer.h"

namespace tilesmith::model {

struct Tiled {
  absl::StatusOr<v1::Plan> plan;
  // What compiling and searching take, in units of a WorkBudget, whatever any cache holds.
  int64_t work = 0;
};

// Tiles one kernel at the model's dims. CANCELLED ends the whole call.
using Tiler = std::function<Tiled(const v1::Graph&)>;

// Predicts kernels' times by planning them, each distinct graph once.
class Pricer {
 public:
  struct Price {
    absl::Status refusal;
    int64_t cycles = 0;
    double microseconds = 0;
    std::string plan;  // In the wire form, which is far smaller.
  };

  // `memory` is charged for what it keeps. It and `tiler` must outlive it.
  Pricer(const Tiler& tiler, WorkBudget& memory) : tiler_(tiler), memory_(memory) {}

  // For a kernel that the model cannot do without. Equal graphs give the same pointer.
  absl::StatusOr<const Price*> PriceOf(const v1::Graph& graph);
  absl::StatusOr<const Price*> PriceOf(const Model& model, const KernelSteps& kernel);

  // For one that might be faster than others. Nothing if it is refused or, once the work for such
  // trials is spent, if it is new. So later layers are still cut as equal earlier ones were.
  absl::StatusOr<std::optional<int64_t>> TryCycles(const Model& model, const KernelSteps& kernel);

  // Counts work that needs no memory. Fails if the call has been stopped.
  absl::Status Spend(int64_t units);
  // Whether even trials of known kernels have to end.
  bool is_exhausted() const;

 private:
  absl::StatusOr<const Price*> Add(const std::string& key, const v1::Graph& graph);

  const Tiler& tiler_;
  WorkBudget& memory_;
  absl::node_hash_map<std::string, Price> prices_;
  int64_t work_ = 0;
  int64_t trial_work_ = 0;
  int64_t bookkeeping_ = 0;
};

}  // namespace tilesmith::model
