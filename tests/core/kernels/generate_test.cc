#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/run/runner.h"
#include "core/base/error.h"
#include "core/codegen/wrap_lines.h"
#include "core/platform/chip.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/kernels/emulate.h"
#include "tests/core/schedule/plans.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

TEST(Generate, KeepsTheCallersNamesAsText) {
  v1::TileRequest request = GraphRequest(
      "a float32 min half; b float32 half; unused int8 core; y = Add a b; -> y y",
      "dims { key: 'min' value: 5 } dims { key: 'half' value: 9 } dims { key: 'core' value: 2 }");
  v1::Graph& graph = *request.mutable_kernel()->mutable_graph();
  const std::vector<std::string> names = {"x\n#error from a name \\", "X */ <<<error>>> \"",
                                          "9 для"};
  graph.mutable_inputs(0)->set_name(names[0]);
  graph.mutable_inputs(1)->set_name(names[1]);
  graph.mutable_nodes(0)->set_inputs(0, names[0]);
  graph.mutable_nodes(0)->set_inputs(1, names[1]);
  graph.mutable_nodes(0)->set_output(names[2]);
  graph.set_outputs(0, names[2]);
  graph.set_outputs(1, names[2]);
  EXPECT_GT(EmulateEveryVariant({request}, {""}).plans, 0);
  EXPECT_THAT(Must(KernelText(request, "k")), HasSubstr(R"("x\n#error from a name \\")"));
}

TEST(Generate, PastesOnlyWhatItUsesAndIncludesOnlyThePublicHeader) {
  const std::string text = Must(KernelText(GraphRequest("x float32 n; y = Exp x; -> y"), "k"));
  EXPECT_THAT(text, HasSubstr("Exp(y_t1, x_t0, "));
  EXPECT_THAT(text, Not(HasSubstr("Gather")));
  EXPECT_THAT(text, Not(HasSubstr("PipeBarrier")));
  std::vector<std::string> includes;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (absl::StartsWith(line, "#include")) includes.emplace_back(line);
  }
  EXPECT_THAT(includes, testing::ElementsAre("#include <cstdint>", "#include <cstring>",
                                             "#include \"kernel_operator.h\""));
}

TEST(Generate, GivesOnlyKernelsWithABarrierTheMixedType) {
  const std::string text =
      Must(KernelText(GraphRequest("x float32 n; y = ReduceSum x; -> y"), "k"));
  EXPECT_THAT(text, HasSubstr("__global__ __vector__ void k_key1("));
  EXPECT_THAT(text, HasSubstr("__schedmode__(1) __global__ __mix__(0, 1) void k_key2("));
  EXPECT_THAT(text, Not(HasSubstr("PIPE_ALL")));
}

TEST(Generate, SetsOnlyTheModesThatItsDTypesNeed) {
  const auto text = [](const char* dtype, const char* soc) {
    return Must(KernelText(GraphRequest(absl::StrCat("x ", dtype, " n; y = Add x x; -> y"),
                                        absl::StrCat("platform { soc: '", soc, "' }")),
                           "k"));
  };
  for (const char* soc : {"910B2", "950PR_9599"}) {
    EXPECT_THAT(text("bfloat16", soc), HasSubstr("IeeeHalves ieee_halves;\n  TPipe"));
    EXPECT_THAT(text("float32", soc), Not(ContainsRegex("SetCtrlSpr|SetSaturationFlag")));
  }
  EXPECT_THAT(text("int8", "910B2"), HasSubstr("SaturatingCasts saturating_casts;"));
  EXPECT_THAT(text("int8", "950PR_9599"), Not(HasSubstr("SetSaturationFlag")));
}

TEST(Generate, DoesNotCompileForAnotherArchitecture) {
  const run::KernelSource source = {
      "k", Must(KernelText(GraphRequest("x float32 n; y = Exp x; -> y"), "k")), 2};
  EXPECT_THAT(run::Runner::Compile({source}, {.arch = kArch950}).status().ToString(),
              HasSubstr("This kernel is for dav-2201"));
}

TEST(Generate, WritesTextForPeople) {
  const std::string text = Must(KernelText(
      GraphRequest("x float16 rows cols; w float16 cols; s = Mul x w; m = ReduceMax s | axes: 1 "
                   "keep_dims: true; d = Sub s m; y = Exp d; -> y"),
      "k"));
  for (const absl::string_view line : absl::StrSplit(text, '\n'))
    EXPECT_LE(line.size(), 100) << line;
  EXPECT_THAT(text, HasSubstr("in0_bytes = tile_rows * align(cols_dim, 16) * 2;"));
  EXPECT_THAT(text, Not(ContainsRegex("term_[0-9a-f]{8}|, max\\(min")));
  EXPECT_THAT(text, HasSubstr(R"(// This computes "s", "m", "d" and "y", and stores "y".)"));
  EXPECT_THAT(text, HasSubstr("// Stage 3 of 3 computes"));
  EXPECT_THAT(text, HasSubstr("// The MTE2_V events of in1 also guard in0"));
  EXPECT_THAT(text, HasSubstr("library owns the first 16777216 B of the workspace"));
}

TEST(WrapLines, BreaksInFewBracketsAndKeepsCommentsComments) {
  const std::string name(70, 'a');
  EXPECT_EQ(WrapLines(absl::StrCat("  Call(", name, ", {size0, pitch, 1, 2, 3}, last);\n")),
            absl::StrCat("  Call(", name, ",\n      {size0, pitch, 1, 2, 3}, last);\n"));
  EXPECT_EQ(WrapLines(absl::StrCat("  // ", name, " b\\ ", name, "\n")),
            absl::StrCat("  // ", name, "\n  // b\\ ", name, "\n"));
  for (const std::string& whole : {name + name, absl::StrCat("#error ", name, ", ", name)})
    EXPECT_EQ(WrapLines(whole), whole);
}

TEST(Generate, RefusesWhatItCannotWrite) {
  const std::string graph = "x float32 64; y = Exp x; -> y";
  for (const char* name : {"two words", "9lives", "class", "a;b"})
    EXPECT_EQ(DetailOf(KernelText(GraphRequest(graph), name).status()).field(), "name") << name;
  for (const char* soc : {"310P3", "310B1", "910A"}) {
    const v1::TileRequest request =
        GraphRequest(graph, absl::StrCat("platform { soc: '", soc, "' }"));
    EXPECT_EQ(KernelText(request, "k").status().code(), absl::StatusCode::kUnimplemented) << soc;
  }
}

}  // namespace
}  // namespace tilesmith::test
