#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "core/emulator/emulator.h"
#include "core/emulator/translate.h"

namespace tilesmith::emulator {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

constexpr std::string_view kDoubling = R"(#include "kernel_operator.h"
using namespace AscendC;
struct Tiling { uint32_t blocks, tiles; };
constexpr uint32_t kTile = 1024;
__global__ __vector__ void twice(GM_ADDR x, GM_ADDR y, Tiling t) {
  TPipe pipe;
  TQue<TPosition::VECIN, 1> in;
  TQue<TPosition::VECOUT, 1> out;
  pipe.InitBuffer(in, 2, kTile * 4);
  pipe.InitBuffer(out, 2, kTile * 4);
  GlobalTensor<float> from, to;
  from.SetGlobalBuffer((__gm__ float*)x + GetBlockIdx() * t.tiles * kTile);
  to.SetGlobalBuffer((__gm__ float*)y + GetBlockIdx() * t.tiles * kTile);
  for (uint32_t i = 0; i < t.tiles; ++i) {
    LocalTensor<float> a = in.AllocTensor<float>();
    DataCopy(a, from[i * kTile], kTile);
    in.EnQue(a);
    a = in.DeQue<float>();
    LocalTensor<float> b = out.AllocTensor<float>();
    Add(b, a, a, kTile);
    in.FreeTensor(a);
    out.EnQue(b);
    b = out.DeQue<float>();
    DataCopy(to[i * kTile], b, kTile);
    out.FreeTensor(b);
  }
}
extern "C" int run(void* const* buffers, const void* arguments) {
  const Tiling t = *static_cast<const Tiling*>(arguments);
  twice<<<t.blocks, nullptr, nullptr>>>((GM_ADDR)buffers[0], (GM_ADDR)buffers[1], t);
  return 0;
}
extern "C" int refuse(void* const*, const void*) { return 7; }
)";

template <typename T>
std::string BytesOf(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

TEST(Module, RunsAKernelAndCountsItsCycles) {
  const auto module = Compile(kDoubling, "twice.asc", Arch::k2201);
  ASSERT_TRUE(module.ok()) << module.status();
  std::vector<float> values(3 * 5 * 1024);
  std::iota(values.begin(), values.end(), 0.5F);
  const std::string input = BytesOf(values);
  const auto outcome =
      module->Run("run", {.vector_cores = 2},
                  {{.name = "x", .bytes = input},
                   {.name = "y", .role = Role::kOutput, .size = std::ssize(input)}},
                  BytesOf<uint32_t>({3, 5}));
  ASSERT_TRUE(outcome.ok()) << outcome.status();
  ASSERT_FALSE(outcome->fault.has_value()) << outcome->fault->ToString();
  for (float& value : values) value *= 2;
  EXPECT_TRUE(outcome->buffers[1].bytes == BytesOf(values));

  // Core 0 runs blocks 0 and 2. A tile is 16 repeats, and 4,096 B each way.
  ASSERT_EQ(outcome->cycles.size(), 2);
  EXPECT_NEAR(outcome->cycles[1].vector, 5 * (23 + 16 * 1.32), 1e-6);
  EXPECT_NEAR(outcome->Busiest().vector, 10 * (23 + 16 * 1.32), 1e-6);
  EXPECT_NEAR(outcome->Busiest().mte2, 10 * (19 + 4096 / 55.0), 1e-6);
  EXPECT_NEAR(outcome->Busiest().mte3, 10 * (19 + 4096 / 55.0), 1e-6);

  // Only two blocks of three run, and so the launch on line 30 is to blame.
  const auto partial = module->Run(
      "run", {}, {{.bytes = input}, {.name = "y", .role = Role::kOutput, .bytes = input}},
      BytesOf<uint32_t>({2, 5}));
  EXPECT_EQ(partial.value().fault.value().ToString(),
            "twice.asc:30: uninitialised: nothing writes byte 40960 of y; DataCopy at line 24 on "
            "core 1 writes the byte before it");

  EXPECT_EQ(module->Run("absent", {}, {}).status().code(), absl::StatusCode::kNotFound);
  EXPECT_EQ(module->Run("refuse", {}, {}).status().message(), "refuse returned 7");
}

TEST(Module, LetsOnlyOneLinesStoresCollideWhereThatIsAllowed) {
  const auto module = Compile(R"(using namespace AscendC;
    __global__ __vector__ void scatter(float* out, int copier) {
      LocalTensor<float> a(TPosition::VECOUT, 0, 8);
      GlobalTensor<float> y;
      y.SetGlobalBuffer(out);
      Duplicate(a, 1.0f, 8);
      PipeBarrier<PIPE_ALL>();
      for (int i = 0; i < 2; ++i) DataCopy(y, a, 8);
      PipeBarrier<PIPE_ALL>();
      if (GetBlockIdx() == copier) DataCopy(y, a, 8);
    }
    extern "C" int run(void* const* buffers, const void* copier) {
      scatter<<<2>>>((float*)buffers[0], *(const int*)copier);
      return 0;
    })",
                              "a.asc", Arch::k2201);
  ASSERT_TRUE(module.ok()) << module.status();
  const auto fault = [&](bool may_collide, int copier) {
    const Buffer y = {"y", Role::kOutput, "", 32, may_collide};
    const Outcome outcome = module->Run("run", {}, {y}, BytesOf<int>({copier})).value();
    return outcome.fault.has_value() ? outcome.fault->ToString() : "";
  };
  EXPECT_EQ(fault(true, -1), "");
  EXPECT_THAT(fault(false, -1), StartsWith("a.asc:8: race on core 0"));
  // Core 1 has waited for its own stores, but not for core 0's.
  EXPECT_THAT(fault(true, 1), StartsWith("a.asc:10: race on core 1"));
}

