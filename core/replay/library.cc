// The vendor library's dtypes and scratch sizes, from CANN AutoFuse (cann/graph-autofusion at
// 8d0b4fbc, ascir/). It sizes scratch from padded tiles, and a call's extents are at most those, so
// each size here is a lower bound.
#include <algorithm>
#include <initializer_list>

#include "core/replay/fault.h"
#include "core/replay/rules.h"

namespace tilesmith::replay {
namespace {

constexpr int64_t kScratchFloor = 8192;

bool Among(DType dtype, std::initializer_list<DType> dtypes) {
  return std::ranges::count(dtypes, dtype) > 0;
}

DType AsStored(DType dtype) { return dtype == DType::kBool ? DType::kUint8 : dtype; }

bool CastsOn910B(DType from, DType to) {
  using enum DType;
  switch (from) {
    case kFloat32:
      return Among(to, {kFloat32, kFloat16, kInt64, kInt32, kInt16, kBfloat16});
    case kFloat16:
      return Among(to, {kFloat32, kInt32, kInt16, kInt8, kUint8, kInt64});
    case kUint8:
      return Among(to, {kFloat16, kFloat32, kInt32, kInt16, kInt8});
    case kInt8:
      return Among(to, {kFloat16, kUint8});
    case kInt16:
      return Among(to, {kFloat16, kFloat32, kUint16});
    case kInt32:
      return Among(to, {kFloat32, kInt64, kInt16, kFloat16, kUint32});
    case kInt64:
    case kBfloat16:
      return Among(to, {kInt32, kFloat32});
    case kUint16:
      return to == kInt16;
    case kUint32:
      return to == kInt32;
    default:
      return from == kUint64 && to == kInt64;
  }
}

bool RunsOn910B(Op op, DType dtype) {
  using enum DType;
  using enum Op;
  const bool real = dtype == kFloat16 || dtype == kFloat32;
  switch (op) {
    case kAbs:
    case kRelu:
    case kSign:
    case kPow:
    case kLess:
      return real || dtype == kInt32;
    case kAdd:
    case kSub:
    case kMul:
    case kMin:
    case kMax:
    case kNeg:
      return real || Among(dtype, {kInt16, kInt32});
    case kBitwiseAnd:
      return Among(dtype, {kUint8, kInt16, kUint16, kInt32});
    case kAnd:
    case kOr:
    case kNot:
      return real || Among(dtype, {kUint8, kInt16, kInt32});
    case kWhere:
      return real || Among(dtype, {kInt16, kInt32, kInt64});
    case kReduceSum:
    case kArgMax:
      return Among(dtype, {kFloat32, kInt32});
    case kReduceProd:
      return dtype == kFloat32;
    case kTranspose:
    case kGather:
      return BytesOf(dtype) == 2 || BytesOf(dtype) == 4;
    default:
      return FamilyOf(op) == Family::kCopy || real ||
             (IsComparison(op) && Among(dtype, {kInt32, kInt64}));
  }
}

// 255 repeats and one block.
int64_t Capped(int64_t bytes) { return std::min<int64_t>(bytes, 65312); }

// The elements that the first view among the inputs holds.
int64_t FirstInputElements(const Call& call) {
  const auto view = std::ranges::find_if(call.inputs, &Operand::is_view);
  int64_t elements = 1;
  for (size_t i = 0; view != call.inputs.end() && i < call.extents.size(); ++i) {
    if (view->strides[i] != 0) elements *= call.extents[i];
  }
  return elements;
}

// The call's scratch, then the loop's.
Shape ReductionScratch(const Call& call) {
  int64_t kept = 1;
  int64_t reduced = 1;
  std::optional<bool> last_is_reduced;
  for (size_t i = call.extents.size(); i-- > 0;) {
    if (call.extents[i] == 1) continue;
    (call.reduced[i] ? reduced : kept) *= call.extents[i];
    if (last_is_reduced) continue;
    last_is_reduced = call.reduced[i];
    (call.reduced[i] ? reduced : kept) = RoundUp(call.extents[i], 8);
  }
  const Op op = call.operation.op;
  const int64_t width = std::max<int64_t>(4, BytesOf(call.operation.operands));
  const bool along_rows = last_is_reduced.value_or(false);
  const int64_t row = width * (along_rows ? RoundUp(kept, 8) : kept);
  int64_t bytes = width * kept * reduced;
  if (op == Op::kArgMax) return {bytes, 2 * row, row};
  if (along_rows && (op == Op::kReduceSum || op == Op::kReduceProd)) bytes += 32;
  return {op == Op::kReduceProd ? bytes + 256 : bytes, row};
}

int64_t ComparisonScratch(const Call& call, int64_t elements) {
  const DType dtype = call.operation.operands;
  const int64_t width = BytesOf(dtype);
  const bool ordering = call.operation.op != Op::kEqual && call.operation.op != Op::kNotEqual;
  const int64_t last = call.extents.empty() ? 1 : call.extents.back();
  if (call.elements == last) return Capped((width == 8 ? 40 : width) * elements);
  // With the leading extents taken as one.
  const int64_t rows = call.elements / last;
  const int64_t outermost = call.extents[0];
  if (width == 8)
    return ordering ? 40 * outermost * RoundUp(last, 32) : Capped(512 * outermost + 256);
  if (ordering && !IsFloat(dtype)) return Capped(256 * outermost);
  return Capped(std::max(288 * last * (rows / outermost),
                         32 * outermost / width + 128 * (2 * outermost + width - 1) / width));
}

int64_t BroadcastScratch(const Call& call, int64_t elements) {
  if (call.form != v1::FORM_ONE_RUN && call.form != v1::FORM_TWO_RUNS) return 0;
  const int64_t width = BytesOf(call.operation.operands);
  if (call.extents.empty() || call.extents.back() == 1 || call.inputs[0].strides.back() != 0) {
    return kScratchFloor;
  }
  if (width == 1) return kScratchFloor + 2 * RoundUp(elements, 16) + 2 * RoundUp(call.elements, 16);
  return kScratchFloor + (ExpandedRuns(call) == 2 ? width * call.elements : 0);
}

int64_t CastScratch(const Call& call, int64_t elements) {
  const DType from = AsStored(call.operation.operands);
  const DType to = call.operation.result;
  if (from == DType::kUint8 && to != DType::kFloat16) return RoundUp(2 * elements, 32);
  const bool half_and_long = Among(DType::kInt64, {from, to}) && Among(DType::kFloat16, {from, to});
  return half_and_long ? RoundUp(4 * elements, 32) : kScratchFloor;
}

int64_t ScratchOn910B(const Program& program, const Call& call) {
  using enum Op;
  const int64_t elements = FirstInputElements(call);
  const int64_t width = BytesOf(call.operation.operands);
  switch (call.operation.op) {
    case kTranspose:
    case kTanh:
    case kSign:
    case kReciprocal:
    case kClip:
    case kAnd:
    case kOr:
    case kBitwiseAnd:
      return kScratchFloor;
    case kSub:
    case kDiv:
      return call.inputs[1].is_view() ? 32 : kScratchFloor;
    case kGelu:
    case kRsqrt:
    case kPow:
      return Capped(width * elements);
    case kSigmoid:
      return 256;
    case kErf:
      return (width == 2 ? 16 : 12) * elements;
    case kAbs:
      return IsFloat(call.operation.operands) ? kScratchFloor : Capped(4 * elements);
    case kNot:
      return Capped(2 * elements + 32);
    case kIsNaN:
      return Capped(std::max(kScratchFloor, width * elements + 32));
    case kWhere:
      return Capped((1 + 2 * width) * elements);
    case kCast:
      return CastScratch(call, elements);
    case kBroadcast:
      return BroadcastScratch(call, elements);
    case kGather:
      return std::clamp<int64_t>(
          width * call.table_extent + (program.tiles[call.inputs[1].tile].width == 4 ? 4 : 12) *
                                          (call.extents.empty() ? 1 : call.extents.back()),
          81920, 136192);
    default:
      return IsComparison(call.operation.op) ? ComparisonScratch(call, elements) : 0;
  }
}

int64_t ScratchOn950(const Call& call) {
  const DType dtype = call.operation.operands;
  const int64_t width = BytesOf(dtype);
  if (call.operation.op == Op::kTranspose) return width * call.elements;
  if (call.operation.op == Op::kGather) return 32;
  if (call.operation.op != Op::kPow || dtype == DType::kInt32) return 0;
  return Capped((width == 4 ? 3 : 6) * RoundUp(width * FirstInputElements(call), 32));
}

}  // namespace

absl::Status CheckNative(const Program& program, const Call& call) {
  if (program.chip.arch != kArch910B) return absl::OkStatus();
  const Operation& operation = call.operation;
  if (operation.op == Op::kCast
          ? CastsOn910B(AsStored(operation.operands), AsStored(operation.result))
          : RunsOn910B(operation.op, AsStored(operation.operands))) {
    return absl::OkStatus();
  }
  return Fault("the chip has no ", InfoOf(operation.op).name, " from ", NameOf(operation.operands),
               " to ", NameOf(operation.result));
}

absl::Status CheckScratch(const Program& program, Call& call) {
  const bool is_950 = program.chip.arch == kArch950;
  Shape needs = (FamilyOf(call.operation.op) == Family::kReduction)
                    ? ReductionScratch(call)
                    : Shape{is_950 ? ScratchOn950(call) : ScratchOn910B(program, call)};
  // Given no scratch for the call, the 950 reduces in its input. Three tiles for an ArgMax may be
  // the loop's alone.
  const size_t given = call.scratch.size();
  call.spoils_input = is_950 && (FamilyOf(call.operation.op) == Family::kReduction) &&
                      (given < needs.size() || (call.operation.op == Op::kArgMax && given == 3 &&
                                                program.tiles[call.scratch[0]].bytes < needs[0]));
  if (call.spoils_input) needs.erase(needs.begin());
  for (size_t i = 0; i < needs.size(); ++i) {
    if (needs[i] == 0) continue;
    if (i >= given) return Fault("it lacks scratch ", i, ", of ", needs[i], " B");
    const UbTile& tile = program.tiles[call.scratch[i]];
    if (tile.bytes < needs[i]) {
      return Fault("its scratch ", tile.name, " has ", tile.bytes, " B, and needs ", needs[i]);
    }
    const UbBuffer& buffer = program.buffers[tile.buffer];
    if (buffer.position != v1::LocalBuffer::POSITION_VECCALC || buffer.bytes < kScratchFloor) {
      return Fault("its scratch ", tile.name, " is not in a plain buffer of at least 8192 B");
    }
  }
  return absl::OkStatus();
}

}  // namespace tilesmith::replay
