#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/emulator/calls.h"
#include "core/emulator/cube.h"
#include "core/emulator/instructions.h"
#include "core/emulator/lanes.h"

namespace tilesmith::emulator {
namespace {

void CheckRoute(const Core& core, const CopyCall& call) {
  using enum Scope;
  const Scope from = call.src.scope;
  const Scope to = call.dst.scope;
  const bool is_950 = core.arch() == Arch::k3510;
  const bool is_plain = call.op == Op::kDataCopy;
  // A tensor with no buffer is a fault of its own.
  const bool exists = (from <= kUb && to <= kUb) ||
                      (from == kGm && to == kL1 && (is_plain || is_950)) ||
                      (from == kL1 && to == kGm && is_plain && !is_950);
  if (!exists) {
    core.Fail(FaultKind::kPlacement, "has no emulated path from ", NameOf(from), " to ", NameOf(to),
              " on this chip");
  }
  if (call.src.type != call.dst.type)
    core.Fail(FaultKind::kDType, "converts only on the way to the bias table");
}

void CheckCopy(const Core& core, const CopyCall& call) {
  const int size = SizeOf(call.src.type);
  const bool is_padded = call.op == Op::kDataCopyPad;
  core.CheckType(call.op, call.src.type);
  core.CheckRange("a row count of", call.rows, 0, 4095);
  core.CheckRange("a row, in bytes, of", call.row_bytes, 0, 2097151);
  if (call.row_bytes % size != 0)
    core.Fail(FaultKind::kAlignment, "has rows of ", call.row_bytes, " B, which splits an element");

  const auto check_side = [&](const Tensor& tensor, int64_t gap, bool is_source) {
    const bool in_gm = tensor.scope == Scope::kGm;
    core.CheckAligned(is_source ? "source" : "destination", tensor,
                      !in_gm      ? kBlockBytes
                      : is_padded ? 1
                                  : size);
    if (!is_padded || core.arch() == Arch::k2201) return;
    core.CheckRange(is_source ? "a source gap of" : "a destination gap of", gap,
                    in_gm && is_source ? -call.row_bytes : 0,
                    in_gm ? (int64_t{1} << 40) - 1 : 65535);
  };
  check_side(call.src, call.src_gap, true);
  check_side(call.dst, call.dst_gap, false);

  core.CheckRange("left padding, in bytes, of", call.left_elements * size, 0, kBlockBytes);
  core.CheckRange("right padding, in bytes, of", call.right_elements * size, 0, kBlockBytes);
  if (size == 8 && call.fill != 0) core.Fail(FaultKind::kRange, "can pad 8 B types only with 0");
}

}  // namespace

void RunCopy(Core& core, const CopyCall& call) {
  if (call.src.scope == Scope::kL1 && call.dst.scope >= Scope::kBias) {
    RunTableCopy(core, call);
    return;
  }
  CheckRoute(core, call);
  CheckCopy(core, call);
  if (call.rows == 0 || call.row_bytes == 0) return;
  const int size = SizeOf(call.src.type);
  const Pipe pipe = call.src.scope == Scope::kGm   ? Pipe::kMte2
                    : call.dst.scope == Scope::kGm ? Pipe::kMte3
                                                   : Pipe::kV;
  core.Issue(pipe, Overlap::kReadThenWrite);

  const int64_t left = call.left_elements * size;
  const int64_t ub_row =
      DivideUp(left + call.row_bytes + call.right_elements * size, kBlockBytes) * kBlockBytes;
  const auto pitch = [&](const Tensor& tensor, int64_t gap) {
    const bool counts_bytes = tensor.scope == Scope::kGm && call.op == Op::kDataCopyPad;
    return counts_bytes ? call.row_bytes + gap : ub_row + gap * kBlockBytes;
  };

  // A load writes its rows' last blocks whole, with junk unless it was asked to pad them.
  std::vector<uint8_t> data(ub_row);
  std::vector<uint8_t> known(ub_row);
  if (call.fills && call.left_elements + call.right_elements > 0) {
    for (int64_t i = 0; i < ub_row; i += size) StoreBits(&data[i], size, call.fill);
    std::ranges::fill(known, 0xFF);
  }
  for (int64_t row = 0; row < call.rows; ++row) {
    const int64_t from = row * pitch(call.src, call.src_gap);
    const int64_t to = row * pitch(call.dst, call.dst_gap);
    const int64_t shift = call.dst.address + to - call.src.address - from;
    if (pipe == Pipe::kV && shift != 0 && shift > -ub_row && shift < ub_row)
      core.Fail(FaultKind::kOverlap, "has a destination that partly overlaps its source");
    core.Read(call.src, from, call.row_bytes, &data[left], &known[left]);
    core.Write(call.dst, to, pipe == Pipe::kMte3 ? call.row_bytes : ub_row, data.data(),
               known.data());
  }

  const int64_t bytes = call.rows * call.row_bytes;
  core.Charge(pipe, pipe == Pipe::kV
                        ? InstructionOf(call.op).Cycles(size, DivideUp(bytes, kRepeatBytes))
                    : call.dst.scope == Scope::kL1
                        ? L1LoadCycles(core.arch(), call.rows, call.row_bytes, /*aligned=*/true)
                        : CopyCycles(core.arch(), bytes));
}

}  // namespace tilesmith::emulator