TEST(Module, StartsInTheSaturationModeThatItIsGiven) {
  const auto module = Compile(R"(int mode;
    __global__ __vector__ void read() { mode = AscendC::GetCtrlSpr<48, 48>(); }
    extern "C" int run(void* const*, const void*) { read<<<1>>>(); return mode; })",
                              "a.asc", Arch::k3510);
  ASSERT_TRUE(module.ok()) << module.status();
  EXPECT_TRUE(module->Run("run", {.starts_saturating = true}, {}).ok());
  EXPECT_EQ(module->Run("run", {}, {}).status().message(), "run returned 1");
}

TEST(Module, SharesNoVariableWithAnother) {
  const auto returning = [](const std::string& code) {
    return Compile("inline int code = " + code + R"(;
                   extern "C" int run(void* const*, const void*) { return code++; })",
                   "a.asc", Arch::k2201)
        .value();
  };
  const Module first = returning("1");
  const Module second = returning("2");
  EXPECT_EQ(first.Run("run", {}, {}).status().message(), "run returned 1");
  EXPECT_EQ(second.Run("run", {}, {}).status().message(), "run returned 2");
  EXPECT_EQ(first.Run("run", {}, {}).status().message(), "run returned 1");
}

std::string CompileError(std::string_view source, Arch arch = Arch::k2201) {
  return std::string(Compile(source, "my \"kernel\".asc", arch).status().message());
}

TEST(Compile, GivesTheFirstErrorOnOneLine) {
  EXPECT_THAT(CompileError("\nvoid f(AscendC::LocalTensor<float> a) { AscendC::Neg(a, a, 8); }"),
              AllOf(StartsWith("my \"kernel\".asc:2:"), HasSubstr("Neg"), Not(HasSubstr("\n"))));
  EXPECT_THAT(CompileError("void f(int n) { AscendC::BinaryRepeatParams p{1, 1, 1, n, 8, 8}; }"),
              HasSubstr("narrow"));
  // The error arises inside our header.
  EXPECT_THAT(CompileError("\n\n__global__ __mix__(2, 1) void f() {}"),
              AllOf(StartsWith("my \"kernel\".asc:3:"), HasSubstr("__mix__ takes")));
}

TEST(Compile, NamesAMissingCompiler) {
  const char* before = std::getenv("CXX");
  const std::string saved = before != nullptr ? before : "";
  setenv("CXX", "no-such-compiler", 1);
  EXPECT_THAT(CompileError(""), HasSubstr("cannot start the C++ compiler 'no-such-compiler'"));
  setenv("CXX", saved.c_str(), 1);
}

TEST(Translate, LeavesCommentsAndLiteralsAlone) {
  constexpr std::string_view kText = R"text(// k<<<1>>>() __mix__(0, 1) {
/* k<<<1>>>() */ auto a = "\" k<<<1>>>()", b = R"x(" k<<<1>>>())x";)text";
  EXPECT_EQ(Translate(kText), kText);
}

TEST(Translate, KeepsLinesAndFindsTheWholeName) {
  EXPECT_EQ(Translate("f('\"', 1'000); ns::k<A<int>>\n<<<n >> 1, 0, s>>>(g(x),\ny);"),
            "f('\"', 1'000);  ::tilesmith::emulator::Launch(::tilesmith::emulator::Site(), [&] { "
            "ns::k<A<int>>\n(g(x),\ny); }, n >> 1, 0, s);");
}

}  // namespace
}  // namespace tilesmith::emulator
