// What each call computes, above all where the chip differs from the op's plain meaning.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "tests/core/emulator/cases.h"

namespace tilesmith::emulator {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();

// clang-format off
TEST(Values, Arithmetic) {
  CheckCases({
      {"auto a = Of({6, -3}), b = Of({2, 4}), d = New();"
       "Add(d, a, b, 2); Show(d, 2); Sub(d, a, b, 2); Show(d, 2); Mul(d, a, b, 2); Show(d, 2);"
       "Div(d, a, b, 2); Show(d, 2); Max(d, a, b, 2); Show(d, 2); Min(d, a, b, 2); Show(d, 2);",
       Values{8, 1, 4, -7, 12, -12, 3, -0.75, 6, 4, 2, -3}},
      {"auto a = Of<int32_t>({6, -3}), d = New<int32_t>();"
       "Adds(d, a, 2, 2); Show(d, 2); Muls(d, a, 2, 2); Show(d, 2); Maxs(d, a, 2, 2); Show(d, 2);"
       "Mins(d, a, 2, 2); Show(d, 2); Relu(d, a, 2); Show(d, 2);",
       Values{8, -1, 12, -6, 6, 2, 2, -3, 6, 0}},
      {"auto a = Of({4, -4}), d = New(); Sqrt(d, a, 2); Show(d, 2); Abs(d, a, 2); Show(d, 2);"
       "LeakyRelu(d, a, 0.25f, 2); Show(d, 2); Exp(d, a, 1); Show(d, 1); Ln(d, a, 1); Show(d, 1);",
       Values{2, kNan, 4, 4, 4, -1, std::exp(4.0F), std::log(4.0F)}},
      {"auto a = Of({2}), b = Of({3}), d = Of({10}); Axpy(d, a, 4.0f, 1); Show(d, 1);"
       "MulAddDst(d, a, b, 1); Show(d, 1); FusedMulAdd(d, a, b, 1); Show(d, 1);"
       "auto h = Iota<half>(), one = Of<half>({1}); d = Of({1}); MulAddDst(d, h, one, 128); Show(d, {127});",
       Values{18, 24, 51, 128}},
      // Halves round to even and overflow, and integers wrap.
      {"auto a = Of<half>({2048, 2050, 65504}), b = Of<half>({1, 1, 16}); Add(a, a, b, 3); Show(a, 3);"
       "auto i = Of<int16_t>({32767}); Add(i, i, i, 1); Show(i, 1);",
       Values{2048, 2052, kInf, -2}},
      {"auto a = Of({kNan, 1, -0.0f}), b = Of({1, kNan, 0}), d = New();"
       "Max(d, a, b, 3); Show(d, 3); Min(d, a, b, 3); Show(d, 3); Relu(d, a, 3); Show(d, 3);",
       Values{kNan, kNan, 0, kNan, kNan, -0.0, kNan, 1, 0}},
      {"auto a = Of({3, 0}), d = New(); Reciprocal(d, a, 2); Show(d, 2); Rsqrt(d, a, 1); Show(d, 1);",
       Values{341 / 1024.0, kInf, 296 / 512.0}},
      {"auto a = Of({0x1p-126f}), b = Of({2}); Div(a, a, b, 1); Show(a, 1);", Values{0x1p-127}, k910B},
      {"auto a = Of({0x1p-126f}), b = Of({2}); Div(a, a, b, 1); Show(a, 1);", Values{0}, k950},
      {"auto a = Of<int16_t>({-8, 6}), b = Of<int16_t>({12}), d = New<int16_t>();"
       "And(d, a, b, 2); Show(d, 2); Or(d, a, b, 2); Show(d, 2); Not(d, a, 2); Show(d, 2);"
       "ShiftRight<int16_t>(d, a, 2, 2); Show(d, 2); ShiftLeft<int16_t>(d, a, 13, 2); Show(d, 2);"
       "auto u = a.ReinterpretCast<uint16_t>(); ShiftRight<uint16_t>(u, u, 12, 1); Show(u, 1);",
       Values{8, 4, -4, 14, 7, -7, -2, 1, 0, -16384, 15}},
      {"auto a = Of<int16_t>({17}); ShiftRight<int16_t>(a, a, 5, 1, 1, {}, true); Show(a, 1);", Values{1}, k910B},
      {"auto a = Of<int64_t>({-7, int64_t{1} << 40}), b = Of<int64_t>({2}), d = New<int64_t>();"
       "Div(d, a, b, 2); Show(d, 2); Subs(d, int64_t{1}, a, 1); Show(d, 1); Neg(d, a, 1); Show(d, 1);"
       "auto u = Of<uint8_t>({200}); Maxs<uint8_t>(u, u, 100, 1); Show(u, 1);",
       Values{-3, 0x1p39, 8, 7, 200}, k950},
  });
}

TEST(Values, MasksAndStrides) {
  CheckCases({
      {"auto a = Iota(), d = Of({-1}); Adds(d, a, 0.0f, 67); Show(d, {66, 67});", Values{66, -1}},
      {"auto a = Iota(), d = Of({-1}); Adds(d, a, 0.0f, 10, 2, {2, 3, 4, 1});"
       "Show(d, {7, 8, 16, 17, 18, 32, 49});",
       Values{7, -1, 24, 25, -1, 8, 33}},
      {"auto a = Iota<half>(), d = Of<half>({-1}); uint64_t bits[2] = {5, 2};"
       "Abs(d, a, bits, 2, {}); Show(d, {0, 1, 2, 64, 65, 130});",
       Values{0, -1, 2, -1, 65, 130}},
      {"auto a = Iota(), d = Of({-1}); SetMaskCount(); SetVectorMask<float, MaskMode::COUNTER>(130);"
       "Add<float, false>(d, a, a, MASK_PLACEHOLDER, 1, {1, 1, 0, 8, 8, 0}); Show(d, {9, 129, 130});",
       Values{10, 130, -1}},
      {"auto a = Iota(), d = Of({0}); Add(d, a, d, 64, 3, {1, 1, 1, 0, 8, 0}); Show(d, {1});", Values{1 + 65 + 129}},
      {"auto d = Of({0}); Duplicate(d, 5.0f, 3, 2, 1, 1); Show(d, {2, 3, 10});", Values{5, 0, 5}},
      // In counter mode, Copy's mask counts one repeat.
      {"auto a = Iota(), d = Of({-1}); SetMaskCount(); Copy(d, a, 70, 2, {1, 1, 10, 1}); Show(d, {69, 70, 80, 149});",
       Values{69, -1, 8, 77}},
  });
}

TEST(Values, Saturation) {
  CheckCases({
      {"SetCtrlSpr<48, 48>(0); auto a = Of<half>({60000, -60000, kNan, 1}); Add(a, a, a, 4); Show(a, 4);", Values{65504, -65504, 0, 2}},
      {"SetCtrlSpr<48, 48>(0); SetCtrlSpr<48, 48>(1); auto a = Of<half>({60000}); Add(a, a, a, 1); All(); Show(a.GetValue(0) == kInf);", Values{1}},
      {"SetCtrlSpr<48, 48>(0); auto a = Of({kInf}); Add(a, a, a, 1); All(); Show(a.GetValue(0) == kInf);", Values{1}},
      {"SetCtrlSpr<48, 48>(0); auto a = New<uint16_t>(); Cast(a.ReinterpretCast<bfloat16_t>(), Of({kInf, kNan}), kRint, 2); Show(a, 2);", Values{0x7F7F, 0}},
      {"SetCtrlSpr<48, 48>(0); auto a = New<half>(); WholeReduceSum(a, Of<half>({60000}), 2, 1, 1, 1, 8); Show(a, 1);", Values{65504}},
      {"SetSaturationFlag<SaturationMode::FLOAT>(true); Show(GetCtrlSpr<48, 48>()); Show(GetSaturationFlag<SaturationMode::CAST>());", Values{0, 1}, k910B},
      {"SetSaturationFlag<SaturationMode::CAST>(false); auto a = New<int16_t>(); Cast(a, Of<int32_t>({65537}), kNone, 1); Show(a, 1);", Values{1}, k910B},
  });
}

TEST(Values, Casts) {
  CheckCases({
      {"auto a = Of({2.5f, -2.5f, 1.25f}); auto d = New<int32_t>();"
       "for (int mode = 1; mode <= 5; ++mode) { Cast(d, a, static_cast<RoundMode>(mode), 3); Show(d, 3); }",
       Values{2, -2, 1, 2, -3, 1, 3, -2, 2, 3, -3, 1, 2, -2, 1}},
      {"auto a = Of({40000, -kInf, kNan}); auto d = New<int16_t>(); Cast(d, a, kRint, 3); Show(d, 3);"
       "auto l = New<int64_t>(); Cast(l, Of({kInf, -1e30f}), kRint, 2); Show(l, 2);"
       "Cast(d, Of<int32_t>({70000, -70000}), kNone, 2); Show(d, 2);",
       Values{32767, -32768, 0, 0x1p63, -0x1p63, 32767, -32768}},
      {"auto d = New<half>(); Cast(d, Of({2049, 2048}), RoundMode::CAST_ODD, 2); Show(d, 2);"
       "Cast(d, Iota<uint8_t>(), kNone, 200); Show(d, {199});"
       "SetDeqScale(half(0.5f)); Cast(d, Of<int32_t>({7}), kNone, 1); Show(d, 1);",
       Values{2050, 2048, 199, 3.5}},
      {"auto n = New<int4b_t>(); auto h = New<half>(); Cast(n, Of<half>({-9, 2, 100}), kRint, 200); All();"
       "Cast(h, n, kNone, 200); Show(h, {0, 1, 197}); Show(n.ReinterpretCast<uint8_t>(), 1);",
       Values{-8, 2, 7, 0x28}},
      // By way of double this would be a tie, and round down.
      {"auto d = New(); Cast(d, Of<int64_t>({(int64_t{1} << 60) + (int64_t{1} << 36) + 1}), kRint, 1); Show(d, 1);",
       Values{0x1p60 + 0x1p37}},
      {"auto b = New<bfloat16_t>(); Cast(b, Of({259}), kRint, 1); All(); Show(ToFloat(b.GetValue(0)));", Values{260}},
      {"auto a = Iota(); auto h = a.ReinterpretCast<half>(); Cast(h, a, kNone, 200); Show(h, {199});", Values{199}},
      {"auto a = Of({-0.0f}); Cast(a, a, kRint, 1); Show(a, 1);", Values{0}, k910B},
  });
}

TEST(Values, CompareAndSelect) {
  CheckCases({
      {"auto a = Of({1, 2, 3, 2}), b = Of({2}); auto m = New<uint8_t>();"
       "for (int mode = 0; mode < 6; ++mode) { Compare(m, a, b, static_cast<CMPMODE>(mode), 64); Show(m, 1); }",
       Values{0x11, 0x44, 0xAA, 0xBB, 0xEE, 0x55}},
      {"auto m = New<uint8_t>(); Compares(m, Of({kNan, 1}), 0.0f, CMPMODE::NE, 64); Show(m, 1);", Values{0xAA}, k910B},
      {"auto m = Of<uint8_t>({7}); CompareScalar(m, Of({1}), 1.0f, CMPMODE::EQ, 100); Show(m, {7, 8});",
       Values{255, 7}, k910B},
      {"auto a = Iota(), b = Of({-1}), d = New(); auto m = New<uint8_t>();"
       "Compares(m, a, 70.0f, CMPMODE::LT, 128); All();"
       "Select(d, m, a, b, kTwoTensors, 100); Show(d, {69, 70});"
       "Select(d, m, a, 9.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64, 2, {}); Show(d, {69, 70});"
       "Select(d, m, a, b, SELMODE::VSEL_CMPMASK_SPR, 100); Show(d, {70});",
       Values{69, -1, 69, 9, 70}},
  });
}

TEST(Values, Reductions) {
  CheckCases({
      {"auto a = Iota(), d = Of({-1}); WholeReduceSum(d[1], a, 3, 2, 2, 1, 8); Show(d, 4);", Values{-1, 3, -1, 195}},
      // Left to right, each 1 would be lost.
      {"auto a = Of<half>({2048, 0, 1, 1}); WholeReduceSum(a, a, 4, 1, 1, 1, 8); Show(a, 1);", Values{2050}},
      {"auto a = Of({1, 5, 5, 0}), d = New(); auto u = d.ReinterpretCast<uint32_t>();"
       "WholeReduceMax(d, a, 64, 1, 1, 1, 8); Show(d, 1); Show(u, {1});"
       "WholeReduceMin(d, a, 64, 1, 1, 1, 8, ReduceOrder::ORDER_INDEX_VALUE); Show(u, 1); Show(d, {1});"
       "ReduceRepeat<ReduceType::MAX>(d, a, 64, 2, 1, 1, 8, ReduceOrder::ORDER_ONLY_INDEX); Show(u, 2);",
       Values{5, 1, 3, 0, 1, 1}},
      {"auto d = Of({-1}); BlockReduceMax(d, Iota(), 2, 10, 1, 1, 8); Show(d, {0, 1, 2, 9});", Values{7, 9, -1, 73}, k910B},
      {"auto d = Of({-1}); BlockReduceMax(d, Iota(), 2, 10, 1, 1, 8); Show(d, {0, 1, 2, 9});", Values{7, 9, -kInf, 73}, k950},
  });
}

TEST(Values, Rearranging) {
  CheckCases({
      {"auto d = New(); Brcb(d, Iota(), 2, {2, 1}); Show(d, {7, 8, 16, 31});", Values{0, 8, 1, 9}},
      {"auto d = New<int32_t>(); CreateVecIndex(d, -2, 150); Show(d, {0, 9, 149});", Values{-2, 7, 147}},
      {"auto d = New<half>(); Gather(d, Iota<half>(), Of<uint32_t>({6, 0, 2}), 20, 131); Show(d, {0, 1, 130});",
       Values{13, 10, 10}},
      {"auto a = Iota(), d = New(); uint64_t kept; GatherMask(d, a, 4, false, 0, {1, 2, 8, 0}, kept);"
       "Show(kept); Show(d, {0, 1, 31});"
       "GatherMask(d, a, Of<uint32_t>({9}), true, 70, {1, 2, 10, 0}, kept); Show(kept); Show(d, {1, 5, 6});",
       Values{32, 1, 5, 125, 12, 3, 67, 80}},
      {"auto a = Iota<half>(); Transpose(a, a); Show(a, {1, 16, 35});", Values{16, 1, 50}},
      {"auto a = Iota(), d = New(); uint64_t to[16], from[16];"
       "for (int i = 0; i < 16; ++i) to[i] = d.GetPhyAddr(8 * i), from[i] = a.GetPhyAddr(8 * i);"
       "TransDataTo5HD<float>(to, from, {false, false, 1, 0, 0}); Show(d, {1, 8, 16});"
       "TransDataTo5HD<float>(to, from, {false, false, 1, 0, 16}); Show(d, 1);",
       Values{8, 64, 1, 128}},
      {"auto d = New(), e = New(); auto u = e.ReinterpretCast<uint32_t>();"
       "Sort32(d, Of({1, 3, 2, 3}), Iota<uint32_t>(), 2); All(); const uint16_t lengths[4] = {32, 32};"
       "MrgSort(e, MrgSortSrcList<float>(d, d[64], d, d), {lengths, false, 3, 1});"
       "Show(e, {0, 64, 126}); Show(u, {1, 3, 33, 127});",
       Values{3, 2, 1, 1, 3, 33, 60}},
  });
}

TEST(Values, HighLevelMath) {
  CheckCases({
      {"auto a = Of({-1.5f}), d = New(); auto t = New<uint8_t>();"
       "Erf(d, a, t, 1); Show(d, 1); Tanh(d, a, t, 1); Show(d, 1); Sin(d, a, t, 1); Show(d, 1);"
       "Floor(d, a, t, 1); Show(d, 1); Ceil(d, a, t, 1); Show(d, 1); Sign(d, a, t, 1); Show(d, 1);"
       "Power(d, a, 2.0f, t, 1); Show(d, 1); Sigmoid(d, Of({0}), t, 1); Show(d, 1);",
       Values{static_cast<float>(std::erf(-1.5)), static_cast<float>(std::tanh(-1.5)),
              static_cast<float>(std::sin(-1.5)), -2, -1, -1, 2.25, 0.5}},
      {"auto a = Iota(), d = New(), last = New(); auto t = New<uint8_t>();"
       "CumSum(d, last, a, t, {2, 8}); Show(d, {7, 9}); Show(last, {7});"
       "static constexpr CumSumConfig kDown = {false, false, false};"
       "CumSum<float, kDown>(d, last, a, t, {3, 8}); Show(d, {17});",
       Values{28, 17, 92, 27}},
      {"auto a = Iota(), d = New(); auto t = New<uint8_t>(); const uint32_t to[] = {3, 8}, column[] = {3, 1}, row[] = {1, 8};"
       "Broadcast<float, 2, 1>(d, a, to, column, t); Show(d, {23}); Broadcast<float, 2, 0>(d, a, to, row, t); Show(d, {23});",
       Values{2, 7}},
  });
}

TEST(Values, Copies) {
  CheckCases({
      {"auto d = Of({-1}); DataCopy(d, x[1], 15); Show(d, {7, 8}); DataCopy(d, x, {2, 1, 2, 1}); Show(d, {8, 16});",
       Values{8, -1, -1, 24}},
      {"auto d = Of({-1}); DataCopyPad(d, x, DataCopyExtParams{2, 12, 4, 1, 0}, {true, 1, 1, 9.0f});"
       "Show(d, {0, 1, 3, 4, 7, 8, 17});",
       Values{9, 0, 2, 9, 9, -1, 4}},
      {"auto a = Iota(); DataCopyPad(y[1], a, DataCopyExtParams{2, 8, 1, 4, 0}); All(); DataCopy(a, y, 8); Show(a, 7);",
       Values{0, 0, 1, 0, 16, 17, 0}},
  });
}
// clang-format on

}  // namespace
}  // namespace tilesmith::emulator
