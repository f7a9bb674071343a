#include <csignal>
#include <memory>
#include <thread>
#include <utility>

#include "client/library_logs.h"
#include "core/base/error.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/grpcpp.h"
#include "server/log.h"
#include "server/service.h"
#include "server/tls.h"
#include "tilesmith/v1/tiling_service.grpc.pb.h"

namespace tilesmith::server {
namespace {

constexpr int kMaxRequestBytes = 16 << 20;
// For the last responses to reach their callers. Streams that watch health are then cut.
constexpr std::chrono::seconds kFlushTime{3};

// Threads inherit the mask, so these signals reach only sigwait().
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

void Configure(grpc::ServerBuilder& builder, const Flags& flags) {
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  // By default a second daemon would quietly share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                             static_cast<int>(flags.max_connection_age.count()));
  // The clients' keepalive pings would otherwise count as abuse.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5000);
}

void Drain(grpc::Server& server, Admission& admission, const Flags& flags) {
  server.GetHealthCheckService()->Shutdown();
  Log(Level::kInfo, "draining", {{"in_flight", absl::StrCat(admission.in_flight())}});
  std::this_thread::sleep_for(flags.drain_delay);
  if (!admission.Drain(flags.drain_timeout)) Log(Level::kWarning, "drain_timed_out");
  server.Shutdown(std::chrono::system_clock::now() + kFlushTime);
  Log(Level::kInfo, "stopped");
}

// Serves until SIGTERM or SIGINT. Only start-up can fail.
absl::Status RunDaemon(Flags flags) {
  const sigset_t stop_signals = BlockStopSignals();
  TS_ASSIGN_OR_RETURN(const Address address, ResolveAddress("--listen", flags.listen));
  TS_ASSIGN_OR_RETURN(const Security security, MakeSecurity(flags, address));
  if (!flags.platform_dir.empty()) {
    TS_RETURN_IF_ERROR(flags.engine.catalogue.AddDirectory(flags.platform_dir));
  }
  const Engine engine(flags.engine);
  Admission admission(flags.max_in_flight);

  std::unique_ptr<Metrics> metrics;
  std::string metrics_address;
  if (!flags.metrics_listen.empty()) {
    TS_ASSIGN_OR_RETURN(const Address at, ResolveAddress("--metrics_listen", flags.metrics_listen));
    TS_ASSIGN_OR_RETURN(metrics, Metrics::Serve(at, engine, admission));
    metrics_address = at.WithPort(metrics->port());
  }

  const auto service = MakeService(engine, admission, metrics.get(), flags.log_calls);
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  Configure(builder, flags);
  int port = 0;
  builder.AddListeningPort(address.WithPort(address.port), security.credentials, &port);
  builder.RegisterService(service.get());
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) return ListenFailure("--listen", address);
  server->GetHealthCheckService()->SetServingStatus(v1::TilingService::service_full_name(), true);

  const char* tls = flags.tls_client_ca.empty() ? "tls" : "mutual_tls";
  Log(Level::kInfo, "listening",
      {{"address", address.WithPort(port)},
       {"security", flags.tls_cert.empty() ? "plaintext" : tls},
       {"metrics", metrics_address},
       {"version", TILESMITH_VERSION}});
  int received = 0;
  sigwait(&stop_signals, &received);
  Drain(*server, admission, flags);
  return absl::OkStatus();
}

absl::Status Main(int argc, const char* const* argv) {
  SilenceLibraryLogs();
  // A log reader that goes away must not take the daemon with it.
  std::signal(SIGPIPE, SIG_IGN);
  TS_ASSIGN_OR_RETURN(std::optional<Flags> flags, ParseFlags(argc, argv));
  return flags ? RunDaemon(*std::move(flags)) : absl::OkStatus();
}

}  // namespace
}  // namespace tilesmith::server

int main(int argc, char** argv) {
  namespace server = tilesmith::server;
  const absl::Status status = server::Main(argc, argv);
  if (status.ok()) return 0;
  server::Log(server::Level::kError, "cannot_start", {{"message", status.message()}});
  return 1;
}
