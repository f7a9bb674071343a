#include "core/space/formulas.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "core/base/error.h"
#include "core/base/names.h"
#include "core/expr/simplify.h"
#include "core/expr/text.h"
#include "core/space/fault.h"
#include "core/space/occupancy.h"

namespace tilesmith {
namespace {

constexpr absl::string_view kSpaceField = "space";

absl::Status CheckSizes(const TuningSpace& space, const Bindings& bindings) {
  std::vector<Expr> sizes;
  std::vector<absl::string_view> owners;
  const auto add = [&](const Expr& bytes, absl::string_view owner) {
    sizes.push_back(bytes);
    owners.push_back(owner);
  };
  for (const Container& container : space.containers) {
    for (const Expr& bytes : container.tensor_bytes) add(bytes, container.name);
    add(container.scratch_bytes.value_or(0), container.name);
  }
  for (const auto& [name, bytes] : space.scratch) add(bytes, name);
  add(space.builtin_bytes.value_or(0), "builtinBytes");
  add(space.reserved_bytes.value_or(0), "reservedBytes");
  sizes = Substitute(sizes, bindings);
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i].constant().value_or(0) >= 0) continue;
    return Malformed(kSpaceField, "a size in ", Quote(owners[i]), " is ", *sizes[i].constant(),
                     " bytes; sizes must not be negative");
  }
  return absl::OkStatus();
}

// Buffers share subexpressions, so a scope's sizes are bound in one walk.
absl::Status SetNumbers(const ScopeUse& scope, const Bindings& bindings, v1::Occupancy& occupancy) {
  const std::vector<Expr> offsets = OffsetsOf(scope);
  std::vector<Expr> sizes = {scope.total_bytes};
  for (size_t i = 0; i < offsets.size(); ++i) {
    const BufferUse& use = scope.buffers[i];
    sizes.insert(sizes.end(), {offsets[i], use.copies, use.bytes, use.payload_bytes});
  }
  sizes = Substitute(sizes, bindings);
  TS_RETURN_IF_ERROR(CheckNoFault(sizes[0], kSpaceField));

  auto size = sizes.begin();
  const auto next = [&] { return size++->constant(); };
  if (const auto used = next()) occupancy.set_used_bytes(*used);
  for (const BufferUse& use : scope.buffers) {
    v1::Buffer& buffer = *occupancy.add_buffers();
    buffer.set_name(use.name);
    buffer.set_use(use.use);
    if (const auto offset = next()) buffer.set_offset(*offset);
    if (const auto copies = next()) buffer.set_copies(*copies);
    if (const auto bytes = next()) buffer.set_bytes(*bytes);
    const auto payload = next();
    if (payload && buffer.has_bytes()) buffer.set_padding_bytes(buffer.bytes() - *payload);
  }
  return absl::OkStatus();
}

absl::Status SetFormulas(const ScopeUse& scope, const Bindings& bindings, Symbols symbols,
                         Author author, FormulaWriter& writer, v1::Occupancy& occupancy) {
  // Written out in full, a graph's formula can be huge. Its program has the same in shared parts.
  constexpr int64_t kMaxOwnFormulaSize = 4096;
  std::vector<Expr> sizes = {scope.total_bytes};
  for (const BufferUse& use : scope.buffers) sizes.push_back(use.bytes);
  // A number stands beside the whole formula; otherwise only the unbound names remain in it.
  sizes = occupancy.has_used_bytes() ? Substitute(sizes, {}) : Substitute(sizes, bindings);
  const std::vector<Expr> simplified = SimplifyAll(sizes, symbols);
  for (size_t i = 0; i < sizes.size(); ++i) {
    const bool grew = simplified[i].size() > 2 * sizes[i].size();
    const Expr& formula = grew ? sizes[i] : simplified[i];
    if (author == Author::kTilesmith && formula.size() > kMaxOwnFormulaSize) continue;
    TS_ASSIGN_OR_RETURN(std::string text, writer.Write(formula));
    *(i == 0 ? occupancy.mutable_expression()
             : occupancy.mutable_buffers(i - 1)->mutable_expression()) = std::move(text);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::ComputeOccupancyResponse> OccupancyNumbers(const TuningSpace& space,
                                                              const Chip& chip,
                                                              const Bindings& bindings) {
  TS_RETURN_IF_ERROR(CheckSizes(space, bindings));
  v1::ComputeOccupancyResponse response;
  bool all_known = true;
  for (const ScopeUse& scope : OccupancyOf(space)) {
    v1::Occupancy& occupancy = *response.add_occupancy();
    occupancy.set_scope(scope.scope);
    TS_RETURN_IF_ERROR(SetNumbers(scope, bindings, occupancy));
    all_known = all_known && occupancy.has_used_bytes();
    if (const auto capacity = CapacityBytes(chip, scope.scope)) {
      occupancy.set_capacity_bytes(*capacity);
      if (occupancy.used_bytes() > *capacity) response.set_fits(false);
    }
  }
  if (all_known && !response.has_fits()) response.set_fits(true);
  return response;
}

absl::StatusOr<v1::ComputeOccupancyResponse> OccupancyFormulas(const TuningSpace& space,
                                                               const Chip& chip,
                                                               const Bindings& bindings) {
  TS_ASSIGN_OR_RETURN(v1::ComputeOccupancyResponse response,
                      OccupancyNumbers(space, chip, bindings));
  const bool non_negative = std::ranges::all_of(
      space.variables, [](const Variable& variable) { return IsNonNegative(variable.min); });
  const Symbols symbols = non_negative ? Symbols::kNonNegative : Symbols::kAnySign;
  FormulaWriter writer(kSpaceField);
  auto occupancy = response.mutable_occupancy()->begin();
  for (const ScopeUse& scope : OccupancyOf(space)) {
    TS_RETURN_IF_ERROR(SetFormulas(scope, bindings, symbols, space.author, writer, *occupancy++));
  }
  return response;
}

}  // namespace tilesmith
