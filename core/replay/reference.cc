#include "core/replay/reference.h"

#include <algorithm>
#include <limits>

#include "core/replay/accuracy.h"
#include "core/replay/formula.h"
#include "core/replay/odometer.h"

namespace tilesmith::replay {
namespace {

Shape DenseStrides(const Shape& shape) {
  Shape strides(shape.size(), 0);
  if (std::ranges::count(shape, 0) > 0) return strides;
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0; stride *= shape[i]) strides[i] = stride;
  return strides;
}

Odometer Broadcasting(const Shape& from, const Shape& to) {
  Shape strides = DenseStrides(from);
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] == 1) strides[i] = 0;
  }
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return Odometer(to, strides, 0);
}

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
      if (value.elements > 0 && !Evaluate(value, tensors_[place])) return std::nullopt;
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

  void Rearrange(size_t from, Odometer places, std::vector<Interval>& result) const {
    for (Interval& element : result) element = At(from, places.Next());
  }

  bool Evaluate(const Value& value, std::vector<Interval>& result) const {
    const Op op = value.formula.op;
    if (op == Op::kGather) return Gather(value, result);
    if (op == Op::kConstant) {
      result[0] = Interval::Exactly(value.constant);
    } else if (IsElementwise(op)) {
      Elementwise(value, result);
    } else if (IsReduction(op)) {
      Reduce(value, result);
    } else if (op == Op::kConcat) {
      Concat(value, result);
    } else {
      Rearrange(value.operands[0], SourcePlaces(value), result);
    }
    return true;
  }

  Odometer SourcePlaces(const Value& value) const {
    const Shape& from = model_.values[value.operands[0]].shape;
    const Op op = value.formula.op;
    if (op == Op::kExpand) return Broadcasting(from, value.shape);
    if (op == Op::kReshape) return Odometer({value.elements}, {1}, 0);
    const Shape dense = DenseStrides(from);
    Shape strides(from.size());
    int64_t start = 0;
    for (size_t i = 0; i < from.size(); ++i) {
      strides[i] = op == Op::kSlice ? dense[i] * value.steps[i] : dense[value.axes[i]];
      if (op == Op::kSlice) start += dense[i] * value.starts[i];
    }
    return Odometer(value.shape, strides, start);
  }

  void Elementwise(const Value& value, std::vector<Interval>& result) const {
    std::vector<Odometer> places;
    places.reserve(value.operands.size());
    for (const size_t operand : value.operands) {
      places.push_back(Broadcasting(model_.values[operand].shape, value.shape));
    }
    const auto next = [&](size_t i) {
      return i < places.size() ? At(value.operands[i], places[i].Next()) : Interval();
    };
    const bool variadic = value.formula.op == Op::kMin || value.formula.op == Op::kMax;
    for (Interval& element : result) {
      const Interval first = element = next(0);
      if (!variadic) element = Bound(value.formula, element, next(1), next(2));
      for (size_t i = 1; variadic && i < places.size(); ++i) {
        element = Bound(value.formula, element, next(i));
      }
      if (tolerance_.chip_functions) element = WithChipError(value.formula, first, element);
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
      element = BoundReduction(value.formula, terms, tolerance_.roundings);
      if (tolerance_.chip_functions) element = WithChipError(value.formula, element, element);
    }
  }

  static int64_t RowsBefore(const Value& value) {
    int64_t rows = 1;
    for (int64_t axis = 0; axis < value.axes[0]; ++axis) rows *= value.shape[axis];
    return rows;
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
    const int64_t count = model_.values[value.operands[1]].elements;
    const int64_t width = value.elements / rows / count;
    auto next = result.begin();
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < count; ++i) {
        const Interval index = At(value.operands[1], i);
        if (index.unspecified() || index.low < -extent || index.high >= extent) return false;
        const int64_t start = (row * extent + index.low + (index.low < 0 ? extent : 0)) * width;
        for (int64_t j = 0; j < width; ++j) {
          *next++ = index.exact() ? At(value.operands[0], start + j) : Interval::Unspecified();
        }
      }
    }
    return true;
  }

  const Model& model_;
  const std::vector<Source>& inputs_;
  Tolerance tolerance_;
  std::vector<std::vector<Interval>> tensors_;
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
    if (IsReduction(value.formula.op)) work += model.values[value.operands[0]].elements;
  }
  // An output is held twice, and compared.
  for (const size_t output : model.outputs) work += Wide{2} * model.values[output].elements;
  return static_cast<int64_t>(std::min<Wide>(work, std::numeric_limits<int64_t>::max() / 2));
}

}  // namespace tilesmith::replay
