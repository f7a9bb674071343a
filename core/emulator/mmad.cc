// Mmad. Both operands are unpacked from their fractals into floats, which hold every dtype's
// values exactly. A result is junk if any of the k elements of its row or its column is.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include "core/emulator/cube.h"
#include "core/emulator/instructions.h"
#include "core/emulator/lanes.h"

namespace tilesmith::emulator {
namespace {

constexpr int64_t kMostExtent = 4095;
// A float holds the sum of this many products of int8 exactly.
constexpr int64_t kExactDepth = 1024;
// From this many whole fractals of C up, the cube itself orders what accumulates onto them.
constexpr int64_t kSelfOrderingFractals = 10;

// The rows of A, or the columns of B, in panels of 16.
struct Panels {
  Panels(int64_t lines, int64_t its_depth)
      : depth(its_depth),
        values(DivideUp(lines, kFractalRows) * kFractalRows * depth),
        is_known(DivideUp(lines, kFractalRows) * kFractalRows) {}

  int64_t Index(int64_t line, int64_t k) const {
    return (line / kFractalRows * depth + k) * kFractalRows + line % kFractalRows;
  }

  int64_t depth;
  std::vector<float> values;
  std::vector<uint8_t> is_known;
};

// In bytes, from one fractal of an operand to the next: along its lines, and along K.
struct FractalStrides {
  int64_t across;
  int64_t along_k;
};

void DecodeBlock(Type type, const uint8_t* from, int count, float* to) {
  const auto each = [&](auto element, auto decode) {
    for (int i = 0; i < count; ++i) {
      std::memcpy(&element, from + i * sizeof(element), sizeof(element));
      to[i * kFractalRows] = decode(element);
    }
  };
  if (type == Type::kHalf) {
    each(uint16_t{}, [](uint16_t bits) { return DecodeHalf(bits); });
  } else if (type == Type::kBfloat16) {
    each(uint16_t{}, [](uint16_t bits) { return DecodeBfloat16(bits); });
  } else if (type == Type::kInt8) {
    each(int8_t{}, [](float value) { return value; });
  } else {
    each(float{}, [](float value) { return value; });
  }
}

Panels Unpack(Core& core, const Tensor& tensor, int64_t lines, int64_t depth,
              FractalStrides strides) {
  const int size = SizeOf(tensor.type);
  const int64_t width = kBlockBytes / size;
  Panels panels(lines, depth);
  std::fill_n(panels.is_known.begin(), lines, 1);
  std::array<uint8_t, kBlockBytes> all_known;
  all_known.fill(0xFF);
  for (int64_t first = 0; first < lines; first += kFractalRows) {
    const int64_t rows = std::min(kFractalRows, lines - first);
    for (int64_t k = 0; k < depth; k += width) {
      const Core::Place place =
          core.Locate(tensor, first / kFractalRows * strides.across + k / width * strides.along_k,
                      rows * kBlockBytes, false);
      core.Touch(place, rows * kBlockBytes, false);
      const int count = std::min(width, depth - k);
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t at = place.offset + row * kBlockBytes;
        DecodeBlock(tensor.type, place.memory->data() + at, count,
                    &panels.values[panels.Index(first + row, k)]);
        if (std::memcmp(place.memory->known() + at, all_known.data(), count * size) != 0)
          panels.is_known[first + row] = 0;
      }
    }
  }
  return panels;
}

FractalStrides StridesOfA(const Core& core, const MmadCall& call) {
  // One row is read as a dense vector.
  if (call.m == 1 && call.allows_gemv) return {0, kBlockBytes};
  if (core.arch() == Arch::k3510)
    return {kFractalBytes, DivideUp(call.m, kFractalRows) * kFractalBytes};
  const int64_t depth = call.pads_k_to_16 ? DivideUp(call.k, 16) * 16 : call.k;
  return {DivideUp(depth * SizeOf(call.a.type), kBlockBytes) * kFractalBytes, kFractalBytes};
}

// Two rows of one fractal of C.
using RowPair = std::array<float, 2 * kFractalRows>;

// Explicit vectors keep the sums in registers at any level of optimisation.
RowPair MultiplyTwoRows(const float* a, const float* b, int64_t depth) {
  using Four = float __attribute__((vector_size(16), aligned(4), may_alias));
  Four s0 = {};
  Four s1 = {};
  Four s2 = {};
  Four s3 = {};
  Four s4 = {};
  Four s5 = {};
  Four s6 = {};
  Four s7 = {};
  for (int64_t k = 0; k < depth; ++k, a += kFractalRows, b += kFractalRows) {
    const auto* row = reinterpret_cast<const Four*>(b);
    s0 += a[0] * row[0], s1 += a[0] * row[1], s2 += a[0] * row[2], s3 += a[0] * row[3];
    s4 += a[1] * row[0], s5 += a[1] * row[1], s6 += a[1] * row[2], s7 += a[1] * row[3];
  }
  RowPair sums;
  auto* to = reinterpret_cast<Four*>(sums.data());
  to[0] = s0, to[1] = s1, to[2] = s2, to[3] = s3, to[4] = s4, to[5] = s5, to[6] = s6, to[7] = s7;
  return sums;
}

void Accumulate(Type type, const RowPair& sums, uint8_t* data) {
  if (type == Type::kFloat) {
    RowPair c;
    std::memcpy(c.data(), data, sizeof(c));
    for (int i = 0; i < std::ssize(c); ++i) c[i] += sums[i];
    std::memcpy(data, c.data(), sizeof(c));
    return;
  }
  for (int i = 0; i < std::ssize(sums); ++i) {
    const int64_t sum =
        static_cast<int32_t>(LoadBits(data + 4 * i, 4)) + static_cast<int64_t>(sums[i]);
    StoreBits(data + 4 * i, 4, std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX));
  }
}

