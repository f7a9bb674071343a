#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "core/base/dtype.h"
#include "core/replay/run.h"
#include "gmock/gmock.h"
#include "tests/core/replay/handmade.h"

namespace tilesmith::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;
using Fields = std::map<std::string, int64_t>;

constexpr int64_t kNormKey = 0;
constexpr int64_t kMdlKey = 1;

// [100, 200] by [200, 70], with bias, on 2 x 2 cores.
Handmade MatmulPlan(const Fields& changes, int64_t key = kMdlKey) {
  Handmade made(
      "platform { soc: '910B2' } kernel { matmul { bias: true output_dtype: 'float32' "
      "a { dtype: 'float16' shape: [100, 200] } b { dtype: 'float16' shape: [200, 70] } } }");
  made.Name("matmul", key);
  Fields fields = changes;
  fields.insert({{"usedCoreNum", 4},
                 {"M", 100},
                 {"N", 70},
                 {"Ka", 200},
                 {"Kb", 200},
                 {"singleCoreM", 64},
                 {"singleCoreN", 48},
                 {"singleCoreK", 200},
                 {"baseM", 32},
                 {"baseN", 32},
                 {"baseK", 32},
                 {"depthA1", 8},
                 {"depthB1", 2},
                 {"stepM", 1},
                 {"stepN", 1},
                 {"isBias", 1},
                 {"stepKa", 4},
                 {"stepKb", 2},
                 {"dbL0A", 2},
                 {"dbL0B", 2},
                 {"dbL0C", 1},
                 {"shareL1Size", 500'000},
                 {"shareL0CSize", 100'000}});
  std::vector<std::string> names = absl::StrSplit(
      "usedCoreNum M N Ka Kb singleCoreM singleCoreN singleCoreK baseM baseN baseK depthA1 depthB1 "
      "stepM stepN isBias transLength iterateOrder shareMode shareL1Size shareL0CSize shareUbSize "
      "batchM batchN singleBatchM singleBatchN stepKa stepKb depthAL1CacheUB depthBL1CacheUB dbL0A "
      "dbL0B dbL0C",
      ' ');
  while (names.size() < 50) names.push_back(absl::StrCat("unused", names.size()));
  for (const std::string& each : names) made.AddField(each, 32, true, fields[each]);
  made.plan.set_block_dim(fields["usedCoreNum"]);
  for (const v1::Scope scope : {v1::SCOPE_L1, v1::SCOPE_L0A, v1::SCOPE_L0B, v1::SCOPE_L0C}) {
    made.Occupy(scope, 1 << 20);
  }
  made.Occupy(v1::SCOPE_BT, 128);
  return made;
}

TEST(MatmulReplay, ChecksEveryRuleOfTheStruct) {
  EXPECT_THAT(MatmulPlan({}).Verdict(), AllOf(StartsWith("ok"), HasSubstr("7000 results")));
  EXPECT_THAT(MatmulPlan({{"iterateOrder", 1}}).Verdict(), StartsWith("ok"));
  EXPECT_THAT(MatmulPlan({}).Verdict(kRangesOnly), StartsWith("by ranges"));
  EXPECT_THAT(MatmulPlan({{"singleCoreM", 112}, {"usedCoreNum", 2}}).Verdict(), StartsWith("ok"));
  const Fields two_steps = {{"stepM", 2}};
  EXPECT_THAT(MatmulPlan(two_steps, kNormKey).Verdict(), StartsWith("ok"));
  EXPECT_THAT(MatmulPlan({}, 2).Verdict(), HasSubstr("neither Norm's nor MDL's"));
  const std::vector<std::pair<Fields, std::string>> cases = {
      {{{"Kb", 208}}, "not the request's"},
      {{{"isBias", 0}}, "not the request's"},
      {{{"usedCoreNum", 3}}, "the split needs 4 cores"},
      {{{"usedCoreNum", 0}}, "blockDim is 0"},
      {{{"usedCoreNum", 35}, {"singleCoreM", 16}, {"singleCoreN", 16}}, "beyond the 24 cores"},
      {{{"singleCoreM", 113}}, "passes the whole"},
      {{{"shareL1Size", 0}}, "less than the blocks take"},
      {{{"dbL0C", 2}, {"shareL0CSize", 32 * 32 * 4}}, "less than the blocks take"},
      {{{"singleCoreK", 100}}, "singleCoreK is not K"},
      {{{"baseM", 24}}, "multiples of 16"},
      {{{"baseK", 8}}, "baseK must be a multiple of 16"},
      {{{"stepKa", 0}}, "stepKa cannot be 0"},
      {{{"dbL0C", 3}}, "dbL0C cannot be 3"},
      {{{"depthA1", 12}}, "once or twice"},
      {two_steps, "MDL needs stepM or stepN of 1"},
      {{{"stepKb", 3}, {"depthB1", 3}}, "2 and 3, to divide the other"},
      {{{"baseM", 528}}, "overflow L0A: 67584 B"},
      {{{"baseN", 528}}, "overflow L0B"},
      {{{"baseM", 256}, {"baseN", 144}}, "overflow L0C"},
      {{{"baseN", 272}}, "overflow BT"},
      {{{"stepKa", 127}, {"depthA1", 254}}, "overflow L1: 524416 B of 524032"},
      {{{"baseN", 48}}, "192 B of BT, but the occupancy says 128"}};
  for (const auto& [changes, fault] : cases) {
    EXPECT_THAT(MatmulPlan(changes).Verdict(), AllOf(StartsWith("DATA_LOSS"), HasSubstr(fault)));
  }
}

TEST(MatmulReplay, RunsOnTheCallersDataInEitherLayout) {
  for (const bool transposed : {false, true}) {
    Handmade made = MatmulPlan({{"usedCoreNum", 1},
                                {"M", 2},
                                {"N", 2},
                                {"Ka", 3},
                                {"Kb", 3},
                                {"singleCoreM", 2},
                                {"singleCoreN", 2},
                                {"singleCoreK", 3}});
    const std::vector<int64_t> wide = {2, 3};
    const std::vector<int64_t> tall = {3, 2};
    const std::vector<replay::HostTensor> inputs = {
        {DType::kInt8, transposed ? tall : wide, transposed ? "\1\4\2\5\3\6" : "\1\2\3\4\5\6"},
        {DType::kInt8, transposed ? wide : tall, transposed ? "\1\3\5\2\4\6" : "\1\2\3\4\5\6"},
        {DType::kInt32, {2}, {1, 0, 0, 0, 2, 0, 0, 0}}};
    *made.request.mutable_kernel()->mutable_matmul() = FromText<v1::Matmul>(absl::Substitute(
        "a { dtype: 'int8' shape: [$0] } b { dtype: 'int8' shape: [$1] } bias: true "
        "transpose_a: $2 transpose_b: $2",
        absl::StrJoin(inputs[0].shape, ","), absl::StrJoin(inputs[1].shape, ","), transposed));
    // [1 2 3; 4 5 6] by [1 2; 3 4; 5 6] is [22 28; 49 64].
    EXPECT_EQ(Must(replay::Run(made.request, made.chip, made.variant, made.plan, inputs))[0].bytes,
              std::string({23, 0, 0, 0, 30, 0, 0, 0, 50, 0, 0, 0, 66, 0, 0, 0}));
  }
}

// One core, with each depth `copies` times its steps.
Handmade OneCorePlan(const std::string& dtype, Fields fields, int64_t copies = 1,
                     bool transpose_a = false, bool transpose_b = false, int64_t key = kMdlKey) {
  const int64_t m = fields.at("M");
  const int64_t n = fields.at("N");
  const int64_t k = fields.at("Ka");
  fields.insert({{"stepM", 1}, {"stepN", 1}, {"baseM", 16}, {"baseN", 16}});
  fields.insert({{"usedCoreNum", 1},
                 {"singleCoreM", m},
                 {"singleCoreN", n},
                 {"singleCoreK", k},
                 {"Kb", k},
                 {"isBias", 0},
                 {"depthA1", copies * fields.at("stepM") * fields.at("stepKa")},
                 {"depthB1", copies * fields.at("stepN") * fields.at("stepKb")}});
  Handmade made = MatmulPlan(fields, key);
  *made.request.mutable_kernel()->mutable_matmul() = FromText<v1::Matmul>(
      absl::Substitute("a { dtype: '$0' shape: [$1, $2] } b { dtype: '$0' shape: [$3, $4] } "
                       "transpose_a: $5 transpose_b: $6",
                       dtype, transpose_a ? k : m, transpose_a ? m : k, transpose_b ? n : k,
                       transpose_b ? k : n, transpose_a, transpose_b));
  return made;
}

// Each of these meets every rule in the manual.
TEST(MatmulReplay, CatchesWhatOnlyTheKernelsLoopsShow) {
  const Fields steps = {{"M", 192},    {"N", 128},     {"Ka", 1408},
                        {"baseK", 64}, {"stepKa", 16}, {"stepKb", 12}};
  for (const int64_t copies : {1, 2}) {
    const Handmade made = OneCorePlan("float32", steps, copies);
    EXPECT_THAT(made.Verdict(),
                HasSubstr("at K = 768 MDL reads an L1 buffer of A that is not loaded"));
    EXPECT_EQ(made.Verdict(kRangesOnly), made.Verdict());
    EXPECT_THAT(OneCorePlan("float32", steps, copies, false, false, kNormKey).Verdict(),
                StartsWith("ok"));
  }

  // The kernel multiplies 80 of K and then advances by 96.
  Fields skipping = {{"M", 224},    {"N", 112},    {"Ka", 256},
                     {"baseK", 80}, {"stepKa", 4}, {"stepKb", 4}};
  EXPECT_THAT(OneCorePlan("int8", skipping).Verdict(), HasSubstr("but the product is"));
  EXPECT_THAT(OneCorePlan("int8", skipping).Verdict(kRangesOnly),
              HasSubstr("is due K = 80, but takes A from [0, 96]"));
  // It also pads each block to 96: 16 + 32 rows of them, 114 times over.
  skipping["stepKa"] = skipping["stepKb"] = 114;
  EXPECT_THAT(OneCorePlan("int8", skipping).Verdict(), HasSubstr("overflow L1: 525312 B"));

  const Fields groups = {{"M", 96},     {"N", 96},     {"Ka", 64},    {"baseK", 64}, {"stepKa", 1},
                         {"stepKb", 1}, {"baseM", 48}, {"baseN", 48}, {"stepM", 2},  {"stepN", 2}};
  EXPECT_THAT(OneCorePlan("int8", groups).Verdict(), StartsWith("ok"));
  EXPECT_THAT(OneCorePlan("int8", groups, 1, true, false).Verdict(), HasSubstr("L1 holds of A"));
  EXPECT_THAT(OneCorePlan("int8", groups, 1, false, true).Verdict(), HasSubstr("L1 holds of B"));
}

TEST(MatmulReplay, MdlIsRightJustWhenTheLargerStepIsAMultipleOrCoversK) {
  std::mt19937_64 random(1);
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  std::map<bool, int> seen;
  for (int i = 0; i < 600; ++i) {
    const int64_t k = up_to(300);
    const int64_t k_blocks = (k + 15) / 16;
    const int64_t step_a = up_to(9);
    const int64_t step_b = up_to(9);
    const int64_t loads_a = (k_blocks + step_a - 1) / step_a;
    const int64_t loads_b = (k_blocks + step_b - 1) / step_b;
    if (loads_a % loads_b != 0 && loads_b % loads_a != 0) continue;
    const Fields fields = {{"M", up_to(70)},
                           {"N", up_to(70)},
                           {"Ka", k},
                           {"baseK", 16},
                           {"stepKa", step_a},
                           {"stepKb", step_b},
                           {"stepM", loads_a == 1 ? up_to(3) : 1},
                           {"stepN", loads_b == 1 ? up_to(3) : 1},
                           {"iterateOrder", up_to(2) - 1}};
    const int64_t copies = up_to(2);
    const bool right = step_a % step_b == 0 || step_b % step_a == 0 || loads_a == 1 || loads_b == 1;
    ++seen[right];
    const Handmade made = OneCorePlan("float16", fields, copies);
    SCOPED_TRACE(made.plan.ShortDebugString());
    EXPECT_THAT(made.Verdict(), StartsWith(right ? "ok" : "DATA_LOSS"));
    EXPECT_THAT(made.Verdict(kRangesOnly), StartsWith(right ? "by ranges" : "DATA_LOSS"));
    EXPECT_THAT(OneCorePlan("float16", fields, copies, false, false, kNormKey).Verdict(),
                StartsWith("ok"));
  }
  EXPECT_GT(seen[false], 30);
  EXPECT_GT(seen[true], 200);
}

}  // namespace
}  // namespace tilesmith::test
