#include "core/space/occupancy.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "core/platform/chip.h"

namespace tilesmith {
namespace {

// The largest coexisting group or lone tensor.
Expr LargestTurn(const Container& container, int64_t align_bytes) {
  std::vector<Expr> turns;
  std::vector<bool> grouped(container.tensor_bytes.size());
  for (const std::vector<size_t>& group : container.coexisting) {
    std::vector<Expr> members;
    for (const size_t tensor : group) {
      members.push_back(Align(container.tensor_bytes[tensor], align_bytes));
      grouped[tensor] = true;
    }
    turns.push_back(Sum(members));
  }
  for (size_t tensor = 0; tensor < grouped.size(); ++tensor) {
    if (!grouped[tensor]) turns.push_back(Align(container.tensor_bytes[tensor], align_bytes));
  }
  return Fold(ExprOp::kMax, turns, 0);
}

BufferUse UseOf(const Container& container) {
  const int64_t scope_align = AlignmentBytes(container.scope);
  const int64_t tensor_align = container.align_bytes == 0 ? scope_align : container.align_bytes;
  BufferUse use{.name = container.name,
                .bytes = LargestTurn(container, tensor_align),
                .copies = container.copies,
                .payload_bytes =
                    container.payload_bytes ? *container.payload_bytes : LargestTurn(container, 1),
                .align_bytes = std::max(tensor_align, scope_align)};
  if (tensor_align % scope_align != 0) use.bytes = Align(use.bytes, scope_align);
  if (container.scratch_bytes) {
    Expr slot = Align(*container.scratch_bytes, scope_align);
    if (container.scratch_floor_bytes > 0) slot = Max(slot, container.scratch_floor_bytes);
    use.bytes = container.tensor_bytes.empty() ? slot : Max(use.bytes, slot);
    use.payload_bytes = Max(use.payload_bytes, *container.scratch_bytes);
    if (container.tensor_bytes.empty()) use.use = v1::Buffer::USE_SCRATCH;
  }
  return use;
}

}  // namespace

std::vector<ScopeUse> OccupancyOf(const TuningSpace& space) {
  std::map<v1::Scope, std::vector<BufferUse>> buffers;
  for (const Container& container : space.containers) {
    buffers[container.scope].push_back(UseOf(container));
  }
  for (const auto& [name, bytes] : space.scratch) {
    buffers[v1::SCOPE_UB].push_back(
        UseOf({.name = name, .scratch_bytes = bytes, .scratch_floor_bytes = kScratchFloorBytes}));
  }
  const auto reserve = [&](const char* name, const std::optional<Expr>& bytes) {
    if (!bytes || bytes->Is(0)) return;
    buffers[v1::SCOPE_UB].push_back({name, *bytes, 1, *bytes, v1::Buffer::USE_RESERVE});
  };
  reserve("builtin", space.builtin_bytes);
  reserve("reserved", space.reserved_bytes);

  std::vector<ScopeUse> scopes;
  for (auto& [scope, list] : buffers) {
    std::vector<Expr> sizes;
    sizes.reserve(list.size());
    for (const BufferUse& buffer : list) sizes.push_back(buffer.bytes * buffer.copies);
    scopes.push_back({scope, std::move(list), Sum(sizes)});
  }
  return scopes;
}

std::vector<Expr> OffsetsOf(const ScopeUse& scope) {
  std::vector<size_t> order(scope.buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t index) { return scope.buffers[index].align_bytes; });
  std::vector<Expr> offsets(order.size());
  Expr end;
  for (const size_t index : order) {
    offsets[index] = end;
    end += scope.buffers[index].bytes * scope.buffers[index].copies;
  }
  return offsets;
}

}  // namespace tilesmith
