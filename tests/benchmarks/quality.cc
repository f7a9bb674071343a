// Our plans against baselines and the roofline, all by our cost model.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/engine/engine.h"
#include "tests/benchmarks/annealed_matmul.h"
#include "tests/benchmarks/greedy_baseline.h"
#include "tests/benchmarks/sections.h"
#include "tests/benchmarks/workloads.h"
#include "tests/core/ops/vendor_tilings.h"
#include "tests/support/data.h"

namespace tilesmith::bench {
namespace {

v1::Cost CostOf(const Engine& engine, const v1::TileRequest& request) {
  return test::Must(engine.Tile(request)).plan().cost();
}

double Over(int64_t cycles, int64_t other_cycles) {
  return static_cast<double>(cycles) / static_cast<double>(other_cycles);
}

// A baseline's cycles over ours, for each size of each workload.
class Gains {
 public:
  // `baseline` gives a request's cycles.
  template <typename Baseline>
  Gains(const std::string& heading, v1::Kernel::KindCase kind, const Baseline& baseline) {
    const Engine engine;
    std::vector<Row> rows = {{"Workload", "Predicted, us", "Over roofline", "Gain",
                              "Gain, all sizes", "Best gain", "At"}};
    for (const Workload& workload : WorkloadsOf(kind)) {
      const std::vector<v1::TileRequest> requests = AtEachSize(workload.request);
      const Chip chip = test::Must(engine.catalogue().Resolve(workload.request.platform()));
      std::vector<double> gains;
      gains.reserve(requests.size());
      for (const v1::TileRequest& request : requests)
        gains.push_back(Over(baseline(engine, request, chip), CostOf(engine, request).cycles()));
      const v1::Cost cost = CostOf(engine, workload.request);
      rooflines_.push_back(Over(cost.cycles(), cost.lower_bound_cycles()));
      given_.push_back(gains.back());
      all_.insert(all_.end(), gains.begin(), gains.end());
      const auto best = std::ranges::max_element(gains);
      rows.push_back({workload.name, Fixed(cost.microseconds(), 1), Times(rooflines_.back()),
                      Times(gains.back()), Times(GeometricMean(gains)), Times(*best),
                      DimsOf(requests[best - gains.begin()])});
    }
    PrintTable(heading, rows);
  }

  void AddTo(Summary& summary, const std::string& baseline) const {
    const std::string what = baseline + " / ours, ";
    summary.AtLeast(absl::StrCat(what, "least of ", all_.size()), std::ranges::min(all_), 1);
    summary.NoBar(what + "geometric mean", GeometricMean(all_));
    summary.NoBar(what + "the same at the given sizes", GeometricMean(given_));
    summary.NoBar(what + "best case", std::ranges::max(all_));
  }

  const std::vector<double>& rooflines() const { return rooflines_; }

 private:
  std::vector<double> all_;
  std::vector<double> given_;
  std::vector<double> rooflines_;  // At the given sizes.
};

}  // namespace

void MeasureGraphPlans(Summary& summary) {
  std::vector<double> by_cheapest_case;
  const Gains gains("Graph plans against our reimplementation of AutoFuse's greedy solver",
                    v1::Kernel::kGraph,
                    [&](const Engine& engine, const v1::TileRequest& request, const Chip& chip) {
                      const GreedyPlan plan = test::Must(SolveGreedily(request, chip));
                      by_cheapest_case.push_back(
                          Over(plan.cheapest_case_cycles, CostOf(engine, request).cycles()));
                      return plan.cycles;
                    });
  gains.AddTo(summary, "Greedy baseline");
  summary.NoBar("Greedy baseline's cheapest case / ours, geometric mean",
                GeometricMean(by_cheapest_case));
  summary.AtMost("Graph plan / roofline, median", Median(gains.rooflines()), 1.1);
  summary.NoBar("Graph plan / roofline, worst", std::ranges::max(gains.rooflines()));
}

void MeasureMatmulPlans(Summary& summary) {
  const Engine engine;
  std::vector<Row> rows = {{"Product", "Vendor's, us", "Ours, us", "Gain", "Ours over roofline"}};
  std::vector<double> gains;
  for (const test::VendorTiling& tiling : test::VendorTilings()) {
    const v1::Cost vendors = CostOf(engine, tiling.pinned);
    const v1::Cost ours = CostOf(engine, tiling.request);
    gains.push_back(Over(vendors.cycles(), ours.cycles()));
    rows.push_back(
        {absl::StrCat(tiling.request.kernel().matmul().a().dtype(), " ", tiling.members.at("M"),
                      " x ", tiling.members.at("N"), " x ", tiling.members.at("Ka")),
         Fixed(vendors.microseconds(), 1), Fixed(ours.microseconds(), 1), Times(gains.back()),
         Times(Over(ours.cycles(), ours.lower_bound_cycles()))});
  }
  PrintTable("Matmul plans against the vendor's tiler", rows);
  const std::string what = "Vendor's matmul tiling / ours, ";
  summary.AtLeast(absl::StrCat(what, "least of ", gains.size()), std::ranges::min(gains), 1);
  summary.NoBar(what + "geometric mean", GeometricMean(gains));
  summary.NoBar(what + "best case", std::ranges::max(gains));
}

void MeasureMatmulShortlist(Summary& summary) {
  const Engine engine;
  std::vector<Row> rows = {{"Products", "Count", "Median loss", "Geometric mean", "Worst"}};
  const auto measure = [&](const std::string& name, std::vector<v1::TileRequest> requests) {
    std::vector<double> losses;
    for (v1::TileRequest& request : requests) {
      request.mutable_options()->set_brief(false);
      const v1::Plan plan = test::Must(engine.Tile(request)).plan();
      const auto pins =
          AnnealedPins(request, plan, test::Must(engine.catalogue().Resolve(request.platform())));
      request.mutable_options()->mutable_pin()->insert(pins.begin(), pins.end());
      losses.push_back(Over(plan.cost().cycles(), CostOf(engine, request).cycles()));
    }
    rows.push_back({name, absl::StrCat(losses.size()), Times(Median(losses)),
                    Times(GeometricMean(losses)), Times(std::ranges::max(losses))});
    return losses;
  };
  for (const Workload& workload : WorkloadsOf(v1::Kernel::kMatmul))
    measure(workload.name, AtEachSize(workload.request));
  const std::vector<double> losses = measure("random", RandomProducts(100));
  PrintTable("Matmul plans against a long search of every valid tiling", rows);
  summary.NoBar("Random matmul / annealed tiling, geometric mean", GeometricMean(losses));
  summary.NoBar("Random matmul / annealed tiling, worst", std::ranges::max(losses));
}

}  // namespace tilesmith::bench
