#include "core/engine/solver.h"

#include <algorithm>
#include <functional>
#include <tuple>
#include <utility>
#include <vector>

#include "core/base/bytes.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "core/engine/request.h"

namespace tilesmith {
namespace {

// ComputeOccupancy binds variables through `dims`, so a caller may expect that of Tile.
absl::Status CheckNoVariableInDims(const KernelEntry& entry, const DimMap& dims) {
  for (const std::string& name : entry.caller_variables) {
    if (dims.count(name) == 0) continue;
    return Malformed("dims", Quote(name), " is a variable; fix it with options.pin");
  }
  return absl::OkStatus();
}

std::string PlanKey(int64_t kernel_id, absl::Span<const int64_t> dims, const v1::Options& options) {
  std::string key(reinterpret_cast<const char*>(&kernel_id), sizeof kernel_id);
  key.append(reinterpret_cast<const char*>(dims.data()), dims.size() * sizeof(int64_t));
  // Pins may serialise in any order. Another order is only another entry with the same plan.
  std::ignore = options.AppendToString(&key);
  return key;
}

// An upper estimate of what a search and its plans hold. Both grow with the kernel.
int64_t SearchBytes(const KernelEntry& entry, const v1::Options& options) {
  return entry.bytes / 32 + entry.bytes / 64 * std::max(options.top_k(), 1);
}

}  // namespace

v1::TileResponse Solution::Message() && {
  if (!message) std::ignore = message.emplace().ParseFromString(*bytes);
  return *std::move(message);
}

std::string Solution::Bytes() const { return bytes ? *bytes : SerializeSorted(*message); }

absl::StatusOr<Solution> Solver::Solve(const KernelEntry& entry, const v1::TileRequest& request,
                                       const CallContext& call) {
  const v1::Options& options = request.options();
  TS_RETURN_IF_ERROR(CheckOptions(request));
  TS_RETURN_IF_ERROR(CheckNoVariableInDims(entry, request.dims()));
  TS_ASSIGN_OR_RETURN(const std::vector<int64_t> dims,
                      BindDims(entry.kernel->dims(), request.dims()));
  Solution solution{Hold(call.claim)};
  std::string key;
  if (cache_.enabled()) {
    key = PlanKey(entry.id, dims, options);
    solution.bytes = cache_.Find(key);
    if (solution.bytes) return solution;
  }
  TS_RETURN_IF_ERROR(solution.hold.Set(SearchBytes(entry, options)));
  TS_RETURN_IF_ERROR(CheckPlansFit(entry, dims, options, call));
  TS_ASSIGN_OR_RETURN(solution.message, Search(entry, dims, options, call));
  if (cache_.enabled()) {
    solution.bytes = std::make_shared<const std::string>(solution.Bytes());
    cache_.Insert(std::move(key), solution.bytes, static_cast<int64_t>(solution.bytes->capacity()));
  }
  return solution;
}

absl::StatusOr<v1::TileResponse> Solver::SolveAfresh(const KernelEntry& entry,
                                                     const v1::TileRequest& request,
                                                     const CallContext& call, int64_t& candidates) {
  TS_ASSIGN_OR_RETURN(const std::vector<int64_t> dims,
                      BindDims(entry.kernel->dims(), request.dims()));
  Hold hold(call.claim);
  TS_RETURN_IF_ERROR(hold.Set(SearchBytes(entry, request.options())));
  return Search(entry, dims, request.options(), call, &candidates);
}

absl::StatusOr<v1::TileResponse> Solver::Search(const KernelEntry& entry,
                                                absl::Span<const int64_t> dims,
                                                const v1::Options& options, const CallContext& call,
                                                int64_t* candidates) {
  Effort effort{.budget = options_.search_budget, .prune = options_.prune};
  if (call.should_stop) effort.should_stop = std::ref(call.should_stop);
  absl::StatusOr<v1::TileResponse> response = entry.kernel->Solve(dims, options, effort);
  ++searches_;
  candidates_ += effort.candidates;
  if (candidates != nullptr) *candidates += effort.candidates;
  return response;
}

// Plans take some ten times their wire size while they are built. So for a large kernel, one plan
// is measured before many are made.
absl::Status Solver::CheckPlansFit(const KernelEntry& entry, absl::Span<const int64_t> dims,
                                   const v1::Options& options, const CallContext& call) {
  if (options.top_k() <= 1 || SearchBytes(entry, options) <= kMaxPlansBytes)
    return absl::OkStatus();
  v1::Options only_the_best = options;
  only_the_best.clear_top_k();
  only_the_best.clear_explain();
  TS_ASSIGN_OR_RETURN(const v1::TileResponse best, Search(entry, dims, only_the_best, call));
  const auto bytes = static_cast<int64_t>(best.ByteSizeLong());
  if (bytes * options.top_k() <= kMaxPlansBytes) return absl::OkStatus();
  return Refuse(v1::REASON_LIMIT, "options.topK", options.top_k(), " plans of ", bytes,
                " B pass the limit of ", kMaxPlansBytes,
                " B on one shape's reply; ask for fewer, or set options.brief");
}

}  // namespace tilesmith
