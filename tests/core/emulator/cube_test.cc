// The cube's calls: their values, and each fault beside the nearest program that is right.
#include <gtest/gtest.h>

#include <limits>
#include <string>

#include "tests/core/emulator/cube_cases.h"

namespace tilesmith::emulator {
namespace {

using enum FaultKind;
using Fails = ExpectedFault;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// clang-format off
TEST(Cube, Values) {
  CheckOn("__cube__", {
      // Row 1 of x is 8 to 15, which add up to 92.
      {"auto c = In<CO1>(); Mmad(c, Rows<A2>(x, 16), Full<B2>(1.0f), Sizes(2, 16, 8)); Stored(w, c, {0, 16});", Values{28, 92}},
      // A single row is read as a dense vector.
      {"auto c = In<CO1>(); Mmad(c, Rows<A2>(x, 16), Full<B2>(1.0f), Sizes(1, 16, 16)); Stored(w, c, {0});", Values{120}},
      {"auto c = In<CO1>(); auto p = Sizes(1, 16, 16); p.disableGemv = true; Mmad(c, Rows<A2>(x, 16), Full<B2>(1.0f), p); All(); Fixpipe(y, c, Out(1, 1));",
       OnCube(kUninitialised, "byte 0 of y"), k950},
      // Nd2Nz fills a row's last block with zeros.
      {"auto c = In<CO1>(); Mmad(c, Rows<A2>(x, 16, 3), Full<B2>(1.0f), Sizes(2, 16, 8)); Stored(w, c, {16});", Values{27}},
      {"auto l1 = In<A1>(); DataCopy(l1, x, Nd2NzParams(2, 1, 8, 100, 8, 1, 1, 16)); All(); DataCopy(w, l1, 24); Show(w, {0, 17});", Values{0, 101}, k910B},
      {"auto c = Sums(2.0f, 3.0f); Mmad(c, Full<A2>(1.0f), Full<B2>(1.0f), Sizes(16, 16, 5, false)); Stored(w, c, {255});", Values{11}},
      {"auto a = In<A2, half>(); Fill(a, {1, 1, 0, 3}); auto c = In<CO1>(); Mmad(c, a, Full<B2, half>(2), Sizes(16, 16, 16)); Stored(w, c, {0});", Values{96}, k910B},
      {"auto l1 = In<A1>(), t = In<C2>(), c = In<CO1>(); DataCopy(l1, x, 16); All(); DataCopy(t, l1, 16);"
       "auto a = Full<A2>(1.0f), b = Full<B2>(1.0f); Mmad(c, a, b, t, Sizes(16, 16, 2, false)); Stored(w, c, {0, 31});"
       "Mmad(c, a, b, t, Sizes(16, 16, 2)); Stored(w, c, {31}); Mmad(c, a, b, {16, 16, 1, 0, true, false}); Stored(w, c, {31});", Values{2, 17, 2, 16}},
      // blockLen counts the source.
      {"auto l1 = In<A1, half>(); Fill(l1, {1, 2, 0, 1.5}); All(); auto t = In<C2>(128), c = In<CO1>(); DataCopy(t, l1, {1, __NPU_ARCH__ == 2201 ? 1 : 2, 0, 0});"
       "Mmad(c, Full<A2>(1.0f), Full<B2>(1.0f), t[16], Sizes(16, 16, 1, false)); Stored(w, c, {15});", Values{2.5}},
      {"auto l1 = In<A1, int32_t>(), t = In<C2, int32_t>(), c = In<CO1, int32_t>(); Fill(l1, {1, 2, 0, INT32_MAX - 1}); All(); DataCopy(t, l1, 16);"
       "Mmad(c, Full<A2, int8_t>(2), Full<B2, int8_t>(2), t, Sizes(16, 16, 1, false)); Stored(w, c, {0});", Values{INT32_MAX}},
      // Past 2^24, a float could not hold this odd sum.
      {"auto c = In<CO1, int32_t>(); Mmad(c, Full<A2, int8_t>(127, 64), Full<B2, int8_t>(127, 64), Sizes(16, 16, 2047)); Stored(w, c, {0});", Values{127 * 127 * 2047}},
      {"TQue<A1, 1> q; pipe.InitBuffer(q, 1, 512); auto t = q.AllocTensor<float>(); DataCopy(t, x, 128); q.EnQue(t); t = q.DeQue<float>();"
       "LoadData(In<A2>(), t, LoadData2DParams(0, 1, 1, 0, 0, false, 0)); q.FreeTensor(t); DataCopy(q.AllocTensor<float>(), x, 128);", Values{}},
      {"Show(pipe.AllocEventID<HardEvent::M_MTE1>());", Values{3}},
  });
}

TEST(Cube, Stores) {
  CheckOn("__cube__", {
      {"auto h = As<half>(w); Fixpipe(h, Sums(2049.0f, 1.0f), Out(1, 1, QuantMode_t::F322F16)); Fixpipe(h[1], Sums(1e5f, 1.0f), Out(1, 1, QuantMode_t::F322F16)); Show(h, {0, 1});", Values{2048, kInfinity}},
      {"SetCtrlSpr<48, 48>(0); Fixpipe(As<half>(w), Sums(1e5f, 1.0f), Out(1, 1, QuantMode_t::F322F16)); Show(As<half>(w), {0});", Values{65504}},
      {"Fixpipe(As<bfloat16_t>(w), Sums(259.0f, 1.0f), Out(1, 1, QuantMode_t::F322BF16)); Show(As<uint16_t>(w), {0});", Values{0x4382}},
      {"Fixpipe(w, Sums(-2.0f, 1.0f), Out(1, 1, QuantMode_t::NoQuant, 0, true)); Show(w, {0});", Values{0}},
      {"Fixpipe(y, Sums(2.0f, 1.0f), Out(2, 3)); Show(y, {2, 3, 18, 32});", Values{2, 0, 2, 0}},
      // The scale loses its last 13 bits, and so is 1.
      {"Fixpipe(As<half>(w), Sums<int8_t>(40, 50), Out(1, 1, QuantMode_t::DEQF16, Word(1.0009f))); Show(As<half>(w), {0});", Values{2000}},
      {"Fixpipe(As<half>(w), Sums<int8_t>(5, 3), Out(1, 1, QuantMode_t::DEQF16, Word(1) | 17LL << 32)); Show(As<half>(w), {0});", Values{3}, k910B},
      {"auto b = As<int8_t>(w); auto c = Sums<int8_t>(5, 1); Fixpipe(b, c, Out(1, 1, QuantMode_t::REQ8, Word(0.5f, -3, 1)));"
       "Fixpipe(b[1], c, Out(1, 1, QuantMode_t::REQ8, Word(100, -200, 1))); Show(b, {0, 1});", Values{-1, 55}},
      {"Fixpipe(As<uint8_t>(w), Sums(100.0f, 2.0f), Out(1, 1, QuantMode_t::QF322B8_PRE, Word(1, 7))); Show(As<uint8_t>(w), {0});", Values{207}},
      {"Fixpipe(w, Sums(3.0f, 1.0f), Out(1, 1, QuantMode_t::QF322F32_PRE, Word(-2), true)); Show(w, {0});", Values{-6}, k950},
      {"auto s = Scales(y); Fixpipe(As<half>(w), Sums<int8_t>(2, 1), s, Out(2, 16, QuantMode_t::VDEQF16)); Show(As<half>(w), {0, 31});", Values{2, 32}},
      {"auto s = Scales(y); auto c = Sums<int8_t>(2, 1); auto f = In<FB, uint64_t>(); DataCopy(f, s, {1, 1, 0, 0}); SetFixPipeConfig(f); SetFixpipeNz2ndFlag(1, 0, 0); All();"
       "DataCopy(As<half>(w), c, DataCopyCO12DstParams(16, 1, 16, 16, QuantMode_t::VDEQF16, 0, false, true)); Show(As<half>(w), {15});", Values{32}},
      // Column 9 of row 1 goes to the second half of the fractal.
      {"auto c = In<CO1>(); Mmad(c, Full<A2>(1.0f), Rows<B2>(x, 16), Sizes(16, 16, 1)); All(); FixpipeParamsV220 p(16, 2, 16, __NPU_ARCH__ == 2201 ? 2 : 16, false);"
       "p.isChannelSplit = true; Fixpipe<float, float, CFG_NZ>(w, c, p); Show(w, {9, 25});", Values{8, 72}},
      {"auto c = In<CO1>(); Mmad(c, Rows<A2>(x, 16), Full<B2>(1.0f), Sizes(16, 16, 1)); All(); FixpipeParamsArch3510<> p(1, 1, 16, 1); p.params = {2, 3, 5};"
       "Fixpipe(w, c, p); Show(w, {0, 5});", Values{0, 24}, k950},
  });
}

TEST(Cube, ArgumentsAndBounds) {
  CheckOn("__cube__", {
      {"Mmad(In<CO1>(), In<A2, half>(), In<B2>(), Sizes(1, 1, 1));", OnCube(kDType, "half by float")},
      {"Mmad(In<CO1>(), In<A2, int8_t>(), In<B2, int8_t>(), Sizes(1, 1, 1));", OnCube(kDType, "into float")},
      {"Mmad(In<CO1>(), In<B2>(), In<B2>(), Sizes(1, 1, 1));", OnCube(kPlacement, "in L0A, not in L0B")},
      {"Mmad(In<CO1>(2048)[128], In<A2>(), In<B2>(), Sizes(1, 1, 1));", OnCube(kAlignment, "1024 B")},
      {"In<A2>(32); Mmad(In<CO1>(), In<A2>(), In<B2>(), Sizes(1, 1, 1));", OnCube(kAlignment, "512 B")},
      {"Mmad(In<CO1>(), In<A2>(), In<B2>(), Sizes(1, 1, 4096));", OnCube(kRange, "k 4096")},
      {"Mmad(In<CO1>(), In<A2>(), In<B2>(), {1, 1, 1, 3, false, true});", OnCube(kRange, "unitFlag")},
      {"auto p = Sizes(1, 1, 1); p.kDirectionAlign = true; Mmad(In<CO1>(), In<A2>(), In<B2>(), p);", OnCube(kRange, "kDirectionAlign"), k950},
      {"Mmad(In<CO1>(), In<A2>(), In<B2>(), Sizes(17, 1, 1));", OnCube(kBounds, "[0, 2048) of a buffer in L0C")},
      {"Mmad(In<CO1>(), In<A2>(), In<B2>(), Sizes(2, 1, 17));", OnCube(kBounds, "a buffer in L0A")},
      {"Mmad(In<CO1>(2048), In<A2>(), In<B2>(), In<C2>(64), Sizes(1, 17, 1, false));", OnCube(kBounds, "the bias table")},
      {"In<A1>(512 * 1024);", OnCube(kBounds, "takes L1"), k910B},
      {"In<A1>(512 * 1024); In<A2>(65536); In<B2>(65536); In<CO1>(256 * 1024); In<C2>(4096); In<FB>(4096);", Values{}, k950},
      {"In<B2>(65536 + 1);", OnCube(kBounds, "takes L0B")},
      {"In<CO1>(128 * 1024 + 1);", OnCube(kBounds, "takes L0C"), k910B},
      {"In<C2>(1025);", OnCube(kBounds, "takes the bias table"), k910B},
      {"In<FB>(2049);", OnCube(kBounds, "takes the fixpipe buffer"), k910B},
      {"DataCopy(In<A1>(), x, Nd2NzParams(1, 16, 17, 0, 16, 16, 1, 0));", OnCube(kBounds, "a buffer in L1")},
      {"DataCopy(In<A1>(), x, Nd2NzParams(1, 16, 16, 0, 16, 8, 1, 0));", OnCube(kOverlap, "twice")},
      {"DataCopy(In<A1>(), x, Nd2NzParams(1, 1, 8, 0, 0, 16, 1, 0));", OnCube(kRange, "srcDValue 0")},
      {"DataCopy(In<A1>(), x, Nd2NzParams(2, 1, 8, 8, 8, 16, 1, 12));", OnCube(kAlignment, "dstNzMatrixStride")},
      {"DataCopy(In<A2>(), x, 128);", OnCube(kPlacement, "from GM to L0A")},
      {"DataCopy(w, In<A1>(), 8);", OnCube(kPlacement, "from L1 to GM"), k950},
      {"DataCopy(In<C2>(), In<A1, bfloat16_t>(), {1, 1, 0, 0});", OnCube(kDType, "bfloat16_t"), k910B},
      {"DataCopy(In<C2>(), In<A1>(), {1, 1, 0, 0});", OnCube(kAlignment, "even"), k950},
      {"Fill(In<A1, int8_t>(), {1, 1, 0, 0});", OnCube(kDType, "int8_t")},
      {"Fill(In<A2>(), {1, 1, 0, 0});", OnCube(kPlacement, "in L1"), k950},
      {"LoadData(In<A2>(), In<A1>(), LoadData2DParams(0, 1, 1, 0, 0, true, 0));", OnCube(kDType, "2 B")},
      {"LoadData(In<A2>(), In<A1>(), LoadData2DParams(0, 1, 1, 0, 1, false, 0));", OnCube(kRange, "dstGap"), k950},
      {"LoadData(In<A2>(), In<A1>(), LoadData2DParamsV2(0, 0, 1, 1, 1, 1, true, 0));", OnCube(kAlignment, "even kStep"), k950},
      {"LoadData(In<B2>(), In<A1>(), LoadData3DParamsV2<float>{1, 16, 16, 16, 16, 0, 16});", OnCube(kRange, "mStartPt"), k910B},
      {"LoadData(In<A2>(), In<A1>(), LoadData3DParamsV2<float>{1, 16, 16, 16, 16});", OnCube(kDType, "transposition"), k910B},
      {"LoadDataWithTranspose(In<A2, half>(), In<A1, half>(), {0, 1, 1, 0, 0});", OnCube(kPlacement, "in L0B"), k950},
      {"LoadDataWithTranspose(In<B2, int8_t>(2048), In<A1, int8_t>(), {0, 2, 0, 0, 0});", OnCube(kOverlap, "twice")},
      {"Fixpipe(As<half>(w), In<CO1>(), Out(1, 1));", OnCube(kDType, "NoQuant")},
      {"Fixpipe(w, In<CO1>(), Out(1, 1, QuantMode_t::QF322F32_PRE));", OnCube(kDType, "QF322F32_PRE"), k910B},
      {"Fixpipe(As<half>(w), In<CO1, int32_t>(), Out(1, 1, QuantMode_t::DEQF16, Word(kInf)));", OnCube(kRange, "scale")},
      {"Fixpipe(As<half>(w), In<CO1, int32_t>(), Out(1, 1, QuantMode_t::VDEQF16));", OnCube(kPlacement, "scales in L1")},
      {"Fixpipe(w, In<CO1>(2048), Out(2, 17));", OnCube(kOverlap, "twice")},
      {"Fixpipe(w[1], In<CO1>(), Out(16, 16));", OnCube(kBounds, "of w")},
      {"DataCopy(w, In<CO1>(), DataCopyCO12DstParams(16, 1, 16, 16, QuantMode_t::NoQuant, 0, false, true));", OnCube(kResource, "SetFixpipeNz2ndFlag")},
      {"In<A1>().GetValue(0);", OnCube(kPlacement, "not in L1")},
      {"auto a = New(); Abs(a, a, 8);", OnCube(kPlacement, "PIPE_V")},
      {"DataCopy(New(), x, 8);", OnCube(kPlacement, "uses UB")},
      {"SetFlag<HardEvent::MTE2_S>(0);", OnCube(kPlacement, "event with S")},
      {"DataCopy(In<A1>(), x, 8);", Fails{kPlacement, "uses L1"}, {}, 1, "__mix__(0, 1)"},
      {"SetFlag<HardEvent::M_FIX>(0);", Fails{kPlacement, "PIPE_M"}, {}, 1, "__mix__(0, 1)"},
  });
}

TEST(Cube, JunkAndRaces) {
  // `big` is ten fractals of C.
  const std::string operands = "auto a = Full<A2>(1.0f, 10), b = Full<B2>(1.0f), c = In<CO1>(10240); auto big = Sizes(160, 16, 8);";
  const std::string move = "LoadData(l0, l1, LoadData2DParams(0, 1, 1, 0, 0, false, 0));";
  CheckOn("__cube__", {
      // Rows that were never loaded spoil their own results, and no others.
      {"auto c = In<CO1>(); Mmad(c, Rows<A2>(x, 3), Rows<B2>(x, 2), Sizes(16, 16, 8)); All(); Fixpipe(y, c, Out(3, 2));", Values{}},
      {"auto c = In<CO1>(); Mmad(c, Rows<A2>(x, 3), Rows<B2>(x, 2), Sizes(16, 16, 8)); All(); Fixpipe(y, c, Out(4, 2));", OnCube(kUninitialised, "byte 192 of y")},
      {"auto c = In<CO1>(); Mmad(c, Rows<A2>(x, 3), Rows<B2>(x, 2), Sizes(16, 16, 8)); All(); Fixpipe(y, c, Out(3, 3));", OnCube(kUninitialised, "byte 8 of y")},
      // Junk within k spoils a sum even against zeros.
      {"auto c = In<CO1>(); Mmad(c, Rows<A2>(x, 16), Full<B2>(0.0f), Sizes(16, 16, 9)); All(); Fixpipe(y, c, Out(1, 1));", OnCube(kUninitialised, "byte 0 of y")},
      {"auto c = Sums(1.0f, 1.0f); Mmad(c, Full<A2>(1.0f), Full<B2>(1.0f), Sizes(16, 15, 1)); All(); Fixpipe(y, c, Out(1, 16));", OnCube(kUninitialised, "byte 60 of y")},
      {operands + "Mmad(c, a, b, Sizes(16, 16, 8, false)); All(); Fixpipe(y, c, Out(1, 1));", OnCube(kUninitialised, "byte 0 of y")},
      {operands + "Mmad(c, a, b, In<C2>(), Sizes(16, 16, 8, false)); All(); Fixpipe(y, c, Out(1, 1));", OnCube(kUninitialised, "byte 0 of y")},

      {"auto l1 = In<A1>(), l0 = In<A2>(); DataCopy(l1, x, 128);" + move, OnCube(kRace, "MTE2_MTE1")},
      {"auto l1 = In<A1>(), l0 = In<A2>();" + move + "DataCopy(l1, x, 128);", OnCube(kRace, "MTE1_MTE2")},
      {"auto l1 = In<A1>(), l0 = In<A2>();" + move + "Mmad(In<CO1>(), l0, In<B2>(), Sizes(2, 2, 2));", OnCube(kRace, "MTE1_M")},
      {"auto l1 = In<A1>(), l0 = In<A2>(); Mmad(In<CO1>(), l0, In<B2>(), Sizes(2, 2, 2));" + move, OnCube(kRace, "M_MTE1")},
      {"auto l1 = In<A1>(); Fill(l1, {1, 1, 0, 0}); DataCopy(l1, x, 8);", OnCube(kRace, "PIPE_MTE2")},
      {operands + "Mmad(c, a, b, big); Fixpipe(w, c, Out(1, 1));", OnCube(kRace, "M_FIX")},
      {operands + "Fixpipe(w, c, Out(1, 1)); Mmad(c, a, b, big);", OnCube(kRace, "FIX_M")},
      {operands + "Mmad(c, a, b, big); Mmad(c, a, b, big);", Values{}},
      {operands + "big.m = 159; Mmad(c, a, b, big); Mmad(c, a, b, big);", OnCube(kRace, "PIPE_M>")},
      {operands + "big.m = 159; Mmad(c, a, b, big); PipeBarrier<PIPE_M>(); Mmad(c, a, b, big);", Values{}},
      {"auto c = In<CO1>(); Fixpipe(w, c, Out(1, 1)); Fixpipe(w, c, Out(1, 1));", Values{}},
      {"auto c = In<CO1>(); Fixpipe(w, c, Out(1, 8)); DataCopy(In<A1>(), w, 8);", OnCube(kRace, "FIX_MTE2")},
      {"Fixpipe(As<half>(w), In<CO1, int32_t>(), Scales(y), Out(1, 16, QuantMode_t::VDEQF16));", OnCube(kRace, "MTE2_FIX")},
      {"SetFlag<HardEvent::M_MTE1>(0);", OnCube(kFlag, "M_MTE1 flag 0")},
  });
}
// clang-format on

}  // namespace
}  // namespace tilesmith::emulator
