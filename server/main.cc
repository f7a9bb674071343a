#include <malloc.h>

#include <csignal>
#include <ctime>
#include <memory>
#include <thread>
#include <utility>

#include "client/library_logs.h"
#include "core/base/error.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/grpcpp.h"
#include "server/log.h"
#include "server/rpc.h"
#include "server/service.h"
#include "server/tls.h"
#include "tilesmith/v1/tiling_service.grpc.pb.h"

namespace tilesmith::server {
namespace {

// For the last responses to reach their callers. Streams that watch health are then cut.
constexpr std::chrono::seconds kFlushTime{3};

// Threads inherit the mask, so these signals reach only sigtimedwait().
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

void ConfigureAllocator() {
  // What is freed in one arena is of no use to the threads of another.
  mallopt(M_ARENA_MAX, 4);
  // Fast bins would keep a freed kernel in its arena, even through malloc_trim.
  mallopt(M_MXFAST, 0);
  // Left alone, these rise with the largest block that has been freed.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 4 << 20);
}

void ReturnFreeMemory() { malloc_trim(0); }

// Returns memory to the system at the end of each burst of calls.
void AwaitSignal(const sigset_t& signals, const Admission& admission) {
  constexpr timespec kQuietTime = {.tv_sec = 0, .tv_nsec = 500'000'000};
  int64_t seen = 0;
  int64_t seen_at_last_return = 0;
  while (sigtimedwait(&signals, nullptr, &kQuietTime) < 0) {
    const int64_t before = std::exchange(seen, admission.admitted());
    const bool quiet = seen == before && admission.in_flight() == 0;
    if (quiet && std::exchange(seen_at_last_return, seen) != seen) ReturnFreeMemory();
  }
}

void Configure(grpc::ServerBuilder& builder, const Flags& flags) {
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  // Its larger windows would let every call send megabytes before it is admitted.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  // By default a second daemon would quietly share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                             static_cast<int>(flags.max_connection_age.count()));
  // The clients' keepalive pings would otherwise count as abuse.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5000);
}

void Drain(grpc::Server& server, RpcThreads& threads, Admission& admission, const Flags& flags) {
  server.GetHealthCheckService()->Shutdown();
  Log(Level::kInfo, "draining", {{"in_flight", absl::StrCat(admission.in_flight())}});
  std::this_thread::sleep_for(flags.drain_delay);
  if (!admission.Drain(flags.drain_timeout)) Log(Level::kWarning, "drain_timed_out");
  threads.Stop(server, kFlushTime);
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
  for (const SkippedFile& file : flags.engine.catalogue.skipped()) {
    Log(Level::kWarning, "platform_file_skipped",
        {{"file", file.name}, {"soc", file.soc}, {"message", file.reason}});
  }
  flags.engine.after_heavy_call = ReturnFreeMemory;
  const Engine engine(flags.engine);
  Admission admission(flags.max_in_flight);

  std::unique_ptr<Metrics> metrics;
  std::string metrics_address;
  if (!flags.metrics_listen.empty()) {
    TS_ASSIGN_OR_RETURN(const Address at, ResolveAddress("--metrics_listen", flags.metrics_listen));
    TS_ASSIGN_OR_RETURN(metrics, Metrics::Serve(at, engine, admission));
    metrics_address = at.WithPort(metrics->port());
  }

  TilingService service(engine, admission, metrics.get(), flags.log_calls);
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  Configure(builder, flags);
  int port = 0;
  builder.AddListeningPort(address.WithPort(address.port), security.credentials, &port);
  RpcThreads threads(builder, [&service](Rpc& rpc) { service.Handle(rpc); });
  // Reflection lists only generated services. This one is for a host that no call names.
  v1::TilingService::Service listed;
  builder.RegisterService("reflection.invalid", &listed);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) return ListenFailure("--listen", address);
  threads.Start();
  server->GetHealthCheckService()->SetServingStatus(v1::TilingService::service_full_name(), true);

  const char* tls = flags.tls_client_ca.empty() ? "tls" : "mutual_tls";
  Log(Level::kInfo, "listening",
      {{"address", address.WithPort(port)},
       {"security", flags.tls_cert.empty() ? "plaintext" : tls},
       {"metrics", metrics_address},
       {"version", TILESMITH_VERSION}});
  AwaitSignal(stop_signals, admission);
  Drain(*server, threads, admission, flags);
  return absl::OkStatus();
}

absl::Status Main(int argc, const char* const* argv) {
  ConfigureAllocator();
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
