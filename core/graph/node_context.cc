#include "core/graph/node_context.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/expr/text.h"

namespace tilesmith {

ValueId NodeContext::Add(Value value) {
  value.origin = index_;
  return graph_.Add(std::move(value));
}

absl::Status NodeContext::Require(const Expr& holds, const absl::Status& error) {
  if (holds.Is(0)) return error;
  if (!holds.constant()) graph_.checks.push_back({holds, error});
  return absl::OkStatus();
}

absl::StatusOr<Expr> NodeContext::Match(const Expr& a, const Expr& b, const Shape& left,
                                        const Shape& right) {
  if (a == b) return a;
  TS_RETURN_IF_ERROR(
      Require(Equal(a, b), Bad("the shapes ", ShapeText(left), " and ", ShapeText(right),
                               " clash: ", ToString(a), " must equal ", ToString(b),
                               ", since only a static 1 broadcasts; fix the shapes or the dims")));
  return b.constant() && !b.Is(1) ? b : a;
}

absl::StatusOr<Shape> NodeContext::Broadcast(const Shape& left, const Shape& right) {
  Shape shape = left.size() >= right.size() ? left : right;
  for (size_t back = 1; back <= std::min(left.size(), right.size()); ++back) {
    const Expr& a = left[left.size() - back];
    const Expr& b = right[right.size() - back];
    TS_ASSIGN_OR_RETURN(shape[shape.size() - back], a.Is(1)   ? b
                                                    : b.Is(1) ? a
                                                              : Match(a, b, left, right));
  }
  return shape;
}

absl::StatusOr<absl::InlinedVector<int, 4>> NodeContext::ReadAxes(
    absl::Span<const int64_t> given, absl::string_view attribute) const {
  const auto rank = std::ssize(TypeOf(0).shape);
  absl::InlinedVector<int, 4> axes;
  for (const int64_t axis : given) {
    if (axis < -rank || axis >= rank) {
      return Bad("`", attribute, "` has ", axis, ", but the input has rank ", rank,
                 "; use an axis that it has");
    }
    const auto place = static_cast<int>(axis < 0 ? axis + rank : axis);
    if (std::ranges::count(axes, place) > 0)
      return Bad("`", attribute, "` has axis ", place, " twice; list it once");
    axes.push_back(place);
  }
  return axes;
}

}  // namespace tilesmith
