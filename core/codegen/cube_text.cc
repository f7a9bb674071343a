#include "core/codegen/cube_text.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/codegen/call_text.h"

namespace tilesmith {
namespace {

std::string Invocation(const std::string& function, const std::vector<std::string>& arguments) {
  return absl::StrCat(function, "(", absl::StrJoin(arguments, ", "), ");");
}

const char* Truth(bool value) { return value ? "true" : "false"; }

const char* ConversionTo(DType dtype) {
  return dtype == DType::kFloat16 ? "F322F16" : dtype == DType::kBfloat16 ? "F322BF16" : "NoQuant";
}

}  // namespace

// A lease may outlast the block of its Advance, so each use asks the queue for its current copy.
std::string CubeText::TileOf(TileId id) const {
  const ir::Tile& tile = program.tiles[id];
  return absl::StrCat(program.buffers[tile.buffer].name, ".Tile<", DeviceTypeName(tile.dtype),
                      ">()");
}

std::string CubeText::ShapeOf(TileId id) const {
  const ir::MatrixLayout& matrix = program.tiles[id].matrix.value();
  const std::string rows = text(matrix.rows);
  return absl::StrCat("{", rows, ", ", text(matrix.columns), "}");
}

std::string CubeText::Of(const ir::MatrixLoad& load) const {
  return Invocation(
      absl::StrCat("LoadMatrix<", cube.max_row_elements, ">"),
      {TileOf(load.tile), ShapeOf(load.tile), text(load.tile_row),
       tensor_at(load.tensor, load.offset), text(load.rows), text(load.columns), text(load.pitch)});
}

std::string CubeText::Of(const ir::MatrixClear& clear) const {
  return Invocation("ClearMatrix", {TileOf(clear.tile), ShapeOf(clear.tile)});
}

std::string CubeText::Of(const ir::MatrixMove& move) const {
  using Kind = ir::Buffer::Kind;
  const Kind kind = program.buffers[program.tiles[move.target].buffer].kind;
  if (kind == Kind::kBiasTable) {
    return Invocation(absl::StrCat("MoveBias<", cube.bias_unit_bytes, ">"),
                      {TileOf(move.target), TileOf(move.source), text(move.extent)});
  }
  const std::string function = cube.left_is_nz ? "MoveOperand<"
                                               : absl::StrCat("MoveOperandByLines</*kLeft=*/",
                                                              Truth(kind == Kind::kLeftL0), ", ");
  return Invocation(absl::StrCat(function, "/*kTransposed=*/", Truth(move.transposed), ">"),
                    {TileOf(move.target), TileOf(move.source), ShapeOf(move.source),
                     text(move.first_depth), text(move.extent), text(move.depth)});
}

std::string CubeText::Of(const ir::Multiply& multiply) const {
  std::vector<std::string> arguments = {TileOf(multiply.sums), TileOf(multiply.left),
                                        TileOf(multiply.right)};
  if (multiply.bias) arguments.push_back(TileOf(*multiply.bias));
  arguments.push_back(absl::StrCat(
      "BlockSizes(",
      absl::StrJoin(std::vector<std::string>{text(multiply.m), text(multiply.n), text(multiply.k),
                                             Truth(multiply.pads_depth)},
                    ", "),
      ")"));
  arguments.push_back(text(multiply.starts));
  return Invocation(multiply.bias ? "MultiplyOntoBias" : "MultiplyBlocks", arguments);
}

std::string CubeText::Of(const ir::MatrixStore& store) const {
  return Invocation(
      absl::StrCat("StoreMatrix<", cube.store_parameters,
                   ", QuantMode_t::", ConversionTo(program.tensors[store.tensor].dtype),
                   ", /*kRelu=*/", Truth(store.relu), ">"),
      {tensor_at(store.tensor, store.offset), TileOf(store.tile), text(store.tile_rows),
       text(store.rows), text(store.columns), text(store.pitch)});
}

std::string CubeText::Of(const ir::SetCoreFlag& set) {
  return absl::StrCat("CrossCoreSetFlag<2, PIPE_", NameOf(set.pipe), ">(",
                      static_cast<int>(set.flag), ");  // ", NameOf(set.flag));
}

std::string CubeText::Of(const ir::WaitCoreFlag& wait) {
  return absl::StrCat("CrossCoreWaitFlag(", static_cast<int>(wait.flag), ");  // ",
                      NameOf(wait.flag));
}

}  // namespace tilesmith
