#include "server/service.h"

#include <algorithm>
#include <exception>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/strip.h"
#include "core/base/bytes.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "server/log.h"
#include "tilesmith/v1/tiling_service.grpc.pb.h"

namespace tilesmith::server {
namespace {

using Clock = std::chrono::steady_clock;

// Clients drop a status whose trailers pass 8 KiB. Escaping can triple the 1,200 B of its message.
constexpr size_t kMaxDetailBytes = 3000;
constexpr int64_t kFailureLinesPerSecond = 10;

// Requests that are being received. Their sizes are not known until they are whole.
constexpr int64_t kMaxUploads = 2;
// Requests that have been received, and are being worked on or wait their turn. Those that flow
// control lets through unasked do not count.
constexpr int64_t kMaxHeldRequestBytes = 40 << 20;
constexpr int64_t kSmallRequestBytes = 64 << 10;

grpc::Status ToGrpc(const absl::Status& status) {
  v1::Error error = ToProto(status);
  // Only long names make it too large. The reason and the numbers stay.
  v1::ErrorDetail detail = DetailOf(status);
  const auto drop_names = [&](v1::Shortfall& shortfall) {
    if (error.ByteSizeLong() <= kMaxDetailBytes) return;
    shortfall.clear_largest_buffers();
    shortfall.clear_nearest_fit();
    error.mutable_details(0)->set_value(SerializeSorted(detail));
  };
  if (error.ByteSizeLong() > kMaxDetailBytes && !error.details().empty()) {
    detail.set_field(Shorten(detail.field(), kMaxNameBytes));
    error.mutable_details(0)->set_value(SerializeSorted(detail));
    for (v1::Shortfall& shortfall : *detail.mutable_shortfalls()) drop_names(shortfall);
    if (detail.has_shortfall()) drop_names(*detail.mutable_shortfall());
  }
  return {static_cast<grpc::StatusCode>(status.code()), error.message(), error.SerializeAsString()};
}

// Tells the engine when nobody waits for the answer any more.
class CallWatch {
 public:
  CallWatch(Rpc& rpc, const Admission& admission, Clock::time_point start)
      : rpc_(rpc), admission_(admission), next_look_(start + kLookInterval) {}

