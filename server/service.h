#pragma once

#include <memory>

#include "core/engine/engine.h"
#include "grpcpp/impl/service_type.h"
#include "server/admission.h"
#include "server/flags.h"
#include "server/metrics.h"

namespace tilesmith::server {

// TilingService over `engine`. `metrics` may be null; all three must outlive the service.
std::unique_ptr<grpc::Service> MakeService(const Engine& engine, Admission& admission,
                                           Metrics* metrics, LogCalls log_calls);

}  // namespace tilesmith::server
