#include "core/replay/inputs.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>

#include "core/base/dtype.h"
#include "core/replay/formula.h"
#include "core/replay/number.h"
#include "core/replay/products.h"

namespace tilesmith::replay {
namespace {

constexpr double kHuge = std::numeric_limits<double>::infinity();

Word SampleIndex(DType dtype, int64_t limit, Flavour flavour, uint64_t random) {
  if (flavour == Flavour::kExtreme && random % 8 == 0) {
    // The low 32 bits of 2^32 are in range.
    const std::array outside = {limit, -limit - 1, int64_t{1} << 32,
                                Extreme(IsFloat(dtype) ? DType::kInt64 : dtype, (random & 8) != 0)};
    return Convert(outside[(random >> 8) % outside.size()], DType::kInt64, dtype);
  }
  // Casts on the way to the Gather must keep the value, and bfloat16 holds integers up to 256.
  int64_t count = std::min(limit, IsFloat(dtype) ? 256 : HighestOf(dtype));
  if (count == 0) return 0;
  auto index = static_cast<int64_t>((random >> 1) % static_cast<uint64_t>(count));
  const bool has_sign = IsFloat(dtype) || LowestOf(dtype) < 0;
  if (flavour == Flavour::kSigned && has_sign && (random & 1) != 0) index -= count;
  return Convert(index, DType::kInt64, dtype);
}

// Signed ends reach the last row and positive ones stop short of it. Both have empty groups.
Word SampleGroupEnd(const Value& ends, Flavour flavour, uint64_t seed, int64_t group) {
  const int64_t rows = ends.role.extent;
  const auto random = [&] { return Scramble(seed + static_cast<uint64_t>(group)); };
  if (flavour == Flavour::kSigned && group + 1 == ends.elements) {
    return Convert(rows, DType::kInt64, ends.dtype);
  }
  if (flavour == Flavour::kExtreme && random() % 2 == 0) {
    // The low 32 bits of 2^32 would be in range. Nothing follows an end past the last row.
    const std::array wild = {rows / 8, int64_t{-1},      std::numeric_limits<int64_t>::min(),
                             rows + 1, int64_t{1} << 32, std::numeric_limits<int64_t>::max()};
    const size_t choices = 2 * group + 2 > ends.elements ? wild.size() : wild.size() / 2;
    return Convert(wild[(random() >> 8) % choices], DType::kInt64, ends.dtype);
  }
  while (group >= 0 && (random() >> 1) % 4 == 0) --group;
  const double share =
      group < 0 ? 0
                : (static_cast<double>(group) + static_cast<double>(random() >> 11) * 0x1p-53) /
                      static_cast<double>(ends.elements);
  return Convert(AsWord(std::floor(share * std::sqrt(share) * static_cast<double>(rows))),
                 DType::kFloat64, ends.dtype);
}

Word SampleMask(const Value& mask, Flavour flavour, uint64_t seed, int64_t index) {
  const int64_t keys = std::max<int64_t>(mask.role.extent, 1);
  const uint64_t random = Scramble(seed + static_cast<uint64_t>(index));
  const uint64_t row = Scramble(~seed + static_cast<uint64_t>(index / keys)) % 6;
  // A mask of one row must not hide everything from the first set of inputs.
  const bool hides_row = row == 0 && (index >= keys || flavour != Flavour::kSigned);
  const bool hidden = hides_row || (row == 1 && index % keys < keys / 2) || random % 4 == 0;
  if (!IsFloat(mask.dtype)) return hidden ? 0 : 1;
  // Many models hide a key with a large finite number.
  const double lowest = mask.dtype == DType::kFloat16 ? -65504 : -0x1.fep127;
  if (hidden) return AsWord(flavour == Flavour::kExtreme && row < 4 ? lowest : -kHuge);
  return AsWord(static_cast<double>((random >> 8) % 9) / 4 - 1);
}

// What the graph's ops ask of all its data.
struct Demands {
  // Long products must neither overflow nor vanish.
  bool near_one = false;
  // The most numbers that meet in one result of the cube's, or 0.
  uint64_t cube_terms = 0;
};

Demands DemandsOf(const Model& model) {
  Demands demands;
  for (const Value& value : model.values) {
    demands.near_one = demands.near_one || value.operation.op == Op::kReduceProd;
    Wide terms = DepthOf(model, value);
    if (value.operation.op == Op::kAttention) terms *= model.values[value.operands[0]].shape[3];
    demands.cube_terms = std::max<uint64_t>(demands.cube_terms, std::min<Wide>(terms, 1 << 30));
  }
  return demands;
}

Word SampleReal(DType dtype, Flavour flavour, const Demands& demands, uint64_t random) {
  constexpr auto kEdges = std::to_array<double>(
      {0.0, -0.0, kHuge, -kHuge, std::numeric_limits<double>::quiet_NaN(), 1, -1, 0.99999, -2.99999,
       127.5, -129, 255.9, 300, 2049.5, 40000, -70000, 3e9, -1e19, 1e-7});
  const double fraction = static_cast<double>(random >> 11) * 0x1p-53;
  double real = 0;
  if (flavour == Flavour::kSigned && demands.cube_terms > 0) {
    // Sums of 500,000 such products are exact, and a softmax of them is neither flat nor one-hot.
    real = static_cast<double>(1 + (random >> 8) % 8) / ((random & 1) != 0 ? 4 : -4);
  } else if (flavour == Flavour::kSigned) {
    real = static_cast<double>(8 + (random >> 8) % 120) / ((random & 1) != 0 ? 32 : -32);
  } else if (flavour == Flavour::kPositive) {
    real = demands.near_one ? 0.94 + fraction / 8 : 0.5 + 1.5 * fraction;
  } else {
    // One NaN spoils a whole dot product, so most must have none.
    const uint64_t odds = 8 * std::max<uint64_t>(demands.cube_terms, 1);
    real = random % odds == 0 ? kEdges[(random / odds >> 5) % kEdges.size()] : 16 * fraction - 8;
  }
  return AsWord(RoundTo(dtype, real));
}

Word SampleInteger(DType dtype, Flavour flavour, bool near_one, uint64_t random) {
  if (dtype == DType::kBool) {
    // Mostly true, then mostly false, so that ReduceAll and ReduceAny can come out both ways.
    const uint64_t in_sixteen = flavour == Flavour::kSigned     ? 8
                                : flavour == Flavour::kPositive ? 15
                                                                : 1;
    return random % 16 < in_sixteen ? 1 : 0;
  }
  if (flavour == Flavour::kExtreme) {
    if (random % 8 == 0) return Extreme(dtype, (random & 8) != 0);
    return WrapTo(dtype, static_cast<Word>(Scramble(random)) >> ((random >> 8) % 64));
  }
  // A product of odd numbers never wraps to 0.
  const auto size = static_cast<Word>(1 + (random >> 8) % 9) | (near_one ? 1 : 0);
  return flavour == Flavour::kSigned && !IsUnsigned(dtype) && (random & 1) != 0 ? -size : size;
}

Word SampleInput(const Value& input, Flavour flavour, const Demands& demands, uint64_t seed,
                 int64_t index) {
  const uint64_t random = Scramble(seed + static_cast<uint64_t>(index));
  switch (input.role.kind) {
    case Role::kIndices:
      return SampleIndex(input.dtype, input.role.extent, flavour, random);
    case Role::kGroupEnds:
      return SampleGroupEnd(input, flavour, seed, index);
    case Role::kMask:
      return SampleMask(input, flavour, seed, index);
    case Role::kAttendedValues:
      if (Scramble(random) % static_cast<uint64_t>(input.role.extent + 1) != 0) return 0;
      break;
    case Role::kData:
      break;
  }
  return IsFloat(input.dtype) ? SampleReal(input.dtype, flavour, demands, random)
                              : SampleInteger(input.dtype, flavour, demands.near_one, random);
}

}  // namespace

absl::string_view FlavourName(Flavour flavour) {
  constexpr std::array<absl::string_view, kFlavours.size()> kNames = {"signed", "positive",
                                                                      "extreme"};
  return kNames[static_cast<size_t>(flavour)];
}

std::vector<Source> MakeInputs(const Model& model, Flavour flavour) {
  const Demands demands = DemandsOf(model);
  std::vector<Source> inputs;
  inputs.reserve(model.input_count);
  for (size_t place = 0; place < model.input_count; ++place) {
    inputs.emplace_back([=, input = model.values[place],
                         seed = Scramble(place * 3 + static_cast<size_t>(flavour))](int64_t index) {
      return SampleInput(input, flavour, demands, seed, index);
    });
  }
  return inputs;
}

}  // namespace tilesmith::replay
