#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/engine/engine.h"

namespace tilesmith::server {

enum class LogCalls { kNone, kFailures, kAll };

// tilesmithd's command line; --help describes each.
struct Flags {
  std::string listen = "127.0.0.1:50051";
  bool plaintext = false;
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::chrono::milliseconds tls_reload_interval = std::chrono::minutes(1);
  std::string metrics_listen;
  std::string platform_dir;
  EngineOptions engine;
  int64_t max_in_flight = 128;
  std::chrono::milliseconds max_connection_age = std::chrono::minutes(5);
  std::chrono::milliseconds drain_delay{0};
  std::chrono::milliseconds drain_timeout = std::chrono::seconds(20);
  LogCalls log_calls = LogCalls::kFailures;
};

// Gives nothing once it has printed what --help or --version asks for.
absl::StatusOr<std::optional<Flags>> ParseFlags(int argc, const char* const* argv);

}  // namespace tilesmith::server
