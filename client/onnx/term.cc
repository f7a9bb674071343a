#include "client/onnx/term.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "client/onnx/fold.h"
#include "core/expr/simplify.h"
#include "core/expr/text.h"

namespace tilesmith::importer {

Term Term::Constant(Translation& translation, replay::HostTensor value) {
  return {translation,
          translation.Add({.dtype = value.dtype,
                           .shape = ToShape(value.shape),
                           .bytes = std::make_shared<std::string>(std::move(value.bytes)),
                           .is_constant = true})};
}

Term Term::Integers(Translation& translation, const Shape& values, const Sizes& shape,
                    DType dtype) {
  const Shape simple = SimplifyAll(values, Symbols::kNonNegative);
  const std::vector<std::string> dims = SymbolsOf(simple);
  if (dims.empty()) return Constant(translation, {dtype, shape, PackWords(dtype, Fixed(simple))});
  return {translation, translation.Add({.dtype = dtype,
                                        .shape = ToShape(shape),
                                        .formulas = simple,
                                        .from_dims = {dims.begin(), dims.end()}})};
}

Term Term::Iota(Translation& translation, const Expr& extent, DType dtype) {
  v1::Node node = NodeOf("Iota");
  model::WriteShape({extent}, node);
  node.set_axis(0);
  node.set_to(std::string(NameOf(dtype)));
  return ApplyForResults(translation, node, {}, 1)[0];
}

std::vector<Term> Term::ApplyForResults(Translation& translation, v1::Node op,
                                        const std::vector<std::optional<Term>>& inputs,
                                        int results) {
  std::vector<TensorId> ids;
  std::vector<Term> given;
  for (const std::optional<Term>& input : inputs) {
    ids.push_back(input ? input->id() : -1);
    if (input) given.push_back(*input);
  }
  if (results == 1 && given.size() == inputs.size()) {
    if (const std::optional<Term> folded = FoldOnHost(translation, op, given)) return {*folded};
  }
  std::vector<Term> terms;
  for (const TensorId id : translation.Send(std::move(op), ids, results))
    terms.emplace_back(translation, id);
  return terms;
}

Term Term::Apply(v1::Node op, const std::vector<Term>& inputs) {
  if (inputs.empty()) throw Invalid("it has no inputs");
  return ApplyForResults(inputs[0].translation(), std::move(op), {inputs.begin(), inputs.end()},
                         1)[0];
}

Term Term::Apply(const std::string& op, const std::vector<Term>& inputs) {
  return Apply(NodeOf(op), inputs);
}

Term Term::Concat(const std::vector<Term>& parts, int64_t axis) {
  if (parts.size() == 1 && parts[0].Axis(axis) >= 0) return parts[0];
  v1::Node node = NodeOf("Concat");
  node.set_axis(axis);
  return Apply(node, parts);
}

Term Term::Stack(const std::vector<Term>& parts, int64_t axis) {
  std::vector<Term> raised;
  for (const Term& part : parts) {
    if (axis < -part.rank() - 1 || axis > part.rank())
      throw Invalid("its result has no axis ", axis);
    Shape shape = part.shape();
    shape.insert(axis < 0 ? shape.end() + (axis + 1) : shape.begin() + axis, 1);
    raised.push_back(part.Reshape(shape));
  }
  return Concat(raised, axis);
}

int64_t Term::Axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) throw Invalid(ShapeText(shape()), " has no axis ", axis);
  return axis < 0 ? axis + rank() : axis;
}

std::optional<std::vector<int64_t>> Term::Words() const {
  if (!tensor().bytes) return std::nullopt;
  std::vector<replay::Word> words(tensor().bytes->size() / BytesOf(dtype()));
  for (int64_t i = 0; i < std::ssize(words); ++i) words[i] = WordAt(dtype(), *tensor().bytes, i);
  return words;
}

std::optional<Shape> Term::Formulas() const {
  if (IsFloat(dtype()) || !tensor().bytes) return tensor().formulas;
  return ToShape(Words().value());
}

Term Term::Like(double value) const {
  const replay::Word word = replay::Convert(replay::AsWord(value), DType::kFloat64, dtype());
  if (!IsFloat(dtype()) && static_cast<double>(word) != value) {
    throw Unsupported(NameOf(dtype()), " cannot hold the constant ", value);
  }
  return Constant(*translation_, {dtype(), {}, PackWords(dtype(), {word})});
}

Term Term::Cast(DType to) const {
  if (to == dtype()) return *this;
  v1::Node node = NodeOf("Cast");
  node.set_to(std::string(NameOf(to)));
  return Apply(node, {*this});
}

Term Term::Widened() const {
  return IsFloat(dtype()) && BytesOf(dtype()) == 2 ? Cast(DType::kFloat32) : *this;
}

Term Term::Reshape(const Shape& extents) const {
  if (extents == shape()) return *this;
  const Sizes before = translation_->SizesOf(shape());
  const Sizes after = translation_->SizesOf(extents);
  if (ElementsOf(before) != ElementsOf(after))
    throw Invalid(SizesText(before), " cannot be reshaped to ", SizesText(after));
  v1::Node node = NodeOf("Reshape");
  model::WriteShape(extents, node);
  const Term reshaped = Apply(node, {*this});
  // A data set's input may give axes or sizes through a view.
  if (!reshaped.tensor().formulas) (*translation_)[reshaped.id()].bytes = tensor().bytes;
  return reshaped;
}

