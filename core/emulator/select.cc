// Comparisons, which give a bit a lane, and Select, which takes those bits.
#include <cstdint>

#include "core/emulator/calls.h"
#include "core/emulator/instructions.h"
#include "core/emulator/lanes.h"

namespace tilesmith::emulator {
namespace {

template <typename T>
bool Holds(Comparison comparison, T a, T b, bool nan_is_unequal) {
  switch (comparison) {
    case Comparison::kLt:
      return a < b;
    case Comparison::kGt:
      return a > b;
    case Comparison::kEq:
      return a == b;
    case Comparison::kLe:
      return a <= b;
    case Comparison::kGe:
      return a >= b;
    case Comparison::kNe:
      break;
  }
  return nan_is_unequal ? a != b : a < b || a > b;
}

}  // namespace

void RunCompare(Core& core, const VectorCall& call) {
  const Type type = call.a.tensor.type;
  const int size = SizeOf(type);
  const int lanes = kRepeatBytes / size;
  const auto comparison = static_cast<Comparison>(call.mode);
  const bool is_950 = core.arch() == Arch::k3510;
  core.CheckType(call.op, type);
  CheckCountForm(core, call);
  if (!is_950 && type == Type::kInt32 && comparison != Comparison::kEq)
    core.Fail(FaultKind::kDType, "takes int32_t only with CMPMODE::EQ on this chip");
  if (const Type bits = call.dst.tensor.type;
      bits != Type::kUint8 && (bits != Type::kInt8 || call.op != Op::kCompare))
    core.Fail(FaultKind::kDType, "does not write its bits to ", NameOf(bits));
  CheckOperandsAligned(core, call);

  // The 910B class ignores the mask, and runs only whole repeats.
  const LaneSet all(lanes);
  Sweep sweep = {call.extent.repeats, all, all};
  if (call.extent.form == Extent::Form::kCount) {
    CheckAmount(core, "count", call.extent.low, INT32_MAX);
    if (is_950 && call.extent.low % lanes != 0)
      core.Fail(FaultKind::kRange, "needs a count that fills whole repeats of ", lanes);
    sweep.repeats = call.extent.low / lanes;
  } else if (is_950) {
    sweep = PlanSweep(core, call.extent, size);
  } else if (core.mask.counts) {
    sweep.repeats = PlanSweep(core, call.extent, size).repeats;
  }

  core.Issue(Pipe::kV, Overlap::kReadThenWrite);
  Register a;
  Register b;
  for (int64_t repeat = 0; repeat < sweep.repeats; ++repeat) {
    const LaneSet& chosen = sweep.LanesOf(repeat);
    Load(core, call.a, repeat, chosen, a);
    Load(core, call.b, repeat, chosen, b);
    Register bits;
    for (int i = 0; i < lanes; ++i) {
      if (!chosen.Has(i) || !a.IsKnown(size, i) || !b.IsKnown(size, i)) continue;
      const uint64_t x = a.Get(size, i);
      const uint64_t y = b.Get(size, i);
      const bool holds =
          IsReal(type)     ? Holds(comparison, DecodeReal(type, x), DecodeReal(type, y), is_950)
          : IsSigned(type) ? Holds(comparison, DecodeInteger(type, x), DecodeInteger(type, y), true)
                           : Holds(comparison, x, y, true);
      bits.data[i / 8] |= static_cast<int>(holds) << i % 8;
      bits.known[i / 8] |= 1 << i % 8;
    }
    core.Write(call.dst.tensor, repeat * lanes / 8, lanes / 8, bits.data.data(), bits.known.data());
  }
  core.Charge(Pipe::kV, InstructionOf(call.op).Cycles(size, sweep.repeats));
}

void RunSelect(Core& core, const VectorCall& call) {
  const int size = SizeOf(call.dst.tensor.type);
  const auto selection = static_cast<Selection>(call.mode);
  core.CheckType(call.op, call.dst.tensor.type);
  CheckCountForm(core, call);
  CheckOperandsAligned(core, call);
  if (const Type bits = call.extra.tensor.type;
      IsReal(bits) || IsSigned(bits) || bits == Type::kBool)
    core.Fail(FaultKind::kDType, "does not read its bits from ", NameOf(bits));
  if ((selection == Selection::kTensorScalar) != (call.b.kind == Operand::Kind::kScalar))
    core.Fail(FaultKind::kRange, "has a SELMODE that does not match its second source");
  const Sweep sweep = PlanSweep(core, call.extent, size);

  core.Issue(Pipe::kV, Overlap::kReadThenWrite);
  Register a;
  Register b;
  Register bits;
  Register result;
  for (int64_t repeat = 0; repeat < sweep.repeats; ++repeat) {
    const LaneSet& lanes = sweep.LanesOf(repeat);
    CheckOverlap(core, call.dst, call.a, repeat, lanes);
    CheckOverlap(core, call.dst, call.b, repeat, lanes);
    Load(core, call.a, repeat, lanes, a);
    Load(core, call.b, repeat, lanes, b);
    const int64_t offset =
        selection == Selection::kSameBitsEachRepeat ? 0 : repeat * kRepeatBytes / size / 8;
    core.Read(call.extra.tensor, offset, DivideUp(lanes.end(), 8), bits.data.data(),
              bits.known.data());
    for (int i = 0; i < lanes.end(); ++i) {
      result.CopyLane(size, i, (bits.data[i / 8] >> i % 8 & 1) != 0 ? a : b, i);
      if ((bits.known[i / 8] >> i % 8 & 1) == 0) result.Set(size, i, 0, false);
    }
    Store(core, call.dst, repeat, lanes, result);
  }
  core.Charge(Pipe::kV, InstructionOf(call.op).Cycles(size, sweep.repeats));
}

}  // namespace tilesmith::emulator
