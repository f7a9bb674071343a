// Each test compiles a header, and holds every launch that it gives against the engine.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/dtype.h"
#include "core/engine/engine.h"
#include "gtest/gtest.h"
#include "tests/core/range/compiled_function.h"
#include "tests/core/range/kernels.h"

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

Shapes EverySmallSizeAndSomeLarge(int64_t max) {
  Shapes shapes = SeededShapes(300, 1, 0, max);
  for (int64_t size = 0; size <= 4096; ++size) shapes.push_back({size});
  return shapes;
}

class FunctionCheck {
 public:
  // `dims` are in the header's order.
  FunctionCheck(const v1::GenerateKernelRequest& request, std::vector<std::string> dims)
      : dims_(std::move(dims)),
        generated_(Must(engine_.GenerateKernel(request))),
        function_(header(), dims_.size(), CompiledFunction::Build::kSanitized) {
    v1::DescribeKernelRequest describe;
    *describe.mutable_platform() = *tile_.mutable_platform() = request.platform();
    *describe.mutable_kernel() = *tile_.mutable_kernel() = request.kernel();
    *describe.mutable_ranges() = request.ranges();
    described_ = Must(engine_.DescribeKernel(describe));
    tile_.mutable_options()->set_brief(true);
  }

  const std::string& header() const { return generated_.files().rbegin()->content(); }
  const CompiledFunction& function() const { return function_; }
  int64_t max_workspace_bytes() const { return generated_.max_workspace_bytes(); }
  int64_t workspace_seen() const { return workspace_seen_; }

  // The first `compared` of the shapes are also held against the engine's own best.
  void Run(const Shapes& shapes, size_t compared) {
    EXPECT_LT(header().size(), 64 << 10);
    const std::vector<Launch> launches = function_.Run(shapes);
    double log_sum = 0;
    for (size_t i = 0; i < shapes.size(); ++i) {
      SCOPED_TRACE(absl::StrJoin(shapes[i], ", "));
      const Launch& launch = launches[i];
      ASSERT_EQ(launch.status, 0);
      for (size_t dim = 0; dim < dims_.size(); ++dim)
        (*tile_.mutable_dims())[dims_[dim]] = shapes[i][dim];
      const v1::Plan pinned = Must(engine_.Tile(Pinned(launch))).plan();
      ASSERT_EQ(pinned.tiling_data(), launch.tiling_data);
      ASSERT_EQ(pinned.block_dim(), launch.block_dim);
      ASSERT_EQ(pinned.workspace_bytes(), launch.workspace_bytes);
      ASSERT_LE(launch.workspace_bytes, max_workspace_bytes());
      workspace_seen_ = std::max(workspace_seen_, launch.workspace_bytes);
      if (i >= compared) continue;
      const int64_t best = Must(engine_.Tile(tile_)).plan().cost().cycles();
      const double ratio = static_cast<double>(std::max<int64_t>(pinned.cost().cycles(), 1)) /
                           static_cast<double>(std::max<int64_t>(best, 1));
      ASSERT_LE(ratio, 1.15);
      log_sum += std::log(ratio);
    }
    EXPECT_LE(std::exp(log_sum / static_cast<double>(compared)), 1.03);
  }

 private:
  // The request with the launch's key, and its variables as the struct holds them.
  v1::TileRequest Pinned(const Launch& launch) const {
    v1::TileRequest request = tile_;
    request.mutable_options()->set_tiling_key(launch.tiling_key);
    const auto variant = std::ranges::find_if(described_.variants(), [&](const v1::Variant& each) {
      return !each.has_tiling_key() || each.tiling_key() == launch.tiling_key;
    });
    if (variant == described_.variants().end())
      throw std::runtime_error("its key is not described");
    for (const v1::Variable& variable : variant->variables()) {
      const v1::Field& field =
          *std::ranges::find(variant->fields(), variable.name(), &v1::Field::name);
      int64_t value = 0;
      std::memcpy(&value, &launch.tiling_data.at(field.offset()),
                  BytesOf(Must(ParseDType(field.type(), ""))));
      (*request.mutable_options()->mutable_pin())[variable.name()] = value;
    }
    return request;
  }

