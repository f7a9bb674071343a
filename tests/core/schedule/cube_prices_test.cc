// What plans on the cube are predicted to take on the 910B2.
#include <string>

#include "absl/strings/match.h"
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
                            "a float16 2048 8192; b float16 8192 14336; c float32 14336;",
                            "a float16 6299 4096; b float16 4096 4549; c float32 4549;"}) {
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

// `transposed` names the operands that are.
void ExpectAsFastAsMatmul(const char* dtype, int64_t m, int64_t k, int64_t n,
                          absl::string_view transposed) {
  v1::TileRequest vendors;
  vendors.mutable_platform()->set_soc("Ascend910B2");
  v1::Matmul& matmul = *vendors.mutable_kernel()->mutable_matmul();
  matmul.set_transpose_a(absl::StrContains(transposed, 'a'));
  matmul.set_transpose_b(absl::StrContains(transposed, 'b'));
  const auto fill = [&](v1::Tensor& matrix, int64_t lines, bool k_first) {
    matrix.set_dtype(dtype);
    matrix.add_shape(k_first ? k : lines);
    matrix.add_shape(k_first ? lines : k);
  };
  fill(*matmul.mutable_a(), m, matmul.transpose_a());
  fill(*matmul.mutable_b(), n, !matmul.transpose_b());
  EXPECT_LE(CyclesOf(AsGraph(vendors)), 1.05 * CyclesOf(vendors)) << ToJson(vendors);
}

TEST(CubePrices, AwkwardProductsAreAsFastAsWithTheMatmulApi) {
  // Rounds of equal blocks would leave cores idle.
  ExpectAsFastAsMatmul("bfloat16", 128, 4096, 8080, "");
  ExpectAsFastAsMatmul("int8", 877, 5504, 512, "ab");
  // The held operand fits twice.
  ExpectAsFastAsMatmul("int8", 8256, 736, 1104, "ab");
  // Rows along K straddle the pieces in which memory moves.
  ExpectAsFastAsMatmul("bfloat16", 1024, 5104, 11456, "b");
  ExpectAsFastAsMatmul("float16", 16384, 15952, 1625, "ab");
  // Rows of float32 that are transposed on chip are over 4,095 elements apart.
  ExpectAsFastAsMatmul("float32", 4608, 832, 64, "a");
  ExpectAsFastAsMatmul("float32", 30, 256, 10816, "");
  // The best block of int8 ends inside one of the squares that are transposed.
  ExpectAsFastAsMatmul("int8", 284, 11008, 2647, "");
  ExpectAsFastAsMatmul("int8", 7762, 685, 4010, "");
  ExpectAsFastAsMatmul("int8", 2405, 2048, 3072, "ab");
  // With a K of 1, either axis of an operand is contiguous.
  ExpectAsFastAsMatmul("float16", 4, 1, 32768, "");
  ExpectAsFastAsMatmul("int8", 8192, 1, 16, "a");
  // The best load is no power of two.
  ExpectAsFastAsMatmul("float16", 21120, 2880, 94, "b");
  // Even patches beat aligned ones.
  ExpectAsFastAsMatmul("float16", 464, 3459, 2560, "ab");
  // The cube would wait for a held operand.
  ExpectAsFastAsMatmul("float32", 1227, 512, 1024, "");
  // The best block has over 512 rows.
  ExpectAsFastAsMatmul("int8", 12992, 32640, 8, "");
  // Rows are over 65,535 elements apart.
  ExpectAsFastAsMatmul("bfloat16", 256, 4096, 128256, "");
}

TEST(CubePrices, AnEpilogueKeepsPatchesEvenIfItsRowsAreUnalignedAnyway) {
  const std::string operands = "a int8 2782 3072; b int8 3072 7436; c float32 7436;";
  EXPECT_LE(CyclesOf(operands + "p = MatMul a b | to: 'float32'; s = Mul p c;"
                                "y = Cast s | to: 'float16'; -> y"),
            1.1 * CyclesOf(operands + "y = MatMul a b; -> y"));
}

TEST(CubePrices, ABatchOfTinyProductsIsNearTheTimeToMoveIt) {
  const double moved = CyclesOf("a float32 100000 3 3; b float32 100000 3 3; y = Add a b; -> y");
  EXPECT_LE(CyclesOf("a float32 100000 3 3; b float32 100000 3 3; y = MatMul a b; -> y"),
            3 * moved);
}

TEST(CubePrices, TheProductsOfModelsAreAsFastAsWithTheMatmulApi) {
  for (const auto& [k, n] : {std::pair(768, 3072), {3072, 768}, {4096, 6144}, {14336, 4096}}) {
    for (const int64_t m : {1, 47, 512, 4096}) {
      ExpectAsFastAsMatmul("float16", m, k, n, "");
      ExpectAsFastAsMatmul("bfloat16", m, k, n, "b");
      ExpectAsFastAsMatmul("int8", m, k, n, "b");
      ExpectAsFastAsMatmul("float32", m, k, n, "b");
    }
  }
}

}  // namespace
}  // namespace tilesmith::test
