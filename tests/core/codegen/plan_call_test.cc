#include "core/plan_call/plan_call.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

#include "core/base/dtype.h"
#include "core/base/error.h"
#include "core/codegen/call_text.h"
#include "core/codegen/device_library.h"
#include "core/emulator/emulator.h"
#include "core/platform/catalogue.h"
#include "core/target/op_table.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

absl::StatusOr<v1::PlanCallResponse> PlanOnChip(const v1::PlanCallRequest& request) {
  static const auto* const catalogue = new Catalogue;
  return PlanCall(request, Must(catalogue->Resolve(request.platform())));
}

absl::StatusOr<v1::PlanCallResponse> PlanText(const std::string& text,
                                              const std::string& soc = "910B2") {
  return PlanOnChip(
      FromText<v1::PlanCallRequest>(absl::StrCat("platform { soc: '", soc, "' } ", text)));
}

std::string TileText(absl::string_view dtype, absl::string_view shape) {
  return absl::StrCat(" inputs { dtype: '", dtype, "' shape: [", shape, "] }");
}

std::string CodeOf(const v1::PlanCallResponse& response) {
  std::string code;
  for (const v1::PlannedCall& call : response.calls()) code += call.code() + "\n";
  return code;
}

TEST(PlanCall, GivesTheVendorsScratchAndBroadcasts) {
  int checked = 0;
  for (const char* file : {"reduce_scratch.jsonl", "broadcast.jsonl"}) {
    for (const auto& line : ReadCases(file)) {
      const std::string request = ToJson(line.fields().at("request"));
      SCOPED_TRACE(request);
      const auto response = Must(PlanOnChip(FromJson<v1::PlanCallRequest>(request)));
      for (const auto& entry : line.fields().at("expect").struct_value().fields()) {
        const std::string expected = ToJson(entry.second);
        if (entry.first == "scratch") {
          v1::PlanCallResponse scratch;
          *scratch.mutable_scratch() = response.scratch();
          EXPECT_EQ(ToJson(scratch),
                    ToJson(FromJson<v1::PlanCallResponse>("{\"scratch\":" + expected + "}")));
        } else if (entry.first == "broadcast") {
          ASSERT_EQ(response.calls_size(), 1);
          EXPECT_EQ(ToJson(response.calls(0).broadcast()),
                    ToJson(FromJson<v1::Broadcast>(expected)));
        } else if (entry.first == "minCalls") {
          EXPECT_GE(response.calls_size(), entry.second.number_value());
        } else {
          for (const auto& part : entry.second.list_value().values())
            EXPECT_THAT(response.calls(0).code(), HasSubstr(part.string_value()));
        }
      }
      ++checked;
    }
  }
  EXPECT_EQ(checked, 47 + 118);
}