  Engine engine_;
  std::vector<std::string> dims_;
  v1::GenerateKernelResponse generated_;
  CompiledFunction function_;
  v1::DescribeKernelResponse described_;
  v1::TileRequest tile_;
  int64_t workspace_seen_ = 0;
};

TEST(TilingFunction, OfAGraph) {
  FunctionCheck check(WithRanges(kColumnSums, {{"n", {0, kTwoTo31}}}), {"n"});
  check.Run(EverySmallSizeAndSomeLarge(kTwoTo31), 600);
  EXPECT_EQ(check.max_workspace_bytes(), check.workspace_seen());
}

TEST(TilingFunction, OfAMatmul) {
  FunctionCheck check(WithRanges(kProjection, {{"n", {0, kTwoTo31 - 1}}}), {"n"});
  check.Run(EverySmallSizeAndSomeLarge(kTwoTo31 - 1), 600);
}

TEST(TilingFunction, OfASpace) {
  FunctionCheck check(WithRanges(kHandWritten, {{"n", {0, kTwoTo31}}}), {"n"});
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
                                 {{"n", {1, 1 << 20}}}),
                      {"n"});
  check.Run(SeededShapes(600, 1, 1, 1 << 20), 600);
}

TEST(TilingFunction, OfAGraphWithFourDims) {
  FunctionCheck check(
      WithRanges(R"(graph {
    inputs { name: "x" dtype: "float32" shape: [-1, -1, -1, -1] dynamic_dims: ["a", "b", "c", "d"] }
    nodes { op: "Exp" inputs: "x" output: "y" }
    outputs: "y" })",
                 {{"a", {0, 4096}}, {"b", {0, 4096}}, {"c", {0, 4096}}, {"d", {0, 4096}}}),
      {"a", "b", "c", "d"});
  check.Run(SeededShapes(300, 4, 0, 4096), 300);
}

TEST(TilingFunction, OfAGraphWithTwoDims) {
  FunctionCheck check(WithRanges(kBiasAdd, {{"n", {0, 1 << 20}}, {"width", {0, 1 << 20}}}),
                      {"n", "width"});
  check.Run(SeededShapes(300, 2, 0, 1 << 20), 300);
}

TEST(TilingFunction, OfAMatmulWithThreeDims) {
  FunctionCheck check(WithRanges(kAnyProduct, {{"m", {1, 512}}, {"n", {1, 512}}, {"k", {1, 512}}}),
                      {"m", "n", "k"});
  check.Run(SeededShapes(300, 3, 1, 512), 300);
}

TEST(TilingFunction, RefusesSizesOutsideItsRanges) {
  const FunctionCheck check(WithRanges(kProjection, {{"n", {16, 32}}}), {"n"});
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
  EXPECT_EQ(FunctionCheck(request, {}).function().Run(Shapes(1))[0].tiling_data,
            Must(Engine().Tile(tile)).plan().tiling_data());
}

// Whatever a caller's formulas do, the C has no undefined behaviour and agrees with the engine.
TEST(TilingFunction, OfASpaceWhoseFormulasFaultAndGoNegative) {
  FunctionCheck check(
      WithRanges(
          R"pb(space {
                 variables { name: "a" min: "-3" max: "3" }
                 variables {
                   name: "b"
                   min: "a + 4"
                   max: "min(n + 9, 40)"
                   multiple_of: 16
                   ladder: true
                 }
                 constraints: "a == 0 || (n - 50) % a != 1 || n * n * n * a > 0"
                 minimize: "5000 + (n % 7 - 3) / a * 900 + ceildiv(40 - n % 80, b) + align(a, -2) + (a < b) * 3"
                 fields { name: "a" type: "int64" value: "a" }
                 fields { name: "b" type: "int64" value: "b" }
                 fields { name: "c" type: "int8" value: "n > 9 ? a * 40 : 1 / (n - 10)" }
               })pb",
          {{"n", {0, kTwoTo31}}}),
      {"n"});
  check.Run(SeededShapes(400, 1, 0, kTwoTo31), 400);
}

}  // namespace
}  // namespace tilesmith::test
