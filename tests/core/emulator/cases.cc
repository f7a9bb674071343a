#include "tests/core/emulator/cases.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"

namespace tilesmith::emulator {
namespace {

constexpr const char* kPrelude = R"(#include <initializer_list>
#include <type_traits>
#include "kernel_operator.h"
using namespace AscendC;
constexpr float kNan = __builtin_nanf(""), kInf = __builtin_inff();
constexpr auto kNone = RoundMode::CAST_NONE, kRint = RoundMode::CAST_RINT;
constexpr auto kTwoTensors = SELMODE::VSEL_TENSOR_TENSOR_MODE;
void All() { PipeBarrier<PIPE_ALL>(); }
template <HardEvent event> void Sync() { SetFlag<event>(0); WaitFlag<event>(0); }
// Uninitialised.
template <typename T = float> LocalTensor<T> New(uint32_t bytes = 2048) {
  TBuf<> buffer;
  GetTPipePtr()->InitBuffer(buffer, bytes);
  return buffer.Get<T>();
}
// The values, over and over.
template <typename T = float> LocalTensor<T> Of(std::initializer_list<std::common_type_t<T>> values) {
  auto tensor = New<T>();
  for (uint32_t i = 0; i < tensor.GetSize(); ++i) tensor.SetValue(i, values.begin()[i % values.size()]);
  All();
  return tensor;
}
template <typename T = float> LocalTensor<T> Iota() {
  auto tensor = New<T>();
  for (uint32_t i = 0; i < tensor.GetSize(); ++i) tensor.SetValue(i, i);
  All();
  return tensor;
}
double* shown;
void Show(double value) { shown[static_cast<int>(++shown[0])] = value; }
template <typename T> void Show(LocalTensor<T> tensor, std::initializer_list<int> places) {
  All();
  for (int i : places) Show(tensor.GetValue(i));
}
template <typename T> void Show(LocalTensor<T> tensor, int count) {
  for (int i = 0; i < count; ++i) Show(tensor, {i});
}
GlobalTensor<float> Global(void* address) {
  GlobalTensor<float> tensor;
  tensor.SetGlobalBuffer(static_cast<float*>(address));
  return tensor;
}
void Clean(GlobalTensor<float> line) {
  DataCacheCleanAndInvalid<float, CacheLine::SINGLE_CACHE_LINE, DcciDst::CACHELINE_OUT>(line);
}
)";

// `x` holds 0 to 255, `y` is 256 zeros to read and write, and `w` is 256 floats of workspace.
constexpr const char* kEntry = R"(
extern "C" int entry$0(void* const* buffers, const void*) {
  shown = static_cast<double*>(buffers[3]);
  kernel$0<<<$1, nullptr, nullptr>>>(Global(buffers[0]), Global(buffers[1]), Global(buffers[2]));
  return 0;
}
)";

std::vector<Buffer> CaseBuffers() {
  std::vector<float> x(256);
  std::iota(x.begin(), x.end(), 0);
  return {{"x", Role::kInput, std::string(reinterpret_cast<const char*>(x.data()), 1024)},
          {"y", Role::kInOut, std::string(1024, '\0')},
          {"w", Role::kWorkspace, "", 1024},
          {"shown", Role::kInOut, std::string(1024, '\0')}};
}

void CheckValues(const Outcome& outcome, const std::vector<double>& expected) {
  ASSERT_FALSE(outcome.fault.has_value()) << outcome.fault->ToString();
  std::vector<double> shown(128);
  std::memcpy(shown.data(), outcome.buffers[3].bytes.data(), 1024);
  shown = {shown.begin() + 1, shown.begin() + 1 + static_cast<int>(shown[0])};
  const auto same = [](double a, double b) {
    return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
  };
  EXPECT_TRUE(std::ranges::equal(shown, expected, same)) << testing::PrintToString(shown);
}

void CheckFault(const Outcome& outcome, const ExpectedFault& expected, const std::string& body) {
  ASSERT_TRUE(outcome.fault.has_value());
  const Fault& fault = *outcome.fault;
  SCOPED_TRACE(fault.ToString());
  EXPECT_EQ(NameOf(fault.kind), NameOf(expected.kind));
  EXPECT_THAT(fault.message, testing::HasSubstr(expected.message_part));
  EXPECT_EQ(fault.core, expected.core);
  EXPECT_EQ(fault.on_cube, expected.on_cube);
  EXPECT_EQ(fault.file, "body");
  EXPECT_EQ(fault.line, 1 + std::ranges::count(body.substr(0, body.find("//!")), '\n'));
}

}  // namespace

void CheckCases(const std::vector<Case>& cases, const std::string& more_prelude) {
  for (const Arch arch : {Arch::k2201, Arch::k3510}) {
    std::string source = kPrelude + more_prelude;
    for (int i = 0; i < std::ssize(cases); ++i) {
      if (cases[i].arch.value_or(arch) != arch) continue;
      absl::StrAppend(&source, "__global__ ", cases[i].kernel_type, " void kernel", i,
                      "(GlobalTensor<float> x, GlobalTensor<float> y, GlobalTensor<float> w) {",
                      "TPipe pipe;\n#line 1 \"body\"\n", cases[i].body, "\n#line 1 \"rest\"\n}",
                      absl::Substitute(kEntry, i, cases[i].blocks));
    }
    const auto module = Compile(source, "prelude", arch);
    ASSERT_TRUE(module.ok()) << module.status();
    for (int i = 0; i < std::ssize(cases); ++i) {
      if (cases[i].arch.value_or(arch) != arch) continue;
      SCOPED_TRACE(absl::StrCat(static_cast<int>(arch), ": ", cases[i].body));
      const auto outcome = module->Run(absl::StrCat("entry", i),
                                       {.vector_cores = 4, .cube_cores = 2}, CaseBuffers());
      ASSERT_TRUE(outcome.ok()) << outcome.status();
      if (const auto* fault = std::get_if<ExpectedFault>(&cases[i].expected)) {
        CheckFault(*outcome, *fault, cases[i].body);
      } else {
        CheckValues(*outcome, std::get<std::vector<double>>(cases[i].expected));
      }
    }
  }
}

}  // namespace tilesmith::emulator
