// Whole products with tails, in every dtype and orientation, against sums worked out here.
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/emulator/emulator.h"
#include "core/emulator/include/emulator_numbers.h"

namespace tilesmith::emulator {
namespace {

constexpr std::string_view kProduct = R"(#include <type_traits>
using namespace AscendC;
struct Shape { uint16_t m, n, k; bool a_by_k, b_by_k; };
template <HardEvent event> void Sync() { SetFlag<event>(3); WaitFlag<event>(3); }
uint16_t Up(int size, int unit) { return (size + unit - 1) / unit; }
template <typename T> GlobalTensor<T> Global(void* address) {
  GlobalTensor<T> tensor;
  tensor.SetGlobalBuffer(static_cast<T*>(address));
  return tensor;
}

// Loads an operand of `lines` × k, which GM holds transposed unless `by_k`. L0 takes the lines in
// fractals `across` apart, and K in fractals `along` apart.
template <typename T>
void Load(LocalTensor<T> l0, LocalTensor<T> l1, GlobalTensor<T> gm, uint16_t lines, uint16_t k,
          bool by_k, uint16_t across, uint16_t along) {
  constexpr int kC0 = 32 / sizeof(T), kFractal = 16 * kC0, kSide = kC0 == 32 ? 32 : 16;
  const uint16_t rows = by_k ? lines : k, columns = by_k ? k : lines;
  const uint16_t height = Up(rows, 32) * 2;
  const bool zz = __NPU_ARCH__ == 2201 && sizeof(T) == 4 && !by_k;
  for (int r = 0; r < rows; r += zz ? 16 : rows) {
    DataCopy(l1[r * Up(columns, 16) * 16], gm[r * columns],
             Nd2NzParams(1, zz ? (rows - r < 16 ? rows - r : 16) : rows, columns, 0, columns,
                         zz ? 16 : height * 16, 1, 0));
  }
  Sync<HardEvent::MTE2_MTE1>();
#if __NPU_ARCH__ == 3510
  const int side = by_k ? 16 : kSide;
  LoadData(l0, l1, LoadData2DParamsV2(0, 0, by_k ? Up(rows, 32) * 2 : Up(rows, side) * side / 16,
                                      by_k ? Up(k, kC0) : Up(lines, 32) * 32 / kC0, height, along, !by_k, 0));
#else
  for (int i = 0; i < Up(lines, by_k ? 16 : kSide); ++i) {
    const auto to = l0[i * across * (by_k ? 1 : kSide / 16) * kFractal];
    if (by_k) {
      LoadData(to, l1, LoadData2DParams(i, Up(k, kC0), height, 0, along - 1, false, 0));
    } else if (sizeof(T) == 2) {
      LoadData(to, l1, LoadData2DParams(i * height, Up(k, 16), 1, 0, along - 1, true, 0));
    } else if (zz) {
      LoadDataWithTranspose(to, l1, {uint16_t(i), uint8_t(Up(k, 16)), Up(lines, 16), uint16_t(2 * along - 1), uint16_t(along - 1)});
    } else {
      LoadDataWithTranspose(to, l1, {uint16_t(i * height / 2), uint8_t(Up(k, 32)), 1, uint16_t(along - 1), uint16_t(across - 1)});
    }
  }
#endif
}

template <typename T>
__global__ __cube__ void product(void* const* gm, Shape s) {
  using Sum = std::conditional_t<sizeof(T) == 1, int32_t, float>;
  constexpr bool k950 = __NPU_ARCH__ == 3510;
  LocalTensor<T> a1(TPosition::A1, 0, 65536 / sizeof(T)), b1(TPosition::B1, 65536, 65536 / sizeof(T));
  LocalTensor<T> a(TPosition::A2, 0, 65536 / sizeof(T)), b(TPosition::B2, 0, 65536 / sizeof(T));
  LocalTensor<Sum> c(TPosition::CO1, 0, 16384);
  const uint16_t m1 = Up(s.m, 32) * 2, n1 = Up(s.n, 32) * 2;
  MmadParams p(m1 * 16, n1 * 16, s.k, 0, false, true);
  p.kDirectionAlign = !k950 && sizeof(T) == 4 && !s.a_by_k;
  const uint16_t k1 = p.kDirectionAlign ? Up(s.k, 16) * 2 : Up(s.k * sizeof(T), 32);
  Load(a, a1, Global<T>(gm[0]), s.m, s.k, s.a_by_k, k950 ? 1 : k1, k950 ? m1 : 1);
  Load(b, b1, Global<T>(gm[1]), s.n, s.k, s.b_by_k, 1, n1);
  Sync<HardEvent::MTE1_M>();
  Mmad(c, a, b, p);
  Sync<HardEvent::M_FIX>();
  Fixpipe(Global<Sum>(gm[2]), c, FixpipeParamsV220(s.n, s.m, m1 * 16, s.n, false));
}
#define ENTRY(T) extern "C" int run_##T(void* const* gm, const void* shape) { \
  product<T><<<1>>>(gm, *static_cast<const Shape*>(shape));                    \
  return 0; }
ENTRY(int8_t) ENTRY(half) ENTRY(bfloat16_t) ENTRY(float)
)";

