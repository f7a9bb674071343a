// The handlers use gRPC's synchronous API: a search in a callback handler would hold up the threads
// that answer health checks.
#include "server/service.h"

#include <array>
#include <chrono>
#include <exception>
#include <functional>
#include <string>
#include <utility>

#include "core/base/bytes.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/method_handler.h"
#include "server/log.h"
#include "tilesmith/v1/tiling_service.grpc.pb.h"

namespace tilesmith::server {
namespace {

using Clock = std::chrono::steady_clock;

// Clients drop a status whose trailers pass 8 KiB. Escaping can triple the 1,200 B of its message.
constexpr size_t kMaxDetailBytes = 3000;
constexpr int64_t kFailureLinesPerSecond = 10;

grpc::Status ToGrpc(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  v1::Error error = ToProto(status);
  if (error.ByteSizeLong() > kMaxDetailBytes && !error.details().empty()) {
    // Only very long names get here. The reason and the numbers stay.
    v1::ErrorDetail detail = DetailOf(status);
    detail.set_field(Shorten(detail.field(), kMaxNameBytes));
    if (detail.has_shortfall()) {
      detail.mutable_shortfall()->clear_largest_buffers();
      detail.mutable_shortfall()->clear_nearest_fit();
    }
    error.mutable_details(0)->set_value(detail.SerializeAsString());
  }
  return {static_cast<grpc::StatusCode>(status.code()), error.message(), error.SerializeAsString()};
}

// Tells the engine when nobody waits for the answer any more.
class CallWatch {
 public:
  CallWatch(const grpc::ServerContext& context, const Admission& admission, Clock::time_point start)
      : context_(context), admission_(admission), next_look_(start + kLookInterval) {}

  bool ShouldStop() {
    if (const Clock::time_point now = Clock::now(); !stopped_ && now >= next_look_) {
      next_look_ = now + kLookInterval;
      stopped_ = admission_.abandoned() || PastDeadline() || context_.IsCancelled();
    }
    return stopped_;
  }

  // What to answer in place of the engine's CANCELLED.
  absl::Status Why() const {
    if (admission_.abandoned()) {
      return Refuse(v1::REASON_BUSY, "", "the daemon is stopping; retry on another replica");
    }
    if (PastDeadline(kDeadlineSlack)) return absl::DeadlineExceededError("the deadline passed");
    return Refuse(v1::REASON_STOPPED, "", "the caller cancelled the call");
  }

  bool stopped() const { return stopped_; }

 private:
  // Asking gRPC about cancellation polls the network, which costs more than most whole searches.
  static constexpr std::chrono::milliseconds kLookInterval{2};
  // A client cancels at its own deadline, which is a little ahead of the server's copy.
  static constexpr std::chrono::milliseconds kDeadlineSlack{20};

  bool PastDeadline(std::chrono::milliseconds slack = {}) const {
    return std::chrono::system_clock::now() + slack >= context_.deadline();
  }

  const grpc::ServerContext& context_;
  const Admission& admission_;
  Clock::time_point next_look_;
  bool stopped_ = false;
};

// A method on wire forms.
using Work = std::function<absl::StatusOr<std::string>(absl::string_view, const StopCheck&)>;

template <typename Request, typename Answer>
Work OnMessages(Answer answer) {
  return [answer](absl::string_view bytes, const StopCheck& stop) -> absl::StatusOr<std::string> {
    Request request;
    TS_RETURN_IF_ERROR(Decode(bytes, request));
    TS_ASSIGN_OR_RETURN(const auto response, answer(request, stop));
    return SerializeSorted(response);
  };
}

template <typename Request, typename Response>
Work OnMessages(const Engine& engine,
                absl::StatusOr<Response> (Engine::*method)(const Request&) const) {
  return OnMessages<Request>([&engine, method](const Request& request, const StopCheck&) {
    return (engine.*method)(request);
  });
}

// It takes and gives bytes, where the generated base class has messages. So a request is decoded
// only once it is admitted, and maps are sorted, which gives identical requests identical bytes.
class TilingService final : public grpc::Service {
 public:
  TilingService(const Engine& engine, Admission& admission, Metrics* metrics, LogCalls log_calls)
      : admission_(admission), metrics_(metrics), log_calls_(log_calls) {
    Add(Method::kTile, std::bind_front(&Engine::TileEncoded, &engine));
    Add(Method::kBatchTile,
        OnMessages<v1::BatchTileRequest>([&engine, metrics](const auto& request, const auto& stop) {
          auto batch = engine.BatchTile(request, stop);
          if (metrics != nullptr && batch.ok()) metrics->RecordBatch(*batch);
          return batch;
        }));
    Add(Method::kDescribeKernel, OnMessages(engine, &Engine::DescribeKernel));
    Add(Method::kComputeOccupancy, OnMessages(engine, &Engine::ComputeOccupancy));
    Add(Method::kPlanCall, OnMessages(engine, &Engine::PlanCall));
    Add(Method::kListPlatforms, OnMessages(engine, &Engine::ListPlatforms));
    Add(Method::kListOps, OnMessages(engine, &Engine::ListOps));
  }

