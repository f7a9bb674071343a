// Each method is one `Answer` function. `Attempt` runs it again whenever it was denied memory and
// has waited for it; `Serve` puts decoding before it and encoding after it.
#include "core/engine/engine.h"

#include <memory>
#include <string>
#include <tuple>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/bytes.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "core/engine/batch.h"
#include "core/engine/call_context.h"
#include "core/engine/generate.h"
#include "core/engine/model_planning.h"
#include "core/engine/request.h"
#include "core/graph/legalize.h"
#include "core/plan_call/plan_call.h"
#include "core/range/range.h"
#include "core/space/formulas.h"
#include "core/space/read_space.h"
#include "google/protobuf/arena.h"

namespace tilesmith {
namespace {

template <typename Work>
auto Attempt(const CallContext& call, const Work& work) -> decltype(work()) {
  while (true) {
    if (auto result = work(); result.ok() || !(call.claim.denied() || call.reply_claim.denied())) {
      return result;
    }
    // Turns are waited for in one order, so no two calls wait for each other's.
    if (call.reply_claim.denied()) call.claim.Release();
    TS_RETURN_IF_ERROR(call.reply_claim.Wait(call.should_stop));
    TS_RETURN_IF_ERROR(call.claim.Wait(call.should_stop));
  }
}

// These turn what a method gives into its response, and into the wire form.

v1::TileResponse AsResponse(Solution solution) { return std::move(solution).Message(); }

v1::BatchTileResponse AsResponse(const Reply& reply) {
  v1::BatchTileResponse response;
  for (const std::string& piece : reply.pieces) std::ignore = response.MergeFromString(piece);
  return response;
}

template <typename Response>
Response AsResponse(Response response) {
  return response;
}

absl::StatusOr<Reply> OnePiece(std::string bytes, Claim& claim) {
  if (!claim.Add(static_cast<int64_t>(bytes.size()))) return Stopped();
  Reply reply;
  reply.pieces.push_back(std::move(bytes));
  return reply;
}

absl::StatusOr<Reply> AsReply(const Solution& solution, Claim& claim) {
  return OnePiece(solution.Bytes(), claim);
}

absl::StatusOr<Reply> AsReply(Reply reply, Claim& /*claim*/) { return reply; }

absl::StatusOr<Reply> AsReply(const google::protobuf::Message& response, Claim& claim) {
  return OnePiece(SerializeSorted(response), claim);
}

template <typename Response>
absl::StatusOr<Response> UnlessTooLarge(Response response) {
  TS_RETURN_IF_ERROR(CheckReplySize(static_cast<int64_t>(response.ByteSizeLong()), "request",
                                    "split the kernel into smaller ones"));
  return response;
}

}  // namespace

class Engine::State {
 public:
  explicit State(EngineOptions options)
      : options_(std::move(options)),
        parts_{MemoryGate(options_.light_calls_bytes, options_.after_heavy_call),
               MemoryGate(options_.light_calls_bytes / 2, options_.after_heavy_call),
               KernelStore(options_.catalogue, options_.kernel_cache_bytes), Solver(options_),
               SpareThreads(options_.batch_threads)} {}

  template <typename Response, typename Request>
  absl::StatusOr<Response> Respond(const Request& request, const StopCheck& should_stop) {
    Claim claim(parts_.work_gate);
    Claim reply_claim(parts_.reply_gate);
    const CallContext call{claim, reply_claim, should_stop};
    TS_ASSIGN_OR_RETURN(auto answer, Attempt(call, [&] { return Answer(request, call); }));
    return AsResponse(std::move(answer));
  }

