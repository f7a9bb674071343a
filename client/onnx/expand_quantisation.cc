// ONNX's quantisation, and its product of quantised integers.
#include <optional>

#include "client/onnx/model_file.h"
#include "client/onnx/site.h"

namespace tilesmith::importer {
namespace {

// A scale or a zero point: one value, one for each index of the node's axis, or one for each block
// of that axis.
Term QuantisationParameter(Site& site, size_t input) {
  const Term x = site.In(0);
  const Term values = site.In(input).Cast(DType::kFloat32);
  const int64_t given_axis = site.Int("axis", 1);
  const int64_t block = site.Int("block_size", 0);
  if (block <= 0 && values.elements().Is(1)) return values.Reshape({});
  const int64_t axis = x.Axis(given_axis);
  if (values.rank() != (block > 0 ? x.rank() : 1))
    throw Invalid("its input ", input, " has rank ", values.rank());
  if (block <= 0) return values.Reshape(AlongAxis(values.elements(), x.rank() - axis));
  Shape shape = values.shape();
  Shape merged = shape;
  merged[axis] = Fixed(shape[axis] * block);
  shape.insert(shape.begin() + axis + 1, 1);
  const Term blocks = values.Reshape(shape);
  shape[axis + 1] = block;
  return blocks.Expand(shape).Reshape(merged).Narrow(axis, 0, x.shape()[axis]);
}

DType QuantisationResult(Site& site, DType otherwise) {
  const int64_t type = site.Int("output_dtype", 0);
  if (type == 0) return otherwise;
  if (const std::optional<DType> dtype = FromOnnx(type)) return *dtype;
  throw Unsupported("it gives ", ElementTypeName(type));
}

// The last cast saturates.
Term Quantize(Site& site) {
  site.Ignore("saturate");  // It is for 8-bit floats.
  // From opset 23 on, the quotient is rounded to a dtype of its own.
  const DType precision =
      FromOnnx(site.Int("precision", 0))
          .value_or(site.opset() >= 23 && IsFloat(site.In(1).dtype()) ? site.In(1).dtype()
                                                                      : DType::kFloat32);
  const Term quotient = site.In(0).Cast(DType::kFloat32) / QuantisationParameter(site, 1);
  Term steps = quotient.Cast(precision).Cast(DType::kFloat32).Then("Round");
  if (site.Has(2)) steps = steps + QuantisationParameter(site, 2);
  return steps.Cast(QuantisationResult(site, site.Has(2) ? site.In(2).dtype() : DType::kUint8));
}

Term Dequantize(Site& site) {
  Term steps = site.In(0).Cast(DType::kFloat32);
  if (site.Has(2)) steps = steps - QuantisationParameter(site, 2);
  return (steps * QuantisationParameter(site, 1))
      .Cast(QuantisationResult(site, site.In(1).dtype()));
}

// To uint8, over a range that holds 0 and all of the input.
Term QuantizeToOwnRange(Site& site) {
  const Term x = site.In(0);
  const Sizes axes = AxesBetween(0, x.rank());
  const Term high = Term::Apply("Max", {x.Reduce("ReduceMax", axes, false), x.Like(0)});
  const Term low = Term::Apply("Min", {x.Reduce("ReduceMin", axes, false), x.Like(0)});
  const Term range = Where(Term::Apply("Equal", {high, low}), x.Like(1), high - low);
  const Term scale = range / x.Like(255);
  const Term zero = (low.Then("Neg") / scale).Then("Round");
  site.Give(1, scale);
  site.Give(2, zero.Cast(DType::kUint8));
  return ((x / scale).Then("Round") + zero).Cast(DType::kUint8);
}

// The cube multiplies int8, so a uint8 operand and its zero point both move down by 128.
struct CubeOperand {
  Term values;
  std::optional<Term> zero;  // In int32.
};

CubeOperand ReadCubeOperand(Site& site, size_t input) {
  const Term x = site.In(input);
  if (x.dtype() != DType::kInt8 && x.dtype() != DType::kUint8)
    throw Invalid("its input ", input, " is ", NameOf(x.dtype()));
  std::optional<Term> zero = site.Optional(input + 2);
  if (zero) zero = zero->Cast(DType::kInt32);
  if (x.dtype() == DType::kInt8) return {x, zero};
  const Term wide = x.Cast(DType::kInt32);
  return {(wide + -128).Cast(DType::kInt8), zero.value_or(wide.Like(0)) + -128};
}

// (a - za)(b - zb) is ab - za (b - zb) - a zb, and the last two need only sums along the depth.
Term MatMulInteger(Site& site) {
  const CubeOperand a = ReadCubeOperand(site, 0);
  const CubeOperand b = ReadCubeOperand(site, 1);
  Term sums = Term::Apply("MatMul", {a.values, b.values});
  if ((a.zero || b.zero) && (a.values.rank() < 2 || b.values.rank() < 2))
    throw Unsupported("it multiplies a vector that has a zero point");
  if (a.zero) {
    const Term wide = b.values.Cast(DType::kInt32);
    const Term by_row = a.zero->rank() == 1 ? a.zero->Reshape({a.zero->elements(), 1}) : *a.zero;
    sums = sums - by_row * (b.zero ? wide - *b.zero : wide).Reduce("ReduceSum", {-2});
  }
  return b.zero ? sums - a.values.Cast(DType::kInt32).Reduce("ReduceSum", {-1}) * *b.zero : sums;
}

}  // namespace

void AddQuantisationExpansions(Expansions& table) {
  table["QuantizeLinear"] = Quantize;
  table["DequantizeLinear"] = Dequantize;
  table["DynamicQuantizeLinear"] = QuantizeToOwnRange;
  table["MatMulInteger"] = MatMulInteger;
}

}  // namespace tilesmith::importer
