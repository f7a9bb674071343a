#include <algorithm>
#include <cstdint>
#include <limits>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "core/base/dtype.h"
#include "tests/core/replay/graph_builder.h"

namespace tilesmith::test {

void GraphBuilder::Transpose(const Made& x) {
  std::vector<int64_t> perm(x.axes.size());
  std::iota(perm.rbegin(), perm.rend(), 0);
  v1::Node node;
  if (Chance(85)) {
    Shuffle(perm);
    node.mutable_perm()->Add(perm.begin(), perm.end());
  }
  Axes axes;
  axes.reserve(perm.size());
  for (const int64_t axis : perm) axes.push_back(x.axes[axis]);
  Emit(node, "Transpose", {x}, x.dtype, axes);
}

void GraphBuilder::Reshape(const Made& x) {
  if (!CanSpell(x.axes)) return;
  Axes axes;
  for (const Axis& axis : x.axes) {
    if (axis.name.empty() && !axes.empty() && axes.back().name.empty() && Chance(50)) {
      axes.back().size *= axis.size;
    } else if (!axis.name.empty() && !axes.empty() && Chance(40)) {
      Axis& last = axes.back();
      const std::string factor = last.name.empty() ? std::to_string(last.size) : last.name;
      last = {last.size * axis.size, "(" + factor + ") * (" + axis.name + ")"};
    } else if (axis != Axis() || Chance(50)) {
      axes.push_back(axis);
    }
    const int64_t factor = Pick({1, 2, 2, 3, 4, 8});
    if (!axes.empty() && axes.back().name.empty() && axes.back().size % factor == 0 &&
        axes.size() < 5 && Chance(50)) {
      axes.push_back({std::exchange(axes.back().size, factor) / factor});
    }
  }
  if (Chance(15)) Shuffle(axes);
  v1::Node node;
  Spell(axes, node);
  Emit(node, "Reshape", {x}, x.dtype, axes);
}

void GraphBuilder::Expand(const Made& x) {
  Axes axes = x.axes;
  if (axes.size() < 5 && Chance(50)) axes.insert(axes.begin(), Axis());
  Axes asked = axes;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i] == Axis() && Chance(75)) {
      asked[i] = axes[i] = AnyAxis(std::max<int64_t>(2, most_elements_ / CountOf(axes)));
    } else if (!CanSpell({axes[i]}) || Chance(15)) {
      asked[i] = Axis();
    }
  }
  v1::Node node;
  Spell(asked, node);
  Emit(node, "Expand", {x}, x.dtype, axes);
}

void GraphBuilder::Slice(const Made& x) {
  if (x.axes.empty()) return;
  const int64_t surely = Below(std::ssize(x.axes));
  v1::Node node;
  Axes axes = x.axes;
  const bool stepped = Chance(35);
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    if (i != surely && !Chance(20)) continue;
    const int64_t size = axes[i].size;
    const int64_t start = Chance(30) ? 0 : Below(size + 1) * 2 / 3;
    const int64_t end =
        Chance(30) ? size : std::min(size, start + Below(size - start + 1) + (Chance(95) ? 1 : 0));
    const int64_t step = stepped ? Pick({1, 2, 2, 3, 16}) : 1;
    node.add_axes(MaybeNegative(i, axes));
    axes[i] = Derived(axes[i], (end - start + step - 1) / step);
    if (stepped && end > start && Chance(50)) {
      node.add_starts(Chance(25) ? end - 1 - size : end - 1);
      node.add_ends(start > 0 ? start - 1 : Pick({-size - 1, std::numeric_limits<int64_t>::min()}));
      node.add_steps(-step);
      continue;
    }
    node.add_starts(start < size && Chance(25) ? start - size : start);
    node.add_ends(end < size ? (Chance(25) ? end - size : end)
                             : Pick({size, size + 5, std::numeric_limits<int64_t>::max()}));
    if (stepped) node.add_steps(step);
  }
  Emit(node, "Slice", {x}, x.dtype, axes);
}

