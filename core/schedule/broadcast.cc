#include "core/schedule/broadcast.h"

#include <algorithm>

namespace tilesmith {
namespace {

// Expands the axes in [first, end). Those before are still 1, and those after are done.
BroadcastCall CallFor(absl::Span<const BroadcastRun> axes, size_t first, size_t end) {
  BroadcastCall call{.first_axis = first};
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].expanded && axis < first) continue;
    const bool expanded = axes[axis].expanded && axis < end;
    if (call.runs.empty() || call.runs.back().expanded != expanded)
      call.runs.push_back({1, expanded});
    call.runs.back().extent *= axes[axis].extent;
  }
  const auto expanded = std::ranges::count(call.runs, true, &BroadcastRun::expanded);
  if (expanded == std::ssize(call.runs)) {
    call.form = v1::FORM_FILL;
  } else if (expanded > 0) {
    call.form = expanded == 1           ? v1::FORM_ONE_RUN
                : call.runs.size() <= 4 ? v1::FORM_TWO_RUNS
                                        : v1::FORM_UNSPECIFIED;
  }
  return call;
}

}  // namespace

std::vector<BroadcastCall> PlanBroadcast(absl::Span<const BroadcastRun> axes) {
  std::vector<BroadcastCall> calls;
  size_t end = axes.size();
  do {
    size_t first = 0;
    while (CallFor(axes, first, end).form == v1::FORM_UNSPECIFIED) ++first;
    calls.push_back(CallFor(axes, first, end));
    end = first;
  } while (std::ranges::any_of(axes.first(end), &BroadcastRun::expanded));
  return calls;
}

std::optional<Expr> ScratchOfBroadcast(const BroadcastCall& call, DType dtype, const Chip& chip) {
  constexpr int64_t kUsualBytes = 8192;
  const int64_t width = BytesOf(dtype);
  if (call.form == v1::FORM_FILL && width == 8) return kUsualBytes;
  if (chip.arch == kArch950 || call.form == v1::FORM_COPY || call.form == v1::FORM_FILL)
    return std::nullopt;
  if (!call.runs.back().expanded) return kUsualBytes;
  Expr kept = 1;
  Expr all = 1;
  for (const BroadcastRun& run : call.runs) {
    all *= run.extent;
    if (!run.expanded) kept *= run.extent;
  }
  if (width == 1) return kUsualBytes + 2 * Align(kept, 16) + 2 * Align(all, 16);
  return call.form == v1::FORM_TWO_RUNS ? kUsualBytes + width * all : kUsualBytes;
}

}  // namespace tilesmith
