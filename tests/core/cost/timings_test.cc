// Whole plans against published device timings. Each line of timings.jsonl and fused_timings.jsonl
// has a request, the time that its source measured, and whether its group was held out when the
// parameters were fitted. `compared` says how much of the source's tiling the request pins.
#include <algorithm>
#include <cstdint>
#include <functional>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "core/cost/machine.h"
#include "core/engine/engine.h"
#include "gtest/gtest.h"
#include "tests/support/data.h"

namespace tilesmith {
namespace {

using test::Must;

struct Comparison {
  std::string group;
  v1::Kernel kernel;
  bool held_out = false;
  double measured_us = 0;
  double ratio = 0;       // Predicted over measured.
  bool is_fused = false;  // A graph that uses the cube.
};

Comparison Compare(const Engine& engine, const google::protobuf::Struct& row) {
  const auto& fields = row.fields();
  const auto request = test::FromJson<v1::TileRequest>(test::ToJson(fields.at("request")));
  const v1::Plan plan = Must(engine.Tile(request)).plan();
  EXPECT_LE(plan.cost().lower_bound_cycles(), plan.cost().cycles());
  const Chip chip = Must(engine.catalogue().Resolve(request.platform()));
  int64_t cycles = plan.cost().cycles();
  if (absl::EndsWith(fields.at("metric").string_value(), "core_time")) {
    // A core's clock starts once it has been launched.
    const Machine machine = MachineOf(chip);
    cycles -= machine.launch_cycles + machine.launch_cycles_per_core * plan.block_dim();
  }
  const double measured_us = fields.at("measured_us").number_value();
  return {fields.at("group").string_value(), request.kernel(), fields.at("held_out").bool_value(),
          measured_us,
          static_cast<double>(cycles) / static_cast<double>(chip.clock_mhz) / measured_us};
}

// Sorted. They are printed too, for docs/cost-model.md.
std::vector<double> Ratios(const std::function<bool(const Comparison&)>& is_wanted) {
  static const std::vector<Comparison> all = [] {
    const Engine engine;
    std::vector<Comparison> rows;
    for (const auto& row : test::ReadCases("timings.jsonl")) rows.push_back(Compare(engine, row));
    for (const auto& row : test::ReadCases("fused_timings.jsonl")) {
      rows.push_back(Compare(engine, row));
      rows.back().is_fused = true;
    }
    return rows;
  }();
  std::vector<double> ratios;
  for (const Comparison& row : all) {
    if (!is_wanted(row)) continue;
    std::cout << absl::StrFormat("%-20s %-8s %9.2f us  x %.2f\n", row.group,
                                 row.held_out ? "held out" : "fitted", row.measured_us, row.ratio);
    ratios.push_back(row.ratio);
  }
  std::ranges::sort(ratios);
  return ratios;
}

double Median(const std::vector<double>& sorted) {
  return (sorted.at((sorted.size() - 1) / 2) + sorted.at(sorted.size() / 2)) / 2;
}

void ExpectMedians(v1::Kernel::KindCase kind, double from_us, double to_us, double error = 0.25) {
  for (const bool held_out : {false, true}) {
    const std::vector<double> ratios = Ratios([&](const Comparison& row) {
      return row.kernel.kind_case() == kind && !row.is_fused && row.held_out == held_out &&
             row.measured_us >= from_us && row.measured_us < to_us;
    });
    std::cout << absl::StrFormat("median of %d: %.2f\n", ratios.size(), Median(ratios));
    EXPECT_NEAR(Median(ratios), 1, error) << (held_out ? "held out" : "fitted");
  }
}

constexpr double kAnyLength = 1e9;

TEST(PublishedTimings, SmallVectorKernels) { ExpectMedians(v1::Kernel::kGraph, 0, 7); }

// Three of the four held-out kernels move their bytes faster than the model's bandwidth.
TEST(PublishedTimings, LargerVectorKernels) {
  ExpectMedians(v1::Kernel::kGraph, 7, kAnyLength, 0.3);
}

TEST(PublishedTimings, SmallProducts) { ExpectMedians(v1::Kernel::kMatmul, 0, 10); }

TEST(PublishedTimings, LargerProducts) { ExpectMedians(v1::Kernel::kMatmul, 10, kAnyLength); }

TEST(PublishedTimings, FusedKernels) {
  for (const bool held_out : {false, true}) {
    const std::vector<double> ratios =
        Ratios([&](const Comparison& row) { return row.is_fused && row.held_out == held_out; });
    std::cout << absl::StrFormat("median of %d: %.2f\n", ratios.size(), Median(ratios));
    EXPECT_NEAR(Median(ratios), 1, 0.25) << (held_out ? "held out" : "fitted");
  }
}

TEST(PublishedTimings, NoLongAttentionIsPredictedFarFasterThanTheBestPublished) {
  const std::vector<double> ratios = Ratios([](const Comparison& row) {
    return absl::StrContains(row.group, "attention") && row.measured_us > 200;
  });
  ASSERT_EQ(ratios.size(), 7);
  EXPECT_GT(ratios.front(), 0.75);
}

// These are predicted short by a fixed time, which docs/cube.md explains. More work must not widen
// the gap: the second has twice the rows of the first, and the last twice the K of the third.
TEST(PublishedTimings, QuantisedProductsGrowAsPublished) {
  const auto shortfall_us = [](double measured_us) {
    const std::vector<double> ratios = Ratios([&](const Comparison& row) {
      return row.group == "catlass_quant" && row.measured_us == measured_us;
    });
    return measured_us * (1 - ratios.at(0));
  };
  for (const auto& [smaller, larger] : {std::pair(33.26, 42.66), {38.68, 53.77}})
    EXPECT_NEAR(shortfall_us(larger), shortfall_us(smaller), 0.25 * (larger - smaller));
}

TEST(PublishedTimings, EveryProductWhoseRowsStartInsideABlock) {
  const std::vector<double> ratios = Ratios([](const Comparison& row) {
    const v1::Tensor& b = row.kernel.matmul().b();
    return row.kernel.has_matmul() && (b.shape(0) % 8 != 0 || b.shape(1) % 8 != 0);
  });
  ASSERT_EQ(ratios.size(), 5);
  EXPECT_GT(ratios.front(), 0.75);
  EXPECT_LT(ratios.back(), 1.25);
}

}  // namespace
}  // namespace tilesmith
