#pragma once

#include <memory>
#include <string>

#include "google/protobuf/wrappers.pb.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/impl/codegen/proto_utils.h"

namespace tilesmith::bench {

// One connection for blocking calls, with no retries. Thread-safe.
class Connection {
 public:
  explicit Connection(const std::string& address) {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    channel_ = grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  }

  // On messages, or on their wire forms as ByteBuffers.
  template <typename Request, typename Response>
  grpc::Status Call(const std::string& path, const Request& request, Response& response) const {
    grpc::CompletionQueue queue;
    grpc::ClientContext context;
    const auto call = grpc::TemplatedGenericStub<Request, Response>(channel_).PrepareUnaryCall(
        &context, path, request, &queue);
    grpc::Status status;
    call->StartCall();
    call->Finish(&response, &status, &status);
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
    return status;
  }

  // These messages have the wire form of grpc.health.v1's.
  grpc::Status CheckHealth() const {
    google::protobuf::Int32Value health;
    return Call("/grpc.health.v1.Health/Check", google::protobuf::StringValue(), health);
  }

 private:
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace tilesmith::bench