struct Shape {
  uint16_t m;
  uint16_t n;
  uint16_t k;
  bool a_by_k;
  bool b_by_k;
};

struct Dtype {
  std::string name;
  int size;
  // Unused for int8.
  Format format;
};

// `lines` × k values, as GM holds them.
std::string Stored(const std::vector<int>& values, int lines, bool by_k, const Dtype& dtype) {
  const int depth = std::ssize(values) / lines;
  std::string bytes(values.size() * dtype.size, '\0');
  for (int i = 0; i < std::ssize(values); ++i) {
    const uint64_t bits = dtype.size == 1 ? values[i] : Encode(dtype.format, values[i]);
    std::memcpy(&bytes[(by_k ? i : i % depth * lines + i / depth) * dtype.size], &bits, dtype.size);
  }
  return bytes;
}

void CheckProduct(const Module& module, const Dtype& dtype, Shape s, std::mt19937& random) {
  SCOPED_TRACE(absl::StrCat(dtype.name, " ", s.m, "x", s.n, "x", s.k, " ", s.a_by_k, s.b_by_k));
  // Integers, so that every order of the sum gives the same result.
  std::vector<int> a(s.m * s.k);
  std::vector<int> b(s.n * s.k);
  for (int& value : a) value = static_cast<int>(random() % 256) - 128;
  for (int& value : b) value = static_cast<int>(random() % 256) - 128;
  std::string expected(s.m * s.n * 4, '\0');
  const int depth = s.k;
  for (int i = 0; i < s.m * s.n; ++i) {
    int32_t sum = 0;
    for (int k = 0; k < depth; ++k) sum += a[i / s.n * depth + k] * b[i % s.n * depth + k];
    const uint64_t bits = dtype.size == 1 ? sum : Encode(kFloatFormat, sum);
    std::memcpy(&expected[4 * i], &bits, 4);
  }
  const auto outcome = module.Run("run_" + dtype.name, {},
                                  {{.bytes = Stored(a, s.m, s.a_by_k, dtype)},
                                   {.bytes = Stored(b, s.n, s.b_by_k, dtype)},
                                   {.role = Role::kOutput, .size = std::ssize(expected)}},
                                  {reinterpret_cast<const char*>(&s), sizeof(s)});
  ASSERT_TRUE(outcome.ok()) << outcome.status();
  ASSERT_FALSE(outcome->fault.has_value()) << outcome->fault->ToString();
  EXPECT_TRUE(outcome->buffers[2].bytes == expected);
}

TEST(Products, AreRightInEveryDtypeAndOrientation) {
  const std::array<Dtype, 4> dtypes = {{{"int8_t", 1},
                                        {"half", 2, kHalfFormat},
                                        {"bfloat16_t", 2, kBfloat16Format},
                                        {"float", 4, kFloatFormat}}};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto extent = [&] { return static_cast<uint16_t>(1 + random() % 100); };
  for (const Arch arch : {Arch::k2201, Arch::k3510}) {
    SCOPED_TRACE(static_cast<int>(arch));
    const auto module = Compile(kProduct, "product.asc", arch);
    ASSERT_TRUE(module.ok()) << module.status();
    for (const Dtype& dtype : dtypes) {
      for (int i = 0; i < 12; ++i)
        CheckProduct(*module, dtype, {extent(), extent(), extent(), i % 2 == 0, i % 4 < 2}, random);
    }
    CheckProduct(*module, dtypes[0], {3, 20, 2000, true, true}, random);
  }
}

TEST(Products, HaveTheirCyclesCounted) {
  const Shape shape = {64, 32, 256, true, true};
  const auto outcome = Compile(kProduct, "product.asc", Arch::k2201)
                           ->Run("run_half", {},
                                 {{.size = 64 * 512},
                                  {.size = 32 * 512},
                                  {.role = Role::kOutput, .size = 64 * 32 * 4}},
                                 {reinterpret_cast<const char*>(&shape), sizeof(shape)});
  ASSERT_TRUE(outcome.ok()) << outcome.status();
  EXPECT_TRUE(outcome->cycles.empty());
  ASSERT_EQ(outcome->cube_cycles.size(), 1);
  const PipeCycles cycles = outcome->BusiestCube();
  // A row is 512 B. L0A takes four moves of 16 rows, and L0B two.
  EXPECT_NEAR(cycles.mte2, 2 * 40 + 96 * 512 / 92.0, 1e-6);
  EXPECT_EQ(cycles.mte1, 4 * (29 + 16 * 512 / 256) + 2 * (29 + 16 * 512 / 128));
  EXPECT_EQ(cycles.cube, 16 + 4 * 2 * 16);
  // A row of 128 B takes as long to store as one of 320 B.
  EXPECT_EQ(cycles.fixpipe, 64 * 320 / 64);
}

}  // namespace
}  // namespace tilesmith::emulator
