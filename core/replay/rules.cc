#include "core/replay/rules.h"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/replay/fault.h"
#include "core/replay/odometer.h"

namespace tilesmith::replay {
namespace {

constexpr int64_t kMaxRows = 4095;
constexpr int64_t kMaxPaddedRowBytes = 2'097'151;
constexpr int64_t kMaxBlocksBytes = 65535 * kBlockBytes;
constexpr int64_t kMaxOperandBytes = 255 * 256;
constexpr int64_t kLibraryUbBytes = 8192;

absl::Status CheckCopyInstruction(const Chip& chip, const Transfer& transfer, int64_t width) {
  const int64_t row_bytes = transfer.row_elements * width;
  const bool strided = transfer.rows > 1;
  const int64_t gm_gap = strided ? transfer.tensor_pitch * width - row_bytes : 0;
  const int64_t ub_gap =
      strided ? transfer.tile_pitch * width - RoundUp(row_bytes, kBlockBytes) : 0;
  const auto breaks = [&](const char* rule) {
    return Fault(transfer.rows, " rows of ", row_bytes, " B, with gaps of ", gm_gap,
                 " B in GM and ", ub_gap, " B in UB: ", rule);
  };
  if (transfer.rows > kMaxRows) return breaks("a copy has at most 4095 rows");
  if (gm_gap < 0 || ub_gap < 0) return breaks("a gap cannot be negative");
  if (ub_gap % kBlockBytes != 0 || transfer.tile_offset * width % kBlockBytes != 0) {
    return breaks("a row starts inside a block of UB");
  }
  if (transfer.whole_blocks) {
    if (row_bytes % kBlockBytes != 0 || gm_gap % kBlockBytes != 0) {
      return breaks("DataCopy takes only whole blocks");
    }
    if (std::max({row_bytes, gm_gap, ub_gap}) > kMaxBlocksBytes) {
      return breaks("DataCopy counts at most 65535 blocks");
    }
    return absl::OkStatus();
  }
  if (!chip.has_data_copy_pad || (chip.arch == kArch310B && width == 8)) {
    return breaks("the chip has no DataCopyPad for this");
  }
  const bool is_950 = chip.arch == kArch950;
  if (row_bytes > kMaxPaddedRowBytes || gm_gap >= int64_t{1} << (is_950 ? 40 : 32) ||
      (is_950 && ub_gap > kMaxBlocksBytes)) {
    return breaks("a length or gap is too long for DataCopyPad");
  }
  return absl::OkStatus();
}

bool WorksInPlace(Op op) {
  constexpr std::array kOps = {Op::kExp,       Op::kLog, Op::kSqrt, Op::kRsqrt, Op::kReciprocal,
                               Op::kLeakyRelu, Op::kDiv, Op::kAbs,  Op::kRelu,  Op::kAdd,
                               Op::kSub,       Op::kMul, Op::kMin,  Op::kMax,   Op::kNeg,
                               Op::kAnd,       Op::kOr,  Op::kNot};
  return std::ranges::count(kOps, op) > 0;
}

class CallChecker {
 public:
  CallChecker(const Program& program, Call& call)
      : program_(program), call_(call), op_(call.operation.op) {}

  absl::Status Run() {
    TS_RETURN_IF_ERROR(CheckOperandKinds());
    TS_RETURN_IF_ERROR(CheckDTypes());
    TS_RETURN_IF_ERROR(CheckNative(program_, call_));
    call_.elements = 1;
    for (const int64_t extent : call_.extents) {
      if (extent > (int64_t{1} << 32) / call_.elements) return Fault("the box is too large");
      call_.elements *= extent;
    }
    for (const Operand& view : call_.outputs) TS_RETURN_IF_ERROR(CheckView(view, true));
    for (const Operand& input : call_.inputs) {
      if (input.is_view()) TS_RETURN_IF_ERROR(CheckView(input, false));
    }
    TS_RETURN_IF_ERROR(CheckForm());
    TS_RETURN_IF_ERROR(CheckScratch(program_, call_));
    TS_RETURN_IF_ERROR(CheckAliasing());
    return CheckReserve();
  }

 private:
  const UbTile& TileOf(const Operand& view) const { return program_.tiles[view.tile]; }

  std::string Describe(const Operand& view) const {
    return absl::StrCat("the view of ", TileOf(view).name, " (", NameOf(TileOf(view).dtype),
                        ", offset ", view.offset, ", extents ", absl::StrJoin(call_.extents, "x"),
                        ", strides ", absl::StrJoin(view.strides, ","), ")");
  }

