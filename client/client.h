#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/base/error.h"
#include "core/engine/engine.h"
#include "tilesmith/v1/tiling_service.pb.h"

namespace tilesmith {

// The files are PEM, and are read once.
struct ClientTls {
  // Who signed the servers' certificates; the system's authorities if empty.
  std::filesystem::path ca;
  // Both or neither, for servers that want a client certificate.
  std::filesystem::path cert;
  std::filesystem::path key;
  // The name that the servers' certificates bear, if it is not the target's host.
  std::string server_name;
};

struct ClientOptions {
  // A gRPC target: "host:port", "dns:///name:port" or "ipv4:10.0.0.1:50051,10.0.0.2:50051". Calls
  // go round all of its healthy addresses.
  std::string target = "127.0.0.1:50051";
  // Plaintext if unset.
  std::optional<ClientTls> tls;
  // For one remote call, with its retries.
  std::chrono::milliseconds timeout = std::chrono::seconds(10);
  // If set, an embedded engine answers when no server does. It gives the same bytes as a server of
  // the same release and catalogue.
  std::optional<EngineOptions> fallback;
  // How long calls then go straight to that engine, so that an outage does not slow each one.
  std::chrono::milliseconds fallback_hold = std::chrono::seconds(5);
};

// TilingService, from daemons or in this process. DetailOf() reads a failure's reason. Thread-safe;
// copies share their connections and caches.
class Client {
 public:
  static Client InProcess(EngineOptions options = {});

  // Fails only on bad options: connections are made when a call needs them.
  static absl::StatusOr<Client> Connect(ClientOptions options);

  absl::StatusOr<v1::TileResponse> Tile(const v1::TileRequest& request) const;
  absl::StatusOr<v1::BatchTileResponse> BatchTile(const v1::BatchTileRequest& request) const;
  absl::StatusOr<v1::DescribeKernelResponse> DescribeKernel(
      const v1::DescribeKernelRequest& request) const;
  absl::StatusOr<v1::GenerateKernelResponse> GenerateKernel(
      const v1::GenerateKernelRequest& request) const;
  absl::StatusOr<v1::PlanModelResponse> PlanModel(const v1::PlanModelRequest& request) const;
  absl::StatusOr<v1::ComputeOccupancyResponse> ComputeOccupancy(
      const v1::ComputeOccupancyRequest& request) const;
  absl::StatusOr<v1::PlanCallResponse> PlanCall(const v1::PlanCallRequest& request) const;
  absl::StatusOr<v1::ListPlatformsResponse> ListPlatforms(
      const v1::ListPlatformsRequest& request) const;
  absl::StatusOr<v1::ListOpsResponse> ListOps(const v1::ListOpsRequest& request) const;

  // OK if a server is serving; the fallback does not count. Always OK in process.
  absl::Status CheckHealth() const;

  // How many calls the fallback has answered.
  int64_t fallback_calls() const;

 private:
  struct State;
  explicit Client(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace tilesmith
