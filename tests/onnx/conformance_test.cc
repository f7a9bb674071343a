// ONNX's own tests, through the importer, the engine and the replayer.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <set>

#include "client/onnx/check.h"
#include "client/onnx/import.h"
#include "tests/support/data.h"

namespace tilesmith::importer {
namespace {

namespace fs = std::filesystem;
using test::Must;

struct Tally {
  int tests = 0;
  int right = 0;
  // Of those that are right: the rest were only constants, computed on the host.
  int with_kernels = 0;
  // Of those, how many have a kernel with more than one tile, a tail, and more than one core.
  int tiled = 0;
  int with_tails = 0;
  int on_several_cores = 0;

  void AddRight(const ModelPlan& model) {
    bool is_tiled = false;
    bool has_tail = false;
    bool is_shared = false;
    for (const PlannedKernel& kernel : model.kernels) {
      is_shared = is_shared || kernel.plan.block_dim() > 1;
      for (const v1::TileGrid& grid : kernel.plan.grids()) {
        for (const v1::GridAxis& axis : grid.axes()) {
          if (axis.tile() >= axis.extent()) continue;
          is_tiled = true;
          has_tail = has_tail || axis.extent() % axis.tile() != 0;
        }
      }
    }
    ++right;
    with_kernels += model.kernels.empty() ? 0 : 1;
    tiled += is_tiled ? 1 : 0;
    with_tails += has_tail ? 1 : 0;
    on_several_cores += is_shared ? 1 : 0;
  }
};

Tally RunSuite(const std::string& suite, const std::string& request) {
  // Shared, so that each kernel is compiled once.
  static const Client client = Client::InProcess();
  const auto common = test::FromText<v1::TileRequest>(request);
  const Chip chip = Must(Catalogue().Resolve(common.platform()));
  const fs::directory_iterator listing(fs::path(ONNX_TESTDATA) / suite);
  Tally tally;
  for (const fs::path& folder : std::set<fs::path>(begin(listing), end(listing))) {
    SCOPED_TRACE(folder.filename().string());
    ++tally.tests;
    const auto network = Import({folder / "model.onnx", {}, folder / "test_data_set_0"});
    const auto model = network.ok() ? PlanModel(*network, common, client) : network.status();
    const auto finding = model.ok() ? CheckModel(*network, *model, chip, client) : model.status();
    if (!finding.ok()) {
      ADD_FAILURE() << finding.status();
    } else if (finding->outcome == Outcome::kRight) {
      tally.AddRight(*model);
    } else {
      EXPECT_EQ(finding->outcome, Outcome::kUnsupported) << finding->text;
    }
  }
  std::cout << suite << ", " << request << ": " << tally.right << " of " << tally.tests
            << " right, " << tally.with_kernels << " with kernels, " << tally.tiled << " tiled, "
            << tally.with_tails << " with tails, " << tally.on_several_cores
            << " on several cores\n";
  return tally;
}

TEST(OnnxConformance, OperatorsAreRightOrUnsupported) {
  const Tally tally = RunSuite("node", "platform { soc: '910B2' }");
  EXPECT_EQ(tally.tests, 932);
  EXPECT_GE(tally.right, 644);
  EXPECT_GE(tally.with_kernels, 627);
}

TEST(OnnxConformance, AlsoInTinyTilesOnSeveralCores) {
  const Tally tally =
      RunSuite("node", "platform { soc: '910B2' } options { max_tile_elements: 2 max_cores: 3 }");
  // A TopK's tile has to hold its results, so three are refused.
  EXPECT_GE(tally.right, 641);
  EXPECT_GE(tally.tiled, 250);
  EXPECT_GE(tally.with_tails, 50);
  EXPECT_GE(tally.on_several_cores, 100);
}

TEST(OnnxConformance, AlsoOnThe950InOddTiles) {
  const Tally tally = RunSuite(
      "node", "platform { soc: '950PR_9599' } options { max_tile_elements: 9 max_cores: 5 }");
  EXPECT_GE(tally.right, 644);
  EXPECT_GE(tally.tiled, 250);
  EXPECT_GE(tally.with_tails, 50);
  EXPECT_GE(tally.on_several_cores, 100);
}

TEST(OnnxConformance, ModelsOfOlderOpsetsAreRightOrUnsupported) {
  EXPECT_GE(RunSuite("pytorch-converted", "platform { soc: '910B2' }").right, 37);
  EXPECT_GE(RunSuite("pytorch-operator", "platform { soc: '910B2' }").right, 26);
}

}  // namespace
}  // namespace tilesmith::importer
