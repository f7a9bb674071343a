#include "core/engine/engine.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "core/base/error.h"
#include "core/base/names.h"
#include "core/engine/cache.h"
#include "core/engine/compile.h"
#include "core/graph/legalize.h"
#include "core/schedule/plan_call.h"
#include "core/space/formulas.h"
#include "core/space/read_space.h"

namespace tilesmith {
namespace {

using DimMap = google::protobuf::Map<std::string, int64_t>;

void AppendNumber(int64_t number, std::string& key) {
  key.append(reinterpret_cast<const char*>(&number), sizeof number);
}

// A field from a later release may change what the request means.
absl::Status CheckAllKnown(const google::protobuf::Message& message, absl::string_view field) {
  const std::unique_ptr<google::protobuf::Message> known(message.New());
  known->CopyFrom(message);
  known->DiscardUnknownFields();
  if (known->ByteSizeLong() == message.ByteSizeLong()) return absl::OkStatus();
  return Malformed(field, "holds a field that this release does not know; upgrade the daemon");
}

absl::Status CheckOptions(const v1::Options& options) {
  if (!v1::Options::GetReflection()->GetUnknownFields(options).empty())
    return CheckAllKnown(options, "options");
  for (const auto& [field, value] :
       {std::pair<const char*, int64_t>{"options.topK", options.top_k()},
        {"options.maxCores", options.max_cores()},
        {"options.maxTileElements", options.max_tile_elements()},
        {"options.tilingKey", options.tiling_key()}}) {
    if (value < 0) return Malformed(field, "is ", value, "; it must not be negative");
  }
  if (options.buffer_copies() < 0 || options.buffer_copies() > 2) {
    return Malformed("options.bufferCopies", "is ", options.buffer_copies(),
                     "; use 1 or 2, or leave it out");
  }
  TS_RETURN_IF_ERROR(CheckLimit(options.pin_size(), kMaxVariables, "pins", "options.pin"));
  TS_RETURN_IF_ERROR(CheckLimit(options.fingerprints_size(), kMaxSpaceItems, "fingerprints",
                                "options.fingerprints"));
  return CheckLimit(options.top_k(), kMaxTopK, "plans", "options.topK");
}

absl::Status NegativeDim(const std::string& name, int64_t size) {
  return Malformed("dims", Quote(name), " is ", size, "; a size is 0 or more");
}

absl::StatusOr<std::vector<int64_t>> BindDims(const std::vector<std::string>& names,
                                              const DimMap& dims) {
  std::vector<int64_t> sizes;
  sizes.reserve(names.size());
  for (const std::string& name : names) {
    const auto found = dims.find(name);
    if (found == dims.end()) return Malformed("dims", "has no size for ", Quote(name), "; add one");
    if (found->second < 0) return NegativeDim(name, found->second);
    sizes.push_back(found->second);
  }
  return sizes;
}

// ComputeOccupancy binds variables through `dims`, so a caller may expect that of Tile.
absl::Status CheckNoVariableInDims(const v1::Space& space, const DimMap& dims) {
  for (const v1::Variable& variable : space.variables()) {
    if (dims.count(variable.name()) == 0) continue;
    return Malformed("dims", Quote(variable.name()), " is a variable; fix it with options.pin");
  }
  return absl::OkStatus();
}

std::string PlanKey(int64_t kernel_id, absl::Span<const int64_t> dims, const v1::Options& options) {
  std::string key;
  AppendNumber(kernel_id, key);
  for (const int64_t size : dims) AppendNumber(size, key);
  // Pins may serialise in any order. Another order is only another entry with the same plan.
  std::ignore = options.AppendToString(&key);
  return key;
}

}  // namespace

class Engine::State {
 public:
  struct KernelEntry {
    int64_t id;  // Stands for the chip and the kernel in the keys of its plans.
    std::unique_ptr<CompiledKernel> kernel;
  };

  explicit State(EngineOptions options)
      : options_(std::move(options)),
        kernels_(options_.kernel_cache_bytes),
        plans_(options_.plan_cache_bytes) {}

