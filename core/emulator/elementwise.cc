// The calls whose result in a lane depends only on that lane.
#include <cmath>
#include <cstdint>
#include <cstdlib>

#include "core/emulator/calls.h"
#include "core/emulator/instructions.h"
#include "core/emulator/lanes.h"

namespace tilesmith::emulator {
namespace {

// The manual gives Rsqrt and Reciprocal no bound, only that they miss 1e-3 in half.
double Coarse(double value) {
  if (!std::isfinite(value)) return value;
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(fraction * 512), exponent - 9);
}

void FlushSubnormals(Type type, int lanes, Reals& values) {
  const double least = type == Type::kHalf ? 0x1p-14 : 0x1p-126;
  for (int i = 0; i < lanes; ++i)
    if (std::abs(values[i]) < least) values[i] = std::copysign(0.0, values[i]);
}

bool Accumulates(Op op) {
  return op == Op::kAxpy || op == Op::kMulAddDst || op == Op::kFusedMulAdd;
}

// `result` starts as the destination, if the op accumulates.
void ComputeReals(const Core& core, const VectorCall& call, int lanes, const Register& first,
                  const Register& second, Register& result) {
  const Type type = call.a.tensor.type;
  const Op op = call.op;
  Reals a;
  Reals b;
  Reals d;
  DecodeReals(type, first, lanes, a);
  if (call.b.kind != Operand::Kind::kAbsent) DecodeReals(type, second, lanes, b);
  if (Accumulates(op)) DecodeReals(call.dst.tensor.type, result, lanes, d);
  const bool divides = op == Op::kDiv || op == Op::kDivs;
  const bool flushes =
      core.arch() == Arch::k3510 && (divides || op == Op::kExp || op == Op::kLn || op == Op::kSqrt);
  if (flushes) FlushSubnormals(type, lanes, a);
  if (flushes && divides) FlushSubnormals(type, lanes, b);

  const auto apply = [&](Op one, Op other, auto function) {
    if (op != one && op != other) return;
    for (int i = 0; i < lanes; ++i) d[i] = function(i);
  };
  const auto apply_one = [&](Op one, auto function) { apply(one, one, function); };
  apply(Op::kAdd, Op::kAdds, [&](int i) { return a[i] + b[i]; });
  apply(Op::kSub, Op::kSubs, [&](int i) { return a[i] - b[i]; });
  apply(Op::kMul, Op::kMuls, [&](int i) { return a[i] * b[i]; });
  apply(Op::kDiv, Op::kDivs, [&](int i) { return a[i] / b[i]; });
  apply(Op::kMax, Op::kMaxs, [&](int i) { return Greatest(a[i], b[i]); });
  apply(Op::kMin, Op::kMins, [&](int i) { return Least(a[i], b[i]); });
  apply(Op::kAxpy, Op::kMulAddDst, [&](int i) { return a[i] * b[i] + d[i]; });
  apply_one(Op::kFusedMulAdd, [&](int i) { return a[i] * d[i] + b[i]; });
  apply_one(Op::kLeakyRelu, [&](int i) { return std::signbit(a[i]) ? a[i] * b[i] : a[i]; });
  apply_one(Op::kExp, [&](int i) { return std::exp(a[i]); });
  apply_one(Op::kLn, [&](int i) { return std::log(a[i]); });
  apply_one(Op::kSqrt, [&](int i) { return std::sqrt(a[i]); });
  apply_one(Op::kRsqrt, [&](int i) { return Coarse(1 / std::sqrt(a[i])); });
  apply_one(Op::kReciprocal, [&](int i) { return Coarse(1 / a[i]); });
  apply_one(Op::kAbs, [&](int i) { return std::abs(a[i]); });
  apply_one(Op::kRelu, [&](int i) { return Greatest(a[i], 0); });
  apply_one(Op::kNeg, [&](int i) { return -a[i]; });

  if (flushes) FlushSubnormals(type, lanes, d);
  EncodeReals(call.dst.tensor.type, d, lanes, result);
  // The mode spares arithmetic in bfloat16.
  if (!core.saturation.floats || call.dst.tensor.type != Type::kHalf) return;
  for (int i = 0; i < lanes; ++i)
    StoreBits(&result.data[2 * i], 2, Saturated(core, Type::kHalf, result.Get(2, i)));
}

// Some bits, and which of them are initialised.
struct Word {
  uint64_t bits;
  uint64_t known;
};

// Bitwise calls keep track of each bit. In sums and products junk spreads only upwards.
Word ComputeInteger(const VectorCall& call, Type type, Word a, Word b, Word d) {
  const bool is_signed = IsSigned(type);
  const auto less = [&](uint64_t x, uint64_t y) {
    return is_signed ? static_cast<int64_t>(x) < static_cast<int64_t>(y) : x < y;
  };
  const auto shift_right = [&](uint64_t x, uint64_t by) {
    const uint64_t fill = less(x, 0) ? ~uint64_t{0} : 0;
    return by >= 64 ? fill : ((x ^ fill) >> by) ^ fill;
  };
  const uint64_t junk = ~(a.known & b.known & d.known);
  const uint64_t below_junk = (junk - 1) & ~junk;
  const uint64_t all = junk == 0 ? ~uint64_t{0} : 0;
  const auto is = [op = call.op](auto... ops) { return ((op == ops) || ...); };

  if (is(Op::kAdd, Op::kAdds)) return {a.bits + b.bits, below_junk};
  if (is(Op::kSub, Op::kSubs)) return {a.bits - b.bits, below_junk};
  if (is(Op::kMul, Op::kMuls)) return {a.bits * b.bits, below_junk};
  if (is(Op::kMax, Op::kMaxs)) return {less(a.bits, b.bits) ? b.bits : a.bits, all};
  if (is(Op::kMin, Op::kMins)) return {less(a.bits, b.bits) ? a.bits : b.bits, all};
  if (is(Op::kAnd, Op::kAnds))
    return {a.bits & b.bits, ~junk | (a.known & ~a.bits) | (b.known & ~b.bits)};
  if (is(Op::kOr, Op::kOrs))
    return {a.bits | b.bits, ~junk | (a.known & a.bits) | (b.known & b.bits)};
  if (is(Op::kNot)) return {~a.bits, a.known};
  if (is(Op::kShiftLeft))
    return b.bits >= 64 ? Word{0, ~uint64_t{0}} : Word{a.bits << b.bits, ~(junk << b.bits)};
  if (is(Op::kShiftRight)) {
    if (call.mode == 0 || !is_signed || b.bits == 0)
      return {shift_right(a.bits, b.bits), ~shift_right(junk, b.bits)};
    return {shift_right(a.bits, b.bits) + (shift_right(a.bits, b.bits - 1) & 1), all};
  }
  if (is(Op::kAxpy, Op::kMulAddDst)) return {a.bits * b.bits + d.bits, below_junk};
  if (is(Op::kFusedMulAdd)) return {a.bits * d.bits + b.bits, below_junk};
  if (is(Op::kAbs)) return {less(a.bits, 0) ? -a.bits : a.bits, all};
  if (is(Op::kRelu)) return {less(a.bits, 0) ? 0 : a.bits, all};
  if (is(Op::kNeg)) return {-a.bits, below_junk};
  // What is left is division, which the manual does not define for a divisor of zero.
  if (b.bits == 0) return {0, 0};
  if (!is_signed) return {a.bits / b.bits, all};
  if (b.bits == ~uint64_t{0}) return {-a.bits, all};
  return {static_cast<uint64_t>(static_cast<int64_t>(a.bits) / static_cast<int64_t>(b.bits)), all};
}

void ComputeIntegers(const VectorCall& call, int lanes, const Register& a, const Register& b,
                     Register& result) {
  const Type type = call.a.tensor.type;
  const int size = SizeOf(type);
  const int unused = IsSigned(type) ? 64 - 8 * size : 0;
  const auto extend = [unused](uint64_t bits) -> uint64_t {
    return static_cast<int64_t>(bits << unused) >> unused;
  };
  const auto word = [&](const Register& from, int lane, bool is_used) -> Word {
    if (!is_used) return {0, ~uint64_t{0}};
    return {extend(from.Get(size, lane)), ~extend(from.KnownBits(size, lane) ^ AllBits(size))};
  };
  const bool has_b = call.b.kind != Operand::Kind::kAbsent;
  for (int i = 0; i < lanes; ++i) {
    const Word value = ComputeInteger(call, type, word(a, i, true), word(b, i, has_b),
                                      word(result, i, Accumulates(call.op)));
    StoreBits(&result.data[i * size], size, value.bits);
    StoreBits(&result.known[i * size], size, value.known);
  }
}

// Any junk in a lane of a source spoils the whole lane.
void SpreadJunk(const VectorCall& call, int lanes, const Register& a, const Register& b,
                Register& result) {
  const int size = SizeOf(call.a.tensor.type);
  const int dst_size = SizeOf(call.dst.tensor.type);
  const bool has_b = call.b.kind != Operand::Kind::kAbsent;
  if (!Accumulates(call.op)) result.known.fill(0xFF);
  if (a.AllKnown(lanes * size) && (!has_b || b.AllKnown(lanes * size)) &&
      result.AllKnown(lanes * dst_size))
    return;
  for (int i = 0; i < lanes; ++i) {
    if (!a.IsKnown(size, i) || (has_b && !b.IsKnown(size, i)) || !result.IsKnown(dst_size, i))
      result.Set(dst_size, i, 0, false);
  }
}

void CheckElementwise(const Core& core, const VectorCall& call) {
  const Type type = call.a.tensor.type;
  const Type result = call.dst.tensor.type;
  core.CheckType(call.op, type);
  CheckCountForm(core, call);
  if (result != type && (type != Type::kHalf || result != Type::kFloat))
    core.Fail(FaultKind::kDType, "does not take ", NameOf(type), " to ", NameOf(result));
  CheckOperandsAligned(core, call);
  if (call.op != Op::kShiftLeft && call.op != Op::kShiftRight) return;
  const bool is_950 = core.arch() == Arch::k3510;
  core.CheckRange("a shift of", DecodeInteger(type, call.b.scalar), 0,
                  is_950 ? INT64_MAX : 8 * SizeOf(type));
  if (is_950 && call.mode != 0) core.Fail(FaultKind::kRoundMode, "cannot round on this chip");
}

// The one case in which a repeat may read an earlier one's output.
bool MayChainThroughSecondSource(const VectorCall& call) {
  return SetOf<Op>{Op::kAdd, Op::kSub, Op::kMul, Op::kMax, Op::kMin}.Has(call.op) &&
         Types{Type::kHalf, Type::kFloat, Type::kInt32}.Has(call.a.tensor.type) &&
         (call.b.repeat_stride == 0 || call.dst.repeat_stride == 0);
}

}  // namespace