  absl::Status CheckOperandKinds() const {
    const size_t most = (FamilyOf(op_) == Family::kElementwise)
                            ? (op_ == Op::kClip || op_ == Op::kWhere ? 3
                               : op_ == Op::kMin || op_ == Op::kMax  ? 2
                                                                     : InfoOf(op_).min_inputs)
                        : op_ == Op::kGather || op_ == Op::kArgMax ? 2
                                                                   : 1;
    const size_t least = op_ == Op::kClip || op_ == Op::kArgMax ? 1 : most;
    if (call_.inputs.size() < least || call_.inputs.size() > most ||
        call_.outputs.size() != (op_ == Op::kArgMax ? 2 : 1)) {
      return Fault("it has ", call_.inputs.size(), " inputs and ", call_.outputs.size(),
                   " outputs");
    }
    const bool takes_scalars = (FamilyOf(op_) == Family::kElementwise) || op_ == Op::kDuplicate;
    for (size_t i = 0; i < call_.inputs.size(); ++i) {
      const bool blank = call_.inputs[i].kind == v1::Operand::KIND_NOT_SET;
      if (blank ? op_ != Op::kClip || i == 0 : !takes_scalars && !call_.inputs[i].is_view()) {
        return Fault("input ", i, " is blank, or a scalar where a view is needed");
      }
    }
    const std::vector<bool>& reduced = call_.reduced;
    const auto count = std::ranges::count(reduced, true);
    const bool in_a_run =
        std::ranges::is_sorted(reduced) || std::ranges::is_sorted(reduced, std::greater());
    if ((FamilyOf(op_) == Family::kReduction) ? !in_a_run || (op_ == Op::kArgMax && count > 1)
                                              : count > 0 || call_.accumulate) {
      return Fault("it cannot reduce or accumulate along those axes");
    }
    return absl::OkStatus();
  }

  absl::Status CheckDTypes() const {
    const DType data = call_.operation.operands;
    const DType result = call_.operation.result;
    const auto is_mask = [](DType dtype) {
      return dtype == DType::kBool || dtype == DType::kUint8;
    };
    const auto same = [&](DType a, DType b) { return a == b || (is_mask(a) && is_mask(b)); };
    bool right = op_ == Op::kCast || (FamilyOf(op_) == Family::kCopy
                                          ? BytesOf(data) == BytesOf(result)
                                          : same(GivesBool(op_) ? DType::kBool : data, result));
    if (op_ == Op::kArgMax) right = right && TileOf(call_.outputs[1]).dtype == DType::kInt64;
    for (size_t i = 0; i < call_.inputs.size(); ++i) {
      if (!call_.inputs[i].is_view()) continue;
      const DType dtype = TileOf(call_.inputs[i]).dtype;
      if (i == 1 && (op_ == Op::kGather || op_ == Op::kArgMax)) {
        right = right && (dtype == DType::kInt64 || dtype == DType::kInt32);
      } else {
        right = right && same(dtype, op_ == Op::kWhere && i == 0 ? DType::kBool : data);
      }
    }
    if (!right || (op_ == Op::kBitwiseAnd && IsFloat(data))) {
      return Fault("its operands' dtypes do not agree, with ", NameOf(data), " in and ",
                   NameOf(result), " out");
    }
    return absl::OkStatus();
  }

  // In elements, from the view's first to its last.
  int64_t Span(const Operand& view) const {
    int64_t span = 1;
    for (size_t i = 0; i < call_.extents.size(); ++i)
      span += (call_.extents[i] - 1) * view.strides[i];
    return span;
  }

  bool IsTable(const Operand& view) const {
    return op_ == Op::kGather && &view == call_.inputs.data();
  }