  template <typename Request>
  absl::StatusOr<Reply> Serve(absl::string_view bytes, const StopCheck& should_stop) {
    Claim claim(parts_.work_gate);
    const auto reply_claim = std::make_shared<Claim>(parts_.reply_gate);
    const CallContext call{claim, *reply_claim, should_stop};
    const auto work = [&]() -> absl::StatusOr<Reply> {
      Hold decoded(claim);
      google::protobuf::Arena arena;
      Request& request = *google::protobuf::Arena::CreateMessage<Request>(&arena);
      TS_ASSIGN_OR_RETURN(auto answer, DecodeAndAnswer(bytes, request, decoded, call));
      return AsReply(std::move(answer), *reply_claim);
    };
    TS_ASSIGN_OR_RETURN(Reply reply, Attempt(call, work));
    reply.claim = reply_claim;
    return reply;
  }

  const Catalogue& catalogue() const { return options_.catalogue; }

  EngineStats stats() const {
    return {.kernel_cache = parts_.kernels.cache_stats(),
            .plan_cache = parts_.solver.cache_stats(),
            .searches = parts_.solver.searches(),
            .candidates = parts_.solver.candidates(),
            .compiles = parts_.kernels.compiles(),
            .calls_waiting = parts_.work_gate.waiting() + parts_.reply_gate.waiting()};
  }

 private:
  template <typename Request>
  absl::StatusOr<KernelLease> KernelOf(const Request& request, const CallContext& call) {
    TS_RETURN_IF_ERROR(CheckOwnFieldsKnown(request, "request"));
    return parts_.kernels.Find(request.platform(), request.kernel(), call);
  }

  absl::StatusOr<Solution> Answer(const v1::TileRequest& request, const CallContext& call) {
    TS_ASSIGN_OR_RETURN(const KernelLease kernel, KernelOf(request, call));
    return Solve(kernel, request, call);
  }

  absl::StatusOr<Solution> Solve(const KernelLease& kernel, const v1::TileRequest& request,
                                 const CallContext& call) {
    call.claim.OfferTurn();
    return parts_.solver.Solve(*kernel.entry, request, call);
  }

  absl::StatusOr<Reply> Answer(const v1::BatchTileRequest& request, const CallContext& call) {
    return SolveBatch(request, parts_, call);
  }

  absl::StatusOr<v1::DescribeKernelResponse> Answer(const v1::DescribeKernelRequest& request,
                                                    const CallContext& call) {
    return WriteOut(request, call, Describe);
  }

  absl::StatusOr<v1::GenerateKernelResponse> Answer(const v1::GenerateKernelRequest& request,
                                                    const CallContext& call) {
    return WriteOut(request, call, Generate);
  }

  absl::StatusOr<v1::PlanModelResponse> Answer(const v1::PlanModelRequest& request,
                                               const CallContext& call) {
    MeteredWork work(call);
    TS_RETURN_IF_ERROR(Begin(request, work).status());
    TS_ASSIGN_OR_RETURN(auto response,
                        SolveModel(request, parts_.kernels, parts_.solver, work, call));
    TS_RETURN_IF_ERROR(CheckReplySize(static_cast<int64_t>(response.ByteSizeLong()), "graph",
                                      "plan the model in parts, or set options.brief"));
    return response;
  }

  template <typename Request>
  auto DecodeAndAnswer(absl::string_view bytes, Request& request, Hold& decoded,
                       const CallContext& call) {
    const absl::Status status = DecodeRequest(bytes, request, decoded);
    return status.ok() ? Answer(request, call) : status;
  }

  // Decoding a known kernel, and encoding it again for its key, takes a quarter of a usual call.
  absl::StatusOr<Solution> DecodeAndAnswer(absl::string_view bytes, v1::TileRequest& request,
                                           Hold& decoded, const CallContext& call) {
    absl::string_view rest = bytes;
    if (const auto kernel = parts_.kernels.TakeKnown(rest, call)) {
      TS_RETURN_IF_ERROR(DecodeRequest(rest, request, decoded));
      // A message that comes twice on the wire is merged, and so is another kernel.
      if (!request.has_platform() && !request.has_kernel()) {
        TS_RETURN_IF_ERROR(CheckOwnFieldsKnown(request, "request"));
        TS_RETURN_IF_ERROR(kernel->entry->refusal);
        return Solve(*kernel, request, call);
      }
    }
    return DecodeAndAnswer<v1::TileRequest>(bytes, request, decoded, call);
  }

