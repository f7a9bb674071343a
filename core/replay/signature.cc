#include "core/replay/signature.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <optional>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/error.h"
#include "core/replay/fault.h"
#include "core/replay/meaning.h"

namespace tilesmith::replay {
namespace {

// Which axes a call may work along.
enum class Along : uint8_t { kNone, kOne, kLast, kOneAtAnEnd, kRunAtAnEnd };

struct Signature {
  int least_inputs = 1;
  int most_inputs = 1;
  int least_outputs = 1;
  int most_outputs = 1;
  Along along = Along::kNone;
  // A second input holds indices, and so does a second output.
  bool has_indices = false;
  bool takes_scalars = false;
};

// Nothing for an op that only graphs have.
std::optional<Signature> SignatureOf(const Call& call) {
  const Op op = call.operation.op;
  switch (FamilyOf(op)) {
    case Family::kElementwise: {
      const int inputs = RowOf(op).most_inputs == kVariadic ? 2 : RowOf(op).most_inputs;
      return Signature{.least_inputs = inputs, .most_inputs = inputs, .takes_scalars = true};
    }
    case Family::kReduction:
      if (op == Op::kReduceMean || GivesBool(MeaningOf(op).fold)) break;
      return op == Op::kArgMax ? Signature{1, 2, 2, 2, Along::kOneAtAnEnd, true}
                               : Signature{.along = Along::kRunAtAnEnd};
    case Family::kCumSum:
      return Signature{1, 1, call.accumulate ? 2 : 1, 2, Along::kOne};
    case Family::kTopK:
      return Signature{1, 2, 2, 2, Along::kLast, true};
    case Family::kGather:
    case Family::kGatherElements:
      return Signature{.least_inputs = 2, .most_inputs = 2, .has_indices = true};
    case Family::kIota:
      return Signature{.least_inputs = 0, .most_inputs = 0};
    case Family::kTranspose:
    case Family::kCopy:
      return Signature{.takes_scalars = op == Op::kDuplicate};
    case Family::kScatter:
    case Family::kReshape:
    case Family::kSlice:
    case Family::kConcat:
    case Family::kExpand:
    case Family::kConstant:
    case Family::kMatMul:
    case Family::kGroupedMatMul:
    case Family::kAttention:
    case Family::kInput:
      break;
  }
  return std::nullopt;
}

bool MayWorkAlong(Along along, const Call& call) {
  const std::vector<bool>& reduced = call.reduced;
  const auto count = std::ranges::count(reduced, true);
  const bool at_an_end =
      std::ranges::is_sorted(reduced) || std::ranges::is_sorted(reduced, std::greater());
  switch (along) {
    case Along::kNone:
      return count == 0 && !call.accumulate;
    case Along::kOne:
      return count <= 1;
    case Along::kLast:
      return count == 1 && reduced.back();
    case Along::kOneAtAnEnd:
      return count <= 1 && at_an_end;
    case Along::kRunAtAnEnd:
      return at_an_end;
  }
  std::abort();
}

absl::Status CheckOperands(const Signature& signature, const Call& call) {
  const int64_t inputs = std::ssize(call.inputs);
  const int64_t outputs = std::ssize(call.outputs);
  if (inputs < signature.least_inputs || inputs > signature.most_inputs ||
      outputs < signature.least_outputs || outputs > signature.most_outputs ||
      call.extents.empty()) {
    return Fault("it has ", inputs, " inputs, ", outputs, " outputs and ", call.extents.size(),
                 " extents");
  }
  for (int64_t i = 0; i < inputs; ++i) {
    const Operand& input = call.inputs[i];
    if (input.kind == v1::Operand::KIND_NOT_SET || (!signature.takes_scalars && !input.is_view())) {
      return Fault("input ", i, " is blank, or a scalar where a view is needed");
    }
  }
  if (!MayWorkAlong(signature.along, call)) {
    return Fault("it cannot reduce or accumulate along those axes");
  }
  return absl::OkStatus();
}

bool DTypesAgree(const Program& program, const Signature& signature, const Call& call) {
  const Op op = call.operation.op;
  const DType data = call.operation.operands;
  const DType result = call.operation.result;
  const auto is_mask = [](DType dtype) { return dtype == DType::kBool || dtype == DType::kUint8; };
  const auto same = [&](DType a, DType b) { return a == b || (is_mask(a) && is_mask(b)); };
  const auto holds = [&](const Operand& view, size_t place, DType wanted) {
    const DType dtype = program.tiles[view.tile].dtype;
    return place == 1 && signature.has_indices ? dtype == DType::kInt64 || dtype == DType::kInt32
                                               : same(dtype, wanted);
  };
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.inputs[i].is_view() && !holds(call.inputs[i], i, call.DTypeOfInput(i))) return false;
  }
  if (call.outputs.size() == 2 && !holds(call.outputs[1], 1, result)) return false;
  if (FamilyOf(op) == Family::kCopy) return BytesOf(data) == BytesOf(result);
  return op == Op::kCast || same(GivesBool(op) ? DType::kBool : data, result);
}

}  // namespace

absl::Status CheckSignature(const Program& program, const Call& call) {
  const std::optional<Signature> signature = SignatureOf(call);
  if (!signature) return Fault("no call has that op");
  TS_RETURN_IF_ERROR(CheckOperands(*signature, call));
  if (DTypesAgree(program, *signature, call)) return absl::OkStatus();
  return Fault("its operands' dtypes do not agree, with ", NameOf(call.operation.operands),
               " in and ", NameOf(call.operation.result), " out");
}

}  // namespace tilesmith::replay
