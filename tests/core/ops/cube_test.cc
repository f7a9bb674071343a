// The cube's cost model against published timings. With --gtest_output=xml, each row's ratio of
// predicted to measured time is among the test's properties.
#include "core/cost/cube.h"

#include <functional>

#include "absl/strings/str_format.h"
#include "core/cost/machine.h"
#include "tests/core/ops/requests.h"

namespace tilesmith::test {
namespace {

using Json = google::protobuf::Struct;

struct Timing {
  double predicted_us;
  double measured_us;
};

const Json& Part(const Json& json, const char* key) { return json.fields().at(key).struct_value(); }
const std::string& Text(const Json& json, const char* key) {
  return json.fields().at(key).string_value();
}

// A number, or one item of a list of them.
int64_t Whole(const Json& json, const char* key, int item = 0) {
  const google::protobuf::Value& value = json.fields().at(key);
  return static_cast<int64_t>(
      (value.has_list_value() ? value.list_value().values(item) : value).number_value());
}

void ExpectFit(const std::string& name, const std::vector<Timing>& timings) {
  std::string ratios;
  ASSERT_FALSE(timings.empty()) << name;
  for (const Timing& timing : timings) {
    absl::StrAppendFormat(&ratios, "%.2f ", timing.predicted_us / timing.measured_us);
    EXPECT_NEAR(timing.predicted_us / timing.measured_us, 1, 0.3)
        << name << " " << timing.measured_us;
    for (const Timing& other : timings) {
      if (timing.measured_us <= 1.1 * other.measured_us) continue;
      EXPECT_GT(timing.predicted_us, other.predicted_us) << name << " " << timing.measured_us;
    }
  }
  testing::Test::RecordProperty(name, ratios);
}

void ExpectGroupFits(const std::string& group, const std::function<double(const Json&)>& predict) {
  const auto measured = FromJson<Json>(ReadFile(SourcePath("tests/data/measured.json")));
  std::vector<Timing> timings;
  for (const auto& value : measured.fields().at("rows").list_value().values()) {
    const Json& row = value.struct_value();
    // The model has no notion of a kernel that makes two passes to stay within L2.
    const Json& tiling = Part(row, "tiling");
    if (Text(row, "group") != group ||
        (tiling.fields().count("l2_m_passes") > 0 && Whole(tiling, "l2_m_passes") > 1))
      continue;
    timings.push_back({predict(row), row.fields().at("measured_us").number_value()});
  }
  ExpectFit(group, timings);
}

// The vendor fills L1 to the last byte.
v1::TileRequest WithAllOfL1(const Product& product, const Members& pins, bool mdl) {
  auto request = With(MatmulRequest(product, pins), "platform { l1_bytes: 524288 }");
  request.mutable_options()->set_tiling_key(mdl ? 1 : 0);
  return request;
}

// Pins what the row publishes, and leaves the rest to the search.
v1::TileRequest RequestFor(const Json& row, const std::string& soc, bool transpose_b,
                           Members pins = {}) {
  const Json& tiling = Part(row, "tiling");
  const Json& shape = Part(row, "shape");
  pins.insert({{"baseM", Whole(tiling, "base_mnk", 0)},
               {"baseN", Whole(tiling, "base_mnk", 1)},
               {"baseK", Whole(tiling, "base_mnk", 2)}});
  if (tiling.fields().count("single_core_mn") > 0) {
    pins["singleCoreM"] = Whole(tiling, "single_core_mn", 0);
    pins["singleCoreN"] = Whole(tiling, "single_core_mn", 1);
  }
  for (const char* member : {"depthA1", "depthB1", "stepKa", "stepKb"}) {
    if (tiling.fields().count(member) > 0) pins[member] = Whole(tiling, member);
  }
  const bool mdl = tiling.fields().count("template") == 0 || Text(tiling, "template") == "MDL";
  return WithAllOfL1({Whole(shape, "M"), Whole(shape, "N"), Whole(shape, "K"), "float16", false,
                      transpose_b, false, soc},
                     pins, mdl);
}

double Microseconds(const v1::TileRequest& request) {
  return Must(SharedEngine().Tile(request)).plan().cost().microseconds();
}

TEST(CubeCostTest, FitsTheLargeProducts) {
  for (const char* group :
       {"matmul8k_a2", "matmul8k_950", "matmul8k_basic_a2", "matmul8k_basic_950"}) {
    ExpectGroupFits(group, [](const Json& row) {
      return Microseconds(RequestFor(row, Text(row, "soc"), true));
    });
  }
}

// These rows name no chip and no layout. Each takes a bin with its number of cores.
TEST(CubeCostTest, FitsTheTwoTemplatesOnASkinnyProduct) {
  ExpectGroupFits("matmul_mdl",
                  [](const Json& row) { return Microseconds(RequestFor(row, "910B2", true)); });
}

TEST(CubeCostTest, FitsTheLoadTimeOfThreeBaseBlocks) {
  ExpectGroupFits("matmul_base_mte2", [](const Json& row) {
    const auto request =
        With(RequestFor(row, "910B3", false), "kernel { matmul { output_dtype: 'float32' } }");
    const v1::Cost cost = Must(SharedEngine().Tile(request)).plan().cost();
    const auto load = std::ranges::find(cost.pipes(), "load", &v1::PipeTime::name);
    return static_cast<double>(load->cycles()) / 1800;
  });
}

// CATLASS distributes 24 blocks over 20 cores, so the busiest takes two.
TEST(CubeCostTest, FitsTheCostOfRowsThatStraddleLines) {
  ExpectGroupFits("catlass_2_rowmajor", [](const Json& row) {
    const Json& tiling = Part(row, "tiling");
    const int64_t width = Whole(tiling, "base_mnk", 1);
    const int64_t step = Whole(tiling, "l1_tile_mnk", 2) / Whole(tiling, "base_mnk", 2);
    const Members pins = {{"singleCoreM", 20},
                          {"singleCoreN", width == 256 ? 512 : width},
                          {"stepKa", step},
                          {"stepKb", step}};
    return Microseconds(RequestFor(row, "910B3", false, pins));
  });
}

TEST(CubeCostTest, FitsCopiesIntoL1) {
  for (const char* group : {"gm2l1_a2", "gm2l1_950"}) {
    ExpectGroupFits(group, [](const Json& row) {
      const Chip chip = ChipOf(MatmulRequest({.soc = Text(row, "soc")}));
      const Json& tiling = Part(row, "tiling");
      const int64_t pitch = 2 * Whole(row, "shape", 1);
      const int64_t bytes = Whole(row, "shape", 0) * pitch;
      const int64_t share = bytes / Whole(tiling, "cores");
      const int64_t row_bytes = 2 * Whole(tiling, "tile", 1);
      const Expr load = LoadCycles({.bytes = share,
                                    .missed_bytes = share,
                                    .calls = share / row_bytes / Whole(tiling, "tile", 0),
                                    .row_bytes = row_bytes,
                                    .pitch_bytes = pitch},
                                   chip);
      const int64_t cycles = std::max(*load.constant(), bytes / MachineOf(chip).gm_bytes_per_cycle);
      return static_cast<double>(cycles) / static_cast<double>(chip.clock_mhz);
    });
  }
}

// From mirror-cann/asc-devkit@12402351, the README of
// examples/01_simd_cpp_api/05_best_practices/01_matrix_compute/matmul_high_performance: cases 1, 2.
TEST(CubeCostTest, FitsOtherSplitsOfTheLargeProduct) {
  const auto split = [](int64_t m, int64_t n) {
    return Microseconds(WithAllOfL1({8192, 8192, 8192, "float16", false, true, false, "910B1"},
                                    {{"singleCoreM", m},
                                     {"singleCoreN", n},
                                     {"baseM", 128},
                                     {"baseN", 256},
                                     {"baseK", 64},
                                     {"depthA1", 1},
                                     {"depthB1", 1}},
                                    false));
  };
  ExpectFit("other_splits", {{split(8192, 8192), 249'467.08}, {split(4096, 683), 12'541.22}});
}

// From hicann/catlass@0843e90a, docs/zh/1_Practice/11_matmul_optimization.md: cases 1 and 3.
TEST(CubeCostTest, FitsSmallProducts) {
  const auto blocked = [](const Product& product, int64_t m, int64_t n, int64_t k) {
    return Microseconds(WithAllOfL1(product,
                                    {{"singleCoreM", std::min(m, product.m)},
                                     {"singleCoreN", n},
                                     {"baseM", m},
                                     {"baseN", n},
                                     {"baseK", k},
                                     {"stepKa", 4},
                                     {"stepKb", 4}},
                                    true));
  };
  ExpectFit(
      "catlass_1",
      {{blocked({1024, 576, 6144, "float16", false, true, false, "910B3"}, 256, 128, 64), 48.6}});
  const Product thin{1, 768, 5120, "float32", false, true};
  ExpectFit("catlass_3", {{blocked(thin, 128, 128, 64), 36.3}, {blocked(thin, 16, 32, 256), 15.5}});
}

TEST(CubeCostTest, TheCubesRateFollowsTheDType) {
  const auto cube_cycles = [](const std::string& dtype, const std::string& soc) {
    const auto request =
        With(MatmulRequest({.m = 4096, .n = 4096, .k = 4096, .dtype = dtype, .soc = soc}),
             "platform { cube_cores: 1 }");
    return Must(SharedEngine().Tile(request)).plan().cost().lower_bound_cycles();
  };
  constexpr int64_t kFractals = int64_t{256} * 256 * 256;  // One a cycle in 16 bits.
  EXPECT_EQ(cube_cycles("bfloat16", "910B2"), kFractals);
  EXPECT_EQ(cube_cycles("int8", "910B2"), kFractals / 2);
  EXPECT_EQ(cube_cycles("float32", "910B2"), kFractals * 4);
  EXPECT_EQ(cube_cycles("float32", "950PR_9589"), kFractals * 16);
}

}  // namespace
}  // namespace tilesmith::test
