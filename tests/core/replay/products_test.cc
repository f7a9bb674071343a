// The reference for the cube's ops: their meaning, their seeded inputs, and that its bounds pass a
// kernel's arithmetic but not its mistakes.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/replay/check.h"
#include "gmock/gmock.h"
#include "tests/core/replay/random_graph.h"
#include "tests/support/data.h"

namespace tilesmith::replay {
namespace {

using testing::HasSubstr;

constexpr double kInf = std::numeric_limits<double>::infinity();

struct Given {
  std::string dtype;
  Shape shape;
  std::vector<double> numbers;
};

// One op on all the inputs, which are named a, b and so on. It gives y, and `more` may go on to z.
absl::StatusOr<Model> OneOp(const std::string& op, const std::vector<Given>& inputs,
                            const std::string& attributes = "", const std::string& more = "") {
  std::string text = more + (more.empty() ? " outputs: 'y'" : " outputs: 'z'");
  std::string node = absl::StrCat(" nodes { output: 'y' op: '", op, "' ", attributes);
  char name = 'a';
  for (const Given& input : inputs) {
    absl::StrAppend(&text, " inputs { name: '", std::string(1, name), "' dtype: '", input.dtype,
                    "' shape: [", absl::StrJoin(input.shape, ","), "] }");
    absl::StrAppend(&node, " inputs: '", std::string(1, name++), "'");
  }
  return InferModel(test::FromText<v1::TileRequest>("kernel { graph { " + text + node + " } } }"));
}

// As "dtype[shape] values", each to three digits.
std::string Outcome(const std::string& op, const std::vector<Given>& inputs,
                    const std::string& attributes = "") {
  const absl::StatusOr<Model> model = OneOp(op, inputs, attributes);
  if (!model.ok()) return model.status().ToString();
  std::vector<Source> sources;
  sources.reserve(inputs.size());
  for (const Given& input : inputs) {
    sources.emplace_back([&input, dtype = model->values[sources.size()].dtype](int64_t i) {
      return Convert(AsWord(input.numbers.at(i)), DType::kFloat64, dtype);
    });
  }
  const Value& y = model->values[model->outputs[0]];
  std::string text = absl::StrCat(NameOf(y.dtype), "[", absl::StrJoin(y.shape, ","), "]");
  const auto outputs = EvaluateGraph(*model, sources, kChipTolerance);
  for (const Interval each : outputs->front()) {
    const auto digits = [&](Word word) {
      return absl::StrCat(std::round(100 * AsReal(Convert(word, y.dtype, DType::kFloat64))) / 100 +
                          0.0);
    };
    const bool sharp = !each.unspecified() && digits(each.low) == digits(each.high);
    absl::StrAppend(&text, " ", sharp ? digits(each.low) : "?");
  }
  return text;
}

TEST(CubeReference, MultipliesAsNumPyDoes) {
  const Given matrix = {"float16", {2, 3}, {1, 2, 3, 4, 5, 6}};
  const Given vector = {"float16", {3}, {1, 0, -1}};
  EXPECT_EQ(Outcome("MatMul", {matrix, {"float16", {3, 2}, matrix.numbers}}),
            "float16[2,2] 22 28 49 64");
  EXPECT_EQ(Outcome("MatMul", {matrix, vector}, "to: 'float32'"), "float32[2] -2 -2");
  EXPECT_EQ(Outcome("MatMul", {vector, {"float16", {2, 3, 1}, matrix.numbers}}),
            "float16[2,1] -2 -2");
  EXPECT_EQ(Outcome("MatMul", {vector, vector}), "float16[] 2");
  EXPECT_EQ(
      Outcome("MatMul", {{"int8", {2, 1, 1, 1}, {100, -128}}, {"int8", {3, 1, 1}, {1, 2, 127}}}),
      "int32[2,3,1,1] 100 200 12700 -128 -256 -16256");
  EXPECT_EQ(Outcome("MatMul", {{"float32", {1, 0}}, {"float32", {0, 2}}}), "float32[1,2] 0 0");
  EXPECT_EQ(Outcome("MatMul", {{"float32", {0, 2, 3}}, {"float32", {3, 2}}}), "float32[0,2,2]");
  EXPECT_EQ(
      Outcome("MatMul", {{"float32", {2, 2}, {kInf, 1, 3e38, 3e38}}, {"float32", {2}, {1, -1}}}),
      "float32[2] inf ?");
  EXPECT_THAT(Outcome("MatMul", {matrix, matrix}), HasSubstr("shapes clash"));
}

TEST(CubeReference, ClampsEachEndOfAGroup) {
  const auto with_ends = [](const std::vector<double>& ends) {
    return Outcome("GroupedMatMul", {{"float32", {4, 1}, {1, 2, 3, 4}},
                                     {"float32", {3, 1, 1}, {1, 10, 100}},
                                     {"int64", {3}, ends}});
  };
  EXPECT_EQ(with_ends({1, 3, 4}), "float32[4,1] 1 20 30 400");
  EXPECT_EQ(with_ends({0, 2, 2}), "float32[4,1] 10 20 0 0");
  EXPECT_EQ(with_ends({2, 1, 3}), "float32[4,1] 1 2 300 0");
  EXPECT_EQ(with_ends({-5, 1e18, 2}), "float32[4,1] 10 20 30 40");
}

TEST(CubeReference, AttendsToWhatEachQuerySees) {
  // The two keys weigh 1 and 3 for the query of 1, and alike for the query of 0.
  const Given q = {"float32", {1, 1, 2, 1}, {0, 1}};
  const Given k = {"float32", {1, 1, 2, 1}, {0, std::log(3)}};
  const Given v = {"float32", {1, 1, 2, 1}, {4, 8}};
  EXPECT_EQ(Outcome("Attention", {q, k, v}), "float32[1,1,2,1] 6 7");
  EXPECT_EQ(Outcome("Attention", {q, k, v}, "is_causal: true scale: -1"), "float32[1,1,2,1] 4 5");
  EXPECT_EQ(Outcome("Attention", {q, k, v, {"bool", {2, 2}, {0, 0, 0, 1}}}),
            "float32[1,1,2,1] 0 8");
  EXPECT_EQ(Outcome("Attention", {q, k, v, {"float32", {2}, {std::log(3), 0}}}),
            "float32[1,1,2,1] 5 6");
  EXPECT_EQ(Outcome("Attention", {q, k, v, {"float32", {2, 1}, {-kInf, kInf}}}),
            "float32[1,1,2,1] 0 ?");
  EXPECT_EQ(Outcome("Attention", {q, {"float32", {1, 1, 0, 1}}, {"float32", {1, 1, 0, 2}}}),
            "float32[1,1,2,2] 0 0 0 0");
  const Given two_heads = {"float32", {1, 2, 1, 1}, {5, 9}};
  EXPECT_EQ(Outcome("Attention", {{"float32", {1, 4, 1, 1}, {1, 1, 1, 1}}, two_heads, two_heads}),
            "float32[1,4,1,1] 5 5 9 9");
  EXPECT_THAT(Outcome("Attention", {{"float32", {1, 3, 1, 1}}, two_heads, two_heads}),
              HasSubstr("heads do not divide"));
}

TEST(CubeInputs, HaveAwkwardGroupsAndMasks) {
  const Model experts = test::Must(
      OneOp("GroupedMatMul", {{"int8", {500, 1}}, {"int8", {16, 1, 1}}, {"int64", {16}}}));
  const auto ends = [&](Flavour flavour) {
    std::vector<int64_t> all(16);
    for (int i = 0; i < 16; ++i) all[i] = MakeInputs(experts, flavour)[2](i);
    return all;
  };
  const std::vector<int64_t> first = ends(Flavour::kSigned);
  EXPECT_TRUE(std::ranges::is_sorted(first));
  EXPECT_NE(std::ranges::adjacent_find(first), first.end());
  EXPECT_EQ(first.back(), 500);
  EXPECT_LT(ends(Flavour::kPositive).back(), 500);
  EXPECT_FALSE(std::ranges::is_sorted(ends(Flavour::kExtreme)));
  EXPECT_GT(std::ranges::max(ends(Flavour::kExtreme)), 500);

  const Given heads = {"float16", {1, 1, 64, 8}};
  const Source mask =
      MakeInputs(test::Must(OneOp("Attention", {heads, heads, heads, {"bool", {64, 64}}})),
                 Flavour::kSigned)[3];
  std::set<int64_t> first_seen;
  for (int64_t row = 0; row < 64; ++row) {
    int64_t key = 0;
    while (key < 64 && mask(row * 64 + key) == 0) ++key;
    first_seen.insert(key);
  }
  EXPECT_THAT(first_seen, testing::IsSupersetOf({0, 32, 64}));
}

std::vector<float> Numbers(const Model& model, const std::vector<Source>& inputs, size_t place) {
  std::vector<float> numbers(model.values[place].elements);
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    numbers[i] = static_cast<float>(
        AsReal(Convert(inputs[place](i), model.values[place].dtype, DType::kFloat64)));
  }
  return numbers;
}

// Also demands that most results are specified.
bool Passes(const Model& model, const std::vector<Source>& inputs,
            const std::vector<float>& results) {
  const DType dtype = model.values[model.outputs[0]].dtype;
  std::string bytes(results.size() * BytesOf(dtype), '\0');
  for (size_t i = 0; i < results.size(); ++i) {
    Encode(dtype, AsWord(RoundTo(dtype, results[i])),
           reinterpret_cast<uint8_t*>(&bytes[i * BytesOf(dtype)]));
  }
  const Judgement judgement = Judge(model, inputs, {bytes}, kChipTolerance);
  EXPECT_GE(judgement.compared, judgement.unspecified);
  return !judgement.mismatch;
}

// Of [4, K] by [K, 4], from the last of the first `terms` terms down, starting from any bias.
std::vector<float> SumBackwards(const Model& model, const std::vector<Source>& inputs,
                                int64_t terms) {
  const bool biased = model.input_count == 3;
  const std::vector<float> a = Numbers(model, inputs, biased ? 1 : 0);
  const std::vector<float> b = Numbers(model, inputs, biased ? 2 : 1);
  std::vector<float> sums(16);
  for (int64_t i = 0; i < 16; ++i) {
    if (biased) sums[i] = Numbers(model, inputs, 0)[i % 4];
    for (int64_t k = terms; k-- > 0;)
      sums[i] += a[i / 4 * std::ssize(a) / 4 + k] * b[k * 4 + i % 4];
  }
  return sums;
}

TEST(CubeBounds, AllowAnyOrderOfAProductButNoLostTerm) {
  for (const char* dtype : {"float16", "bfloat16", "float32"}) {
    for (const int64_t depth : {3, 300, 32769}) {
      SCOPED_TRACE(absl::StrCat(dtype, ", K = ", depth));
      const Model model = test::Must(OneOp("MatMul", {{dtype, {4, depth}}, {dtype, {depth, 4}}}));
      for (const Flavour flavour : kFlavours) {
        const std::vector<Source> inputs = MakeInputs(model, flavour);
        EXPECT_TRUE(Passes(model, inputs, SumBackwards(model, inputs, depth)));
      }
      const std::vector<Source> inputs = MakeInputs(model, Flavour::kSigned);
      EXPECT_FALSE(Passes(model, inputs, SumBackwards(model, inputs, depth - 1)));
    }
  }
}

TEST(CubeBounds, LetASumStartFromItsBias) {
  const Model model =
      test::Must(OneOp("MatMul", {{"float16", {4, 40}}, {"float16", {40, 4}}}, "to: 'float32'",
                       "inputs { name: 'bias' dtype: 'float32' shape: 4 } "
                       "nodes { op: 'Add' inputs: ['y', 'bias'] output: 'z' }"));
  std::vector<Source> inputs = MakeInputs(model, Flavour::kPositive);
  inputs[0] = [](int64_t /*index*/) { return AsWord(1e6); };
  EXPECT_TRUE(Passes(model, inputs, SumBackwards(model, inputs, 40)));
  inputs[0] = [](int64_t /*index*/) { return AsWord(1); };
  EXPECT_FALSE(Passes(model, inputs, SumBackwards(model, inputs, 39)));
}

enum class Slip : uint8_t { kNone, kLastKey, kHead, kOneKeyMore, kOneKeyLess, kRescale, kEmptyRow };

// An online softmax over blocks of 16 keys, with a kernel's roundings.
std::vector<float> Flash(const Model& model, const std::vector<Source>& inputs, Slip slip) {
  const Value& y = model.values[model.outputs[0]];
  const std::vector<float> q = Numbers(model, inputs, 0);
  const std::vector<float> k = Numbers(model, inputs, 1);
  const std::vector<float> v = Numbers(model, inputs, 2);
  const int64_t queries = y.shape[2];
  const int64_t depth = y.shape[3];
  const int64_t kv_heads = model.values[1].shape[1];
  const int64_t length = model.values[1].shape[2];
  std::vector<float> result(y.elements);
  for (int64_t row = 0; row < y.elements / depth; ++row) {
    const int64_t head =
        slip == Slip::kHead ? row / queries % kv_heads : row / queries / (y.shape[1] / kv_heads);
    int64_t keys = y.is_causal ? row % queries + 1 : length;
    // The slips at the diagonal spare the first rows, where they would be easy to see.
    if (slip == Slip::kLastKey || (slip == Slip::kOneKeyLess && keys > queries / 2)) --keys;
    if (slip == Slip::kOneKeyMore && keys > queries / 2) keys = std::min(keys + 1, length);
    float* const out = &result[row * depth];
    float greatest = std::numeric_limits<float>::lowest();
    float total = 0;
    for (int64_t first = 0; first < keys; first += 16) {
      std::vector<float> scores(std::min<int64_t>(16, keys - first));
      for (int64_t j = 0; j < std::ssize(scores); ++j) {
        const float* const key = &k[(head * length + first + j) * depth];
        for (int64_t d = 0; d < depth; ++d) scores[j] += q[row * depth + d] * key[d];
        scores[j] /= std::sqrt(static_cast<float>(depth));
        if (model.input_count == 3) continue;
        const Word entry = inputs[3](row % queries * length + first + j);
        scores[j] += IsFloat(model.values[3].dtype) ? AsReal(entry) : entry != 0 ? 0 : -kInf;
      }
      const float next = std::max(greatest, std::ranges::max(scores));
      const float factor = std::exp(std::exchange(greatest, next) - next);
      total *= factor;
      for (int64_t d = 0; d < depth && slip != Slip::kRescale; ++d) out[d] *= factor;
      for (int64_t j = 0; j < std::ssize(scores); ++j) {
        total += std::exp(scores[j] - next);
        const auto weight = static_cast<float>(RoundTo(y.dtype, std::exp(scores[j] - next)));
        const float* const value = &v[(head * length + first + j) * depth];
        for (int64_t d = 0; d < depth; ++d) out[d] += weight * value[d];
      }
    }
    for (int64_t d = 0; d < depth && (total > 0 || slip == Slip::kEmptyRow); ++d) out[d] /= total;
  }
  return result;
}

void ExpectCaught(const Model& model, const std::vector<Slip>& slips) {
  for (const Flavour flavour : kFlavours) {
    const std::vector<Source> inputs = MakeInputs(model, flavour);
    EXPECT_TRUE(Passes(model, inputs, Flash(model, inputs, Slip::kNone))) << FlavourName(flavour);
  }
  const std::vector<Source> inputs = MakeInputs(model, Flavour::kSigned);
  for (const Slip slip : slips) {
    EXPECT_FALSE(Passes(model, inputs, Flash(model, inputs, slip))) << static_cast<int>(slip);
  }
}

TEST(CubeBounds, AllowAnOnlineSoftmaxButNoSlip) {
  for (const char* dtype : {"float16", "bfloat16", "float32"}) {
    SCOPED_TRACE(dtype);
    const Given q = {dtype, {1, 4, 50, 16}};
    const Given kv = {dtype, {1, 2, 50, 16}};
    ExpectCaught(test::Must(OneOp("Attention", {q, kv, kv}, "is_causal: true")),
                 {Slip::kHead, Slip::kOneKeyMore, Slip::kOneKeyLess, Slip::kRescale});
    for (const char* mask : {"bool", dtype}) {
      ExpectCaught(test::Must(OneOp("Attention", {q, kv, kv, {mask, {50, 50}}})),
                   {Slip::kLastKey, Slip::kEmptyRow});
    }
  }
}

TEST(CubeBounds, ShowOneLostKeyAmongThousands) {
  const Given kv = {"bfloat16", {1, 1, 4097, 64}};
  ExpectCaught(test::Must(OneOp("Attention", {{"bfloat16", {1, 8, 1, 64}}, kv, kv})),
               {Slip::kLastKey});
}

TEST(CubeInputs, RandomProductsAreValidAndMostlySpecified) {
  int64_t empty = 0;
  double specified = 0;
  constexpr int kGraphs = 200;
  for (int seed = 0; seed < kGraphs; ++seed) {
    const Model model = test::Must(InferModel(test::MakeRandomProducts(seed).request));
    const auto outputs = EvaluateGraph(model, MakeInputs(model, Flavour::kSigned), kChipTolerance);
    const std::vector<Interval>& last = outputs.value().back();
    if (last.empty()) ++empty;
    if (std::ranges::none_of(last, &Interval::unspecified)) ++specified;
  }
  EXPECT_GT(empty, 0);
  EXPECT_LT(empty, kGraphs / 8);
  EXPECT_GT(specified / kGraphs, 0.95);
}

}  // namespace
}  // namespace tilesmith::replay
