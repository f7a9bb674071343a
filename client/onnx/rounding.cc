#include "client/onnx/rounding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "client/onnx/fold.h"
#include "core/replay/reference.h"

namespace tilesmith::importer {
namespace {

using replay::AsReal;
using replay::AsWord;
using replay::Interval;
using replay::Source;
using replay::Word;
using Results = std::vector<std::vector<Interval>>;

// The others only move or choose values.
constexpr auto kOpsThatRound = std::to_array<std::string_view>(
    {"Add",       "Sub",        "Mul",        "Div",        "Pow",       "Exp",
     "Log",       "Sqrt",       "Rsqrt",      "Reciprocal", "LeakyRelu", "Sigmoid",
     "Tanh",      "Erf",        "Gelu",       "Sin",        "Cos",       "Cast",
     "ReduceSum", "ReduceMean", "ReduceProd", "CumSum",     "MatMul",    "Attention"});

// The errors of a long sum mostly cancel. What is left is under this many roundings, in float32, of
// the sum of its terms' magnitudes.
constexpr int64_t kRoundingsOfSum = 2;

// The next value of `dtype` away from zero or towards it. Zero and what is not finite stay.
Word Neighbour(DType dtype, Word word, bool outwards) {
  if (AsReal(word) == 0 || !std::isfinite(AsReal(word))) return word;
  uint64_t bits = 0;
  replay::Encode(dtype, word, reinterpret_cast<uint8_t*>(&bits));
  bits = outwards ? bits + 1 : bits - 1;
  return replay::Decode(dtype, reinterpret_cast<const uint8_t*>(&bits));
}

// The elements of a typed model's values, at the sizes in hand.
class Values {
 public:
  explicit Values(const Translation& translation) : translation_(translation) {
    for (const TensorId id : translation.inputs()) {
      const Tensor& input = translation[id];
      if (input.bytes)
        stored_[input.value] = [&input](int64_t index) {
          return WordAt(input.dtype, *input.bytes, index);
        };
    }
  }

  void Store(ValueId id, std::vector<Word> words) {
    stored_[id] = [all = std::make_shared<std::vector<Word>>(std::move(words))](int64_t index) {
      return (*all)[index];
    };
  }

  // Nothing if they are absent.
  std::optional<Source> Read(ValueId id) const {
    if (id == model::kNoValue) return std::nullopt;
    if (stored_.contains(id)) return stored_.at(id);
    const model::Value& value = translation_.typed()[id];
    if (!stored_.contains(value.layout.base)) return std::nullopt;
    return [base = stored_.at(value.layout.base), offset = translation_.SizeOf(value.layout.offset),
            shape = translation_.SizesOf(value.type.shape),
            strides = translation_.SizesOf(value.layout.strides)](int64_t index) {
      int64_t place = offset;
      for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
        place += index % shape[axis] * strides[axis];
      return base(place);
    };
  }

  std::optional<Results> Evaluate(const model::Step& step, int64_t roundings) const {
    std::vector<std::optional<TensorType>> types;
    std::vector<Source> sources;
    for (const ValueId input : step.inputs) {
      types.emplace_back();
      if (input == model::kNoValue) continue;
      const std::optional<Source> source = Read(input);
      if (!source) return std::nullopt;
      types.back() = translation_.typed()[input].type;
      sources.push_back(*source);
    }
    v1::TileRequest request = LoneKernel(*step.node, types, step.results.size());
    *request.mutable_dims() = translation_.request().dims();
    const absl::StatusOr<replay::Model> lone = replay::InferModel(request);
    return lone.ok() ? replay::EvaluateGraph(*lone, sources, {.roundings = roundings})
                     : std::nullopt;
  }

 private:
  const Translation& translation_;
  std::map<ValueId, Source> stored_;
};

}  // namespace

RoundingSampler::RoundingSampler(const Translation& translation)
    : translation_(translation), random_(translation.typed().step_count()) {
  plain_ = Evaluate(/*at_random=*/false);
  for (const Words& words : plain_) spreads_.emplace_back(words.size());
}

void RoundingSampler::AddSample() {
  const std::vector<Words> sample = Evaluate(/*at_random=*/true);
  for (size_t output = 0; output < sample.size(); ++output) {
    for (size_t i = 0; i < sample[output].size(); ++i) {
      const double moved = std::abs(AsReal(sample[output][i]) - AsReal(plain_[output][i]));
      if (std::isfinite(moved)) spreads_[output][i] = std::max(spreads_[output][i], moved);
    }
  }
}

double RoundingSampler::Spread(size_t output, int64_t index) const {
  return spreads_[output].empty() ? 0 : spreads_[output][index];
}

std::vector<RoundingSampler::Words> RoundingSampler::Evaluate(bool at_random) {
  const model::Model& typed = translation_.typed();
  Values values(translation_);
  for (model::StepId id = 0; id < typed.step_count(); ++id) {
    const model::Step& step = typed.step(id);
    if (step.role == model::Role::kView) continue;
    const auto results = values.Evaluate(step, at_random ? kRoundingsOfSum : 0);
    const bool rounds = std::ranges::count(kOpsThatRound, step.node->op()) > 0;
    for (size_t i = 0; results && i < results->size(); ++i) {
      const DType dtype = typed[step.results[i]].type.dtype;
      const bool moves = at_random && rounds && IsFloat(dtype);
      Words words;
      for (const Interval& element : (*results)[i]) {
        const uint64_t coins = moves ? random_() : 0;
        const Word end = (coins & 1) != 0 ? element.high : element.low;
        // Staying put now and then keeps two moves from always cancelling or always adding up.
        words.push_back((coins & 6) != 0 ? Neighbour(dtype, end, (coins & 8) != 0) : end);
      }
      values.Store(step.results[i], std::move(words));
    }
  }
  std::vector<Words> outputs;
  for (const Translation::Output& output : translation_.outputs()) {
    Words& words = outputs.emplace_back();
    const std::optional<Source> source = values.Read(translation_[output.tensor].value);
    const int64_t elements = ElementsOf(translation_.SizesOf(translation_[output.tensor].shape));
    for (int64_t i = 0; source && i < elements; ++i) words.push_back((*source)(i));
  }
  return outputs;
}

}  // namespace tilesmith::importer