double Greatest(double a, double b) {
  if (a == b) return std::signbit(a) ? b : a;
  return a > b || std::isnan(a) ? a : b;
}

double Least(double a, double b) { return -Greatest(-a, -b); }

void RunElementwise(Core& core, const VectorCall& call) {
  CheckElementwise(core, call);
  const int size = SizeOf(call.dst.tensor.type);
  const Sweep sweep = PlanSweep(core, call.extent, size);
  const Overlap for_b = MayChainThroughSecondSource(call) ? Overlap::kAny : Overlap::kReadThenWrite;
  core.Issue(Pipe::kV, Overlap::kReadThenWrite);
  Register a;
  Register b;
  Register result;
  for (int64_t repeat = 0; repeat < sweep.repeats; ++repeat) {
    const LaneSet& lanes = sweep.LanesOf(repeat);
    CheckOverlap(core, call.dst, call.a, repeat, lanes);
    CheckOverlap(core, call.dst, call.b, repeat, lanes);
    // A scalar stays in its register.
    if (repeat == 0 || call.a.kind == Operand::Kind::kTensor) Load(core, call.a, repeat, lanes, a);
    core.Allow(for_b);
    if (repeat == 0 || call.b.kind == Operand::Kind::kTensor) Load(core, call.b, repeat, lanes, b);
    core.Allow(Overlap::kReadThenWrite);
    if (Accumulates(call.op)) Load(core, call.dst, repeat, lanes, result);
    if (call.op == Op::kDuplicate) {
      result = a;
    } else if (IsReal(call.a.tensor.type) && call.op != Op::kNot) {
      ComputeReals(core, call, lanes.end(), a, b, result);
      SpreadJunk(call, lanes.end(), a, b, result);
    } else {
      ComputeIntegers(call, lanes.end(), a, b, result);
    }
    Store(core, call.dst, repeat, lanes, result);
  }
  core.Charge(Pipe::kV, InstructionOf(call.op).Cycles(size, sweep.repeats));
}

}  // namespace tilesmith::emulator
