#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/codegen/tiling_function.h"
#include "core/engine/compile.h"
#include "core/engine/engine.h"
#include "core/range/evaluator.h"
#include "core/range/range.h"
#include "tests/benchmarks/random_kernels.h"
#include "tests/benchmarks/sections.h"
#include "tests/benchmarks/workloads.h"
#include "tests/core/range/compiled_function.h"
#include "tests/core/range/kernels.h"
#include "tests/support/data.h"

namespace tilesmith::bench {
namespace {

struct FunctionFigures {
  double seconds = 0;
  double stop_ms = 0;  // The longest time between two chances to stop.
  double kilobytes = 0;
  double speedup = 0;
  std::vector<double> slowdowns;  // Of the predicted time, against Tile's plan.
};

// Seeded, and spread by ratio. Half of them are small, and some are round.
test::CompiledFunction::Shapes ShapesUpTo(int64_t max, size_t dims) {
  std::mt19937_64 random(3);
  test::CompiledFunction::Shapes shapes(256 * dims, std::vector<int64_t>(dims));
  for (size_t i = 0; i < shapes.size(); ++i) {
    for (int64_t& size : shapes[i]) {
      const double share = static_cast<double>(random() % 100'000) / 100'000;
      size = static_cast<int64_t>(std::pow(i % 2 == 0 ? max : std::min<int64_t>(max, 4096), share));
      if (size > 16 && random() % 4 == 0) size -= size % 16;
    }
  }
  return shapes;
}

FunctionFigures MeasureFunction(const Workload& workload, int64_t max, std::vector<Row>& rows) {
  const Engine engine({.plan_cache_bytes = 0});
  v1::TileRequest request = workload.request;
  WorkBudget compile_budget(kCompileWork);
  const auto kernel = test::Must(Compile(request.kernel(),
                                         test::Must(engine.catalogue().Resolve(request.platform())),
                                         compile_budget));
  RangeMap ranges;
  for (const std::string& dim : kernel->dims()) {
    ranges[dim].set_min(1);
    ranges[dim].set_max(max);
  }
  std::optional<RangePlan> plan;
  std::string header;
  FunctionFigures figures;
  auto last_poll = std::chrono::steady_clock::now();
  const auto poll = [&] {
    const auto before = std::exchange(last_poll, std::chrono::steady_clock::now());
    figures.stop_ms = std::max(
        figures.stop_ms, std::chrono::duration<double, std::milli>(last_poll - before).count());
    return false;
  };
  const auto make = [&] {
    WorkBudget budget(RangeWork(ranges), poll);
    plan = test::Must(PlanRanges(*kernel, ranges, budget));
    header = TilingHeader(*plan, kDefaultKernelName);
    poll();
  };
  figures.seconds = 1e-6 * Microseconds(make);
  figures.kilobytes = static_cast<double>(header.size()) / 1024;

  for (const std::string& dim : kernel->dims()) (*request.mutable_dims())[dim] = 1;
  test::Must(engine.Tile(request));
  const auto shapes = ShapesUpTo(max, ranges.size());
  std::vector<double> tile_us;
  WorkBudget unspent(0);
  range::Evaluator evaluator(plan->kernel, unspent);
  for (const range::Sizes& sizes : shapes) {
    for (size_t i = 0; i < sizes.size(); ++i)
      (*request.mutable_dims())[kernel->dims()[i]] = sizes[i];
    int64_t best = 0;
    tile_us.push_back(
        Microseconds([&] { best = test::Must(engine.Tile(request)).plan().cost().cycles(); }));
    const int64_t cycles = evaluator.Choose(plan->table, sizes)->cost;
    figures.slowdowns.push_back(static_cast<double>(cycles) / static_cast<double>(best));
  }
  const double nanoseconds =
      test::CompiledFunction(header, ranges.size(), test::CompiledFunction::Build::kOptimised)
          .Nanoseconds(shapes);
  figures.speedup = 1000 * Median(tile_us) / nanoseconds;
  rows.push_back(
      {workload.name, Fixed(figures.seconds, 2), Fixed(figures.kilobytes),
       absl::StrCat(range::VariantsIn(plan->table).size(), " of ", plan->kernel.variants().size()),
       Fixed(nanoseconds), Fixed(Median(tile_us)), Fixed(GeometricMean(figures.slowdowns), 3),
       Fixed(std::ranges::max(figures.slowdowns), 3)});
  return figures;
}

std::vector<Workload> KernelsWithSeveralDims() {
  const auto workload = [](const char* name, const char* kernel) {
    return Workload{
        name, test::FromText<v1::TileRequest>(absl::StrCat(
                  R"(platform { soc: "910B2" } options { brief: true } kernel {)", kernel, "}"))};
  };
  return {workload("matmul", R"(matmul {
            a { dtype: "float16" shape: [-1, -1] dynamic_dims: ["a", "c"] }
            b { dtype: "float16" shape: [-1, -1] dynamic_dims: ["c", "b"] } })"),
          workload("softmax", R"(graph {
            inputs { name: "x" dtype: "float16" shape: [-1, -1, -1] dynamic_dims: ["a", "b", "c"] }
            nodes { op: "ReduceMax" inputs: "x" output: "max" axes: 2 keep_dims: true }
            nodes { op: "Sub" inputs: ["x", "max"] output: "shifted" }
            nodes { op: "Exp" inputs: "shifted" output: "exp" }
            nodes { op: "ReduceSum" inputs: "exp" output: "sum" axes: 2 keep_dims: true }
            nodes { op: "Div" inputs: ["exp", "sum"] output: "y" }
            outputs: "y" })"),
          workload("sum over the middle axis", test::kMiddleSums),
          workload("a graph's product", test::kGraphProduct),
          workload("attention", test::kAttention),
          workload("bias, with two dims", test::kBiasAdd)};
}

// Returns the median speedup.
double MeasureFunctions(const std::string& what, const std::vector<Workload>& workloads,
                        int64_t max, double max_seconds, Summary& summary) {
  std::vector<Row> rows = {{"Kernel", "Made in, s", "KB", "Variants", "Function, ns", "Tile, us",
                            "Time / Tile's, mean", "Worst"}};
  FunctionFigures all;
  std::vector<double> speedups;
  for (const Workload& workload : workloads) {
    const FunctionFigures figures = MeasureFunction(workload, max, rows);
    all.seconds = std::max(all.seconds, figures.seconds);
    all.stop_ms = std::max(all.stop_ms, figures.stop_ms);
    all.kilobytes = std::max(all.kilobytes, figures.kilobytes);
    all.slowdowns.insert(all.slowdowns.end(), figures.slowdowns.begin(), figures.slowdowns.end());
    speedups.push_back(figures.speedup);
  }
  PrintTable(absl::StrCat("Tiling functions: ", what, ", with dims from 1 to ", max), rows);
  const std::string prefix = absl::StrCat("Tiling functions of ", what, ": ");
  summary.AtMost(absl::StrCat(prefix, "time to make / ", max_seconds, " s, worst"),
                 all.seconds / max_seconds, 1);
  summary.AtMost(prefix + "time to stop / 100 ms, worst", all.stop_ms / 100, 1);
  summary.AtMost(prefix + "size / 64 KB, worst", all.kilobytes / 64, 1);
  summary.AtMost(prefix + "predicted time / Tile's, geometric mean", GeometricMean(all.slowdowns),
                 1.03);
  summary.AtMost(prefix + "predicted time / Tile's, worst", std::ranges::max(all.slowdowns), 1.15);
  return Median(speedups);
}

}  // namespace

void MeasureTilingFunctions(Summary& summary) {
  std::vector<Workload> workloads = WorkloadsOf(v1::Kernel::kGraph);
  for (Workload& matmul : WorkloadsOf(v1::Kernel::kMatmul)) workloads.push_back(std::move(matmul));
  summary.AtLeast("Uncached Tile / tiling function, median of the workloads",
                  MeasureFunctions("the workloads", workloads, 1 << 24, 2, summary), 200);
  summary.NoBar("Uncached Tile / tiling function, median of random kernels",
                MeasureFunctions("random kernels", RandomKernels(18, 2), 1 << 24, 2, summary));
  summary.NoBar(
      "Uncached Tile / tiling function, median of kernels with several dims",
      MeasureFunctions("kernels with several dims", KernelsWithSeveralDims(), 16384, 10, summary));
}

}  // namespace tilesmith::bench
