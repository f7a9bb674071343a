#include "core/graph/read_move.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>
#include <vector>

#include "core/base/error.h"
#include "core/expr/simplify.h"
#include "core/expr/text.h"

namespace tilesmith {
namespace {

constexpr int64_t kLongestPlainStep = 1024;
constexpr int64_t kBeyondAnyTensor = int64_t{1} << 61;

class MoveReader : private NodeContext {
 public:
  MoveReader(Op op, const NodeContext& node) : NodeContext(node), op_(op) {}

  absl::StatusOr<ValueId> ReadMovement() {
    if (op_ == Op::kSlice) return ReadSlice();
    Value value{.op = op_, .type = TypeOf(0)};
    for (const Operand& operand : operands_) value.inputs.push_back(operand.id);
    TS_RETURN_IF_ERROR(op_ == Op::kTranspose        ? ReadTranspose(value)
                       : op_ == Op::kConcat         ? ReadConcat(value)
                       : op_ == Op::kGather         ? ReadGather(value)
                       : op_ == Op::kGatherElements ? ReadGatherElements(value)
                       : op_ == Op::kScatterND      ? ReadScatter(value)
                                                    : ReadNewShape(value));
    return Add(std::move(value));
  }

 private:
  absl::Status ReadNewShape(Value& value) {
    const Shape before = value.type.shape;
    TS_ASSIGN_OR_RETURN(value.type.shape, ReadShape(node_.shape(), node_.dynamic_dims(),
                                                    NodeField(index_), &graph_.checks));
    if (op_ == Op::kExpand) {
      TS_ASSIGN_OR_RETURN(value.type.shape, Broadcast(before, value.type.shape));
      return absl::OkStatus();
    }
    const Expr from = Simplify(Product(before));
    const Expr to = Simplify(Product(value.type.shape));
    if (from == to) return absl::OkStatus();
    FixLoneExtent(before, value);
    return Require(Equal(from, to),
                   Bad(ShapeText(before), " and ", ShapeText(value.type.shape),
                       " hold different numbers of elements; fix `shape` or the dims"));
  }

  // If a reshape is valid for only one size of some axis, that axis is cut to its static size
  // first, so that the two shapes can share their loops.
  void FixLoneExtent(const Shape& before, Value& reshape) {
    Shape after = reshape.type.shape;
    Expr known = 1;
    std::optional<int> lone;
    for (int axis = 0; axis < std::ssize(before); ++axis) {
      if (const auto same = std::ranges::find(after, before[axis]); same != after.end()) {
        after.erase(same);
      } else if (before[axis].constant()) {
        known *= before[axis];
      } else if (std::exchange(lone, axis)) {
        return;
      }
    }
    if (!lone || !(Product(after) % known).Is(0)) return;
    Value cut{.op = Op::kSlice, .type = TypeOf(0), .inputs = reshape.inputs, .axes = {*lone}};
    cut.type.shape[*lone] = Product(after) / known;
    reshape.inputs = {Add(std::move(cut))};
  }

  absl::Status ReadTranspose(Value& value) const {
    const Shape before = value.type.shape;
    TS_ASSIGN_OR_RETURN(value.axes, ReadAxes(node_.perm(), "perm"));
    for (size_t axis = before.size(); node_.perm().empty() && axis-- > 0;)
      value.axes.push_back(static_cast<int>(axis));
    if (value.axes.size() != before.size())
      return Bad("`perm` must list all ", before.size(), " axes; add the others");
    for (size_t i = 0; i < before.size(); ++i) value.type.shape[i] = before[value.axes[i]];
    return absl::OkStatus();
  }

  absl::Status ReadConcat(Value& value) {
    if (!node_.has_axis()) return Bad("needs `axis`; give one");
    TS_ASSIGN_OR_RETURN(value.axes, ReadAxes({node_.axis()}, "axis"));
    const Shape first = value.type.shape;
    std::vector<Expr> widths;
    for (const ValueId input : value.inputs) {
      const Shape& shape = graph_[input].type.shape;
      if (shape.size() != first.size()) {
        return Bad("the shapes ", ShapeText(first), " and ", ShapeText(shape),
                   " differ in rank; Reshape one");
      }
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (std::cmp_equal(axis, value.axes[0])) continue;
        TS_ASSIGN_OR_RETURN(value.type.shape[axis],
                            Match(value.type.shape[axis], shape[axis], first, shape));
      }
      widths.push_back(shape[value.axes[0]]);
    }
    value.type.shape[value.axes[0]] = Simplify(Sum(widths));
    return absl::OkStatus();
  }

  absl::Status ReadGather(Value& value) {
    TS_ASSIGN_OR_RETURN(value.axes, ReadAxes({node_.axis()}, "axis"));
    const Shape indices = TypeOf(1).shape;
    Shape& shape = value.type.shape;
    const Expr choices = shape[value.axes[0]];
    shape.insert(shape.erase(shape.begin() + value.axes[0]), indices.begin(), indices.end());
    return RequireChoices(choices, shape);
  }

  absl::Status RequireChoices(const Expr& choices, const Shape& result) {
    if (choices.constant() > 0) return absl::OkStatus();
    return Require(Or(Less(0, choices), Equal(Product(result), 0)),
                   Bad("no index is in range of an empty axis; give it a size of 1 or more"));
  }

