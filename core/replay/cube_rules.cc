// The forms that program.proto allows a cube core's steps.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/error.h"
#include "core/replay/chip_rules.h"
#include "core/replay/fault.h"
#include "core/replay/fractals.h"
#include "core/replay/rules.h"

namespace tilesmith::replay {
namespace {

constexpr int64_t kMaxMultiplySide = 4095;
constexpr int64_t kMaxStoredRows = 8192;
constexpr int64_t kMaxStorePitch = (int64_t{1} << 32) - 1;
constexpr int64_t kBiasBlockBytes = 64;
// Above any side of a matrix on chip, and low enough that their products cannot wrap.
constexpr int64_t kMaxSide = int64_t{1} << 24;

class CubeChecker {
 public:
  CubeChecker(const Program& program, std::vector<Blocks>& footprint)
      : program_(program), footprint_(footprint) {}

  absl::Status CheckLoad(const Transfer& load) {
    const LocalTile& tile = program_.tiles[load.tile];
    TS_RETURN_IF_ERROR(CheckTensorSide(program_, load));
    TS_RETURN_IF_ERROR(CheckSame(program_.tensors[load.tensor].dtype, tile.dtype));
    return TouchMatrix(tile, load.tile_row, load.rows, 0, load.row_elements, true);
  }

  absl::Status CheckClear(const LocalTile& tile) {
    return TouchStart(tile, RoundUp(tile.bytes, kBlockBytes) / tile.width, true);
  }

  absl::Status CheckMove(const MatrixMove& move) {
    const LocalTile& source = program_.tiles[move.source];
    const LocalTile& target = program_.tiles[move.target];
    TS_RETURN_IF_ERROR(CheckSame(source.dtype, target.dtype));
    TS_RETURN_IF_ERROR(CheckSides({move.extent, move.depth}, kMaxSide));
    const int64_t side = FlippedSide(source);
    TS_RETURN_IF_ERROR(CheckMultiple("firstDepth", move.first_depth, side));
    TS_RETURN_IF_ERROR(CheckMultiple("extent", move.extent, kFractalRows));
    if (program_.buffers[target.buffer].scope == v1::SCOPE_BT) return CheckBiasMove(move);
    if (move.transposed && move.extent < side)
      return Fault("its extent is ", move.extent, ", which is less than a square of ", side);
    const OperandLayout layout = LayoutOf(program_, move);
    const int64_t moved = RoundUp(move.extent, move.transposed ? side : 1);
    TS_RETURN_IF_ERROR(
        move.transposed
            ? TouchMatrix(source, move.first_depth, layout.depth, 0, moved, false)
            : TouchMatrix(source, 0, move.extent, move.first_depth, layout.depth, false));
    return TouchStart(target, moved * layout.depth, true);
  }

  absl::Status CheckMultiply(const Multiply& multiply) {
    const LocalTile& left = program_.tiles[multiply.left];
    const LocalTile& right = program_.tiles[multiply.right];
    const LocalTile& sums = program_.tiles[multiply.sums];
    const bool has_dtype = left.dtype == DType::kInt8 || (IsFloat(left.dtype) && left.width <= 4);
    if (!has_dtype || right.dtype != left.dtype ||
        sums.dtype != (IsFloat(left.dtype) ? DType::kFloat32 : DType::kInt32)) {
      return Fault("the cube cannot multiply ", NameOf(left.dtype), " by ", NameOf(right.dtype),
                   " into ", NameOf(sums.dtype));
    }
    TS_RETURN_IF_ERROR(CheckSides({multiply.m, multiply.n, multiply.k}, kMaxMultiplySide));
    TS_RETURN_IF_ERROR(CheckMultiple("m", multiply.m, kFractalRows));
    TS_RETURN_IF_ERROR(CheckMultiple("n", multiply.n, kFractalRows));
    if (multiply.pads_depth &&
        (program_.rules.cube == LeftLayout::kNz || left.dtype != DType::kFloat32)) {
      return Fault("the chip has no padsDepth for ", NameOf(left.dtype));
    }
    TS_RETURN_IF_ERROR(
        TouchStart(left, multiply.m * LeftLayoutOf(program_, multiply).depth, false));
    TS_RETURN_IF_ERROR(
        TouchStart(right, multiply.n * RightLayoutOf(program_, multiply).depth, false));
    if (multiply.bias && multiply.starts != 0) {
      TS_RETURN_IF_ERROR(CheckSame(program_.tiles[*multiply.bias].dtype, sums.dtype));
      TS_RETURN_IF_ERROR(TouchStart(program_.tiles[*multiply.bias], multiply.n, false));
    }
    return TouchStart(sums, multiply.m * multiply.n, true);
  }