  // A method that turns a compiled kernel into text, perhaps for ranges.
  template <typename Request, typename Response>
  absl::StatusOr<Response> WriteOut(const Request& request, const CallContext& call,
                                    absl::StatusOr<Response> (*write)(const CompiledKernel&,
                                                                      const Request&, WorkBudget&,
                                                                      const StopCheck&)) {
    TS_ASSIGN_OR_RETURN(const KernelLease kernel, KernelOf(request, call));
    MeteredWork work(call);
    TS_RETURN_IF_ERROR(work.Expect(kernel.entry->bytes + RangeBytes(request.ranges())));
    TS_ASSIGN_OR_RETURN(Response response,
                        write(*kernel.entry->kernel, request, work.budget(), call.should_stop));
    return UnlessTooLarge(std::move(response));
  }

  absl::StatusOr<v1::ComputeOccupancyResponse> Answer(const v1::ComputeOccupancyRequest& request,
                                                      const CallContext& call) const {
    MeteredWork work(call);
    TS_ASSIGN_OR_RETURN(const Chip chip, Begin(request, work));
    if (!request.has_space()) {
      return Malformed("space", "is missing; list the containers to measure");
    }
    TS_ASSIGN_OR_RETURN(const CallerSpace read, ReadSpace(request.space(), "space"));
    Bindings bindings;
    for (const std::string& name : read.dims) {
      const auto found = request.dims().find(name);
      if (found != request.dims().end() && found->second < 0) {
        return NegativeDim(name, found->second);
      }
    }
    for (const auto& dim : request.dims()) bindings[dim.first] = dim.second;
    TS_ASSIGN_OR_RETURN(auto response, OccupancyFormulas(read.space, chip, bindings));
    return UnlessTooLarge(std::move(response));
  }

  absl::StatusOr<v1::PlanCallResponse> Answer(const v1::PlanCallRequest& request,
                                              const CallContext& call) const {
    MeteredWork work(call);
    TS_ASSIGN_OR_RETURN(const Chip chip, Begin(request, work));
    TS_ASSIGN_OR_RETURN(auto response, tilesmith::PlanCall(request, chip));
    return UnlessTooLarge(std::move(response));
  }

  absl::StatusOr<v1::ListPlatformsResponse> Answer(const v1::ListPlatformsRequest& request,
                                                   const CallContext& /*call*/) const {
    TS_RETURN_IF_ERROR(CheckAllKnown(request, "request"));
    v1::ListPlatformsResponse response;
    for (const Chip& chip : catalogue().chips()) *response.add_platforms() = ToProto(chip);
    return response;
  }

  absl::StatusOr<v1::ListOpsResponse> Answer(const v1::ListOpsRequest& request,
                                             const CallContext& /*call*/) const {
    TS_RETURN_IF_ERROR(CheckAllKnown(request, "request"));
    v1::Platform platform = request.platform();
    if (!request.has_platform()) platform.set_soc("Ascend910B2");
    TS_ASSIGN_OR_RETURN(const Chip chip, catalogue().Resolve(platform));
    return tilesmith::ListOps(chip);
  }

  // The first steps of a method that works on its request afresh each time.
  template <typename Request>
  absl::StatusOr<Chip> Begin(const Request& request, MeteredWork& work) const {
    TS_RETURN_IF_ERROR(
        work.Expect(kWorkBytesPerRequestByte * static_cast<int64_t>(request.ByteSizeLong())));
    TS_RETURN_IF_ERROR(CheckAllKnown(request, "request"));
    return catalogue().Resolve(request.platform());
  }

