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
bool IsBias(const NestOp& op, const Contraction& product, DType sums, const Chip& chip) {
  return op.action == Action::kLoad && op.dtype == sums && RunsAlongColumns(op.access, product) &&
         !(product.rows && Has(op.axes, *product.rows)) &&
         chip.bt_bytes >= SquareSide(DType::kInt8) * BytesOf(sums);
}

}  // namespace

std::optional<StoreModes> StoreModesOf(const Nest& nest, const Chip& chip) {
  const Contraction& product = nest.product.value();
  const auto computed = std::ranges::find(nest.ops, Action::kProduct, &NestOp::action);
  const DType sums = SumDTypeOf(nest.ops[computed->inputs[0]].dtype);
  StoreModes modes{.store = &nest.ops.back()};
  if (std::ranges::count(nest.ops, Action::kStore, &NestOp::action) != 1 ||
      !RunsAlongColumns(modes.store->access, product) || !CubeStores(sums, modes.store->dtype)) {
    return std::nullopt;
  }
  // Relu commutes with rounding, and rounding again to the same dtype changes nothing.
  for (const NestOp* op = &nest.ops[modes.store->inputs[0]];; op = &nest.ops[op->inputs[0]]) {
    if (op->dtype != sums && op->dtype != modes.store->dtype) return std::nullopt;
    if (op->action == Action::kProduct) return modes;
    if (op->action != Action::kCompute) return std::nullopt;
    if (op->value->op == Op::kAdd) {
      const bool is_first = &nest.ops[op->inputs[0]] == &*computed;
      modes.bias = &nest.ops[op->inputs[is_first ? 1 : 0]];
      const bool adds_bias = &nest.ops[op->inputs[is_first ? 0 : 1]] == &*computed &&
                             IsBias(*modes.bias, product, sums, chip);
      return adds_bias ? std::optional(modes) : std::nullopt;
    }
    if (op->value->op != Op::kRelu && op->value->op != Op::kCast) return std::nullopt;
    modes.relu = modes.relu || op->value->op == Op::kRelu;
  }
}

}  // namespace tilesmith
