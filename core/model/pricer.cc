#include "core/model/pricer.h"

#include <utility>

#include "core/base/bytes.h"

namespace tilesmith::model {
namespace {

// Ten million units are about a second's worth. Trials take what the kernels that the model needs
// have left of kUsualWork, and at least kLeastTrialWork.
constexpr int64_t kUsualWork = 60'000'000;
constexpr int64_t kLeastTrialWork = 10'000'000;
constexpr int64_t kBookkeepingWork = 60'000'000;
constexpr int64_t kAllWork = 1'500'000'000;

// From this much work on, a form that has had so many graphs is compiled once for all others.
constexpr int64_t kWorkBeforeSharing = 15'000'000;
constexpr int kGraphsBeforeSharing = 16;

constexpr int64_t kWorkPerWrittenNode = 40;

}  // namespace

Pricer::Pricer(const Tiler& tiler, DimSizes dims, int64_t stand_in_for_zero, WorkBudget& memory)
    : tiler_(tiler),
      dims_(std::move(dims)),
      stand_in_for_zero_(stand_in_for_zero),
      memory_(memory) {
  for (const auto& [name, size] : dims_) {
    if (size == 0 && stand_in_for_zero > 0) empty_dims_.push_back(name);
  }
}

absl::Status Pricer::Spend(int64_t units) {
  bookkeeping_ += units;
  // A budget looks for a stop as it is spent, so a little of all work goes through that one.
  constexpr int64_t kUnitsPerUnitOfMemory = 64;
  return memory_.Spend(bookkeeping_ / kUnitsPerUnitOfMemory -
                       (bookkeeping_ - units) / kUnitsPerUnitOfMemory);
}

bool Pricer::is_exhausted() const { return bookkeeping_ > kBookkeepingWork; }

absl::StatusOr<Pricer::Price> Pricer::Tile(const v1::Graph& graph, const DimSizes& dims,
                                           bool was_compiled) {
  const Tiled tiled = tiler_(graph, dims);
  if (absl::IsCancelled(tiled.plan.status())) return tiled.plan.status();
  work_ += tiled.search_work + (was_compiled ? 0 : tiled.compile_work);
  if (!tiled.plan.ok()) return Price{.refusal = tiled.plan.status()};
  Price price{.cycles = tiled.plan->cost().cycles(),
              .microseconds = tiled.plan->cost().microseconds(),
              .plan = SerializeSorted(*tiled.plan)};
  if (empty_dims_.empty()) return price;
  DimSizes filled = dims;
  for (const std::string& name : empty_dims_) filled[name] = stand_in_for_zero_;
  const Tiled later = tiler_(graph, filled);
  if (absl::IsCancelled(later.plan.status())) return later.plan.status();
  work_ += later.search_work;
  if (later.plan.ok()) price.cycles = later.plan->cost().cycles();
  return price;
}

absl::StatusOr<const Pricer::Price*> Pricer::Add(const std::string& key, const v1::Graph& graph) {
  if (work_ > kAllWork) {
    return Refuse(v1::REASON_LIMIT, "graph",
                  "planning its distinct kernels passes the work limit of ", kAllWork,
                  " units; plan the model in parts");
  }
  Price price;
  size_t bytes = sizeof(Price) + key.size();
  if (work_ > kWorkBeforeSharing) {
    DimSizes dims = dims_;
    const v1::Graph form = WithSizesAsDims(graph, dims);
    const auto [entry, is_new] = forms_.try_emplace(SerializeSorted(form), 0);
    if (is_new) bytes += entry->first.size();
    if (const int earlier = entry->second++; earlier >= kGraphsBeforeSharing) {
      TS_ASSIGN_OR_RETURN(price, Tile(form, dims, earlier > kGraphsBeforeSharing));
      price.has_sizes_as_dims = price.refusal.ok();
    }
  }
  if (!price.has_sizes_as_dims) {
    TS_ASSIGN_OR_RETURN(price, Tile(graph, dims_, /*was_compiled=*/false));
  }
  bytes += price.plan.size() + 3 * price.refusal.message().size();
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
  const bool is_spent = (work_ > kUsualWork && trial_work_ > kLeastTrialWork) ||
                        memory_.spent() > memory_.limit() / 4 * 3;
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
