// The forms that program.proto allows a call.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/replay/chip_rules.h"
#include "core/replay/fault.h"
#include "core/replay/rules.h"
#include "core/replay/views.h"

namespace tilesmith::replay {
namespace {

// A vector instruction has at most 255 repeats, of 8 blocks each.
constexpr int64_t kMaxSpanBytes = kBlockBytes * 8 * 255;

absl::Status CheckCounts(const Call& call) {
  if (call.gathers() && call.table_extent < 1) return Fault("its table is empty");
  const int64_t held = call.accumulate ? call.held : 0;
  if (call.operation.op == Op::kTopK &&
      (call.k < 1 || held < 0 || held > call.k || call.k - held > call.extents.back())) {
    return Fault("it cannot keep ", call.k, " of ", held, " held and ", call.extents.back(),
                 " new");
  }
  return absl::OkStatus();
}

bool IsDense(Box box) {
  TakeRow(box);
  return box.extents.empty();
}

// The first bytes that both lists hold.
std::optional<Blocks> FindOverlap(const std::vector<Blocks>& ours,
                                  const std::vector<Blocks>& theirs) {
  if (ours.front().buffer != theirs.front().buffer) return std::nullopt;
  for (const Blocks& a : ours) {
    for (const Blocks& b : theirs) {
      const Blocks both = {a.buffer, std::max(a.begin, b.begin), std::min(a.end, b.end)};
      if (both.begin < both.end) return both;
    }
  }
  return std::nullopt;
}

class CallChecker {
 public:
  CallChecker(const Program& program, Call& call)
      : program_(program), call_(call), op_(call.operation.op), family_(FamilyOf(op_)) {}

  absl::Status Run(std::vector<Blocks>& footprint) {
    TS_RETURN_IF_ERROR(CheckCounts(call_));
    call_.elements = 1;
    for (const int64_t extent : call_.extents) {
      if (extent > (int64_t{1} << 32) / call_.elements) return Fault("the box is too large");
      call_.elements *= extent;
    }
    std::vector<const Operand*> views;
    views.reserve(call_.outputs.size() + call_.inputs.size());
    for (const Operand& output : call_.outputs) views.push_back(&output);
    for (const Operand& input : call_.inputs) {
      if (input.is_view()) views.push_back(&input);
    }
    for (const Operand* view : views) {
      TS_RETURN_IF_ERROR(CheckBounds(*view, call_.extents));
      TS_RETURN_IF_ERROR(CheckForm(*view));
    }
    TS_RETURN_IF_ERROR(CheckBroadcastForm());
    TS_RETURN_IF_ERROR(CheckScratch());
    TS_RETURN_IF_ERROR(CheckReserve());
    call_.touched = call_.extents;
    if (call_.touched.size() == 1) {
      call_.touched[0] = RoundUp(call_.touched[0], call_.needs.element_multiple);
    }
    return CheckAliasing(views, family_ == Family::kElementwise && call_.needs.works_in_place,
                         footprint);
  }

 private:
  const LocalTile& TileOf(const Operand& view) const { return program_.tiles[view.tile]; }

  std::string Describe(const Operand& view) const {
    return absl::StrCat("the view of ", TileOf(view).name, " (", NameOf(TileOf(view).dtype),
                        ", offset ", view.offset, ", extents ", absl::StrJoin(call_.extents, "x"),
                        ", strides ", absl::StrJoin(view.strides, ","), ")");
  }

  bool IsTable(const Operand& view) const {
    return call_.gathers() && &view == call_.inputs.data();
  }

  bool IsOutput(const Operand& view) const {
    return &view == &call_.outputs.front() || &view == &call_.outputs.back();
  }

  Shape ExtentsOf(const Operand& view, const Shape& box) const {
    return IsOutput(view) ? call_.ExtentsOfOutputs(box) : box;
  }

  // All that the call may touch of a view: for a table, under any index.
  Box ReachOf(const Operand& view, const Shape& extents) const {
    Box box = BoxOf(view, ExtentsOf(view, extents));
    if (IsTable(view) && call_.table_extent > 1) {
      box.extents.push_back(call_.table_extent);
      box.strides.push_back(call_.table_stride);
    }
    return box;
  }

