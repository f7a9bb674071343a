// The Ascend C calls that device functions are made of: which ones an architecture has, on which
// dtypes, and what they cost.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"
#include "core/base/dtype.h"
#include "core/target/op_table.h"

namespace tilesmith {

enum class Instruction : uint8_t {
  // clang-format off
  kAdd, kSub, kMul, kDiv, kMax, kMin, kAdds, kMuls, kMaxs, kMins, kFusedMulAdd,
  kAbs, kRelu, kLeakyRelu, kExp, kLn, kSqrt,
  kAnd, kOr, kNot, kShiftLeft, kShiftRight,
  kCompare, kCompareScalar,  // On int32 they test only equality.
  kSelect,                   // With a bit for each element.
  kDuplicate, kBrcb, kCreateVecIndex, kCopy,
  kDataCopy,                 // From UB to UB.
  kGather, kGatherMask, kTranspose, kTransDataTo5HD,
  kWholeReduceSum, kWholeReduceMax, kWholeReduceMin,
  kBlockReduceSum, kBlockReduceMax, kBlockReduceMin, kPairReduceSum,
  kSort32, kMrgSort,
  // clang-format on
};
inline constexpr size_t kInstructionCount = static_cast<size_t>(Instruction::kMrgSort) + 1;

enum class RoundMode : uint8_t { kNone, kRint, kFloor, kCeil, kTrunc };

// A repeat is 256 B of the widest operand, however few of its lanes are on. Brcb's is of its
// output, TransDataTo5HD's and Transpose's is 16 blocks, and Sort32's and MrgSort's is 32 records.
struct Rate {
  double issue_cycles = 0;
  double repeat_cycles = 0;
};

struct InstructionSet {
  struct Entry {
    DTypeSet dtypes = {};
    Rate narrow;  // On elements of 1 or 2 bytes.
    Rate wide;
  };
  struct CastEntry {
    uint8_t modes = 0;  // A bit for each RoundMode.
    Rate rate;
  };

  // Both give nothing for what the API lacks.
  std::optional<Rate> RateOf(Instruction instruction, DType dtype) const;
  std::optional<Rate> RateOfCast(DType from, DType to, RoundMode mode) const;

  std::array<Entry, kInstructionCount> entries;
  std::array<std::array<CastEntry, kAllDTypes.size()>, kAllDTypes.size()> casts;  // [from][to]
  // Whether Brcb overwrites the library's UB. Select always does.
  bool brcb_uses_library_ub = false;
  // Whether Div, Exp, Ln and Sqrt take subnormal numbers for zero.
  bool flushes_subnormals = false;
  // Whether a kernel starts with the last one's choice of saturating or wrapping casts.
  bool inherits_cast_mode = true;
  // Whether the API has Tanh, Erf, Gelu, Sign and Power.
  bool has_math_library = true;
  // Whether GatherMask's counter gives the length of each repeat, and not of all together.
  bool gather_mask_counts_each_repeat = true;
};

// As Ascend C spells them: "Adds" and "RoundMode::CAST_RINT".
absl::string_view NameOf(Instruction instruction);
absl::string_view NameOf(RoundMode mode);

extern const InstructionSet k910AInstructions;
extern const InstructionSet k310PInstructions;
extern const InstructionSet k310BInstructions;
extern const InstructionSet k910BInstructions;
extern const InstructionSet k950Instructions;

}  // namespace tilesmith
