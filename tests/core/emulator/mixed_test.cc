// Kernels with both kinds of core, and the flags between cores.
#include <gtest/gtest.h>

#include <string>

#include "tests/core/emulator/cube_cases.h"

namespace tilesmith::emulator {
namespace {

using enum FaultKind;
using Fails = ExpectedFault;

// clang-format off
TEST(MixedKernels, Flags) {
  const std::string where = "Show(ASCEND_IS_AIC * 1000 + GetBlockIdx() * 100 + GetSubBlockIdx() * 10 + GetTaskRatio());";
  // The cube stores a row, which both vector cores load, `turns` times through one slot.
  const auto ring = [](int turns, const std::string& cube, const std::string& vector) {
    return "auto c = In<CO1>(), a = New(); if ASCEND_IS_AIC { c = Sums(2.0f, 3.0f); } w = w[16 * (GetBlockIdx() / GetTaskRatio())];"
           "for (int i = 0; i < " + std::to_string(turns) + "; ++i) { if ASCEND_IS_AIC { Fixpipe(w, c, Out(1, 16));" + cube +
           "} else {" + vector + "} } if ASCEND_IS_AIV { Show(a, 1); }";
  };
  const std::string full = "CrossCoreSetFlag<2, PIPE_FIX>(0);";
  const std::string take = "CrossCoreWaitFlag(0); All(); DataCopy(a, w, 8);";
  const std::string free = "CrossCoreSetFlag<2, PIPE_MTE2>(1);";
  const auto flood = [](const std::string& count) {
    return "for (int i = 0; i < " + count + "; ++i) if ASCEND_IS_AIC { CrossCoreSetFlag<2, PIPE_FIX>(0); } else { CrossCoreWaitFlag(0); }";
  };
  CheckOn("__mix__(1, 2)", {
      {where, Values{1001, 2, 112, 1101, 202, 312}, {}, 2},
      {where, Values{1001, 1, 1101, 101}, {}, 2, "__mix__(1, 1)"},
      {"KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_0);" + where, Values{1001, 1101}, {}, 2, ""},
      {"DataCopy(New(), x, 8); KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIC_ONLY);", Fails{kResource, "before its first"}, {}, 1, ""},
      {ring(40, full + "CrossCoreWaitFlag(1);", take + free), Values(6, 6), {}, 3},
      {ring(2, full, take), Fails{kRace, "on cube core 0"}},
      {ring(1, "CrossCoreSetFlag<2, PIPE_M>(0);", take), Fails{kRace, "on cube core 0"}},
      {ring(2, full + "CrossCoreWaitFlag(1);", take + "CrossCoreSetFlag<2, PIPE_V>(1);"), OnCube(kRace, "reading")},
      // The 950 stalls only the pipe that is named.
      {ring(1, full, "CrossCoreWaitFlag<2, PIPE_V>(0); DataCopy(a, w, 8);"), Values{6, 6}, k910B},
      {ring(1, full, "CrossCoreWaitFlag<2, PIPE_V>(0); DataCopy(a, w, 8);"), Fails{kRace, "on cube core 0"}, k950},
      {ring(1, full, "CrossCoreWaitFlag<2, PIPE_MTE2>(0); DataCopy(a, w, 8);"), Values{6, 6}},
      {ring(1, "CrossCoreSetFlag<4, PIPE_FIX>(3); CrossCoreSetFlag<4, PIPE_FIX>(19); CrossCoreWaitFlag<4>(16);",
            "CrossCoreWaitFlag<4>(3); DataCopy(a, w, 8); if (GetSubBlockIdx() == 1) CrossCoreSetFlag<4, PIPE_MTE2>(0);"), Values{6, 6}, k950},
      {ring(3, "SyncAll<false>(); SyncAll<false>();", "SyncAll<false>(); DataCopy(a, w[-16 * (GetBlockIdx() / 2)], 8); SyncAll<false>();"), Values(4, 6), {}, 2},
      {ring(1, "SyncAll();", "SyncAll(); DataCopy(a, w, 8);"), Fails{kRace, "on cube core 0"}},
      {"if ASCEND_IS_AIV { auto a = Of({7}); const int i = GetBlockIdx(); DataCopy(w[8 * i], a, 8); CrossCoreSetFlag<1, PIPE_MTE3>(5);"
       "CrossCoreWaitFlag(5); DataCopy(a, w[8 * (i ^ 1)], 8); Show(a, 1); }", Values(4, 7), {}, 2},
      {"const int i = GetBlockIdx(); Fixpipe(w[16 * i], Sums(i + 1.0f, 1.0f), Out(1, 16)); CrossCoreSetFlag<0, PIPE_FIX>(0); CrossCoreWaitFlag(0); Show(w, {16 - 16 * i});",
       Values{2, 1}, {}, 2, "__mix__(1, 0)"},

      {flood("15"), Values{}},
      {flood("16"), OnCube(kFlag, "above 15")},
      // Here the waits happen to come first, but nothing makes them.
      {"for (int i = 0; i < 16; ++i) if ASCEND_IS_AIC { CrossCoreWaitFlag(0); CrossCoreSetFlag<2, PIPE_FIX>(1); } else { CrossCoreSetFlag<2, PIPE_V>(0); CrossCoreWaitFlag<2, PIPE_MTE3>(1); }",
       Fails{kFlag, "above 15", 1}, k950},
      {"if ASCEND_IS_AIC { CrossCoreSetFlag<2, PIPE_FIX>(0); } else { CrossCoreSetFlag<1, PIPE_V>(0); }", Fails{kFlag, "another mode", 1}},
      {"if ASCEND_IS_AIC { Fixpipe(w, In<CO1>(), Out(1, 1)); CrossCoreSetFlag<2, PIPE_FIX>(0); CrossCoreSetFlag<2, PIPE_M>(0); }", OnCube(kRace, "overtake")},
      {"if ASCEND_IS_AIC { CrossCoreSetFlag<2, PIPE_FIX>(0); } else if (GetSubBlockIdx() == 0) { CrossCoreWaitFlag(0); }", OnCube(kFlag, "core 1 never waits")},
      {"if (GetBlockIdx() == 1) CrossCoreSetFlag<2, PIPE_V>(0);", Fails{kFlag, "only 1 of 2", 1}},
      {"if ASCEND_IS_AIC { CrossCoreWaitFlag(0); } else if (GetSubBlockIdx() == 0) { CrossCoreSetFlag<2, PIPE_V>(0); }", OnCube(kDeadlock, "only 1 reach it")},
      {"CrossCoreWaitFlag(3);", OnCube(kDeadlock, "flag 3"), {}, 60000},
      {"if ASCEND_IS_AIV { SyncAll<false>(); }", Fails{kDeadlock, "SyncAll"}},
      {"SyncAll<false>();", OnCube(kDeadlock, "only 2 run at once"), {}, 3},
      {"CrossCoreSetFlag<0, PIPE_FIX>(0);", OnCube(kDeadlock, "mixed kernel type"), {}, 1, "__cube__"},
      {"CrossCoreSetFlag<2, PIPE_FIX>(0);", OnCube(kDeadlock, "both cube and vector"), {}, 1, "__mix__(1, 0)"},
      {"CrossCoreSetFlag<2, PIPE_MTE2>(16);", OnCube(kRange, "flag id 16")},
      {"CrossCoreSetFlag<2, PIPE_S>(0);", OnCube(kRange, "PIPE_S")},
      {"CrossCoreSetFlag<4, PIPE_FIX>(0);", OnCube(kRange, "mode 4"), k910B},
      {"CrossCoreSetFlag<1, PIPE_FIX>(0);", OnCube(kPlacement, "mode 1")},
      {"CrossCoreSetFlag<2, PIPE_V>(0);", OnCube(kPlacement, "PIPE_V")},
  });
}
// clang-format on

}  // namespace
}  // namespace tilesmith::emulator
