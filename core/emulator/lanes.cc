#include "core/emulator/lanes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "absl/strings/string_view.h"
#include "core/emulator/instructions.h"

namespace tilesmith::emulator {
namespace {

int64_t OffsetOf(const Operand& operand, int64_t repeat, int block) {
  return (repeat * operand.repeat_stride + block * operand.block_stride) * kBlockBytes;
}

int BlocksOf(const LaneSet& lanes, int size) { return DivideUp(lanes.end() * size, kBlockBytes); }

uint64_t LowBits(int64_t count) {
  return count <= 0 ? 0 : ~uint64_t{0} >> (64 - std::min<int64_t>(count, 64));
}

}  // namespace

bool Register::AllKnown(int bytes) const {
  static constexpr auto kOnes = [] {
    std::array<uint8_t, kRepeatBytes> ones = {};
    ones.fill(0xFF);
    return ones;
  }();
  return std::memcmp(known.data(), kOnes.data(), bytes) == 0;
}

Format FormatOf(Type type) {
  if (type == Type::kHalf) return kHalfFormat;
  if (type == Type::kBfloat16) return kBfloat16Format;
  return type == Type::kFloat ? kFloatFormat : kDoubleFormat;
}

double DecodeReal(Type type, uint64_t bits) {
  if (type == Type::kFloat) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type == Type::kHalf) return DecodeHalf(bits);
  return type == Type::kBfloat16 ? DecodeBfloat16(bits) : std::bit_cast<double>(bits);
}

uint64_t EncodeReal(Type type, double value, Rounding rounding) {
  if (type == Type::kFloat && rounding == Rounding::kEven)
    return std::bit_cast<uint32_t>(static_cast<float>(value));
  return Encode(FormatOf(type), value, rounding);
}

uint64_t Saturated(const Core& core, Type type, uint64_t bits) {
  if (!core.saturation.floats || (type != Type::kHalf && type != Type::kBfloat16)) return bits;
  const uint64_t infinity = type == Type::kHalf ? 0x7C00 : 0x7F80;
  const uint64_t magnitude = bits & 0x7FFF;
  return magnitude < infinity ? bits : magnitude == infinity ? bits - 1 : 0;
}

int64_t DecodeInteger(Type type, uint64_t bits) {
  const int unused = 64 - 8 * SizeOf(type);
  return IsSigned(type) ? static_cast<int64_t>(bits << unused) >> unused : bits;
}

void DecodeReals(Type type, const Register& from, int lanes, Reals& to) {
  if (type == Type::kFloat) {
    for (int i = 0; i < lanes; ++i)
      to[i] = std::bit_cast<float>(static_cast<uint32_t>(from.Get(4, i)));
    return;
  }
  const int size = SizeOf(type);
  for (int i = 0; i < lanes; ++i) to[i] = DecodeReal(type, from.Get(size, i));
}

void EncodeReals(Type type, const Reals& from, int lanes, Register& to) {
  if (type == Type::kFloat) {
    for (int i = 0; i < lanes; ++i)
      StoreBits(&to.data[4 * i], 4, std::bit_cast<uint32_t>(static_cast<float>(from[i])));
    return;
  }
  const int size = SizeOf(type);
  const Format format = FormatOf(type);
  for (int i = 0; i < lanes; ++i) StoreBits(&to.data[size * i], size, Encode(format, from[i]));
}

LaneSet::LaneSet(uint64_t low, uint64_t high)
    : end_(high != 0 ? 64 + std::bit_width(high) : std::bit_width(low)) {
  if (std::popcount(low) + std::popcount(high) != end_) bits_ = {low, high};
}

ByteMask LaneSet::BytesIn(int block, int size) const {
  if (!bits_.has_value())
    return BytesFrom(0, std::clamp<int64_t>(end_ * size - block * kBlockBytes, 0, kBlockBytes));
  const int lanes = kBlockBytes / size;
  ByteMask bytes = 0;
  for (int i = 0; i < lanes; ++i)
    if (Has(block * lanes + i)) bytes |= BytesFrom(i * size, size);
  return bytes;
}

Sweep Sweep::Over(int64_t count, int lanes) {
  return {DivideUp(count, lanes), LaneSet(lanes),
          LaneSet(count == 0 ? 0 : (count - 1) % lanes + 1)};
}

void SetMaskRegister(Core& core, int size, const Extent& mask) {
  const auto low = static_cast<int64_t>(mask.low);
  if (core.mask.counts || mask.form == Extent::Form::kCount) {
    core.CheckRange("a mask count of", low, 0, UINT32_MAX);
  } else if (mask.form == Extent::Form::kLanes) {
    core.CheckRange("mask", low, 0, std::min<int64_t>(kRepeatBytes / size, 128));
    core.mask = {false, LowBits(low), LowBits(low - 64)};
    return;
  }
  core.mask = {core.mask.counts, mask.low, mask.high};
}

void CheckAmount(const Core& core, absl::string_view what, int64_t amount, int64_t most) {
  core.CheckRange(what, amount, core.arch() == Arch::k3510 ? 1 : 0, most);
}

