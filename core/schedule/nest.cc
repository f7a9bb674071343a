#include "core/schedule/nest.h"

#include <algorithm>

#include "core/expr/simplify.h"

namespace tilesmith {

void Affine::Add(const Affine& other, const Expr& scale) {
  if (!other.offset.Is(0)) offset = Simplify(offset + other.offset * scale);
  for (const auto& [axis, coefficient] : other.terms) {
    const auto* place = std::ranges::lower_bound(terms, axis, {}, &std::pair<AxisId, Expr>::first);
    terms.emplace(place, axis, coefficient.Is(1) ? scale : Simplify(coefficient * scale));
  }
}

AxisSet Affine::axes() const {
  AxisSet set = 0;
  for (const auto& term : terms) set |= Only(term.first);
  return set;
}

Expr Affine::CoefficientOf(AxisId axis) const {
  const auto* term = std::ranges::find(terms, axis, &std::pair<AxisId, Expr>::first);
  return term == terms.end() ? 0 : term->second;
}

AxisSet Access::lookup_axes() const {
  AxisSet set = 0;
  for (const Lookup& lookup : lookups) set |= lookup.address.axes();
  return set;
}

AxisList Nest::Ordered(AxisSet set, bool before_transpose) const {
  AxisList list;
  for (const AxisId base : OrderFor(before_transpose)) {
    for (AxisId axis = 0; axis < std::ssize(axes); ++axis) {
      if (Has(set, axis) && axes[axis].base == base) list.push_back(axis);
    }
  }
  return list;
}

AxisSet SetOf(const AxisList& axes) {
  AxisSet set = 0;
  for (const AxisId axis : axes) set |= Only(axis);
  return set;
}

AxisSet Nest::ReducedAxes() const {
  AxisSet set = 0;
  for (const AxisId axis : order) set |= axes[axis].reduced ? Only(axis) : 0;
  return set;
}

bool Nest::Does(Action action) const {
  return std::ranges::count(ops, action, &NestOp::action) > 0;
}

Shape StridesOf(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = Simplify(strides[axis] * shape[axis]);
  return strides;
}

}  // namespace tilesmith
