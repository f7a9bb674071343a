#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "core/emulator/calls.h"
#include "core/emulator/instructions.h"
#include "core/emulator/lanes.h"

namespace tilesmith::emulator {
namespace casts {
namespace {

using enum Type;
using Modes = SetOf<Rounding>;

constexpr Modes kMissing = {};
constexpr Modes kN = {Rounding::kNone};
constexpr Modes kR = {Rounding::kEven, Rounding::kFloor, Rounding::kCeil, Rounding::kAway,
                      Rounding::kTruncate};
constexpr Modes kAny = kN | kR | Modes{Rounding::kOdd};

struct Route {
  Type from;
  Types to;
  Modes on_910b;
  Modes on_950;
};

// From the tables on Cast's page in the manual.
constexpr auto kRoutes = std::to_array<Route>({
    {kFloat, {kHalf}, kAny, kAny},
    {kFloat, {kBfloat16, kInt16, kInt32, kInt64, kFloat}, kR, kR},
    {kHalf, {kFloat}, kN, kN},
    {kHalf, {kInt4, kInt8, kUint8}, kR | kN, kR},
    {kHalf, {kInt16, kInt32}, kR, kR},
    {kHalf, {kBfloat16}, kMissing, kR},
    {kBfloat16, {kFloat}, kN, kN},
    {kBfloat16, {kInt32}, kR, kR},
    {kBfloat16, {kHalf}, kMissing, kR},
    {kDouble, {kBfloat16, kFloat}, kMissing, kR},
    {kDouble, {kInt32, kInt64}, kMissing, {Rounding::kTruncate}},
    {kInt4, {kHalf}, kN, kN},
    {kInt4, {kInt16, kBfloat16}, kMissing, kN},
    {kInt8, {kHalf}, kN, kN},
    {kInt8, {kInt16, kInt32}, kMissing, kN},
    {kUint8, {kHalf}, kN, kN},
    {kUint8, {kUint16, kUint32}, kMissing, kN},
    {kInt16, {kHalf}, kR | kN, kR},
    {kInt16, {kFloat}, kN, kN},
    {kInt16, {kInt4, kUint8, kInt32, kUint32}, kMissing, kN},
    {kUint16, {kUint8, kUint32}, kMissing, kN},
    {kInt32, {kFloat}, kR | kN, kR},
    {kInt32, {kHalf}, kAny, kAny},
    {kInt32, {kInt16, kInt64}, kN, kN},
    {kInt32, {kUint8, kUint16}, kMissing, kN},
    {kUint32, {kUint8, kInt16, kUint16}, kMissing, kN},
    {kInt64, {kInt32}, kN, kN},
    {kInt64, {kFloat}, kR, kR},
    {kInt64, {kDouble}, kMissing, kR},
});

void Check(const Core& core, Type from, Type to, Rounding rounding) {
  static constexpr std::array kNames = {"NONE", "RINT", "FLOOR", "CEIL", "ROUND", "TRUNC", "ODD"};
  core.CheckRange("round mode", static_cast<int>(rounding), 0, kNames.size() - 1);
  for (const Route& route : kRoutes) {
    const Modes modes = core.arch() == Arch::k2201 ? route.on_910b : route.on_950;
    if (route.from != from || !route.to.Has(to) || modes == kMissing) continue;
    if (modes.Has(rounding)) return;
    core.Fail(FaultKind::kRoundMode, "from ", NameOf(from), " to ", NameOf(to), " has no CAST_",
              kNames[static_cast<int>(rounding)], " on this chip");
  }
  core.Fail(FaultKind::kDType, "does not take ", NameOf(from), " to ", NameOf(to), " on this chip");
}

double RoundToInteger(double value, Rounding rounding) {
  if (rounding == Rounding::kFloor) return std::floor(value);
  if (rounding == Rounding::kCeil) return std::ceil(value);
  if (rounding == Rounding::kAway) return std::round(value);
  return rounding == Rounding::kTruncate ? std::trunc(value) : std::nearbyint(value);
}

// No route ends in uint64.
int64_t Saturate(const Core& core, Type type, int64_t value) {
  if (!core.saturation.casts) return value;
  if (type == kInt4) return std::clamp<int64_t>(value, -8, 7);
  const auto most = static_cast<int64_t>(AllBits(SizeOf(type)) >> (IsSigned(type) ? 1 : 0));
  return std::clamp(value, IsSigned(type) ? -most - 1 : 0, most);
}

uint64_t Convert(const Core& core, Type from, Type to, Rounding rounding, uint64_t bits) {
  if (!IsReal(from)) {
    const int64_t value = from == kInt4 ? (bits & 7) - (bits & 8) : DecodeInteger(from, bits);
    if (!IsReal(to)) return Saturate(core, to, value);
    if (from == kInt32 && to == kHalf) return EncodeReal(to, 1.0 * value * *core.deq_scale);
    const auto magnitude = static_cast<uint64_t>(value);
    return Encode(FormatOf(to), value < 0, value < 0 ? -magnitude : magnitude, 0, rounding);
  }
  const double value = DecodeReal(from, bits);
  if (IsReal(to) && to != from)
    return EncodeReal(to, value, rounding == Rounding::kNone ? Rounding::kEven : rounding);
  const double whole = RoundToInteger(value, rounding);
  if (to == from) return EncodeReal(to, whole == 0 && core.arch() == Arch::k2201 ? 0 : whole);
  if (std::isnan(whole)) return 0;
  return Saturate(core, to,
                  whole >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(std::max(whole, -0x1p63)));
}

// The lanes of bytes that hold these lanes of `type`.
LaneSet Stored(const Core& core, Type type, const LaneSet& lanes) {
  if (type != kInt4) return lanes;
  uint64_t pairs = 0;
  for (int i = 0; i < lanes.end(); i += 2) {
    if (lanes.Has(i) != lanes.Has(i + 1))
      core.Fail(FaultKind::kRange, "needs both int4 lanes of a byte, or neither");
    pairs |= static_cast<uint64_t>(lanes.Has(i)) << i / 2;
  }
  return {pairs, 0};
}

// Gives each of the first `lanes` nibbles a byte, in place.
void Unpack(int lanes, Register& values) {
  for (int i = lanes - 1; i >= 0; --i) {
    const int shift = i % 2 * 4;
    values.Set(1, i, values.data[i / 2] >> shift & 15, (values.known[i / 2] >> shift & 15) == 15);
  }
}

void Pack(int lanes, Register& values) {
  for (auto* bytes : {&values.data, &values.known})
    for (int i = 0; i < lanes; i += 2) (*bytes)[i / 2] = ((*bytes)[i] & 15) | (*bytes)[i + 1] << 4;
}

}  // namespace
}  // namespace casts

void RunCast(Core& core, const VectorCall& call) {
  const Type from = call.a.tensor.type;
  const Type to = call.dst.tensor.type;
  const auto rounding = static_cast<Rounding>(call.mode);
  casts::Check(core, from, to, rounding);
  if (from == Type::kDouble || to == Type::kDouble) CheckCountForm(core, call);
  if (from == Type::kInt32 && to == Type::kHalf && !core.deq_scale.has_value())
    core.Fail(FaultKind::kUninitialised, "from int32_t to half needs SetDeqScale first");
  CheckOperandsAligned(core, call);

  const int from_size = SizeOf(from);
  const int to_size = SizeOf(to);
  const int widest = std::max(from_size, to_size);
  const Sweep sweep = PlanSweep(core, call.extent, widest);

  core.Issue(Pipe::kV, Overlap::kReadThenWrite);
  Register a;
  Register result;
  for (int64_t repeat = 0; repeat < sweep.repeats; ++repeat) {
    const LaneSet& lanes = sweep.LanesOf(repeat);
    CheckOverlap(core, call.dst, call.a, repeat,
                 casts::Stored(core, to == Type::kInt4 ? to : from, lanes));
    Load(core, call.a, repeat, casts::Stored(core, from, lanes), a);
    if (from == Type::kInt4) casts::Unpack(lanes.end(), a);
    for (int i = 0; i < lanes.end(); ++i) {
      const uint64_t bits = casts::Convert(core, from, to, rounding, a.Get(from_size, i));
      result.Set(to_size, i, Saturated(core, to, bits), a.IsKnown(from_size, i));
    }
    if (to == Type::kInt4) casts::Pack(lanes.end(), result);
    Store(core, call.dst, repeat, casts::Stored(core, to, lanes), result);
  }
  core.Charge(Pipe::kV, CastCycles(from, to, sweep.repeats));
}

}  // namespace tilesmith::emulator
