#include "core/emulator/instructions.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/strings/string_view.h"
#include "core/emulator/memory.h"

namespace tilesmith::emulator {
namespace table {
namespace {

using enum Op;
using enum Type;

constexpr Types kNone = {};
constexpr Types kFloats = {kHalf, kFloat};
constexpr Types kBrain = {kBfloat16};
constexpr Types k8 = {kInt8, kUint8};
constexpr Types k16 = {kInt16, kUint16};
constexpr Types k32 = {kInt32, kUint32};
constexpr Types k64 = {kInt64, kUint64};
constexpr Types kAlu = kFloats | Types{kInt16, kInt32};
constexpr Types kWords = kFloats | kBrain | k16 | k32;
constexpr Types kAll = kWords | k8 | k64;
constexpr Types kAllAndDouble = kAll | Types{kDouble};

// Dtypes are from each call's page in CANN 9.1's API manual (asc-devkit, 82b89a15).
//
// Cycles are CANN AutoFuse's fit to the 910B (graph-autofusion, 8d0b4fbc, perf_param_v1.cpp), which
// it uses for the 950 too: its cost an element, times the 128 or 64 elements of a repeat. Where it
// has no fit, "peak" marks the manual's peak rate, and "as" the row that stands in.
// clang-format off
constexpr auto kInstructions = std::to_array<Instruction>({
  // op              name              both chips  also on the 950     issue  2 B    4 B
  {kAdd,             "Add",            kAlu,    kAll,                    23,  1.32,  1.32},
  {kSub,             "Sub",            kAlu,    kAll,                    22,  1.37,  1.36},
  {kMul,             "Mul",            kAlu,    kWords | k64,            23,  1.41,  1.32},
  {kDiv,             "Div",            kFloats, k16 | k32 | k64,         29,  5.89,  2.91},
  {kMax,             "Max",            kAlu,    kAll,                    20,  1.42,  1.38},
  {kMin,             "Min",            kAlu,    kAll,                    20,  1.42,  1.38},
  {kAnd,             "And",            k16,     k8 | k32 | k64,          17,  1.37,  1.37},
  {kOr,              "Or",             k16,     k8 | k32 | k64,          12,  1.69,  1.69},
  {kAdds,            "Adds",           kAlu,    k8 | k64 | kBrain,       22,  0.91,  0.90},
  {kSubs,            "Subs",           kNone,   kAlu | k64 | kBrain,     22,  0.91,  0.90},  // as Adds
  {kMuls,            "Muls",           kAlu,    k64 | kBrain,            23,  0.91,  0.91},
  {kDivs,            "Divs",           kNone,   kFloats | k64,           29,  5.89,  2.91},  // as Div
  {kMaxs,            "Maxs",           kAlu,    k8 | k64 | kBrain,       20,  0.91,  0.90},
  {kMins,            "Mins",           kAlu,    k8 | k64 | kBrain,       20,  0.91,  0.91},
  {kAnds,            "Ands",           kNone,   k16 | k64,               22,  0.91,  0.90},  // as Adds
  {kOrs,             "Ors",            kNone,   k16 | k64,               22,  0.91,  0.90},  // as Adds
  {kLeakyRelu,       "LeakyRelu",      kFloats, kNone,                   23,  1,     1},     // peak
  {kShiftLeft,       "ShiftLeft",      k16 | k32, k8 | k64,              20,  1,     1},     // peak
  {kShiftRight,      "ShiftRight",     k16 | k32, k8 | k64,              20,  1,     1},     // peak
  {kExp,             "Exp",            kFloats, kNone,                   28,  3.98,  1.96},
  {kLn,              "Ln",             kFloats, kNone,                   28,  4,     2},     // peak
  {kSqrt,            "Sqrt",           kFloats, kNone,                   29,  3.99,  2.00},
  {kRsqrt,           "Rsqrt",          kFloats, kNone,                   21,  0.91,  0.92},
  {kReciprocal,      "Reciprocal",     kFloats, kNone,                   21,  1.00,  0.93},
  {kAbs,             "Abs",            kFloats, kAlu | Types{kInt8, kInt64}, 20, 0.99, 0.94},
  {kRelu,            "Relu",           kFloats | Types{kInt32}, {kInt64}, 20, 0.99,  0.99},
  {kNeg,             "Neg",            kNone,   kAlu | Types{kInt8, kInt64}, 20, 0.99, 0.94},  // as Abs
  {kNot,             "Not",            k16,     k8 | k32 | k64 | kFloats, 20, 1,     1},     // peak
  {kAxpy,            "Axpy",           kFloats, k64 | kBrain,            23,  1.32,  1.32},  // as Add
  {kMulAddDst,       "MulAddDst",      kFloats, k64,                     23,  2,     2},     // peak
  {kFusedMulAdd,     "FusedMulAdd",    kFloats, k64 | kBrain,            23,  1.41,  1.32},  // as Mul
  {kDuplicate,       "Duplicate",      kWords,  kAll | Types{kBool},     17,  1.00,  1.00},
  {kCopy,            "Copy",           kWords,  kAll,                    13,  1.00,  1.00},
  // A repeat is 256 B of the wider type. CastCycles has the pairs whose fits are far from this.
  {kCast,            "Cast",           kAll,    kAllAndDouble,           20,  1,     1},     // peak
  {kCompare,         "Compare",        kFloats | Types{kInt32}, kAll,    21,  1.98,  1.98},
  {kCompares,        "Compares",       kFloats | Types{kInt32}, kAll,    22,  1.08,  1.02},
  {kSelect,          "Select",         kFloats, kAll,                    45,  1.51,  1.47},
  {kWholeReduceSum,  "WholeReduceSum", kFloats, k16 | k32,               33,  7.00,  7.00},
  {kWholeReduceMax,  "WholeReduceMax", kFloats, k16 | k32,               20,  7.00,  7.00},
  {kWholeReduceMin,  "WholeReduceMin", kFloats, k16 | k32,               20,  7.00,  7.00},
  {kBlockReduceSum,  "BlockReduceSum", kFloats, kNone,                   17,  7.00,  1.27},  // as BlockReduceMax
  {kBlockReduceMax,  "BlockReduceMax", kFloats, kNone,                   17,  7.00,  1.27},
  {kBlockReduceMin,  "BlockReduceMin", kFloats, kNone,                   17,  7.00,  1.27},
  {kBrcb,            "Brcb",           kWords,  kAll,                    13,  0.95,  0.93},
  // The 910B class runs it as Adds, one block and then one repeat at a time.
  {kCreateVecIndex,  "CreateVecIndex", kAlu,    {kInt8, kInt64},         22,  1,     1},     // peak
  {kGather,          "Gather",         kWords,  kAll,                    16, 23.97, 12.00},
  {kGatherMask,      "GatherMask",     kWords,  k8,                      14,  2.00,  2.00},
  // A repeat of these two is 16 blocks.
  {kTranspose,       "Transpose",      k16 | Types{kHalf}, kNone,        20,  2,     2},     // peak
  {kTransDataTo5HD,  "TransDataTo5HD", kFloats | k8 | k16 | k32, kBrain, 20,  2,     2},     // peak
  // A repeat of these two is 32 records.
  {kSort32,          "Sort32",         kFloats, kNone,                   20, 16,    16},     // peak
  {kMrgSort,         "MrgSort",        kFloats, kNone,                   20, 16,    16},     // peak
  // The cycles are for a copy within UB.
  {kDataCopy,        "DataCopy",       kAllAndDouble, {kBool},           12,  0.97,  0.97},
  {kDataCopyPad,     "DataCopyPad",    kAllAndDouble, {kBool},            0,  0,     0},
  // These are issued once for each piece that fits their scratch.
  {kErf,             "Erf",            kFloats, kNone,                  468, 89.55, 38.64},
  {kSin,             "Sin",            kFloats, kNone,                  468, 89.55, 38.64},  // as Erf
  {kCos,             "Cos",            kFloats, kNone,                  468, 89.55, 38.64},  // as Erf
  {kTanh,            "Tanh",           kFloats, kNone,                  168, 25.29, 10.05},
  {kSigmoid,         "Sigmoid",        kFloats, kNone,                  116, 12.94,  8.04},
  {kSign,            "Sign",           kFloats, {kInt64},               119, 10.94, 10.89},
  {kFloor,           "Floor",          kFloats, kNone,                   20,  6,     1},     // as its casts
  {kCeil,            "Ceil",           kFloats, kNone,                   20,  6,     1},     // as its casts
  {kPower,           "Power",          kFloats | Types{kInt32}, kWords | k8, 730, 85.08, 39.67},
  // CumSum is issued once for each step along its axis.
  {kCumSum,          "CumSum",         kFloats, kNone,                   23,  1.32,  1.32},  // as Add
  {kBroadcast,       "Broadcast",      kFloats | k8, kAll,               26,  1.95,  1.93},  // as Brcb and Copy
  // The functions below have the cube's cycles.
  {kNd2Nz,           "DataCopy",       kWords | k8, {kBool}},
  {kFill,            "Fill",           kWords,  kNone},
  {kLoadData,        "LoadData",       kWords | k8, kNone},
  {kLoadDataWithTranspose, "LoadDataWithTranspose", kFloats | kBrain | k8 | k32, kNone},
  {kMmad,            "Mmad",           kFloats | kBrain | Types{kInt8}, kNone},
  {kFixpipe,         "Fixpipe",        {kFloat, kInt32}, kNone},
});
// clang-format on

static_assert([] {
  for (size_t i = 0; i < kInstructions.size(); ++i)
    if (kInstructions[i].op != static_cast<Op>(i)) return false;
  return kInstructions.back().op == kFixpipe;
}());

}  // namespace
}  // namespace table

const Instruction& InstructionOf(Op op) { return table::kInstructions[static_cast<int>(op)]; }

double CastCycles(Type from, Type to, int64_t repeats) {
  // The fit is for uint8, which stands in for int8.
  if (Types{Type::kInt8, Type::kUint8}.Has(from) && to == Type::kHalf) return 47 + 1.31 * repeats;
  if (from == Type::kFloat && to == Type::kHalf) return 20 + 0.56 * repeats;
  return InstructionOf(Op::kCast).Cycles(SizeOf(from), repeats);
}

// A cost for the call, and one core's rate. docs/cost-model.md gives their sources.
double CopyCycles(Arch arch, int64_t bytes) {
  return arch == Arch::k2201 ? 19 + bytes / 55.0 : 37 + bytes / 50.0;
}

// The rates on the chip are from the manual's appendix on the cube's throughput. The costs of
// a call, and the rates to and from GM, are those of docs/matmul.md with every byte in L2.
double MoveCycles(Arch arch, Scope to, int64_t bytes) {
  if (to == Scope::kBias || to == Scope::kFixpipe) return 29 + bytes / 32.0;
  return 29 + bytes / (to == Scope::kL0B && arch == Arch::k2201 ? 128.0 : 256.0);
}

double MmadCycles(Arch arch, Type type, int64_t result_fractals, int64_t k) {
  const int64_t blocks = DivideUp(k * SizeOf(type), kBlockBytes);
  const int64_t cycles_a_block = type != Type::kFloat ? 1 : arch == Arch::k2201 ? 2 : 8;
  return 16 + result_fractals * blocks * cycles_a_block;
}

double L1LoadCycles(Arch arch, int64_t rows, int64_t row_bytes, bool aligned) {
  if (arch != Arch::k2201) return 280 + rows * std::max<int64_t>(row_bytes, 128) / 100.0;
  return 40 +
         rows * std::max(std::max<int64_t>(row_bytes, 320) / 92.0, aligned ? 0 : row_bytes / 14.0);
}

double FixpipeCycles(Arch arch, int64_t rows, int64_t row_bytes, bool aligned) {
  const int64_t least_bytes = arch == Arch::k2201 ? 320 : 128;
  return rows * std::max(std::max(row_bytes, least_bytes) / 64.0, aligned ? 0 : row_bytes / 24.0);
}

int SizeOf(Type type) {
  static constexpr std::array kSizes = {1, 1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
  return kSizes[static_cast<int>(type)];
}

absl::string_view NameOf(Type type) {
  static constexpr std::array kNames = {"bool",     "int4b_t",    "int8_t",   "uint8_t", "int16_t",
                                        "uint16_t", "int32_t",    "uint32_t", "int64_t", "uint64_t",
                                        "half",     "bfloat16_t", "float",    "double"};
  return kNames[static_cast<int>(type)];
}

absl::string_view NameOf(Pipe pipe) {
  static constexpr std::array kNames = {"S", "V", "MTE2", "MTE3", "MTE1", "M", "FIX", "ALL"};
  return kNames[static_cast<int>(pipe)];
}

absl::string_view NameOf(Scope scope) {
  static constexpr std::array kNames = {
      "no buffer", "GM", "UB", "L1", "L0A", "L0B", "L0C", "the bias table", "the fixpipe buffer"};
  return kNames[static_cast<int>(scope)];
}

}  // namespace tilesmith::emulator
