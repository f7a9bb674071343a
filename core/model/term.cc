#include "core/model/term.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

namespace tilesmith::model {

Axes AxesBetween(int64_t begin, int64_t end) {
  Axes axes;
  for (int64_t axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Term Term::Apply(v1::Node node, const std::vector<Term>& inputs) {
  std::vector<ValueId> ids;
  ids.reserve(inputs.size());
  for (const Term& input : inputs) ids.push_back(input.id());
  Model& model = inputs[0].model();
  return {model, model.Apply(std::move(node), std::move(ids))[0]};
}

Term Term::Apply(absl::string_view op, const std::vector<Term>& inputs) {
  return Apply(NodeOf(op), inputs);
}

Term Term::Constant(Model& model, DType dtype, double value) {
  v1::Node node = NodeOf("Constant");
  node.set_to(std::string(NameOf(dtype)));
  node.set_value(value);
  node.set_output(absl::StrCat(value));  // For errors.
  return {model, model.Apply(std::move(node), {})[0]};
}

Term Term::Iota(Model& model, const Expr& extent, DType dtype) {
  v1::Node node = NodeOf("Iota");
  WriteShape({extent}, node);
  node.set_to(std::string(NameOf(dtype)));
  return {model, model.Apply(std::move(node), {})[0]};
}

Term Term::Lowest() const {
  return Like(IsFloat(dtype()) ? -HUGE_VAL : static_cast<double>(LowestOf(dtype())));
}

Term Term::Cast(DType to) const {
  if (to == dtype()) return *this;
  v1::Node node = NodeOf("Cast");
  node.set_to(std::string(NameOf(to)));
  return Apply(std::move(node), {*this});
}

Term Term::Widened() const {
  return IsFloat(dtype()) && BytesOf(dtype()) == 2 ? Cast(DType::kFloat32) : *this;
}

Term Term::Reduce(absl::string_view op, const Axes& axes) const {
  if (axes.empty()) return *this;
  v1::Node node = NodeOf(op);
  node.mutable_axes()->Add(axes.begin(), axes.end());
  node.set_keep_dims(true);
  return Apply(std::move(node), {*this});
}

Term Term::WithShape(absl::string_view op, const Shape& extents) const {
  if (extents == shape()) return *this;
  v1::Node node = NodeOf(op);
  WriteShape(extents, node);
  return Apply(std::move(node), {*this});
}

Term Term::Reshape(const Shape& extents) const { return WithShape("Reshape", extents); }

Term Term::Expand(const Shape& extents) const { return WithShape("Expand", extents); }

Term Term::Transpose(const Axes& perm) const {
  if (std::ranges::is_sorted(perm)) return *this;
  v1::Node node = NodeOf("Transpose");
  node.mutable_perm()->Add(perm.begin(), perm.end());
  return Apply(std::move(node), {*this});
}

Term Term::Slice(int64_t axis, int64_t start, int64_t end, int64_t step) const {
  v1::Node node = NodeOf("Slice");
  node.add_axes(axis);
  node.add_starts(start);
  node.add_ends(end);
  if (step != 1) node.add_steps(step);
  return Apply(std::move(node), {*this});
}

Term Term::InMemory() const {
  return layout().base == kNoValue ? Term(*model_, model_->Copy(id_)) : *this;
}

}  // namespace tilesmith::model
