// PackV2 and a caller's space.
#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "core/base/dtype.h"
#include "gmock/gmock.h"
#include "tests/core/replay/handmade.h"

namespace tilesmith::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;
using Fields = std::map<std::string, int64_t>;

int64_t Ceil(int64_t value, int64_t step) { return (value + step - 1) / step; }

struct PackCase {
  std::vector<int64_t> shape;
  int64_t axis = 0;
  std::string dtype = "float32";
  int64_t ub = 196'608;

  int64_t width() const { return BytesOf(Must(ParseDType(dtype, "dtype"))); }
};

// The vendor's host formulas, for the fields that its kernel reads.
Fields VendorFields(const PackCase& pack) {
  const int64_t rank = std::ssize(pack.shape);
  const int64_t width = pack.width();
  const int64_t last = rank == 0 ? 1 : pack.shape.back();
  int64_t rows = 1;
  int64_t run = 1;
  for (int64_t i = 0; i + 1 < rank; ++i) {
    rows *= pack.shape[i];
    if (i >= pack.axis) run *= pack.shape[i];
  }
  Fields f = {{"x2", last},
              {"y2", last},
              {"z2", pack.axis == rank - 1 ? 2 * last : last},
              {"d", pack.axis},
              {"dimNum", rank},
              {"partnumX", run},
              {"partnum", pack.axis == rank ? 1 : 2 * run}};
  const int64_t part = f["ubPartDataNum"] = pack.ub / 192 * 32 / width;
  const int64_t blocks = Ceil(rows * last * width, 32);
  const int64_t cores = rows * last <= part ? 1 : std::min<int64_t>(8, blocks);
  f["tailBlockNum"] = blocks % cores;
  f["sbig_core_num"] = 2 * rows % 8;
  int64_t tile = 1;
  while (8 * Ceil(tile * last * width, 32) * 32 <= pack.ub * 95 / 100 && tile < 2 * rows / 8 + 1)
    tile *= 2;
  tile = f["core_tile_s1"] = std::max<int64_t>(tile / 2, 1);
  for (const int64_t big : {0, 1}) {
    const std::string size = big == 1 ? "big" : "small";
    const int64_t length = f["s" + size + "_tile_length"] = 2 * rows / 8 + big;
    f["s" + size + "_tile_times"] = Ceil(length, tile);
    f["s" + size + "_tail_num"] = length % tile == 0 ? tile : length % tile;
    if (big == 1 && blocks % cores == 0) continue;
    const int64_t data = f[size + "CoreDataNum"] = (blocks / cores + big) * 32 / width;
    f[size + "CoreLoopNum"] = Ceil(data, part);
    f[size + "CoreTailDataNum"] = data - part * (Ceil(data, part) - 1);
  }
  for (int64_t core = 0; core < 8 && f["partnum"] > 0; ++core) {
    const int64_t row = core * (2 * rows / 8) + std::min(core, 2 * rows % 8);
    const int64_t xs = row / f["partnum"] * run + std::min(row % f["partnum"], run);
    f[absl::StrCat("startX", core)] = xs;
    f[absl::StrCat("startY", core)] = row - xs;
  }
  return f;
}

