#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/engine/engine.h"
#include "server/address.h"
#include "server/admission.h"

namespace tilesmith::server {

enum class Method {
  kTile,
  kBatchTile,
  kDescribeKernel,
  kComputeOccupancy,
  kPlanCall,
  kListPlatforms,
  kListOps,
};
inline constexpr std::array<absl::string_view, 7> kMethodNames = {
    "Tile",     "BatchTile",     "DescribeKernel", "ComputeOccupancy",
    "PlanCall", "ListPlatforms", "ListOps"};

// Prometheus metrics and their HTTP server. No label comes from a request. Thread-safe.
class Metrics {
 public:
  // `engine` and `admission` must outlive it.
  static absl::StatusOr<std::unique_ptr<Metrics>> Serve(const Address& address,
                                                        const Engine& engine,
                                                        const Admission& admission);
  ~Metrics();

  void RecordCall(Method method, absl::StatusCode code, std::chrono::duration<double> elapsed);
  void RecordBatch(const v1::BatchTileResponse& response);

  int port() const;

 private:
  struct State;
  Metrics();

  std::unique_ptr<State> state_;
};

}  // namespace tilesmith::server
