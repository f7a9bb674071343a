// The handlers use gRPC's synchronous API: a search in a callback handler would hold up the threads
// that answer health checks.
#include "server/service.h"

#include <chrono>
#include <exception>
#include <string>
#include <utility>

#include "core/base/bytes.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "google/protobuf/unknown_field_set.h"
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

// gRPC writes a map in an order that varies, but passes unknown fields on as they are. Holding the
// answer that way gives identical requests identical bytes.
template <typename Response>
absl::Status SetSorted(const Response& answer, Response& response) {
  auto& fields = *response.GetReflection()->MutableUnknownFields(&response);
  if (fields.ParseFromString(SerializeSorted(answer))) return absl::OkStatus();
  return absl::InternalError("the answer could not be encoded");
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

class TilingService final : public v1::TilingService::Service {
 public:
  TilingService(const Engine& engine, Admission& admission, Metrics* metrics, LogCalls log_calls)
      : engine_(engine), admission_(admission), metrics_(metrics), log_calls_(log_calls) {}

  grpc::Status Tile(grpc::ServerContext* context, const v1::TileRequest* request,
                    v1::TileResponse* response) override {
    return Serve(Method::kTile, *context, *response,
                 [&](const StopCheck& stop) { return engine_.Tile(*request, stop); });
  }

  grpc::Status BatchTile(grpc::ServerContext* context, const v1::BatchTileRequest* request,
                         v1::BatchTileResponse* response) override {
    return Serve(Method::kBatchTile, *context, *response, [&](const StopCheck& stop) {
      auto batch = engine_.BatchTile(*request, stop);
      if (metrics_ != nullptr && batch.ok()) metrics_->RecordBatch(*batch);
      return batch;
    });
  }

  grpc::Status DescribeKernel(grpc::ServerContext* context,
                              const v1::DescribeKernelRequest* request,
                              v1::DescribeKernelResponse* response) override {
    return Serve(Method::kDescribeKernel, *context, *response,
                 [&](const StopCheck&) { return engine_.DescribeKernel(*request); });
  }

  grpc::Status ComputeOccupancy(grpc::ServerContext* context,
                                const v1::ComputeOccupancyRequest* request,
                                v1::ComputeOccupancyResponse* response) override {
    return Serve(Method::kComputeOccupancy, *context, *response,
                 [&](const StopCheck&) { return engine_.ComputeOccupancy(*request); });
  }

  grpc::Status PlanCall(grpc::ServerContext* context, const v1::PlanCallRequest* request,
                        v1::PlanCallResponse* response) override {
    return Serve(Method::kPlanCall, *context, *response,
                 [&](const StopCheck&) { return engine_.PlanCall(*request); });
  }

  grpc::Status ListPlatforms(grpc::ServerContext* context, const v1::ListPlatformsRequest* request,
                             v1::ListPlatformsResponse* response) override {
    return Serve(Method::kListPlatforms, *context, *response,
                 [&](const StopCheck&) { return engine_.ListPlatforms(*request); });
  }

  grpc::Status ListOps(grpc::ServerContext* context, const v1::ListOpsRequest* request,
                       v1::ListOpsResponse* response) override {
    return Serve(Method::kListOps, *context, *response,
                 [&](const StopCheck&) { return engine_.ListOps(*request); });
  }

 private:
  // Admission, deadlines, metrics, logs and the status, for every method.
  template <typename Response, typename Work>
  grpc::Status Serve(Method method, const grpc::ServerContext& context, Response& response,
                     const Work& work) {
    const Clock::time_point start = Clock::now();
    absl::Status status = Admit();
    if (status.ok()) {
      CallWatch watch(context, admission_, start);
      try {
        const absl::StatusOr<Response> result = work([&watch] { return watch.ShouldStop(); });
        status = watch.stopped() ? watch.Why() : result.status();
        if (status.ok()) status = SetSorted(*result, response);
      } catch (const std::exception& error) {
        status = absl::InternalError(error.what());
      }
      admission_.Leave();
    }
    Record(method, context, status, start);
    return ToGrpc(status);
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

  const Engine& engine_;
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
