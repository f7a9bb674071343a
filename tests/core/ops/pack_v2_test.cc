#include <random>
#include <set>

#include "core/ops/divisors.h"
#include "tests/core/ops/requests.h"

namespace tilesmith::test {
namespace {

v1::TileRequest Stack(const std::vector<int64_t>& shape, int64_t axis,
                      const std::string& dtype = "float32") {
  v1::TileRequest request;
  request.mutable_platform()->set_soc("910B2");
  v1::PackV2& pack = *request.mutable_kernel()->mutable_pack_v2();
  *pack.mutable_x() = *pack.mutable_y() = MakeTensor(dtype, shape);
  pack.set_axis(axis);
  return request;
}

TEST(DivisorsTest, AgreeWithTrialDivision) {
  std::mt19937_64 random(1);
  std::vector<int64_t> numbers = {1, 2, 9, 32'749, int64_t{32'771} * 32'779, 6'983'776'800};
  for (int i = 0; i < 200; ++i) numbers.push_back(1 + (random() >> (20 + i % 40)));
  for (const int64_t number : numbers) {
    const int64_t limit = number > 1'000'000'000 ? 40'000 : 1 + random() % 3000;
    std::vector<int64_t> expected;
    for (int64_t divisor = limit; divisor > 0; --divisor) {
      if (number % divisor == 0) expected.push_back(divisor);
    }
    const Divisors divisors(number, limit);
    EXPECT_EQ(divisors.All(), expected) << number;
    for (size_t i = 1; i < expected.size(); ++i) {
      EXPECT_EQ(divisors.Largest(expected[i - 1] - 1), expected[i]);
    }
  }
}

TEST(PackV2Test, ReplaysRightWhereverTheReferenceCasesHaveATiling) {
  for (const google::protobuf::Struct& line : ReadCases("pack_v2_reference.jsonl")) {
    const auto& fields = line.fields();
    std::vector<int64_t> shape;
    for (const auto& size : fields.at("shape").list_value().values()) {
      shape.push_back(static_cast<int64_t>(size.number_value()));
    }
    auto request = Stack(shape, static_cast<int64_t>(fields.at("axis").number_value()),
                         fields.at("dtype").string_value());
    request.mutable_platform()->set_ub_bytes(
        static_cast<int64_t>(fields.at("ub_bytes").number_value()));
    const absl::Status status = SharedEngine().Tile(request).status();
    if (status.ok() || fields.at("ours").string_value() == "tiles") {
      Replayed(request);
    } else {
      const bool bad_axis = DetailOf(status).field() == "kernel.packV2.axis";
      EXPECT_EQ(status.code(),
                bad_axis ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kOutOfRange);
    }
  }
}

TEST(PackV2Test, RandomInputsReplayRight) {
  std::mt19937_64 random(2);
  const auto pick = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
  for (int i = 0; i < 400; ++i) {
    std::vector<int64_t> shape(pick(4));
    for (int64_t& size : shape)
      size = (1 + pick(shape.size() == 1 ? 900 : 9)) * (pick(2) == 0 ? 8 : 1);
    const int64_t rank = std::ssize(shape);
    auto request = Stack(shape, pick(3) == 0 ? -1 : pick(2 * rank + 2) - rank - 1,
                         pick(2) == 0 ? "int32" : "int16");
    request.mutable_platform()->set_ub_bytes(128 + pick(int64_t{256} << pick(8)));
    request.mutable_options()->set_max_cores(pick(2) * pick(12));
    request.mutable_options()->set_top_k(3);
    EXPECT_LE(Replayed(request).plan().block_dim(), 48);
  }
}

TEST(PackV2Test, KeyZeroUsesAsManyCoresAsPay) {
  EXPECT_EQ(Replayed(Stack({8}, 1)).plan().block_dim(), 1);
  // 1024 words take 8192 cycles, and a core costs 80 to launch.
  EXPECT_NEAR(Replayed(Stack({1024}, 1)).plan().block_dim(), 10, 1);
  for (const auto& request : {Stack({1 << 28}, 1), Stack({1 << 28, 2}, 1, "float16")}) {
    const v1::Plan plan = Replayed(request).plan();
    EXPECT_EQ(plan.tiling_key(), 0);
    EXPECT_EQ(plan.block_dim(), 48);
  }
}

TEST(PackV2Test, KeyZeroKeepsLargeTilesForAPrimeNumberOfBlocks) {
  for (const int64_t prime : {100'003, 12'500'003, 2'147'483'647}) {
    EXPECT_GT(Replayed(Stack({8 * prime}, 1)).plan().fields().at("ubPartDataNum"), 3000) << prime;
  }
}

TEST(PackV2Test, GoesPastAnEvenSplitAtTheEdgeOf32Bits) {
  // No core can start past 2^32 elements, so the last takes all from there on.
  const v1::Plan uneven = Replayed(Stack({1'500'000, 4096}, 1)).plan();
  EXPECT_GT(uneven.fields().at("ssmall_tile_times"), 1'500'000 - (1 << 20));
  // With one run of each input, cores start early in x and early in y.
  for (const int64_t rows : {1'300'000, 1'700'000, 2'000'000}) Replayed(Stack({rows, 4096}, 0));
  ExpectRefusal(Stack({1'600'000, 4096}, 1), v1::REASON_OVERFLOW, "32-bit");
  ExpectRefusal(Stack({1 << 21, 4096}, 0), v1::REASON_OVERFLOW, "32-bit");
  ExpectRefusal(Stack({2'147'483'647}, 0), v1::REASON_OVERFLOW, "32-bit");
}

TEST(PackV2Test, AnEmptyInputIsNotLaunchedAndSafeIfItIs) {
  const v1::Plan plan = Replayed(Stack({int64_t{1} << 62, 0, int64_t{1} << 62}, 1)).plan();
  EXPECT_EQ(plan.block_dim(), 0);
  EXPECT_EQ(plan.tiling_key(), 1);
  EXPECT_EQ(plan.fields().at("d"), plan.fields().at("dimNum") - 1);
  EXPECT_EQ(plan.fields().at("ssmall_tail_num"), 0);
}

TEST(PackV2Test, ReportsItsBuffersAndCountsTheWorkspaceOnce) {
  const v1::Plan plan = Replayed(Stack({1000, 50}, 1, "float16")).plan();
  // 50 halves are 100 bytes, padded to 128, in two queues of two buffers.
  EXPECT_EQ(plan.occupancy(0).used_bytes(), 4 * 128);
  EXPECT_EQ(plan.occupancy(0).buffers(1).offset(), 2 * 128);
  EXPECT_EQ(plan.occupancy(0).buffers(1).padding_bytes(), 28);
  EXPECT_EQ(plan.workspace_bytes(), 16 << 20);
  EXPECT_EQ(plan.fields().at("totalLengthz"), 100'000);
  EXPECT_EQ(plan.fields().at("endY[7]"), 1000);
  EXPECT_EQ(plan.grids(0).axes(0).extent(), 1000);
}

TEST(PackV2Test, DescribesTheVendorsStruct) {
  const std::vector<v1::Variant> variants = VariantsOf(Stack({8}, 1));
  ASSERT_EQ(variants.size(), 2);
  for (const v1::Variant& variant : variants) {
    EXPECT_THAT(variant.header(),
                testing::AllOf(testing::HasSubstr("sizeof(PackV2TilingData) == 392"),
                               testing::HasSubstr("PackV2TilingData, startX) == 188"),
                               testing::HasSubstr("PackV2TilingData, dimNum) == 384")));
  }
  EXPECT_THAT(variants[0].occupancy(0).expression(), testing::HasSubstr("ubPartDataNum"));
  EXPECT_NE(variants[0].fingerprint(), VariantsOf(Stack({8}, 1, "int16"))[0].fingerprint());
  EXPECT_NE(variants[0].fingerprint(),
            VariantsOf(With(Stack({8}, 1), "platform { soc: '950PR_9589' }"))[0].fingerprint());
  EXPECT_EQ(variants[0].fingerprint(), VariantsOf(Stack({3, 500}, 0))[0].fingerprint());
}

TEST(PackV2Test, TakesDimsNamedAsFunctionsOrMembers) {
  for (const std::string name : {"min", "x2", "cores"}) {
    auto request = Stack({-1}, 1);
    request.mutable_kernel()->mutable_pack_v2()->mutable_x()->add_dynamic_dims(name);
    request.mutable_kernel()->mutable_pack_v2()->mutable_y()->add_dynamic_dims(name);
    (*request.mutable_dims())[name] = 4096;
    EXPECT_EQ(Replayed(request).plan().tiling_data(),
              Replayed(Stack({4096}, 1)).plan().tiling_data());
  }
}

TEST(PackV2Test, HonoursTheOptions) {
  const auto words = Stack({4096}, 1);
  EXPECT_EQ(Replayed(With(words, "options { max_cores: 3 }")).plan().block_dim(), 3);
  EXPECT_EQ(Replayed(With(words, "options { tiling_key: 1 }")).plan().tiling_key(), 1);
  EXPECT_LE(Replayed(With(words, "options { max_tile_elements: 64 }"))
                .plan()
                .fields()
                .at("ubPartDataNum"),
            32);
  EXPECT_EQ(Replayed(With(Stack({4, 96}, 1), "options { max_tile_elements: 50 }"))
                .plan()
                .fields()
                .at("x2"),
            48);
  auto compiled = words;
  compiled.mutable_options()->add_fingerprints(VariantsOf(words)[1].fingerprint());
  EXPECT_EQ(Replayed(compiled).plan().tiling_key(), 1);

  const v1::TileResponse full = Replayed(With(words, "options { top_k: 4 explain: true }"));
  std::set<std::string> different = {full.plan().tiling_data()};
  for (const v1::Plan& plan : full.alternatives()) {
    different.insert(plan.tiling_data());
    EXPECT_GE(plan.cost().cycles(), full.plan().cost().cycles());
  }
  EXPECT_EQ(different.size(), 4);
  EXPECT_TRUE(full.verdicts(0).chosen());
  EXPECT_THAT(full.verdicts(1).reason(), testing::HasSubstr("times as long"));
  const v1::Plan brief = Must(SharedEngine().Tile(With(words, "options { brief: true }"))).plan();
  EXPECT_EQ(brief.tiling_data(), full.plan().tiling_data());
  EXPECT_TRUE(brief.fields().empty() && brief.occupancy(0).buffers().empty());
}

TEST(PackV2Test, RefusesWithTheCause) {
  const auto odd = Stack({7}, 1);
  ExpectRefusal(Stack({7}, 2), v1::REASON_MALFORMED, "use -2 to 1");
  ExpectRefusal(Stack({7}, 0, "int8"), v1::REASON_UNSUPPORTED, "no int8");
  ExpectRefusal(Stack({int64_t{1} << 40, int64_t{1} << 40}, 1), v1::REASON_OVERFLOW, "64 bits");
  ExpectRefusal(With(odd, "kernel { pack_v2 { y { dtype: 'int32' } } }"), v1::REASON_MALFORMED,
                "one dtype");
  ExpectRefusal(With(odd, "kernel { pack_v2 { y { shape: 1 } } }"), v1::REASON_MALFORMED,
                "one shape");
  ExpectRefusal(
      With(Stack({-1}, 0), R"(kernel { pack_v2 { x { dynamic_dims: 'p' } y { dynamic_dims: 'q' } } }
                     dims { key: 'p' value: 2 } dims { key: 'q' value: 3 })"),
      v1::REASON_MALFORMED, "size 3 on axis 0");
  ExpectRefusal(With(odd, "platform { soc: '310P3' }"), v1::REASON_UNSUPPORTED, "DataCopyPad");
  ExpectRefusal(With(odd, "options { tiling_key: 0 }"), v1::REASON_UNSATISFIABLE, "multiple of 8");
  ExpectRefusal(With(odd, "options { tiling_key: 2 }"), v1::REASON_MALFORMED, "one of 0, 1");
  ExpectRefusal(With(odd, "options { buffer_copies: 1 }"), v1::REASON_MALFORMED, "double-buffers");
  ExpectRefusal(With(odd, "options { pin { key: 'x2' value: 1 } }"), v1::REASON_MALFORMED,
                "no variables");
  ExpectRefusal(With(odd, "options { fingerprints: 'old' }"), v1::REASON_NO_COMPILED_VARIANT,
                "compile again");
  const v1::ErrorDetail small =
      ExpectRefusal(With(odd, "platform { ub_bytes: 127 }"), v1::REASON_DOES_NOT_FIT, "UB");
  EXPECT_EQ(small.shortfall().needed_bytes(), 4 * 32);
  EXPECT_EQ(small.shortfalls_size(), 1);
}

}  // namespace
}  // namespace tilesmith::test
