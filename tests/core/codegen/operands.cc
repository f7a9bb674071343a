#include "tests/core/codegen/operands.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "absl/strings/str_cat.h"
#include "core/replay/accuracy.h"
#include "core/replay/interval.h"
#include "core/target/op_table.h"
#include "tests/core/replay/device_library.h"

namespace tilesmith {
namespace {

using replay::AsReal;
using replay::AsWord;
using replay::Interval;
using replay::Operation;
using replay::Word;

Word DrawValue(DType dtype, std::mt19937_64& random) {
  const uint64_t bits = random();
  if (dtype == DType::kBool) return static_cast<Word>(bits & 1);
  if (!IsFloat(dtype)) {
    const uint64_t size = bits >> (64 - 8 * BytesOf(dtype) + random() % (8 * BytesOf(dtype)));
    return replay::WrapTo(dtype, random() % 2 == 0 ? size : -size);
  }
  const uint64_t kind = random() % 4;
  if (kind == 0) return replay::Decode(dtype, reinterpret_cast<const uint8_t*>(&bits));
  const double unit = static_cast<double>(static_cast<int64_t>(bits)) * 0x1p-63;
  const double real = kind == 1 ? std::ldexp(unit, static_cast<int>(random() % 44) - 10) : 8 * unit;
  return AsWord(replay::RoundTo(dtype, kind == 2 ? std::round(2 * real) / 2 : real));
}

}  // namespace

std::vector<Operation> ElementwiseOperations() {
  std::vector<Operation> operations = {{.op = replay::Op::kGelu, .approximate = true},
                                       {.op = replay::Op::kMod, .fmod = true},
                                       {.op = replay::Op::kBitShift, .shift_right = true},
                                       {.op = replay::Op::kLeakyRelu, .alpha = -3e-7}};
  for (const OpInfo& info : GraphOps()) {
    const replay::Op op = test::ReplayOp(info.op);
    if (replay::FamilyOf(op) == replay::Family::kElementwise)
      operations.push_back({.op = op, .alpha = 0.01});
  }
  return operations;
}

std::vector<Operation> OnEveryDType(Operation operation) {
  std::vector<Operation> operations;
  for (const DType operands : kAllDTypes) {
    if (!InfoOf(test::PlannerOp(operation.op)).meaningful.Has(operands) ||
        operands == DType::kFloat64)
      continue;
    operation.operands = operands;
    for (const DType result : kAllDTypes) {
      operation.result = result;
      if (operation.op == replay::Op::kCast
              ? result != DType::kFloat64
              : result == (replay::GivesBool(operation.op) ? DType::kBool : operands))
        operations.push_back(operation);
    }
  }
  return operations;
}

size_t InputCountOf(const Operation& operation) {
  const int most = replay::RowOf(operation.op).most_inputs;
  return most == replay::kVariadic ? 2 : most;
}

DType DTypeOfInput(const Operation& operation, size_t input) {
  return operation.op == replay::Op::kWhere && input == 0 ? DType::kBool : operation.operands;
}

std::string Describe(const Operation& operation) {
  return absl::StrCat(replay::RowOf(operation.op).name, operation.approximate ? " approximate" : "",
                      operation.fmod ? " fmod" : "", operation.shift_right ? " right" : "",
                      " from ", NameOf(operation.operands), " to ", NameOf(operation.result));
}

std::vector<Word> EdgeValues(DType dtype) {
  std::vector<Word> values;
  if (IsFloat(dtype)) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    for (const double size : {0.0,      0x1p-149, 0x1p-126, 0x1p-24, 1e-5,
                              0.3,      0.5,      1.0,      1.5,     2.0,
                              2.5,      2.9999,   3.0,      4.0,     12.0,
                              88.5,     255.5,    40000.0,  65504.0, 0x1p31 - 128,
                              0x1p31,   0x1p32,   0x1p63,   0x1p64,  0x1.fffffep127,
                              kInfinity}) {
      values.push_back(AsWord(replay::RoundTo(dtype, size)));
      values.push_back(AsWord(replay::RoundTo(dtype, -size)));
    }
    values.push_back(AsWord(std::numeric_limits<double>::quiet_NaN()));
  } else {
    for (const int bits : {0, 1, 2, 5, 6, 7, 8, 15, 16, 24, 31, 32, 63}) {
      const uint64_t power = uint64_t{1} << bits;
      for (const uint64_t value : {power - 1, power, power + 1, -power})
        values.push_back(replay::WrapTo(dtype, value));
    }
  }
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

std::vector<Operands> DrawOperands(const Operation& operation, int64_t count) {
  std::mt19937_64 random(count);
  const DType dtype = operation.operands;
  const std::vector<Word> edges = EdgeValues(dtype);
  std::vector<Operands> drawn;
  for (const Word a : edges) {
    for (const Word b : edges) {
      drawn.push_back({a, b, edges[random() % edges.size()]});
      if (InputCountOf(operation) == 1) break;
    }
  }
  std::ranges::shuffle(drawn, random);
  while (std::ssize(drawn) < count) {
    const Word a = DrawValue(dtype, random);
    const Word b = DrawValue(dtype, random);
    drawn.push_back({a, b, DrawValue(dtype, random)});
    if (IsFloat(dtype)) continue;
    // Pairs that agree in their high bits, and multiples and their neighbours.
    const uint64_t nudge = random() % 3 - 1;
    drawn.push_back({replay::WrapTo(dtype, b + nudge * random() % 0x1FFFFFFFF), b, a});
    drawn.push_back({replay::WrapTo(dtype, static_cast<uint64_t>(a) * b + nudge), b, a});
  }
  drawn.resize(count);
  for (Operands& operands : drawn) {
    if (operation.op == replay::Op::kWhere)
      operands = {static_cast<Word>(random() % 2), operands[0], operands[1]};
    if (operation.op == replay::Op::kBitShift && random() % 2 == 0)
      operands[1] = static_cast<Word>(random() % 66);
    std::fill(operands.begin() + static_cast<int>(InputCountOf(operation)), operands.end(), 0);
  }
  return drawn;
}

Scalar ScalarHolding(DType dtype, Word word) {
  return IsFloat(dtype) ? Scalar{.real = AsReal(word)} : Scalar{.integer = word};
}

std::optional<std::string> Mismatch(const Operation& operation, const Operands& operands,
                                    Word result) {
  const auto [a, b, c] = operands;
  const Interval exact =
      replay::Bound(operation, Interval::Exactly(a), Interval::Exactly(b), Interval::Exactly(c));
  const Interval allowed =
      replay::WithChipError(operation, Interval::Exactly(a), Interval::Exactly(b), exact);
  const DType dtype = operation.result;
  bool is_right = replay::Contains(dtype, allowed, result);
  // The replayer leaves the sign of a zero free, but the library keeps it in all but one op.
  if (IsFloat(dtype) && !allowed.unspecified() && AsReal(exact.low) == 0 && AsReal(result) == 0)
    is_right = result == exact.low || operation.op == replay::Op::kLeakyRelu;
  if (is_right) return std::nullopt;
  std::string text = absl::StrCat(Describe(operation), " of");
  for (size_t i = 0; i < InputCountOf(operation); ++i)
    absl::StrAppend(&text, " ", replay::Print(DTypeOfInput(operation, i), operands.at(i)));
  return absl::StrCat(text, " gives ", replay::Print(dtype, result), ", not ",
                      replay::Print(dtype, exact.low));
}

}  // namespace tilesmith
