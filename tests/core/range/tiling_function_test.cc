// The tiling functions of each kind of kernel, compiled and run on many shapes.
#include <algorithm>
#include <cmath>
#include <iterator>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/engine/engine.h"
#include "gtest/gtest.h"
#include "tests/core/range/compiled_function.h"
#include "tests/core/range/function_check.h"
#include "tests/core/range/kernels.h"
#include "tests/core/replay/random_graph.h"
#include "tests/support/setting.h"

namespace tilesmith::test {
namespace {

using Shapes = CompiledFunction::Shapes;

// Spread by ratio.
Shapes SeededShapes(size_t count, size_t dims, int64_t min, int64_t max) {
  std::mt19937_64 random(11);
  Shapes shapes = {std::vector(dims, min), std::vector(dims, max)};
  while (shapes.size() < count) {
    for (int64_t& size : shapes.emplace_back(dims)) {
      const double share = static_cast<double>(random() % 100'000) / 100'000;
      size = std::max(min, static_cast<int64_t>(std::pow(max, share)));
    }
  }
  return shapes;
}

// For a product's m and n: any number of tokens, and the widths of well-known models' layers.
Shapes LayerShapes(size_t count) {
  const std::vector<int64_t> widths = {512,  768,  1024, 1536, 2048,   2560,
                                       3072, 4096, 5120, 8192, 11'008, 14'336};
  std::mt19937_64 random(11);
  Shapes shapes;
  while (shapes.size() < count) {
    shapes.push_back({1 + static_cast<int64_t>(random() % 2048), widths[random() % widths.size()]});
  }
  return shapes;
}

Shapes EverySmallSizeAndSomeLarge(int64_t max) {
  Shapes shapes = SeededShapes(300, 1, 0, max);
  for (int64_t size = 0; size <= 4096; ++size) shapes.push_back({size});
  return shapes;
}

// For ranges in which one dim goes up to about 2^31, and the others are fixed.
Shapes AlongOneDim(const std::vector<std::string>& dims, const Ranges& ranges) {
  Shapes shapes;
  for (const std::vector<int64_t>& size : SeededShapes(300, 1, 0, kTwoTo31)) {
    std::vector<int64_t>& shape = shapes.emplace_back();
    for (const std::string& dim : dims) {
      shape.push_back(std::clamp(size[0], ranges.at(dim).first, ranges.at(dim).second));
    }
  }
  return shapes;
}

TEST(TilingFunction, OfAGraph) {
  FunctionCheck check(WithRanges(kColumnSums, {{"n", {0, kTwoTo31}}}));
  check.Run(EverySmallSizeAndSomeLarge(kTwoTo31), 600);
  EXPECT_EQ(check.max_workspace_bytes(), check.workspace_seen());
}

TEST(TilingFunction, OfAMatmul) {
  FunctionCheck check(WithRanges(kProjection, {{"n", {0, kTwoTo31 - 1}}}));
  check.Run(EverySmallSizeAndSomeLarge(kTwoTo31 - 1), 600);
}

TEST(TilingFunction, OfASpace) {
  FunctionCheck check(WithRanges(kHandWritten, {{"n", {0, kTwoTo31}}}));
  check.Run(EverySmallSizeAndSomeLarge(kTwoTo31), 600);
  EXPECT_EQ(check.max_workspace_bytes(), check.workspace_seen());
}

TEST(TilingFunction, OfASpaceWhoseCoresMustDivideItsDim) {
  FunctionCheck check(WithRanges(R"pb(space {
                                        variables { name: "cores" max: "48" }
                                        variables { name: "tile" max: "4096" power_of_two: true }
                                        constraints: "n % cores == 0"
                                        block_dim: "cores"
                                        minimize: "ceildiv(n / cores, tile) * (tile + 100) + 500"
                                        fields { name: "cores" type: "uint8" value: "cores" }
                                        fields { name: "tile" type: "uint16" value: "tile" }
                                      })pb",
                                 {{"n", {1, 1 << 20}}}));
  check.Run(SeededShapes(600, 1, 1, 1 << 20), 600);
}

TEST(TilingFunction, OfASpaceWhoseTileIsAnyDivisor) {
  FunctionCheck check(WithRanges(R"pb(space {
                                        variables { name: "t" max: "min(n, 4096)" }
                                        constraints: "n % t == 0"
                                        minimize: "n / t"
                                        fields { name: "t" type: "uint16" value: "t" }
                                      })pb",
                                 {{"n", {1, 1 << 20}}}));
  EXPECT_TRUE(check.searches());
  check.Run(SeededShapes(300, 1, 1, 1 << 20), 300);
}

