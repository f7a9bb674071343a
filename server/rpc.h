// Blocking calls on wire forms, over gRPC's generic API. The generated service would receive and
// decode a whole request before anybody could admit it, and write maps in any order.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "grpcpp/generic/async_generic_service.h"
#include "grpcpp/grpcpp.h"

namespace tilesmith::server {

// One call with one request and one reply. For one thread at a time.
class Rpc {
 public:
  // Asks gRPC for the next call, and has `arrivals` give this object's address when it comes.
  Rpc(grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& arrivals);

  const grpc::GenericServerContext& context() const { return context_; }

  // Until it is first called, flow control holds back all but the request's first 64 KiB. False if
  // the request is still on its way after `patience`.
  bool Receive(std::chrono::milliseconds patience);
  // After Receive. Nothing if the caller sent none, or gave up.
  std::optional<std::string> TakeRequest();

  // It polls the network, which costs more than most whole searches.
  bool IsCancelled();

  // One of these ends every call that came. A reply that the caller does not take is cancelled.
  void Finish(std::vector<std::string> reply);
  void Finish(const grpc::Status& failure);

 private:
  struct Operation {
    bool started = false;
    bool ended = false;
  };

  bool Await(const Operation& operation, std::chrono::milliseconds patience);
  void AwaitTheEnd();

  grpc::CompletionQueue queue_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  grpc::ByteBuffer request_;
  Operation read_;
  Operation finish_;
  Operation done_;
};

// Gives each call a thread of its own, so that no call waits behind a slow one.
class RpcThreads {
 public:
  // Takes every call that no other service of `builder` knows.
  RpcThreads(grpc::ServerBuilder& builder, std::function<void(Rpc&)> handle);

  // Once the server has started.
  void Start();
  // Shuts the server down, cancelling what is left after `patience`, and waits for the threads.
  void Stop(grpc::Server& server, std::chrono::milliseconds patience);

 private:
  void AddThread();
  void Work();

  const std::function<void(Rpc&)> handle_;
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> arrivals_;
  std::mutex mutex_;
  std::condition_variable ended_;
  int64_t threads_ = 0;
  int64_t idle_threads_ = 0;
  bool stopping_ = false;
};

// For a request to arrive, and for a reply to be taken.
inline constexpr std::chrono::seconds kTransferTime{30};

}  // namespace tilesmith::server
