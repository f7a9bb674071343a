#pragma once

#include <cstdint>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/model/model.h"

namespace tilesmith::model {

using Axes = std::vector<int64_t>;

// The axes from `begin` up to `end`.
Axes AxesBetween(int64_t begin, int64_t end);

// A value to write formulas with. Each op adds steps to its model, unless it would change nothing.
class Term {
 public:
  Term(Model& model, ValueId id) : model_(&model), id_(id) {}

  // `inputs` is not empty.
  static Term Apply(v1::Node node, const std::vector<Term>& inputs);
  static Term Apply(absl::string_view op, const std::vector<Term>& inputs);
  static Term Constant(Model& model, DType dtype, double value);
  // The values from 0, short of `extent`.
  static Term Iota(Model& model, const Expr& extent, DType dtype);

  Model& model() const { return *model_; }
  ValueId id() const { return id_; }
  DType dtype() const { return (*model_)[id_].type.dtype; }
  const Shape& shape() const { return (*model_)[id_].type.shape; }
  const Layout& layout() const { return (*model_)[id_].layout; }
  int64_t rank() const { return std::ssize(shape()); }

  // Scalars of this dtype.
  Term Like(double value) const { return Constant(*model_, dtype(), value); }
  Term Lowest() const;

  Term Then(absl::string_view op) const { return Apply(op, {*this}); }
  Term Cast(DType to) const;
  // As float32, if it is a 16-bit float.
  Term Widened() const;
  // Keeps the axes. Over no axes, this term itself.
  Term Reduce(absl::string_view op, const Axes& axes) const;
  Term Reshape(const Shape& extents) const;
  Term Expand(const Shape& extents) const;
  Term Transpose(const Axes& perm) const;
  Term Slice(int64_t axis, int64_t start, int64_t end, int64_t step = 1) const;
  // With a layout, which a generated value lacks.
  Term InMemory() const;

  friend Term operator+(const Term& a, const Term& b) { return Apply("Add", {a, b}); }
  friend Term operator-(const Term& a, const Term& b) { return Apply("Sub", {a, b}); }
  friend Term operator*(const Term& a, const Term& b) { return Apply("Mul", {a, b}); }
  friend Term operator/(const Term& a, const Term& b) { return Apply("Div", {a, b}); }
  friend Term operator+(const Term& a, double b) { return b == 0 ? a : a + a.Like(b); }
  friend Term operator*(const Term& a, double b) { return b == 1 ? a : a * a.Like(b); }

 private:
  Term WithShape(absl::string_view op, const Shape& extents) const;

  Model* model_;
  ValueId id_;
};

inline Term Where(const Term& condition, const Term& yes, const Term& no) {
  return Term::Apply("Where", {condition, yes, no});
}

}  // namespace tilesmith::model