  absl::Status CheckBounds(const Operand& view, const Shape& extents) const {
    const LocalTile& tile = TileOf(view);
    const Box box = ReachOf(view, extents);
    // The call may touch all of its last block.
    if (BeginOf(box) >= 0 && EndOf(box) <= tile.bytes / kBlockBytes * kBlockBytes / tile.width) {
      return absl::OkStatus();
    }
    return Fault(Describe(view), " leaves the tile's ", tile.bytes, " B: it takes elements [",
                 static_cast<double>(BeginOf(box)), ", ", static_cast<double>(EndOf(box)), ")");
  }

  absl::Status CheckForm(const Operand& view) const {
    const bool is_output = IsOutput(view);
    const int64_t width = TileOf(view).width;
    const Box box = BoxOf(view, ExtentsOf(view, call_.extents));
    const int64_t span = static_cast<int64_t>(EndOf(box) - BeginOf(box)) * width;
    if (span > kMaxSpanBytes) {
      return Fault(Describe(view), " spans ", span, " B, and 255 repeats reach ", kMaxSpanBytes);
    }
    if (is_output && !WritesOnce(view)) {
      return Fault(Describe(view), " must give each result a place of its own");
    }
    const bool moves = family_ == Family::kTranspose || family_ == Family::kCopy;
    if (moves && !is_output) return absl::OkStatus();
    if (!moves && view.offset * width % kBlockBytes != 0) {
      return Fault(Describe(view), " starts inside a block");
    }
    if (call_.gathers() && !is_output) return absl::OkStatus();
    if (BeginOf(box) != view.offset) return Fault(Describe(view), " runs backwards");
    const bool must_be_dense =
        op_ == Op::kDuplicate || family_ == Family::kElementwise || family_ == Family::kReduction;
    if (is_output && must_be_dense && !IsDense(box)) return Fault(Describe(view), " is not dense");
    if (family_ == Family::kElementwise ? IsElementwiseForm(view, is_output)
                                        : HasPaddedRows(box, width)) {
      return absl::OkStatus();
    }
    return Fault(Describe(view), " has rows that are not dense or start inside a block");
  }

  bool IsElementwiseForm(const Operand& view, bool is_output) const {
    const int64_t width = TileOf(view).width;
    const int64_t row = call_.extents.back();
    if (is_output) return row == call_.elements || row * width % kBlockBytes == 0;
    if (HasStridesOf(call_.outputs[0], view)) return true;
    const Box box = BoxOf(view, call_.extents);
    if (view.strides.back() == 0) return IsDense(box);
    return (row == 1 || view.strides.back() == 1) && HasPaddedRows(box, width);
  }

  bool HasStridesOf(const Operand& a, const Operand& b) const {
    for (size_t i = 0; i < call_.extents.size(); ++i) {
      if (call_.extents[i] > 1 && a.strides[i] != b.strides[i]) return false;
    }
    return true;
  }

  bool WritesOnce(const Operand& view) const {
    const Shape extents = ExtentsOf(view, call_.extents);
    const bool is_total = family_ == Family::kReduction ||
                          (family_ == Family::kCumSum && &view != call_.outputs.data());
    std::vector<std::pair<int64_t, int64_t>> axes;
    for (size_t i = 0; i < extents.size(); ++i) {
      if (extents[i] == 1) continue;
      if (!is_total || !call_.reduced[i]) {
        axes.emplace_back(std::abs(view.strides[i]), extents[i]);
      } else if (view.strides[i] != 0) {
        return false;
      }
    }
    std::ranges::sort(axes);
    int64_t span = 1;
    for (const auto& [stride, extent] : axes) {
      if (stride < span) return false;
      span += stride * (extent - 1);
    }
    return true;
  }

  absl::Status CheckBroadcastForm() const {
    if (call_.form == v1::FORM_UNSPECIFIED) return absl::OkStatus();
    if (op_ != Op::kBroadcast) return Fault("only a Broadcast has a form");
    const Operand& input = call_.inputs[0];
    int runs = 0;
    bool expanded = false;
    for (size_t i = 0; i < call_.extents.size(); ++i) {
      if (call_.extents[i] == 1) continue;
      if (input.strides[i] == 0 && !expanded) ++runs;
      expanded = input.strides[i] == 0;
    }
    const size_t rank = call_.extents.size();
    if ((call_.form == v1::FORM_FILL && BoxOf(input, call_.extents).extents.empty()) ||
        (call_.form == v1::FORM_COPY && runs == 0) ||
        (call_.form == v1::FORM_ONE_RUN && runs <= 1 && rank <= 3) ||
        (call_.form == v1::FORM_TWO_RUNS && rank <= 4)) {
      return absl::OkStatus();
    }
    return Fault(v1::BroadcastForm_Name(call_.form), " cannot expand ", Describe(input));
  }

