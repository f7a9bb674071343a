// The calls that move elements between lanes.
#include <algorithm>
#include <array>
#include <cstdint>

#include "core/emulator/calls.h"
#include "core/emulator/instructions.h"
#include "core/emulator/lanes.h"

namespace tilesmith::emulator {
namespace {

// In counter mode a repeat of Copy or GatherMask may be longer than 256 B. This is `operand` moved
// to that repeat, with its pieces of 256 B as repeats.
Operand InPieces(Operand operand, int64_t repeat) {
  operand.tensor.address += repeat * operand.repeat_stride * kBlockBytes;
  operand.repeat_stride = 8 * operand.block_stride;
  return operand;
}

void CopySweep(Core& core, const Operand& dst, const Operand& src, const Sweep& sweep) {
  Register values;
  for (int64_t repeat = 0; repeat < sweep.repeats; ++repeat) {
    CheckOverlap(core, dst, src, repeat, sweep.LanesOf(repeat));
    Load(core, src, repeat, sweep.LanesOf(repeat), values);
    Store(core, dst, repeat, sweep.LanesOf(repeat), values);
  }
}

void GatherSweep(Core& core, const VectorCall& call) {
  const int size = SizeOf(call.dst.tensor.type);
  const int width = kRepeatBytes / size;
  const Sweep sweep = PlanSweep(core, call.extent, size);
  core.Issue(Pipe::kV, Overlap::kNone);
  Register offsets;
  Register result;
  for (int64_t repeat = 0; repeat < sweep.repeats; ++repeat) {
    const LaneSet& lanes = sweep.LanesOf(repeat);
    for (int i = 0; i < lanes.end(); ++i) {
      if (!lanes.Has(i)) continue;
      core.Read(call.b.tensor, (repeat * width + i) * 4, 4, offsets.data.data(),
                offsets.known.data());
      if (!offsets.IsKnown(4, 0))
        core.Fail(FaultKind::kUninitialised, "has an uninitialised offset at ", repeat * width + i);
      const auto offset = static_cast<int64_t>(offsets.Get(4, 0));
      core.CheckAligned("offsets", {.address = offset}, size);
      if (core.arch() == Arch::k3510 && size <= 2)
        core.CheckRange("an offset of", offset, 0, size * 65536 - 1);
      core.Read(call.a.tensor, call.mode + offset, size, &result.data[i * size],
                &result.known[i * size]);
    }
    Store(core, call.dst, repeat, lanes, result);
  }
  core.Charge(Pipe::kV, InstructionOf(call.op).Cycles(size, sweep.repeats));
}

// Patterns 1 and 2 keep one lane of two, 3 to 6 one of four, and 7 all.
bool FixedPatternKeeps(int pattern, int lane) {
  return pattern == 7 || (pattern <= 2 ? lane % 2 == pattern - 1 : lane % 4 == pattern - 3);
}

// Sixteen blocks.
struct Square {
  uint8_t* Data(int block) { return &data[block * kBlockBytes]; }
  uint8_t* Known(int block) { return &known[block * kBlockBytes]; }