Sweep PlanSweep(Core& core, const Extent& extent, int size) {
  const int lanes = kRepeatBytes / size;
  if (extent.form == Extent::Form::kCount && (extent.sets_mask || core.arch() == Arch::k3510)) {
    CheckAmount(core, "count", extent.low, INT32_MAX);
    if (core.arch() == Arch::k2201) core.mask = {};
    return Sweep::Over(extent.low, lanes);
  }
  if (extent.sets_mask) SetMaskRegister(core, size, extent);
  if (core.mask.counts) {
    CheckAmount(core, "a mask count of", core.mask.low, UINT32_MAX);
    return Sweep::Over(core.mask.low, lanes);
  }
  CheckAmount(core, "a repeat count of", extent.repeats, kMostRepeats);
  const uint64_t low = core.mask.low & LowBits(lanes);
  const uint64_t high = core.mask.high & LowBits(lanes - 64);
  if (extent.sets_mask && (low != core.mask.low || high != core.mask.high))
    core.Fail(FaultKind::kRange, "has mask bits beyond its ", lanes, " lanes");
  const LaneSet chosen(low, high);
  CheckAmount(core, "mask", chosen.end(), lanes);
  return {chosen.end() == 0 ? 0 : extent.repeats, chosen, chosen};
}

VectorCall WithDenseStrides(VectorCall call) {
  if (call.extent.form != Extent::Form::kCount) return call;
  const int widest = std::max(SizeOf(call.dst.tensor.type), SizeOf(call.a.tensor.type));
  for (Operand* operand : {&call.dst, &call.a, &call.b}) {
    const Type type = operand->tensor.type;
    operand->repeat_stride = (type == Type::kInt4 ? 4 : 8 * SizeOf(type)) / widest;
  }
  return call;
}

void CheckCountForm(const Core& core, const VectorCall& call) {
  const Type type = call.a.tensor.type;
  if (call.extent.form != Extent::Form::kCount && SizeOf(type) != 2 && SizeOf(type) != 4)
    core.Fail(FaultKind::kDType, "takes ", NameOf(type), " only in its count form");
}

void CheckOperandsAligned(const Core& core, const VectorCall& call) {
  core.CheckAligned("destination", call.dst.tensor);
  core.CheckAligned("source", call.a.tensor);
  core.CheckAligned("second source", call.b.tensor);
  core.CheckAligned(call.op == Op::kSelect ? "bits" : "scratch", call.extra.tensor);
}

void Load(Core& core, const Operand& operand, int64_t repeat, const LaneSet& lanes, Register& to) {
  const int size = SizeOf(operand.tensor.type);
  if (operand.kind == Operand::Kind::kAbsent) return;
  if (operand.kind == Operand::Kind::kScalar) {
    for (int i = 0; i < lanes.end(); ++i) to.Set(size, i, operand.scalar, true);
    return;
  }
  for (int block = 0; block < BlocksOf(lanes, size); ++block) {
    if (const ByteMask bytes = lanes.BytesIn(block, size); bytes != 0) {
      core.ReadBlock(operand.tensor, OffsetOf(operand, repeat, block), bytes,
                     &to.data[block * kBlockBytes], &to.known[block * kBlockBytes]);
    }
  }
}

void Store(Core& core, const Operand& operand, int64_t repeat, const LaneSet& lanes,
           const Register& from) {
  const int size = SizeOf(operand.tensor.type);
  const int blocks = BlocksOf(lanes, size);
  if (blocks > 1 && operand.block_stride == 0)
    core.Fail(FaultKind::kRange, "has a destination block stride of 0");
  for (int block = 0; block < blocks; ++block) {
    if (const ByteMask bytes = lanes.BytesIn(block, size); bytes != 0) {
      core.WriteBlock(operand.tensor, OffsetOf(operand, repeat, block), bytes,
                      &from.data[block * kBlockBytes], &from.known[block * kBlockBytes]);
    }
  }
}

void CheckOverlap(const Core& core, const Operand& dst, const Operand& src, int64_t repeat,
                  const LaneSet& lanes) {
  if (src.kind != Operand::Kind::kTensor) return;
  const int dst_size = SizeOf(dst.tensor.type);
  const int src_size = SizeOf(src.tensor.type);
  const int dst_blocks = BlocksOf(lanes, dst_size);
  const int src_blocks = BlocksOf(lanes, src_size);
  const auto address = [repeat](const Operand& operand, int block) {
    return operand.tensor.address + OffsetOf(operand, repeat, block);
  };
  if (address(dst, 0) > address(src, src_blocks - 1)) return;
  if (address(src, 0) > address(dst, dst_blocks - 1)) return;
  // A cast may narrow in place.
  const bool in_place = address(dst, 0) == address(src, 0) && dst_size <= src_size;
  if (in_place && (dst.block_stride == src.block_stride || src_blocks == 1)) return;
  for (int i = 0; i < dst_blocks; ++i) {
    for (int j = 0; j < src_blocks; ++j) {
      if (address(dst, i) == address(src, j) &&
          (lanes.BytesIn(i, dst_size) & lanes.BytesIn(j, src_size)) != 0) {
        // An overrun into the next buffer is better reported as that.
        core.Locate(dst.tensor, OffsetOf(dst, repeat, i), kBlockBytes, true);
        core.Locate(src.tensor, OffsetOf(src, repeat, j), kBlockBytes, false);
        core.Fail(FaultKind::kOverlap,
                  "has a destination that partly overlaps a source, in repeat ", repeat);
      }
    }
  }
}

}  // namespace tilesmith::emulator