TEST(TilingFunction, OfAGraphWithFourDims) {
  FunctionCheck check(
      WithRanges(R"(graph {
    inputs { name: "x" dtype: "float32" shape: [-1, -1, -1, -1] dynamic_dims: ["a", "b", "c", "d"] }
    nodes { op: "Exp" inputs: "x" output: "y" }
    outputs: "y" })",
                 {{"a", {0, 4096}}, {"b", {0, 4096}}, {"c", {0, 4096}}, {"d", {0, 4096}}}));
  check.Run(SeededShapes(300, 4, 0, 4096), 300);
}

TEST(TilingFunction, OfAGraphWithTwoDims) {
  FunctionCheck check(WithRanges(kBiasAdd, {{"n", {0, 1 << 20}}, {"width", {0, 1 << 20}}}));
  check.Run(SeededShapes(300, 2, 0, 1 << 20), 300);
}

TEST(TilingFunction, OfAMatmulWithThreeDims) {
  FunctionCheck check(WithRanges(kAnyProduct, {{"m", {1, 512}}, {"n", {1, 512}}, {"k", {1, 512}}}));
  check.Run(SeededShapes(300, 3, 1, 512), 300);
}

TEST(TilingFunction, OfAReductionWithThreeDims) {
  FunctionCheck check(
      WithRanges(kMiddleSums, {{"a", {0, 4096}}, {"b", {0, 65'536}}, {"c", {0, 4096}}}));
  check.Run(SeededShapes(1000, 3, 0, 4096), 1000);
}

// The best plans of the first shapes are isolated: an operand only just stays in L1, or a split of
// K only just stops paying.
TEST(TilingFunction, OfAGraphsProductWithThreeDims) {
  FunctionCheck check(
      WithRanges(kGraphProduct, {{"m", {0, 16'384}}, {"k", {0, 16'384}}, {"n", {0, 16'384}}}));
  ASSERT_EQ(absl::StrJoin(check.dims(), ","), "m,k,n");
  EXPECT_TRUE(check.searches());
  Shapes shapes = {{61, 4480, 2688},   {4066, 1776, 2197}, {5376, 3200, 596},
                   {3055, 3582, 1632}, {479, 3578, 2176},  {633, 8970, 400}};
  std::ranges::copy(SeededShapes(600, 3, 0, 16'384), std::back_inserter(shapes));
  check.Run(shapes, shapes.size());
}

// Its variants differ in the sum, and share the text of the product.
TEST(TilingFunction, OfAProductAndTheSumsOfItsRows) {
  FunctionCheck check(WithRanges(R"(graph {
    inputs { name: "a" dtype: "float16" shape: [-1, -1] dynamic_dims: ["m", "k"] }
    inputs { name: "b" dtype: "float16" shape: [-1, -1] dynamic_dims: ["k", "n"] }
    nodes { op: "MatMul" inputs: ["a", "b"] output: "p" }
    nodes { op: "ReduceSum" inputs: "p" output: "y" axes: 1 }
    outputs: "y" })",
                                 {{"m", {0, 16'384}}, {"k", {0, 16'384}}, {"n", {0, 16'384}}}));
  Shapes shapes = SeededShapes(300, 3, 0, 16'384);
  shapes.push_back({9856, 3463, 4992});
  check.Run(shapes, shapes.size());
}

// A search would make the commonest use a hundred times slower, and gain nothing.
TEST(TilingFunction, OfALayerWhoseTokensVaryDoesNotSearch) {
  v1::GenerateKernelRequest request = WithRanges("", {});
  const auto given =
      FromJson<v1::TileRequest>(ReadFile(SourcePath("tests/data/requests/cube/w8a8_dequant.json")));
  *request.mutable_kernel() = given.kernel();
  (*request.mutable_ranges())[given.dims().begin()->first].set_max(65'536);
  FunctionCheck check(request);
  EXPECT_FALSE(check.searches());
  check.Run(SeededShapes(100, 1, 0, 65'536), 100);
}

// Tile is slow on it, so the fit sees few shapes.
TEST(TilingFunction, OfAProductWithAnEpilogueWhoseKVaries) {
  FunctionCheck check(WithRanges(R"(graph {
    inputs { name: "a" dtype: "float32" shape: [200, -1] dynamic_dims: "k" }
    inputs { name: "b" dtype: "float32" shape: [-1, 1000] dynamic_dims: "k" }
    nodes { op: "MatMul" inputs: ["a", "b"] output: "p" }
    nodes { op: "Tanh" inputs: "p" output: "y" }
    outputs: "y" })",
                                 {{"k", {0, kTwoTo31}}}));
  Shapes shapes = SeededShapes(40, 1, 0, kTwoTo31);
  shapes.insert(shapes.end(), {{26'624}, {4'123'048}});
  check.Run(shapes, shapes.size());
}

TEST(TilingFunction, OfAGraphsProductAtTheWidthsOfLayers) {
  FunctionCheck check(WithRanges(R"(graph {
    inputs { name: "a" dtype: "int8" shape: [-1, 1536] dynamic_dims: "m" }
    inputs { name: "b" dtype: "int8" shape: [1536, -1] dynamic_dims: "n" }
    nodes { op: "MatMul" inputs: ["a", "b"] output: "y" }
    outputs: "y" })",
                                 {{"m", {0, 100'000}}, {"n", {0, 100'000}}}));
  check.Run(LayerShapes(200), 200);
}

// Narrow tiles are valid, and would need a hundred times the workspace of any plan that is taken.
TEST(TilingFunction, DeclaresLittleMoreWorkspaceThanSomeShapeTakes) {
  FunctionCheck check(WithRanges(
      R"pb(space {
             variables { name: "rows" max: "r" }
             variables { name: "cols" min: "16" max: "align(c, 16)" multiple_of: 16 }
             variables { name: "cores" max: "48" }
             containers {
               name: "in"
               scope: SCOPE_UB
               copies: 2
               tensors { name: "x" bytes: "rows * cols * 6" }
             }
             block_dim: "cores"
             workspace_bytes: "ceildiv(c, cols) * r * 4"
             minimize: "ceildiv(ceildiv(r, rows) * ceildiv(c, cols), cores) * (rows * (cols + 40) + 900) + cores * 30"
             fields { name: "rows" type: "uint16" value: "rows" }
             fields { name: "cols" type: "uint16" value: "cols" }
             fields { name: "cores" type: "uint8" value: "cores" }
           })pb",
      {{"r", {1, 100'000}}, {"c", {1, 100'000}}}));
  check.Run(SeededShapes(500, 2, 1, 100'000), 100);
  EXPECT_LE(check.max_workspace_bytes(), 2 * check.workspace_seen());
}

TEST(TilingFunction, OfAGraphsProductUpTo2To31) {
  for (const char* dim : {"m", "k"}) {
    SCOPED_TRACE(dim);
    Ranges ranges = {{"m", {512, 512}}, {"n", {512, 512}}, {"k", {512, 512}}};
    ranges[dim] = {0, kTwoTo31};
    FunctionCheck check(WithRanges(kGraphProduct, ranges));
    check.Run(AlongOneDim(check.dims(), ranges), 300);
  }
}

// The best plan changes with K's remainders, which no tree follows.
TEST(TilingFunction, OfAMatmulWhoseKVaries) {
  const Ranges ranges = {{"m", {512, 512}}, {"n", {512, 512}}, {"k", {1, kTwoTo31 - 1}}};
  FunctionCheck check(WithRanges(kAnyProduct, ranges));
  check.Run(AlongOneDim(check.dims(), ranges), 300);
}

TEST(TilingFunction, OfAnAttentionUpTo2To31) {
  const Ranges ranges = {{"batch", {4, 4}}, {"queries", {1, 1}}, {"keys", {0, kTwoTo31}}};
  FunctionCheck check(WithRanges(kAttention, ranges));
  check.Run(AlongOneDim(check.dims(), ranges), 300);
}

// Each output has a loop nest and a size of its own.
TEST(TilingFunction, OfAGraphWithManyOutputs) {
  std::string graph = "graph {";
  for (int i = 1; i <= 200; ++i) {
    absl::StrAppend(&graph, "inputs { name: 'x", i, "' dtype: 'float32' shape: [-1, ", 8 * i,
                    "] dynamic_dims: 'n' } nodes { op: 'Neg' inputs: 'x", i, "' output: 'y", i,
                    "' } outputs: 'y", i, "'");
  }
  FunctionCheck check(WithRanges(graph + "}", {{"n", {0, 65'536}}}));
  // So that a thousand outputs stay under 64 KB.
  EXPECT_LT(check.header().size(), (8 << 10) + 200 * 56);
  check.Run(SeededShapes(12, 1, 0, 65'536), 12);
}

TEST(TilingFunction, RefusesSizesOutsideItsRanges) {
  const FunctionCheck check(WithRanges(kProjection, {{"n", {16, 32}}}));
  std::vector<bool> accepted;
  for (const Launch& launch :
       check.function().Run({{INT64_MIN}, {15}, {16}, {32}, {33}, {INT64_MAX}})) {
    accepted.push_back(launch.status == 0);
  }
  EXPECT_EQ(accepted, std::vector({false, false, true, true, false, false}));
}

TEST(TilingFunction, OfAKernelWithNoDimsIsTilesOwnPlan) {
  const auto request = WithRanges(R"(matmul { a { dtype: "float16" shape: [300, 700] }
                                              b { dtype: "float16" shape: [700, 900] } })",
                                  {});
  v1::TileRequest tile;
  *tile.mutable_platform() = request.platform();
  *tile.mutable_kernel() = request.kernel();
  EXPECT_EQ(FunctionCheck(request).function().Run(Shapes(1))[0].tiling_data,
            Must(Engine().Tile(tile)).plan().tiling_data());
}

// Whatever a caller's formulas do, the C has no undefined behaviour and agrees with the engine.
TEST(TilingFunction, OfASpaceWhoseFormulasFaultAndGoNegative) {
  FunctionCheck check(WithRanges(
      R"pb(space {
             variables { name: "a" min: "-3" max: "3" }
             variables { name: "b" min: "a + 4" max: "min(n + 9, 40)" multiple_of: 16 ladder: true }
             constraints: "a == 0 || (n - 50) % a != 1 || n * n * n * a > 0"
             minimize: "5000 + (n % 7 - 3) / a * 900 + ceildiv(40 - n % 80, b) + align(a, -2) + (a < b) * 3"
             fields { name: "a" type: "int64" value: "a" }
             fields { name: "b" type: "int64" value: "b" }
             fields { name: "c" type: "int8" value: "n > 9 ? a * 40 : 1 / (n - 10)" }
           })pb",
      {{"n", {0, kTwoTo31}}}));
  check.Run(SeededShapes(400, 1, 0, kTwoTo31), 400);
}

// The first dim goes from 0 or 1 to a few times the graph's own size, and the others are fixed.
v1::GenerateKernelRequest RangesAround(const v1::TileRequest& tile, int64_t min) {
  v1::GenerateKernelRequest request;
  *request.mutable_platform() = tile.platform();
  *request.mutable_kernel() = tile.kernel();
  for (const auto kernel = CompileKernelOf(request); const std::string& dim : kernel->dims()) {
    const int64_t size = tile.dims().at(dim);
    const bool varies = request.ranges().empty();
    v1::Range& range = (*request.mutable_ranges())[dim];
    range.set_min(varies ? min : size);
    range.set_max(varies ? 4 * size + 40 : size);
  }
  return request;
}

TEST(TilingFunction, OfRandomGraphs) {
  const Engine engine;
  int64_t wanted = Setting("TILESMITH_RANGED_GRAPHS", 10);
  for (int64_t seed = Setting("TILESMITH_FIRST_SEED", 0); wanted > 0; ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    v1::TileRequest tile = MakeRandomGraph(seed).request;
    tile.clear_options();
    if (!engine.Tile(tile).ok()) continue;
    const v1::GenerateKernelRequest request = RangesAround(tile, seed % 2);
    if (request.ranges().empty()) continue;
    const absl::Status status = engine.GenerateKernel(request).status();
    if (!status.ok()) {
      // Tile must refuse the shape that is named.
      const std::vector<std::string> parts =
          absl::StrSplit(status.message(), "there is no plan for ");
      EXPECT_EQ(parts.size(), 2) << status;
      for (auto& [dim, size] : *tile.mutable_dims()) {
        const size_t at = parts.back().find(dim + "=");
        if (at != std::string::npos) size = std::stoll(parts.back().substr(at + dim.size() + 1));
      }
      EXPECT_FALSE(engine.Tile(tile).ok()) << status;
      continue;
    }
    FunctionCheck check(request);
    std::mt19937_64 random(seed);
    Shapes shapes(60);
    for (std::vector<int64_t>& shape : shapes) {
      for (const std::string& dim : check.dims()) {
        const v1::Range& range = request.ranges().at(dim);
        shape.push_back(
            range.min() +
            static_cast<int64_t>(random() % (range.max() - range.min() + 1) >> random() % 4));
      }
    }
    check.Run(shapes, shapes.size());
    --wanted;
  }
}

}  // namespace
}  // namespace tilesmith::test