TEST(PlanCall, ChainsCallsForFiveRunsAndKeepsNamesOutOfTheCode) {
  const auto response =
      Must(PlanText(R"(node { op: 'Expand' shape: [2, 3, 4, 5, 6] output: 'a); exit(1' }
    inputs { name: 'x' dtype: 'float32' shape: [1, 3, 1, 5, 1] })"));
  EXPECT_EQ(
      CodeOf(response),
      "Broadcast(scratch1.ReinterpretCast<float>(), x, 3, 1, 5, 1, 3, 4, 5, 8, scratch0, 1);\n"
      "Broadcast(dst, scratch1.ReinterpretCast<float>(), 1, 480, 0, 2, 480, 0, scratch0, 1);\n");
  EXPECT_EQ(response.scratch(1).bytes(), 3 * 4 * 5 * 8 * 4);
  EXPECT_EQ(CodeOf(Must(PlanText("node { op: 'Add' inputs: ['Add', 'src0'] output: 'scratch0' }" +
                                 TileText("float32", "8") + TileText("float32", "8")))),
            "Add(dst, src0, src1, 8);\n");
}

TEST(PlanCall, NeverUndersizesAReductionsScratch) {
  const auto scratch = [](const std::string& dtype, const std::string& shape,
                          const std::string& soc = "910B2") {
    return Must(PlanText("node { op: 'ReduceSum' axes: 1 }" + TileText(dtype, shape), soc))
        .scratch(0)
        .bytes();
  };
  EXPECT_EQ(scratch("float16", "3, 100"), 4 * 3 * 104 + 32);
  EXPECT_EQ(scratch("int64", "3, 100"), 8 * 3 * 104 + 32);
  // AutoFuse's int32 sum writes 256 B and a block a row, which its least buffer holds to 248 rows.
  EXPECT_EQ(scratch("int32", "248, 8"), 32 + 32 * 248);
  EXPECT_EQ(scratch("int32", "249, 8"), 256 + 32 * 249);
  EXPECT_EQ(scratch("float32", "249, 8"), 32 + 32 * 249);
  EXPECT_EQ(scratch("int32", "249, 8", "950PR_9599"), 32 + 32 * 249);
}

TEST(PlanCall, RefusesTilesThatCouldNeverBeOnChip) {
  const std::string large = TileText("float32", "256, 256");
  for (const std::string& request :
       {"node { op: 'Exp' }" + large, "node { op: 'ReduceMax' axes: 1 }" + large,
        "node { op: 'Transpose' }" + large,
        "node { op: 'Expand' shape: [256, 256] }" + TileText("float32", "1, 256"),
        "node { op: 'Add' }" + TileText("float32", "30000") + TileText("float32", "30000")}) {
    const v1::ErrorDetail detail = DetailOf(PlanText(request).status());
    EXPECT_EQ(detail.reason(), v1::REASON_DOES_NOT_FIT) << request;
    EXPECT_GT(detail.shortfall().needed_bytes(), detail.shortfall().available_bytes());
  }
  // It fits in place.
  EXPECT_TRUE(PlanText("node { op: 'Exp' }" + TileText("float32", "40000")).ok());
}

TEST(PlanCall, RefusesWhatItHasNoCallFor) {
  const std::string x = TileText("float32", "4, 8");
  const auto reason = [](const std::string& request) {
    return DetailOf(PlanText(request).status()).reason();
  };
  EXPECT_EQ(reason("node { op: 'Softplus' }" + x), v1::REASON_MALFORMED);
  EXPECT_EQ(reason("node { op: 'Exp' }" + TileText("bfloat16", "8")), v1::REASON_UNSUPPORTED);
  EXPECT_EQ(reason("node { op: 'Add' }" + x + TileText("float32", "8")), v1::REASON_UNSUPPORTED);
  EXPECT_EQ(reason("node { op: 'CumSum' reverse: true }" + x), v1::REASON_UNSUPPORTED);
  EXPECT_EQ(reason("node { op: 'Transpose' inputs: 'x' output: 'x' }" + x), v1::REASON_MALFORMED);
  EXPECT_EQ(reason("node { op: 'Max' inputs: ['a', 'b', 'c'] output: 'c' }" + x + x + x),
            v1::REASON_MALFORMED);
  EXPECT_TRUE(PlanText("node { op: 'Max' inputs: ['a', 'b', 'c'] output: 'b' }" + x + x + x).ok());
}

std::string ResultTypeName(const v1::PlanCallRequest& request, const OpInfo& info, DType dtype) {
  if (!request.node().to().empty())
    return DeviceTypeName(Must(ParseDType(request.node().to(), "to")));
  return DeviceTypeName(info.kind == OpKind::kPredicate ? DType::kBool : dtype);
}

// Requests for `info` on `dtype`: on tiles, and with a last input of one element.
std::vector<v1::PlanCallRequest> RequestsFor(const OpInfo& info, DType dtype,
                                             const std::string& soc) {
  v1::PlanCallRequest request;
  request.mutable_platform()->set_soc(soc);
  v1::Node& node = *request.mutable_node();
  node.set_op(std::string(info.name));
  if (info.op == Op::kConcat || info.op == Op::kCumSum) node.set_axis(1);
  if (info.op == Op::kBitShift) node.set_direction("RIGHT");
  if (info.op == Op::kMod) node.set_fmod(true);
  if (info.op == Op::kTopK) node.set_k(5);
  if (info.op == Op::kIota) {
    node.add_shape(100);
    node.set_to(std::string(NameOf(dtype)));
  }
  for (int i = 0; i < std::min(info.max_inputs, 3); ++i) {
    const bool indexes = i == 1 && (info.op == Op::kGather || info.op == Op::kGatherElements);
    const DType own = indexes                           ? DType::kInt64
                      : info.op == Op::kWhere && i == 0 ? DType::kBool
                                                        : dtype;
    *request.add_inputs() =
        FromText<v1::Tensor>(absl::StrCat("dtype: '", NameOf(own), "' shape: [3, 10]"));
  }
  std::vector<v1::PlanCallRequest> requests;
  if (info.op == Op::kCast) {
    for (const DType to : kAllDTypes)
      requests.emplace_back(request).mutable_node()->set_to(std::string(NameOf(to)));
    return requests;
  }
  requests = {request};
  if (request.inputs_size() > 1) {
    request.mutable_inputs()->rbegin()->clear_shape();
    requests.push_back(request);
  }
  return requests;
}

TEST(PlanCall, EveryLibraryCallCompiles) {
  for (const auto& [soc, arch] : {std::pair{"910B2", emulator::Arch::k2201},
                                  std::pair{"950PR_9599", emulator::Arch::k3510}}) {
    std::string functions;
    int count = 0;
    for (const OpInfo& info : GraphOps()) {
      const bool is_autofuses =
          info.op == Op::kExpand || absl::StartsWith(info.name, "Reduce") || info.op == Op::kArgMax;
      const bool has_no_call = info.op == Op::kConstant || info.op == Op::kReshape ||
                               info.op == Op::kSlice || info.op == Op::kScatterND ||
                               info.kind == OpKind::kProduct;
      if (is_autofuses || has_no_call) continue;
      const int before = count;
      for (const DType dtype : kAllDTypes) {
        for (const v1::PlanCallRequest& request : RequestsFor(info, dtype, soc)) {
          const auto response = PlanOnChip(request);
          if (!response.ok()) continue;
          EXPECT_EQ(response->definitions(), DeviceDefinitionsFor(CodeOf(*response)));
          absl::StrAppend(&functions, "void Call", count++, "(LocalTensor<",
                          ResultTypeName(request, info, dtype), "> dst, LocalTensor<int64_t> dst1");
          for (int i = 0; i < request.inputs_size(); ++i) {
            absl::StrAppend(&functions, ", LocalTensor<",
                            DeviceTypeName(Must(ParseDType(request.inputs(i).dtype(), "dtype"))),
                            "> src", i);
          }
          absl::StrAppend(&functions,
                          response->scratch().empty() ? "" : ", LocalTensor<uint8_t> scratch0",
                          ") {\n", CodeOf(*response), "}\n");
        }
      }
      EXPECT_GT(count, before) << info.name << " has no call on the " << soc;
    }
    const std::string source =
        "using namespace AscendC;\n" + DeviceDefinitionsFor(functions) + functions;
    EXPECT_EQ(emulator::Compile(source, "calls.asc", arch).status(), absl::OkStatus());
  }
}

// Runs the planned calls on int32 tiles of 64 elements, and returns the result's tile.
std::vector<int32_t> RunOnIntegers(const std::string& request,
                                   std::vector<std::vector<int32_t>> inputs, int result_elements) {
  const v1::PlanCallResponse response = Must(PlanText(request));
  std::string bytes;
  inputs.resize(4);
  for (std::vector<int32_t>& tile : inputs) {
    tile.resize(64);
    bytes.append(reinterpret_cast<const char*>(tile.data()), 256);
  }
  const std::string source =
      absl::StrCat("using namespace AscendC;\n", response.definitions(), R"(
      __global__ __vector__ void Kernel(GM_ADDR bytes) {
        TPipe pipe;
        TBuf<TPosition::VECIN> tiles, spare;
        pipe.InitBuffer(tiles, 1024);
        pipe.InitBuffer(spare, )",
                   response.scratch().empty() ? 32 : response.scratch(0).bytes(), R"();
        GlobalTensor<int32_t> memory;
        memory.SetGlobalBuffer((__gm__ int32_t*)bytes);
        const auto src0 = tiles.Get<int32_t>(), src1 = src0[64], src2 = src0[128], dst = src0[192];
        const auto scratch0 = spare.Get<uint8_t>();
        DataCopy(src0, memory, 256);
        PipeBarrier<PIPE_ALL>();
      )",
                   CodeOf(response), R"(
        PipeBarrier<PIPE_ALL>();
        DataCopyPad(memory, dst, DataCopyExtParams(1, )",
                   4 * result_elements, R"(, 0, 0, 0));
      }
      extern "C" int Launch(void* const* buffers, const void*) {
        Kernel<<<1, nullptr, nullptr>>>((GM_ADDR)buffers[0]);
        return 0;
      })");
  const auto module = Must(emulator::Compile(source, "call.asc", emulator::Arch::k2201));
  const auto outcome = Must(module.Run("Launch", {}, {{"tiles", emulator::Role::kInOut, bytes}}));
  std::vector<int32_t> result(result_elements);
  EXPECT_FALSE(outcome.fault) << outcome.fault->ToString();
  if (!outcome.fault)
    std::memcpy(result.data(), outcome.buffers[0].bytes.data(), 4 * result.size());
  return result;
}

TEST(PlanCall, CallsGiveTheOpsResultOnPaddedRows) {
  const std::string row = TileText("int32", "3");
  const std::string rows = TileText("int32", "2, 8");
  const std::vector<int32_t> x = {1, 2, 3, 4, 5, 6, 7, 8, 10, 20, 30, 40, 50, 60, 70, 80};
  EXPECT_THAT(RunOnIntegers("node { op: 'Min' }" + row + TileText("int32", "") + row,
                            {{1, 9, 9}, {5}, {7, 7, 2}}, 3),
              ElementsAre(1, 5, 2));
  EXPECT_THAT(RunOnIntegers("node { op: 'Concat' axis: 0 }" + row + row + row,
                            {{1, 2, 3}, {4, 5, 6}, {7, 8, 9}}, 9),
              ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9));
  EXPECT_THAT(RunOnIntegers("node { op: 'Transpose' }" + TileText("int32", "3, 1"),
                            {{1, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 3}}, 3),
              ElementsAre(1, 2, 3));
  EXPECT_THAT(RunOnIntegers("node { op: 'Gather' axis: 0 }" + rows + TileText("int32", "2"),
                            {x, {-1, 0}}, 10),
              ElementsAre(10, 20, 30, 40, 50, 60, 70, 80, 1, 2));
  EXPECT_THAT(
      RunOnIntegers("node { op: 'GatherElements' axis: 0 }" + rows + TileText("int32", "1, 3"),
                    {x, {1, 0, 1}}, 3),
      ElementsAre(10, 2, 30));
  EXPECT_THAT(RunOnIntegers("node { op: 'CumSum' axis: 0 }" + rows, {x}, 10),
              ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 11, 22));
  EXPECT_THAT(RunOnIntegers("node { op: 'CumSum' axis: 1 exclusive: true }" + rows, {x}, 10),
              ElementsAre(0, 1, 3, 6, 10, 15, 21, 28, 0, 10));
}

}  // namespace
}  // namespace tilesmith::test
