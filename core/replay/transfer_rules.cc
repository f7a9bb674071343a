#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/error.h"
#include "core/replay/chip_rules.h"
#include "core/replay/fault.h"
#include "core/replay/formula.h"
#include "core/replay/rules.h"

namespace tilesmith::replay {
namespace {

constexpr int64_t kMaxRowsPerCopy = 4095;
constexpr int64_t kMaxPaddedRowBytes = 2'097'151;
constexpr int64_t kMaxBlocksBytes = 65535 * kBlockBytes;

absl::Status CheckCopyInstruction(const Program& program, const Transfer& transfer, DType dtype) {
  const int64_t width = BytesOf(dtype);
  const int64_t row_bytes = transfer.row_elements * width;
  const bool strided = transfer.rows > 1;
  const int64_t gm_gap = strided ? transfer.tensor_pitch * width - row_bytes : 0;
  const int64_t ub_gap =
      strided ? transfer.tile_pitch * width - RoundUp(row_bytes, kBlockBytes) : 0;
  const auto breaks = [&](const char* rule) {
    return Fault(transfer.rows, " rows of ", row_bytes, " B, with gaps of ", gm_gap,
                 " B in GM and ", ub_gap, " B in UB: ", rule);
  };
  if (transfer.rows > kMaxRowsPerCopy) return breaks("a copy has at most 4095 rows");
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
  const ChipRules& rules = program.rules;
  if (!program.chip.has_data_copy_pad || width > rules.padded_element_bytes) {
    return breaks("the chip has no DataCopyPad for this");
  }
  if (row_bytes > kMaxPaddedRowBytes || gm_gap > rules.gm_gap_bytes ||
      ub_gap / kBlockBytes > rules.ub_gap_blocks) {
    return breaks("a length or gap is too long for DataCopyPad");
  }
  return absl::OkStatus();
}

bool RowsLeave(const Transfer& transfer, int64_t offset, int64_t pitch, int64_t elements) {
  return offset < 0 || (transfer.rows > 1 && pitch < 0) ||
         offset + Wide{transfer.rows - 1} * pitch + transfer.row_elements > elements;
}

std::string DescribeRows(const Transfer& transfer, int64_t offset, int64_t pitch) {
  return absl::StrCat(transfer.rows, " rows of ", transfer.row_elements, " elements, ", pitch,
                      " apart from element ", offset);
}

}  // namespace

absl::Status CheckTensorSide(const Program& program, const Transfer& transfer) {
  const DeviceTensor& tensor = program.tensors[transfer.tensor];
  if (transfer.store && tensor.role == v1::GlobalTensor::ROLE_INPUT) {
    return Fault("it writes to an input");
  }
  if (RowsLeave(transfer, transfer.tensor_offset, transfer.tensor_pitch, tensor.elements)) {
    return Fault(DescribeRows(transfer, transfer.tensor_offset, transfer.tensor_pitch),
                 ", leave the tensor's ", tensor.elements, " elements");
  }
  return absl::OkStatus();
}

absl::Status CheckTransfer(const Program& program, const Transfer& transfer,
                           std::vector<Blocks>& footprint) {
  const DeviceTensor& tensor = program.tensors[transfer.tensor];
  const LocalTile& tile = program.tiles[transfer.tile];
  if (tensor.width != tile.width) {
    return Fault("it copies between ", NameOf(tensor.dtype), " and ", NameOf(tile.dtype));
  }
  TS_RETURN_IF_ERROR(CheckTensorSide(program, transfer));
  // The last row takes all of its last block.
  const int64_t usable = tile.bytes / kBlockBytes * kBlockBytes / tile.width;
  if (RowsLeave(transfer, transfer.tile_offset, transfer.tile_pitch, usable)) {
    return Fault(DescribeRows(transfer, transfer.tile_offset, transfer.tile_pitch),
                 ", leave the tile's ", tile.bytes, " B of ", NameOf(tile.dtype));
  }
  TS_RETURN_IF_ERROR(CheckCopyInstruction(program, transfer, tile.dtype));
  const LocalBuffer& buffer = program.buffers[tile.buffer];
  if (!transfer.whole_blocks && !buffer.is_queue()) {
    return Fault("DataCopyPad reaches only VECIN and VECOUT, and ", buffer.name, " is neither");
  }
  const int64_t length = RoundUp(transfer.row_elements * tile.width, kBlockBytes);
  for (int64_t row = 0; row < transfer.rows; ++row) {
    const int64_t begin =
        tile.offset + (transfer.tile_offset + row * transfer.tile_pitch) * tile.width;
    const bool touching = transfer.rows > 1 && transfer.tile_pitch * tile.width == length;
    footprint.push_back(
        {tile.buffer, begin, begin + (touching ? transfer.rows : 1) * length, !transfer.store});
    if (touching) break;
  }
  return absl::OkStatus();
}

}  // namespace tilesmith::replay
