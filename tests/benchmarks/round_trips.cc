#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "core/engine/engine.h"
#include "tests/benchmarks/connection.h"
#include "tests/benchmarks/random_kernels.h"
#include "tests/benchmarks/sections.h"
#include "tests/benchmarks/workloads.h"
#include "tests/server/daemon.h"
#include "tests/support/data.h"

namespace tilesmith::bench {
namespace {

// Each pass visits every workload, so that a slow spell of the machine spoils none of them.
constexpr int kPasses = 10;
constexpr int kKnownCallsPerPass = 50;
constexpr int kFirstCallsPerPass = 5;

// A daemon, and one connection on which both kinds of call block in the same way.
class TimedDaemon {
 public:
  explicit TimedDaemon(std::vector<std::string> flags)
      : daemon_(std::move(flags)), connection_(daemon_.address()) {}

  void Tile(const v1::TileRequest& request) {
    v1::TileResponse response;
    Require(connection_.Call("/tilesmith.v1.TilingService/Tile", request, response));
  }

  void CheckHealth() { Require(connection_.CheckHealth()); }

 private:
  static void Require(const grpc::Status& status) {
    if (!status.ok()) throw std::runtime_error(status.error_message());
  }

  test::Daemon daemon_;
  Connection connection_;
};

struct Samples {
  std::vector<double> health_us;
  std::vector<double> tile_us;

  void Take(TimedDaemon& connection, const v1::TileRequest& request) {
    // The check that follows a long call finds the threads asleep, which would flatter the ratio.
    connection.CheckHealth();
    health_us.push_back(Microseconds([&] { connection.CheckHealth(); }));
    tile_us.push_back(Microseconds([&] { connection.Tile(request); }));
  }

