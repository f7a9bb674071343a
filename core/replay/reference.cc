#include "core/replay/reference.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "core/replay/accuracy.h"
#include "core/replay/attention.h"
#include "core/replay/formula.h"
#include "core/replay/odometer.h"
#include "core/replay/products.h"
#include "core/replay/reductions.h"
#include "core/replay/shapes.h"

namespace tilesmith::replay {
namespace {

constexpr int64_t kSortPasses = 8;

class Reference {
 public:
  Reference(const Model& model, const std::vector<Source>& inputs, const Tolerance& tolerance)
      : model_(model), inputs_(inputs), tolerance_(tolerance), tensors_(model.values.size()) {}

  std::optional<std::vector<std::vector<Interval>>> Run() {
    std::vector<size_t> uses(model_.values.size());
    for (const size_t output : model_.outputs) ++uses[output];
    for (const Value& value : model_.values) {
      for (const size_t operand : value.operands) ++uses[operand];
    }
    for (size_t place = model_.input_count; place < model_.values.size(); ++place) {
      const Value& value = model_.values[place];
      tensors_[place].resize(value.elements);
      if (value.elements > 0 && !Evaluate(place, tensors_[place])) return std::nullopt;
      for (const size_t operand : value.operands) {
        if (--uses[operand] == 0) tensors_[operand] = std::vector<Interval>();
      }
    }
    std::vector<std::vector<Interval>> outputs;
    outputs.reserve(model_.outputs.size());
    for (const size_t output : model_.outputs) {
      if (output < model_.input_count) {
        outputs.emplace_back(model_.values[output].elements);
        Rearrange(output, Odometer({std::ssize(outputs.back())}, {1}, 0), outputs.back());
      } else {
        outputs.push_back(--uses[output] == 0 ? std::move(tensors_[output]) : tensors_[output]);
      }
    }
    return outputs;
  }

 private:
  Interval At(size_t place, int64_t index) const {
    if (place < model_.input_count) return Interval::Exactly(inputs_[place](index));
    return tensors_[place][index];
  }

  std::vector<BoundedTensor> OperandsOf(const Value& value) const {
    std::vector<BoundedTensor> operands;
    operands.reserve(value.operands.size());
    for (const size_t place : value.operands) {
      operands.push_back(
          {model_.values[place], [this, place](int64_t index) { return At(place, index); }});
    }
    return operands;
  }

  Interval Loosen(const Value& value, Interval result, Interval a = {}, Interval b = {}) const {
    return tolerance_.chip_functions ? WithChipError(value.operation, a, b, result) : result;
  }

  void Rearrange(size_t from, Odometer places, std::vector<Interval>& result) const {
    for (Interval& element : result) element = At(from, places.Next());
  }

  bool Evaluate(size_t place, std::vector<Interval>& result) {
    const Value& value = model_.values[place];
    switch (FamilyOf(value.operation.op)) {
      case Family::kElementwise:
        Elementwise(value, result);
        if (value.operation.op == Op::kAdd) AllowBiases(value, result);
        break;
      case Family::kReduction:
        Reduce(value, result);
        break;
      case Family::kGather:
        return Gather(value, result);
      case Family::kGatherElements:
        return GatherElements(value, result);
      case Family::kScatter:
        Scatter(value, result);
        break;
      case Family::kCumSum:
        AlongRows(value, result, [&](absl::Span<const Interval> terms) {
          return BoundCumSum(value.operation, terms, tolerance_.roundings);
        });
        break;
      case Family::kTopK:
        AlongRows(value, result, [&](absl::Span<const Interval> terms) {
          const int64_t k = value.shape[value.axes[0]];
          return value.gives_indices ? BoundTopIndices(value.operation, terms, k)
                                     : BoundTopValues(value.operation, terms, k);
        });
        break;
      case Family::kIota:
        Iota(value, result);
        break;
      case Family::kMatMul:
      case Family::kGroupedMatMul:
        Products(place, result);
        break;
      case Family::kAttention:
        BoundAttention(value, OperandsOf(value), absl::MakeSpan(result));
        break;
      case Family::kConcat:
        Concat(value, result);
        break;
      case Family::kConstant:
        result[0] = Interval::Exactly(value.constant);
        break;
      case Family::kTranspose:
      case Family::kReshape:
      case Family::kSlice:
      case Family::kExpand:
      case Family::kCopy:
        Rearrange(value.operands[0], Odometer(value.shape, value.strides, value.start), result);
        break;
      case Family::kInput:
        break;
    }
    return true;
  }

