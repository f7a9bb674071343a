// Heavy requests against real daemons, alone and mixed. Each case gets a fresh daemon, which is
// killed if it passes the memory limit of its pod.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <future>
#include <iterator>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/benchmarks/connection.h"
#include "tests/benchmarks/sections.h"
#include "tests/server/daemon.h"
#include "tests/support/data.h"
#include "tests/support/heavy_requests.h"

namespace tilesmith::bench {
namespace {

using std::chrono::milliseconds;

constexpr double kMegabyte = 1e6;
constexpr int64_t kPodBytes = int64_t{640} << 20;
constexpr double kBeyondCachesBytes = 256 * kMegabyte;

std::string PathOf(const std::string& method) { return "/tilesmith.v1.TilingService/" + method; }

struct EncodedCall {
  std::string method;
  std::string request;
};

EncodedCall CallOf(const v1::TileRequest& request) { return {"Tile", request.SerializeAsString()}; }

EncodedCall CallOf(const v1::BatchTileRequest& request) {
  return {"BatchTile", request.SerializeAsString()};
}

EncodedCall DescriptionOf(v1::TileRequest request) {
  request.clear_dims();
  return {"DescribeKernel", request.SerializeAsString()};
}

v1::TileRequest LayerNorm() {
  return test::FromJson<v1::TileRequest>(
      test::ReadFile(test::SourcePath("examples/workloads/bert_layer_norm.json")));
}

class CappedDaemon {
 public:
  explicit CappedDaemon(std::vector<std::string> flags = {})
      : daemon_(std::move(flags)), connection_(daemon_.address()) {
    connection_.CheckHealth();
    cap_ = std::jthread([this](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(milliseconds(5))) {
        if (daemon_.MemoryBytes("VmRSS") <= kPodBytes) continue;
        daemon_.Signal(SIGKILL);
        return;
      }
    });
  }

  absl::StatusCode Send(const EncodedCall& call) const {
    const grpc::Slice bytes(call.request);
    grpc::ByteBuffer reply;
    return static_cast<absl::StatusCode>(
        connection_.Call(PathOf(call.method), grpc::ByteBuffer(&bytes, 1), reply).error_code());
  }

  double Megabytes(const std::string& figure) const {
    return static_cast<double>(daemon_.MemoryBytes(figure)) / kMegabyte;
  }

  const test::Daemon& process() const { return daemon_; }
  void Uncap() { cap_ = {}; }

