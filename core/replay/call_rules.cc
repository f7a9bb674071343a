// The forms that program.proto allows a call.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/replay/fault.h"
#include "core/replay/library.h"
#include "core/replay/rules.h"
#include "core/replay/views.h"
#include "core/target/target.h"

namespace tilesmith::replay {
namespace {

struct Signature {
  int least_inputs = 1;
  int most_inputs = 1;
  int outputs = 1;
  bool takes_scalars = false;
  // The second input, if there is one, holds indices; so does the second output.
  bool has_indices = false;
};

// Nothing for an op that only graphs have.
std::optional<Signature> SignatureOf(Op op) {
  const OpInfo& info = InfoOf(op);
  switch (FamilyOf(op)) {
    case Family::kElementwise: {
      const int inputs = info.max_inputs == kAnyNumber ? 2 : info.max_inputs;
      return Signature{inputs, inputs, 1, true};
    }
    case Family::kReduction:
      return op == Op::kArgMax ? Signature{1, 2, 2, false, true} : Signature();
    case Family::kGather:
      return Signature{2, 2, 1, false, true};
    case Family::kIota:
      return Signature{0, 0};
    case Family::kTranspose:
    case Family::kCopy:
      return Signature{.takes_scalars = op == Op::kDuplicate};
    case Family::kCumSum:
    case Family::kTopK:
    case Family::kGatherElements:
    case Family::kScatter:
    case Family::kReshape:
    case Family::kSlice:
    case Family::kConcat:
    case Family::kExpand:
    case Family::kConstant:
    case Family::kInput:
      break;
  }
  return std::nullopt;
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
    const std::optional<Signature> signature = SignatureOf(op_);
    if (!signature) return Fault("no call has that op");
    TS_RETURN_IF_ERROR(CheckOperandKinds(*signature));
    TS_RETURN_IF_ERROR(CheckDTypes(*signature));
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
    for (size_t i = 0; i < views.size(); ++i) {
      TS_RETURN_IF_ERROR(CheckBounds(*views[i], call_.extents));
      TS_RETURN_IF_ERROR(CheckForm(*views[i], i < call_.outputs.size()));
    }
    TS_RETURN_IF_ERROR(CheckBroadcastForm());
    TS_ASSIGN_OR_RETURN(const DeviceFunction function, CheckLibrary(program_, call_));
    call_.touched = call_.extents;
    if (call_.touched.size() == 1) {
      call_.touched[0] = RoundUp(call_.touched[0], function.element_multiple);
    }
    return CheckAliasing(views, function.works_in_place, footprint);
  }

 private:
  const UbTile& TileOf(const Operand& view) const { return program_.tiles[view.tile]; }

  std::string Describe(const Operand& view) const {
    return absl::StrCat("the view of ", TileOf(view).name, " (", NameOf(TileOf(view).dtype),
                        ", offset ", view.offset, ", extents ", absl::StrJoin(call_.extents, "x"),
                        ", strides ", absl::StrJoin(view.strides, ","), ")");
  }

  absl::Status CheckOperandKinds(const Signature& signature) const {
    if (std::ssize(call_.inputs) < signature.least_inputs ||
        std::ssize(call_.inputs) > signature.most_inputs ||
        std::ssize(call_.outputs) != signature.outputs || call_.extents.empty()) {
      return Fault("it has ", call_.inputs.size(), " inputs, ", call_.outputs.size(),
                   " outputs and ", call_.extents.size(), " extents");
    }
    for (size_t i = 0; i < call_.inputs.size(); ++i) {
      const Operand& input = call_.inputs[i];
      if (input.kind == v1::Operand::KIND_NOT_SET ||
          (!signature.takes_scalars && !input.is_view())) {
        return Fault("input ", i, " is blank, or a scalar where a view is needed");
      }
    }
    const std::vector<bool>& reduced = call_.reduced;
    const auto count = std::ranges::count(reduced, true);
    const bool in_a_run =
        std::ranges::is_sorted(reduced) || std::ranges::is_sorted(reduced, std::greater());
    if (family_ == Family::kReduction ? !in_a_run || (op_ == Op::kArgMax && count > 1)
                                      : count > 0 || call_.accumulate) {
      return Fault("it cannot reduce or accumulate along those axes");
    }
    if (family_ == Family::kGather && call_.table_extent < 1) return Fault("its table is empty");
    return absl::OkStatus();
  }