  absl::StatusOr<std::shared_ptr<const KernelEntry>> FindKernel(const v1::Platform& platform,
                                                                const v1::Kernel& kernel) {
    std::string key;
    AppendNumber(static_cast<int64_t>(platform.ByteSizeLong()), key);
    std::ignore = platform.AppendToString(&key);
    std::ignore = kernel.AppendToString(&key);
    if (auto entry = kernels_.Find(key)) return entry;

    TS_RETURN_IF_ERROR(CheckAllKnown(platform, "platform"));
    TS_RETURN_IF_ERROR(CheckAllKnown(kernel, "kernel"));
    TS_ASSIGN_OR_RETURN(const Chip chip, options_.catalogue.Resolve(platform));
    TS_ASSIGN_OR_RETURN(std::unique_ptr<CompiledKernel> compiled, Compile(kernel, chip));
    const int64_t bytes = compiled->RetainedBytes();
    auto entry =
        std::make_shared<const KernelEntry>(KernelEntry{++last_kernel_id_, std::move(compiled)});
    kernels_.Insert(std::move(key), entry, bytes);
    return entry;
  }

  // `kernel` is the message that `entry` was compiled from.
  absl::StatusOr<v1::TileResponse> Solve(const KernelEntry& entry, const v1::Kernel& kernel,
                                         const v1::TileRequest& request,
                                         const StopCheck& should_stop) {
    TS_RETURN_IF_ERROR(CheckOptions(request.options()));
    TS_RETURN_IF_ERROR(CheckNoVariableInDims(kernel.space(), request.dims()));
    TS_ASSIGN_OR_RETURN(const std::vector<int64_t> dims,
                        BindDims(entry.kernel->dims(), request.dims()));
    std::string key;
    if (plans_.enabled()) {
      key = PlanKey(entry.id, dims, request.options());
      v1::TileResponse cached;
      if (const auto bytes = plans_.Find(key); bytes && cached.ParseFromString(*bytes))
        return cached;
    }
    Effort effort{.budget = options_.search_budget,
                  .prune = options_.prune,
                  .should_stop = std::ref(should_stop)};
    if (!should_stop) effort.should_stop = nullptr;
    absl::StatusOr<v1::TileResponse> response =
        entry.kernel->Solve(dims, request.options(), effort);
    ++searches_;
    candidates_ += effort.candidates;
    if (response.ok() && plans_.enabled()) {
      auto bytes = std::make_shared<const std::string>(response->SerializeAsString());
      const auto size = static_cast<int64_t>(bytes->capacity());
      plans_.Insert(std::move(key), std::move(bytes), size);
    }
    return response;
  }

  const Catalogue& catalogue() const { return options_.catalogue; }
  EngineStats stats() const { return {kernels_.stats(), plans_.stats(), searches_, candidates_}; }

