// The high-level calls. The vendor builds each from many instructions. Here each is one, with a
// correctly rounded result, which needs the same scratch and leaves junk in all of it.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "core/emulator/calls.h"
#include "core/emulator/instructions.h"
#include "core/emulator/lanes.h"

namespace tilesmith::emulator {
namespace {

// The bytes of scratch for each byte of a piece. A piece is at least one repeat.
int ScratchFactor(const Core& core, const VectorCall& call) {
  const Type type = call.dst.tensor.type;
  const bool is_half = type == Type::kHalf;
  const bool has_scalar = call.a.kind != call.b.kind;
  if (core.arch() == Arch::k3510)
    return call.op == Op::kPower && IsReal(type) ? 12 / SizeOf(type) : 0;
  if (call.op == Op::kPower)
    return is_half ? 8 : (type == Type::kInt32 ? 6 : 5) + (has_scalar ? 1 : 0);
  if (call.op == Op::kTanh) return is_half ? 4 : 1;
  if (call.op == Op::kSigmoid) return 1;
  if (call.op == Op::kSign) return 3;
  if (call.op == Op::kFloor) return is_half ? 2 : 0;
  if (call.op == Op::kCeil) return is_half ? 2 : 1;
  return is_half ? 8 : 3;
}

// Checks that `scratch` is large enough and apart from the others, and starts the instruction.
void StartWithScratch(Core& core, const Tensor& scratch, int64_t least_bytes,
                      std::initializer_list<Tensor> others) {
  if (scratch.bytes < least_bytes)
    core.Fail(FaultKind::kRange, "needs ", least_bytes, " B of scratch, but has ", scratch.bytes);
  if (core.arch() == Arch::k2201) core.mask = {};
  core.Issue(Pipe::kV, Overlap::kNone);
  if (least_bytes == 0) return;
  for (const Tensor& other : others) {
    if (other.scope == Scope::kUb && other.address < scratch.address + scratch.bytes &&
        scratch.address < other.address + other.bytes)
      core.Fail(FaultKind::kOverlap, "has scratch that overlaps an operand");
  }
  core.Clobber(scratch, 0, scratch.bytes);
}

Tensor Sized(Tensor tensor, int64_t elements) {
  tensor.bytes = elements * SizeOf(tensor.type);
  return tensor;
}

double RealFunction(const Core& core, Op op, double a, double b) {
  if ((op == Op::kSin || op == Op::kCos) && std::abs(a) > 65504)
    core.Fail(FaultKind::kRange, "has the argument ", a, ", outside [-65504, 65504]");
  if (op == Op::kErf) return std::erf(a);
  if (op == Op::kSin) return std::sin(a);
  if (op == Op::kCos) return std::cos(a);
  if (op == Op::kTanh) return std::tanh(a);
  if (op == Op::kSigmoid) return 1 / (1 + std::exp(-a));
  if (op == Op::kSign) return a > 0 ? 1 : a < 0 ? -1 : 0;
  if (op == Op::kPower) return std::pow(a, b);
  // These round by a cast from float to float.
  const double whole = op == Op::kFloor ? std::floor(a) : std::ceil(a);
  return whole == 0 && core.arch() == Arch::k2201 ? 0 : whole;
}

uint64_t IntegerFunction(const Core& core, Op op, int64_t a, int64_t b) {
  if (op == Op::kSign) return a > 0 ? 1 : a < 0 ? -1 : 0;
  if (b < 0) core.Fail(FaultKind::kRange, "has the negative integer exponent ", b);
  uint64_t result = 1;
  for (uint64_t square = a; b != 0; b /= 2, square *= square)
    if (b % 2 != 0) result *= square;
  return result;
}

}  // namespace

void RunMath(Core& core, const VectorCall& call) {
  const Type type = call.dst.tensor.type;
  const int size = SizeOf(type);
  const auto count = static_cast<int64_t>(call.extent.low);
  core.CheckType(call.op, type);
  CheckOperandsAligned(core, call);
  CheckAmount(core, "count", count, INT32_MAX);
  const int factor = ScratchFactor(core, call);
  const int64_t least_piece = core.arch() == Arch::k2201 ? kRepeatBytes : 32 * size;
  StartWithScratch(
      core, call.extra.tensor, factor * least_piece,
      {Sized(call.dst.tensor, count), Sized(call.a.tensor, count), Sized(call.b.tensor, count)});

  const Sweep sweep = Sweep::Over(count, kRepeatBytes / size);
  Register a;
  Register b;
  Register result;
  b.known.fill(0xFF);
  for (int64_t repeat = 0; repeat < sweep.repeats; ++repeat) {
    const LaneSet& lanes = sweep.LanesOf(repeat);
    Load(core, call.a, repeat, lanes, a);
    Load(core, call.b, repeat, lanes, b);
    for (int i = 0; i < lanes.end(); ++i) {
      const uint64_t x = a.Get(size, i);
      const uint64_t y = b.Get(size, i);
      const bool is_known = a.IsKnown(size, i) && b.IsKnown(size, i);
      const uint64_t bits =
          !is_known ? 0
          : IsReal(type)
              ? EncodeReal(type,
                           RealFunction(core, call.op, DecodeReal(type, x), DecodeReal(type, y)))
              : IntegerFunction(core, call.op, DecodeInteger(type, x), DecodeInteger(type, y));
      result.Set(size, i, Saturated(core, type, bits), is_known);
    }
    Store(core, call.dst, repeat, lanes, result);
  }
  // isReuseSource lets the call use its source as scratch.
  if (call.mode != 0 && call.a.kind == Operand::Kind::kTensor) {
    core.Allow(Overlap::kAny);
    core.Clobber(call.a.tensor, 0, count * size);
  }

  const int64_t pieces =
      factor == 0
          ? 1
          : DivideUp(count * size, call.extra.tensor.bytes / factor / kBlockBytes * kBlockBytes);
  const Instruction& instruction = InstructionOf(call.op);
  core.Charge(Pipe::kV,
              instruction.Cycles(size, sweep.repeats) + (pieces - 1) * instruction.issue_cycles);
}

void RunCumSum(Core& core, const MatrixCall& call) {
  const Type type = call.dst.type;
  const int size = SizeOf(type);
  const int64_t count = call.rows * call.columns;
  core.CheckType(call.op, type);
  CheckOperandsAligned(core, {.site = call.site,
                              .op = call.op,
                              .dst = {call.dst},
                              .a = {call.src},
                              .b = call.last_row,
                              .extra = {call.scratch}});
  core.CheckRange("an element count of", count, 1, INT32_MAX);
  core.CheckAligned("rows' length", {.address = call.columns * size});
  const bool is_half = type == Type::kHalf;
  StartWithScratch(core, call.scratch,
                   call.axis == 1 ? (is_half ? 96 : 128) * call.columns : (is_half ? 4 * count : 0),
                   {Sized(call.dst, count), Sized(call.src, count)});
  core.Allow(call.dst.address == call.src.address ? Overlap::kAny : Overlap::kNone);
  core.Locate(call.src, 0, count * size, false);

  // Halves are summed in float.
  std::vector<float> sums(call.columns);
  std::vector<bool> known(call.columns);
  Register value;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t column = i % call.columns;
    const int64_t at = call.axis == 1 ? 0 : column;
    const bool starts = call.axis == 1 ? column == 0 : i == column;
    core.Read(call.src, i * size, size, value.data.data(), value.known.data());
    const auto term = static_cast<float>(DecodeReal(type, value.Get(size, 0)));
    sums[at] = starts ? term : sums[at] + term;
    known[at] = value.IsKnown(size, 0) && (starts || known[at]);
    value.Set(size, 0, Saturated(core, type, EncodeReal(type, sums[at])), known[at]);
    core.Write(call.dst, i * size, size, value.data.data(), value.known.data());
    if (call.last_row.kind == Operand::Kind::kTensor && i >= count - call.columns)
      core.Write(call.last_row.tensor, column * size, size, value.data.data(), value.known.data());
  }
  const int64_t steps = call.axis == 1 ? call.columns : call.rows;
  core.Charge(Pipe::kV,
              steps * InstructionOf(call.op).Cycles(4, DivideUp(count / steps * 4, kRepeatBytes)));
}

