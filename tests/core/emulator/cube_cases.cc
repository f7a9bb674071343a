#include "tests/core/emulator/cube_cases.h"

#include <string>
#include <utility>
#include <vector>

namespace tilesmith::emulator {
namespace {

constexpr const char* kCubePrelude = R"(
constexpr auto A1 = TPosition::A1, A2 = TPosition::A2, B2 = TPosition::B2, CO1 = TPosition::CO1;
constexpr auto C2 = TPosition::C2, FB = TPosition::C2PIPE2GM;
template <TPosition position, typename T = float> LocalTensor<T> In(uint32_t bytes = 1024, TILESMITH_SITE) {
  TBuf<position> buffer;
  GetTPipePtr()->InitBuffer(buffer, bytes, site);
  return buffer.template Get<T>();
}
template <typename T> GlobalTensor<T> As(GlobalTensor<float> tensor) {
  GlobalTensor<T> cast;
  cast.SetGlobalBuffer(reinterpret_cast<T*>(tensor.GetPhyAddr(0)));
  return cast;
}
// An operand that is all one value.
template <TPosition position, typename T = float> LocalTensor<T> Full(T value, uint16_t fractals = 2) {
  auto l1 = In<A1, T>(512);
  if constexpr (sizeof(T) == 1) Fill(l1.template ReinterpretCast<uint16_t>(), {1, 16, 0, uint16_t(uint8_t(value) * 257)});
  else Fill(l1, {1, 16, 0, value});
  All();
  auto l0 = In<position, T>(fractals * 512);
  LoadData(l0, l1, LoadData2DParams(0, fractals, 0, 0, 0, false, 0));
  All();
  return l0;
}
// The first rows of x, as one column of fractals of 8 floats a row.
template <TPosition position> LocalTensor<float> Rows(GlobalTensor<float> x, uint16_t rows, uint16_t columns = 8) {
  auto l1 = In<A1>(), l0 = In<position>();
  DataCopy(l1, x, Nd2NzParams(1, rows, columns, 0, 8, 16, 1, 0));
  All();
  LoadData(l0, l1, LoadData2DParams(0, 2, 1, 0, 0, false, 0));
  All();
  return l0;
}
MmadParams Sizes(uint16_t m, uint16_t n, uint16_t k, bool from_zero = true) { return {m, n, k, 0, false, from_zero}; }
// A fractal of L0C that is all a × b.
template <typename T> auto Sums(T a, T b) {
  auto c = In<CO1, std::conditional_t<sizeof(T) == 1, int32_t, float>>();
  Mmad(c, Full<A2>(a), Full<B2>(b), Sizes(16, 16, 1));
  All();
  return c;
}
FixpipeParamsV220 Out(uint16_t m, uint16_t n, QuantMode_t mode = QuantMode_t::NoQuant, int64_t scale = 0, bool relu = false) {
  return {n, m, 16, 16, relu, mode, scale, 1, 0, 0, 0};
}
int64_t Word(float factor, int64_t offset = 0, int64_t is_signed = 0) {
  return __builtin_bit_cast(uint32_t, factor) | (offset & 511) << 37 | is_signed << 46;
}
template <typename T> void Show(GlobalTensor<T> tensor, std::initializer_list<int> places) {
  All();
  DataCacheCleanAndInvalid<T, CacheLine::ENTIRE_DATA_CACHE>(tensor);
  for (int i : places) Show(tensor.GetValue(i));
}
template <typename T> void Stored(GlobalTensor<float> w, LocalTensor<T> c, std::initializer_list<int> places) {
  All();
  Fixpipe(As<T>(w), c, Out(16, 16));
  Show(As<T>(w), places);
}
// Scales of 1, 2, 3 and so on, in L1.
LocalTensor<uint64_t> Scales(GlobalTensor<float> y) {
  auto words = As<uint64_t>(y);
  for (int i = 0; i < 16; ++i) words.SetValue(i, Word(i + 1));
  DataCacheCleanAndInvalid<float, CacheLine::ENTIRE_DATA_CACHE>(y);
  All();
  auto l1 = In<A1, uint64_t>();
  DataCopy(l1, words, 16);
  return l1;
}
)";

}  // namespace

void CheckOn(const std::string& kernel_type, std::vector<Case> cases) {
  for (Case& each : cases)
    if (each.kernel_type == Case().kernel_type) each.kernel_type = kernel_type;
  CheckCases(cases, kCubePrelude);
}

ExpectedFault OnCube(FaultKind kind, std::string message_part, int core) {
  return {kind, std::move(message_part), core, true};
}

}  // namespace tilesmith::emulator