 private:
  // As generated code registers a method.
  void Add(Method method, Work work) {
    using Handler =
        grpc::internal::RpcMethodHandler<TilingService, grpc::ByteBuffer, grpc::ByteBuffer>;
    const auto index = static_cast<size_t>(method);
    paths_[index] =
        absl::StrCat("/", v1::TilingService::service_full_name(), "/", kMethodNames[index]);
    auto handle = [method, work = std::move(work)](
                      TilingService* self, grpc::ServerContext* context,
                      const grpc::ByteBuffer* request, grpc::ByteBuffer* response) {
      return self->Serve(method, *context, *request, *response, work);
    };
    AddMethod(new grpc::internal::RpcServiceMethod(paths_[index].c_str(),
                                                   grpc::internal::RpcMethod::NORMAL_RPC,
                                                   new Handler(std::move(handle), this)));
  }

  // Admission, deadlines, metrics, logs and the status, for every method.
  grpc::Status Serve(Method method, const grpc::ServerContext& context,
                     const grpc::ByteBuffer& request, grpc::ByteBuffer& response,
                     const Work& work) {
    const Clock::time_point start = Clock::now();
    absl::Status status = Admit();
    if (status.ok()) {
      CallWatch watch(context, admission_, start);
      status = Perform(work, request, [&watch] { return watch.ShouldStop(); }, response);
      if (watch.stopped()) status = watch.Why();
      admission_.Leave();
    }
    Record(method, context, status, start);
    return ToGrpc(status);
  }

  static absl::Status Perform(const Work& work, const grpc::ByteBuffer& request,
                              const StopCheck& stop, grpc::ByteBuffer& response) try {
    grpc::Slice bytes;
    if (!request.DumpToSingleSlice(&bytes).ok()) return Malformed("request", "is missing");
    TS_ASSIGN_OR_RETURN(const std::string answer,
                        work({reinterpret_cast<const char*>(bytes.begin()), bytes.size()}, stop));
    const grpc::Slice slice(answer);
    grpc::ByteBuffer(&slice, 1).Swap(&response);
    return absl::OkStatus();
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }

  absl::Status Admit() {
    const Admission::Verdict verdict = admission_.Enter();
    if (verdict == Admission::Verdict::kAdmitted) return absl::OkStatus();
    if (verdict == Admission::Verdict::kDraining) {
      return Refuse(v1::REASON_BUSY, "", "the daemon is draining; retry on another replica");
    }
    return Refuse(v1::REASON_BUSY, "", "the daemon is at its limit of ", admission_.capacity(),
                  " calls in flight (--max_in_flight); retry, on another replica if there is one");
  }

  void Record(Method method, const grpc::ServerContext& context, const absl::Status& status,
              Clock::time_point start) {
    const Clock::time_point now = Clock::now();
    if (metrics_ != nullptr) metrics_->RecordCall(method, status.code(), now - start);
    if (log_calls_ == LogCalls::kAll ||
        (log_calls_ == LogCalls::kFailures && !status.ok() && failure_lines_.Allow(now))) {
      Log(status.ok() ? Level::kInfo : Level::kWarning, "call",
          {{"method", kMethodNames[static_cast<size_t>(method)]},
           {"code", absl::StatusCodeToString(status.code())},
           {"seconds", absl::StrCat(std::chrono::duration<double>(now - start).count())},
           {"peer", context.peer()},
           {"message", status.message()}});
    }
  }

  std::array<std::string, kMethodNames.size()> paths_;  // gRPC keeps pointers to them.
  Admission& admission_;
  Metrics* const metrics_;
  const LogCalls log_calls_;
  Throttle failure_lines_{kFailureLinesPerSecond};
};

}  // namespace

std::unique_ptr<grpc::Service> MakeService(const Engine& engine, Admission& admission,
                                           Metrics* metrics, LogCalls log_calls) {
  return std::make_unique<TilingService>(engine, admission, metrics, log_calls);
}

}  // namespace tilesmith::server
