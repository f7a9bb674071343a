// What plans on the cube are predicted to take on the 910B2.
#include <string>

#include "absl/strings/str_cat.h"
#include "core/cost/machine.h"
#include "gtest/gtest.h"
#include "tests/core/schedule/plans.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

v1::Cost CostOf(const v1::TileRequest& request) {
  return Must(SharedEngine().Tile(request)).plan().cost();
}

double CyclesOf(const v1::TileRequest& request) {
  return static_cast<double>(CostOf(request).cycles());
}

double CyclesOf(const std::string& graph) { return CyclesOf(GraphRequest(graph)); }

TEST(CubePrices, ALightEpilogueAddsLittleToALargeProduct) {
  for (const char* sizes : {"a float16 4096 4096; b float16 4096 4096; c float32 4096;",
                            "a float16 2048 8192; b float16 8192 14336; c float32 14336;"}) {
    const double bare = CyclesOf(absl::StrCat(sizes, "y = MatMul a b; -> y"));
    for (const char* last : {"Gelu s", "Sigmoid s", "Mul s s"}) {
      const std::string graph =
          absl::StrCat(sizes, "p = MatMul a b | to: 'float32'; s = Add p c; z = ", last,
                       "; y = Cast z | to: 'float16'; -> y");
      EXPECT_LE(CyclesOf(graph), 1.1 * bare) << graph;
    }
  }
}

TEST(CubePrices, ALongSumWithASmallResultIsNearItsRoofline) {
  const v1::Cost cost = CostOf(RequestsIn("cube").at("lora_gradient"));
  EXPECT_LE(cost.cycles(), 3 * cost.lower_bound_cycles());
}

TEST(CubePrices, DecodingTakesLittleMoreThanReadingTheCacheOnce) {
  // k and v, of bfloat16 in 8 heads of 128.
  constexpr int64_t kBytesPerToken = int64_t{2} * 2 * 8 * 128;
  for (const auto& [name, tokens] :
       {std::pair("attention_long_decode", 32768), {"attention_paged_decode", 32 * 16 * 128}}) {
    const v1::TileRequest request = RequestsIn("cube").at(name);
    const Machine machine = MachineOf(Must(SharedEngine().catalogue().Resolve(request.platform())));
    EXPECT_LE(CostOf(request).cycles(), 2 * tokens * kBytesPerToken / machine.gm_bytes_per_cycle)
        << name;
  }
}

TEST(CubePrices, SkippingCausalBlocksSavesAQuarterOrMore) {
  const std::string graph = "q float16 1 32 8192 128; k float16 1 8 8192 128; y = Attention q k k";
  EXPECT_LE(CyclesOf(graph + " | is_causal: true; -> y"), 0.75 * CyclesOf(graph + "; -> y"));
}

void ExpectAsFastAsMatmul(const char* dtype, int64_t m, int64_t k, int64_t n, bool transposed) {
  const v1::TileRequest graph = GraphRequest(absl::StrCat(
      "a ", dtype, " ", m, " ", k, "; b ", dtype, " ", transposed ? n : k, " ", transposed ? k : n,
      transposed ? "; t = Transpose b; y = MatMul a t" : "; y = MatMul a b", "; -> y"));
  v1::TileRequest vendors = graph;
  v1::Matmul& matmul = *vendors.mutable_kernel()->mutable_matmul();
  *matmul.mutable_a() = graph.kernel().graph().inputs(0);
  *matmul.mutable_b() = graph.kernel().graph().inputs(1);
  matmul.set_transpose_b(transposed);
  EXPECT_LE(CyclesOf(graph), 1.05 * CyclesOf(vendors)) << ToJson(vendors);
}

TEST(CubePrices, TheProductsOfModelsAreAsFastAsWithTheMatmulApi) {
  for (const auto& [k, n] : {std::pair(768, 3072), {3072, 768}, {4096, 6144}, {14336, 4096}}) {
    for (const int64_t m : {1, 47, 512, 4096}) {
      ExpectAsFastAsMatmul("float16", m, k, n, false);
      ExpectAsFastAsMatmul("bfloat16", m, k, n, true);
      ExpectAsFastAsMatmul("int8", m, k, n, true);
      ExpectAsFastAsMatmul("float32", m, k, n, true);
    }
  }
}

}  // namespace
}  // namespace tilesmith::test
