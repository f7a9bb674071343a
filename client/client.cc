#include "client/client.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <atomic>
#include <future>
#include <utility>

#include "absl/strings/match.h"
#include "client/files.h"
#include "google/protobuf/wrappers.pb.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/grpcpp.h"
#include "tilesmith/v1/tiling_service.grpc.pb.h"

namespace tilesmith {
namespace {

using Stub = v1::TilingService::Stub;
using Clock = std::chrono::steady_clock;

// Every method is safe to repeat. CANCELLED is what gRPC gives a call that reaches a server just as
// it stops: this client cancels nothing.
constexpr absl::string_view kServiceConfig = R"({
  "loadBalancingConfig": [{"round_robin": {}}],
  "healthCheckConfig": {"serviceName": ""},
  "methodConfig": [{
    "name": [{"service": "tilesmith.v1.TilingService"}],
    "retryPolicy": {
      "maxAttempts": 5, "initialBackoff": "0.02s", "maxBackoff": "1s", "backoffMultiplier": 3,
      "retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"]}}]})";

absl::StatusOr<std::string> ReadPem(const std::filesystem::path& path, absl::string_view kind) {
  if (path.empty()) return "";
  TS_ASSIGN_OR_RETURN(std::string pem, ReadFile(path));
  // gRPC would take an empty CA file to mean the system's authorities.
  if (!absl::StrContains(pem, absl::StrCat(kind, "-----"))) {
    return absl::InvalidArgumentError(
        absl::StrCat(path.string(), " is not a PEM file with a ", kind));
  }
  return pem;
}

template <typename Object>
std::unique_ptr<Object, void (*)(Object*)> ParsePem(const std::string& pem,
                                                    Object* (*read)(BIO*, Object**,
                                                                    pem_password_cb*, void*),
                                                    void (*release)(Object*)) {
  const std::unique_ptr<BIO, int (*)(BIO*)> source(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  // Without this, an encrypted key makes OpenSSL wait for a password from the terminal.
  pem_password_cb* no_password = [](char*, int, int, void*) { return 0; };
  return {read(source.get(), nullptr, no_password, nullptr), release};
}

// gRPC would report a bad pair only as "empty address list", and only when a call is made.
absl::Status CheckKeyPair(const ClientTls& tls, const grpc::SslCredentialsOptions& pems) {
  const auto cert = ParsePem(pems.pem_cert_chain, PEM_read_bio_X509, X509_free);
  const auto key = ParsePem(pems.pem_private_key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  const bool match = cert && key && X509_check_private_key(cert.get(), key.get()) == 1;
  ERR_clear_error();
  if (match) return absl::OkStatus();
  if (!cert) return absl::InvalidArgumentError(tls.cert.string() + " is not a usable certificate");
  return absl::InvalidArgumentError(absl::StrCat(
      "the key ", tls.key.string(),
      key ? " does not match the certificate " + tls.cert.string() : " is encrypted or damaged"));
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> Credentials(
    const std::optional<ClientTls>& tls) {
  if (!tls) return grpc::InsecureChannelCredentials();
  if (tls->cert.empty() != tls->key.empty()) {
    return absl::InvalidArgumentError("give both the client's certificate and its key, or neither");
  }
  grpc::SslCredentialsOptions options;
  TS_ASSIGN_OR_RETURN(options.pem_root_certs, ReadPem(tls->ca, "CERTIFICATE"));
  TS_ASSIGN_OR_RETURN(options.pem_cert_chain, ReadPem(tls->cert, "CERTIFICATE"));
  TS_ASSIGN_OR_RETURN(options.pem_private_key, ReadPem(tls->key, "PRIVATE KEY"));
  if (!tls->key.empty()) TS_RETURN_IF_ERROR(CheckKeyPair(*tls, options));
  return grpc::SslCredentials(options);
}

grpc::ChannelArguments ChannelArguments(const ClientOptions& options) {
  grpc::ChannelArguments arguments;
  arguments.SetServiceConfigJSON(std::string(kServiceConfig));
  arguments.SetMaxReceiveMessageSize(-1);
  // By default a request of over 256 KiB is never retried.
  arguments.SetInt(GRPC_ARG_PER_RPC_RETRY_BUFFER_SIZE, 32 << 20);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 5000);
  // Notices a replica whose host went away without closing the connection.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 5000);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // A build machine's http_proxy is for downloads. It would hide the replicas and see the kernels.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (options.tls && !options.tls->server_name.empty()) {
    arguments.SetSslTargetNameOverride(options.tls->server_name);
  }
  return arguments;
}

// A failure of the transport or the server, as against an answer about the request.
bool IsOutage(const absl::Status& status) {
  const v1::Reason reason = DetailOf(status).reason();
  return reason == v1::REASON_UNSPECIFIED || reason == v1::REASON_BUSY ||
         reason == v1::REASON_STOPPED;
}

}  // namespace

struct Client::State {
  void SetDeadline(grpc::ClientContext& context) const {
    using std::chrono::system_clock;
    // milliseconds::max() would overflow the clock.
    constexpr std::chrono::milliseconds kLongest = std::chrono::days(365);
    context.set_deadline(system_clock::now() + std::min(options.timeout, kLongest));
  }

  absl::Status FromGrpc(const grpc::Status& status) const {
    v1::Error error;
    if (error.ParseFromString(status.error_details()) && error.code() == status.error_code()) {
      return FromProto(error);
    }
    // gRPC has no codes for these two, only its words.
    const std::string& message = status.error_message();
    const char* hint = absl::StrContains(message, "backend unhealthy") ? " (it is NOT_SERVING)"
                       : absl::StrContains(message, "Socket closed")
                           ? " (does it want TLS, or a client certificate?)"
                           : "";
    return absl::Status(static_cast<absl::StatusCode>(status.error_code()),
                        absl::StrCat(options.target, ": ", message, hint));
  }

