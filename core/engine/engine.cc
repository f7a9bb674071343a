#include "core/engine/engine.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "core/base/bytes.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "core/engine/cache.h"
#include "core/engine/compile.h"
#include "core/engine/request.h"
#include "core/engine/spare_threads.h"
#include "core/graph/legalize.h"
#include "core/schedule/plan_call.h"
#include "core/space/formulas.h"
#include "core/space/read_space.h"

namespace tilesmith {

struct KernelEntry {
  int64_t id = 0;  // Stands for the chip and the kernel in the keys of its plans.
  std::unique_ptr<CompiledKernel> kernel;
  std::vector<std::string> caller_variables;
};

namespace {

using FoundKernel = absl::StatusOr<std::shared_ptr<const KernelEntry>>;

// A response in whichever of its forms are at hand: at least one.
struct Answer {
  std::optional<v1::TileResponse> message;
  std::shared_ptr<const std::string> bytes;

  v1::TileResponse Message() && {
    if (!message) std::ignore = message.emplace().ParseFromString(*bytes);
    return *std::move(message);
  }
  std::string Bytes() const { return bytes ? *bytes : SerializeSorted(*message); }
};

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

}  // namespace

class Engine::State {
 public:
  explicit State(EngineOptions options)
      : options_(std::move(options)),
        kernels_(options_.kernel_cache_bytes),
        plans_(options_.plan_cache_bytes),
        spare_threads_(options_.batch_threads) {}

  FoundKernel FindKernel(const v1::Platform& platform, const v1::Kernel& kernel) {
    const std::string key = EncodeKernelPart(platform, kernel);
    if (auto entry = kernels_.Find(key)) return entry;
    return AddKernel(key, platform, kernel);
  }

  // `part` is the wire form of a TileRequest that has only a platform and a kernel.
  FoundKernel FindKernel(absl::string_view part) {
    if (auto entry = kernels_.Find(part)) return entry;
    v1::TileRequest request;
    TS_RETURN_IF_ERROR(Decode(part, request));
    return AddKernel(part, request.platform(), request.kernel());
  }

  // It reads only the request's dims and options.
  absl::StatusOr<Answer> Solve(const FoundKernel& found, const v1::TileRequest& request,
                               const StopCheck& should_stop) {
    TS_RETURN_IF_ERROR(found.status());
    const KernelEntry& entry = **found;
    TS_RETURN_IF_ERROR(CheckOptions(request));
    TS_RETURN_IF_ERROR(CheckNoVariableInDims(entry, request.dims()));
    TS_ASSIGN_OR_RETURN(const std::vector<int64_t> dims,
                        BindDims(entry.kernel->dims(), request.dims()));
    std::string key;
    if (plans_.enabled()) {
      key = PlanKey(entry.id, dims, request.options());
      if (auto bytes = plans_.Find(key)) return Answer{.bytes = std::move(bytes)};
    }
    Effort effort{.budget = options_.search_budget,
                  .prune = options_.prune,
                  .should_stop = std::ref(should_stop)};
    if (!should_stop) effort.should_stop = nullptr;
    absl::StatusOr<v1::TileResponse> response =
        entry.kernel->Solve(dims, request.options(), effort);
    ++searches_;
    candidates_ += effort.candidates;
    TS_RETURN_IF_ERROR(response.status());
    Answer answer{.message = *std::move(response)};
    if (plans_.enabled()) {
      answer.bytes = std::make_shared<const std::string>(answer.Bytes());
      plans_.Insert(std::move(key), answer.bytes, static_cast<int64_t>(answer.bytes->capacity()));
    }
    return answer;
  }

  const Catalogue& catalogue() const { return options_.catalogue; }
  SpareThreads& spare_threads() { return spare_threads_; }
  EngineStats stats() const { return {kernels_.stats(), plans_.stats(), searches_, candidates_}; }

 private:
  FoundKernel AddKernel(absl::string_view key, const v1::Platform& platform,
                        const v1::Kernel& kernel) {
    TS_RETURN_IF_ERROR(CheckAllKnown(platform, "platform"));
    TS_RETURN_IF_ERROR(CheckAllKnown(kernel, "kernel"));
    TS_ASSIGN_OR_RETURN(const Chip chip, options_.catalogue.Resolve(platform));
    auto entry = std::make_shared<KernelEntry>();
    WorkBudget budget(kCompileWork);
    TS_ASSIGN_OR_RETURN(entry->kernel, Compile(kernel, chip, budget));
    entry->id = ++last_kernel_id_;
    for (const v1::Variable& variable : kernel.space().variables())
      entry->caller_variables.push_back(variable.name());
    kernels_.Insert(std::string(key), entry, entry->kernel->RetainedBytes());
    return entry;
  }

