// How the engine's time and memory grow with the size of a request.
#include <algorithm>
#include <array>
#include <ctime>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/engine/compile.h"
#include "core/engine/engine.h"
#include "tests/benchmarks/heap_meter.h"
#include "tests/benchmarks/sections.h"
#include "tests/benchmarks/workloads.h"
#include "tests/support/data.h"

namespace tilesmith::bench {
namespace {

struct SmallAndLarge {
  double small = 0;
  double large = 0;

  double Ratio() const { return large / small; }
};

// The median microseconds of `work` on each request, taken in turns. They are processor time, since
// other jobs interrupt a long call more often than a short one.
template <typename Work>
SmallAndLarge TimeInTurns(const v1::TileRequest& small, const v1::TileRequest& large, int turns,
                          const Work& work) {
  const auto time = [&](const v1::TileRequest& request) {
    const std::clock_t start = std::clock();
    work(request);
    return 1e6 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  };
  std::vector<double> small_us;
  std::vector<double> large_us;
  for (int turn = 0; turn < turns; ++turn) {
    small_us.push_back(time(small));
    large_us.push_back(time(large));
  }
  return {Median(small_us), Median(large_us)};
}

v1::TileRequest PackV2Request(int64_t rows, int64_t columns, int64_t axis) {
  v1::TileRequest request;
  request.mutable_platform()->set_soc("Ascend910B2");
  request.mutable_options()->set_brief(true);
  v1::PackV2& pack = *request.mutable_kernel()->mutable_pack_v2();
  for (v1::Tensor* tensor : {pack.mutable_x(), pack.mutable_y()}) {
    tensor->set_dtype("float16");
    tensor->add_shape(-1);
    tensor->add_dynamic_dims("rows");
    tensor->add_shape(columns);
  }
  pack.set_axis(axis);
  (*request.mutable_dims())["rows"] = rows;
  return request;
}

// Builds a graph on float32 rows of 1024.
class GraphWriter {
 public:
  std::string Input() {
    v1::Tensor& input = *graph_.add_inputs() =
        test::FromText<v1::Tensor>(R"(dtype: "float32" shape: [-1, 1024] dynamic_dims: "rows")");
    input.set_name(absl::StrCat("x", graph_.inputs_size()));
    return input.name();
  }

  std::string Node(const std::string& op, const std::vector<std::string>& inputs) {
    v1::Node& node = *graph_.add_nodes();
    node.set_op(op);
    node.mutable_inputs()->Add(inputs.begin(), inputs.end());
    node.set_output(absl::StrCat("v", graph_.nodes_size()));
    return node.output();
  }

  std::string RowMean(const std::string& input) {
    std::string mean = Node("ReduceMean", {input});
    test::MergeText("axes: -1 keep_dims: true", *graph_.mutable_nodes()->rbegin());
    return mean;
  }

  void Output(const std::string& value) { graph_.add_outputs(value); }
  const v1::Graph& graph() const { return graph_; }

 private:
  v1::Graph graph_;
};

// Each adds a number of nodes that divides 64 to the value `x`.
struct Family {
  const char* name;
  std::string (*extend)(GraphWriter& graph, const std::string& x);
};

constexpr std::array<Family, 4> kFamilies = {{
    {"chain", [](GraphWriter& graph,
                 const std::string& x) { return graph.Node("Mul", {graph.Node("Tanh", {x}), x}); }},
    {"stack of norms",
     [](GraphWriter& graph, const std::string& x) {
       const std::string centred = graph.Node("Sub", {x, graph.RowMean(x)});
       const std::string variance = graph.RowMean(graph.Node("Mul", {centred, centred}));
       const std::string normed = graph.Node("Mul", {centred, graph.Node("Rsqrt", {variance})});
       return graph.Node("Add", {graph.Node("Relu", {normed}), x});
     }},
    {"an input per node",
     [](GraphWriter& graph, const std::string& x) {
       return graph.Node("Add", {x, graph.Input()});
     }},
    {"an output per two nodes",
     [](GraphWriter& graph, const std::string& x) {
       const std::string next = graph.Node("Sigmoid", {x});
       graph.Output(next);
       return graph.Node("Mul", {next, x});
     }},
}};

v1::TileRequest FamilyRequest(const Family& family, int nodes) {
  GraphWriter writer;
  std::string x = writer.Input();
  while (writer.graph().nodes_size() < nodes) x = family.extend(writer, x);
  writer.Output(x);
  auto request = test::FromText<v1::TileRequest>(
      R"(platform {soc: "Ascend910B2"} dims {key: "rows" value: 8192} options {brief: true})");
  *request.mutable_kernel()->mutable_graph() = writer.graph();
  return request;
}

struct Charge {
  std::string name;
  double charged_bytes = 0;
  double retained_bytes = 0;

