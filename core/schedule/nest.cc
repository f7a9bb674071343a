#include "core/schedule/nest.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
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

AxisList Nest::Ordered(AxisSet set) const {
  AxisList list;
  for (const AxisId base : order) {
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

AxisSet Nest::LoopsOf(AxisSet set) const {
  AxisSet loops = set & LoopAxes();
  for (AxisId axis = 0; axis < std::ssize(axes); ++axis)
    loops |= Has(set, axis) && axes[axis].shift ? Only(axes[axis].base) : 0;
  return loops;
}

void DropDeadOps(Nest& nest) {
  std::vector<bool> live(nest.ops.size());
  for (size_t id = live.size(); id-- > 0;) {
    if (!live[id] && nest.ops[id].action != Action::kStore) continue;
    live[id] = true;
    for (const OpId input : nest.ops[id].inputs) live[input] = true;
  }
  std::vector<OpId> moved(live.size());
  std::vector<NestOp> kept;
  for (size_t id = 0; id < live.size(); ++id) {
    if (!live[id]) continue;
    moved[id] = static_cast<OpId>(kept.size());
    for (OpId& input : kept.emplace_back(std::move(nest.ops[id])).inputs) input = moved[input];
  }
  nest.ops = std::move(kept);
  if (!nest.Does(Action::kProduct)) nest.product.reset();
}

void AssignStages(Partition& partition) {
  // For each tensor, the first stage after all that have written it, and that have read it.
  std::vector<int> written(partition.tensors.size());
  std::vector<int> read(partition.tensors.size());
  absl::flat_hash_map<TensorId, TensorId> input_of(partition.in_place.begin(),
                                                   partition.in_place.end());
  for (Nest& nest : partition.nests) {
    nest.stage = 0;
    const auto follow = [&](int stage) { nest.stage = std::max(nest.stage, stage); };
    const auto mark = [&](int& stage) { stage = std::max(stage, nest.stage + 1); };
    for (const NestOp& op : nest.ops) {
      const bool scatters = op.action == Action::kStore && !op.access.lookups.empty();
      if (op.reads_tensor() || scatters) follow(written[op.access.tensor]);
      for (const Lookup& lookup : op.access.lookups) follow(written[lookup.tensor]);
      const auto input = input_of.find(op.access.tensor);
      if (op.action == Action::kStore && input != input_of.end()) follow(read[input->second]);
    }
    for (const NestOp& op : nest.ops) {
      if (op.has_tensor()) mark((op.action == Action::kStore ? written : read)[op.access.tensor]);
      for (const Lookup& lookup : op.access.lookups) mark(read[lookup.tensor]);
    }
  }
}

Shape StridesOf(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = Simplify(strides[axis] * shape[axis]);
  return strides;
}

}  // namespace tilesmith
