#include "client/onnx/rounding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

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
    {"Add",   "Sub",        "Mul",       "Div",        "Pow",        "Exp",   "Log",  "Sqrt",
     "Rsqrt", "Reciprocal", "LeakyRelu", "Sigmoid",    "Tanh",       "Erf",   "Gelu", "Sin",
     "Cos",   "Cast",       "ReduceSum", "ReduceMean", "ReduceProd", "CumSum"});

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

// One matrix of a stack as doubles, with K contiguous.
std::vector<double> AlongK(const Source& stack, DType dtype, int64_t matrix, int64_t rows,
                           int64_t k, bool is_k_contiguous) {
  std::vector<double> values(rows * k);
  for (int64_t i = 0; i < rows * k; ++i) {
    const Word word = stack(matrix * rows * k + i);
    values[is_k_contiguous ? i : i % rows * k + i / rows] =
        IsFloat(dtype) ? AsReal(word) : static_cast<double>(word);
  }
  return values;
}

Results Multiply(const Network& network, const Step& step, const std::vector<Source>& inputs,
                 int64_t roundings) {
  const Product& product = *step.product;
  const v1::Matmul& kernel = product.kernel;
  const int64_t m = kernel.a().shape(kernel.transpose_a() ? 1 : 0);
  const int64_t k = kernel.a().shape(kernel.transpose_a() ? 0 : 1);
  const int64_t n = kernel.b().shape(kernel.transpose_b() ? 0 : 1);
  const DType from = network.tensors[step.inputs[0]].dtype;
  const DType to = network.tensors[step.outputs[0]].dtype;
  const auto rounded = [&](double real) {
    return replay::Convert(AsWord(real), DType::kFloat64, to);
  };
  Results results(1);
  for (int64_t matrix = 0; matrix < ElementsOf(product.batch); ++matrix) {
    const std::vector<double> a = AlongK(
        inputs[0], from, product.MatrixIndex(product.a_batch, matrix), m, k, !kernel.transpose_a());
    const std::vector<double> b = AlongK(
        inputs[1], from, product.MatrixIndex(product.b_batch, matrix), n, k, kernel.transpose_b());
    for (int64_t i = 0; i < m * n; ++i) {
      double sum = kernel.bias() ? AsReal(inputs[2](i % n)) : 0;
      double size = std::abs(sum);
      // Pointers and a builtin keep this loop quick in a library that is not optimised.
      const double* row = a.data() + i / n * k;
      const double* column = b.data() + i % n * k;
      for (int64_t j = 0; j < k; ++j) {
        sum += row[j] * column[j];
        size += __builtin_fabs(row[j] * column[j]);
      }
      const double error =
          IsFloat(to) && std::isfinite(size) ? size * 0x1p-24 * static_cast<double>(roundings) : 0;
      results[0].push_back({rounded(sum - error), rounded(sum + error)});
    }
  }
  return results;
}

std::optional<Results> EvaluateStep(const Network& network, const Step& step,
                                    const std::vector<Source>& inputs, int64_t roundings) {
  if (step.product) return Multiply(network, step, inputs, roundings);
  return EvaluateLone(LoneGraph(network, *step.op, step.inputs, step.outputs.size()), inputs,
                      {.roundings = roundings});
}

// Nothing if the tensor's values are absent.
std::optional<Source> SourceOf(const Network& network, TensorId id,
                               const std::map<TensorId, std::vector<Word>>& computed) {
  if (const Tensor& storage = network.StorageOf(id); storage.bytes) {
    return [&storage](int64_t index) { return WordAt(storage.dtype, *storage.bytes, index); };
  }
  const auto found = computed.find(network.tensors[id].storage);
  if (found == computed.end()) return std::nullopt;
  return [&words = found->second](int64_t index) { return words[index]; };
}

}  // namespace

RoundingSampler::RoundingSampler(const Network& network)
    : network_(network), random_(network.steps.size()) {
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
  std::map<TensorId, Words> computed;
  for (const Step& step : network_.steps) {
    std::vector<Source> inputs;
    for (const TensorId id : step.inputs) {
      if (auto source = SourceOf(network_, id, computed)) inputs.push_back(*std::move(source));
    }
    if (inputs.size() < step.inputs.size()) continue;
    const auto results = EvaluateStep(network_, step, inputs, at_random ? kRoundingsOfSum : 0);
    const bool rounds = step.product || std::ranges::count(kOpsThatRound, step.op->op()) > 0;
    for (size_t i = 0; results && i < results->size(); ++i) {
      const DType dtype = network_.tensors[step.outputs[i]].dtype;
      const bool moves = at_random && rounds && IsFloat(dtype);
      Words& words = computed[step.outputs[i]];
      for (const Interval& element : (*results)[i]) {
        const uint64_t coins = moves ? random_() : 0;
        const Word end = (coins & 1) != 0 ? element.high : element.low;
        // Staying put now and then keeps two moves from always cancelling or always adding up.
        words.push_back((coins & 6) != 0 ? Neighbour(dtype, end, (coins & 8) != 0) : end);
      }
    }
  }
  std::vector<Words> outputs;
  for (const Network::Output& output : network_.outputs) {
    Words& words = outputs.emplace_back();
    const std::optional<Source> source = SourceOf(network_, output.tensor, computed);
    const int64_t elements = ElementsOf(network_.tensors[output.tensor].shape);
    for (int64_t i = 0; source && i < elements; ++i) words.push_back((*source)(i));
  }
  return outputs;
}

}  // namespace tilesmith::importer
