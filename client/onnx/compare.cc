#include "client/onnx/compare.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "absl/strings/str_format.h"
#include "client/onnx/rounding.h"
#include "core/base/names.h"
#include "core/replay/number.h"

namespace tilesmith::importer {
namespace {

using replay::HostTensor;

// Those of ONNX's own tests.
constexpr double kRelativeTolerance = 1e-3;
constexpr double kAbsoluteTolerance = 1e-7;
// If errors are normal, a right element is past three times the spread of sixteen samples about
// once in a billion.
constexpr int kMostSamples = 16;
constexpr double kSpreadsAllowed = 3;

// The place of a 16-bit float among all of them, in order.
int64_t RankAt(const std::string& bytes, int64_t index) {
  constexpr int64_t kSignBit = 0x8000;
  const int64_t bits = WordAt(DType::kUint16, bytes, index);
  return bits < kSignBit ? bits : kSignBit - bits;
}

// An element that is not the data set's.
struct Difference {
  size_t output = 0;
  int64_t index = 0;
  double error = 0;
  double allowed = 0;
  bool may_be_rounding = false;

  bool wrong() const { return error > allowed; }
};

std::optional<Difference> DifferenceAt(const HostTensor& ours, const HostTensor& expected,
                                       int64_t index, const Tolerances& tolerances) {
  const replay::Word word = WordAt(ours.dtype, ours.bytes, index);
  const replay::Word wanted = WordAt(ours.dtype, expected.bytes, index);
  if (word == wanted) return std::nullopt;
  const double a = replay::AsReal(replay::Convert(word, ours.dtype, DType::kFloat64));
  const double b = replay::AsReal(replay::Convert(wanted, ours.dtype, DType::kFloat64));
  const double error = std::abs(a - b);
  // Two large integers can be one double.
  if (!IsFloat(ours.dtype)) return Difference{.index = index, .error = std::max(error, 1.0)};
  if (a == b || (std::isnan(a) && std::isnan(b))) return std::nullopt;
  if (!std::isfinite(error)) return Difference{.index = index, .error = HUGE_VAL};
  Difference difference{.index = index,
                        .error = error,
                        .allowed = tolerances.absolute.value_or(kAbsoluteTolerance) +
                                   tolerances.relative.value_or(kRelativeTolerance) * std::abs(b),
                        .may_be_rounding = !tolerances.absolute && !tolerances.relative};
  // A data set's 16-bit floats may have been truncated, as ONNX's own are.
  if (difference.may_be_rounding && BytesOf(ours.dtype) == 2 &&
      std::abs(RankAt(ours.bytes, index) - RankAt(expected.bytes, index)) <= 1) {
    difference.allowed = std::max(difference.allowed, error);
  }
  return difference;
}

// Each sample evaluates the whole model, so this takes no more than it needs.
void AllowForRounding(const Translation& translation, std::vector<Difference>& differences) {
  const auto is_open = [](const Difference& each) { return each.wrong() && each.may_be_rounding; };
  if (std::ranges::none_of(differences, is_open)) return;
  RoundingSampler sampler(translation);
  for (int i = 0; i < kMostSamples && std::ranges::any_of(differences, is_open); ++i) {
    sampler.AddSample();
    for (Difference& each : differences) {
      if (!each.may_be_rounding) continue;
      each.allowed =
          std::max(each.allowed, kSpreadsAllowed * sampler.Spread(each.output, each.index));
    }
  }
}

}  // namespace

absl::StatusOr<std::string> CompareOutputs(const Translation& translation,
                                           const std::vector<HostTensor>& ours,
                                           const Tolerances& tolerances) {
  std::vector<Difference> differences;
  int64_t compared = 0;
  for (size_t output = 0; output < ours.size(); ++output) {
    const HostTensor& tensor = ours[output];
    const HostTensor& expected = translation.outputs()[output].expected.value();
    if (tensor.dtype != expected.dtype || tensor.shape != expected.shape) {
      return absl::DataLossError(absl::StrCat(Quote(translation.outputs()[output].name), " is ",
                                              NameOf(tensor.dtype), " ", SizesText(tensor.shape),
                                              ", but the data set has ", NameOf(expected.dtype),
                                              " ", SizesText(expected.shape)));
    }
    const int64_t elements = ElementsOf(tensor.shape);
    for (int64_t i = 0; i < elements; ++i) {
      if (const auto difference = DifferenceAt(tensor, expected, i, tolerances))
        differences.emplace_back(*difference).output = output;
    }
    compared += elements;
  }
  const std::string right =
      absl::StrCat("every output element matches the data set (", compared, " compared)");
  if (differences.empty()) return absl::StrCat(right, "; the largest error is 0");
  AllowForRounding(translation, differences);

  const bool is_wrong = std::ranges::any_of(differences, &Difference::wrong);
  if (is_wrong) std::erase_if(differences, [](const Difference& each) { return !each.wrong(); });
  const Difference worst = std::ranges::max(differences, {}, &Difference::error);
  const Translation::Output& output = translation.outputs()[worst.output];
  const auto print = [&](const HostTensor& tensor) {
    return replay::Print(tensor.dtype, WordAt(tensor.dtype, tensor.bytes, worst.index));
  };
  const std::string largest = absl::StrFormat(
      "the largest error is %.3g, where %.3g is allowed: element %d of %s is %s, and the data set "
      "has %s",
      worst.error, worst.allowed, worst.index, Quote(output.name), print(ours[worst.output]),
      print(output.expected.value()));
  if (!is_wrong) return absl::StrCat(right, "; ", largest);
  return absl::DataLossError(absl::StrCat(differences.size(), " of ", compared,
                                          " output elements are too far off; of those, ", largest));
}

}  // namespace tilesmith::importer
