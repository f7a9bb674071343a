// Reductions of a repeat, and of each block in a repeat.
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>

#include "core/emulator/calls.h"
#include "core/emulator/instructions.h"
#include "core/emulator/lanes.h"

namespace tilesmith::emulator {
namespace {

bool Sums(Op op) { return op == Op::kWholeReduceSum || op == Op::kBlockReduceSum; }
bool Maximises(Op op) { return op == Op::kWholeReduceMax || op == Op::kBlockReduceMax; }

// Integers have at most 32 bits here, so a double holds even their sums.
struct Partial {
  double value;
  int lane;
  bool is_known;
};

// Combines neighbours pairwise, as the chip does. Empty if no lane takes part.
std::optional<Partial> ReduceLanes(const VectorCall& call, const Register& from,
                                   const LaneSet& lanes, int first, int count) {
  const Type type = call.a.tensor.type;
  if (first >= lanes.end()) return std::nullopt;
  if (count == 1) {
    if (!lanes.Has(first)) return std::nullopt;
    const int size = SizeOf(type);
    const uint64_t bits = from.Get(size, first);
    return Partial{IsReal(type) ? DecodeReal(type, bits) : DecodeInteger(type, bits), first,
                   from.IsKnown(size, first)};
  }
  const std::optional<Partial> a = ReduceLanes(call, from, lanes, first, count / 2);
  const std::optional<Partial> b = ReduceLanes(call, from, lanes, first + count / 2, count / 2);
  if (!a.has_value() || !b.has_value()) return a.has_value() ? a : b;
  const bool is_known = a->is_known && b->is_known;
  if (Sums(call.op)) {
    const double sum = a->value + b->value;
    return Partial{IsReal(type) ? DecodeReal(type, EncodeReal(type, sum)) : sum, 0, is_known};
  }
  const double best = Maximises(call.op) ? Greatest(a->value, b->value) : Least(a->value, b->value);
  return Partial{best, best == a->value || std::isnan(a->value) ? a->lane : b->lane, is_known};
}

uint64_t BitsOf(const Core& core, Type type, double value) {
  return IsReal(type) ? Saturated(core, type, EncodeReal(type, value))
                      : static_cast<int64_t>(value);
}

Sweep StartReduction(Core& core, const VectorCall& call, int64_t result_bytes) {
  const Type type = call.a.tensor.type;
  core.CheckType(call.op, type);
  const Type result = !Sums(call.op)          ? type
                      : type == Type::kInt16  ? Type::kInt32
                      : type == Type::kUint16 ? Type::kUint32
                                              : type;
  if (call.dst.tensor.type != result)
    core.Fail(FaultKind::kDType, "takes ", NameOf(type), " only to ", NameOf(result));
  core.CheckAligned("source", call.a.tensor);
  core.CheckAligned("destination", call.dst.tensor, result_bytes);
  for (const int64_t stride : {call.dst.repeat_stride, call.a.block_stride, call.a.repeat_stride})
    core.CheckRange("a stride of", stride, 0, UINT16_MAX);
  const Sweep sweep = PlanSweep(core, call.extent, SizeOf(type));
  core.Issue(Pipe::kV, Overlap::kReadThenWrite);
  core.Charge(Pipe::kV, InstructionOf(call.op).Cycles(SizeOf(type), sweep.repeats));
  return sweep;
}

}  // namespace

void RunWholeReduce(Core& core, const VectorCall& call) {
  const Type type = call.dst.tensor.type;
  const int size = SizeOf(type);
  const Order order = Sums(call.op) ? Order::kValue : static_cast<Order>(call.mode);
  const int result_bytes = order == Order::kValue ? size : order == Order::kIndex ? 4 : 2 * size;
  const Sweep sweep = StartReduction(core, call, result_bytes);
  Register from;
  Register result;
  for (int64_t repeat = 0; repeat < sweep.repeats; ++repeat) {
    const LaneSet& lanes = sweep.LanesOf(repeat);
    Load(core, call.a, repeat, lanes, from);
    const Partial best =
        *ReduceLanes(call, from, lanes, 0, kRepeatBytes / SizeOf(call.a.tensor.type));
    if (order == Order::kIndex) {
      result.Set(4, 0, best.lane, best.is_known);
    } else {
      const int value_at = order == Order::kIndexValue ? 1 : 0;
      result.Set(size, value_at, BitsOf(core, type, best.value), best.is_known);
      result.Set(size, 1 - value_at, best.lane, best.is_known);
    }
    core.Write(call.dst.tensor, repeat * call.dst.repeat_stride * result_bytes, result_bytes,
               result.data.data(), result.known.data());
  }
}

void RunBlockReduce(Core& core, const VectorCall& call) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Type type = call.dst.tensor.type;
  const int size = SizeOf(type);
  const int block_lanes = kBlockBytes / size;
  const Sweep sweep = StartReduction(core, call, 8 * size);
  Register from;
  Register result;
  for (int64_t repeat = 0; repeat < sweep.repeats; ++repeat) {
    const LaneSet& lanes = sweep.LanesOf(repeat);
    Load(core, call.a, repeat, lanes, from);
    for (int block = 0; block < 8; ++block) {
      std::optional<Partial> best =
          ReduceLanes(call, from, lanes, block * block_lanes, block_lanes);
      // For a block with no lane on, the 910B class writes nothing and the 950 the identity.
      if (!best.has_value() && core.arch() == Arch::k2201) continue;
      if (!best.has_value())
        best = {Sums(call.op) ? 0 : Maximises(call.op) ? -kInfinity : kInfinity, 0, true};
      result.Set(size, 0, BitsOf(core, type, best->value), best->is_known);
      core.Write(call.dst.tensor, (repeat * call.dst.repeat_stride * 8 + block) * size, size,
                 result.data.data(), result.known.data());
    }
  }
}

}  // namespace tilesmith::emulator
