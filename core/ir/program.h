// The typed program of one variant. The scheduler builds it, and then the passes run in this order:
// allocate.h places its tiles in buffers, limits.h and cost/price.h say which tile sizes are legal
// and what they cost, and synchronise.h orders its pipes. print.h, serialize.h and codegen/ turn it
// into text and protos, which the planner never reads back.
//
// Offsets, pitches and strides count elements unless their name says bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/ir/cube_steps.h"
#include "core/ir/symbols.h"
#include "core/target/call.h"
#include "tilesmith/v1/platform.pb.h"

namespace tilesmith::ir {

using BufferId = int;

// An array in device memory.
struct Tensor {
  enum class Role : uint8_t { kInput, kOutput, kWorkspace };

  Role role = Role::kWorkspace;
  int position = 0;  // Among the tensors of its role.
  DType dtype = DType::kFloat32;
  Expr elements;
  std::string label;  // The caller's name for it: any text, and no part of the program's meaning.
  Expr offset_bytes;  // In the workspace, once allocated.
};

// One allocation on chip. A queue has several copies, so that one pipe can fill the next while
// another still reads the last.
struct Buffer {
  enum class Kind : uint8_t {
    kInQueue,
    kOutQueue,
    kPlain,
    kScratch,
    kReserved,
    // The cube's queues, which the scheduler makes by itself.
    kLeftL1,
    kRightL1,
    kBiasL1,
    kLeftL0,
    kRightL0,
    kBiasTable,
    kSums,
  };

  std::string name;
  Kind kind = Kind::kPlain;
  Expr offset_bytes;
  Expr bytes;  // Of one copy.
  Expr copies = 1;
  Expr payload_bytes;  // The part of `bytes` that is not padding.

  bool on_cube() const { return kind >= Kind::kLeftL1; }
  bool is_queue() const { return kind == Kind::kInQueue || kind == Kind::kOutQueue || on_cube(); }
  v1::Scope scope() const;
  // As TPosition spells it. Empty for what is reserved.
  absl::string_view position() const;
};

// A value or a call's scratch on chip. Its sizes are those of a full tile.
struct Tile {
  DType dtype = DType::kUint8;
  Expr elements;
  Expr payload;  // The elements that are not padding.
  bool is_scratch = false;
  int64_t element_multiple = 1;  // Calls may touch it up to the next multiple of this.
  std::string label;             // As a tensor's.

  bool is_used_in_parts = false;  // No call spans all of it.
  bool on_cube = false;
  std::optional<MatrixLayout> matrix;  // In L1.

  // Once allocated.
  BufferId buffer = 0;
  Expr offset_bytes;

  // In whole blocks.
  Expr bytes() const;
};

struct Statement;
using Block = std::vector<Statement>;

// Defines a symbol for the rest of its block.
struct Let {
  Expr symbol;
  Expr value;
};

// The part of a tile that lies in one range of its axis, such as one input of a concat.
struct Window {
  Expr extent;
  Expr tile;
  // Symbols, as the axis has. The size may be 0.
  Expr start;
  Expr size;
};

struct TiledAxis {
  Expr extent;
  Expr tile;
  Expr tiles;  // ceildiv(extent, tile).
  // Symbols for the tile in hand, which the loop's body defines. The size is at least 1.
  Expr start;
  Expr size;
  bool on_ladder = false;  // Its tile is a power of two, a multiple of 128 B, or all of it.
  std::vector<Window> windows;
  Expr restarts;  // If not 0, the tiles begin afresh at each multiple of it.
};

// A symbol that takes the value `next` at the end of each turn of its loop.
struct Carried {
  Expr symbol;
  Expr initial;
  Expr next;
};

// A loop carries a tensor's value from one turn to the next in a tile that is written before it.
struct Loop {
  enum class Kind : uint8_t {
    kDistributed,  // Over this core's share of the tiles of `axes`, each of which has `parts`
                   // parts.
    kSerial,       // Over the tiles of `axes`, or over one part of them.
    kPlain,
  };

  Kind kind = Kind::kPlain;
  Expr index;
  Expr begin;
  Expr end;
  std::vector<TiledAxis> axes;  // Slowest first.
  Expr parts = 1;
  // Of a distributed loop inside others, whose share follows the cube's blocks: its turns on the
  // busiest core, in all.
  std::optional<Expr> turns_on_core;
  std::vector<Carried> carried;
  Block body;
};

struct Branch {
  Expr condition;
  // Directly in a distributed loop: it holds once for each run of turns over so many of the loop's
  // fastest axes. Without this, it may always hold.
  std::optional<int> once_for_axes;
  Block body;
  Expr one_in = 1;  // Its calls are priced as if it held on one turn in so many.
};

// Reads an integer from device memory with the scalar unit, and defines it as a Let does.
struct IndexRead {
  Expr symbol;
  TensorId tensor = 0;
  Expr offset;
  bool refresh = false;  // This launch wrote the tensor, so the scalar unit's cache may be stale.
  Expr condition = 1;    // Without it nothing is read, and the value is 0.
};

// base + the sum of index * stride. The terms stay apart so that their alignment can be priced.
struct Address {
  struct Term {
    Expr index;
    Expr stride;
    bool along_row = false;
  };

  Expr base;
  std::vector<Term> terms;