Term Term::Expand(const Shape& extents) const {
  ElementsOf(translation_->SizesOf(extents));
  if (extents == shape()) return *this;
  v1::Node node = NodeOf("Expand");
  model::WriteShape(extents, node);
  return Apply(node, {*this});
}

Term Term::Transpose(const Sizes& perm) const {
  v1::Node node = NodeOf("Transpose");
  node.mutable_perm()->Add(perm.begin(), perm.end());
  return Apply(node, {*this});
}

Term Term::Slice(int64_t axis, int64_t start, int64_t end, int64_t step) const {
  v1::Node node = NodeOf("Slice");
  node.add_axes(axis);
  node.add_starts(start);
  node.add_ends(end);
  if (step != 1) node.add_steps(step);
  return Apply(node, {*this});
}

Term Term::Narrow(int64_t axis, const Expr& start, const Expr& length, int64_t step) const {
  if (const auto end = (start + length * step).constant())
    return Slice(axis, Fixed(start), *end, step);
  v1::Node node = NodeOf("Narrow");
  node.set_axis(axis);
  node.add_exprs(ToString(Simplify(start)));
  node.add_exprs(ToString(Simplify(length)));
  if (step != 1) node.add_steps(step);
  return Apply(node, {*this});
}

std::vector<Term> Term::Split(int64_t axis, const Shape& lengths) const {
  const Sizes sizes = translation_->SizesOf(lengths);
  const int64_t whole = translation_->SizeOf(shape()[Axis(axis)]);
  if (!Sum(ToShape(sizes)).Is(whole) || std::ranges::any_of(sizes, [](int64_t n) { return n < 0; }))
    throw Invalid("it cuts ", whole, " into ", SizesText(sizes));
  std::vector<Term> parts;
  Expr start = 0;
  for (const Expr& length : lengths) {
    parts.push_back(Narrow(axis, start, length));
    start = Simplify(start + length);
  }
  return parts;
}

Term Term::Gather(const Term& indices, int64_t axis) const {
  // One fixed index is a view.
  if (indices.tensor().is_constant && indices.rank() == 0 && IsInteger(indices.dtype()) &&
      indices.Words()) {
    const int64_t index = indices.Words().value()[0];
    const int64_t extent = translation_->SizeOf(shape()[Axis(axis)]);
    Shape rest = shape();
    rest.erase(rest.begin() + Axis(axis));
    if (index >= -extent && index < extent)
      return Narrow(axis, index < 0 ? shape()[Axis(axis)] + index : index, 1).Reshape(rest);
  }
  return Index("Gather", indices, axis);
}

Term Term::GatherElements(const Term& indices, int64_t axis) const {
  return Index("GatherElements", indices, axis);
}

Term Term::Index(const std::string& op, const Term& indices, int64_t axis) const {
  const int64_t extent = translation_->SizeOf(shape()[Axis(axis)]);
  if (!IsInteger(indices.dtype())) throw Invalid("its indices are ", NameOf(indices.dtype()));
  for (const int64_t index : indices.Words().value_or(Sizes{})) {
    if (index < -extent || index >= extent) {
      throw Invalid("the index ", index, " is outside an axis of size ", extent);
    }
  }
  v1::Node node = NodeOf(op);
  node.set_axis(axis);
  return Apply(node, {*this, indices});
}

Term Term::Reduce(const std::string& op, const Sizes& axes, bool keep_dims) const {
  if (axes.empty()) return *this;
  const bool is_empty =
      std::ranges::any_of(axes, [&](int64_t axis) { return shape()[Axis(axis)].Is(0); });
  if (is_empty && op == "ArgMax") throw Unsupported("an empty axis has no greatest element");
  if (is_empty && (op == "ReduceMax" || op == "ReduceMin")) {
    // The service refuses these. A sum gives the shape, and no kernel is made of a node left
    // unread.
    const bool highest = op == "ReduceMin";
    const replay::Word identity = IsFloat(dtype()) ? replay::AsWord(highest ? HUGE_VAL : -HUGE_VAL)
                                  : dtype() == DType::kBool ? replay::Word{highest}
                                                            : replay::Extreme(dtype(), highest);
    return Constant(*translation_, {dtype(), {}, PackWords(dtype(), {identity})})
        .Expand(Cast(DType::kFloat32).Reduce("ReduceSum", axes, keep_dims).shape());
  }
  const bool tests = dtype() == DType::kBool && (op == "ReduceMax" || op == "ReduceMin");
  v1::Node node = NodeOf(!tests ? op : op == "ReduceMax" ? "ReduceAny" : "ReduceAll");
  node.mutable_axes()->Add(axes.begin(), axes.end());
  node.set_keep_dims(keep_dims);
  return Apply(node, {*this});
}

}  // namespace tilesmith::importer