  void Elementwise(const Value& value, std::vector<Interval>& result) const {
    std::vector<Odometer> places;
    places.reserve(value.operands.size());
    for (const size_t operand : value.operands) {
      places.emplace_back(value.shape, BroadcastStrides(model_.values[operand].shape, value.shape),
                          0);
    }
    const auto next = [&](size_t i) {
      return i < places.size() ? At(value.operands[i], places[i].Next()) : Interval();
    };
    const bool variadic = RowOf(value.operation.op).most_inputs == kVariadic;
    for (Interval& element : result) {
      const Interval a = next(0);
      const Interval b = next(1);
      element = variadic && places.size() == 1
                    ? a
                    : Bound(value.operation, a, b, variadic ? Interval() : next(2));
      for (size_t i = 2; variadic && i < places.size(); ++i) {
        element = Bound(value.operation, element, next(i));
      }
      element = Loosen(value, element, a, b);
    }
  }

  void Products(size_t place, std::vector<Interval>& result) {
    const Value& value = model_.values[place];
    const bool keeps_sums = IsFloat(value.operation.operands) && value.dtype == DType::kFloat32;
    BoundProducts(value, OperandsOf(value), tolerance_.roundings, absl::MakeSpan(result),
                  keeps_sums ? absl::MakeSpan(terms_[place] = std::vector<Terms>(result.size()))
                             : absl::Span<Terms>());
  }

  // The cube may start a sum from what the graph adds to it afterwards.
  void AllowBiases(const Value& add, std::vector<Interval>& result) const {
    const auto places_in = [&](size_t operand) {
      return Odometer(add.shape, BroadcastStrides(model_.values[operand].shape, add.shape), 0);
    };
    for (const size_t i : {0, 1}) {
      size_t product = add.operands[i];
      while (model_.values[product].operation.op == Op::kReshape) {
        product = model_.values[product].operands[0];
      }
      const auto terms = terms_.find(product);
      if (terms == terms_.end()) continue;
      Odometer sums = places_in(add.operands[i]);
      Odometer biases = places_in(add.operands[1 - i]);
      const int64_t count = DepthOf(model_, model_.values[product]);
      for (Interval& element : result) {
        const int64_t sum = sums.Next();
        element = Hull(add.dtype, element,
                       BoundBiased(At(add.operands[i], sum), terms->second[sum], count,
                                   At(add.operands[1 - i], biases.Next()), tolerance_.roundings));
      }
    }
  }

  void Reduce(const Value& value, std::vector<Interval>& result) const {
    const Value& from = model_.values[value.operands[0]];
    Shape kept = from.shape;
    Shape reduced(kept.size(), 1);
    for (const int64_t axis : value.axes) {
      kept[axis] = 1;
      reduced[axis] = from.shape[axis];
    }
    const Shape strides = DenseStrides(from.shape);
    Odometer starts(kept, strides, 0);
    std::vector<Interval> terms(from.elements / value.elements);
    for (Interval& element : result) {
      Rearrange(value.operands[0], Odometer(reduced, strides, starts.Next()), terms);
      element = BoundReduction(value.operation, terms, tolerance_.roundings);
      element = Loosen(value, element);
    }
  }

  static int64_t RowsBefore(const Value& value) {
    int64_t rows = 1;
    for (int64_t axis = 0; axis < value.axes[0]; ++axis) rows *= value.shape[axis];
    return rows;
  }

  // Gives `row` each run of the operand along the op's axis, and stores what it returns.
  template <typename Row>
  void AlongRows(const Value& value, std::vector<Interval>& result, const Row& row) const {
    const int64_t length = model_.values[value.operands[0]].shape[value.axes[0]];
    const int64_t stride = DenseStrides(value.shape)[value.axes[0]];
    const int64_t rows = RowsBefore(value);
    std::vector<Interval> terms(length);
    for (int64_t outer = 0; outer < rows; ++outer) {
      for (int64_t inner = 0; inner < stride; ++inner) {
        Rearrange(value.operands[0], Odometer({length}, {stride}, outer * length * stride + inner),
                  terms);
        if (value.reverse) std::ranges::reverse(terms);
        std::vector<Interval> results = row(terms);
        if (value.reverse) std::ranges::reverse(results);
        for (int64_t i = 0; i < std::ssize(results); ++i) {
          result[(outer * std::ssize(results) + i) * stride + inner] = Loosen(value, results[i]);
        }
      }
    }
  }

  static void Iota(const Value& value, std::vector<Interval>& result) {
    Shape strides(value.shape.size(), 0);
    strides[value.axes[0]] = 1;
    Odometer indices(value.shape, strides, 0);
    for (Interval& element : result) {
      element = Interval::Exactly(Convert(indices.Next(), DType::kInt64, value.dtype));
    }
  }

  void Concat(const Value& value, std::vector<Interval>& result) const {
    const int64_t rows = RowsBefore(value);
    auto next = result.begin();
    for (int64_t row = 0; row < rows; ++row) {
      for (const size_t part : value.operands) {
        const int64_t width = model_.values[part].elements / rows;
        for (int64_t i = 0; i < width; ++i) *next++ = At(part, row * width + i);
      }
    }
  }

