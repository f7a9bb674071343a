// Prices WithRows and WithRowValues, of core/codegen/device/arithmetic.h.
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>

#include "absl/strings/str_cat.h"
#include "core/expr/expr.h"
#include "core/target/elementwise_recipe.h"

namespace tilesmith::elementwise {
namespace {

Expr FromLast(const ExprList& list, size_t back, const Expr& otherwise) {
  return back < list.size() ? list[list.size() - 1 - back] : otherwise;
}

bool HasRowValues(const View& view) { return view.strides.back().Is(0); }

// The greatest of the operands' strides along an axis, in blocks.
Expr PitchOf(const Call& call, size_t back, int64_t lanes) {
  Expr pitch = FromLast(call.outputs[0].strides, back, 0);
  for (const CallInput& input : call.inputs) {
    const View& view = std::get<View>(input);
    const Expr stride = FromLast(view.strides, back, 0);
    if (!HasRowValues(view) && !stride.Is(0) && stride != pitch) pitch = Max(pitch, stride);
  }
  return pitch / lanes;
}

void PriceBoxes(const Call& call, Rate rate, Implementation& result) {
  const int64_t lanes = kBlockBytes / BytesOf(call.outputs[0].dtype);
  const Expr repeats = CeilDiv(call.extents.back(), 8 * lanes);
  if (call.extents.size() == 1) {
    result.cost.push_back({1, rate.issue_cycles});
    result.cost.push_back({repeats, rate.repeat_cycles});
    return;
  }
  const Expr planes = FromLast(call.extents, 2, 1);
  const Expr rows = FromLast(call.extents, 1, 1);
  const bool has_planes = !planes.Is(1);
  const Expr loops = has_planes ? Min(planes, rows) : 1;
  const Expr blocks = CeilDiv(call.extents.back(), lanes);
  const Expr pitch =
      has_planes ? Select(Less(rows, planes), PitchOf(call, 2, lanes), PitchOf(call, 1, lanes))
                 : PitchOf(call, 1, lanes);
  const Expr has_short_rows =
      And(And(LessEqual(blocks, 4), Less(pitch, 32)), Less(1, planes * rows));
  // One term for each way counts an issue as so many repeats.
  const int64_t issue = std::llround(rate.issue_cycles / rate.repeat_cycles);
  if (!has_short_rows.Is(0)) {
    result.cost.push_back(
        {blocks * (loops * issue + CeilDiv(planes * rows, 8)), rate.repeat_cycles, has_short_rows});
  }
  if (!has_short_rows.Is(1)) {
    result.cost.push_back({Min(planes * rows, loops * repeats) * issue + planes * rows * repeats,
                           rate.repeat_cycles, Not(has_short_rows)});
  }
}

}  // namespace

MaybeImplementation Strided(const Target& target, const Call& call, Instruction instruction) {
  const View& output = call.outputs[0];
  const auto rate = target.instructions->RateOf(instruction, output.dtype);
  const int64_t bytes = BytesOf(output.dtype);
  if (!rate || (bytes != 2 && bytes != 4) || call.extents.size() > 3) return std::nullopt;
  Implementation result = {.arguments = {output, output.strides}, .works_in_place = true};
  const View* values = nullptr;
  for (const CallInput& input : call.inputs) {
    const auto* view = std::get_if<View>(&input);
    if (view == nullptr ||
        (!view->strides.back().Is(1) && (!HasRowValues(*view) || values != nullptr)))
      return std::nullopt;
    if (HasRowValues(*view)) values = view;
    result.arguments.emplace_back(*view);
    result.arguments.emplace_back(view->strides);
  }
  if (values != nullptr) {
    const auto spread = target.instructions->RateOf(Instruction::kBrcb, output.dtype);
    if (!spread) return std::nullopt;
    // The values are dense over the axes along which they vary.
    Expr span = 1;
    Expr count = 1;
    for (size_t axis = 0; axis + 1 < call.extents.size(); ++axis) {
      if (values->strides[axis].Is(0)) continue;
      const Expr reach = call.extents[axis] * values->strides[axis];
      span = span.Is(1) ? reach : Max(span, reach);
      count *= call.extents[axis];
    }
    result.scratch_bytes = CeilDiv(span, 8) * kRepeatBytes;
    result.uses_library_ub = target.instructions->brcb_uses_library_ub;
    result.arguments.emplace_back(ScratchArgument{});
    result.cost.push_back(
        {CeilDiv(count, 8) + std::llround(spread->issue_cycles / spread->repeat_cycles),
         spread->repeat_cycles});
  }
  result.function = absl::StrCat(values != nullptr ? "WithRowValues<" : "WithRows<",
                                 OperationText(instruction), ">");
  result.arguments.emplace_back(call.extents);
  PriceBoxes(call, *rate, result);
  return result;
}

}  // namespace tilesmith::elementwise