  const EngineOptions options_;
  Cache<KernelEntry> kernels_;
  Cache<std::string> plans_;
  SpareThreads spare_threads_;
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
  const FoundKernel kernel = state_->FindKernel(request.platform(), request.kernel());
  TS_ASSIGN_OR_RETURN(Answer answer, state_->Solve(kernel, request, should_stop));
  return std::move(answer).Message();
}

absl::StatusOr<std::string> Engine::TileEncoded(absl::string_view request,
                                                const StopCheck& should_stop) const {
  const absl::string_view part = LeadingKernelPart(request);
  v1::TileRequest decoded;
  TS_RETURN_IF_ERROR(Decode(request.substr(part.size()), decoded));
  const bool in_order = !decoded.has_platform() && !decoded.has_kernel();
  if (!in_order) TS_RETURN_IF_ERROR(Decode(request, decoded));
  const FoundKernel kernel = in_order ? state_->FindKernel(part)
                                      : state_->FindKernel(decoded.platform(), decoded.kernel());
  TS_ASSIGN_OR_RETURN(const Answer answer, state_->Solve(kernel, decoded, should_stop));
  return answer.Bytes();
}

absl::StatusOr<v1::BatchTileResponse> Engine::BatchTile(const v1::BatchTileRequest& request,
                                                        const StopCheck& should_stop) const {
  TS_RETURN_IF_ERROR(CheckOwnFieldsKnown(request, "request"));
  TS_RETURN_IF_ERROR(CheckLimit(request.requests_size(), kMaxBatchItems, "requests", "requests"));
  size_t plans = 0;
  for (const v1::TileRequest& item : request.requests()) {
    plans += std::clamp<int64_t>(item.options().top_k(), 1, kMaxTopK);
  }
  TS_RETURN_IF_ERROR(CheckLimit(plans, kMaxBatchPlans, "plans, counting each topK,", "requests"));
  const auto names_its_own = [](const v1::TileRequest& item) {
    return item.has_platform() || item.has_kernel();
  };
  // The other items share one look-up.
  FoundKernel shared;
  if (!std::ranges::all_of(request.requests(), names_its_own))
    shared = state_->FindKernel(request.platform(), request.kernel());
  const auto find_kernel = [&](const v1::TileRequest& item) {
    if (!names_its_own(item)) return shared;
    return state_->FindKernel(item.has_platform() ? item.platform() : request.platform(),
                              item.has_kernel() ? item.kernel() : request.kernel());
  };
  std::mutex stop_mutex;
  bool stopped = false;
  const StopCheck has_stopped = [&] {
    const std::scoped_lock lock(stop_mutex);
    return stopped = stopped || (should_stop && should_stop());
  };

  v1::BatchTileResponse response;
  for (int i = 0; i < request.requests_size(); ++i) response.add_results();
  state_->spare_threads().ForEach(request.requests_size(), [&](size_t index) {
    if (has_stopped()) return;
    const v1::TileRequest& item = request.requests(static_cast<int>(index));
    v1::TileResult& result = *response.mutable_results(static_cast<int>(index));
    if (auto answer = state_->Solve(find_kernel(item), item, has_stopped); answer.ok()) {
      *result.mutable_response() = std::move(*answer).Message();
    } else {
      *result.mutable_error() = ToProto(answer.status());
    }
  });
  if (stopped) return Refuse(v1::REASON_STOPPED, "", "the call was cancelled or ran out of time");
  return response;
}

absl::StatusOr<v1::DescribeKernelResponse> Engine::DescribeKernel(
    const v1::DescribeKernelRequest& request) const {
  TS_RETURN_IF_ERROR(CheckOwnFieldsKnown(request, "request"));
  if (!request.ranges().empty()) {
    return Refuse(v1::REASON_UNSUPPORTED, "ranges", "are not supported; leave them out");
  }
  TS_ASSIGN_OR_RETURN(const auto entry, state_->FindKernel(request.platform(), request.kernel()));
  WorkBudget budget(kCompileWork);
  return entry->kernel->Describe(budget);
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
    const v1::ListPlatformsRequest& request) const {
  TS_RETURN_IF_ERROR(CheckAllKnown(request, "request"));
  v1::ListPlatformsResponse response;
  for (const Chip& chip : catalogue().chips()) *response.add_platforms() = ToProto(chip);
  return response;
}

absl::StatusOr<v1::ListOpsResponse> Engine::ListOps(const v1::ListOpsRequest& request) const {
  TS_RETURN_IF_ERROR(CheckAllKnown(request, "request"));
  v1::Platform platform = request.platform();
  if (!request.has_platform()) platform.set_soc("Ascend910B2");
  TS_ASSIGN_OR_RETURN(const Chip chip, catalogue().Resolve(platform));
  return tilesmith::ListOps(chip);
}

}  // namespace tilesmith
