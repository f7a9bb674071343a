// ONNX's own tests, through the importer, the engine and the replayer.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <set>
#include <string>
#include <vector>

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

  void AddRight(const v1::PlanModelResponse& model) {
    bool is_tiled = false;
    bool has_tail = false;
    bool is_shared = false;
    for (const v1::ModelKernel& kernel : model.kernels()) {
      is_shared = is_shared || kernel.plan().block_dim() > 1;
      for (const v1::TileGrid& grid : kernel.plan().grids()) {
        for (const v1::GridAxis& axis : grid.axes()) {
          if (axis.tile() >= axis.extent()) continue;
          is_tiled = true;
          has_tail = has_tail || axis.extent() % axis.tile() != 0;
        }
      }
    }
    ++right;
    with_kernels += model.kernels().empty() ? 0 : 1;
    tiled += is_tiled ? 1 : 0;
    with_tails += has_tail ? 1 : 0;
    on_several_cores += is_shared ? 1 : 0;
  }
};

void RunTest(const fs::path& folder, const std::string& request, Tally& tally) {
  static const Client client = Client::InProcess();
  SCOPED_TRACE(folder.filename().string() + ", " + request);
  const auto common = test::FromText<v1::PlanModelRequest>(request);
  const Chip chip = Must(Catalogue().Resolve(common.platform()));
  ++tally.tests;
  const auto imported = Import({folder / "model.onnx", {}, folder / "test_data_set_0"});
  const auto model =
      imported.ok() ? Plan(*imported->translation, common, client) : imported.status();
  const auto finding =
      model.ok() ? CheckModel(*imported->translation, *model, chip, client) : model.status();
  if (!finding.ok()) {
    ADD_FAILURE() << finding.status();
  } else if (finding->outcome == Outcome::kRight) {
    tally.AddRight(model->response);
  } else {
    EXPECT_EQ(finding->outcome, Outcome::kUnsupported) << finding->text;
  }
}

// Each test runs with all of the requests in turn, while its kernels are still in the cache.
std::vector<Tally> RunSuite(const std::string& suite, const std::vector<std::string>& requests,
                            int every = 1) {
  const fs::directory_iterator listing(fs::path(ONNX_TESTDATA) / suite);
  std::vector<Tally> tallies(requests.size());
  int index = 0;
  for (const fs::path& folder : std::set<fs::path>(begin(listing), end(listing))) {
    if (index++ % every != 0) continue;
    for (size_t i = 0; i < requests.size(); ++i) RunTest(folder, requests[i], tallies[i]);
  }
  for (size_t i = 0; i < requests.size(); ++i) {
    const Tally& tally = tallies[i];
    std::cout << suite << ", " << requests[i] << ": " << tally.right << " of " << tally.tests
              << " right, " << tally.with_kernels << " with kernels, " << tally.tiled << " tiled, "
              << tally.with_tails << " with tails, " << tally.on_several_cores
              << " on several cores\n"
              << std::flush;
  }
  return tallies;
}

TEST(OnnxConformance, OperatorsAreRightOrUnsupportedAlsoInTinyTiles) {
  const std::vector<Tally> tallies =
      RunSuite("node", {"platform { soc: '910B2' }",
                        "platform { soc: '910B2' } options { max_tile_elements: 2 max_cores: 3 }"});
  EXPECT_EQ(tallies[0].tests, 932);
  EXPECT_GE(tallies[0].right, 742);
  EXPECT_GE(tallies[0].with_kernels, 724);
  // A TopK's tile has to hold its results, so three are refused.
  EXPECT_GE(tallies[1].right, 739);
  EXPECT_GE(tallies[1].tiled, 250);
  EXPECT_GE(tallies[1].with_tails, 50);
  EXPECT_GE(tallies[1].on_several_cores, 100);
}

TEST(OnnxConformance, AQuarterOfThemAlsoOnThe950InOddTiles) {
  const Tally tally = RunSuite(
      "node", {"platform { soc: '950PR_9599' } options { max_tile_elements: 9 max_cores: 5 }"},
      4)[0];
  EXPECT_GE(tally.right, 185);
  EXPECT_GE(tally.tiled, 60);
  EXPECT_GE(tally.with_tails, 12);
  EXPECT_GE(tally.on_several_cores, 25);
}

TEST(OnnxConformance, ModelsOfOlderOpsetsAreRightOrUnsupported) {
  EXPECT_GE(RunSuite("pytorch-converted", {"platform { soc: '910B2' }"})[0].right, 82);
  EXPECT_GE(RunSuite("pytorch-operator", {"platform { soc: '910B2' }"})[0].right, 30);
}

}  // namespace
}  // namespace tilesmith::importer
