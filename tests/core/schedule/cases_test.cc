#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/schedule/plans.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

using testing::HasSubstr;

std::string Part(const google::protobuf::Struct& line, const std::string& name) {
  return ToJson(line.fields().at(name));
}

TEST(Cases, GraphsPlanAndReplay) {
  int checked = 0;
  for (const char* file : {"transpose.jsonl", "field_reports.jsonl"}) {
    for (const auto& line : ReadCases(file)) {
      if (line.fields().at("rpc").string_value() != "Tile") continue;
      const auto request = FromJson<v1::TileRequest>(Part(line, "request"));
      if (!request.kernel().has_graph()) continue;
      SCOPED_TRACE(ToJson(line));
      const v1::Plan plan = PlanAndReplay(request);
      for (const auto& entry : line.fields().at("expect").struct_value().fields()) {
        if (entry.first == "variantContains") {
          EXPECT_THAT(plan.variant(), HasSubstr(entry.second.string_value()));
        } else if (entry.first == "blockDim") {
          EXPECT_EQ(plan.block_dim(), entry.second.number_value());
        } else {
          EXPECT_GE(plan.block_dim(), entry.second.number_value());
        }
      }
      ++checked;
    }
  }
  EXPECT_EQ(checked, 28 + 11);
}

TEST(Workloads, PlanAndReplayAtEverySize) {
  const std::vector<v1::TileRequest> workloads = GraphWorkloads();
  ASSERT_EQ(workloads.size(), 20);
  for (v1::TileRequest request : workloads) {
    int64_t& dim = request.mutable_dims()->begin()->second;
    for (const int64_t size : std::vector<int64_t>{dim, 0, 1, 3, 47, 49, 257}) {
      dim = size;
      const v1::Plan plan = PlanAndReplay(request);
      EXPECT_TRUE(plan.optimal());
      EXPECT_LE(plan.cost().lower_bound_cycles(), plan.cost().cycles());
    }
    request.mutable_platform()->set_soc("Ascend950PR_9589");
    EXPECT_GT(PlanAndReplay(request).block_dim(), 0);
  }
}

TEST(Headers, CompileAndReadThePlansBytes) {
  const std::vector<v1::TileRequest> requests = {
      GraphRequest("x float32 cores item; y = ReduceSum x | axes: 0; -> y",
                   "dims { key: 'cores' value: 5000000000 } dims { key: 'item' value: 3 }"),
      FromText<v1::TileRequest>(
          R"(platform { soc: '910B2' } kernel { space { variables { name: 'std' max: '9' }
          fields { name: 'std' type: 'int8' value: '-std' } fields { name: 'wide' type: 'uint64' value: 'std * 1000000000000' } } })"),
      FromText<v1::TileRequest>(R"(platform { soc: '910B2' } kernel { pack_v2 { axis: 1
          x { dtype: 'half' shape: [70, 9] } y { dtype: 'half' shape: [70, 9] } } })"),
      FromJson<v1::TileRequest>(
          ReadFile(SourcePath("examples/workloads/bert_ffn_bias_matmul.json")))};

  std::string source = "#include <array>\n#include <bit>\n";
  for (size_t i = 0; i < requests.size(); ++i) {
    const v1::Plan plan = Must(SharedEngine().Tile(requests[i])).plan();
    std::string name;
    for (const v1::Variant& variant : VariantsOf(requests[i])) {
      source += variant.header();
      const size_t start = variant.header().find("struct ") + 7;
      if (variant.fingerprint() == plan.fingerprint())
        name = variant.header().substr(start, variant.header().find(' ', start) - start);
    }
    const std::vector<unsigned char> bytes(plan.tiling_data().begin(), plan.tiling_data().end());
    absl::StrAppend(
        &source, "constexpr auto plan", i, " = std::bit_cast<", name,
        ">(std::array<unsigned char, ", bytes.size(), ">{",
        absl::StrJoin(bytes, ",", [](std::string* out, int byte) { absl::StrAppend(out, byte); }),
        "});\n");
    ASSERT_FALSE(plan.fields().empty());
    for (const auto& field : plan.fields())
      absl::StrAppend(&source, "static_assert(plan", i, ".", field.first, " == ", field.second,
                      ");\n");
  }
  const std::string path =
      testing::TempDir() + "tilesmith_headers_" + std::to_string(getpid()) + ".cc";
  std::ofstream(path) << source;
  EXPECT_EQ(std::system(absl::StrCat("'" TILESMITH_CXX "' -std=c++20 -Wall -Werror -fsyntax-only '",
                                     path, "'")
                            .c_str()),
            0);
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace tilesmith::test
