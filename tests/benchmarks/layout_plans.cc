// Plans of layout-heavy kernels against the time to move their inputs and outputs once.
#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "core/cost/machine.h"
#include "core/engine/engine.h"
#include "tests/benchmarks/layout_kernels.h"
#include "tests/benchmarks/sections.h"
#include "tests/benchmarks/workloads.h"
#include "tests/support/data.h"

ABSL_FLAG(uint64_t, first_seed, 0, "Of the random kernels of layout_plans");
ABSL_FLAG(std::string, slow_requests, "",
          "A folder in which layout_plans saves each request whose plan is above the mean's bar");

namespace tilesmith::bench {
namespace {

constexpr uint64_t kRandomLayoutKernels = 200;
constexpr double kLayoutMeanBar = 2;
constexpr double kLayoutWorstBar = 8;
constexpr size_t kSlowestShown = 10;

struct LayoutKernel {
  std::string kind;
  std::string name;
  v1::TileRequest request;
};

struct LayoutPlan {
  const LayoutKernel* kernel = nullptr;
  v1::Plan plan;
  // At least 1, so that a kernel that skips a part of its input makes up for no other.
  double ratio = 1;
};

std::vector<LayoutKernel> LayoutKernels() {
  std::vector<LayoutKernel> kernels;
  for (const auto& file :
       std::filesystem::directory_iterator(test::SourcePath("tests/data/requests/slow_plans"))) {
    kernels.push_back({"slow_plans", file.path().stem(),
                       test::FromJson<v1::TileRequest>(test::ReadFile(file.path()))});
  }
  std::ranges::sort(kernels, {}, &LayoutKernel::name);
  const uint64_t first = absl::GetFlag(FLAGS_first_seed);
  for (uint64_t seed = first; seed < first + kRandomLayoutKernels; ++seed) {
    const Workload drawn = RandomLayoutKernel(seed);
    kernels.push_back({drawn.name, absl::StrCat(drawn.name, "_", seed), drawn.request});
  }
  return kernels;
}

LayoutPlan PlanLayout(const Engine& engine, const LayoutKernel& kernel, const std::string& soc) {
  v1::TileRequest request = kernel.request;
  request.mutable_platform()->set_soc(soc);
  const auto response = engine.Tile(request);
  if (!response.ok()) {
    throw std::runtime_error(
        absl::StrCat(kernel.name, ": ", response.status().message(), "\n", test::ToJson(request)));
  }
  const Machine machine = MachineOf(test::Must(engine.catalogue().Resolve(request.platform())));
  const double ratio =
      static_cast<double>(response->plan().cost().cycles() * machine.gm_bytes_per_cycle) /
      static_cast<double>(BytesOfInputsAndOutputs(request));
  if (const std::filesystem::path folder = absl::GetFlag(FLAGS_slow_requests);
      !folder.empty() && ratio > kLayoutMeanBar) {
    std::filesystem::create_directories(folder);
    std::ofstream(folder / absl::StrCat(kernel.name, "_", soc, ".json")) << test::ToJson(request);
  }
  return {&kernel, response->plan(), std::max(ratio, 1.0)};
}

void PrintKinds(const std::string& soc, const std::vector<LayoutPlan>& plans) {
  std::map<std::string, std::vector<double>> by_kind;
  for (const LayoutPlan& plan : plans) by_kind[plan.kernel->kind].push_back(plan.ratio);
  std::vector<Row> rows = {{"Kind", "Kernels", "Geometric mean", "Worst"}};
  for (const auto& [kind, ratios] : by_kind) {
    rows.push_back({kind, absl::StrCat(ratios.size()), Times(GeometricMean(ratios)),
                    Times(std::ranges::max(ratios))});
  }
  PrintTable("Layout-heavy plans over moving their inputs and outputs once, " + soc, rows);
}

// The slowest few, and all that miss the bar.
void PrintSlowest(const std::string& soc, std::vector<LayoutPlan> plans) {
  std::ranges::stable_sort(plans, std::ranges::greater(), &LayoutPlan::ratio);
  std::vector<Row> rows = {{"Kernel", "Ratio", "Predicted, us", "Variant", "Busiest pipe"}};
  for (const auto& [kernel, plan, ratio] : plans) {
    if (rows.size() > kSlowestShown && ratio <= kLayoutWorstBar) break;
    rows.push_back({kernel->name, Times(ratio), Fixed(plan.cost().microseconds()), plan.variant(),
                    plan.cost().bottleneck()});
  }
  PrintTable("The slowest layout-heavy plans, " + soc, rows);
}

}  // namespace

void MeasureLayoutPlans(Summary& summary) {
  const Engine engine;
  const std::vector<LayoutKernel> kernels = LayoutKernels();
  for (const std::string soc : {"910B2", "950PR_9589"}) {
    std::vector<LayoutPlan> plans;
    std::vector<double> ratios;
    for (const LayoutKernel& kernel : kernels) {
      plans.push_back(PlanLayout(engine, kernel, soc));
      ratios.push_back(plans.back().ratio);
    }
    PrintKinds(soc, plans);
    PrintSlowest(soc, plans);
    const std::string what = absl::StrCat("Layout-heavy plan / moving once, ", soc, ", ");
    summary.AtMost(what + "geometric mean", GeometricMean(ratios), kLayoutMeanBar);
    summary.AtMost(absl::StrCat(what, "worst of ", ratios.size()), std::ranges::max(ratios),
                   kLayoutWorstBar);
  }
}

}  // namespace tilesmith::bench
