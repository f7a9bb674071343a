// From L0C to GM: Fixpipe, and the DataCopy that takes its settings from registers.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/emulator/cube.h"
#include "core/emulator/instructions.h"
#include "core/emulator/lanes.h"

namespace tilesmith::emulator {
namespace {

enum class Scaling : uint8_t { kNone, kOne, kEachColumn };

struct Conversion {
  absl::string_view name;
  Types from;
  Types to;
  Scaling scaling = Scaling::kNone;
  bool only_on_950 = false;
};

const Conversion& ConversionOf(QuantMode mode) {
  using enum Type;
  using enum Scaling;
  static constexpr auto kConversions = std::to_array<Conversion>({
      {"NoQuant", {kFloat, kInt32}, {kFloat, kInt32}},
      {"F322F16", {kFloat}, {kHalf}},
      {"F322BF16", {kFloat}, {kBfloat16}},
      {"DEQF16", {kInt32}, {kHalf}, kOne},
      {"VDEQF16", {kInt32}, {kHalf}, kEachColumn},
      {"QF322B8_PRE", {kFloat}, {kInt8, kUint8}, kOne},
      {"VQF322B8_PRE", {kFloat}, {kInt8, kUint8}, kEachColumn},
      {"REQ8", {kInt32}, {kInt8, kUint8}, kOne},
      {"VREQ8", {kInt32}, {kInt8, kUint8}, kEachColumn},
      {"QS322BF16_PRE", {kInt32}, {kBfloat16}, kOne, true},
      {"VQS322BF16_PRE", {kInt32}, {kBfloat16}, kEachColumn, true},
      {"QF322F16_PRE", {kFloat}, {kHalf}, kOne, true},
      {"VQF322F16_PRE", {kFloat}, {kHalf}, kEachColumn, true},
      {"QF322BF16_PRE", {kFloat}, {kBfloat16}, kOne, true},
      {"VQF322BF16_PRE", {kFloat}, {kBfloat16}, kEachColumn, true},
      {"QF322F32_PRE", {kFloat}, {kFloat}, kOne, true},
      {"VQF322F32_PRE", {kFloat}, {kFloat}, kEachColumn, true},
  });
  static_assert(kConversions.size() == VQF322F32_PRE + 1);
  return kConversions[mode];
}

// One column's quantisation word.
struct Scale {
  float factor = 1;
  // If not 0, an int32 is shifted right so far and saturated to 16 bits first.
  int shift = 0;
  int offset = 0;
  bool is_signed = false;
  bool is_known = true;
};

Scale DecodeScale(const Core& core, uint64_t word) {
  // The factor keeps 10 bits of its fraction.
  const auto factor = std::bit_cast<float>(static_cast<uint32_t>(word) & 0xFFFFE000);
  if (factor != 0 && !std::isnormal(factor))
    core.Fail(FaultKind::kRange, "has the scale ", factor, ", which is not a normal number");
  const bool shifts = core.arch() == Arch::k2201 && (word >> 36 & 1) != 0;
  return {.factor = factor,
          .shift = shifts ? static_cast<int>(word >> 32 & 15) + 1 : 0,
          .offset = static_cast<int>(static_cast<int64_t>(word << 18) >> 55),
          .is_signed = (word >> 46 & 1) != 0};
}

std::vector<Scale> ScalesOf(Core& core, const FixpipeCall& call) {
  const Scaling scaling = ConversionOf(call.mode).scaling;
  std::vector<Scale> scales(
      call.n, scaling == Scaling::kOne ? DecodeScale(core, call.registers.scale) : Scale());
  if (scaling != Scaling::kEachColumn) return scales;
  const Tensor& words = call.registers.scales;
  const bool from_l1 = call.op == Op::kFixpipe;
  core.CheckScope("scales", words, {from_l1 ? Scope::kL1 : Scope::kFixpipe});
  core.CheckAligned("scales", words, from_l1 ? kBlockBytes : 128);
  std::vector<uint8_t> data(call.n * 8);
  std::vector<uint8_t> known(call.n * 8);
  core.Read(words, 0, call.n * 8, data.data(), known.data());
  if (from_l1) {
    // They pass through the start of the fixpipe buffer, in pieces if there are many.
    const Tensor buffer = core.Whole(Scope::kFixpipe);
    core.Clobber(buffer, 0, std::min(buffer.bytes, DivideUp(call.n * 8, 128) * 128));
    core.Charge(Pipe::kFix, MoveCycles(core.arch(), Scope::kFixpipe, call.n * 8));
  }
  for (int64_t j = 0; j < call.n; ++j) {
    scales[j] = LoadBits(&known[8 * j], 8) == AllBits(8)
                    ? DecodeScale(core, LoadBits(&data[8 * j], 8))
                    : Scale{.is_known = false};
  }
  return scales;
}

uint64_t Convert(const FixpipeCall& call, const Scale& scale, uint32_t bits) {
  auto value = std::bit_cast<float>(bits);
  if (call.src.type == Type::kInt32) {
    auto integer = static_cast<int32_t>(bits);
    if (call.dst.type == Type::kInt32) return call.relu ? std::max(integer, 0) : integer;
    if (scale.shift != 0) integer = std::clamp(integer >> scale.shift, INT16_MIN, INT16_MAX);
    value = static_cast<float>(integer);
  }
  // ReLU goes by the sum's sign, not by that of the scaled sum.
  value = call.relu && value < 0 ? 0 : value * scale.factor;
  if (IsReal(call.dst.type)) return EncodeReal(call.dst.type, value);
  const float nine_bits = std::isnan(value) ? 0 : std::clamp(value, -256.0F, 255.0F);
  const int sum = static_cast<int>(std::nearbyint(nine_bits)) + scale.offset;
  return scale.is_signed ? std::clamp(sum, INT8_MIN, INT8_MAX) : std::clamp(sum, 0, UINT8_MAX);
}

void CheckFixpipe(const Core& core, const FixpipeCall& call) {
  const Conversion& conversion = ConversionOf(call.mode);
  const bool is_950 = core.arch() == Arch::k3510;
  if (!conversion.from.Has(call.src.type) || !conversion.to.Has(call.dst.type) ||
      (call.mode == NoQuant && call.src.type != call.dst.type) ||
      (conversion.only_on_950 && !is_950)) {
    core.Fail(FaultKind::kDType, "does not turn ", NameOf(call.src.type), " into ",
              NameOf(call.dst.type), " with ", conversion.name, " on this chip");
  }
  if (call.op == Op::kFixpipe && conversion.scaling != Scaling::kEachColumn &&
      call.registers.scales.scope != Scope::kNone)
    core.Fail(FaultKind::kRange, "stores nothing if it has scales and the mode ", conversion.name);
  core.CheckScope("source", call.src, {Scope::kL0C});
  core.CheckAligned("source", call.src, kResultRowBytes);
  core.CheckRange("nSize", call.n, 0, 4095);
  core.CheckRange("mSize", call.m, 0, call.row_major && !is_950 ? 8192 : 65535);
  if (call.dst_stride_bytes == 0 && call.m * call.n > 0)
    core.Fail(FaultKind::kRange, "has a dstStride of 0");
  if (call.unit_flag != 0) core.Fail(FaultKind::kRange, "has a unitFlag, which is not emulated");
  if (call.splits_channels && (call.row_major || call.dst.type != Type::kFloat))
    core.Fail(FaultKind::kRange, "splits channels only for floats that stay in fractals");
  if (!call.row_major) {
    core.CheckAligned("destination", call.dst);
    if (const int unit = call.splits_channels ? 8 : 16; call.n % unit != 0)
      core.Fail(FaultKind::kAlignment, "needs an nSize that is a multiple of ", unit);
  } else if (call.op != Op::kFixpipe && call.registers.matrices == 0) {
    core.Fail(FaultKind::kResource, "stores nothing before a SetFixpipeNz2ndFlag");
  } else if (call.registers.matrices > 1 && !is_950) {
    core.CheckRange("srcNdStride", call.registers.src_matrix_stride / kFractalRows, 0, 512);
  }
}

}  // namespace

void RunFixpipe(Core& core, const FixpipeCall& call) {
  CheckFixpipe(core, call);
  const int64_t matrices = call.row_major ? call.registers.matrices : 1;
  if (matrices * call.m * call.n == 0) return;
  if (call.op == Op::kFixpipe) {
    // The vendor's Fixpipe sets the registers, and then has this barrier.
    core.fixpipe = call.registers;
    core.Barrier(Pipe::kFix);
  }
  core.Issue(Pipe::kFix, Overlap::kWriteOnce);
  const std::vector<Scale> scales = ScalesOf(core, call);
  const int size = SizeOf(call.dst.type);
  // The columns that lie together in GM. Two fractals of a 1 B type merge into one.
  const int64_t piece = call.row_major ? call.n : call.splits_channels ? 8 : size == 1 ? 32 : 16;

  std::vector<uint8_t> data(call.n * 4);
  std::vector<uint8_t> known(call.n * 4);
  for (int64_t matrix = 0; matrix < matrices; ++matrix) {
    for (int64_t row = 0; row < call.m; ++row) {
      for (int64_t j = 0; j < call.n; j += kFractalRows) {
        const int64_t from =
            matrix * call.registers.src_matrix_stride + j / kFractalRows * call.src_stride + row;
        core.Read(call.src, from * kResultRowBytes, std::min(kFractalRows, call.n - j) * 4,
                  &data[4 * j], &known[4 * j]);
      }
      for (int64_t j = 0; j < call.n; ++j) {
        const bool is_known = scales[j].is_known && LoadBits(&known[4 * j], 4) == AllBits(4);
        const uint64_t bits = Convert(call, scales[j], LoadBits(&data[4 * j], 4));
        StoreBits(&data[size * j], size, Saturated(core, call.dst.type, bits));
        StoreBits(&known[size * j], size, is_known ? AllBits(size) : 0);
      }
      for (int64_t j = 0; j < call.n; j += piece) {
        const int64_t bytes = std::min(piece, call.n - j) * size;
        const int64_t to = call.row_major ? matrix * call.registers.dst_matrix_stride * size +
                                                row * call.dst_stride_bytes
                                          : j / piece * call.dst_stride_bytes + row * bytes;
        core.Write(call.dst, to, bytes, &data[size * j], &known[size * j]);
      }
    }
  }
  // A column of fractals is one run.
  const int64_t runs = call.row_major ? matrices * call.m : DivideUp(call.n, piece);
  const bool aligned = (call.dst.address | call.dst_stride_bytes) % kBlockBytes == 0;
  core.Charge(Pipe::kFix,
              FixpipeCycles(core.arch(), runs, matrices * call.m * call.n * size / runs, aligned));
}

}  // namespace tilesmith::emulator
