// The statements of a cube core, and the flags between it and its two vector cores. Each is the
// message of the same name in program.proto, which gives its meaning.
#pragma once

#include <cstdint>
#include <optional>

#include "core/expr/expr.h"
#include "core/target/call.h"

namespace tilesmith::ir {

using TensorId = int;

// A vector core loads on MTE2, calls on the vector pipe and stores on MTE3. A cube core loads on
// MTE2, moves on MTE1, multiplies on the cube and stores on FIX. All run side by side.
enum class Pipe : uint8_t { kMte2, kVector, kMte3, kMte1, kCube, kFix };

inline constexpr int64_t kVectorCoresPerCube = 2;

struct MatrixLayout {
  Expr rows;
  Expr columns;
};

struct MatrixLoad {
  TensorId tensor = 0;
  Expr offset;
  Expr pitch;
  TileId tile = 0;
  Expr tile_row;
  Expr rows;
  Expr columns;
};

struct MatrixClear {
  TileId tile = 0;
};

struct MatrixMove {
  TileId source = 0;
  TileId target = 0;
  Expr first_depth;
  Expr extent;
  Expr depth = 1;
  bool transposed = false;
};

struct Multiply {
  TileId sums = 0;
  TileId left = 0;
  TileId right = 0;
  std::optional<TileId> bias;
  Expr m;
  Expr n;
  Expr k;
  Expr starts;
  bool pads_depth = false;
};

struct MatrixStore {
  TensorId tensor = 0;
  Expr offset;
  Expr pitch;
  bool relu = false;
  TileId tile = 0;
  Expr tile_rows;
  Expr rows;
  Expr columns;
};

// What one side tells the other. Each has a counter of its own, whose id is its number.
enum class CoreFlag : uint8_t {
  kBlockStored,
  kSlotFree,
  kScoresStored,
  kWeightsStored,
  kValuesStored,
};

struct SetCoreFlag {
  CoreFlag flag = CoreFlag::kBlockStored;
  Pipe pipe = Pipe::kFix;
};

struct WaitCoreFlag {
  CoreFlag flag = CoreFlag::kBlockStored;
};

}  // namespace tilesmith::ir
