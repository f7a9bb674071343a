// ONNX's matrix products, as steps for the service's matmul.
#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "client/onnx/site.h"

namespace tilesmith::importer {
namespace {

// An operand of a product: a stack of matrices.
struct Matrices {
  Term term;
  bool transposed = false;

  Sizes batch() const {
    const Sizes shape = term.shape();
    return {shape.begin(), shape.end() - 2};
  }
  int64_t rows() const { return term.shape()[term.rank() - (transposed ? 1 : 2)]; }
  int64_t columns() const { return term.shape()[term.rank() - (transposed ? 2 : 1)]; }
};

// The cube reads either layout, so a Transpose of the last two axes needs no kernel.
Matrices AbsorbTranspose(const Matrices& operand) {
  Network& network = operand.term.network();
  const int producer = network.tensors[operand.term.id()].producer;
  if (producer < 0) return operand;
  const Step& step = network.steps[producer];
  Sizes swap = AxesBetween(0, operand.term.rank());
  std::swap(swap.back(), swap[swap.size() - 2]);
  if (!step.op || step.op->op() != "Transpose" || !std::ranges::equal(step.op->perm(), swap)) {
    return operand;
  }
  return {Term(network, step.inputs[0]), !operand.transposed};
}

Sizes BroadcastBatches(Sizes a, Sizes b) {
  if (a.size() < b.size()) std::swap(a, b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i] && a[i] != 1 && b[i] != 1) {
      throw Invalid("the batch sizes ", a[i], " and ", b[i], " clash");
    }
    if (a[i] == 1) a[i] = b[i];
  }
  return a;
}

Term Multiply(Matrices a, Matrices b, const std::optional<Term>& bias, DType dtype) {
  if (a.columns() != b.rows() || a.term.dtype() != b.term.dtype()) {
    throw Invalid("it multiplies ", NameOf(a.term.dtype()), " ", SizesText(a.term.shape()), " by ",
                  NameOf(b.term.dtype()), " ", SizesText(b.term.shape()));
  }
  Sizes shape = BroadcastBatches(a.batch(), b.batch());
  Product product{.batch = shape};
  shape.insert(shape.end(), {a.rows(), b.columns()});
  if (ElementsOf(b.batch()) == 1 && !a.batch().empty()) {
    a.term = a.term.Reshape({ElementsOf(a.batch()) * a.rows(), a.columns()});
    product.batch.clear();
  }
  a = AbsorbTranspose(a);
  b = AbsorbTranspose(b);
  product.a_batch = a.batch();
  if (!product.batch.empty()) product.b_batch = b.batch();

  const auto matrix = [](const std::string& name, const Term& term) {
    const Sizes sizes = term.shape();
    return ToMessage(name, term.dtype(), {sizes.end() - 2, sizes.end()});
  };
  *product.kernel.mutable_a() = matrix("a", a.term);
  *product.kernel.mutable_b() = matrix("b", b.term);
  product.kernel.set_transpose_a(a.transposed);
  product.kernel.set_transpose_b(b.transposed);
  product.kernel.set_bias(bias.has_value());
  if (dtype != a.term.dtype()) product.kernel.set_output_dtype(std::string(NameOf(dtype)));

  Network& network = a.term.network();
  Step step{.inputs = {a.term.id(), b.term.id()},
            .outputs = {network.Add(Tensor{.dtype = dtype, .shape = shape})},
            .product = std::move(product)};
  if (bias) step.inputs.push_back(bias->id());
  network.Add(step);
  return {network, step.outputs[0]};
}

Term MatMul(Site& site) {
  const Term a = site.In(0);
  const Term b = site.In(1);
  if (a.rank() == 0 || b.rank() == 0) throw Invalid("it multiplies a scalar");
  const Term product = Multiply({a.rank() == 1 ? a.Reshape({1, a.elements()}) : a},
                                {b.rank() == 1 ? b.Reshape({b.elements(), 1}) : b}, std::nullopt,
                                site.op() == "MatMul" ? a.dtype() : DType::kInt32);
  Sizes shape = product.shape();
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return product.Reshape(shape);
}

Term Gemm(Site& site) {
  site.Ignore("broadcast");
  const Matrices a{site.In(0), site.Int("transA", 0) != 0};
  const Matrices b{site.In(1), site.Int("transB", 0) != 0};
  if (a.term.rank() != 2 || b.term.rank() != 2) throw Invalid("its operands are not matrices");
  const DType dtype = a.term.dtype();
  const double alpha = site.Float("alpha", 1);
  const double beta = site.Float("beta", 1);
  std::optional<Term> c;
  if (site.Has(2)) c = site.In(2).Widened() * beta;
  if (beta == 0) c.reset();
  // The cube adds one row itself; anything else is a vector kernel on the unrounded sums.
  const bool is_row =
      c && c->rank() > 0 && c->shape().back() == b.columns() && c->elements() == b.columns();
  if (alpha == 1 && is_row) return Multiply(a, b, c->Reshape({b.columns()}), dtype);
  if (alpha == 1 && !c) return Multiply(a, b, std::nullopt, dtype);
  const Term scaled = Multiply(a, b, std::nullopt, a.term.Widened().dtype()) * alpha;
  return (c ? scaled + *c : scaled).Cast(dtype);
}

}  // namespace

void AddProductExpansions(Expansions& table) {
  table["MatMul"] = MatMul;
  table["MatMulInteger"] = [](Site& site) {
    if (site.In(0).dtype() != site.In(1).dtype()) throw Unsupported("it mixes int8 and uint8");
    return MatMul(site);
  };
  table["Gemm"] = Gemm;
}

}  // namespace tilesmith::importer
