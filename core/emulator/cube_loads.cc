// What fills L1, and the two tables that are loaded from it.
#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/emulator/cube.h"
#include "core/emulator/instructions.h"
#include "core/emulator/lanes.h"

namespace tilesmith::emulator {
namespace {

void CheckNd2Nz(const Core& core, const Nd2NzCall& call) {
  core.CheckType(Op::kNd2Nz, call.src.type);
  core.CheckScope("destination", call.dst, {Scope::kL1});
  core.CheckAligned("destination", call.dst);
  core.CheckRange("a matrix count of", call.matrices, 0, 4095);
  core.CheckRange("a row count of", call.rows, 0, 16384);
  core.CheckRange("a column count of", call.columns, 0, 65535);
  if (call.matrices * call.rows * call.columns == 0) return;
  // The 950's instruction takes the source's strides as 40 bits.
  const int64_t most =
      core.arch() == Arch::k2201 ? 65535 : ((int64_t{1} << 40) - 1) / SizeOf(call.src.type);
  core.CheckRange("srcDValue", call.src_pitch, 1, most);
  core.CheckRange("dstNzC0Stride", call.dst_block_stride, 1, 16384);
  core.CheckRange("dstNzNStride", call.dst_row_stride, 1, 16384);
  if (call.matrices == 1) return;
  core.CheckRange("srcNdMatrixStride", call.src_matrix_stride, 0, most);
  core.CheckRange("dstNzMatrixStride", call.dst_matrix_stride, 0, 16384);
  core.CheckAligned("dstNzMatrixStride",
                    {.address = call.dst_matrix_stride * SizeOf(call.src.type)});
}

void CheckBiasCopy(const Core& core, const CopyCall& call) {
  const Type from = call.src.type;
  const bool is_950 = core.arch() == Arch::k3510;
  const bool widens = from == Type::kHalf || (from == Type::kBfloat16 && is_950);
  if (call.dst.type != (widens ? Type::kFloat : from) ||
      !Types{Type::kFloat, Type::kInt32}.Has(call.dst.type)) {
    core.Fail(FaultKind::kDType, "cannot load the bias table with ", NameOf(call.dst.type),
              " from ", NameOf(from), " on this chip");
  }
  if (is_950 && !widens && call.row_bytes % (2 * kBlockBytes) != 0)
    core.Fail(FaultKind::kAlignment, "needs an even blockLen for a bias of ", NameOf(from));
}

}  // namespace

void RunNd2Nz(Core& core, const Nd2NzCall& call) {
  CheckNd2Nz(core, call);
  if (call.matrices * call.rows * call.columns == 0) return;
  core.Issue(Pipe::kMte2, Overlap::kWriteOnce);
  const int size = SizeOf(call.src.type);
  const int64_t blocks = DivideUp(call.columns * size, kBlockBytes);
  // A row's last block is filled up with zeros.
  std::vector<uint8_t> data(blocks * kBlockBytes);
  std::vector<uint8_t> known(blocks * kBlockBytes, 0xFF);
  for (int64_t matrix = 0; matrix < call.matrices; ++matrix) {
    for (int64_t row = 0; row < call.rows; ++row) {
      core.Read(call.src, (matrix * call.src_matrix_stride + row * call.src_pitch) * size,
                call.columns * size, data.data(), known.data());
      const int64_t to =
          matrix * call.dst_matrix_stride * size + row * call.dst_row_stride * kBlockBytes;
      for (int64_t block = 0; block < blocks; ++block) {
        core.WriteBlock(call.dst, to + block * call.dst_block_stride * kBlockBytes, kWholeBlock,
                        &data[block * kBlockBytes], &known[block * kBlockBytes]);
      }
    }
  }
  const bool aligned = (call.src.address | call.src_pitch * size) % kBlockBytes == 0;
  core.Charge(Pipe::kMte2,
              L1LoadCycles(core.arch(), call.matrices * call.rows, call.columns * size, aligned));
}

void RunFill(Core& core, const FillCall& call) {
  using enum Scope;
  core.CheckType(Op::kFill, call.dst.type);
  core.CheckScope("destination", call.dst,
                  core.arch() == Arch::k2201 ? Scopes{kL1, kL0A, kL0B} : Scopes{kL1});
  const bool in_l1 = call.dst.scope == kL1;
  const int64_t unit = in_l1 ? kBlockBytes : kFractalBytes;
  core.CheckAligned("destination", call.dst, unit);
  core.CheckRange("repeatTimes", call.repeats, 0, 32767);
  core.CheckRange("blockNum", call.length, 0, 32767);
  core.CheckRange("dstGap", call.gap, 0, 32767);
  if (call.repeats * call.length == 0) return;
  const Pipe pipe = in_l1 ? Pipe::kMte2 : Pipe::kMte1;
  core.Issue(pipe);
  const int size = SizeOf(call.dst.type);
  const int64_t bytes = call.length * unit;
  std::vector<uint8_t> data(bytes);
  const std::vector<uint8_t> known(bytes, 0xFF);
  for (int64_t i = 0; i < bytes; i += size) StoreBits(&data[i], size, call.bits);
  for (int64_t i = 0; i < call.repeats; ++i)
    core.Write(call.dst, i * (bytes + call.gap * unit), bytes, data.data(), known.data());
  core.Charge(pipe, MoveCycles(core.arch(), call.dst.scope, call.repeats * bytes));
}

void RunTableCopy(Core& core, const CopyCall& call) {
  const bool is_bias = call.dst.scope == Scope::kBias;
  if (is_bias) {
    CheckBiasCopy(core, call);
  } else if (call.src.type != Type::kUint64 || call.dst.type != Type::kUint64) {
    core.Fail(FaultKind::kDType, "loads the fixpipe buffer only with uint64_t");
  }
  const int64_t alignment = is_bias ? 64 : 128;
  core.CheckAligned("source", call.src);
  core.CheckAligned("destination", call.dst, alignment);
  // The manual's accounts of the gaps contradict each other.
  core.CheckRange("a row count of", call.rows, 0, 1);
  // The unit of blockLen, in the source. For the 950's fixpipe buffer the manual says 64 B, but the
  // vendor's library doubles the length.
  const int64_t unit = is_bias && core.arch() == Arch::k3510 ? kBlockBytes : alignment;
  const int64_t bytes = call.rows * (call.by_count ? call.row_bytes / unit * unit
                                                   : call.row_bytes / kBlockBytes * unit);
  if (bytes == 0) return;
  const Pipe pipe = is_bias ? Pipe::kMte1 : Pipe::kFix;
  core.Issue(pipe);
  std::vector<uint8_t> data(bytes);
  std::vector<uint8_t> known(bytes);
  core.Read(call.src, 0, bytes, data.data(), known.data());
  if (call.src.type != call.dst.type) {
    data.resize(2 * bytes);
    known.resize(2 * bytes);
    for (int64_t i = bytes / 2 - 1; i >= 0; --i) {
      const double value = DecodeReal(call.src.type, LoadBits(&data[2 * i], 2));
      StoreBits(&data[4 * i], 4, EncodeReal(Type::kFloat, value));
      StoreBits(&known[4 * i], 4, LoadBits(&known[2 * i], 2) == AllBits(2) ? AllBits(4) : 0);
    }
  }
  core.Write(call.dst, 0, std::ssize(data), data.data(), known.data());
  core.Charge(pipe, MoveCycles(core.arch(), call.dst.scope, bytes));
}

}  // namespace tilesmith::emulator