  absl::Status CheckStore(const Transfer& store) {
    const LocalTile& tile = program_.tiles[store.tile];
    const DType dtype = program_.tensors[store.tensor].dtype;
    TS_RETURN_IF_ERROR(CheckTensorSide(program_, store));
    const bool narrows = tile.dtype == DType::kFloat32 && IsFloat(dtype) && BytesOf(dtype) == 2;
    if (!narrows) TS_RETURN_IF_ERROR(CheckSame(tile.dtype, dtype));
    TS_RETURN_IF_ERROR(CheckSides({store.row_elements}, kMaxMultiplySide));
    TS_RETURN_IF_ERROR(CheckSides({store.tile_rows}, kMaxStoredRows));
    TS_RETURN_IF_ERROR(CheckMultiple("tileRows", store.tile_rows, kFractalRows));
    if (store.rows > store.tile_rows) {
      return Fault("it stores ", store.rows, " rows of a tile that has ", store.tile_rows);
    }
    if (store.rows > 1 &&
        (store.tensor_pitch < store.row_elements || store.tensor_pitch > kMaxStorePitch)) {
      return Fault("Fixpipe cannot put rows of ", store.row_elements, " elements ",
                   store.tensor_pitch, " apart");
    }
    return TouchStart(tile, store.tile_rows * RoundUp(store.row_elements, kFractalRows), false);
  }

 private:
  static absl::Status CheckSame(DType from, DType to) {
    if (from == to) return absl::OkStatus();
    return Fault("it cannot turn ", NameOf(from), " into ", NameOf(to));
  }

  static absl::Status CheckSides(std::initializer_list<int64_t> sides, int64_t most) {
    if (std::max(sides) <= most) return absl::OkStatus();
    return Fault("it has a side of ", std::max(sides), ", and the instruction takes ", most);
  }

  static absl::Status CheckMultiple(const char* name, int64_t value, int64_t step) {
    if (value % step == 0) return absl::OkStatus();
    return Fault("its ", name, " is ", value, ", which is no multiple of ", step);
  }

  absl::Status CheckBiasMove(const MatrixMove& move) {
    const LocalTile& source = program_.tiles[move.source];
    if (move.depth != 1 || move.first_depth != 0 || move.transposed || source.rows != 1 ||
        source.width * kFractalRows != kBiasBlockBytes) {
      return Fault("the bias table takes only the start of one row of float32 or int32");
    }
    TS_RETURN_IF_ERROR(TouchMatrix(source, 0, 1, 0, move.extent, false));
    return TouchStart(program_.tiles[move.target], move.extent, true);
  }

  // The first `elements` of a tile.
  absl::Status TouchStart(const LocalTile& tile, int64_t elements, bool writes) {
    const int64_t bytes = elements * tile.width;
    if (bytes > tile.bytes) {
      return Fault("it ", writes ? "writes " : "reads ", bytes, " B of ", tile.name, " in ",
                   program_.buffers[tile.buffer].memory, ", which has ", tile.bytes);
    }
    footprint_.push_back({tile.buffer, tile.offset, tile.offset + bytes, writes});
    return absl::OkStatus();
  }

  // A part of a matrix in L1, in whole blocks.
  absl::Status TouchMatrix(const LocalTile& tile, int64_t first_row, int64_t rows,
                           int64_t first_column, int64_t columns, bool writes) {
    if (first_row < 0 || first_column < 0 || rows > tile.rows - first_row ||
        columns > tile.columns - first_column) {
      return Fault(rows, " x ", columns, " elements from (", first_row, ", ", first_column,
                   ") leave the ", tile.rows, " x ", tile.columns, " of ", tile.name, " in L1");
    }
    const size_t earlier = footprint_.size();
    for (int64_t column = 0; rows > 0 && column < columns; column += BlockElements(tile)) {
      const int64_t begin =
          tile.offset + PlaceInL1(tile, first_row, first_column + column) * tile.width;
      if (footprint_.size() == earlier || footprint_.back().end != begin)
        footprint_.push_back({tile.buffer, begin, begin, writes});
      footprint_.back().end += rows * kBlockBytes;
    }
    return absl::OkStatus();
  }

  const Program& program_;
  std::vector<Blocks>& footprint_;
};

}  // namespace

absl::Status CheckCubeStep(const Program& program, Step& step) {
  CubeChecker checker(program, step.footprint);
  if (step.move) return checker.CheckMove(*step.move);
  if (step.multiply) return checker.CheckMultiply(*step.multiply);
  if (!step.transfer) return checker.CheckClear(program.tiles[step.target]);
  return step.transfer->store ? checker.CheckStore(*step.transfer)
                              : checker.CheckLoad(*step.transfer);
}

}  // namespace tilesmith::replay
