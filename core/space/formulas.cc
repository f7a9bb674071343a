#include "core/space/formulas.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/names.h"
#include "core/expr/simplify.h"
#include "core/expr/text.h"
#include "core/space/fault.h"
#include "core/space/occupancy.h"

namespace tilesmith {
namespace {

constexpr absl::string_view kSpaceField = "space";

absl::Status CheckSize(const Expr& bytes, const Bindings& bindings, absl::string_view owner) {
  const Expr bound = Substitute(bytes, bindings);
  if (bound.constant().value_or(0) >= 0) return absl::OkStatus();
  return Malformed(kSpaceField, "a size in ", Quote(owner), " is ", *bound.constant(),
                   " bytes; sizes must not be negative");
}

absl::Status CheckSizes(const TuningSpace& space, const Bindings& bindings) {
  for (const Container& container : space.containers) {
    for (const Expr& bytes : container.tensor_bytes) {
      TS_RETURN_IF_ERROR(CheckSize(bytes, bindings, container.name));
    }
    TS_RETURN_IF_ERROR(CheckSize(container.scratch_bytes.value_or(0), bindings, container.name));
  }
  for (const auto& [name, bytes] : space.scratch)
    TS_RETURN_IF_ERROR(CheckSize(bytes, bindings, name));
  TS_RETURN_IF_ERROR(CheckSize(space.builtin_bytes.value_or(0), bindings, "builtinBytes"));
  return CheckSize(space.reserved_bytes.value_or(0), bindings, "reservedBytes");
}

}  // namespace

absl::StatusOr<v1::ComputeOccupancyResponse> OccupancyFormulas(const TuningSpace& space,
                                                               const Chip& chip,
                                                               const Bindings& bindings) {
  TS_RETURN_IF_ERROR(CheckSizes(space, bindings));
  const bool non_negative = std::ranges::all_of(
      space.variables, [](const Variable& variable) { return IsNonNegative(variable.min); });
  const Symbols symbols = non_negative ? Symbols::kNonNegative : Symbols::kAnySign;
  const auto number = [&](const Expr& expr) { return Substitute(expr, bindings).constant(); };

  v1::ComputeOccupancyResponse response;
  bool all_known = true;
  for (const ScopeUse& scope : OccupancyOf(space)) {
    const Expr total = Substitute(scope.total_bytes, bindings);
    TS_RETURN_IF_ERROR(CheckNoFault(total, kSpaceField));
    // A number stands beside the whole formula; otherwise only the unbound names remain in it.
    const auto formula = [&](const Expr& expr) {
      return ToString(Simplify(total.constant() ? expr : Substitute(expr, bindings), symbols));
    };
    v1::Occupancy& occupancy = *response.add_occupancy();
    occupancy.set_scope(scope.scope);
    occupancy.set_expression(formula(scope.total_bytes));
    const auto capacity = CapacityBytes(chip, scope.scope);
    if (capacity) occupancy.set_capacity_bytes(*capacity);
    if (const auto used = total.constant()) {
      occupancy.set_used_bytes(*used);
      if (capacity && *used > *capacity) response.set_fits(false);
    } else {
      all_known = false;
    }
    const std::vector<Expr> offsets = OffsetsOf(scope);
    for (size_t i = 0; i < offsets.size(); ++i) {
      const BufferUse& use = scope.buffers[i];
      v1::Buffer& buffer = *occupancy.add_buffers();
      buffer.set_name(use.name);
      buffer.set_use(use.use);
      buffer.set_expression(formula(use.bytes));
      if (const auto copies = number(use.copies)) buffer.set_copies(*copies);
      if (const auto bytes = number(use.bytes)) {
        buffer.set_bytes(*bytes);
        buffer.set_padding_bytes(*bytes - number(use.payload_bytes).value_or(*bytes));
      }
    }
    std::vector<Expr> starts = Substitute(offsets, bindings);
    for (size_t i = 0; i < starts.size(); ++i) {
      if (const auto start = starts[i].constant()) occupancy.mutable_buffers(i)->set_offset(*start);
    }
  }
  if (all_known && !response.has_fits()) response.set_fits(true);
  return response;
}

}  // namespace tilesmith