void GraphBuilder::Concat(const Made& x) {
  if (x.axes.empty() || CountOf(x.axes) > most_elements_) return;
  const int64_t axis = Below(std::ssize(x.axes));
  std::vector<Made> parts = {x};
  for (int more = Pick({0, 1, 1, 1, 1, 2, 2, 5}); more > 0; --more) {
    Made part = made_[Below(std::ssize(made_))];
    Axes others = x.axes;
    if (part.axes.size() == others.size()) others[axis] = part.axes[axis];
    if (part.dtype != x.dtype || part.axes != others || Chance(30)) {
      others[axis] = AnyAxis(x.axes[axis].size + 8);
      part = CanSpell(others) ? Input(x.dtype, others) : x;
    }
    parts.push_back(part);
  }
  Shuffle(parts);
  Axes axes = x.axes;
  axes[axis] = {0};
  for (const Made& part : parts) {
    const Axis& own = part.axes[axis];
    axes[axis] = Derived(own.name.empty() ? axes[axis] : own, axes[axis].size + own.size);
  }
  v1::Node node;
  node.set_axis(MaybeNegative(axis, axes));
  Emit(node, "Concat", parts, x.dtype, axes);
}

void GraphBuilder::Gather(const Made& x) {
  if (x.axes.empty() || x.axes.size() > 5) return;
  const int64_t axis = Chance(50) ? 0 : Below(std::ssize(x.axes));
  if (x.axes[axis].size == 0) return;
  const int64_t room = most_elements_ * x.axes[axis].size / CountOf(x.axes);
  const DType dtype = Pick({DType::kInt32, DType::kInt64});
  Made indices = Input(dtype, AnyAxes(Pick({0, 1, 1, 1, 2}), std::min<int64_t>(room, 1500)));
  if (Chance(20)) {
    if (Chance(50)) {
      Cast(indices, Pick({DType::kInt32, DType::kInt64}));
    } else if (Chance(50)) {
      Transpose(indices);
    } else {
      Slice(indices);
    }
    indices = made_.back();
  }
  v1::Node node;
  if (axis != 0 || Chance(50)) node.set_axis(MaybeNegative(axis, x.axes));
  Axes axes = x.axes;
  axes.insert(axes.erase(axes.begin() + axis), indices.axes.begin(), indices.axes.end());
  Emit(node, "Gather", {x, indices}, x.dtype, axes);
}

Made GraphBuilder::Indices(const Axes& axes) {
  const Made indices = Input(Pick({DType::kInt32, DType::kInt64}), axes);
  return Chance(20) ? Cast(indices, Pick({DType::kInt32, DType::kInt64})) : indices;
}

void GraphBuilder::GatherElements(const Made& x) {
  if (x.axes.empty() || !CanSpell(x.axes)) return;
  const int64_t axis = Chance(50) ? std::ssize(x.axes) - 1 : Below(std::ssize(x.axes));
  if (x.axes[axis].size == 0) return;
  Axes axes = x.axes;
  for (Axis& other : axes) {
    if (other.name.empty() && other.size > 1 && Chance(10)) other.size = 1 + Below(other.size);
  }
  axes[axis] = AnyAxis(most_elements_ * x.axes[axis].size / CountOf(x.axes));
  v1::Node node;
  if (axis != 0 || Chance(50)) node.set_axis(MaybeNegative(axis, axes));
  Emit(node, "GatherElements", {x, Indices(axes)}, x.dtype, axes);
}

void GraphBuilder::Scatter(const Made& x) {
  if (x.axes.empty() || x.axes.size() > 4 || !CanSpell(x.axes)) return;
  const int64_t depth = Chance(60) ? 1 : 1 + Below(std::ssize(x.axes));
  const Axes row(x.axes.begin() + depth, x.axes.end());
  // Few updates, so that most indices do not repeat.
  Axes axes =
      AnyAxes(Pick({0, 1, 1, 1, 2}), std::min<int64_t>(CountOf(x.axes) / CountOf(row), 300));
  Axes updated = axes;
  axes.push_back({depth});
  updated.insert(updated.end(), row.begin(), row.end());
  const Made indices = Indices(axes);
  Made updates = Input(Chance(70) ? x.dtype : AnyDType(), updated);
  if (updates.dtype != x.dtype) updates = Cast(updates, x.dtype);
  Emit({}, "ScatterND", {x, indices, updates}, x.dtype, x.axes);
}

}  // namespace tilesmith::test