 private:
  const EngineOptions options_;
  Cache<KernelEntry> kernels_;
  Cache<std::string> plans_;
  std::atomic<int64_t> last_kernel_id_ = 0;
  std::atomic<int64_t> searches_ = 0;
  std::atomic<int64_t> candidates_ = 0;
};

Engine::Engine(EngineOptions options) : state_(std::make_unique<State>(std::move(options))) {}

Engine::~Engine() = default;

const Catalogue& Engine::catalogue() const { return state_->catalogue(); }

EngineStats Engine::stats() const { return state_->stats(); }

absl::StatusOr<v1::TileResponse> Engine::Tile(const v1::TileRequest& request,
                                              const StopCheck& should_stop) const {
  TS_ASSIGN_OR_RETURN(const auto entry, state_->FindKernel(request.platform(), request.kernel()));
  return state_->Solve(*entry, request.kernel(), request, should_stop);
}

absl::StatusOr<v1::BatchTileResponse> Engine::BatchTile(const v1::BatchTileRequest& request,
                                                        const StopCheck& should_stop) const {
  TS_RETURN_IF_ERROR(CheckLimit(request.requests_size(), kMaxBatchItems, "requests", "requests"));
  size_t plans = 0;
  for (const v1::TileRequest& item : request.requests()) {
    plans += std::clamp<int64_t>(item.options().top_k(), 1, kMaxTopK);
  }
  TS_RETURN_IF_ERROR(CheckLimit(plans, kMaxBatchPlans, "plans, counting each topK,", "requests"));
  // The items that name neither a chip nor a kernel share one look-up.
  std::optional<absl::StatusOr<std::shared_ptr<const State::KernelEntry>>> shared;
  const auto tile = [&](const v1::TileRequest& item) -> absl::StatusOr<v1::TileResponse> {
    const v1::Platform& platform = item.has_platform() ? item.platform() : request.platform();
    const v1::Kernel& kernel = item.has_kernel() ? item.kernel() : request.kernel();
    const bool own = item.has_platform() || item.has_kernel();
    if (!own && !shared) shared = state_->FindKernel(platform, kernel);
    TS_ASSIGN_OR_RETURN(const auto entry, own ? state_->FindKernel(platform, kernel) : *shared);
    return state_->Solve(*entry, kernel, item, should_stop);
  };
  v1::BatchTileResponse response;
  for (const v1::TileRequest& item : request.requests()) {
    absl::StatusOr<v1::TileResponse> result = tile(item);
    if (should_stop && should_stop()) {
      return Refuse(v1::REASON_STOPPED, "", "the call was cancelled or ran out of time");
    }
    if (result.ok()) {
      *response.add_results()->mutable_response() = *std::move(result);
    } else {
      *response.add_results()->mutable_error() = ToProto(result.status());
    }
  }
  return response;
}

absl::StatusOr<v1::DescribeKernelResponse> Engine::DescribeKernel(
    const v1::DescribeKernelRequest& request) const {
  TS_ASSIGN_OR_RETURN(const auto entry, state_->FindKernel(request.platform(), request.kernel()));
  return entry->kernel->Describe();
}

absl::StatusOr<v1::ComputeOccupancyResponse> Engine::ComputeOccupancy(
    const v1::ComputeOccupancyRequest& request) const {
  TS_RETURN_IF_ERROR(CheckAllKnown(request, "request"));
  TS_ASSIGN_OR_RETURN(const Chip chip, catalogue().Resolve(request.platform()));
  if (!request.has_space()) return Malformed("space", "is missing; list the containers to measure");
  TS_ASSIGN_OR_RETURN(const CallerSpace read, ReadSpace(request.space(), "space"));
  Bindings bindings;
  for (const std::string& name : read.dims) {
    const auto found = request.dims().find(name);
    if (found != request.dims().end() && found->second < 0) return NegativeDim(name, found->second);
  }
  for (const auto& dim : request.dims()) bindings[dim.first] = dim.second;
  return OccupancyFormulas(read.space, chip, bindings);
}

absl::StatusOr<v1::PlanCallResponse> Engine::PlanCall(const v1::PlanCallRequest& request) const {
  TS_RETURN_IF_ERROR(CheckAllKnown(request, "request"));
  TS_ASSIGN_OR_RETURN(const Chip chip, catalogue().Resolve(request.platform()));
  return tilesmith::PlanCall(request, chip);
}

absl::StatusOr<v1::ListPlatformsResponse> Engine::ListPlatforms(
    const v1::ListPlatformsRequest& /*request*/) const {
  v1::ListPlatformsResponse response;
  for (const Chip& chip : catalogue().chips()) *response.add_platforms() = ToProto(chip);
  return response;
}

absl::StatusOr<v1::ListOpsResponse> Engine::ListOps(const v1::ListOpsRequest& request) const {
  v1::Platform platform = request.platform();
  if (!request.has_platform()) platform.set_soc("Ascend910B2");
  TS_ASSIGN_OR_RETURN(const Chip chip, catalogue().Resolve(platform));
  return tilesmith::ListOps(chip);
}

}  // namespace tilesmith