  absl::Status CheckScratch() const {
    const int64_t needed = call_.scratch_bytes;
    if (needed <= 0) return absl::OkStatus();
    if (call_.scratch.empty()) return Fault("it lacks scratch, of ", needed, " B");
    const LocalTile& tile = program_.tiles[call_.scratch[0]];
    if (tile.bytes >= needed) return absl::OkStatus();
    return Fault("its scratch ", tile.name, " has ", tile.bytes, " B, and needs ", needed);
  }

  absl::Status CheckReserve() const {
    // The chip's comparisons give bits, and it takes a Select to make bytes of them.
    const bool selects = op_ == Op::kWhere || MeaningOf(op_).compares;
    if (!selects && !call_.needs.uses_library_ub) return absl::OkStatus();
    const int64_t reserve = program_.rules.library_ub_bytes;
    const int64_t top = program_.TopOf(v1::SCOPE_UB);
    if (program_.reserved_bytes >= reserve && top <= program_.chip.ub_bytes - reserve) {
      return absl::OkStatus();
    }
    return Fault("the library needs the top ", reserve, " B of UB for it, but ",
                 program_.reserved_bytes, " B are reserved and the buffers end at byte ", top);
  }

  bool Coincide(const Operand& a, const Operand& b) const {
    const int64_t width = TileOf(a).width;
    return HasStridesOf(a, b) && TileOf(b).width == width &&
           TileOf(a).offset + a.offset * width == TileOf(b).offset + b.offset * width;
  }

  // `views` are the outputs and then the inputs.
  absl::Status CheckAliasing(const std::vector<const Operand*>& views, bool works_in_place,
                             std::vector<Blocks>& footprint) const {
    const size_t outputs = call_.outputs.size();
    std::vector<std::vector<Blocks>> parts;
    std::vector<const LocalTile*> tiles;
    for (const Operand* view : views) {
      TS_RETURN_IF_ERROR(CheckBounds(*view, call_.touched));
      const bool writes = parts.size() < outputs;
      tiles.push_back(&TileOf(*view));
      AddBlocks(*tiles.back(), ReachOf(*view, call_.touched), writes, parts.emplace_back());
      for (size_t i = 0; i < std::min(outputs, parts.size() - 1); ++i) {
        if (!writes && works_in_place && Coincide(*views[i], *view)) continue;
        if (!FindOverlap(parts[i], parts.back())) continue;
        return Fault(Describe(*views[i]), " overlaps ", Describe(*view),
                     writes           ? ""
                     : works_in_place ? " without lying exactly on it"
                                      : ", and the op does not work in place");
      }
    }
    for (const size_t place : call_.scratch) {
      const LocalTile& scratch = program_.tiles[place];
      if (scratch.bytes == 0) continue;
      const std::vector<Blocks> own = {{scratch.buffer, scratch.offset,
                                        RoundUp(scratch.offset + scratch.bytes, kBlockBytes),
                                        true}};
      for (size_t i = 0; i < parts.size(); ++i) {
        if (const std::optional<Blocks> both = FindOverlap(own, parts[i])) {
          return Fault("its scratch ", scratch.name, " overlaps ", tiles[i]->name, " in bytes ",
                       Range(both->begin, both->end), " of ", program_.buffers[both->buffer].name);
        }
      }
      parts.push_back(own);
      tiles.push_back(&scratch);
    }
    for (const auto& part : parts) footprint.insert(footprint.end(), part.begin(), part.end());
    return absl::OkStatus();
  }

  const Program& program_;
  Call& call_;
  Op op_;
  Family family_;
};

}  // namespace

absl::Status CheckCall(const Program& program, Call& call, std::vector<Blocks>& footprint) {
  return CallChecker(program, call).Run(footprint);
}

}  // namespace tilesmith::replay
