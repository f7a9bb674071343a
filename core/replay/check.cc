#include "core/replay/check.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/replay/fault.h"
#include "core/replay/formula.h"
#include "core/replay/kernels.h"
#include "core/replay/number.h"

namespace tilesmith::replay {
namespace {

Parameter ParameterOf(const Value& value) {
  const Wide bytes = Wide{value.elements} * BytesOf(value.dtype);
  return {value.name, value.dtype, value.shape,
          static_cast<int64_t>(std::min<Wide>(bytes, std::numeric_limits<int64_t>::max()))};
}

Mismatch MismatchAt(const Value& value, size_t output, int64_t element, Word word,
                    Interval expected) {
  Shape index = value.shape;
  int64_t rest = element;
  for (size_t axis = index.size(); axis-- > 0; rest /= value.shape[axis]) {
    index[axis] = rest % value.shape[axis];
  }
  std::string wanted = Print(value.dtype, expected.low);
  if (!expected.exact()) absl::StrAppend(&wanted, " to ", Print(value.dtype, expected.high));
  const int64_t width = BytesOf(value.dtype);
  return {output, element * width,
          absl::StrCat("output ", output, " (", value.name, ") at [", absl::StrJoin(index, ", "),
                       "], bytes ", Range(element * width, (element + 1) * width), ", is ",
                       Print(value.dtype, word), ", but the graph gives ", wanted)};
}

}  // namespace

std::vector<Parameter> InputsOf(const Model& model) {
  std::vector<Parameter> inputs(model.input_count);
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = ParameterOf(model.values[i]);
  return inputs;
}

std::vector<Parameter> OutputsOf(const Model& model) {
  std::vector<Parameter> outputs(model.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = ParameterOf(model.values[model.outputs[i]]);
    outputs[i].in_place_of = model.in_place_of[i];
  }
  return outputs;
}

std::vector<HostTensor> SeededInputs(const Model& model, Flavour flavour) {
  std::vector<HostTensor> inputs;
  inputs.reserve(model.input_count);
  for (const Source& source : MakeInputs(model, flavour)) {
    const Value& value = model.values[inputs.size()];
    const int64_t width = BytesOf(value.dtype);
    inputs.push_back({value.dtype, value.shape, std::string(value.elements * width, '\0')});
    auto* bytes = reinterpret_cast<uint8_t*>(inputs.back().bytes.data());
    for (int64_t i = 0; i < value.elements; ++i) Encode(value.dtype, source(i), bytes + i * width);
  }
  return inputs;
}

absl::StatusOr<Judgement> Judge(const Model& model, absl::Span<const HostTensor> inputs,
                                absl::Span<const std::string> outputs) {
  TS_ASSIGN_OR_RETURN(const std::vector<Source> readers, ReadersOf(inputs, model));
  const std::vector<Parameter> wanted = OutputsOf(model);
  if (outputs.size() != wanted.size()) {
    return Malformed("outputs", "the kernel gives ", wanted.size(), " tensors, not ",
                     outputs.size());
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (std::ssize(outputs[i]) != wanted[i].bytes) {
      return Malformed(absl::StrCat("outputs[", i, "]"), "has ", outputs[i].size(),
                       " B; the kernel gives ", wanted[i].bytes);
    }
  }
  return Judge(model, readers, outputs, kChipTolerance);
}

Judgement Judge(const Model& model, const std::vector<Source>& inputs,
                absl::Span<const std::string> outputs, const Tolerance& tolerance) {
  const auto expected = EvaluateGraph(model, inputs, tolerance);
  Judgement judgement;
  for (size_t output = 0; output < outputs.size(); ++output) {
    const Value& value = model.values[model.outputs[output]];
    const int64_t width = BytesOf(value.dtype);
    const auto* bytes = reinterpret_cast<const uint8_t*>(outputs[output].data());
    for (int64_t i = 0; i < value.elements; ++i) {
      const Interval right = expected ? (*expected)[output][i] : Interval::Unspecified();
      ++(right.unspecified() ? judgement.unspecified : judgement.compared);
      const Word word = Decode(value.dtype, bytes + i * width);
      if (Contains(value.dtype, right, word)) continue;
      judgement.mismatch = MismatchAt(value, output, i, word, right);
      return judgement;
    }
  }
  return judgement;
}

absl::StatusOr<std::vector<Source>> ReadersOf(absl::Span<const HostTensor> inputs,
                                              const Model& model) {
  const auto first = model.values.begin();
  return ReadersOf(
      inputs, std::vector<TensorType>(first, first + static_cast<ptrdiff_t>(model.input_count)));
}

}  // namespace tilesmith::replay