  bool Gather(const Value& value, std::vector<Interval>& result) const {
    const int64_t rows = RowsBefore(value);
    const int64_t extent = model_.values[value.operands[0]].shape[value.axes[0]];
    if (extent == 0) return false;
    const int64_t count = model_.values[value.operands[1]].elements;
    const int64_t width = value.elements / rows / count;
    auto next = result.begin();
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < count; ++i) {
        const Interval index = At(value.operands[1], i);
        const int64_t start = (row * extent + ClampIndex(index.low, extent)) * width;
        for (int64_t j = 0; j < width; ++j) {
          *next++ = index.exact() ? At(value.operands[0], start + j) : Interval::Unspecified();
        }
      }
    }
    return true;
  }

  bool GatherElements(const Value& value, std::vector<Interval>& result) const {
    const Shape& from = model_.values[value.operands[0]].shape;
    const int64_t extent = from[value.axes[0]];
    if (extent == 0) return false;
    Shape strides = DenseStrides(from);
    const int64_t stride = std::exchange(strides[value.axes[0]], 0);
    Odometer starts(value.shape, strides, 0);
    for (int64_t i = 0; i < value.elements; ++i) {
      const Interval index = At(value.operands[1], i);
      const int64_t place = starts.Next() + ClampIndex(index.low, extent) * stride;
      result[i] = index.exact() ? At(value.operands[0], place) : Interval::Unspecified();
    }
    return true;
  }

  void Scatter(const Value& value, std::vector<Interval>& result) const {
    Rearrange(value.operands[0], Odometer({value.elements}, {1}, 0), result);
    const Shape strides = DenseStrides(value.shape);
    const int64_t depth = std::ssize(value.axes);
    const int64_t width = depth == 0 ? value.elements : strides[depth - 1];
    std::vector<bool> updated(value.elements / width);
    for (int64_t row = 0; row < model_.values[value.operands[2]].elements / width; ++row) {
      int64_t start = 0;
      bool in_range = true;
      for (int64_t axis = 0; axis < depth; ++axis) {
        const Interval index = At(value.operands[1], row * depth + axis);
        if (!index.exact()) {
          std::ranges::fill(result, Interval::Unspecified());
          return;
        }
        in_range = in_range && index.low >= -value.shape[axis] && index.low < value.shape[axis];
        start += ClampIndex(index.low, value.shape[axis]) * strides[axis];
      }
      if (!in_range) continue;
      // Of the updates with one index, any may stay.
      for (int64_t i = 0; i < width; ++i) {
        const Interval update = At(value.operands[2], row * width + i);
        Interval& element = result[start + i];
        element = updated[start / width] ? Hull(value.dtype, element, update) : update;
      }
      updated[start / width] = true;
    }
  }

  const Model& model_;
  const std::vector<Source>& inputs_;
  Tolerance tolerance_;
  std::vector<std::vector<Interval>> tensors_;
  // Of each product whose result is its float32 sums.
  std::map<size_t, std::vector<Terms>> terms_;
};

}  // namespace

std::optional<std::vector<std::vector<Interval>>> EvaluateGraph(const Model& model,
                                                                const std::vector<Source>& inputs,
                                                                const Tolerance& tolerance) {
  return Reference(model, inputs, tolerance).Run();
}

int64_t ReferenceWork(const Model& model) {
  Wide work = 0;
  for (size_t place = model.input_count; place < model.values.size(); ++place) {
    const Value& value = model.values[place];
    work += value.elements;
    const Family family = FamilyOf(value.operation.op);
    const int64_t passes = family == Family::kTopK        ? kSortPasses
                           : family == Family::kReduction ? 1
                                                          : 0;
    if (passes > 0) work += Wide{passes} * model.values[value.operands[0]].elements;
    if (family == Family::kScatter) work += model.values[value.operands[2]].elements;
    if (const int64_t depth = DepthOf(model, value); depth > 0 && value.elements > 0) {
      // Attention weighs each value twice, and works out a score for each key.
      Wide terms = Wide{value.elements} * depth;
      if (family == Family::kAttention) {
        terms = 2 * terms + Wide{depth} * model.values[value.operands[0]].elements;
      }
      work += std::min<Wide>(terms / kTermsPerElement, std::numeric_limits<int64_t>::max());
      for (const size_t operand : value.operands) work += model.values[operand].elements;
    }
  }
  // An output is held twice, and compared.
  for (const size_t output : model.outputs) work += Wide{2} * model.values[output].elements;
  return static_cast<int64_t>(std::min<Wide>(work, std::numeric_limits<int64_t>::max() / 2));
}

}  // namespace tilesmith::replay
