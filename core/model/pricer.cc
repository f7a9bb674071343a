#include "core/model/pricer.h"

#include <utility>

#include "core/base/bytes.h"

namespace tilesmith::model {
namespace {

// Each of these is some seconds' worth, and the last a minute's.
constexpr int64_t kTrialWork = 100'000'000;
constexpr int64_t kBookkeepingWork = 60'000'000;
constexpr int64_t kAllWork = 1'500'000'000;

constexpr int64_t kWorkPerWrittenNode = 40;
constexpr int64_t kBytesPerUnit = 16;

}  // namespace

absl::Status Pricer::Spend(int64_t units) {
  bookkeeping_ += units;
  // A budget looks for a stop as it is spent, so a little of all work goes through that one.
  constexpr int64_t kUnitsPerUnitOfMemory = 64;
  return memory_.Spend(bookkeeping_ / kUnitsPerUnitOfMemory -
                       (bookkeeping_ - units) / kUnitsPerUnitOfMemory);
}

bool Pricer::is_exhausted() const { return bookkeeping_ > kBookkeepingWork; }

absl::StatusOr<const Pricer::Price*> Pricer::Add(const std::string& key, const v1::Graph& graph) {
  if (work_ > kAllWork) {
    return Refuse(v1::REASON_LIMIT, "graph",
                  "planning its distinct kernels passes the work limit of ", kAllWork,
                  " units; plan the model in parts");
  }
  const Tiled tiled = tiler_(graph);
  if (absl::IsCancelled(tiled.plan.status())) return tiled.plan.status();
  work_ += tiled.work;
  Price price{.refusal = tiled.plan.status()};
  if (tiled.plan.ok()) {
    price.cycles = tiled.plan->cost().cycles();
    price.microseconds = tiled.plan->cost().microseconds();
    price.plan = SerializeSorted(*tiled.plan);
  }
  const size_t bytes =
      sizeof(Price) + key.size() + price.plan.size() + 3 * price.refusal.message().size();
  TS_RETURN_IF_ERROR(memory_.Spend(static_cast<int64_t>(bytes) / kBytesPerUnit));
  return &(prices_[key] = std::move(price));
}

absl::StatusOr<const Pricer::Price*> Pricer::PriceOf(const v1::Graph& graph) {
  TS_RETURN_IF_ERROR(Spend(kWorkPerWrittenNode * (graph.nodes_size() + graph.inputs_size())));
  const std::string key = SerializeSorted(graph);
  const auto found = prices_.find(key);
  return found == prices_.end() ? Add(key, graph) : &found->second;
}

absl::StatusOr<const Pricer::Price*> Pricer::PriceOf(const Model& model,
                                                     const KernelSteps& kernel) {
  const std::optional<WrittenKernel> written = WriteKernel(model, kernel);
  if (!written) return absl::InternalError("a kernel reads a view that only memory can hold");
  return PriceOf(written->graph);
}

absl::StatusOr<std::optional<int64_t>> Pricer::TryCycles(const Model& model,
                                                         const KernelSteps& kernel) {
  const std::optional<WrittenKernel> written =
      is_exhausted() ? std::nullopt : WriteKernel(model, kernel);
  if (!written) return std::nullopt;
  // A quarter of the memory is kept for the response.
  const bool is_spent = trial_work_ > kTrialWork || memory_.spent() > memory_.limit() / 4 * 3;
  if (is_spent && !prices_.contains(SerializeSorted(written->graph))) {
    TS_RETURN_IF_ERROR(Spend(kWorkPerWrittenNode * written->graph.nodes_size()));
    return std::nullopt;
  }
  const int64_t before = work_;
  TS_ASSIGN_OR_RETURN(const Price* price, PriceOf(written->graph));
  trial_work_ += work_ - before;
  return price->refusal.ok() ? std::optional(price->cycles) : std::nullopt;
}

}  // namespace tilesmith::model