  bool ShouldStop() {
    if (const Clock::time_point now = Clock::now(); !stopped_ && now >= next_look_) {
      next_look_ = now + kLookInterval;
      stopped_ = admission_.abandoned() || PastDeadline() || rpc_.IsCancelled();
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

 private:
  static constexpr std::chrono::milliseconds kLookInterval{2};
  // A client cancels at its own deadline, which is a little ahead of the server's copy.
  static constexpr std::chrono::milliseconds kDeadlineSlack{20};

  bool PastDeadline(std::chrono::milliseconds slack = {}) const {
    return std::chrono::system_clock::now() + slack >= rpc_.context().deadline();
  }

  Rpc& rpc_;
  const Admission& admission_;
  Clock::time_point next_look_;
  bool stopped_ = false;
};

std::optional<Method> MethodAt(absl::string_view path) {
  static const std::string kPrefix = absl::StrCat("/", v1::TilingService::service_full_name(), "/");
  if (!absl::ConsumePrefix(&path, kPrefix)) return std::nullopt;
  const auto* name = std::ranges::find(kMethodNames, path);
  if (name == kMethodNames.end()) return std::nullopt;
  return static_cast<Method>(name - kMethodNames.begin());
}

absl::Status TooManyLargeRequests() {
  return Refuse(v1::REASON_BUSY, "", "the daemon holds as many large requests as it may; retry, ",
                "on another replica if there is one");
}

}  // namespace

TilingService::TilingService(const Engine& engine, Admission& admission, Metrics* metrics,
                             LogCalls log_calls)
    : engine_(engine),
      admission_(admission),
      metrics_(metrics),
      log_calls_(log_calls),
      failure_lines_(kFailureLinesPerSecond),
      uploads_(kMaxUploads),
      request_bytes_(kMaxHeldRequestBytes) {}

void TilingService::Handle(Rpc& rpc) {
  const Clock::time_point start = Clock::now();
  const std::optional<Method> method = MethodAt(rpc.context().method());
  if (!method) {
    rpc.Finish(grpc::Status(grpc::StatusCode::UNIMPLEMENTED, "this release has no such method"));
    return;
  }
  absl::StatusOr<Reply> reply;
  if (const absl::Status admitted = Admit(); admitted.ok()) {
    CallWatch watch(rpc, admission_, start);
    reply = Perform(*method, rpc, [&watch] { return watch.ShouldStop(); });
    if (DetailOf(reply.status()).reason() == v1::REASON_STOPPED) reply = watch.Why();
    admission_.Leave();
  } else {
    reply = admitted;
  }
  Record(*method, rpc, reply, start);
  if (reply.ok()) {
    rpc.Finish(std::move(reply->pieces));
  } else {
    rpc.Finish(ToGrpc(reply.status()));
  }
}

absl::Status TilingService::Admit() {
  const Admission::Verdict verdict = admission_.Enter();
  if (verdict == Admission::Verdict::kAdmitted) return absl::OkStatus();
  if (verdict == Admission::Verdict::kDraining) {
    return Refuse(v1::REASON_BUSY, "", "the daemon is draining; retry on another replica");
  }
  return Refuse(v1::REASON_BUSY, "", "the daemon is at its limit of ", admission_.capacity(),
                " calls in flight (--max_in_flight); retry, on another replica if there is one");
}

// A small request is already here, so it gets through even while large ones take every upload slot.
absl::StatusOr<std::string> TilingService::Receive(Rpc& rpc, const StopCheck& should_stop) {
  constexpr std::chrono::milliseconds kUsualUploadTime{400};
  constexpr std::chrono::milliseconds kPollInterval{20};
  const Clock::time_point start = Clock::now();
  // It is worth waiting for uploads that have just begun, but not for slow or stalled ones.
  bool has_slot = uploads_.Take(1, std::chrono::duration_cast<std::chrono::milliseconds>(
                                       last_upload_start_.load() + kUsualUploadTime - start));
  if (has_slot) last_upload_start_ = Clock::now();
  const absl::Cleanup free_slot = [&] { uploads_.Give(has_slot ? 1 : 0); };
  while (!rpc.Receive(kPollInterval)) {
    has_slot = has_slot || uploads_.Take(1);
    if (!has_slot) return TooManyLargeRequests();
    if (should_stop()) return Stopped();
    if (Clock::now() > start + kTransferTime) {
      return absl::DeadlineExceededError(
          absl::StrCat("the request did not arrive within ", kTransferTime.count(), " s"));
    }
  }
  if (std::optional<std::string> request = rpc.TakeRequest()) return *std::move(request);
  return rpc.IsCancelled() ? Stopped() : Malformed("request", "is missing");
}

absl::StatusOr<Reply> TilingService::Perform(Method method, Rpc& rpc,
                                             const StopCheck& should_stop) try {
  TS_ASSIGN_OR_RETURN(const std::string request, Receive(rpc, should_stop));
  const int64_t bytes =
      std::max<int64_t>(static_cast<int64_t>(request.size()) - kSmallRequestBytes, 0);
  if (!request_bytes_.Take(bytes)) return TooManyLargeRequests();
  const absl::Cleanup free_bytes = [&] { request_bytes_.Give(bytes); };
  return engine_.Serve(method, request, should_stop);
} catch (const std::exception& error) {
  return absl::InternalError(error.what());
}

void TilingService::Record(Method method, const Rpc& rpc, const absl::StatusOr<Reply>& reply,
                           Clock::time_point start) {
  const Clock::time_point now = Clock::now();
  const absl::Status& status = reply.status();
  if (metrics_ != nullptr) {
    metrics_->RecordCall(method, status.code(), now - start);
    if (reply.ok()) metrics_->RecordItems(reply->item_codes);
  }
  if (log_calls_ == LogCalls::kAll ||
      (log_calls_ == LogCalls::kFailures && !status.ok() && failure_lines_.Allow(now))) {
    Log(status.ok() ? Level::kInfo : Level::kWarning, "call",
        {{"method", kMethodNames[static_cast<size_t>(method)]},
         {"code", absl::StatusCodeToString(status.code())},
         {"seconds", absl::StrCat(std::chrono::duration<double>(now - start).count())},
         {"peer", rpc.context().peer()},
         {"message", status.message()}});
  }
}

}  // namespace tilesmith::server
