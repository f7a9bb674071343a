// What the manuals say of each call: its dtypes on each chip, and its cycles.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "absl/strings/string_view.h"
#include "core/emulator/emulator.h"
#include "core/emulator/include/emulator_runtime.h"

namespace tilesmith::emulator {

template <typename Enum>
class SetOf {
 public:
  constexpr SetOf(std::initializer_list<Enum> members) {
    for (const Enum member : members) bits_ |= 1U << static_cast<int>(member);
  }
  constexpr bool Has(Enum member) const {
    return static_cast<int>(member) < 32 && (bits_ >> static_cast<int>(member) & 1) != 0;
  }
  constexpr bool operator==(const SetOf&) const = default;
  constexpr SetOf operator|(SetOf other) const {
    other.bits_ |= bits_;
    return other;
  }

 private:
  uint32_t bits_ = 0;
};
using Types = SetOf<Type>;
using Scopes = SetOf<Scope>;

constexpr bool IsReal(Type type) { return type >= Type::kHalf; }
constexpr bool IsSigned(Type type) {
  return Types{Type::kInt8, Type::kInt16, Type::kInt32, Type::kInt64}.Has(type);
}
// For int4, which only Cast takes, the size of a pair.
int SizeOf(Type type);
absl::string_view NameOf(Type type);
absl::string_view NameOf(Pipe pipe);
absl::string_view NameOf(Scope scope);

struct Instruction {
  Op op;
  absl::string_view name;
  Types on_both;
  Types only_on_950;
  // Cycles for each call, and for each repeat of 256 B with elements of up to 2 B, or wider.
  double issue_cycles;
  double narrow_repeat_cycles;
  double wide_repeat_cycles;

  bool Takes(Type type, Arch arch) const {
    return on_both.Has(type) || (arch == Arch::k3510 && only_on_950.Has(type));
  }
  double Cycles(int element_bytes, int64_t repeats) const {
    return issue_cycles +
           repeats * (element_bytes <= 2 ? narrow_repeat_cycles : wide_repeat_cycles);
  }
};

const Instruction& InstructionOf(Op op);

double CastCycles(Type from, Type to, int64_t repeats);

// For one copy between GM and UB.
double CopyCycles(Arch arch, int64_t bytes);

// For one call on a cube core: from GM to L1, on the chip into `to`, in the cube, and back to GM.
// Rows are `aligned` if they all start on a block of GM.
double L1LoadCycles(Arch arch, int64_t rows, int64_t row_bytes, bool aligned);
double MoveCycles(Arch arch, Scope to, int64_t bytes);
double MmadCycles(Arch arch, Type type, int64_t result_fractals, int64_t k);
double FixpipeCycles(Arch arch, int64_t rows, int64_t row_bytes, bool aligned);

}  // namespace tilesmith::emulator
