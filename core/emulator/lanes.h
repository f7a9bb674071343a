// How a vector instruction walks over its operands: repeats, masks and strides.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>

#include "absl/strings/string_view.h"
#include "core/emulator/core.h"
#include "core/emulator/include/emulator_numbers.h"
#include "core/emulator/include/emulator_runtime.h"
#include "core/emulator/memory.h"

namespace tilesmith::emulator {

inline constexpr int kMostLanes = kRepeatBytes;
inline constexpr int kMostRepeats = 255;

constexpr uint64_t AllBits(int bytes) { return ~uint64_t{0} >> (64 - 8 * bytes); }

// Little-endian, as the chip is.
inline uint64_t LoadBits(const uint8_t* from, int size) {
  const auto load = [from](auto bits) -> uint64_t {
    std::memcpy(&bits, from, sizeof(bits));
    return bits;
  };
  return size == 4   ? load(uint32_t{})
         : size == 2 ? load(uint16_t{})
         : size == 1 ? *from
                     : load(uint64_t{});
}

inline void StoreBits(uint8_t* to, int size, uint64_t bits) {
  const auto store = [to](auto narrow) { std::memcpy(to, &narrow, sizeof(narrow)); };
  if (size == 4) {
    store(static_cast<uint32_t>(bits));
  } else if (size == 2) {
    store(static_cast<uint16_t>(bits));
  } else if (size == 1) {
    *to = bits;
  } else {
    store(bits);
  }
}

// One repeat of an operand, in lanes of `size` bytes.
struct Register {
  uint64_t Get(int size, int lane) const { return LoadBits(&data[lane * size], size); }
  uint64_t KnownBits(int size, int lane) const { return LoadBits(&known[lane * size], size); }
  bool IsKnown(int size, int lane) const { return KnownBits(size, lane) == AllBits(size); }
  bool AllKnown(int bytes) const;
  void Set(int size, int lane, uint64_t bits, bool is_known) {
    StoreBits(&data[lane * size], size, bits);
    StoreBits(&known[lane * size], size, is_known ? ~uint64_t{0} : 0);
  }
  void CopyLane(int size, int lane, const Register& from, int from_lane) {
    StoreBits(&data[lane * size], size, from.Get(size, from_lane));
    StoreBits(&known[lane * size], size, from.KnownBits(size, from_lane));
  }

  std::array<uint8_t, kRepeatBytes> data = {};
  std::array<uint8_t, kRepeatBytes> known = {};
};

// Double holds every real type exactly, and rounding its + - × ÷ √ again gives the right result.
double DecodeReal(Type type, uint64_t bits);
uint64_t EncodeReal(Type type, double value, Rounding rounding = Rounding::kEven);
Format FormatOf(Type type);
// A computed result's bits, as the core's saturation mode leaves them.
uint64_t Saturated(const Core& core, Type type, uint64_t bits);
// Sign-extended if the type is signed.
int64_t DecodeInteger(Type type, uint64_t bits);

using Reals = std::array<double, kMostLanes>;
void DecodeReals(Type type, const Register& from, int lanes, Reals& to);
void EncodeReals(Type type, const Reals& from, int lanes, Register& to);

// The lanes of a repeat that take part.
class LaneSet {
 public:
  explicit LaneSet(int first_lanes) : end_(first_lanes) {}
  LaneSet(uint64_t low, uint64_t high);

  // One past the last lane.
  int end() const { return end_; }
  bool Has(int lane) const {
    return lane < end_ && (!bits_.has_value() || ((*bits_)[lane / 64] >> lane % 64 & 1) != 0);
  }
  ByteMask BytesIn(int block, int size) const;

 private:
  int end_;
  // Unset if there are no holes.
  std::optional<std::array<uint64_t, 2>> bits_;
};

struct Sweep {
  // `count` lanes in all.
  static Sweep Over(int64_t count, int lanes);
  const LaneSet& LanesOf(int64_t repeat) const { return repeat + 1 < repeats ? each : last; }

  int64_t repeats;
  LaneSet each;
  LaneSet last;
};

// For elements of `size` bytes.
void SetMaskRegister(Core& core, int size, const Extent& mask);
// The 950 does not promise that a call on nothing does nothing.
void CheckAmount(const Core& core, absl::string_view what, int64_t amount, int64_t most);
// Checks the extent, and leaves the mask register as the call does. `size` is the widest element's.
Sweep PlanSweep(Core& core, const Extent& extent, int size);
// The call, with a count form's strides set so that operands of any width are dense.
VectorCall WithDenseStrides(VectorCall call);
// Most calls take 1 B and 8 B types only with a count.
void CheckCountForm(const Core& core, const VectorCall& call);
void CheckOperandsAligned(const Core& core, const VectorCall& call);

// A scalar fills every lane, and an absent operand none.
void Load(Core& core, const Operand& operand, int64_t repeat, const LaneSet& lanes, Register& to);
void Store(Core& core, const Operand& operand, int64_t repeat, const LaneSet& lanes,
           const Register& from);
// Within a repeat, the destination must be exactly a source, or apart from it.
void CheckOverlap(const Core& core, const Operand& dst, const Operand& src, int64_t repeat,
                  const LaneSet& lanes);

}  // namespace tilesmith::emulator