Handmade PackPlan(const PackCase& pack, Fields fields, int64_t key, int64_t cores = 8) {
  Handmade made(
      absl::Substitute("platform { soc: '910B2' ub_bytes: $0 } kernel { pack_v2 { axis: $1 "
                       "x { dtype: '$2' shape: [$3] } y { dtype: '$2' shape: [$3] } } }",
                       pack.ub, pack.axis, pack.dtype, absl::StrJoin(pack.shape, ",")));
  made.Name("pack", key);
  made.plan.set_block_dim(cores);
  const auto add = [&](const std::string& names, int bits, bool is_signed) {
    for (const absl::string_view name : absl::StrSplit(names, ' ')) {
      made.AddField(std::string(name), bits, is_signed, fields[std::string(name)]);
    }
  };
  add("smallCoreDataNum bigCoreDataNum ubPartDataNum smallCoreTailDataNum bigCoreTailDataNum "
      "smallCoreLoopNum bigCoreLoopNum tailBlockNum inputDataNum",
      64, false);
  add("totalLengthx totalLengthy totalLengthz x1 x2 y1 y2 z2 small_tile_times big_tile_times "
      "small_tail_num big_tail_num big_core_num small_core_num small_tile_length big_tile_length "
      "tileNum core_tile_x1 ssmall_tile_times sbig_tile_times ssmall_tail_num sbig_tail_num "
      "sbig_core_num ssmall_core_num ssmall_tile_length sbig_tile_length core_tile_s1 partnum "
      "partnumX",
      32, false);
  for (const char* table : {"startX", "endX", "rowsX", "startY", "endY", "rowsY"}) {
    for (int core = 0; core < 8; ++core) add(absl::StrCat(table, core), 32, true);
  }
  add("d dimNum padding", 32, true);
  made.Occupy(v1::SCOPE_UB,
              key == 0 ? 32 * fields["ubPartDataNum"]
                       : 4 * 32 * Ceil(fields["core_tile_s1"] * fields["x2"] * pack.width(), 32));
  return made;
}

Handmade VendorPlan(const PackCase& pack) {
  return PackPlan(pack, VendorFields(pack), pack.axis == std::ssize(pack.shape) ? 0 : 1);
}

TEST(PackV2Replay, AgreesWithEveryVerdictOnTheVendorsTilings) {
  constexpr replay::Effort kQuick = {.elements = 2'000'000};
  std::map<std::string, int> seen;
  for (const google::protobuf::Struct& line : ReadCases("pack_v2_reference.jsonl")) {
    SCOPED_TRACE(ToJson(line).substr(0, 300));
    const auto& reference = line.fields().at("reference").struct_value().fields();
    if (reference.at("status").string_value() != "ok") continue;
    PackCase pack = {{},
                     static_cast<int64_t>(line.fields().at("axis").number_value()),
                     line.fields().at("dtype").string_value(),
                     static_cast<int64_t>(line.fields().at("ub_bytes").number_value())};
    for (const auto& size : line.fields().at("shape").list_value().values()) {
      pack.shape.push_back(static_cast<int64_t>(size.number_value()));
    }
    const std::string& verdict = line.fields().at("verdict").string_value();
    ++seen[verdict];
    if (verdict != "right") {
      EXPECT_THAT(VendorPlan(pack).Verdict(kQuick), StartsWith("DATA_LOSS"));
      EXPECT_THAT(VendorPlan(pack).Verdict(kRangesOnly), StartsWith("DATA_LOSS"));
      continue;
    }
    Fields recorded;
    for (const auto& [name, value] : reference.at("fields").struct_value().fields()) {
      recorded[name] = static_cast<int64_t>(value.number_value());
      for (int i = 0; i < value.list_value().values_size(); ++i) {
        recorded[absl::StrCat(name, i)] =
            static_cast<int64_t>(value.list_value().values(i).number_value());
      }
    }
    // The formulas that rebuild the faulty tilings do give the recorded ones.
    for (const auto& [name, value] : VendorFields(pack)) EXPECT_EQ(value, recorded[name]) << name;
    EXPECT_THAT(PackPlan(pack, recorded, 1).Verdict(kQuick),
                HasSubstr("each reaches its place once"));
    EXPECT_THAT(PackPlan(pack, recorded, 1).Verdict(kRangesOnly), StartsWith("by ranges"));
  }
  EXPECT_EQ(seen["right"], 84);
  EXPECT_EQ(seen.size(), 8);
}

