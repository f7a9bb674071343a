#include "core/engine/model_planning.h"

#include <map>
#include <string>
#include <utility>

#include "core/base/error.h"
#include "core/base/names.h"
#include "core/engine/request.h"
#include "core/model/plan_model.h"

namespace tilesmith {
namespace {

// In units of a compile's work, so that they take about as long.
constexpr int64_t kWorkPerCandidate = 3;
constexpr int64_t kWorkPerSearch = 600;
constexpr int64_t kWorkPerCompile = 3'500;
constexpr int64_t kWorkOfRefusal = 50'000;

absl::Status CheckModelOptions(const v1::TileRequest& common) {
  v1::Options others = common.options();
  others.clear_max_cores();
  others.clear_max_tile_elements();
  others.clear_brief();
  if (others.ByteSizeLong() > 0) {
    return Malformed("options",
                     "a model takes only maxCores, maxTileElements and brief; give the "
                     "others to Tile, with one kernel's request");
  }
  TS_RETURN_IF_ERROR(CheckLimit(common.dims().size(), kMaxDims, "dims", "dims"));
  for (const auto& [name, size] :
       std::map<std::string, int64_t>(common.dims().begin(), common.dims().end())) {
    if (size < 0) return NegativeDim(name, size);
  }
  return CheckOptions(common);
}

}  // namespace

absl::StatusOr<v1::PlanModelResponse> SolveModel(const v1::PlanModelRequest& request,
                                                 KernelStore& kernels, Solver& solver,
                                                 MeteredWork& work, const CallContext& call) {
  v1::TileRequest common;
  *common.mutable_dims() = request.dims();
  *common.mutable_options() = request.options();
  TS_RETURN_IF_ERROR(CheckModelOptions(common));
  const model::Tiler tiler = [&](const v1::Graph& graph,
                                 const model::DimSizes& dims) -> model::Tiled {
    if (call.ShouldStop()) return {Stopped()};
    v1::Kernel kernel;
    *kernel.mutable_graph() = graph;
    const absl::StatusOr<KernelLease> lease = kernels.Find(request.platform(), kernel, call);
    if (!lease.ok()) {
      const bool ran_long = DetailOf(lease.status()).reason() == v1::REASON_LIMIT;
      return {lease.status(), ran_long ? kCompileWork : kWorkOfRefusal};
    }
    *common.mutable_options() = model::OptionsFor(graph, request.options());
    *common.mutable_dims() = {dims.begin(), dims.end()};
    int64_t candidates = 0;
    absl::StatusOr<v1::TileResponse> response =
        solver.SolveAfresh(*lease->entry, common, call, candidates);
    const int64_t compiling = kWorkPerCompile + lease->entry->work;
    const int64_t searching = kWorkPerSearch + kWorkPerCandidate * candidates;
    if (!response.ok()) return {response.status(), compiling, searching};
    return {std::move(*response->mutable_plan()), compiling, searching};
  };
  absl::StatusOr<v1::PlanModelResponse> response = model::PlanModel(request, tiler, work.budget());
  if (work.budget().spent() <= work.budget().limit()) return response;
  return Refuse(v1::REASON_LIMIT, "graph",
                "planning it passes the limit on memory; plan the model in parts",
                request.options().brief() ? "" : ", or set options.brief");
}

}  // namespace tilesmith
