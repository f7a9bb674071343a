// Each fault, beside the nearest program that is right.
#include <gtest/gtest.h>

#include "tests/core/emulator/cases.h"

namespace tilesmith::emulator {
namespace {

using enum FaultKind;
using Fails = ExpectedFault;

constexpr const char* kMixed = "__schedmode__(1) __mix__(0, 1)";

// clang-format off
TEST(Faults, Arguments) {
  CheckCases({
      {"auto a = Of<bfloat16_t>({1});\nAdd(a, a, a, 8);", Fails{kDType, "Add does not take bfloat16_t"}, k910B},
      {"auto a = Of<bfloat16_t>({1});\nAdd(a, a, a, 8);", Values{}, k950},
      {"auto a = New<int8_t>(); Add(a, a, a, 8, 1, {});", Fails{kDType, "only in its count form"}, k950},
      {"auto a = New<int32_t>(); Compare(New<uint8_t>(), a, a, CMPMODE::LT, 64);", Fails{kDType, "EQ"}, k910B},
      {"Cast(New<uint16_t>(), New(), kRint, 8);", Fails{kDType, "float to uint16_t"}},
      {"Cast(New<int32_t>(), New(), kNone, 8);", Fails{kRoundMode, "CAST_NONE"}},
      {"Cast(New(), New<int32_t>(), kNone, 8);", Fails{kRoundMode, "CAST_NONE"}, k950},
      {"auto a = New(); Exp(a, a[68], 8);", Fails{kAlignment, "source"}},
      {"DataCopy(New()[1], x, 8);", Fails{kAlignment, "destination"}},
      {"WholeReduceMax(New()[1], New(), 64, 1, 1, 1, 8);", Fails{kAlignment, "8 B"}},
      {"Gather(New(), New(), Of<uint32_t>({2}), 0, 8);", Fails{kAlignment, "offsets"}},
      {"auto a = New(); Exp(a, a, 65, 1, {});", Fails{kRange, "mask 65"}},
      {"auto a = New(); uint64_t bits[2] = {1, 1}; Exp(a, a, bits, 1, {});", Fails{kRange, "beyond"}},
      {"auto a = New(); Exp(a, a, -1);", Fails{kRange, "count -1"}},
      {"auto a = New(); Exp(a, a, 0);", Fails{kRange, "count 0"}, k950},
      {"auto a = New(); Exp(a, a, 0);", Values{}, k910B},
      {"Exp(New(), New(), 64, 1, {0, 1, 8, 8});", Fails{kRange, "stride of 0"}},
      {"WholeReduceSum(New(), New(), 64, 256, 1, 1, 0);", Fails{kRange, "256"}},
      {"auto a = New<int16_t>(); ShiftLeft<int16_t>(a, a, 17, 8);", Fails{kRange, "17"}, k910B},
      {"DataCopyPad(y, New(), DataCopyExtParams{4096, 4, 0, 0, 0});", Fails{kRange, "4096"}},
      {"Erf(New(), New(), New<uint8_t>(736), 8);", Fails{kRange, "768 B of scratch"}, k910B},
      {"Sin(New(), Of({1e5f}), New<uint8_t>(), 8);", Fails{kRange, "65504"}},
      {"PipeBarrier<PIPE_S>();", Fails{kRange, "PIPE_S"}},
      {"SetFlag<HardEvent::V_S>(8);", Fails{kRange, "event id 8"}},
  });
}

TEST(Faults, OverlapAndBounds) {
  CheckCases({
      {"auto a = New(); Exp(a, a[8], 64);", Fails{kOverlap, "partly"}},
      {"auto a = New(); Exp(a[64], a, 128);", Fails{kOverlap, "earlier repeat"}},
      {"auto a = New(); Exp(a, a[64], 128);", Values{}},
      {"auto a = New(); Add(a, a, New(), 64, 2, {1, 1, 1, 0, 0, 8});", Fails{kOverlap, "earlier repeat"}},
      {"auto a = New(); Cast(a, a.ReinterpretCast<half>(), kNone, 64);", Fails{kOverlap, "partly"}},
      {"auto a = New(); Brcb(a, a, 1, {});", Fails{kOverlap, "both read and write"}},
      {"auto a = New(); Tanh(a, a, New<uint8_t>(), 8);", Fails{kOverlap, "both read and write"}},
      {"auto a = New(); Tanh(a, New(), a.ReinterpretCast<uint8_t>(), 8);", Fails{kOverlap, "scratch"}, k910B},
      {"auto a = New(64), b = New(); Exp(a, b, 17);", Fails{kBounds, "writes bytes [64, 96)"}},
      {"Gather(New(), New(), Of<uint32_t>({2048}), 0, 8);", Fails{kBounds, "reads bytes [2048, 2052)"}},
      {"DataCopy(New(), x[249], 8);", Fails{kBounds, "of x, which has 1024"}},
      {"DataCopy(x, New(), 8);", Fails{kBounds, "is an input"}},
      {"DataCopy(New(), Global(nullptr), 8);", Fails{kBounds, "outside every allocation"}},
      {"TBuf<> b; pipe.InitBuffer(b, 192 * 1024 + 1);", Fails{kBounds, "takes UB"}, k910B},
      {"TBuf<> b; pipe.InitBuffer(b, 64); b.GetWithOffset<float>(16, 32);", Fails{kBounds, "[32, 96)"}},
      {"auto m = New<uint8_t>(32); auto a = New(184 * 1024); Select(a, m, a, a, kTwoTensors, 8);", Fails{kBounds, "library"}, k910B},
      {"auto m = New<uint8_t>(32); auto a = New(184 * 1024 - 32); Select(a, m, a, a, kTwoTensors, 8);", Values{}},
  });
}

TEST(Faults, UninitialisedData) {
  CheckCases({
      {"auto a = New(); Muls(a, a, 0.0f, 8); All();\nDataCopy(y, a, 8); //!\n", Fails{kUninitialised, "byte 0 of y"}},
      {"auto a = Of({1}); DataCopyPad(a, x, DataCopyExtParams{1, 12, 0, 0, 0}, {true, 0, 0, 0.0f}); All();\n"
       "DataCopy(y, a, 8);", Fails{kUninitialised, "byte 12 of y"}},
      {"auto a = New(); DataCopy(a, w, 8); All(); DataCopy(y, a, 8);", Fails{kUninitialised, "byte 0 of y"}},
      {"auto a = New(); DataCopy(y, a, 8); All(); DataCopy(y, Of({1}), 8); DataCopy(w, a, 8);", Values{}},
      // Only the first 3 lanes are initialised, and so only 3 bits of the comparison.
      {"auto a = New(), d = New(); auto m = New<uint8_t>(); Duplicate(a, 1.0f, 3); All();"
       "Compares(m, a, 1.0f, CMPMODE::EQ, 64); All(); Select(d, m, Iota(), New(), kTwoTensors, 64); All();"
       "DataCopy(y, d, 8);", Fails{kUninitialised, "byte 12 of y"}},
      {"auto a = New<uint16_t>(); a.ReinterpretCast<uint8_t>().SetValue(0, 7); auto low = Of<uint16_t>({255});"
       "And(low, a, low, 1); ShiftLeft<uint16_t>(a[16], a, 8, 1); Show(low, 1); Show(a, {16});", Values{7, 7 * 256}},
      {"auto a = New(); Duplicate(a, 1.0f, 63); All(); WholeReduceSum(a, a, 64, 1, 1, 1, 8); All(); a.GetValue(0);",
       Fails{kUninitialised, "GetValue"}},
      {"auto t = Of<uint8_t>({1}); Erf(New(), Of({1}), t, 8); All(); t.GetValue(2047);", Fails{kUninitialised, "GetValue"}, k910B},
      {"Gather(New(), Iota(), New<uint32_t>(), 0, 8);", Fails{kUninitialised, "offset"}},
      {"Cast(New<half>(), Of<int32_t>({1}), kNone, 8);", Fails{kUninitialised, "SetDeqScale"}, k910B},
      // A block does not see what the one before it left in UB.
      {"auto a = New(); if (GetBlockIdx() == 0) a.SetValue(0, 1); a.GetValue(0);", Fails{kUninitialised, "GetValue", 1}, {}, 2},
  });
}

TEST(Faults, RacesOnOneCore) {
  CheckCases({
      {"auto a = New(); DataCopy(a, x, 8);\nAbs(a, a, 8);", Fails{kRace, "DataCopy at line 1 may still be writing; no MTE2_V"}},
      {"auto a = New(); DataCopy(a, x, 8); Sync<HardEvent::MTE2_V>(); Abs(a, a, 8);", Values{}},
      {"auto a = New(); SetFlag<HardEvent::MTE2_V>(0); DataCopy(a, x, 8); WaitFlag<HardEvent::MTE2_V>(0); Abs(a, a, 8);",
       Fails{kRace, "MTE2_V"}},
      {"auto a = Of({1}); DataCopy(y, a, 8); DataCopy(a, x, 8);", Fails{kRace, "may still be reading; no MTE3_MTE2"}},
      // Order is transitive, and all that follows a wait on S is after it.
      {"auto a = New(); DataCopy(a, x, 8); Sync<HardEvent::MTE2_V>(); Sync<HardEvent::V_MTE3>(); DataCopy(y, a, 8);", Values{}},
      {"auto a = New(); DataCopy(a, x, 8); Sync<HardEvent::MTE2_S>(); DataCopy(y, a, 8);", Values{}},
      {"auto a = Of({1}); Abs(a, a, 8); Abs(a, a, 8);", Fails{kRace, "PipeBarrier<PIPE_V>"}, k910B},
      {"auto a = Of({1}); Abs(a, a, 8); Abs(a, a, 8);", Values{}, k950},
      {"auto a = Of({1}); Abs(a, a, 8); PipeBarrier<PIPE_V>(); Abs(a, a, 8);", Values{}},
      {"auto a = Of({1}); Abs(a, a, 8); Sync<HardEvent::V_MTE3>(); Abs(a, a, 8);", Fails{kRace, "PIPE_V"}, k910B},
      {"auto a = New(); DataCopy(a, x, 8); DataCopy(a, x, 8);", Fails{kRace, "PIPE_MTE2"}},
      {"auto a = Of({1}); DataCopy(y, a, 8); DataCopy(y[7], a, 8);", Fails{kRace, "byte 28 of y"}},
      {"auto a = Of({1}); DataCopy(w, a, 8); DataCopy(New(), w, 8);", Fails{kRace, "MTE3_MTE2"}},
      {"auto a = New(), b = Of({1}); WholeReduceSum(a, b, 8, 1, 1, 1, 8); WholeReduceSum(a[1], b, 8, 1, 1, 1, 8);", Values{}},
      // A read on one pipe does not hide an earlier read on another.
      {"auto a = Of({1}); DataCopy(y, a, 8); Abs(New(), a, 8); Sync<HardEvent::V_MTE2>(); DataCopy(a, x, 8);", Fails{kRace, "MTE3_MTE2"}},
      {"auto a = New(); a.SetValue(0, 1); Abs(a, a, 1);", Fails{kRace, "S_V"}},
      {"auto a = Of({1}); Abs(a, a, 1); a.GetValue(0);", Fails{kRace, "V_S"}},
      {"auto a = Of({1}); Abs(a, a, 1); PipeBarrier<PIPE_V>(); CreateVecIndex(a, 0.0f, 64);", Fails{kRace, "V_S"}, k910B},
  });
}

TEST(Faults, AcrossCores) {
  CheckCases({
      {"DataCopyPad(y[GetBlockIdx()], Of({1}), DataCopyExtParams{1, 4, 0, 0, 0});", Values{}, {}, 9},
      {"DataCopyPad(y[GetBlockIdx()], Of({1}), DataCopyExtParams{1, 8, 0, 0, 0});", Fails{kRace, "on core 0", 1}, {}, 2},
      {"auto a = Of({1}); if (GetBlockIdx() == 1) DataCopy(y, a, 8); else DataCopy(a, y, 8);", Fails{kRace, "reading", 1}, {}, 2},
      {"auto a = New(); const int i = GetBlockIdx(); DataCopy(a, x[8 * i], 8); All(); DataCopy(w[8 * i], a, 8);"
       "SyncAll(); DataCopy(a, w[8 * (3 - i)], 8); Show(a, 1); SyncAll(); DataCopy(w[8 * i], a, 8);",
       Values{24, 16, 8, 0}, {}, 4, kMixed},
      {"auto a = Of({1}); SyncAll(); DataCopy(w, a, 8);", Fails{kRace, "SyncAll", 1}, {}, 2, kMixed},
      {"KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIV_1_0); SyncAll();", Values{}, {}, 2},
      {"SyncAll();", Fails{kDeadlock, "mixed kernel type"}, {}, 2},
      {"SyncAll();", Fails{kDeadlock, "only 4 run at once"}, {}, 5, kMixed},
      {"SyncAll<false>();", Fails{kDeadlock, "cube"}, {}, 2, kMixed},
      {"if (GetBlockIdx() > 0) SyncAll();", Fails{kDeadlock, "only 2 reach it", 1}, {}, 3, kMixed},
  });
}

TEST(Faults, TheScalarCache) {
  CheckCases({
      {"Show(x.GetValue(5)); Show(y.GetValue(5));", Values{5, 0}},
      {"DataCopy(w, Iota(), 8); All(); w.GetValue(5);", Fails{kCache, "stale"}},
      {"DataCopy(w, Iota(), 8); Clean(w); All(); w.GetValue(5);", Fails{kCache, "stale"}},
      {"DataCopy(w, Iota(), 32); All(); Clean(w); w.GetValue(16);", Fails{kCache, "stale"}},
      {"DataCopy(w, Iota(), 8); All(); Clean(w); Show(w.GetValue(5));", Values{5}},
      {"y.SetValue(0, 1);", Fails{kCache, "may not reach GM"}},
      {"y.SetValue(0, 1); All(); DataCopy(New(), y, 8); All(); Clean(y);", Fails{kCache, "may not reach GM"}},
      {"y.SetValue(16 * GetBlockIdx(), 1); Clean(y[16 * GetBlockIdx()]);", Values{}, {}, 2},
      {"y.SetValue(8 * GetBlockIdx(), 1); Clean(y);", Fails{kRace, "on core 0", 1}, {}, 2},
  });
}

TEST(Faults, FlagsResourcesAndCrashes) {
  CheckCases({
      {"SetFlag<HardEvent::V_S>(1);\nSetFlag<HardEvent::V_S>(1);", Fails{kFlag, "which line 1 set"}},
      {"SetFlag<HardEvent::V_MTE3>(1); //!\nAll();", Fails{kFlag, "V_MTE3 flag 1"}},
      {"SetFlag<HardEvent::V_S>(1); WaitFlag<HardEvent::V_S>(0);", Fails{kDeadlock, "V_S flag 0"}},
      {"auto id = pipe.AllocEventID<HardEvent::V_S>(); Show(pipe.FetchEventID(HardEvent::V_S));"
       "pipe.ReleaseEventID<HardEvent::V_S>(id); Show(pipe.FetchEventID(HardEvent::V_S));", Values{1, 0}},
      {"for (int i = 0; i < 8; ++i) pipe.AllocEventID<HardEvent::V_S>();\npipe.FetchEventID(HardEvent::V_S);", Fails{kResource, "all 8"}},
      {"TBuf<> b; for (int i = 0; i < 64; ++i) pipe.InitBuffer(b, 32);\npipe.InitBuffer(b, 32);", Fails{kResource, "64 buffers"}},
      {"TPipe second;", Fails{kResource, "second"}},
      {"LocalTensor<float> a(TPosition::VECCALC, 0, 8);", Fails{kResource, "static address"}},
      {"TQue<TPosition::VECIN, 1> q; pipe.InitBuffer(q, 1, 32); q.AllocTensor<float>();\nq.AllocTensor<float>();", Fails{kDeadlock, "free buffer"}},
      {"TQue<TPosition::VECIN, 1> q; pipe.InitBuffer(q, 1, 32); q.DeQue<float>();", Fails{kResource, "empty"}},
      {"GetBlockIdx(); //!\n*static_cast<volatile int*>(nullptr) = 1;", Fails{kCrash, "killed"}},
      {"GetBlockIdx(); //!\nconst auto dive = [](auto self) -> int { return self(self) + 1; }; dive(dive);", Fails{kCrash, "killed"}},
  });
}
// clang-format on

}  // namespace
}  // namespace tilesmith::emulator
