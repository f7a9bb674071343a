#include "core/replay/inputs.h"

#include <algorithm>
#include <cstddef>
#include <limits>

#include "core/base/dtype.h"
#include "core/replay/number.h"

namespace tilesmith::replay {
namespace {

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

Word SampleReal(DType dtype, Flavour flavour, bool near_one, uint64_t random) {
  constexpr double kHuge = std::numeric_limits<double>::infinity();
  constexpr auto kEdges = std::to_array<double>(
      {0.0, -0.0, kHuge, -kHuge, std::numeric_limits<double>::quiet_NaN(), 1, -1, 0.99999, -2.99999,
       127.5, -129, 255.9, 300, 2049.5, 40000, -70000, 3e9, -1e19, 1e-7});
  const double fraction = static_cast<double>(random >> 11) * 0x1p-53;
  double real = 0;
  if (flavour == Flavour::kSigned) {
    real = static_cast<double>(8 + (random >> 8) % 120) / ((random & 1) != 0 ? 32 : -32);
  } else if (flavour == Flavour::kPositive) {
    real = near_one ? 0.94 + fraction / 8 : 0.5 + 1.5 * fraction;
  } else {
    real = random % 8 == 0 ? kEdges[(random >> 8) % kEdges.size()] : 16 * fraction - 8;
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

}  // namespace

absl::string_view FlavourName(Flavour flavour) {
  constexpr std::array<absl::string_view, kFlavours.size()> kNames = {"signed", "positive",
                                                                      "extreme"};
  return kNames[static_cast<size_t>(flavour)];
}

std::vector<Source> MakeInputs(const Model& model, Flavour flavour) {
  const bool near_one = std::ranges::any_of(
      model.values, [](const Value& value) { return value.operation.op == Op::kReduceProd; });
  std::vector<Source> inputs;
  inputs.reserve(model.input_count);
  for (size_t place = 0; place < model.input_count; ++place) {
    inputs.emplace_back([=, dtype = model.values[place].dtype,
                         limit = model.values[place].index_limit,
                         seed = Scramble(place * 3 + static_cast<size_t>(flavour))](int64_t index) {
      const uint64_t random = Scramble(seed + static_cast<uint64_t>(index));
      if (limit >= 0) return SampleIndex(dtype, limit, flavour, random);
      return IsFloat(dtype) ? SampleReal(dtype, flavour, near_one, random)
                            : SampleInteger(dtype, flavour, near_one, random);
    });
  }
  return inputs;
}

}  // namespace tilesmith::replay
