#include "server/rpc.h"

#include <system_error>
#include <thread>
#include <utility>

#include "server/log.h"

namespace tilesmith::server {

Rpc::Rpc(grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& arrivals) {
  done_.started = true;
  context_.AsyncNotifyWhenDone(&done_);
  service.RequestCall(&context_, &stream_, &queue_, &arrivals, this);
}

bool Rpc::Await(const Operation& operation, std::chrono::milliseconds patience) {
  const gpr_timespec deadline = gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                                             gpr_time_from_millis(patience.count(), GPR_TIMESPAN));
  while (operation.started && !operation.ended) {
    void* tag = nullptr;
    bool ok = false;
    // gRPC rounds a deadline up to a whole millisecond.
    const gpr_timespec until = patience.count() > 0 ? deadline : gpr_inf_past(GPR_CLOCK_MONOTONIC);
    if (queue_.AsyncNext(&tag, &ok, until) != grpc::CompletionQueue::GOT_EVENT) return false;
    static_cast<Operation*>(tag)->ended = true;
  }
  return true;
}

bool Rpc::Receive(std::chrono::milliseconds patience) {
  if (!std::exchange(read_.started, true)) stream_.Read(&request_, &read_);
  return Await(read_, patience);
}

std::optional<std::string> Rpc::TakeRequest() {
  std::vector<grpc::Slice> slices;
  if (!request_.Dump(&slices).ok()) return std::nullopt;
  std::string bytes;
  bytes.reserve(request_.Length());
  request_.Clear();
  for (grpc::Slice& slice : slices) {
    bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
    slice = grpc::Slice();
  }
  return bytes;
}

// Only a cancellation ends a call that has not been finished.
bool Rpc::IsCancelled() { return Await(done_, {}); }

void Rpc::Finish(std::vector<std::string> reply) {
  std::vector<grpc::Slice> slices;
  slices.reserve(reply.size());
  for (std::string& piece : reply) {
    auto* owned = new std::string(std::move(piece));
    slices.emplace_back(
        owned->data(), owned->size(), [](void* text) { delete static_cast<std::string*>(text); },
        owned);
  }
  finish_.started = true;
  stream_.WriteAndFinish(grpc::ByteBuffer(slices.data(), slices.size()), {}, grpc::Status::OK,
                         &finish_);
  AwaitTheEnd();
}

void Rpc::Finish(const grpc::Status& failure) {
  finish_.started = true;
  stream_.Finish(failure, &finish_);
  AwaitTheEnd();
}

void Rpc::AwaitTheEnd() {
  for (const Operation* operation : {&finish_, &read_, &done_}) {
    while (!Await(*operation, kTransferTime)) context_.TryCancel();
  }
}

RpcThreads::RpcThreads(grpc::ServerBuilder& builder, std::function<void(Rpc&)> handle)
    : handle_(std::move(handle)), arrivals_(builder.AddCompletionQueue()) {
  builder.RegisterAsyncGenericService(&service_);
}

void RpcThreads::Start() {
  const std::scoped_lock lock(mutex_);
  AddThread();
}

void RpcThreads::AddThread() try {
  std::thread(&RpcThreads::Work, this).detach();
  ++threads_;
  ++idle_threads_;
} catch (const std::system_error& error) {
  // New calls then wait for a thread that is at work.
  Log(Level::kError, "cannot_add_thread", {{"message", error.what()}});
}

// Each idle thread asks for one call, and takes whichever comes first.
void RpcThreads::Work() {
  constexpr int64_t kMaxIdleThreads = 8;
  std::unique_lock lock(mutex_, std::defer_lock);
  while (true) {
    void* tag = new Rpc(service_, *arrivals_);
    bool came = false;
    arrivals_->Next(&tag, &came);
    std::unique_ptr<Rpc> rpc(static_cast<Rpc*>(tag));
    lock.lock();
    if (--idle_threads_ == 0 && !stopping_) AddThread();
    lock.unlock();
    if (came) handle_(*rpc);
    rpc.reset();
    lock.lock();
    if (stopping_ || idle_threads_ >= kMaxIdleThreads) break;
    ++idle_threads_;
    lock.unlock();
  }
  --threads_;
  std::notify_all_at_thread_exit(ended_, std::move(lock));
}

void RpcThreads::Stop(grpc::Server& server, std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  server.Shutdown(std::chrono::system_clock::now() + patience);
  lock.lock();
  ended_.wait(lock, [&] { return threads_ == 0; });
  arrivals_->Shutdown();
}

}  // namespace tilesmith::server
