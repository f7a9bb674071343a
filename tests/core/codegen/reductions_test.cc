// The reductions, ArgMax, CumSum and TopK, on the emulator. Floats are chosen so that their sums
// and products are exact in any order.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/replay/number.h"
#include "core/target/call.h"
#include "core/target/op_table.h"
#include "core/target/target.h"
#include "gtest/gtest.h"
#include "tests/core/codegen/call_runner.h"
#include "tests/core/codegen/drawn_call.h"

namespace tilesmith {
namespace {

using replay::Word;

Word WordAt(const DrawnCall& drawn, const View& view, int64_t offset) {
  const uint64_t bits = drawn.Get(view, offset);
  return replay::Decode(view.dtype, reinterpret_cast<const uint8_t*>(&bits));
}

uint64_t BitsOf(DType dtype, Word word) {
  uint64_t bits = 0;
  replay::Encode(dtype, word, reinterpret_cast<uint8_t*>(&bits));
  return bits;
}

// Sets elements to values with many ties, and a few extremes. Returns whether one is NaN.
bool DrawValues(DrawnCall& drawn, Op op, const View& view, const std::vector<int64_t>& offsets) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const DType dtype = view.dtype;
  const auto rarity = drawn.Pick<int64_t>({10, std::ssize(offsets), 1'000'000});
  const int64_t spread = drawn.Pick({0, 3, 1000});
  const bool is_random = !IsFloat(dtype) && drawn.OneIn(2);
  bool has_nan = false;
  for (const int64_t offset : offsets) {
    const bool is_extreme = drawn.OneIn(rarity);
    Word word = 0;
    if (!IsFloat(dtype)) {
      word = is_random ? WordAt(drawn, view, offset) : drawn.Between(-spread, spread);
      if (is_extreme) word = drawn.Pick({LowestOf(dtype), HighestOf(dtype)});
      // An even factor would soon make a product 0.
      if (op == Op::kReduceProd) word |= 1;
    } else if (is_extreme) {
      word = replay::AsWord(drawn.Pick({kInfinity, -kInfinity, -0.0, std::nan(""), -std::nan("")}));
    } else if (op == Op::kReduceProd) {
      word = replay::AsWord(drawn.OneIn(std::ssize(offsets) / 20 + 1) ? drawn.Pick({0.5, 2.0})
                                                                      : drawn.Pick({-1.0, 1.0}));
    } else {
      word = replay::AsWord(static_cast<double>(drawn.Between(-spread, spread)));
    }
    has_nan |= replay::IsNan(dtype, word);
    drawn.Set(view, offset, BitsOf(dtype, word));
  }
  return has_nan;
}

Word FoldWords(Op op, DType dtype, Word a, Word b) {
  if (op == Op::kReduceMax || op == Op::kReduceMin) {
    if (replay::IsNan(dtype, a) || replay::IsNan(dtype, b)) return replay::AsWord(std::nan(""));
    return replay::Precedes(dtype, a, b) == (op == Op::kReduceMax) ? b : a;
  }
  const auto fold = [&](auto x, auto y) { return op == Op::kReduceProd ? x * y : x + y; };
  if (IsFloat(dtype)) return replay::AsWord(fold(replay::AsReal(a), replay::AsReal(b)));
  return replay::WrapTo(dtype, fold(static_cast<uint64_t>(a), static_cast<uint64_t>(b)));
}

// NaN is greatest, and the zeros are equal.
bool IsGreater(DType dtype, Word a, Word b) {
  if (!IsFloat(dtype)) return a > b;
  return !replay::IsNan(dtype, b) &&
         (replay::IsNan(dtype, a) || replay::AsReal(a) > replay::AsReal(b));
}

// A box of up to `most` elements with their padding.
ExprList DrawPaddedBox(DrawnCall& drawn, int64_t rank, int64_t most) {
  const int64_t columns = drawn.Length(most);
  most /= columns + 16;
  ExprList extents = {drawn.Size(columns)};
  while (std::ssize(extents) < rank) {
    const int64_t length = drawn.Length(most);
    most /= length;
    extents.insert(extents.begin(), drawn.Size(length));
  }
  return extents;
}

View AddPaddedInput(DrawnCall& drawn, DType dtype) {
  ExprList whole = drawn.test.call.extents;
  if (drawn.OneIn(4)) whole.back() += kBlockBytes / BytesOf(dtype);
  const View view =
      drawn.AddTile({.dtype = dtype, .strides = PaddedStrides(whole, dtype, whole.size() - 1)},
                    drawn.test.call.extents);
  drawn.test.call.inputs.emplace_back(view);
  drawn.test.junk_padded.push_back(view.tile);
  return view;
}

// An output with padded rows, and with stride 0 along the reduced axes.
View AddReducedOutput(DrawnCall& drawn, DType dtype) {
  Call& call = drawn.test.call;
  ExprList kept;
  for (int axis = 0; axis < std::ssize(call.extents); ++axis) {
    if (std::ranges::count(call.reduced_axes, axis) == 0) kept.push_back(call.extents[axis]);
  }
  View view = {.dtype = dtype};
  if (!kept.empty()) view.strides = PaddedStrides(kept, dtype, kept.size() - 1);
  for (const int axis : call.reduced_axes) view.strides.insert(view.strides.begin() + axis, 0);
  return call.outputs.emplace_back(drawn.AddTile(view, call.extents));
}

void DrawReducedBox(DrawnCall& drawn, Op op, int64_t most_axes, int64_t most) {
  Call& call = drawn.test.call;
  const int64_t rank = std::min<int64_t>(drawn.Pick({1, 2, 2, 2, 2, 3}), most_axes);
  call = {.op = op, .extents = DrawPaddedBox(drawn, rank, most), .accumulate = drawn.OneIn(2)};
  if (rank == 3) {
    call.reduced_axes = {1, 2};
  } else {
    call.reduced_axes = {static_cast<int>(drawn.Between(0, rank - 1))};
  }
  drawn.compares_values = true;
}

// Gives the call, which has its box, an input and an output.
void FillReduction(DrawnCall& drawn, DType dtype) {
  const Op op = drawn.test.call.op;
  const View src = AddPaddedInput(drawn, dtype);
  const View dst = AddReducedOutput(drawn, dtype);
  const std::vector<int64_t> from = drawn.Offsets(src);
  const std::vector<int64_t> to = drawn.Offsets(dst);
  DrawValues(drawn, op, src, from);
  DrawValues(drawn, op, dst, to);
  std::map<int64_t, Word> results;
  for (size_t i = 0; i < from.size(); ++i) {
    if (drawn.test.call.accumulate) results.try_emplace(to[i], WordAt(drawn, dst, to[i]));
    const Word word = WordAt(drawn, src, from[i]);
    const auto [result, is_first] = results.try_emplace(to[i], word);
    if (!is_first) result->second = FoldWords(op, dtype, result->second, word);
  }
  for (const auto& [offset, word] : results) drawn.Expect(dst, offset, BitsOf(dtype, word));
}

void DrawReduction(DrawnCall& drawn, Op op, DType dtype) {
  DrawReducedBox(drawn, op, 3, 40'000 / BytesOf(dtype));
  FillReduction(drawn, dtype);
}

// A float takes 0.22 cycles to come from memory, and WholeReduce alone would take 0.11.
TEST(DeviceReductions, LargeTilesCostLittleMoreThanOneAddition) {
  struct Tile {
    ExprList extents;
    int axis;
    double most_cycles;
  };
  const std::vector<Tile> tiles = {
      {{3, 4096}, 1, 0.035}, {{16, 768}, 1, 0.06},  {{200, 64}, 1, 0.035}, {{1000, 8}, 1, 0.05},
      {{3, 4096}, 0, 0.03},  {{100, 128}, 0, 0.05}, {{1000, 8}, 0, 0.09}};
  size_t next = 0;
  const auto results = CheckDrawnCalls(static_cast<int>(tiles.size()), [&](DrawnCall& drawn) {
    const Tile& tile = tiles[next++];
    drawn.test.call = {.op = Op::kReduceSum, .extents = tile.extents, .reduced_axes = {tile.axis}};
    drawn.compares_values = true;
    FillReduction(drawn, DType::kFloat32);
  });
  for (size_t i = 0; i < tiles.size(); ++i) {
    const auto elements = static_cast<double>(*Product(tiles[i].extents).constant());
    EXPECT_LE(static_cast<double>(results[i].vector_cycles) / elements, tiles[i].most_cycles)
        << results[i].text;
  }
}

TEST(DeviceReductions, OlderChipsRefuseWhatTheyHaveNoInstructionFor) {
  const auto offers = [](const char* soc, Op op, DType dtype) {
    const View result = {.dtype = dtype, .strides = {1, 0}};
    const View indices = {.dtype = DType::kInt64, .strides = {1, 0}};
    const Call call = {.op = op,
                       .extents = {4, 64},
                       .outputs = {result, indices},
                       .inputs = {View{.dtype = dtype, .strides = {64, 1}}},
                       .reduced_axes = {1},
                       .k = 1};
    return Implement(TargetNamed(soc), call).has_value();
  };
  EXPECT_TRUE(offers("Ascend310P3", Op::kReduceSum, DType::kFloat32));
  EXPECT_TRUE(offers("Ascend310B1", Op::kReduceProd, DType::kFloat32));
  EXPECT_TRUE(offers("Ascend910A", Op::kReduceMax, DType::kFloat16));
  EXPECT_FALSE(offers("Ascend910A", Op::kReduceProd, DType::kFloat32));  // It has no GatherMask.
  EXPECT_FALSE(offers("Ascend310B1", Op::kArgMax, DType::kInt32));       // It cannot compare int32.
  EXPECT_FALSE(offers("Ascend310P3", Op::kTopK, DType::kFloat32));       // It has no Sort32.
}

TEST(DeviceReductions, FoldAlongAndAcrossRows) {
  CheckDrawnCalls(300, [](DrawnCall& drawn) {
    using enum DType;
    const Op op = drawn.Pick({Op::kReduceSum, Op::kReduceProd, Op::kReduceMax, Op::kReduceMin});
    const bool orders = op == Op::kReduceMax || op == Op::kReduceMin;
    DrawReduction(drawn, op, drawn.Pick({kFloat32, orders ? kFloat16 : kFloat32, kInt32, kInt64}));
  });
}

TEST(DeviceReductions, The950OrdersUnsignedIntegers) {
  const auto draw = [](DrawnCall& drawn) {
    const Op op = drawn.Pick({Op::kReduceMax, Op::kReduceMin});
    DrawReduction(drawn, op, drawn.Pick({DType::kUint32, DType::kUint64}));
  };
  CheckDrawnCalls(30, draw, {"Ascend950PR_9599"});
}

// The index of each element in the box: from a second input, or from a base.
std::vector<int64_t> DrawIndices(DrawnCall& drawn, const View& src) {
  Call& call = drawn.test.call;
  std::vector<int64_t> indices;
  if (drawn.OneIn(3)) {
    const View given = AddPaddedInput(drawn, DType::kInt64);
    for (const int64_t offset : drawn.Offsets(given))
      indices.push_back(WordAt(drawn, given, offset));
    return indices;
  }
  // Large bases take an instruction more, and those near a power of two make words carry.
  const bool is_large = drawn.OneIn(3);
  call.index_base = drawn.Size(is_large ? (drawn.Between(1, 9) << 30) - drawn.Length(100)
                                        : drawn.Between(0, 9999));
  View places = {.offset = call.index_base, .strides = ExprList(src.strides.size(), 0)};
  places.strides[call.reduced_axes[0]] = 1;
  return drawn.Offsets(places);
}

TEST(DeviceReductions, ArgMaxTakesTheFirstGreatestOrNan) {
  CheckDrawnCalls(150, [](DrawnCall& drawn) {
    const DType dtype =
        drawn.Pick({DType::kFloat32, DType::kFloat32, DType::kInt32, DType::kInt64});
    DrawReducedBox(drawn, Op::kArgMax, 2, 8000 / BytesOf(dtype));
    const View src = AddPaddedInput(drawn, dtype);
    const std::vector<int64_t> indices = DrawIndices(drawn, src);
    const View maxima = AddReducedOutput(drawn, dtype);
    const View places = AddReducedOutput(drawn, DType::kInt64);
    const std::vector<int64_t> from = drawn.Offsets(src);
    const std::vector<int64_t> to = drawn.Offsets(maxima);
    DrawValues(drawn, Op::kArgMax, src, from);
    DrawValues(drawn, Op::kArgMax, maxima, to);
    std::map<int64_t, Word> best;
    for (size_t i = 0; i < from.size(); ++i) {
      if (drawn.test.call.accumulate) best.try_emplace(to[i], WordAt(drawn, maxima, to[i]));
      const Word word = WordAt(drawn, src, from[i]);
      if (best.contains(to[i]) && !IsGreater(dtype, word, best[to[i]])) continue;
      best[to[i]] = word;
      drawn.Expect(maxima, to[i], BitsOf(dtype, word));
      drawn.Expect(places, to[i], indices[i]);
    }
  });
}

// A scheduler may count the padding among the kept columns.
TEST(DeviceReductions, ArgMaxOfPartsTakesColumnsOfJunk) {
  const auto view = [](TileId tile, DType dtype, int64_t pitch) {
    return View{tile, dtype, 0, {pitch, 1}};
  };
  // The values' tile ends after the first column of the last row, and the outputs' after one
  // element.
  const std::vector<int32_t> values = {1, 0, 0, 0, 0, 0, 0, 0, 2};
  const std::vector<int64_t> indices = {70, 0, 0, 0, 71, 0, 0, 0};
  const CallCase test = {
      .call = {.op = Op::kArgMax,
               .extents = {2, 4},
               .outputs = {view(2, DType::kInt32, 0), view(3, DType::kInt64, 0)},
               .inputs = {view(0, DType::kInt32, 8), view(1, DType::kInt64, 4)},
               .reduced_axes = {0}},
      .tiles = {{reinterpret_cast<const char*>(values.data()), 4 * values.size()},
                {reinterpret_cast<const char*>(indices.data()), 8 * indices.size()},
                std::string(4, '\0'),
                std::string(8, '\0')}};
  const CallResult result = RunCalls(TargetNamed("Ascend910B2"), {test})[0];
  ASSERT_EQ(result.fault, std::nullopt);
  EXPECT_EQ(result.tiles[3], test.tiles[1].substr(32, 8));
}

TEST(DeviceReductions, CumSumCarriesItsTotals) {
  CheckDrawnCalls(100, [](DrawnCall& drawn) {
    const DType dtype =
        drawn.Pick({DType::kFloat32, DType::kFloat32, DType::kInt32, DType::kInt64});
    DrawReducedBox(drawn, Op::kCumSum, 3, 16'000 / BytesOf(dtype));
    Call& call = drawn.test.call;
    call.reduced_axes.resize(1);
    call.exclusive = drawn.OneIn(2);
    const View src = AddPaddedInput(drawn, dtype);
    const View dst = call.outputs.emplace_back(drawn.AddTile(
        {.dtype = dtype, .strides = PaddedStrides(call.extents, dtype, call.extents.size() - 1)},
        call.extents));
    const View totals = AddReducedOutput(drawn, dtype);
    if (!call.accumulate && drawn.OneIn(2)) call.outputs.pop_back();
    const std::vector<int64_t> from = drawn.Offsets(src);
    const std::vector<int64_t> to = drawn.Offsets(dst);
    const std::vector<int64_t> lines = drawn.Offsets(totals);
    DrawValues(drawn, Op::kCumSum, src, from);
    DrawValues(drawn, Op::kCumSum, totals, lines);
    std::map<int64_t, Word> sums;
    for (size_t i = 0; i < from.size(); ++i) {
      Word& sum = sums.try_emplace(lines[i], call.accumulate ? WordAt(drawn, totals, lines[i]) : 0)
                      .first->second;
      const Word before =
          std::exchange(sum, FoldWords(Op::kCumSum, dtype, sum, WordAt(drawn, src, from[i])));
      drawn.Expect(dst, to[i], BitsOf(dtype, call.exclusive ? before : sum));
      if (call.outputs.size() > 1) drawn.Expect(totals, lines[i], BitsOf(dtype, sum));
    }
  });
}

TEST(DeviceReductions, TopKSortsStablyWithNanGreatest) {
  CheckDrawnCalls(100, [](DrawnCall& drawn) {
    const DType dtype =
        drawn.Pick({DType::kFloat32, DType::kFloat32, DType::kInt32, DType::kInt64});
    Call& call = drawn.test.call;
    const int64_t columns = drawn.Length(1500);
    const int64_t held = drawn.OneIn(2) ? 0 : drawn.Length(600);
    const int64_t k = held > 0 && !drawn.OneIn(4) ? held : held + drawn.Length(columns);
    const int64_t rows = drawn.Length(2200 / (held + columns + 32));
    call = {.op = Op::kTopK,
            .extents = {drawn.Size(rows), drawn.Size(columns)},
            .reduced_axes = {1},
            .accumulate = held > 0,
            .k = drawn.Size(k),
            .held = drawn.Size(held),
            .smallest = drawn.OneIn(2)};
    const View src = AddPaddedInput(drawn, dtype);
    const std::vector<int64_t> indices = DrawIndices(drawn, src);
    const ExprList kept = {call.extents[0], call.k};
    for (const DType type : {dtype, DType::kInt64})
      call.outputs.push_back(
          drawn.AddTile({.dtype = type, .strides = PaddedStrides(kept, type, 1)}, kept));
    const View& best = call.outputs[0];
    const View& places = call.outputs[1];
    const std::vector<int64_t> from = drawn.Offsets(src);
    const std::vector<int64_t> to = OffsetsIn(best, kept, drawn.test.symbols);
    const std::vector<int64_t> at = OffsetsIn(places, kept, drawn.test.symbols);
    bool has_nan = DrawValues(drawn, Op::kTopK, src, from);
    if (held > 0) has_nan |= DrawValues(drawn, Op::kTopK, best, to);
    // The price is for rows without NaN, and with as many held as are kept.
    drawn.checks_price = !has_nan && (held == 0 || held == k);
    for (int64_t row = 0; row < rows; ++row) {
      std::vector<std::pair<uint64_t, uint64_t>> ranked;
      for (int64_t i = row * k; i < row * k + held; ++i)
        ranked.emplace_back(drawn.Get(best, to[i]), drawn.Get(places, at[i]));
      for (int64_t i = row * columns; i < (row + 1) * columns; ++i)
        ranked.emplace_back(drawn.Get(src, from[i]), indices[i]);
      std::ranges::stable_sort(ranked, [&](const auto& a, const auto& b) {
        const auto word = [&](const uint64_t& bits) {
          return replay::Decode(dtype, reinterpret_cast<const uint8_t*>(&bits));
        };
        return call.smallest ? IsGreater(dtype, word(b.first), word(a.first))
                             : IsGreater(dtype, word(a.first), word(b.first));
      });
      for (int64_t i = 0; i < k; ++i) {
        drawn.Expect(best, to[row * k + i], ranked[i].first);
        drawn.Expect(places, at[row * k + i], ranked[i].second);
      }
    }
  });
}

}  // namespace
}  // namespace tilesmith