void RunBroadcast(Core& core, const MatrixCall& call) {
  const int size = SizeOf(call.dst.type);
  const int64_t count = call.rows * call.columns;
  const int64_t src_count = call.src_rows * call.src_columns;
  core.CheckType(call.op, call.dst.type);
  CheckOperandsAligned(core, {.site = call.site,
                              .op = call.op,
                              .dst = {call.dst},
                              .a = {call.src},
                              .extra = {call.scratch}});
  core.CheckRange("an element count of", count, 1, INT32_MAX);
  const bool rows_fit = call.src_rows == call.rows || (call.axis == 0 && call.src_rows == 1);
  const bool columns_fit =
      call.src_columns == call.columns || (call.axis == 1 && call.src_columns == 1);
  if (!rows_fit || !columns_fit)
    core.Fail(FaultKind::kRange, "has shapes that differ by more than a 1 on its axis");
  if (call.axis == 0) core.CheckAligned("rows' length", {.address = call.columns * size});

  // The 910B class spreads a column through scratch, and takes 1 B types through half.
  int64_t scratch_bytes = 0;
  if (core.arch() == Arch::k2201) {
    const int64_t lanes = kBlockBytes / std::max(size, 2);
    if (call.axis == 1 && src_count != count && src_count != 1) {
      scratch_bytes = kBlockBytes * lanes;
      if (call.columns % lanes != 0)
        scratch_bytes += kBlockBytes * DivideUp(call.columns, lanes) * lanes;
    }
    if (size == 1)
      scratch_bytes += (DivideUp(src_count, lanes) + DivideUp(count, lanes)) * kBlockBytes;
  }
  StartWithScratch(core, call.scratch, scratch_bytes,
                   {Sized(call.dst, count), Sized(call.src, src_count)});
  Register value;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t from =
        i / call.columns % call.src_rows * call.src_columns + i % call.columns % call.src_columns;
    core.Read(call.src, from * size, size, value.data.data(), value.known.data());
    core.Write(call.dst, i * size, size, value.data.data(), value.known.data());
  }
  core.Charge(Pipe::kV, InstructionOf(call.op).Cycles(
                            size, call.rows * DivideUp(call.columns * size, kRepeatBytes)));
}

}  // namespace tilesmith::emulator
