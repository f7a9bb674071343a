#include "core/schedule/store_modes.h"

#include <algorithm>

#include "core/target/cube.h"

namespace tilesmith {
namespace {

bool RunsAlongColumns(const Access& access, const Contraction& product) {
  return access.lookups.empty() &&
         (!product.columns || access.address.CoefficientOf(*product.columns).Is(1));
}

// Starting from it only changes the order of the sum, provided that nothing is rounded in between.
// A sum of integers saturates in the cube, where an Add wraps.
bool IsBias(const NestOp& op, const Contraction& product, DType sums, const Chip& chip) {
  return IsFloat(sums) && op.action == Action::kLoad && op.dtype == sums &&
         RunsAlongColumns(op.access, product) && !(product.rows && Has(op.axes, *product.rows)) &&
         chip.bt_bytes >= SquareSide(DType::kInt8) * BytesOf(sums);
}

}  // namespace

BlockSums SumsOf(const Nest& nest, const Chip& chip) {
  const auto product = static_cast<OpId>(
      std::ranges::find(nest.ops, Action::kProduct, &NestOp::action) - nest.ops.begin());
  const DType sums = SumDTypeOf(nest.ops[nest.ops[product].inputs[0]].dtype);
  const auto reads_product = [&](const NestOp& op) {
    return std::ranges::count(op.inputs, product) > 0;
  };
  if (nest.ops[product].dtype != sums || std::ranges::count_if(nest.ops, reads_product) != 1)
    return {product};
  const auto reader = std::ranges::find_if(nest.ops, reads_product);
  if (reader->action != Action::kCompute || reader->value->op != Op::kAdd) return {product};
  const NestOp& other = nest.ops[reader->inputs[reader->inputs[0] == product ? 1 : 0]];
  if (!IsBias(other, nest.product.value(), sums, chip)) return {product};
  return {static_cast<OpId>(reader - nest.ops.begin()), &other};
}

std::optional<StoreModes> StoreModesOf(const Nest& nest, const Chip& chip) {
  const Contraction& product = nest.product.value();
  const NestOp& computed = nest.ops[SumsOf(nest, chip).op];
  const DType sums = SumDTypeOf(computed.dtype);
  StoreModes modes{.store = &nest.ops.back()};
  if (std::ranges::count(nest.ops, Action::kStore, &NestOp::action) != 1 ||
      !RunsAlongColumns(modes.store->access, product) || !CubeStores(sums, modes.store->dtype)) {
    return std::nullopt;
  }
  // Relu commutes with rounding, and rounding again to the same dtype changes nothing.
  for (const NestOp* op = &nest.ops[modes.store->inputs[0]];; op = &nest.ops[op->inputs[0]]) {
    if (op->dtype != sums && op->dtype != modes.store->dtype) return std::nullopt;
    if (op == &computed) return modes;
    if (op->action != Action::kCompute) return std::nullopt;
    if (op->value->op != Op::kRelu && op->value->op != Op::kCast) return std::nullopt;
    modes.relu = modes.relu || op->value->op == Op::kRelu;
  }
}

}  // namespace tilesmith
