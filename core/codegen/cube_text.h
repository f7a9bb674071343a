// A cube core's statements as calls of the device library.
#pragma once

#include <functional>
#include <string>

#include "core/ir/program.h"
#include "core/target/cube.h"

namespace tilesmith {

struct CubeText {
  const ir::Program& program;
  const Cube& cube;
  std::function<std::string(const Expr&)> text;
  // A tensor from an offset on.
  std::function<std::string(ir::TensorId, const Expr&)> tensor_at;

  std::string Of(const ir::MatrixLoad& load) const;
  std::string Of(const ir::MatrixClear& clear) const;
  std::string Of(const ir::MatrixMove& move) const;
  std::string Of(const ir::Multiply& multiply) const;
  std::string Of(const ir::MatrixStore& store) const;
  static std::string Of(const ir::SetCoreFlag& set);
  static std::string Of(const ir::WaitCoreFlag& wait);

 private:
  std::string TileOf(TileId id) const;
  std::string ShapeOf(TileId id) const;
};

}  // namespace tilesmith