  double Ratio() const { return retained_bytes / charged_bytes; }
};

// A kernel builds some of its parts on first use, so this asks for all of them.
Charge ChargeFor(const Workload& workload) {
  const Engine engine({.plan_cache_bytes = 0});
  const std::vector<v1::TileRequest> requests = AtEachSize(workload.request);
  const HeapMeter heap;
  for (v1::TileRequest request : requests) {
    request.mutable_options()->set_brief(false);
    request.mutable_options()->set_explain(true);
    test::Must(engine.Tile(request));
  }
  const auto retained = static_cast<double>(heap.live_bytes);
  return {workload.name, static_cast<double>(engine.stats().kernel_cache.bytes), retained};
}

}  // namespace

void MeasurePackV2(Summary& summary) {
  constexpr int kCalls = 500;  // One is too short for the clock.
  // The rows are dynamic, so the kernel cache can hide no work that depends on them.
  const Engine engine({.plan_cache_bytes = 0});
  std::vector<Row> rows = {{"float16 inputs", "10^2 rows, us", "10^8 rows, us", "Ratio"}};
  double worst = 0;
  for (const auto& [columns, axis] : {std::pair(16, 0), {3, 1}, {16, 1}, {16, 2}}) {
    const SmallAndLarge time =
        TimeInTurns(PackV2Request(100, columns, axis), PackV2Request(100'000'000, columns, axis),
                    21, [&](const v1::TileRequest& request) {
                      for (int call = 0; call < kCalls; ++call) test::Must(engine.Tile(request));
                    });
    worst = std::max(worst, time.Ratio());
    rows.push_back({absl::StrCat("[rows, ", columns, "], axis ", axis),
                    Fixed(time.small / kCalls, 1), Fixed(time.large / kCalls, 1),
                    Times(time.Ratio())});
  }
  PrintTable("PackV2", rows);
  summary.AtMost("PackV2, 10^8 rows / 10^2, worst", worst, 2);
}

void MeasureCompiling(Summary& summary) {
  constexpr int kTurns = 21;
  const Engine engine({.kernel_cache_bytes = 0, .plan_cache_bytes = 0});
  std::vector<Row> rows = {{"Graph", "640 nodes, ms", "Time", "With the first plan",
                            "640 nodes, peak KB", "Peak", "Allocated"}};
  double worst_time = 0;
  double worst_memory = 0;
  for (const Family& family : kFamilies) {
    const v1::TileRequest small = FamilyRequest(family, 64);
    const v1::TileRequest large = FamilyRequest(family, 640);
    const Chip chip = test::Must(engine.catalogue().Resolve(small.platform()));
    const auto compile = [&](const v1::TileRequest& request) {
      WorkBudget budget(kCompileWork);
      test::Must(Compile(request.kernel(), chip, budget));
    };
    const SmallAndLarge time = TimeInTurns(small, large, kTurns, compile);
    const SmallAndLarge with_plan =
        TimeInTurns(small, large, kTurns,
                    [&](const v1::TileRequest& request) { test::Must(engine.Tile(request)); });
    const auto bytes = [&](const v1::TileRequest& request, int64_t HeapMeter::* which) {
      const HeapMeter heap;
      compile(request);
      return static_cast<double>(heap.*which);
    };
    const SmallAndLarge peak = {bytes(small, &HeapMeter::peak_bytes),
                                bytes(large, &HeapMeter::peak_bytes)};
    const SmallAndLarge total = {bytes(small, &HeapMeter::total_bytes),
                                 bytes(large, &HeapMeter::total_bytes)};
    worst_time = std::max(worst_time, time.Ratio());
    worst_memory = std::max({worst_memory, peak.Ratio(), total.Ratio()});
    rows.push_back({family.name, Fixed(time.large / 1000, 1), Times(time.Ratio()),
                    Times(with_plan.Ratio()), Fixed(peak.large / 1000), Times(peak.Ratio()),
                    Times(total.Ratio())});
  }
  PrintTable("Compiling 640 nodes against 64", rows);
  summary.AtMost("Compile time, 640 nodes / 64, worst", worst_time, 15);
  summary.AtMost("Compile memory, 640 nodes / 64, worst", worst_memory, 15);
}

void MeasureCacheCharges(Summary& summary) {
  std::vector<Workload> large;
  large.reserve(kFamilies.size());
  for (const Family& family : kFamilies) large.push_back({family.name, FamilyRequest(family, 640)});
  std::vector<Row> rows = {
      {"Kernels", "Charged, KB", "Retained, KB", "Ratio", "Highest ratio", "For"}};
  double worst = 0;
  for (const auto& [name, workloads] :
       {std::pair("graph workloads", WorkloadsOf(v1::Kernel::kGraph)),
        {"graphs of 640 nodes", large},
        {"matmul workloads", WorkloadsOf(v1::Kernel::kMatmul)},
        {"PackV2", {{"[rows, 16], axis 1", PackV2Request(100, 16, 1)}}}}) {
    ChargeFor(workloads.front());  // What the process builds once is no kernel's.
    Charge sum;
    std::vector<Charge> charges;
    for (const Workload& workload : workloads) {
      charges.push_back(ChargeFor(workload));
      sum.charged_bytes += charges.back().charged_bytes;
      sum.retained_bytes += charges.back().retained_bytes;
    }
    const Charge highest = std::ranges::max(charges, {}, &Charge::Ratio);
    worst = std::max(worst, highest.Ratio());
    rows.push_back({name, Fixed(sum.charged_bytes / 1000), Fixed(sum.retained_bytes / 1000),
                    Times(sum.Ratio()), Times(highest.Ratio()), highest.name});
  }
  PrintTable("The kernel cache's charges", rows);
  summary.AtMost("Heap that a kernel retains / the cache's charge, worst", worst, 1);
}

}  // namespace tilesmith::bench