  template <typename Request, typename Response, typename Local>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*remote)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request, Local local) {
    if (stub == nullptr) return local(*engine);
    if (!engine || Clock::now() >= remote_after.load()) {
      grpc::ClientContext context;
      SetDeadline(context);
      Response response;
      const grpc::Status sent = (*stub.*remote)(&context, request, &response);
      if (sent.ok()) return response;
      absl::Status status = FromGrpc(sent);
      if (!engine || !IsOutage(status)) return status;
      remote_after = Clock::now() + options.fallback_hold;
    }
    ++fallback_calls;
    return local(*engine);
  }

  ClientOptions options;
  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<Stub> stub;  // Null in process.
  std::optional<Engine> engine;
  std::atomic<Clock::time_point> remote_after = Clock::time_point::min();
  std::atomic<int64_t> fallback_calls = 0;
};

Client::Client(std::shared_ptr<State> state) : state_(std::move(state)) {}

Client Client::InProcess(EngineOptions options) {
  auto state = std::make_shared<State>();
  state->engine.emplace(std::move(options));
  return Client(std::move(state));
}

absl::StatusOr<Client> Client::Connect(ClientOptions options) {
  if (options.target.empty()) return absl::InvalidArgumentError("the server's address is empty");
  if (options.timeout.count() <= 0)
    return absl::InvalidArgumentError("the timeout is not positive");
  TS_ASSIGN_OR_RETURN(const auto credentials, Credentials(options.tls));
  auto state = std::make_shared<State>();
  state->channel =
      grpc::CreateCustomChannel(options.target, credentials, ChannelArguments(options));
  state->stub = v1::TilingService::NewStub(state->channel);
  if (options.fallback) state->engine.emplace(*options.fallback);
  state->options = std::move(options);
  return Client(std::move(state));
}

absl::StatusOr<v1::TileResponse> Client::Tile(const v1::TileRequest& request) const {
  return state_->Call(&Stub::Tile, request, [&](const Engine& e) { return e.Tile(request); });
}

absl::StatusOr<v1::BatchTileResponse> Client::BatchTile(const v1::BatchTileRequest& request) const {
  return state_->Call(&Stub::BatchTile, request,
                      [&](const Engine& e) { return e.BatchTile(request); });
}

absl::StatusOr<v1::DescribeKernelResponse> Client::DescribeKernel(
    const v1::DescribeKernelRequest& request) const {
  return state_->Call(&Stub::DescribeKernel, request,
                      [&](const Engine& e) { return e.DescribeKernel(request); });
}

absl::StatusOr<v1::GenerateKernelResponse> Client::GenerateKernel(
    const v1::GenerateKernelRequest& request) const {
  return state_->Call(&Stub::GenerateKernel, request,
                      [&](const Engine& e) { return e.GenerateKernel(request); });
}

absl::StatusOr<v1::PlanModelResponse> Client::PlanModel(const v1::PlanModelRequest& request) const {
  return state_->Call(&Stub::PlanModel, request,
                      [&](const Engine& e) { return e.PlanModel(request); });
}

absl::StatusOr<v1::ComputeOccupancyResponse> Client::ComputeOccupancy(
    const v1::ComputeOccupancyRequest& request) const {
  return state_->Call(&Stub::ComputeOccupancy, request,
                      [&](const Engine& e) { return e.ComputeOccupancy(request); });
}

absl::StatusOr<v1::PlanCallResponse> Client::PlanCall(const v1::PlanCallRequest& request) const {
  return state_->Call(&Stub::PlanCall, request,
                      [&](const Engine& e) { return e.PlanCall(request); });
}

absl::StatusOr<v1::ListPlatformsResponse> Client::ListPlatforms(
    const v1::ListPlatformsRequest& request) const {
  return state_->Call(&Stub::ListPlatforms, request,
                      [&](const Engine& e) { return e.ListPlatforms(request); });
}

absl::StatusOr<v1::ListOpsResponse> Client::ListOps(const v1::ListOpsRequest& request) const {
  return state_->Call(&Stub::ListOps, request, [&](const Engine& e) { return e.ListOps(request); });
}

absl::Status Client::CheckHealth() const {
  if (state_->stub == nullptr) return absl::OkStatus();
  // These have the wire form of grpc.health.v1's messages. Linking those would crash a program that
  // has its own copy, since Protobuf registers each file once.
  const google::protobuf::StringValue service;
  google::protobuf::Int32Value health;
  constexpr int kServing = 1;

  grpc::TemplatedGenericStub<google::protobuf::StringValue, google::protobuf::Int32Value> stub(
      state_->channel);
  grpc::ClientContext context;
  state_->SetDeadline(context);
  const auto done = std::make_shared<std::promise<grpc::Status>>();
  std::future<grpc::Status> result = done->get_future();
  stub.UnaryCall(&context, "/grpc.health.v1.Health/Check", grpc::StubOptions(), &service, &health,
                 [done](const grpc::Status& status) { done->set_value(status); });
  TS_RETURN_IF_ERROR(state_->FromGrpc(result.get()));
  if (health.value() == kServing) return absl::OkStatus();
  return absl::UnavailableError(state_->options.target + " is not serving");
}

int64_t Client::fallback_calls() const { return state_->fallback_calls; }

}  // namespace tilesmith