TEST(PackV2Replay, NamesEachOfTheVendorsFaults) {
  const std::vector<std::pair<PackCase, std::string>> cases = {
      {{{1}, 1}, "overflow UB: 262144 B of 196608"},
      {{{1}, 0}, "core 1: copying 1 elements from x[1] to z[2] goes out of bounds"},
      {{{1, 1}, 0}, "core 2: it is idle"},
      {{{0, 1}, 0}, "divides by partnum"},
      {{{2}, 2}, "there is no axis 2"},
      {{{1024, 1024, 5000}, 1}, "core 7: it reads x from 292552704"}};
  for (const auto& [pack, fault] : cases) EXPECT_THAT(VendorPlan(pack).Verdict(), HasSubstr(fault));

  // Key 0's further faults show only given enough UB.
  const auto roomy = [](PackCase pack, int64_t cores) {
    pack.ub = 196'352;
    const Fields fields = VendorFields(pack);
    pack.ub = 1 << 20;
    return PackPlan(pack, fields, 0, cores);
  };
  EXPECT_THAT(roomy({{8}, 1}, 1).Verdict(), StartsWith("ok"));
  EXPECT_THAT(roomy({{16}, 1, "float16"}, 1).Verdict(kRangesOnly),
              HasSubstr("alternates every 2 B"));
  EXPECT_THAT(roomy({{16}, 1, "float16"}, 1).Verdict(), HasSubstr("out of bounds"));
  EXPECT_THAT(roomy({{8}, 1}, 8).Verdict(), HasSubstr("core 1: copying"));
  EXPECT_THAT(roomy({{8177, 1}, 2}, 8).Verdict(kRangesOnly), HasSubstr("past the 8177 there are"));
  EXPECT_THAT(roomy({{8177, 8}, 2}, 8).Verdict(), HasSubstr("reads from the wrong place"));
}

TEST(PackV2Replay, TheClosedFormAgreesWithMovingTheData) {
  const Fields words = {{"ubPartDataNum", 16},      {"tailBlockNum", 1},
                        {"bigCoreDataNum", 48},     {"bigCoreLoopNum", 3},
                        {"bigCoreTailDataNum", 16}, {"smallCoreDataNum", 32},
                        {"smallCoreLoopNum", 2},    {"smallCoreTailDataNum", 16}};
  const Fields pairs = {{"x2", 5},
                        {"y2", 5},
                        {"z2", 10},
                        {"dimNum", 1},
                        {"core_tile_s1", 1},
                        {"ssmall_tile_length", 3},
                        {"ssmall_tile_times", 3},
                        {"ssmall_tail_num", 1},
                        {"startX1", 3},
                        {"startY1", 3}};
  const std::vector<std::tuple<PackCase, Fields, int64_t, int64_t>> rights = {
      {{{112}, 1}, words, 0, 3},
      {{{6, 5}, -2}, pairs, 1, 2},
      {{{3, 7, 5}, 1}, VendorFields({{3, 7, 5}, 1}), 1, 8}};
  int faults = 0;
  for (const auto& [pack, right, key, cores] : rights) {
    EXPECT_THAT(PackPlan(pack, right, key, cores).Verdict(), StartsWith("ok"));
    for (const auto& [name, value] : right) {
      for (const int64_t change : {-8, -1, 1, 8}) {
        Fields fields = right;
        fields[name] = std::max<int64_t>(value + change, 0);
        const Handmade made = PackPlan(pack, fields, key, cores);
        const bool passes = made.Verdict().starts_with("ok");
        EXPECT_EQ(made.Verdict(kRangesOnly).starts_with("by ranges"), passes) << name << change;
        faults += passes ? 0 : 1;
      }
    }
  }
  EXPECT_GT(faults, 120);
}

TEST(PackV2Replay, Checks2To50ElementsByRanges) {
  Fields fields = {{"ubPartDataNum", 4096},
                   {"smallCoreDataNum", int64_t{1} << 45},
                   {"smallCoreLoopNum", int64_t{1} << 33},
                   {"smallCoreTailDataNum", 4096}};
  const PackCase pack = {{1 << 20, 1 << 20, 1024}, 3};
  EXPECT_THAT(PackPlan(pack, fields, 0, 32).Verdict(), StartsWith("by ranges"));
  --fields["smallCoreLoopNum"];
  EXPECT_THAT(PackPlan(pack, fields, 0, 32).Verdict(), HasSubstr("never written"));
}

