// Dtypes and round modes are from each call's page in the manuals of CANN 9.1 (asc-devkit,
// 82b89a15). Rates are AutoFuse's fit to the 910B (cann/graph-autofusion, 8d0b4fbc), which it also
// uses for the 950, and which the older architectures borrow. A call that the fit leaves out has
// the rate of one with the same peak in the manuals.
#include "core/target/instructions.h"

#include <initializer_list>

namespace tilesmith {
namespace {

using enum DType;

constexpr DTypeSet kHalfAndFloat = {kFloat16, kFloat32};
constexpr DTypeSet kArithmeticTypes = {kFloat16, kFloat32, kInt16, kInt32};
constexpr DTypeSet kShorts = {kInt16, kUint16};
constexpr DTypeSet kShortsAndWords = {kInt16, kUint16, kInt32, kUint32};
constexpr DTypeSet kByteTypes = {kInt8, kUint8};
constexpr DTypeSet kInt64Types = {kInt64, kUint64};
constexpr DTypeSet kTwoOrFourBytes = kShortsAndWords | kHalfAndFloat | DTypeSet{kBfloat16};

struct InstructionRow {
  Instruction instruction;
  absl::string_view name;
  InstructionSet::Entry on_910b;
};

// The fit gives cycles for each element.
constexpr Rate Fit16(double issue, double element) { return {issue, element * 128}; }
constexpr Rate Fit32(double issue, double element) { return {issue, element * 64}; }

// clang-format off
constexpr auto kInstructionRows = [] {
  using enum Instruction;
  return std::to_array<InstructionRow>({
  {kAdd, "Add", {kArithmeticTypes, Fit16(22, .0103), Fit32(23, .0206)}},
  {kSub, "Sub", {kArithmeticTypes, Fit16(22, .0107), Fit32(22, .0213)}},
  {kMul, "Mul", {kArithmeticTypes, Fit16(23, .0110), Fit32(23, .0206)}},
  {kDiv, "Div", {kHalfAndFloat, Fit16(29, .0460), Fit32(29, .0454)}},
  {kMax, "Max", {kArithmeticTypes, Fit16(20, .0111), Fit32(20, .0215)}},
  {kMin, "Min", {kArithmeticTypes, Fit16(20, .0111), Fit32(20, .0215)}},
  {kAdds, "Adds", {kArithmeticTypes, Fit16(22, .0071), Fit32(22, .0141)}},
  {kMuls, "Muls", {kArithmeticTypes, Fit16(23, .0071), Fit32(23, .0142)}},
  {kMaxs, "Maxs", {kArithmeticTypes, Fit16(20, .0071), Fit32(20, .0141)}},
  {kMins, "Mins", {kArithmeticTypes, Fit16(20, .0071), Fit32(20, .0142)}},
  // It has no fit. The manual gives it the peak of Mul.
  {kFusedMulAdd, "FusedMulAdd", {kHalfAndFloat, Fit16(23, .0110), Fit32(23, .0206)}},
  {kAbs, "Abs", {kHalfAndFloat, Fit16(20, .0077), Fit32(20, .0147)}},
  {kRelu, "Relu", {{kFloat16, kFloat32, kInt32}, Fit16(20, .0077), Fit32(20, .0154)}},
  {kLeakyRelu, "LeakyRelu", {kHalfAndFloat, Fit16(23, .0071), Fit32(23, .0142)}},
  {kExp, "Exp", {kHalfAndFloat, Fit16(28, .0311), Fit32(28, .0307)}},
  {kLn, "Ln", {kHalfAndFloat, Fit16(28, .0311), Fit32(28, .0307)}},
  {kSqrt, "Sqrt", {kHalfAndFloat, Fit16(29, .0312), Fit32(29, .0313)}},
  {kAnd, "And", {kShorts, Fit16(17, .0107), Fit32(17, .0214)}},
  {kOr, "Or", {kShorts, Fit16(12, .0132), Fit32(12, .0264)}},
  {kNot, "Not", {kShorts, Fit16(20, .0077), Fit32(20, .0147)}},
  {kShiftLeft, "ShiftLeft", {kShortsAndWords, Fit16(22, .0071), Fit32(22, .0141)}},
  {kShiftRight, "ShiftRight", {kShortsAndWords, Fit16(22, .0071), Fit32(22, .0141)}},
  {kCompare, "Compare", {{kFloat16, kFloat32, kInt32}, Fit16(21, .0155), Fit32(21, .0310)}},
  {kCompareScalar, "CompareScalar", {{kFloat16, kFloat32, kInt32}, Fit16(22, .0084), Fit32(22, .0160)}},
  {kSelect, "Select", {kHalfAndFloat, Fit16(46, .0118), Fit32(44, .0229)}},
  {kDuplicate, "Duplicate", {kTwoOrFourBytes, Fit16(17, .0078), Fit32(17, .0156)}},
  {kBrcb, "Brcb", {kTwoOrFourBytes, Fit16(13, .0074), Fit32(13, .0146)}},
  {kCreateVecIndex, "CreateVecIndex", {kArithmeticTypes, Fit16(22, .0071), Fit32(22, .0141)}},
  {kCopy, "Copy", {kTwoOrFourBytes, Fit16(13, .0078), Fit32(13, .0157)}},
  {kDataCopy, "DataCopy", {kTwoOrFourBytes | kByteTypes | kInt64Types, Fit16(12, .0076), Fit32(12, .0152)}},
  {kGather, "Gather", {kTwoOrFourBytes, Fit16(17, .1873), Fit32(15, .1875)}},
  {kGatherMask, "GatherMask", {kTwoOrFourBytes, Fit16(14, .0156), Fit32(14, .0313)}},
  {kTranspose, "Transpose", {{kInt16, kUint16, kFloat16}, {13, 2}, {13, 2}}},
  {kTransDataTo5HD, "TransDataTo5HD", {kShortsAndWords | kHalfAndFloat | kByteTypes, {20, 2}, {20, 2}}},
  {kWholeReduceSum, "WholeReduceSum", {kHalfAndFloat, Fit16(35, .0547), Fit32(32, .1094)}},
  {kWholeReduceMax, "WholeReduceMax", {kHalfAndFloat, Fit16(21, .0547), Fit32(20, .1094)}},
  {kWholeReduceMin, "WholeReduceMin", {kHalfAndFloat, Fit16(21, .0547), Fit32(20, .1094)}},
  {kBlockReduceSum, "BlockReduceSum", {kHalfAndFloat, Fit16(18, .0547), Fit32(17, .0198)}},
  {kBlockReduceMax, "BlockReduceMax", {kHalfAndFloat, Fit16(18, .0547), Fit32(17, .0198)}},
  {kBlockReduceMin, "BlockReduceMin", {kHalfAndFloat, Fit16(18, .0547), Fit32(17, .0198)}},
  {kPairReduceSum, "PairReduceSum", {kHalfAndFloat, Fit16(37, .0547), Fit32(37, .1094)}},
  // Nothing is published for these two, so they are taken to place two records a cycle.
  {kSort32, "Sort32", {kHalfAndFloat, {20, 16}, {20, 16}}},
  {kMrgSort, "MrgSort", {kHalfAndFloat, {20, 16}, {20, 16}}},
  });
}();
// clang-format on

static_assert([] {
  for (size_t i = 0; i < kInstructionCount; ++i) {
    if (static_cast<size_t>(kInstructionRows.at(i).instruction) != i) return false;
  }
  return true;
}());

constexpr uint8_t BitOf(RoundMode mode) { return 1U << static_cast<unsigned>(mode); }
constexpr uint8_t kModeNone = BitOf(RoundMode::kNone);
constexpr uint8_t kModeRint = BitOf(RoundMode::kRint);
constexpr uint8_t kDirectedModes =
    BitOf(RoundMode::kFloor) | BitOf(RoundMode::kCeil) | BitOf(RoundMode::kTrunc);
constexpr uint8_t kRoundingModes = kModeRint | kDirectedModes;

// Builds a table as changes to another.
struct TableEditor {
  constexpr TableEditor& Set(std::initializer_list<Instruction> instructions, DTypeSet dtypes) {
    for (const Instruction instruction : instructions)
      table.entries.at(static_cast<size_t>(instruction)).dtypes = dtypes;
    return *this;
  }
  constexpr TableEditor& Cast(DType from, std::initializer_list<DType> targets, uint8_t modes,
                              std::optional<Rate> rate = std::nullopt) {
    for (const DType to : targets) {
      auto& entry = table.casts.at(static_cast<size_t>(from)).at(static_cast<size_t>(to));
      entry = {modes, rate.value_or(entry.rate)};
    }
    return *this;
  }