 private:
  test::Daemon daemon_;
  Connection connection_;
  std::jthread cap_;
};

void MeasureAlone(Summary& summary) {
  std::vector<test::HeavyRequest> cases = test::HeavyRequests();
  for (const uint32_t seed : {1, 2, 3}) {
    std::ranges::move(test::SeededHeavyRequests(seed), std::back_inserter(cases));
  }
  std::vector<Row> rows = {{"Request", "Answer", "Seconds", "Peak, MB"}};
  double most_seconds = 0;
  double most_megabytes = 0;
  for (const test::HeavyRequest& heavy : cases) {
    const CappedDaemon daemon;
    const EncodedCall call = CallOf(heavy.request);
    absl::StatusCode code{};
    const double seconds = Microseconds([&] { code = daemon.Send(call); }) / 1e6;
    const double megabytes = daemon.Megabytes("VmHWM");
    rows.push_back(
        {heavy.name, absl::StatusCodeToString(code), Fixed(seconds, 2), Fixed(megabytes)});
    most_seconds = std::max(most_seconds, seconds);
    most_megabytes = std::max(most_megabytes, megabytes);
  }
  PrintTable("Heavy requests, alone", rows);
  summary.AtMost("One heavy request's time / 2 s, worst", most_seconds / 2, 1);
  summary.AtMost("One heavy request's peak memory / 200 MB, worst", most_megabytes / 200, 1);
}

struct Mix {
  std::string name;
  std::vector<EncodedCall> calls;
};

std::vector<Mix> Mixes() {
  v1::TileRequest four_norms = LayerNorm();
  four_norms.mutable_options()->set_top_k(4);
  const EncodedCall norms = CallOf(test::BatchOfShapes(four_norms, 4096));
  const EncodedCall outputs = CallOf(test::BatchOfShapes(test::ManyOutputs(), 4096));
  // Names that the kernel does not use make a request as large as one may be.
  v1::TileRequest padded = LayerNorm();
  for (int i = 0; i < 60'000; ++i)
    (*padded.mutable_dims())[absl::StrCat(std::string(250, 'd'), i)] = 1;

  Mix everything{"16 seeded kernels, tiled and described, with all of the above",
                 {norms, norms, outputs, CallOf(padded), CallOf(padded)}};
  for (const uint32_t seed : {4, 5, 6, 7}) {
    for (const test::HeavyRequest& heavy : test::SeededHeavyRequests(seed)) {
      everything.calls.push_back(CallOf(heavy.request));
      everything.calls.push_back(DescriptionOf(heavy.request));
    }
  }
  return {{"8 x alternating means", std::vector(8, CallOf(test::AlternatingMeans()))},
          {"4,096 shapes of many outputs", {outputs}},
          {"8 x 4,096 shapes of bert_layer_norm, topK 4", std::vector(8, norms)},
          {"32 x a request of 16 MB", std::vector(32, CallOf(padded))},
          everything};
}

// The slowest of the cheap calls and health checks that are made until `ended`, in milliseconds.
double SlowestCheapCall(const CappedDaemon& daemon, const std::atomic<bool>& ended) {
  const Connection connection(daemon.process().address());
  v1::TileRequest request = LayerNorm();
  double slowest = 0;
  const auto time = [&](const auto& call) {
    grpc::Status status;
    slowest = std::max(slowest, Microseconds([&] { status = call(); }));
    if (!status.ok()) throw std::runtime_error("a cheap call failed: " + status.error_message());
  };
  do {
    ++request.mutable_dims()->begin()->second;
    v1::TileResponse response;
    time([&] { return connection.Call(PathOf("Tile"), request, response); });
    time([&] { return connection.CheckHealth(); });
    std::this_thread::sleep_for(milliseconds(10));
  } while (!ended);
  return slowest / 1000;
}

void MeasureMixes(Summary& summary) {
  // These calls would not fill the usual plan cache, whose bound would then hide other memory.
  constexpr int64_t kKernelCacheBytes = 128 << 20;
  constexpr int64_t kPlanCacheBytes = 8 << 20;
  constexpr double kCachesMegabytes = (kKernelCacheBytes + kPlanCacheBytes) / kMegabyte;
  std::vector<Row> rows = {
      {"Calls at once", "Answers", "Seconds", "Peak, MB", "Idle, MB", "Slowest cheap call, ms"}};
  double most_peak = 0;
  double most_idle = 0;
  for (const Mix& mix : Mixes()) {
    const CappedDaemon daemon({absl::StrCat("--kernel_cache_bytes=", kKernelCacheBytes),
                               absl::StrCat("--plan_cache_bytes=", kPlanCacheBytes)});
    std::atomic<bool> ended = false;
    auto cheap = std::async(std::launch::async, [&] { return SlowestCheapCall(daemon, ended); });
    std::map<std::string, int> answers;
    const double seconds =
        Microseconds([&] {
          std::vector<std::future<absl::StatusCode>> codes;
          codes.reserve(mix.calls.size());
          for (const EncodedCall& call : mix.calls) {
            codes.push_back(std::async(std::launch::async, [&] { return daemon.Send(call); }));
          }
          for (auto& code : codes) ++answers[absl::StatusCodeToString(code.get())];
        }) /
        1e6;
    ended = true;
    const double slowest = cheap.get();
    std::this_thread::sleep_for(milliseconds(1500));
    const double peak = daemon.Megabytes("VmHWM");
    const double idle = daemon.Megabytes("VmRSS");
    rows.push_back({mix.name, absl::StrJoin(answers, ", ", absl::PairFormatter(" ")),
                    Fixed(seconds, 1), Fixed(peak), Fixed(idle), Fixed(slowest)});
    most_peak = std::max(most_peak, peak);
    most_idle = std::max(most_idle, idle);
  }
  PrintTable("Heavy requests, mixed", rows);
  summary.AtMost("Peak memory / the caches' bounds and 256 MB, worst",
                 most_peak / (kCachesMegabytes + kBeyondCachesBytes / kMegabyte), 1);
  summary.AtMost("Idle memory / the caches' bounds and 64 MB, worst",
                 most_idle / (kCachesMegabytes + 64), 1);
}

// A drain that gives up at once stops a call as a deadline does, and its caller sees when.
void MeasureStops(Summary& summary) {
  std::vector<Row> rows = {{"Request", "Stops", "Slowest, ms"}};
  double worst = 0;
  for (const test::HeavyRequest& heavy : test::HeavyRequests()) {
    const EncodedCall call = CallOf(heavy.request);
    const CappedDaemon timed;
    const double whole_us = Microseconds([&] { timed.Send(call); });
    int stops = 0;
    double slowest = 0;
    for (const double share : {0.1, 0.3, 0.5, 0.7, 0.9}) {
      CappedDaemon daemon({"--drain_timeout=0"});
      auto code = std::async(std::launch::async, [&] { return daemon.Send(call); });
      std::this_thread::sleep_for(std::chrono::duration<double, std::micro>(share * whole_us));
      daemon.Uncap();
      const double us = Microseconds([&] {
        daemon.process().Signal(SIGTERM);
        stops += code.get() == absl::StatusCode::kUnavailable ? 1 : 0;
      });
      slowest = std::max(slowest, us / 1000);
    }
    rows.push_back({heavy.name, absl::StrCat(stops, " of 5"), Fixed(slowest)});
    worst = std::max(worst, slowest);
  }
  PrintTable("Stopping a heavy request", rows);
  summary.AtMost("Time to stop / 100 ms, worst", worst / 100, 1);
}

}  // namespace

void MeasureBoundedWork(Summary& summary) {
  MeasureAlone(summary);
  MeasureMixes(summary);
  MeasureStops(summary);
}

}  // namespace tilesmith::bench