  absl::Status ReadGatherElements(Value& value) {
    TS_ASSIGN_OR_RETURN(value.axes, ReadAxes({node_.axis()}, "axis"));
    const Shape data = std::exchange(value.type.shape, TypeOf(1).shape);
    const Shape& indices = value.type.shape;
    absl::Status clash =
        Bad("its indices of ", ShapeText(indices), " do not suit its data of ", ShapeText(data),
            "; give them the same rank, and no more than the data's size on any axis but `axis`");
    if (data.size() != indices.size()) return clash;
    for (int axis = 0; axis < std::ssize(data); ++axis) {
      if (axis != value.axes[0] && indices[axis] != data[axis])
        TS_RETURN_IF_ERROR(Require(LessEqual(indices[axis], data[axis]), clash));
    }
    return RequireChoices(data[value.axes[0]], indices);
  }

  absl::Status ReadScatter(const Value& value) {
    const Shape& data = value.type.shape;
    Shape wanted = TypeOf(1).shape;
    const auto depth = wanted.empty() ? std::nullopt : wanted.back().constant();
    if (depth < 1 || depth > std::ssize(data)) {
      return Bad("its indices are ", ShapeText(wanted),
                 "; give them a static last axis of 1 to the data's rank, which is ", data.size());
    }
    wanted.pop_back();
    wanted.insert(wanted.end(), data.begin() + *depth, data.end());
    const Shape updates = TypeOf(2).shape;
    absl::Status clash = Bad("its updates are ", ShapeText(updates),
                             ", but its indices and data need ", ShapeText(wanted));
    if (updates.size() != wanted.size()) return clash;
    for (size_t axis = 0; axis < wanted.size(); ++axis) {
      if (updates[axis] != wanted[axis])
        TS_RETURN_IF_ERROR(Require(Equal(updates[axis], wanted[axis]), clash));
    }
    return absl::OkStatus();
  }

  // A start or an end, as a place from 0 to `extent`.
  static Expr ClampToAxis(int64_t place, const Expr& extent) {
    if (place >= kBeyondAnyTensor) return extent;
    if (place <= -kBeyondAnyTensor) return 0;
    return Simplify(place < 0 ? Max(extent + place, 0) : Min(extent, place));
  }

  // From `start` to `end`, naming `extent` as few times as it can, since slices of slices nest it.
  static Expr Span(int64_t start, int64_t end, const Expr& extent) {
    if (start >= kBeyondAnyTensor || end <= -kBeyondAnyTensor) return 0;
    if (start <= -kBeyondAnyTensor) start = 0;
    if (start >= 0) return Max((end < 0 ? extent + end : ClampToAxis(end, extent)) - start, 0);
    if (end >= kBeyondAnyTensor) return Min(extent, -start);
    if (end < 0) return Min(Max(extent + end, 0), std::max<int64_t>(end - start, 0));
    return Max(ClampToAxis(end, extent) - ClampToAxis(start, extent), 0);
  }

  // The same for a slice that runs backwards, as the place just after the element that it names.
  static Expr ClampPastPlace(int64_t place, const Expr& extent) {
    return place == -1 ? extent : ClampToAxis(std::min(place, kBeyondAnyTensor) + 1, extent);
  }

  absl::StatusOr<ValueId> ReadSlice() {
    const int count = node_.starts_size();
    if (count == 0 || node_.ends_size() != count ||
        (!node_.axes().empty() && node_.axes_size() != count) ||
        (!node_.steps().empty() && node_.steps_size() != count)) {
      return Bad(
          "needs as many `starts` as `ends`, and as many `axes` and `steps` if they are given");
    }
    std::vector<int64_t> given(node_.axes().begin(), node_.axes().end());
    for (int i = 0; node_.axes().empty() && i < count; ++i) given.push_back(i);
    TS_ASSIGN_OR_RETURN(const auto axes, ReadAxes(given, "axes"));
    ValueId result = operands_[0].id;
    for (int i = 0; i < count; ++i) {
      const int64_t step = node_.steps().empty() ? 1 : node_.steps(i);
      if (step == 0) return Bad("`steps` has 0; use a step of at least 1 either way");
      const int64_t stride = std::abs(std::max(step, -kBeyondAnyTensor));
      Value value{
          .op = Op::kSlice, .type = graph_[result].type, .inputs = {result}, .axes = {axes[i]}};
      const Expr extent = value.type.shape[axes[i]];
      // A step past the axis takes one element, as a step of its length does, but strides could
      // overflow.
      value.step = stride > kLongestPlainStep ? Min(stride, Max(extent, 1)) : stride;
      Expr span;
      if (step > 0) {
        // A start past the axis takes nothing, so only one that could overflow is clamped.
        const bool is_plain = node_.starts(i) >= 0 && node_.starts(i) <= kLongestPlainStep;
        value.start = is_plain ? node_.starts(i) : ClampToAxis(node_.starts(i), extent);
        span = Span(node_.starts(i), node_.ends(i), extent);
      } else {
        // As in ONNX, a start before the axis still takes its first element.
        Expr past_start = ClampPastPlace(node_.starts(i), extent);
        if (node_.starts(i) < -1) past_start = Max(past_start, Min(extent, 1));
        value.start = Simplify(past_start - 1);
        value.step = 0 - value.step;
        const Expr past_end = ClampPastPlace(node_.ends(i), extent);
        span = past_end.Is(0) ? past_start : Max(past_start - past_end, 0);
      }
      const Expr length = Simplify(CeilDiv(span, stride));
      value.type.shape[axes[i]] = length;
      if (length != extent || (step < 0 && !extent.Is(1))) result = Add(std::move(value));
    }
    return result;
  }

  Op op_;
};

}  // namespace

absl::StatusOr<ValueId> ReadMove(Op op, const NodeContext& node) {
  return MoveReader(op, node).ReadMovement();
}

}  // namespace tilesmith
