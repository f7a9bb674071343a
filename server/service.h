#pragma once

#include <atomic>
#include <chrono>
#include <string>

#include "absl/status/statusor.h"
#include "core/engine/engine.h"
#include "server/admission.h"
#include "server/flags.h"
#include "server/metrics.h"
#include "server/rpc.h"

namespace tilesmith::server {

inline constexpr int kMaxRequestBytes = 16 << 20;

// Admission, deadlines, metrics, logs and the status, for every method of the engine. Thread-safe.
class TilingService {
 public:
  // `metrics` may be null; all three must outlive the service.
  TilingService(const Engine& engine, Admission& admission, Metrics* metrics, LogCalls log_calls);

  void Handle(Rpc& rpc);

 private:
  absl::Status Admit();
  absl::StatusOr<std::string> Receive(Rpc& rpc, const StopCheck& should_stop);
  absl::StatusOr<Reply> Perform(Method method, Rpc& rpc, const StopCheck& should_stop);
  void Record(Method method, const Rpc& rpc, const absl::StatusOr<Reply>& reply,
              std::chrono::steady_clock::time_point start);

  const Engine& engine_;
  Admission& admission_;
  Metrics* const metrics_;
  const LogCalls log_calls_;
  Throttle failure_lines_;
  Quota uploads_;
  std::atomic<std::chrono::steady_clock::time_point> last_upload_start_;
  Quota request_bytes_;
};

}  // namespace tilesmith::server