  InstructionSet table;
};

// int32 to float16 is left out: it multiplies by a scale register.
constexpr InstructionSet Make910B() {
  TableEditor editor{};
  for (size_t i = 0; i < kInstructionCount; ++i)
    editor.table.entries.at(i) = kInstructionRows.at(i).on_910b;
  constexpr Rate kUsual = Fit32(20, .0147);
  constexpr Rate kWithInt64 = {19, .0332 * 32};
  return editor.Cast(kFloat32, {kFloat16}, kRoundingModes | kModeNone, Fit32(20, .0087))
      .Cast(kFloat32, {kBfloat16, kInt16}, kRoundingModes, kUsual)
      .Cast(kFloat32, {kInt32, kFloat32}, kRoundingModes, kUsual)
      .Cast(kFloat32, {kInt64}, kRoundingModes, kWithInt64)
      .Cast(kFloat16, {kFloat32}, kModeNone, kUsual)
      .Cast(kFloat16, {kInt8, kUint8}, kRoundingModes | kModeNone, Fit16(20, .0083))
      .Cast(kFloat16, {kInt16, kInt32}, kRoundingModes, kUsual)
      .Cast(kBfloat16, {kFloat32}, kModeNone, kUsual)
      .Cast(kBfloat16, {kInt32}, kRoundingModes, kUsual)
      .Cast(kInt8, {kFloat16}, kModeNone, Fit16(47, .0102))
      .Cast(kUint8, {kFloat16}, kModeNone, Fit16(47, .0102))
      .Cast(kInt16, {kFloat16}, kRoundingModes | kModeNone, kUsual)
      .Cast(kInt16, {kFloat32}, kModeNone, kUsual)
      .Cast(kInt32, {kFloat32}, kRoundingModes | kModeNone, kUsual)
      .Cast(kInt32, {kInt16}, kModeNone, kUsual)
      .Cast(kInt32, {kInt64}, kModeNone, kWithInt64)
      .Cast(kInt64, {kInt32}, kModeNone, kWithInt64)
      .Cast(kInt64, {kFloat32}, kRoundingModes, kWithInt64)
      .table;
}

// Of the 950's further dtypes, only those of its plain arithmetic are listed.
constexpr InstructionSet Make950() {
  using enum Instruction;
  TableEditor editor{Make910B()};
  editor.table.flushes_subnormals = true;
  editor.table.inherits_cast_mode = false;
  return editor.Set({kAdd, kSub, kMax, kMin}, kTwoOrFourBytes | kByteTypes | kInt64Types)
      .Set({kMul}, kTwoOrFourBytes | kInt64Types)
      .Set({kAdds, kMuls, kMaxs, kMins}, kArithmeticTypes | kInt64Types | DTypeSet{kBfloat16})
      .Cast(kFloat16, {kInt8, kUint8}, kRoundingModes)
      .Cast(kInt16, {kFloat16}, kRoundingModes)
      .Cast(kInt32, {kFloat32}, kRoundingModes)
      .table;
}

constexpr InstructionSet Make310B() {
  using enum Instruction;
  TableEditor editor{Make910B()};
  editor.table.has_math_library = false;
  return editor.Set({kCompare, kCompareScalar}, kHalfAndFloat)
      .Set({kGather, kGatherMask}, kShortsAndWords | kHalfAndFloat)
      .Set({kBrcb}, {})
      .table;
}

// The manual's table leaves out float32 to int32, which the vendor's source has.
constexpr InstructionSet Make310P() {
  using enum Instruction;
  TableEditor editor{Make310B()};
  editor.table.brcb_uses_library_ub = true;
  editor.table.has_math_library = true;
  editor.table.gather_mask_counts_each_repeat = false;
  return editor.Set({kDuplicate, kBrcb}, kShortsAndWords | kHalfAndFloat)
      .Set({kShiftLeft, kShiftRight, kCopy, kSort32, kMrgSort}, {})
      .Cast(kFloat32, {kFloat16}, kModeNone)
      .Cast(kFloat32, {kBfloat16, kInt16, kFloat32}, 0)
      .Cast(kFloat16, {kInt8, kUint8}, kDirectedModes | kModeNone)
      .Cast(kFloat16, {kInt16}, kModeRint)
      .Cast(kBfloat16, {kFloat32, kInt32}, 0)
      .Cast(kInt16, {kFloat16}, kModeNone)
      .Cast(kInt16, {kFloat32}, 0)
      .Cast(kInt32, {kFloat32}, kModeNone)
      .Cast(kInt32, {kInt64}, 0)
      .Cast(kInt64, {kInt32, kFloat32}, 0)
      .table;
}

// Its Select takes one repeat's bits for all repeats, which is of no use to us.
constexpr InstructionSet Make910A() {
  using enum Instruction;
  TableEditor editor{Make310P()};
  editor.table.has_math_library = false;
  return editor.Set({kAdd, kSub, kMul, kMax, kMin}, {kFloat16, kFloat32, kInt32})
      .Set({kAdds, kMuls}, kHalfAndFloat)
      .Set({kRelu, kWholeReduceSum, kWholeReduceMax, kWholeReduceMin, kBlockReduceSum,
            kBlockReduceMax, kBlockReduceMin, kPairReduceSum},
           {kFloat16})
      .Set({kTransDataTo5HD}, kByteTypes | kShorts | DTypeSet{kFloat16})
      .Set({kMaxs, kMins, kFusedMulAdd, kLeakyRelu, kCompareScalar, kSelect, kBrcb, kCreateVecIndex,
            kGather, kGatherMask},
           {})
      .Cast(kFloat16, {kInt16}, 0)
      .Cast(kInt32, {kInt16}, 0)
      .table;
}

}  // namespace

constexpr InstructionSet k910AInstructions = Make910A();
constexpr InstructionSet k310PInstructions = Make310P();
constexpr InstructionSet k310BInstructions = Make310B();
constexpr InstructionSet k910BInstructions = Make910B();
constexpr InstructionSet k950Instructions = Make950();

std::optional<Rate> InstructionSet::RateOf(Instruction instruction, DType dtype) const {
  const Entry& entry = entries.at(static_cast<size_t>(instruction));
  if (!entry.dtypes.Has(dtype)) return std::nullopt;
  return BytesOf(dtype) <= 2 ? entry.narrow : entry.wide;
}

std::optional<Rate> InstructionSet::RateOfCast(DType from, DType to, RoundMode mode) const {
  const CastEntry& entry = casts.at(static_cast<size_t>(from)).at(static_cast<size_t>(to));
  if ((entry.modes & BitOf(mode)) == 0) return std::nullopt;
  return entry.rate;
}

absl::string_view NameOf(Instruction instruction) {
  return kInstructionRows.at(static_cast<size_t>(instruction)).name;
}

absl::string_view NameOf(RoundMode mode) {
  constexpr auto kNames = std::to_array<absl::string_view>(
      {"RoundMode::CAST_NONE", "RoundMode::CAST_RINT", "RoundMode::CAST_FLOOR",
       "RoundMode::CAST_CEIL", "RoundMode::CAST_TRUNC"});
  return kNames.at(static_cast<size_t>(mode));
}

}  // namespace tilesmith
