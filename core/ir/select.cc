#include "core/ir/select.h"

#include <algorithm>
#include <utility>

namespace tilesmith::ir {

std::optional<Compute> SelectFunction(const Target& target, Call call, SymbolMap& full_tile,
                                      Program& program) {
  std::optional<Implementation> implementation = Implement(target, call);
  if (!implementation) return std::nullopt;
  const auto make_room = [&](const View& view) {
    int64_t& multiple = program.tiles[view.tile].element_multiple;
    multiple = std::max(multiple, implementation->element_multiple);
  };
  for (const View& output : call.outputs) make_room(output);
  for (const CallInput& input : call.inputs) {
    if (const auto* view = std::get_if<View>(&input)) make_room(*view);
  }
  Compute compute{.call = std::move(call),
                  .cost = std::move(implementation->cost),
                  .works_in_place = implementation->works_in_place,
                  .uses_library_ub = implementation->uses_library_ub};
  if (!implementation->scratch_bytes.Is(0)) {
    const Expr bytes = full_tile(implementation->scratch_bytes);
    compute.scratch = program.AddTile({.elements = bytes, .payload = bytes, .is_scratch = true});
  }
  return compute;
}

}  // namespace tilesmith::ir
