#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "core/base/work.h"
#include "core/model/kernel_writer.h"
#include "core/model/shared_sizes.h"

namespace tilesmith::model {

struct Tiled {
  absl::StatusOr<v1::Plan> plan;
  // In units of a WorkBudget, whatever any cache holds.
  int64_t compile_work = 0;
  int64_t search_work = 0;
};

// Tiles one kernel. CANCELLED ends the whole call.
using Tiler = std::function<Tiled(const v1::Graph&, const DimSizes&)>;

// Predicts kernels' times by planning them, each distinct graph once. If a model has too many
// graphs to compile, those that differ only in their sizes share one compiled kernel.
class Pricer {
 public:
  struct Price {
    absl::Status refusal;
    int64_t cycles = 0;  // To choose by, so with the stand-in for each dim of size 0.
    double microseconds = 0;
    std::string plan;                // In the wire form, which is far smaller.
    bool has_sizes_as_dims = false;  // The plan is that of WithSizesAsDims(graph).
  };

  // `memory` is charged for what it keeps. It and `tiler` must outlive it.
  Pricer(const Tiler& tiler, DimSizes dims, int64_t stand_in_for_zero, WorkBudget& memory);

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
  // Counts the work. `was_compiled` if an earlier call had the same graph.
  absl::StatusOr<Price> Tile(const v1::Graph& graph, const DimSizes& dims, bool was_compiled);

  const Tiler& tiler_;
  const DimSizes dims_;
  const int64_t stand_in_for_zero_;
  std::vector<std::string> empty_dims_;
  WorkBudget& memory_;
  absl::node_hash_map<std::string, Price> prices_;
  // How many graphs have had each result of WithSizesAsDims.
  absl::flat_hash_map<std::string, int> forms_;
  int64_t work_ = 0;
  int64_t trial_work_ = 0;
  int64_t bookkeeping_ = 0;
};

}  // namespace tilesmith::model