  absl::Status CheckView(const Operand& view, bool is_output) const {
    const UbTile& tile = TileOf(view);
    Wide span = 1;
    for (size_t i = 0; i < call_.extents.size(); ++i) {
      if (call_.extents[i] > 1 && view.strides[i] < 0)
        return Fault(Describe(view), " runs backwards");
      span += Wide{call_.extents[i] - 1} * view.strides[i];
    }
    if (IsTable(view) && call_.table_extent < 1) return Fault("its table is empty");
    Wide end = (view.offset + span + (IsTable(view) ? call_.table_extent - 1 : 0)) * tile.width;
    if ((FamilyOf(op_) == Family::kElementwise))
      end = (end + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
    if (view.offset < 0 || end > tile.bytes) {
      return Fault(Describe(view), " leaves the tile's ", tile.bytes, " B: it ends at byte ",
                   static_cast<double>(end));
    }
    if (span * tile.width > kMaxOperandBytes) {
      return Fault(Describe(view), " spans ", Span(view) * tile.width,
                   " B, and 255 repeats reach 65280");
    }
    if (op_ != Op::kCopy && view.offset * tile.width % kBlockBytes != 0) {
      return Fault(Describe(view), " starts inside a block");
    }
    if (!RowsStartOnBlocks(view, is_output)) {
      return Fault(Describe(view), " has rows that are not dense or start inside a block");
    }
    if (is_output && !WritesOnce(view)) {
      return Fault(Describe(view), " must give each result a place of its own");
    }
    return absl::OkStatus();
  }

  bool RowsStartOnBlocks(const Operand& view, bool is_output) const {
    if (!(FamilyOf(op_) == Family::kElementwise) && op_ != Op::kTranspose &&
        (!(FamilyOf(op_) == Family::kReduction) || is_output))
      return true;
    // A reduction takes neighbouring axes of one kind as one row, if they are contiguous.
    int64_t dense = 0;
    bool dense_is_reduced = false;
    for (size_t i = call_.extents.size(); i-- > 0;) {
      if (call_.extents[i] == 1) continue;
      const int64_t stride = view.strides[i];
      const bool on_blocks = stride * TileOf(view).width % kBlockBytes == 0;
      if ((FamilyOf(op_) == Family::kElementwise)) {
        if (i + 1 == call_.extents.size() ? stride != 1 : !on_blocks) return false;
      } else if (stride == 1 || ((FamilyOf(op_) == Family::kReduction) && stride == dense &&
                                 call_.reduced[i] == dense_is_reduced)) {
        dense = stride * call_.extents[i];
        dense_is_reduced = call_.reduced[i];
      } else if (!on_blocks) {
        return false;
      }
    }
    return true;
  }

  bool WritesOnce(const Operand& view) const {
    std::vector<std::pair<int64_t, int64_t>> axes;
    for (size_t i = 0; i < call_.extents.size(); ++i) {
      if (call_.extents[i] == 1) continue;
      if (call_.reduced[i] && view.strides[i] != 0) return false;
      if (!call_.reduced[i]) axes.emplace_back(view.strides[i], call_.extents[i]);
    }
    std::ranges::sort(axes);
    int64_t span = 1;
    for (const auto& [stride, extent] : axes) {
      if (stride < span) return false;
      span += stride * (extent - 1);
    }
    return true;
  }

  absl::Status CheckForm() const {
    if (op_ != Op::kBroadcast) return absl::OkStatus();
    const int runs = ExpandedRuns(call_);
    const size_t rank = call_.extents.size();
    if ((call_.form == v1::FORM_FILL && Span(call_.inputs[0]) == 1) ||
        (call_.form == v1::FORM_COPY && runs == 0) ||
        (call_.form == v1::FORM_ONE_RUN && runs <= 1 && rank <= 3) ||
        (call_.form == v1::FORM_TWO_RUNS && rank <= 4)) {
      return absl::OkStatus();
    }
    return Fault(v1::BroadcastForm_Name(call_.form), " cannot expand ", Describe(call_.inputs[0]));
  }

  // Within a copy of the buffer.
  std::pair<int64_t, int64_t> Bytes(const Operand& view) const {
    const UbTile& tile = TileOf(view);
    const int64_t begin = tile.offset + view.offset * tile.width;
    return {begin,
            begin + (Span(view) + (IsTable(view) ? call_.table_extent - 1 : 0)) * tile.width};
  }

  bool Overlap(const Operand& a, const Operand& b) const {
    const auto [a_begin, a_end] = Bytes(a);
    const auto [b_begin, b_end] = Bytes(b);
    if (TileOf(a).buffer != TileOf(b).buffer || a_end <= b_begin || b_end <= a_begin) return false;
    if (IsTable(b) || TileOf(a).width != TileOf(b).width) return true;
    // The two may interleave.
    std::vector<bool> taken(a_end - a_begin);
    Odometer in_a(call_.extents, a.strides, 0, TileOf(a).width);
    for (int64_t i = 0; i < call_.elements; ++i) taken[in_a.Next()] = true;
    Odometer in_b(call_.extents, b.strides, b_begin - a_begin, TileOf(b).width);
    for (int64_t i = 0; i < call_.elements; ++i) {
      const int64_t byte = in_b.Next();
      if (byte >= 0 && byte < std::ssize(taken) && taken[byte]) return true;
    }
    return false;
  }

  bool Coincide(const Operand& a, const Operand& b) const {
    for (size_t i = 0; i < call_.extents.size(); ++i) {
      if (call_.extents[i] > 1 && a.strides[i] != b.strides[i]) return false;
    }
    return TileOf(a).width == TileOf(b).width && Bytes(a) == Bytes(b);
  }

  absl::Status CheckApartFromScratch(size_t tile, std::pair<int64_t, int64_t> bytes,
                                     size_t count) const {
    for (size_t i = 0; i < count; ++i) {
      const UbTile& scratch = program_.tiles[call_.scratch[i]];
      const int64_t from = std::max(bytes.first, scratch.offset);
      const int64_t to = std::min(bytes.second, scratch.offset + scratch.bytes);
      if (scratch.buffer == program_.tiles[tile].buffer && from < to) {
        return Fault("its scratch ", scratch.name, " overlaps ", program_.tiles[tile].name,
                     " in bytes ", Range(from, to), " of ", program_.buffers[scratch.buffer].name);
      }
    }
    return absl::OkStatus();
  }

  absl::Status CheckAliasing() const {
    const size_t count = call_.scratch.size();
    for (size_t i = 0; i < count; ++i) {
      const UbTile& tile = program_.tiles[call_.scratch[i]];
      TS_RETURN_IF_ERROR(
          CheckApartFromScratch(call_.scratch[i], {tile.offset, tile.offset + tile.bytes}, i));
    }
    for (const Operand& output : call_.outputs) {
      TS_RETURN_IF_ERROR(CheckApartFromScratch(output.tile, Bytes(output), count));
      for (const Operand& input : call_.inputs) {
        if (!input.is_view()) continue;
        TS_RETURN_IF_ERROR(CheckApartFromScratch(input.tile, Bytes(input), count));
        if (!(WorksInPlace(op_) && Coincide(output, input)) && Overlap(output, input)) {
          return Fault(Describe(output), " overlaps ", Describe(input),
                       WorksInPlace(op_) ? " without lying exactly on it"
                                         : ", and the op does not work in place");
        }
      }
    }
    if (op_ == Op::kArgMax && Overlap(call_.outputs[0], call_.outputs[1])) {
      return Fault("its two outputs overlap");
    }
    return absl::OkStatus();
  }

  absl::Status CheckReserve() const {
    const bool needs = op_ == Op::kWhere || op_ == Op::kGather || IsComparison(op_);
    if (needs && program_.chip.arch == kArch910B &&
        (program_.reserved_bytes < kLibraryUbBytes ||
         program_.ub_top > program_.chip.ub_bytes - kLibraryUbBytes)) {
      return Fault("the library needs the top 8192 B of UB for it, but ", program_.reserved_bytes,
                   " B are reserved and the buffers end at byte ", program_.ub_top);
    }
    return absl::OkStatus();
  }

  const Program& program_;
  Call& call_;
  Op op_;
};

}  // namespace

absl::Status CheckTransfer(const Program& program, const Transfer& transfer) {
  const DeviceTensor& tensor = program.tensors[transfer.tensor];
  const UbTile& tile = program.tiles[transfer.tile];
  if (tensor.width != tile.width) {
    return Fault("it copies between ", NameOf(tensor.dtype), " and ", NameOf(tile.dtype));
  }
  if (transfer.store && tensor.role == v1::GlobalTensor::ROLE_INPUT) {
    return Fault("it writes to an input");
  }
  const auto leaves = [&](int64_t offset, int64_t pitch, int64_t elements) {
    return offset < 0 || (transfer.rows > 1 && pitch < 0) ||
           offset + Wide{transfer.rows - 1} * pitch + transfer.row_elements > elements;
  };
  const auto describe = [&](int64_t offset, int64_t pitch) {
    return absl::StrCat(transfer.rows, " rows of ", transfer.row_elements, " elements, ", pitch,
                        " apart from element ", offset);
  };
  if (leaves(transfer.tensor_offset, transfer.tensor_pitch, tensor.elements)) {
    return Fault(describe(transfer.tensor_offset, transfer.tensor_pitch), ", leave the tensor's ",
                 tensor.elements, " elements");
  }
  // The last row takes all of its last block.
  const int64_t usable = tile.bytes / kBlockBytes * kBlockBytes / tile.width;
  if (leaves(transfer.tile_offset, transfer.tile_pitch, usable)) {
    return Fault(describe(transfer.tile_offset, transfer.tile_pitch), ", leave the tile's ",
                 tile.bytes, " B of ", NameOf(tile.dtype));
  }
  return CheckCopyInstruction(program.chip, transfer, tile.width);
}

absl::Status CheckCall(const Program& program, Call& call) {
  return CallChecker(program, call).Run();
}

int ExpandedRuns(const Call& call) {
  int runs = 0;
  bool expanded = false;
  for (size_t i = 0; i < call.extents.size(); ++i) {
    if (call.extents[i] == 1) continue;
    if (call.inputs[0].strides[i] == 0 && !expanded) ++runs;
    expanded = call.inputs[0].strides[i] == 0;
  }
  return runs;
}

}  // namespace tilesmith::replay
