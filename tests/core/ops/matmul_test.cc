#include <random>
#include <set>

#include "tests/core/ops/requests.h"
#include "tests/core/ops/vendor_tilings.h"

namespace tilesmith::test {
namespace {

Product LargeProduct() { return {8192, 8192, 8192, "float16", false, true}; }

Product RandomProduct(std::mt19937_64& random, int size_bits) {
  const auto size = [&] {
    const int64_t some = 1 + static_cast<int64_t>(random() % (uint64_t{2} << random() % size_bits));
    return random() % 3 == 0 ? (some + 31) / 32 * 32 : some;
  };
  const auto flip = [&] { return random() % 2 == 0; };
  const std::vector<std::string> dtypes = {"float16", "bfloat16", "float32", "int8"};
  const std::vector<std::string> chips = {"910B2", "910B4", "910_9391", "950PR_9589", "950DT_950x"};
  return {size(), size(), size(), dtypes[random() % dtypes.size()],
          flip(), flip(), flip(), chips[random() % chips.size()]};
}

int64_t CyclesOf(const v1::TileRequest& request) {
  return Must(SharedEngine().Tile(request)).plan().cost().cycles();
}

TEST(MatmulTest, WorkloadsReplayRightAfterAShortSearch) {
  int workloads = 0;
  for (const auto& path : WorkloadPaths()) {
    const auto request = FromJson<v1::TileRequest>(ReadFile(path));
    if (!request.kernel().has_matmul()) continue;
    ++workloads;
    const int64_t before = SharedEngine().stats().candidates;
    EXPECT_FALSE(Replayed(request).plan().optimal());  // Best on the shortlist is no proof.
    EXPECT_LT(SharedEngine().stats().candidates - before, 500) << path;
  }
  EXPECT_EQ(workloads, 5);
}

TEST(MatmulTest, FieldReportsReplayRight) {
  int reports = 0;
  for (const google::protobuf::Struct& line : ReadCases("field_reports.jsonl")) {
    const auto& request = line.fields().at("request").struct_value();
    if (ToJson(request).find("\"matmul\"") == std::string::npos) continue;
    ++reports;
    Replayed(FromJson<v1::TileRequest>(ToJson(request)));
  }
  EXPECT_EQ(reports, 2);
}

TEST(MatmulTest, RandomProductsReplayRight) {
  std::mt19937_64 random(3);
  for (int i = 0; i < 150; ++i) {
    auto request = MatmulRequest(RandomProduct(random, 7));
    if (i % 2 == 0) {
      request.mutable_platform()->set_l1_bytes(4096 + random() % 16384);
      request.mutable_platform()->set_l0a_bytes(1024 << random() % 3);
      request.mutable_platform()->set_l0c_bytes(1024 << random() % 4);
      request.mutable_options()->set_max_cores(1 + random() % 6);
    }
    if (i % 3 == 0) request.mutable_options()->set_tiling_key(0);
    request.mutable_options()->set_top_k(2);
    Replayed(request);
  }
}

TEST(MatmulTest, TakesTheVendorsTilingsAsPinsAndIsNeverSlower) {
  const std::vector<VendorTiling> tilings = VendorTilings();
  ASSERT_EQ(tilings.size(), 40);
  for (const VendorTiling& tiling : tilings) {
    const v1::Plan plan = Replayed(tiling.pinned, {.elements = 0}).plan();
    Members members(plan.fields().begin(), plan.fields().end());
    std::erase_if(members, [](const auto& member) { return member.second == 0; });
    EXPECT_EQ(members, tiling.members);  // The share sizes too.
    EXPECT_LE(CyclesOf(tiling.request), plan.cost().cycles()) << tiling.request.ShortDebugString();
  }
}

TEST(MatmulTest, RandomPinsAreRefusedOrReplayRight) {
  std::mt19937_64 random(4);
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  int planned = 0;
  for (int i = 0; i < 200; ++i) {
    Product product = RandomProduct(random, 7);
    product.k = up_to(1500);
    Members pins = {
        {"baseM", 16 * up_to(4)}, {"baseN", 16 * up_to(4)}, {"baseK", 16 * up_to(6)},
        {"depthA1", up_to(16)},   {"depthB1", up_to(16)},   {"stepKa", up_to(8)},
        {"stepKb", up_to(8)},     {"stepM", up_to(2)},      {"stepN", up_to(2)},
        {"dbL0C", up_to(2)},      {"usedCoreNum", 1},       {"iterateOrder", up_to(2) - 1}};
    std::erase_if(pins, [&](const auto&) { return random() % 4 != 0; });
    auto request = MatmulRequest(product, pins);
    if (i % 3 == 0) request.mutable_options()->set_buffer_copies(1);
    const absl::Status status = SharedEngine().Tile(request).status();
    if (status.ok()) {
      ++planned;
      Replayed(request);
    } else {
      EXPECT_THAT(DetailOf(status).reason(),
                  testing::AnyOf(v1::REASON_MALFORMED, v1::REASON_DOES_NOT_FIT))
          << status;
    }
  }
  EXPECT_GT(planned, 130);
}

TEST(MatmulTest, RefusesWhatTheVendorsKernelWouldGetWrong) {
  const auto mdl = [](const Product& product, const Members& pins) {
    return With(MatmulRequest(product, pins), "options { tiling_key: 1 }");
  };
  const Product floats{192, 128, 1408, "float32"};
  ExpectRefusal(mdl(floats, {{"baseK", 64}, {"stepKa", 16}, {"stepKb", 12}}), v1::REASON_MALFORMED,
                "a multiple of the smaller");
  Replayed(MatmulRequest(floats, {{"depthA1", 16}, {"depthB1", 12}}));
  // Any smaller step goes with one that covers K.
  Replayed(mdl(floats, {{"baseK", 64}, {"stepKa", 22}, {"stepKb", 12}}));
  for (const bool transpose_a : {false, true}) {
    for (const bool transpose_b : {false, true}) {
      ExpectRefusal(
          MatmulRequest({224, 112, 256, "int8", transpose_a, transpose_b}, {{"baseK", 80}}),
          v1::REASON_MALFORMED, "multiples of 32");
    }
  }
  ExpectRefusal(mdl({224, 112, 256, "int8", true, false}, {{"baseM", 48}, {"stepM", 2}}),
                v1::REASON_MALFORMED, "baseM is a multiple of 32");
  ExpectRefusal(mdl({224, 112, 256, "int8", false, true}, {{"baseN", 48}, {"stepN", 2}}),
                v1::REASON_MALFORMED, "baseN is a multiple of 32");
  Replayed(mdl({224, 112, 256, "int8"},
               {{"usedCoreNum", 1}, {"baseM", 48}, {"stepM", 2}, {"baseN", 48}, {"stepN", 2}}));
}

TEST(MatmulTest, NormGainsNothingFromASecondBlockInL0C) {
  const auto cycles = [](int64_t key, int64_t copies) {
    auto request =
        MatmulRequest({4096, 4096, 128}, {{"baseM", 128}, {"baseN", 128}, {"dbL0C", copies}});
    request.mutable_options()->set_tiling_key(key);
    return CyclesOf(request);
  };
  EXPECT_EQ(cycles(0, 2), cycles(0, 1));
  EXPECT_LT(cycles(1, 2), cycles(1, 1));
}

TEST(MatmulTest, TheFingerprintCoversTheCodeAndNeverTheSizes) {
  const auto fingerprint = [](const v1::TileRequest& request) {
    const v1::Plan plan = Must(SharedEngine().Tile(request)).plan();
    EXPECT_EQ(plan.fingerprint(), VariantsOf(request).at(plan.tiling_key()).fingerprint());
    return plan.fingerprint();
  };
  const auto plain = MatmulRequest({64, 64, 64});
  EXPECT_EQ(fingerprint(plain),
            fingerprint(MatmulRequest({.m = 7, .n = 900, .k = 33, .soc = "910B4"})));
  std::set<std::string> different = {fingerprint(plain)};
  for (const char* change :
       {"platform { soc: '950PR_9589' }", "options { tiling_key: 0 }",
        "kernel { matmul { bias: true } }", "kernel { matmul { transpose_a: true } }",
        "kernel { matmul { transpose_b: true } }", "kernel { matmul { output_dtype: 'float32' } }",
        "kernel { matmul { a { dtype: 'bfloat16' } b { dtype: 'bfloat16' } } }"}) {
    EXPECT_TRUE(different.insert(fingerprint(With(plain, change))).second) << change;
  }
}

TEST(MatmulTest, TakesTheSquarestBlockWhereLoadsAreTheLimit) {
  // 257 rows are 17 fractals: two blocks of 144, which leave 224 columns of L0C's 32768 sums.
  const auto fields =
      Replayed(MatmulRequest({257, 151'936, 5120, "bfloat16", false, true})).plan().fields();
  EXPECT_EQ(fields.at("baseM"), 144);
  EXPECT_EQ(fields.at("baseN"), 224);
}

TEST(MatmulTest, SearchesTheLongerListWhereOnlyOneFractalFits) {
  const auto request = With(MatmulRequest({2048, 11'008, 1536, "float16", false, true}),
                            "platform { l0a_bytes: 4096 l0c_bytes: 1024 }");
  EXPECT_LE(CyclesOf(request),
            CyclesOf(With(request, "options { pin { key: 'stepM' value: 1 } }")));
}

TEST(MatmulTest, PruningNeverChangesThePlan) {
  const Engine exhaustive({.prune = false});
  std::mt19937_64 random(5);
  for (int i = 0; i < 12; ++i) {
    const auto request = MatmulRequest(RandomProduct(random, 14));
    EXPECT_EQ(Must(exhaustive.Tile(request)).plan().tiling_data(),
              Must(SharedEngine().Tile(request)).plan().tiling_data());
  }
}

TEST(MatmulTest, PinningAPlansMembersGivesItsCost) {
  std::mt19937_64 random(6);
  for (int i = 0; i < 60; ++i) {
    auto request = MatmulRequest(RandomProduct(random, 14));
    const v1::Plan plan = Must(SharedEngine().Tile(request)).plan();
    const v1::Variant variant = VariantsOf(request)[0];
    for (const v1::Variable& variable : variant.variables()) {
      (*request.mutable_options()->mutable_pin())[variable.name()] =
          plan.fields().at(variable.name());
    }
    EXPECT_EQ(CyclesOf(request), plan.cost().cycles()) << request.ShortDebugString();
  }
}

TEST(MatmulTest, PinsTakeAnyValidValue) {
  for (const Members& pins : std::vector<Members>{{{"baseM", 48}},
                                                  {{"baseN", 208}},
                                                  {{"baseK", 48}},
                                                  {{"baseM", 512}},
                                                  {{"singleCoreM", 13}},
                                                  {{"singleCoreM", 80}, {"singleCoreN", 96}},
                                                  {{"singleCoreN", 7}, {"singleCoreM", 70}},
                                                  {{"singleCoreK", 200}},
                                                  {{"usedCoreNum", 5}},
                                                  {{"usedCoreNum", 23}},
                                                  {{"depthA1", 3}},
                                                  {{"depthB1", 64}},
                                                  {{"stepKa", 3}},
                                                  {{"stepM", 2}},
                                                  {{"stepN", 3}, {"depthB1", 6}},
                                                  {{"stepKa", 3}, {"stepKb", 5}, {"baseK", 16}},
                                                  {{"dbL0A", 1}, {"dbL0B", 2}},
                                                  {{"dbL0C", 1}},
                                                  {{"iterateOrder", 0}},
                                                  {{"iterateOrder", 1}}}) {
    const v1::Plan plan = Replayed(MatmulRequest({70, 90, 200}, pins)).plan();
    for (const auto& [member, value] : pins) EXPECT_EQ(plan.fields().at(member), value) << member;
  }
  Replayed(MatmulRequest({70, 90, 200, "float32", false, true}, {{"baseK", 8}}));
  Replayed(MatmulRequest({70, 90, 200, "int8", true, false}, {{"baseK", 96}, {"baseM", 48}}));
}

TEST(MatmulTest, OccupancyCountsPaddingAndCopiesInAllFiveScopes) {
  const Members pins = {{"baseM", 32},  {"baseN", 48}, {"baseK", 64}, {"depthA1", 4},
                        {"depthB1", 2}, {"dbL0A", 2},  {"dbL0B", 2},  {"dbL0C", 1}};
  const v1::Plan plan =
      Replayed(MatmulRequest({64, 96, 200, "int8", false, false, true}, pins)).plan();
  std::map<v1::Scope, int64_t> used;
  for (const v1::Occupancy& scope : plan.occupancy()) used[scope.scope()] = scope.used_bytes();
  // An int8 fractal is 32 wide, so 48 along a row takes 64.
  const std::map<v1::Scope, int64_t> expected = {{v1::SCOPE_L1, 4 * 32 * 64 + 2 * 64 * 64 + 48 * 4},
                                                 {v1::SCOPE_L0A, 2 * 32 * 64},
                                                 {v1::SCOPE_L0B, 2 * 64 * 64},
                                                 {v1::SCOPE_L0C, 32 * 48 * 4},
                                                 {v1::SCOPE_BT, 48 * 4}};
  EXPECT_EQ(used, expected);
  EXPECT_EQ(plan.fields().at("shareL1Size"), used[v1::SCOPE_L1]);
  EXPECT_EQ(plan.fields().at("shareL0CSize"), used[v1::SCOPE_L0C]);
  EXPECT_EQ(plan.workspace_bytes(), 16 << 20);
}

TEST(MatmulTest, DescribesTwoTemplatesOfTheVendorsStruct) {
  const std::vector<v1::Variant> variants = VariantsOf(MatmulRequest(LargeProduct()));
  ASSERT_EQ(variants.size(), 2);
  EXPECT_EQ(variants[0].name(), "norm");
  EXPECT_EQ(variants[1].name(), "mdl");
  EXPECT_THAT(variants[1].header(),
              testing::AllOf(testing::HasSubstr("sizeof(TCubeTiling) == 200"),
                             testing::HasSubstr("TCubeTiling, stepKa) == 104")));
  EXPECT_THAT(variants[1].occupancy(0).expression(), testing::HasSubstr("depthB1"));
}

TEST(MatmulTest, LongRowsNameTheCheckThatTheyNeed) {
  const auto name = [](const Product& product) {
    return Must(SharedEngine().Tile(MatmulRequest(product))).plan().variant();
  };
  EXPECT_EQ(name({16, 65'535, 16}), "mdl");
  EXPECT_EQ(name({16, 65'536, 16}), "mdl_intrinsics_check");
  EXPECT_EQ(name({65'536, 16, 16, "int8", true}), "mdl_intrinsics_check");
  EXPECT_EQ(name({65'536, 65'536, 16, "int8", false, true}), "mdl");
  EXPECT_EQ(name({.m = 16, .n = 65'536, .k = 16, .soc = "950PR_9589"}), "mdl");
}

TEST(MatmulTest, TakesDynamicSizes) {
  const auto sized = [](const Members& dims) {
    auto request = With(MatmulRequest({-1, -1, -1}), R"(kernel { matmul {
        a { dynamic_dims: ['M', 'ka'] } b { dynamic_dims: ['kb', 'n'] } } })");
    request.mutable_dims()->insert(dims.begin(), dims.end());
    return request;
  };
  EXPECT_EQ(Replayed(sized({{"M", 47}, {"n", 3}, {"ka", 49}, {"kb", 49}})).plan().fields().at("Kb"),
            49);
  EXPECT_EQ(Replayed(sized({{"M", 0}, {"n", 3}, {"ka", 5}, {"kb", 5}})).plan().block_dim(), 0);
  EXPECT_EQ(Replayed(sized({{"M", 5}, {"n", 0}, {"ka", 5}, {"kb", 5}})).plan().cost().cycles(), 0);
  Replayed(sized({{"M", 2'147'483'647}, {"n", 4096}, {"ka", 4096}, {"kb", 4096}}));
  ExpectRefusal(sized({{"M", 1}, {"n", 1}, {"ka", 2}, {"kb", 3}}), v1::REASON_MALFORMED,
                "K is 3 but a's is 2");
  ExpectRefusal(sized({{"M", 1}, {"n", 1}, {"ka", 0}, {"kb", 0}}), v1::REASON_UNSUPPORTED,
                "K is 0");
  ExpectRefusal(sized({{"M", 1}, {"n", int64_t{1} << 31}, {"ka", 1}, {"kb", 1}}),
                v1::REASON_OVERFLOW, "N is 2147483648");
}

TEST(MatmulTest, HonoursTheOptions) {
  const auto fields = [](const std::string& options) {
    return Must(SharedEngine().Tile(With(MatmulRequest(LargeProduct()), options))).plan().fields();
  };
  EXPECT_EQ(fields("options { max_cores: 5 }").at("usedCoreNum"), 5);
  const auto single = fields("options { buffer_copies: 1 }");
  EXPECT_EQ(single.at("depthB1") * single.at("dbL0A") * single.at("dbL0C"), single.at("stepKb"));
  const auto small = fields("options { max_tile_elements: 1000 }");
  EXPECT_LE(small.at("baseM") * std::max(small.at("baseN"), small.at("baseK")), 1000);

  const v1::TileResponse response =
      Replayed(With(MatmulRequest(LargeProduct()), "options { top_k: 6 explain: true }"));
  std::set<std::string> different = {response.plan().tiling_data()};
  for (const v1::Plan& plan : response.alternatives()) different.insert(plan.tiling_data());
  EXPECT_EQ(different.size(), 6);
  EXPECT_GT(response.verdicts(0).cost().cycles(), response.verdicts(1).cost().cycles());
}

TEST(MatmulTest, RefusesABadKernelWithTheCause) {
  const auto with = [](const std::string& matmul) {
    return With(MatmulRequest({4, 5, 6}), "kernel { matmul { " + matmul + " } }");
  };
  ExpectRefusal(with("transpose_b: true"), v1::REASON_MALFORMED, "K is 5 but a's is 6");
  ExpectRefusal(with("b { dtype: 'bf16' }"), v1::REASON_MALFORMED, "is bfloat16 but a is float16");
  ExpectRefusal(with("a { shape: 1 }"), v1::REASON_MALFORMED, "rank 3");
  ExpectRefusal(with("output_dtype: 'int32'"), v1::REASON_UNSUPPORTED, "use float16 or float32");
  ExpectRefusal(MatmulRequest({4, 5, 6, "int64"}), v1::REASON_UNSUPPORTED, "no int64");
  ExpectRefusal(MatmulRequest({.m = 4, .n = 5, .k = 6, .soc = "310P3"}), v1::REASON_UNSUPPORTED,
                "Ascend310P3");
  ExpectRefusal(MatmulRequest({int64_t{1} << 31, 5, 6}), v1::REASON_OVERFLOW, "int32");
  ExpectRefusal(MatmulRequest({1 << 30, 1 << 30, 1 << 30}), v1::REASON_OVERFLOW, "2^56");
  ExpectRefusal(
      With(MatmulRequest({-1, 5, 6}), "kernel { matmul { a { dynamic_dims: 'baseM' } } }"),
      v1::REASON_MALFORMED, "rename it");
}

TEST(MatmulTest, RefusesABadPinWithTheRule) {
  for (const auto& [pins, words] : std::map<Members, std::string>{
           {{{"baseM", 100}}, "multiples of 16"},
           {{{"baseK", 0}}, "baseK cannot be 0"},
           {{{"dbL0C", 3}}, "from 1 to 2"},
           {{{"singleCoreN", 8193}}, "from 1 to 8192"},
           {{{"singleCoreM", 16}}, "the chip's cores"},
           {{{"tile", 1}}, "the variables are baseK"},
           {{{"depthA1", 5}, {"stepKa", 2}}, "depthA1 is stepM * stepKa"},
           {{{"usedCoreNum", 6}, {"singleCoreM", 2048}}, "usedCoreNum is"},
           {{{"stepKa", 3}, {"stepKb", 4}, {"baseK", 64}}, "divides the other"},
           {{{"stepN", 2}, {"stepKb", 2}, {"baseK", 64}}, "stepN is 1 unless"}}) {
    ExpectRefusal(With(MatmulRequest(LargeProduct(), pins), "options { tiling_key: 1 }"),
                  v1::REASON_MALFORMED, words);
  }
}

TEST(MatmulTest, APinThatOverflowsNamesTheScopeAndAFit) {
  Product product = LargeProduct();
  product.bias = true;
  for (const auto& [pins, scope] : std::map<Members, v1::Scope>{
           {{{"baseM", 256}, {"baseN", 256}}, v1::SCOPE_L0C},
           {{{"baseM", 128}, {"baseK", 512}}, v1::SCOPE_L0A},
           {{{"baseN", 256}, {"baseK", 128}, {"dbL0B", 2}}, v1::SCOPE_L0B},
           {{{"baseN", 512}}, v1::SCOPE_BT},
           {{{"baseM", 128}, {"baseK", 64}, {"depthA1", 32}}, v1::SCOPE_L1}}) {
    const v1::Shortfall shortfall =
        ExpectRefusal(MatmulRequest(product, pins), v1::REASON_DOES_NOT_FIT, "nearest").shortfall();
    EXPECT_EQ(shortfall.scope(), scope);
    Replayed(
        MatmulRequest(product, {shortfall.nearest_fit().begin(), shortfall.nearest_fit().end()}));
  }
}

}  // namespace
}  // namespace tilesmith::test