  std::array<uint8_t, 16 * kBlockBytes> data = {};
  std::array<uint8_t, 16 * kBlockBytes> known = {};
};

// Lane j of source i goes to lane i of row j. A row is 16 lanes: one block of 2 B lanes, two blocks
// of 4 B lanes, or half a block of 1 B lanes.
void TransposeBlocks(Core& core, const std::array<Tensor, 16>& dst,
                     const std::array<Tensor, 16>& src, const TransposeCall& call, int64_t step) {
  const int size = SizeOf(call.type);
  const int src_first = size == 1 && call.src_high ? 16 : 0;
  const int dst_first = size == 1 && call.dst_high ? 16 : 0;
  const int used = size == 1 ? 16 : kBlockBytes;
  Square from;
  Square to;
  for (int i = 0; i < 16; ++i) {
    core.ReadBlock(src[i], step * call.src_stride * kBlockBytes, BytesFrom(src_first, used),
                   from.Data(i), from.Known(i));
  }
  for (int i = 0; i < 16; ++i) {
    for (int j = 0; j < used / size; ++j) {
      const int block = size == 4 ? 2 * j + i / 8 : j;
      const int at = dst_first + i * size % kBlockBytes;
      std::copy_n(from.Data(i) + src_first + j * size, size, to.Data(block) + at);
      std::copy_n(from.Known(i) + src_first + j * size, size, to.Known(block) + at);
    }
  }
  for (int i = 0; i < 16; ++i) {
    core.WriteBlock(dst[i], step * call.dst_stride * kBlockBytes, BytesFrom(dst_first, used),
                    to.Data(i), to.Known(i));
  }
}

}  // namespace

void RunVectorCopy(Core& core, const VectorCall& call) {
  const int size = SizeOf(call.dst.tensor.type);
  core.CheckType(call.op, call.dst.tensor.type);
  CheckOperandsAligned(core, call);
  core.CheckRange("a repeat stride of", std::max(call.dst.repeat_stride, call.a.repeat_stride), 0,
                  4095);
  const bool counts = core.mask.counts && call.extent.form != Extent::Form::kCount;
  const Sweep sweep = PlanSweep(core, call.extent, size);
  core.Issue(Pipe::kV, Overlap::kReadThenWrite);
  int64_t repeats = sweep.repeats;
  if (counts) {
    CheckAmount(core, "a repeat count of", call.extent.repeats, kMostRepeats);
    for (int64_t repeat = 0; repeat < call.extent.repeats; ++repeat)
      CopySweep(core, InPieces(call.dst, repeat), InPieces(call.a, repeat), sweep);
    repeats *= call.extent.repeats;
  } else {
    CopySweep(core, call.dst, call.a, sweep);
  }
  core.Charge(Pipe::kV, InstructionOf(call.op).Cycles(size, repeats));
}

void RunBrcb(Core& core, const VectorCall& call) {
  const int size = SizeOf(call.dst.tensor.type);
  const int block_lanes = kBlockBytes / size;
  core.CheckType(call.op, call.dst.tensor.type);
  CheckOperandsAligned(core, call);
  CheckAmount(core, "a repeat count of", call.extent.repeats, kMostRepeats);
  if (core.arch() == Arch::k2201) core.mask = {.counts = core.mask.counts};
  core.Issue(Pipe::kV, Overlap::kNone);
  Register from;
  Register result;
  for (int64_t repeat = 0; repeat < call.extent.repeats; ++repeat) {
    core.Read(call.a.tensor, repeat * 8 * size, 8 * size, from.data.data(), from.known.data());
    for (int i = 0; i < 8 * block_lanes; ++i) result.CopyLane(size, i, from, i / block_lanes);
    Store(core, call.dst, repeat, LaneSet(8 * block_lanes), result);
  }
  core.Charge(Pipe::kV, InstructionOf(call.op).Cycles(size, call.extent.repeats));
}

// On the 910B class the library writes the first block on S, and grows it by Adds.
void RunCreateVecIndex(Core& core, TPipe& tpipe, const VectorCall& call) {
  const Type type = call.dst.tensor.type;
  const int size = SizeOf(type);
  const auto count = static_cast<int64_t>(call.extent.low);
  const bool is_950 = core.arch() == Arch::k3510;
  core.CheckType(call.op, type);
  CheckOperandsAligned(core, call);
  CheckAmount(core, "count", count, INT32_MAX);
  const auto plus = [&](uint64_t bits, int64_t more) {
    return IsReal(type) ? EncodeReal(type, DecodeReal(type, bits) + more) : bits + more;
  };

  core.Issue(is_950 ? Pipe::kV : Pipe::kS);
  int64_t done = is_950 ? count : std::min(count, kBlockBytes / size);
  Register value;
  for (int64_t i = 0; i < done; ++i) {
    value.Set(size, 0, plus(call.a.scalar, i), true);
    core.Write(call.dst.tensor, i * size, size, value.data.data(), value.known.data());
  }
  if (is_950) {
    core.Charge(Pipe::kV,
                InstructionOf(call.op).Cycles(size, DivideUp(count * size, kRepeatBytes)));
    return;
  }
  const Event event = {Pipe::kS, Pipe::kV};
  const int id = tpipe.FreeEventId(event, false);
  core.SetFlag(event, id);
  core.WaitFlag(event, id);
  while (done < count) {
    const int64_t stride = (done * size < kRepeatBytes ? kBlockBytes : kRepeatBytes) / size;
    const int64_t lanes = std::min(stride, count - done);
    VectorCall adds = call;
    adds.op = Op::kAdds;
    adds.extent = {Extent::Form::kLanes, static_cast<uint64_t>(lanes)};
    adds.dst.tensor.address += done * size;
    adds.a = adds.dst;
    adds.a.tensor.address -= stride * size;
    adds.b = call.a;
    adds.b.scalar = plus(0, stride);
    RunElementwise(core, adds);
    done += lanes;
    if (done < count) core.Barrier(Pipe::kV);
  }
}

void RunGather(Core& core, const VectorCall& call) {
  const int size = SizeOf(call.dst.tensor.type);
  core.CheckType(call.op, call.dst.tensor.type);
  if (size == 1) CheckCountForm(core, call);
  CheckOperandsAligned(core, call);
  core.CheckAligned("base", {.address = call.mode}, size);
  if (call.extent.form != Extent::Form::kCount || core.arch() == Arch::k3510) {
    GatherSweep(core, call);
    return;
  }
  // The library makes one strided call for the whole repeats, and one for the tail.
  const uint64_t width = kRepeatBytes / size;
  const auto repeats = static_cast<int64_t>(call.extent.low / width);
  core.CheckRange("a count, in whole repeats, of", repeats, 0, kMostRepeats);
  VectorCall part = call;
  part.extent = {Extent::Form::kLanes, width, 0, repeats};
  if (repeats > 0) GatherSweep(core, part);
  part.extent = {Extent::Form::kLanes, call.extent.low % width};
  part.dst.tensor.address += repeats * kRepeatBytes;
  part.b.tensor.address += repeats * width * 4;
  if (part.extent.low > 0) GatherSweep(core, part);
}

uint64_t RunGatherMask(Core& core, const VectorCall& call) {
  const int size = SizeOf(call.dst.tensor.type);
  const int width = kRepeatBytes / size;
  const bool is_fixed = call.b.kind == Operand::Kind::kScalar;
  core.CheckType(call.op, call.dst.tensor.type);
  CheckOperandsAligned(core, call);
  if (const Type pattern = call.b.tensor.type; is_fixed) {
    core.CheckRange("pattern", call.b.scalar, 1, 7);
  } else if (SizeOf(pattern) != size || IsSigned(pattern) || IsReal(pattern)) {
    core.Fail(FaultKind::kDType, "needs a pattern of the unsigned type as wide as its elements");
  }
  if (call.mode != 0) core.CheckRange("mask", call.extent.low, 1, UINT32_MAX);
  const Sweep sweep = Sweep::Over(call.mode != 0 ? call.extent.low : width, width);
  // The library loads the mask register with its argument, and does not restore it.
  core.mask = core.arch() == Arch::k2201 ? MaskRegister{false, call.extent.low, 0} : MaskRegister{};

  core.Issue(Pipe::kV, Overlap::kReadThenWrite);
  int64_t kept = 0;
  Register from;
  Register bits;
  Register result;
  for (int64_t repeat = 0; repeat < call.extent.repeats; ++repeat) {
    for (int64_t piece = 0; piece < sweep.repeats; ++piece) {
      const LaneSet& lanes = sweep.LanesOf(piece);
      Load(core, InPieces(call.a, repeat), piece, lanes, from);
      if (!is_fixed) {
        core.Read(InPieces(call.b, repeat).tensor, piece * width / 8, DivideUp(lanes.end(), 8),
                  bits.data.data(), bits.known.data());
      }
      int count = 0;
      for (int i = 0; i < lanes.end(); ++i) {
        if (!is_fixed && (bits.known[i / 8] >> i % 8 & 1) == 0)
          core.Fail(FaultKind::kUninitialised, "has uninitialised bits in its pattern");
        if (is_fixed ? FixedPatternKeeps(call.b.scalar, i) : (bits.data[i / 8] >> i % 8 & 1) != 0)
          result.CopyLane(size, count++, from, i);
      }
      core.Write(call.dst.tensor, kept * size, count * size, result.data.data(),
                 result.known.data());
      kept += count;
    }
  }
  core.Charge(Pipe::kV, InstructionOf(call.op).Cycles(size, call.extent.repeats * sweep.repeats));
  return kept;
}

void RunTranspose(Core& core, const VectorCall& call) {
  core.CheckType(call.op, call.dst.tensor.type);
  CheckOperandsAligned(core, call);
  std::array<Tensor, 16> dst;
  std::array<Tensor, 16> src;
  for (int i = 0; i < 16; ++i) {
    dst[i] = call.dst.tensor;
    src[i] = call.a.tensor;
    dst[i].address += i * kBlockBytes;
    src[i].address += i * kBlockBytes;
  }
  core.Issue(Pipe::kV, dst[0].address == src[0].address ? Overlap::kAny : Overlap::kNone);
  TransposeBlocks(core, dst, src, {.site = call.site, .type = call.dst.tensor.type}, 0);
  core.Charge(Pipe::kV, InstructionOf(call.op).Cycles(2, 1));
}

void RunTransDataTo5HD(Core& core, const TPipe& tpipe, const TransposeCall& call) {
  core.CheckType(Op::kTransDataTo5HD, call.type);
  CheckAmount(core, "a repeat count of", call.repeats, kMostRepeats);
  std::array<Tensor, 16> dst;
  std::array<Tensor, 16> src;
  for (int i = 0; i < 16; ++i) {
    dst[i] = tpipe.At(call.type, call.dst[i]);
    src[i] = tpipe.At(call.type, call.src[i]);
    core.CheckAligned("destinations", dst[i]);
    core.CheckAligned("sources", src[i]);
  }
  core.Issue(Pipe::kV, Overlap::kReadThenWrite);
  // With one repeat, the strides apply at once.
  for (int64_t repeat = 0; repeat < call.repeats; ++repeat)
    TransposeBlocks(core, dst, src, call, call.repeats == 1 ? 1 : repeat);
  core.Charge(Pipe::kV, InstructionOf(Op::kTransDataTo5HD).Cycles(SizeOf(call.type), call.repeats));
}

}  // namespace tilesmith::emulator