  absl::Status CheckDTypes(const Signature& signature) const {
    const DType data = call_.operation.operands;
    const DType result = call_.operation.result;
    const auto is_mask = [](DType dtype) {
      return dtype == DType::kBool || dtype == DType::kUint8;
    };
    const auto same = [&](DType a, DType b) { return a == b || (is_mask(a) && is_mask(b)); };
    bool right = op_ == Op::kCast ||
                 (family_ == Family::kCopy ? BytesOf(data) == BytesOf(result)
                                           : same(GivesBool(op_) ? DType::kBool : data, result));
    const auto holds_indices = [&](const Operand& view) {
      return TileOf(view).dtype == DType::kInt64 || TileOf(view).dtype == DType::kInt32;
    };
    if (call_.outputs.size() == 2) right = right && holds_indices(call_.outputs[1]);
    for (size_t i = 0; i < call_.inputs.size(); ++i) {
      const Operand& input = call_.inputs[i];
      if (!input.is_view()) continue;
      right = right &&
              (i == 1 && signature.has_indices ? holds_indices(input)
                                               : same(TileOf(input).dtype, call_.DTypeOfInput(i)));
    }
    if (right) return absl::OkStatus();
    return Fault("its operands' dtypes do not agree, with ", NameOf(data), " in and ",
                 NameOf(result), " out");
  }

  bool IsTable(const Operand& view) const {
    return family_ == Family::kGather && &view == call_.inputs.data();
  }

  // All that the call may touch of a view: for a table, under any index.
  Box ReachOf(const Operand& view, const Shape& extents) const {
    Box box = BoxOf(view, extents);
    if (IsTable(view) && call_.table_extent > 1) {
      box.extents.push_back(call_.table_extent);
      box.strides.push_back(call_.table_stride);
    }
    return box;
  }

  absl::Status CheckBounds(const Operand& view, const Shape& extents) const {
    const UbTile& tile = TileOf(view);
    const Box box = ReachOf(view, extents);
    // The call may touch all of its last block.
    if (BeginOf(box) >= 0 && EndOf(box) <= tile.bytes / kBlockBytes * kBlockBytes / tile.width) {
      return absl::OkStatus();
    }
    return Fault(Describe(view), " leaves the tile's ", tile.bytes, " B: it takes elements [",
                 static_cast<double>(BeginOf(box)), ", ", static_cast<double>(EndOf(box)), ")");
  }

  absl::Status CheckForm(const Operand& view, bool is_output) const {
    const int64_t width = TileOf(view).width;
    const Box box = BoxOf(view, call_.extents);
    const int64_t span = static_cast<int64_t>(EndOf(box) - BeginOf(box)) * width;
    if (span > kMaxTileBytes) {
      return Fault(Describe(view), " spans ", span, " B, and 255 repeats reach ", kMaxTileBytes);
    }
    if (is_output && !WritesOnce(view)) {
      return Fault(Describe(view), " must give each result a place of its own");
    }
    const bool moves = family_ == Family::kTranspose || family_ == Family::kCopy;
    if (moves && !is_output) return absl::OkStatus();
    if (!moves && view.offset * width % kBlockBytes != 0) {
      return Fault(Describe(view), " starts inside a block");
    }
    if (family_ == Family::kGather && !is_output) return absl::OkStatus();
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
    std::vector<std::pair<int64_t, int64_t>> axes;
    for (size_t i = 0; i < call_.extents.size(); ++i) {
      if (call_.extents[i] == 1) continue;
      if (call_.reduced[i] && view.strides[i] != 0) return false;
      if (!call_.reduced[i]) axes.emplace_back(std::abs(view.strides[i]), call_.extents[i]);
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
    std::vector<const UbTile*> tiles;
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
      const UbTile& scratch = program_.tiles[place];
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
