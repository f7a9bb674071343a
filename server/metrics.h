#pragma once

#include <chrono>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/engine/engine.h"
#include "server/address.h"
#include "server/admission.h"

namespace tilesmith::server {

// Prometheus metrics and their HTTP server. No label comes from a request. Thread-safe.
class Metrics {
 public:
  // `engine` and `admission` must outlive it.
  static absl::StatusOr<std::unique_ptr<Metrics>> Serve(const Address& address,
                                                        const Engine& engine,
                                                        const Admission& admission);
  ~Metrics();

  void RecordCall(Method method, absl::StatusCode code, std::chrono::duration<double> elapsed);
  void RecordItems(absl::Span<const absl::StatusCode> codes);

  int port() const;

 private:
  struct State;
  Metrics();

  std::unique_ptr<State> state_;
};

}  // namespace tilesmith::server