  double Ratio() const { return Median(tile_us) / Median(health_us); }
};

// The same work under a name that no daemon has seen.
v1::TileRequest Renamed(v1::TileRequest request, int serial) {
  v1::Kernel& kernel = *request.mutable_kernel();
  v1::Tensor& input = kernel.has_graph() ? *kernel.mutable_graph()->mutable_inputs(0)
                                         : *kernel.mutable_matmul()->mutable_a();
  const std::string name = input.name();
  input.set_name(absl::StrCat(name, "_", serial));
  if (!kernel.has_graph()) return request;
  for (v1::Node& node : *kernel.mutable_graph()->mutable_nodes())
    std::ranges::replace(*node.mutable_inputs(), name, input.name());
  return request;
}

void RequireRenamingMisses(const v1::TileRequest& request) {
  const Engine engine;
  for (const int serial : {0, 1}) test::Must(engine.Tile(Renamed(request, serial)));
  if (engine.stats().kernel_cache.misses != 2)
    throw std::runtime_error("a renamed kernel hits the cache, so it is no first sight");
}

struct Ratios {
  std::vector<double> uncached;
  std::vector<double> cached;
  std::vector<double> first_sight;
};

Ratios TimeWorkloads(const std::string& heading, const std::vector<Workload>& workloads) {
  for (const Workload& workload : workloads) RequireRenamingMisses(workload.request);
  TimedDaemon without_plans({"--plan_cache_bytes=0"});
  TimedDaemon as_shipped(std::vector<std::string>{});
  std::vector<Samples> uncached(workloads.size());
  std::vector<Samples> cached(workloads.size());
  std::vector<Samples> first_sight(workloads.size());
  int serial = 0;
  for (int pass = 0; pass < kPasses; ++pass) {
    for (size_t i = 0; i < workloads.size(); ++i) {
      const v1::TileRequest& request = workloads[i].request;
      without_plans.Tile(request);
      for (int call = 0; call < kKnownCallsPerPass; ++call)
        uncached[i].Take(without_plans, request);
      as_shipped.Tile(request);
      for (int call = 0; call < kKnownCallsPerPass; ++call) cached[i].Take(as_shipped, request);
      for (int call = 0; call < kFirstCallsPerPass; ++call)
        first_sight[i].Take(as_shipped, Renamed(request, serial++));
    }
  }
  Ratios ratios;
  std::vector<Row> rows = {{"Workload", "Health, us", "Plan cache off", "Cached", "First sight"}};
  for (size_t i = 0; i < workloads.size(); ++i) {
    ratios.uncached.push_back(uncached[i].Ratio());
    ratios.cached.push_back(cached[i].Ratio());
    ratios.first_sight.push_back(first_sight[i].Ratio());
    rows.push_back({workloads[i].name, Fixed(Median(cached[i].health_us)),
                    Times(ratios.uncached[i]), Times(ratios.cached[i]),
                    Times(ratios.first_sight[i])});
  }
  PrintTable(heading, rows);
  return ratios;
}

struct SearchTime {
  std::string name;
  double engine_us = 0;
  Samples samples;
};

// Sorted by the round trip's ratio to a health check.
std::vector<SearchTime> TimeSearches(const std::vector<Workload>& workloads) {
  constexpr int kCallsPerPass = 5;
  TimedDaemon daemon({"--plan_cache_bytes=0"});
  const Engine engine({.plan_cache_bytes = 0});
  std::vector<SearchTime> times(workloads.size());
  std::vector<std::vector<double>> engine_us(workloads.size());
  // A few workloads get more passes, or they would all be timed within one spell of the machine.
  constexpr size_t kVisits = 3600;
  for (size_t pass = 0; pass < std::max<size_t>(kPasses, kVisits / workloads.size()); ++pass) {
    for (size_t i = 0; i < workloads.size(); ++i) {
      const v1::TileRequest& request = workloads[i].request;
      daemon.Tile(request);
      for (int call = 0; call < kCallsPerPass; ++call) times[i].samples.Take(daemon, request);
      test::Must(engine.Tile(request));
      engine_us[i].push_back(Microseconds([&] { test::Must(engine.Tile(request)); }));
    }
  }
  for (size_t i = 0; i < workloads.size(); ++i) {
    times[i].name = workloads[i].name;
    times[i].engine_us = Median(engine_us[i]);
  }
  std::ranges::sort(times, {}, [](const SearchTime& time) { return time.samples.Ratio(); });
  return times;
}

const SearchTime& AtPercentile(const std::vector<SearchTime>& times, size_t percentile) {
  return times[std::max<size_t>((times.size() * percentile + 99) / 100, 1) - 1];
}

void PrintSearches(const std::string& what, const std::vector<SearchTime>& times) {
  std::vector<Row> rows = {
      {"Percentile", "Kernel", "Engine, us", "Round trip, us", "Health, us", "Ratio"}};
  for (const size_t percentile : {10, 50, 75, 90, 99, 100}) {
    const SearchTime& time = AtPercentile(times, percentile);
    rows.push_back({absl::StrCat(percentile), time.name, Fixed(time.engine_us),
                    Fixed(Median(time.samples.tile_us)), Fixed(Median(time.samples.health_us)),
                    Times(time.samples.Ratio())});
  }
  PrintTable(absl::StrCat("Uncached Tile: ", times.size(), " ", what), rows);
}

void ReportSearches(const std::string& what, const std::vector<Workload>& workloads,
                    Summary& summary) {
  const std::vector<SearchTime> times = TimeSearches(workloads);
  PrintSearches(what, times);
  const std::string figure = absl::StrCat("Uncached Tile of ", what, " / health check, ");
  summary.AtMost(figure + "median", AtPercentile(times, 50).samples.Ratio(), 1.5);
  summary.AtMost(figure + "99th percentile", AtPercentile(times, 99).samples.Ratio(), 5);
}

}  // namespace

void MeasureSearches(Summary& summary) {
  ReportSearches("graph workloads", WorkloadsOf(v1::Kernel::kGraph), summary);
  ReportSearches("random kernels", RandomKernels(360), summary);
}

void MeasureCubeSearches(Summary& summary) {
  std::vector<Workload> workloads;
  for (const auto& file :
       std::filesystem::directory_iterator(test::SourcePath("tests/data/requests/cube"))) {
    auto given = test::FromJson<v1::TileRequest>(test::ReadFile(file.path()));
    given.mutable_options()->set_brief(true);
    for (const v1::TileRequest& request : AtEachSize(given))
      workloads.push_back(
          {absl::StrCat(file.path().stem().string(), ", ", DimsOf(request)), request});
  }
  const std::vector<SearchTime> times = TimeSearches(workloads);
  PrintSearches("products and attentions", times);
  summary.AtMost("Uncached Tile of products and attentions / health check, worst",
                 times.back().samples.Ratio(), 10);
}

void MeasureRoundTrips(Summary& summary) {
  const Ratios graphs = TimeWorkloads("Round trips: graphs", WorkloadsOf(v1::Kernel::kGraph));
  const auto add = [&](const std::string& what, const std::vector<double>& ratios,
                       double median_bar, double worst_bar) {
    summary.AtMost(what + " / health check, median", Median(ratios), median_bar);
    summary.AtMost(what + " / health check, worst", std::ranges::max(ratios), worst_bar);
  };
  add("Cached graph", graphs.cached, 1.3, 1.3);
  add("First sight of a graph", graphs.first_sight, 30, 30);
  const Ratios matmuls = TimeWorkloads("Round trips: matmul", WorkloadsOf(v1::Kernel::kMatmul));
  summary.AtMost("Matmul with the plan cache off / health check, worst",
                 std::ranges::max(matmuls.uncached), 10);
}

}  // namespace tilesmith::bench