  Expr Offset() const;
};

// One copy instruction between device memory and UB.
struct Transfer {
  enum class Direction : uint8_t { kLoad, kStore };
  // Whether a load's bytes have been read before, and so may come from L2. A ring's never leave it.
  enum class Reread : uint8_t { kNo, kOfEarlierPass, kOfThisTurn, kInRing };

  Direction direction = Direction::kLoad;
  TensorId tensor = 0;
  Address address;
  Expr tensor_pitch;
  TileId tile = 0;
  Expr tile_offset;
  Expr tile_pitch;
  Expr rows = 1;
  Expr row_elements;
  bool whole_blocks = false;  // DataCopy, not DataCopyPad.
  Reread reread = Reread::kNo;

  bool is_load() const { return direction == Direction::kLoad; }
};

// A call, with what the device library needs for it; see select.h.
struct Compute {
  Call call;
  std::optional<TileId> scratch;
  absl::InlinedVector<CostTerm, 2> cost;
  bool works_in_place = false;
  bool uses_library_ub = false;
  // It shares its output with earlier calls, but none of their blocks.
  bool writes_new_blocks = false;
};

// Moves a queue on to its next copy, which `tiles` then occupy.
struct Advance {
  BufferId queue = 0;
  std::vector<TileId> tiles;
};

// Tells `target` that `source` is done with a queue's current copy. Each copy has its own event id.
struct Flag {
  Pipe source = Pipe::kMte2;
  Pipe target = Pipe::kVector;
  BufferId queue = 0;
  int first_id = 0;
};

struct SetFlag {
  int flag = 0;
};

struct WaitFlag {
  int flag = 0;
};

struct Barrier {
  Pipe pipe = Pipe::kVector;
};

struct Statement {
  std::variant<Let, Loop, Branch, IndexRead, Transfer, Compute, Advance, SetFlag, WaitFlag, Barrier,
               MatrixLoad, MatrixClear, MatrixMove, Multiply, MatrixStore, SetCoreFlag,
               WaitCoreFlag>
      node;

  template <typename Node>
  const Node* As() const {
    return std::get_if<Node>(&node);
  }
  template <typename Node>
  Node* As() {
    return std::get_if<Node>(&node);
  }
  // Of a loop or a branch; otherwise null.
  const Block* body() const;
  Block* body();
};

// The operands of the barrier between stages on a chip that has none in hardware.
struct SoftwareBarrier {
  TensorId tensor = 0;
  TileId tile = 0;
};

struct Program {
  Namer names;
  Expr core;                           // Counted from 0 among the cores of its kind.
  Expr cores;                          // Vector cores.
  Expr cube_cores;                     // Each with two of those; or 0.
  Expr copies;                         // Of each queue.
  absl::flat_hash_set<Expr> positive;  // The symbols that are at least 1 in every launch.
  std::vector<Tensor> tensors;
  std::vector<Tile> tiles;
  std::vector<Buffer> buffers;
  std::vector<Flag> flags;
  // Every core runs each, with a barrier across the cores between two.
  std::vector<Block> stages;
  std::vector<Block> cube_stages;  // As many, if there are cube cores.
  std::optional<SoftwareBarrier> software_barrier;

  bool uses_cube_cores() const { return !cube_cores.Is(0); }
  bool uses_vector_cores() const {
    return !uses_cube_cores() || stages.size() > 1 || !stages[0].empty();
  }

  // Whether its form proves it to be at least 1 in every launch.
  bool IsPositive(const Expr& expr) const;
  // Whether a loop has a turn wherever it is reached.
  bool AlwaysRuns(const Loop& loop) const;
  TileId AddTile(Tile tile);
  std::string TensorName(TensorId id) const;
  std::string TileName(TileId id) const;
};

void AppendTo(Block& block, Block more);

struct TileAccess {
  TileId tile = 0;
  Pipe pipe = Pipe::kVector;
  bool writes = false;
};

// Those of the statement itself, reads first, and not those of its body.
void ForEachAccess(const Statement& statement, absl::FunctionRef<void(const TileAccess&)> visit);

// In order, each before its body.
void ForEachStatement(const Statement& statement, absl::FunctionRef<void(const Statement&)> visit);
void ForEachStatement(const Block& block, absl::FunctionRef<void(const Statement&)> visit);

// Of both kinds of core.
void ForEachStatement(const Program& program, absl::FunctionRef<void(const Statement&)> visit);

// At most, on any core. There are never more parts than cores.
inline bool HasOneTurn(const Loop& loop) {
  return loop.kind == Loop::Kind::kDistributed && loop.axes.empty();
}

// The transfer that `statement` is, or that it only wraps in loops and tests of its indices.
const Transfer* WrappedTransfer(const Statement& statement);
Transfer* WrappedTransfer(Statement& statement);

// Binds the sizes of the tile in hand to those of a full tile, or to the whole extents.
void BindFullTile(absl::Span<const TiledAxis> axes, SymbolMap& map);
void BindExtents(absl::Span<const TiledAxis> axes, SymbolMap& map);

// As Ascend C spells it, such as "MTE2".
absl::string_view NameOf(Pipe pipe);
absl::string_view NameOf(CoreFlag flag);

}  // namespace tilesmith::ir