  const EngineOptions options_;
  EngineParts parts_;
};

std::string Reply::Join() const { return absl::StrJoin(pieces, ""); }

Engine::Engine(EngineOptions options) : state_(std::make_unique<State>(std::move(options))) {}

Engine::~Engine() = default;

const Catalogue& Engine::catalogue() const { return state_->catalogue(); }

EngineStats Engine::stats() const { return state_->stats(); }

absl::StatusOr<v1::TileResponse> Engine::Tile(const v1::TileRequest& request,
                                              const StopCheck& should_stop) const {
  return state_->Respond<v1::TileResponse>(request, should_stop);
}

absl::StatusOr<v1::BatchTileResponse> Engine::BatchTile(const v1::BatchTileRequest& request,
                                                        const StopCheck& should_stop) const {
  return state_->Respond<v1::BatchTileResponse>(request, should_stop);
}

absl::StatusOr<v1::DescribeKernelResponse> Engine::DescribeKernel(
    const v1::DescribeKernelRequest& request, const StopCheck& should_stop) const {
  return state_->Respond<v1::DescribeKernelResponse>(request, should_stop);
}

absl::StatusOr<v1::GenerateKernelResponse> Engine::GenerateKernel(
    const v1::GenerateKernelRequest& request, const StopCheck& should_stop) const {
  return state_->Respond<v1::GenerateKernelResponse>(request, should_stop);
}

absl::StatusOr<v1::PlanModelResponse> Engine::PlanModel(const v1::PlanModelRequest& request,
                                                        const StopCheck& should_stop) const {
  return state_->Respond<v1::PlanModelResponse>(request, should_stop);
}

absl::StatusOr<v1::ComputeOccupancyResponse> Engine::ComputeOccupancy(
    const v1::ComputeOccupancyRequest& request, const StopCheck& should_stop) const {
  return state_->Respond<v1::ComputeOccupancyResponse>(request, should_stop);
}

absl::StatusOr<v1::PlanCallResponse> Engine::PlanCall(const v1::PlanCallRequest& request,
                                                      const StopCheck& should_stop) const {
  return state_->Respond<v1::PlanCallResponse>(request, should_stop);
}

absl::StatusOr<v1::ListPlatformsResponse> Engine::ListPlatforms(
    const v1::ListPlatformsRequest& request, const StopCheck& should_stop) const {
  return state_->Respond<v1::ListPlatformsResponse>(request, should_stop);
}

absl::StatusOr<v1::ListOpsResponse> Engine::ListOps(const v1::ListOpsRequest& request,
                                                    const StopCheck& should_stop) const {
  return state_->Respond<v1::ListOpsResponse>(request, should_stop);
}

absl::StatusOr<Reply> Engine::Serve(Method method, absl::string_view request,
                                    const StopCheck& should_stop) const {
  switch (method) {
    case Method::kTile:
      return state_->Serve<v1::TileRequest>(request, should_stop);
    case Method::kBatchTile:
      return state_->Serve<v1::BatchTileRequest>(request, should_stop);
    case Method::kDescribeKernel:
      return state_->Serve<v1::DescribeKernelRequest>(request, should_stop);
    case Method::kGenerateKernel:
      return state_->Serve<v1::GenerateKernelRequest>(request, should_stop);
    case Method::kComputeOccupancy:
      return state_->Serve<v1::ComputeOccupancyRequest>(request, should_stop);
    case Method::kPlanCall:
      return state_->Serve<v1::PlanCallRequest>(request, should_stop);
    case Method::kListPlatforms:
      return state_->Serve<v1::ListPlatformsRequest>(request, should_stop);
    case Method::kPlanModel:
      return state_->Serve<v1::PlanModelRequest>(request, should_stop);
    case Method::kListOps:
      return state_->Serve<v1::ListOpsRequest>(request, should_stop);
  }
  return absl::UnimplementedError("no such method");
}

}  // namespace tilesmith