Handmade SpacePlan(int64_t rows, int64_t tiles, int64_t ub_bytes,
                   const std::string& first = "rows") {
  Handmade made(absl::Substitute(R"(
    platform { soc: '910B2' } dims { key: 'n' value: 100 }
    kernel { space {
      variables { name: 'rows' max: 'n' multiple_of: 4 }
      containers { scope: SCOPE_UB copies: 2 tensors { name: 'a' bytes: 'rows * 10' }
                   tensors { name: 'b' bytes: '1' } coexisting { tensors: ['a', 'b'] } }
      scratch { bytes: 'rows' } builtin_bytes: '32' constraints: 'rows != 8'
      block_dim: 'rows > 50 ? 2 : 1'
      fields { name: 'tile' type: 'uint32' value: '$0' }
      fields { name: 'tiles' type: 'int64' value: 'ceildiv(n, rows)' } } })",
                                 first));
  made.AddField("tile", 32, false, rows);
  made.AddField("tiles", 64, true, tiles);
  made.Occupy(v1::SCOPE_UB, ub_bytes);
  return made;
}

TEST(SpaceReplay, EvaluatesTheCallersExpressionsAgain) {
  // 20 rows take 200 B, padded to 224, beside a block for b.
  constexpr int64_t kUsed = 2 * (224 + 32) + 8192 + 32;
  EXPECT_THAT(SpacePlan(20, 5, kUsed).Verdict(),
              AllOf(StartsWith("ok"), testing::Not(HasSubstr("not checked"))));
  EXPECT_THAT(SpacePlan(20, 5, kUsed, "rows + 0 * n + 1 - 1").Verdict(),
              HasSubstr("as no field holds rows"));
  EXPECT_THAT(SpacePlan(104, 1, kUsed).Verdict(), HasSubstr("104 is out of its range"));
  EXPECT_THAT(SpacePlan(21, 5, kUsed).Verdict(), HasSubstr("21 is not a multiple"));
  EXPECT_THAT(SpacePlan(8, 13, kUsed).Verdict(), HasSubstr("rows != 8 does not hold"));
  EXPECT_THAT(SpacePlan(20, 4, kUsed).Verdict(), HasSubstr("field tiles is 4, but should be 5"));
  EXPECT_THAT(SpacePlan(20, 5, kUsed - 32).Verdict(), HasSubstr("takes 8736 B of UB"));
  EXPECT_THAT(SpacePlan(64, 2, 2 * (640 + 32) + 8192 + 32).Verdict(),
              HasSubstr("blockDim is 1, but should be 2"));
}

TEST(SpaceReplay, ABlockThatUsesTheCubeNeedsACubeCore) {
  for (const int64_t blocks : {24, 25}) {
    Handmade made(absl::Substitute(R"(platform { soc: '910B2' } kernel { space { block_dim: '$0'
        containers { scope: SCOPE_UB tensors { bytes: '32' } }
        containers { scope: SCOPE_L1 tensors { bytes: '32' } } } })",
                                   blocks));
    made.plan.set_block_dim(blocks);
    made.Occupy(v1::SCOPE_UB, 32);
    made.Occupy(v1::SCOPE_L1, 32);
    EXPECT_THAT(made.Verdict(), HasSubstr(blocks == 24 ? "ok: " : "beyond the 24 cores"));
  }
}

TEST(SpaceReplay, ReadsTheVariablesFromTheDefaultStruct) {
  for (const int64_t rows : {8, 12}) {
    Handmade made(
        "platform { soc: '910B2' } "
        "kernel { space { variables { name: 'rows' max: '16' power_of_two: true } } }");
    made.AddField("rows", 64, true, rows);
    EXPECT_THAT(made.Verdict(), StartsWith(rows == 8 ? "ok" : "DATA_LOSS: variable rows"));
  }
}

}  // namespace
}  // namespace tilesmith::test
