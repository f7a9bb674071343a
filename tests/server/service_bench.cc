// tilesmith_service_bench [REQUESTS]: measures batching, and then answers and memory under a
// million distinct requests, against a daemon of its own on loopback. Exits 1 if a bar is missed.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <iostream>
#include <thread>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "client/client.h"
#include "core/base/bytes.h"
#include "tests/server/daemon.h"
#include "tests/support/data.h"

namespace tilesmith {
namespace {

using Clock = std::chrono::steady_clock;
using test::Must;

struct Workload {
  std::string name;
  v1::TileRequest request;
};

std::vector<Workload> DynamicGraphWorkloads() {
  std::vector<Workload> workloads;
  for (const auto& path : test::WorkloadPaths()) {
    auto request = test::FromJson<v1::TileRequest>(test::ReadFile(path));
    request.mutable_options()->set_brief(true);
    if (request.kernel().has_graph() && !request.dims().empty()) {
      workloads.push_back({path.stem(), std::move(request)});
    }
  }
  return workloads;
}

void SetDims(v1::TileRequest& request, int64_t size) {
  for (auto& dim : *request.mutable_dims()) dim.second = size;
}

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

Client ConnectTo(const test::Daemon& daemon) {
  return Must(Client::Connect({.target = daemon.address(), .timeout = std::chrono::minutes(1)}));
}

// How many times the plans a second of one call after another a batch of 256 shapes gives.
double BatchGain(const Client& client, const v1::TileRequest& workload) {
  v1::BatchTileRequest batch;
  *batch.mutable_platform() = workload.platform();
  *batch.mutable_kernel() = workload.kernel();
  std::vector<v1::TileRequest> singles(256, workload);
  for (v1::TileRequest& single : singles) {
    SetDims(single, 1 + 61 * batch.requests_size());
    v1::TileRequest& item = *batch.add_requests() = single;
    item.clear_platform();
    item.clear_kernel();
  }
  std::vector<double> gains(7);
  for (double& gain : gains) {
    Clock::time_point start = Clock::now();
    for (const v1::TileRequest& single : singles) Must(client.Tile(single));
    const double unary_seconds = SecondsSince(start);
    start = Clock::now();
    const v1::BatchTileResponse response = Must(client.BatchTile(batch));
    gain = unary_seconds / SecondsSince(start);
    for (const v1::TileResult& result : response.results()) {
      if (result.has_error()) throw std::runtime_error(result.error().message());
    }
  }
  return Median(gains);
}

bool MeasureBatches(const std::vector<Workload>& workloads) {
  const test::Daemon cached;
  const test::Daemon uncached({"--plan_cache_bytes=0"});
  const Client to_cached = ConnectTo(cached);
  const Client to_uncached = ConnectTo(uncached);
  absl::PrintF("A batch of 256 shapes against unary calls on one connection (bar: 3x)\n");
  absl::PrintF("%-34s %9s %9s\n", "workload", "cached", "cache off");
  std::vector<double> with;
  std::vector<double> without;
  for (const Workload& workload : workloads) {
    with.push_back(BatchGain(to_cached, workload.request));
    without.push_back(BatchGain(to_uncached, workload.request));
    absl::PrintF("%-34s %8.1fx %8.1fx\n", workload.name, with.back(), without.back());
  }
  absl::PrintF("%-34s %8.1fx %8.1fx\n\n", "median", Median(with), Median(without));
  return std::min(Median(with), Median(without)) >= 3;
}

// Each index gives another shape. One in 50 is also a kernel not seen before, so that both caches
// fill and evict.
v1::TileRequest DistinctRequest(const std::vector<Workload>& workloads, int64_t index) {
  const auto count = static_cast<int64_t>(workloads.size());
  v1::TileRequest request = workloads[index % count].request;
  SetDims(request, 1 + index / count);
  if (index / count % 50 == 49) {
    v1::Graph& graph = *request.mutable_kernel()->mutable_graph();
    v1::Node& node = *graph.add_nodes();
    node.set_op("Cast");
    node.set_to("float32");
    node.add_inputs(graph.outputs(0));
    node.set_output(absl::StrCat("result", index));
    graph.set_outputs(0, node.output());
  }
  return request;
}

bool MeasureSoak(const std::vector<Workload>& workloads, int64_t requests) {
  constexpr int kConnections = 64;
  constexpr double kMegabyte = 1e6;
  const test::Daemon daemon;
  const EngineOptions defaults;
  const int64_t bound = defaults.plan_cache_bytes + defaults.kernel_cache_bytes + 100'000'000;
  const Engine reference({.plan_cache_bytes = 0});
  absl::PrintF("%d distinct requests from %d connections, each checked in process\n", requests,
               kConnections);

  std::atomic<int64_t> next = 0;
  std::atomic<int64_t> wrong = 0;
  const Clock::time_point start = Clock::now();
  const auto call = [&] {
    const Client client = ConnectTo(daemon);
    for (int64_t index = next++; index < requests; index = next++) {
      const v1::TileRequest request = DistinctRequest(workloads, index);
      const auto answer = client.Tile(request);
      const auto expected = reference.Tile(request);
      const bool right =
          answer.ok() && expected.ok() && SerializeSorted(*answer) == SerializeSorted(*expected);
      if (!right && wrong++ == 0)
        std::cout << "request " << index << ": " << answer.status() << "\n";
      if ((index + 1) % (requests / 10) == 0) {
        absl::PrintF("%9d requests %6.0f s %6.0f MB resident\n", index + 1, SecondsSince(start),
                     daemon.MemoryBytes("VmRSS") / kMegabyte);
      }
    }
  };
  std::vector<std::thread> callers(kConnections);
  for (std::thread& caller : callers) caller = std::thread(call);
  for (std::thread& caller : callers) caller.join();

  const int64_t peak = daemon.MemoryBytes("VmHWM");
  absl::PrintF("%d wrong or lost; peak %.0f MB (bar: the caches' bounds and 100 MB, %.0f MB)\n",
               wrong.load(), peak / kMegabyte, bound / kMegabyte);
  return wrong == 0 && peak < bound;
}

}  // namespace
}  // namespace tilesmith

int main(int argc, char** argv) try {
  int64_t requests = 1'000'000;
  if (argc > 2 || (argc == 2 && (!absl::SimpleAtoi(argv[1], &requests) || requests < 10))) {
    std::cerr << "usage: tilesmith_service_bench [REQUESTS, 10 or more]\n";
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const auto workloads = tilesmith::DynamicGraphWorkloads();
  const bool batches = tilesmith::MeasureBatches(workloads);
  const bool soak = tilesmith::MeasureSoak(workloads, requests);
  return batches && soak ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
