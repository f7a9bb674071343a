#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/onnx/translation.h"

namespace tilesmith::importer {

using model::NodeOf;

// A tensor to write an ONNX op's formula with. An op on small constants, or on sizes, is computed
// at once and sends no node.
class Term {
 public:
  Term(Translation& translation, TensorId id) : translation_(&translation), id_(id) {}

  static Term Constant(Translation& translation, replay::HostTensor value);
  // From sizes, which may be formulas.
  static Term Integers(Translation& translation, const Shape& values, const Sizes& shape,
                       DType dtype = DType::kInt64);
  // The values from 0, short of `extent`.
  static Term Iota(Translation& translation, const Expr& extent, DType dtype = DType::kInt32);
  // An input that is omitted is nothing.
  static std::vector<Term> ApplyForResults(Translation& translation, v1::Node op,
                                           const std::vector<std::optional<Term>>& inputs,
                                           int results);
  static Term Apply(v1::Node op, const std::vector<Term>& inputs);
  static Term Apply(const std::string& op, const std::vector<Term>& inputs);
  static Term Concat(const std::vector<Term>& parts, int64_t axis);
  // Along a new axis.
  static Term Stack(const std::vector<Term>& parts, int64_t axis);

  Translation& translation() const { return *translation_; }
  TensorId id() const { return id_; }
  const Tensor& tensor() const { return (*translation_)[id_]; }
  DType dtype() const { return tensor().dtype; }
  const Shape& shape() const { return tensor().shape; }
  int64_t rank() const { return std::ssize(shape()); }
  Expr elements() const { return model::ElementsIn(shape()); }
  // Counts a negative axis from the end. Throws Invalid if there is no such axis.
  int64_t Axis(int64_t axis) const;
  // The elements as the replayer's words, if they are at hand.
  std::optional<std::vector<int64_t>> Words() const;
  // Those of a tensor of integers, as numbers or as formulas.
  std::optional<Shape> Formulas() const;

  // A scalar of this dtype.
  Term Like(double value) const;
  Term LikeSize(const Expr& size) const {
    return Integers(*translation_, {size}, {}).Cast(dtype());
  }
  Term Then(const std::string& op) const { return Apply(op, {*this}); }
  Term Cast(DType to) const;
  // As float32, if it is a 16-bit float.
  Term Widened() const;
  Term Reshape(const Shape& extents) const;
  Term Expand(const Shape& extents) const;
  Term Transpose(const Sizes& perm) const;
  Term Slice(int64_t axis, int64_t start, int64_t end, int64_t step = 1) const;
  Term Narrow(int64_t axis, const Expr& start, const Expr& length, int64_t step = 1) const;
  // Throws Invalid unless the lengths fill the axis.
  std::vector<Term> Split(int64_t axis, const Shape& lengths) const;
  Term Gather(const Term& indices, int64_t axis) const;
  Term GatherElements(const Term& indices, int64_t axis) const;
  // Over no axes, this term itself. Over an empty axis, a maximum is the dtype's lowest value.
  Term Reduce(const std::string& op, const Sizes& axes, bool keep_dims = true) const;

  friend Term operator+(const Term& a, const Term& b) { return Apply("Add", {a, b}); }
  friend Term operator-(const Term& a, const Term& b) { return Apply("Sub", {a, b}); }
  friend Term operator*(const Term& a, const Term& b) { return Apply("Mul", {a, b}); }
  friend Term operator/(const Term& a, const Term& b) { return Apply("Div", {a, b}); }
  friend Term operator+(const Term& a, double b) { return b == 0 ? a : a + a.Like(b); }
  friend Term operator*(const Term& a, double b) { return b == 1 ? a : a * a.Like(b); }

 private:
  Term Index(const std::string& op, const Term& indices, int64_t axis) const;

  Translation* translation_;
  TensorId id_;
};

inline Term Where(const Term& condition, const Term& yes, const Term& no) {
  return Term::Apply("Where", {condition, yes, no});
}

}  // namespace tilesmith::importer
