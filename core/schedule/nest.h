// A graph on its way to a program. Reading order: partition.h cuts the graph into loop nests,
// refine.h and layout.h choose their forms, tiling.h gives their axes tiles, lower.h turns them
// into the IR, and variants.h drives it all. cube_tiling.h goes on for the nests that use the cube.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/graph/graph.h"
#include "core/ir/program.h"

namespace tilesmith {

using AxisId = int;
using OpId = int;
using ir::TensorId;
using TensorRole = ir::Tensor::Role;
using AxisList = absl::InlinedVector<AxisId, 4>;

using AxisSet = uint64_t;
inline constexpr size_t kMaxNestAxes = 64;
constexpr AxisSet Only(AxisId axis) { return AxisSet{1} << static_cast<unsigned>(axis); }
constexpr bool Has(AxisSet axes, AxisId axis) { return (axes & Only(axis)) != 0; }

AxisSet SetOf(const AxisList& axes);

struct Axis {
  Expr extent;
  // Itself, or the loop axis that it stands in for: what goes into a concat, slice or gather on
  // chip, and what comes out of a TopK, has an extent of its own there.
  AxisId base = 0;
  bool reduced = false;
  bool whole = false;  // Never cut into tiles.
  // A *window* is a stand-in that moves with its base: it is at the base's index plus this, for as
  // long as that is within its extent.
  std::optional<Expr> shift;
};

// offset + the sum of axis * coefficient.
struct Affine {
  Expr offset;
  absl::InlinedVector<std::pair<AxisId, Expr>, 2> terms;

  static Affine Of(AxisId axis) { return {.terms = {{axis, 1}}}; }
  void Add(const Affine& other, const Expr& scale);
  AxisSet axes() const;
  Expr CoefficientOf(AxisId axis) const;

  friend bool operator==(const Affine&, const Affine&) = default;
};

// A part of an address that is read from a tensor of indices. If the index is out of range, a load
// takes the nearest entry and a store is skipped.
struct Lookup {
  TensorId tensor = 0;
  Affine address;
  Expr choices;
  Expr stride;
};

struct Access {
  TensorId tensor = 0;
  Affine address;
  std::vector<Lookup> lookups;
  Expr part_stride;  // From one part's results to the next, in a split reduction.
  // The parts follow one another along each row. Until they are counted, its strides are for one.
  bool rows_hold_parts = false;
  // It is in a slot of a ring, where `part` places the tile in hand and its indices count from 0.
  bool in_ring = false;

  AxisSet lookup_axes() const;
};

enum class Action : uint8_t {
  kLoad,
  kConstant,
  kCompute,
  // ArgMax and TopK give the indices, and may take indices as a second input. TopK's `own_axes` is
  // the axis of its results.
  kReduce,
  kBestValue,     // The other result of its input, an ArgMax or a TopK.
  kReduceOnCore,  // Over all of a core's items, to be joined by the next nest.
  kScan,          // A second input is the total of the parts before.
  kIota,          // Its values are its access's address.
  kConcat,        // `own_axes` are the result's axis, then each input's.
  kSlice,         // `own_axes` are the result's axis, then the input's.
  kGather,        // `own_axes` is the table's axis.
  kStore,
  kOperand,  // What the cube reads straight from device memory, at its access.
  kProduct,  // The nest's contraction, of its operands.
};

struct NestOp {
  Action action = Action::kCompute;
  DType dtype = DType::kFloat32;
  const Value* value = nullptr;
  absl::InlinedVector<OpId, 3> inputs;
  AxisSet axes = 0;  // Those that it varies along.
  Access access;
  AxisList own_axes;
  AxisList memory_order;  // Of a transfer's axes, by falling stride.

  bool is_transfer() const { return action == Action::kLoad || action == Action::kStore; }
  bool reads_tensor() const { return action == Action::kLoad || action == Action::kOperand; }
  bool has_tensor() const { return reads_tensor() || action == Action::kStore; }
};

// The axes of an attention's nest, which has no order. Each head of k and v has some heads of q as
// its members. The key axis counts within a page for an operand that has pages.
enum AttentionAxis : AxisId {
  kBatchAxis,
  kHeadAxis,
  kMemberAxis,
  kQueryAxis,
  kPageAxis,
  kKeyAxis,
  kWidthAxis,
  kPartAxis
};

// What a nest's product or attention sums over, and how its axes meet the cube.
struct Contraction {
  const Value* value = nullptr;
  Expr depth;  // K, or the width of q and k.
  // A product's. Only the left operand varies along the rows, and only the right one along the
  // columns, which are innermost. Blocks have one index of every other axis.
  std::optional<AxisId> rows;
  std::optional<AxisId> columns;
  std::optional<AxisId> parts;  // Of K.
  std::array<Expr, 2> depth_strides;
  std::optional<Expr> groups;
  Expr group_stride;
  // An attention's.
  std::array<std::optional<Expr>, 2> page_sizes;  // Of k and v.
  Expr plane_stride;                              // Between a partial attention's three results.
};

// Ops that run together, a tile at a time. Every reduction in it reduces all of its reduced axes.
// Axis ids follow the order of the value that the nest was built for.
struct Nest {
  std::vector<Axis> axes;
  AxisList order;           // The loop axes as tiles are laid out for calls, outermost first.
  std::vector<NestOp> ops;  // Each after its inputs.
  // Whether a transfer whose axes lie in another order than their ids takes its runs as they lie,
  // to be transposed on chip. If not, it moves elements straight to their places.
  bool transposes = false;
  // Whether short rows move as one run: those of the regular transfers, and of the others.
  bool packs_rows = false;
  bool packs_source_rows = false;
  bool keeps_rows_whole = false;  // Its rows are short, and whole whatever the policy.
  bool scans = false;             // It was shaped for a CumSum.
  bool split = false;             // Cores share the reduced axes, each taking a part.
  bool joins_parts = false;       // Its reduced axis runs over the parts of the nest before.
  bool resumes = false;           // It has the tiles and parts of the nest two before.
  int stage = 0;
  std::optional<Contraction> product;  // With one, it runs on the cube.

  AxisList Ordered(AxisSet set) const;
  AxisSet LoopAxes() const { return SetOf(order); }
  AxisSet ReducedAxes() const;
  // The loop axes whose tiles move those of `set`.
  AxisSet LoopsOf(AxisSet set) const;
  bool Does(Action action) const;
};

// A whole kernel as nests, in the order that they run.
struct Partition {
  // A split reduction's results have the elements of one part, until tiling counts the parts.
  std::vector<ir::Tensor> tensors;
  std::vector<Nest> nests;
  Expr guard = 1;
  std::vector<std::pair<TensorId, TensorId>> in_place;  // An output, and the input that it is.
};

// Removes the ops that no store needs.
void DropDeadOps(Nest& nest);

// A nest runs in the stage after the last that it must follow: one that writes what it reads, or
// that reads or writes what it then writes over.
void AssignStages(Partition& partition);

// The strides of a dense tensor.
Shape StridesOf(const Shape& shape);

}  // namespace tilesmith