void CheckMmad(const Core& core, const MmadCall& call) {
  core.CheckType(Op::kMmad, call.a.type);
  const Type sum = call.a.type == Type::kInt8 ? Type::kInt32 : Type::kFloat;
  if (call.b.type != call.a.type || call.c.type != sum) {
    core.Fail(FaultKind::kDType, "does not multiply ", NameOf(call.a.type), " by ",
              NameOf(call.b.type), " into ", NameOf(call.c.type));
  }
  core.CheckScope("result", call.c, {Scope::kL0C});
  core.CheckScope("left operand", call.a, {Scope::kL0A});
  core.CheckScope("right operand", call.b, {Scope::kL0B});
  core.CheckAligned("result", call.c, kFractalRows * kResultRowBytes);
  core.CheckAligned("left operand", call.a, kFractalBytes);
  core.CheckAligned("right operand", call.b, kFractalBytes);
  if (call.bias.scope != Scope::kNone) {
    if (call.bias.type != sum) core.Fail(FaultKind::kDType, "needs a bias of ", NameOf(sum));
    core.CheckScope("bias", call.bias, {Scope::kBias});
    core.CheckAligned("bias", call.bias, kResultRowBytes);
  }
  core.CheckRange("m", call.m, 0, kMostExtent);
  core.CheckRange("n", call.n, 0, kMostExtent);
  core.CheckRange("k", call.k, 0, kMostExtent);
  if (call.unit_flag != 0) core.Fail(FaultKind::kRange, "has a unitFlag, which is not emulated");
  if (call.pads_k_to_16 && core.arch() == Arch::k3510)
    core.Fail(FaultKind::kRange, "does not take kDirectionAlign on this chip");
}

}  // namespace

void RunMmad(Core& core, const MmadCall& call) {
  CheckMmad(core, call);
  if (call.m * call.n * call.k == 0) return;
  core.Issue(Pipe::kM);
  if (call.m / kFractalRows * (call.n / kFractalRows) >= kSelfOrderingFractals)
    core.OrderWithinPipe();
  const int64_t rows = DivideUp(call.m, kFractalRows) * kFractalRows;
  const int64_t strips = DivideUp(call.n, kFractalRows);
  const Panels a = Unpack(core, call.a, call.m, call.k, StridesOfA(core, call));
  const Panels b = Unpack(core, call.b, call.n, call.k, {kFractalBytes, strips * kFractalBytes});

  std::vector<uint8_t> start(strips * kResultRowBytes);
  std::vector<uint8_t> start_known(start.size(), 0xFF);
  if (call.start == MmadCall::Start::kBias) {
    core.Read(call.bias.scope == Scope::kNone ? core.Whole(Scope::kBias) : call.bias, 0, call.n * 4,
              start.data(), start_known.data());
  }
  const Core::Place c = core.Locate(call.c, 0, strips * rows * kResultRowBytes, true);
  core.Touch(c, strips * rows * kResultRowBytes, true);

  for (int64_t strip = 0; strip < strips; ++strip) {
    uint8_t* data = c.memory->data() + c.offset + strip * rows * kResultRowBytes;
    uint8_t* known = c.memory->known() + c.offset + strip * rows * kResultRowBytes;
    const uint8_t* columns_known = &b.is_known[strip * kFractalRows];
    const bool all_known = std::count(columns_known, columns_known + kFractalRows, 0) == 0;
    // Padding counts as unknown lines, so that of C's fractals becomes junk.
    for (int64_t row = 0; row < rows; ++row) {
      uint8_t* row_known = known + row * kResultRowBytes;
      if (call.start != MmadCall::Start::kResult) {
        std::memcpy(data + row * kResultRowBytes, &start[strip * kResultRowBytes], kResultRowBytes);
        std::memcpy(row_known, &start_known[strip * kResultRowBytes], kResultRowBytes);
      }
      if (a.is_known[row] == 0) std::memset(row_known, 0, kResultRowBytes);
      for (int j = 0; !all_known && j < kFractalRows; ++j)
        if (columns_known[j] == 0) std::memset(row_known + 4 * j, 0, 4);
    }
    for (int64_t row = 0; row < call.m; row += 2) {
      for (int64_t k = 0; k < call.k; k += kExactDepth) {
        const RowPair sums =
            MultiplyTwoRows(&a.values[a.Index(row, k)], &b.values[b.Index(strip * kFractalRows, k)],
                            std::min(kExactDepth, call.k - k));
        Accumulate(call.c.type, sums, data + row * kResultRowBytes);
      }
    }
  }
  core.Charge(Pipe::kM, MmadCycles(core.arch(), call.a.type, rows / kFractalRows * strips, call.k));
}

}  // namespace tilesmith::emulator
