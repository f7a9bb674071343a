// A graph on its way to a program. Reading order: partition.h cuts the graph into loop nests,
// tiling.h gives their axes tiles, emit.h turns a nest into steps on tiles, allocate.h places the
// tiles in buffers, price.h and program.h give the cost and the program, and variants.h drives it
// all.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/graph/graph.h"
#include "tilesmith/v1/program.pb.h"

namespace tilesmith {

using AxisId = int;
using OpId = int;
using TensorId = int;
using AxisList = absl::InlinedVector<AxisId, 4>;

using AxisSet = uint64_t;
inline constexpr size_t kMaxNestAxes = 64;
constexpr AxisSet Only(AxisId axis) { return AxisSet{1} << static_cast<unsigned>(axis); }
constexpr bool Has(AxisSet axes, AxisId axis) { return (axes & Only(axis)) != 0; }

AxisSet SetOf(const AxisList& axes);

struct Axis {
  Expr extent;
  // Itself, or the loop axis that it stands in for: what goes into a concat, slice or gather on
  // chip has an extent of its own there.
  AxisId base = 0;
  bool reduced = false;
  bool whole = false;  // Never cut into tiles.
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

// A part of an address that is read from a tensor of indices.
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

  AxisSet lookup_axes() const;
};

enum class Action : uint8_t {
  kLoad,
  kConstant,
  kCompute,
  kReduce,     // ArgMax gives the index, and may take indices as a second input.
  kBestValue,  // The other result of its input, an ArgMax.
  kTranspose,
  kConcat,  // `own_axes` are the result's axis, then each input's.
  kSlice,   // `own_axes` are the result's axis, then the input's.
  kGather,  // `own_axes` is the table's axis.
  kStore,
};

struct NestOp {
  Action action = Action::kCompute;
  DType dtype = DType::kFloat32;
  const Value* value = nullptr;
  absl::InlinedVector<OpId, 3> inputs;
  AxisSet axes = 0;               // Those that it varies along.
  bool before_transpose = false;  // Laid out in the nest's `source_order`.
  Access access;
  AxisList own_axes;
};

// Ops that run together, a tile at a time. Every reduction in it reduces all of its reduced axes.
struct Nest {
  std::vector<Axis> axes;
  AxisList order;            // The loop axes as tiles are laid out, outermost first.
  AxisList source_order;     // The same before a transpose on chip.
  std::vector<NestOp> ops;   // Each after its inputs.
  bool packed = false;       // Short rows move as one run, and are padded on chip.
  bool split = false;        // Cores share the reduced axes, and the next nest joins their parts.
  bool joins_parts = false;  // Its reduced axis runs over the parts of the nest before.
  int stage = 0;

  const AxisList& OrderFor(bool before_transpose) const {
    return before_transpose ? source_order : order;
  }
  AxisList Ordered(AxisSet set, bool before_transpose) const;
  AxisSet LoopAxes() const { return SetOf(order); }
  AxisSet ReducedAxes() const;
  bool Does(Action action) const;
};

struct DeviceTensor {
  v1::GlobalTensor::Role role = v1::GlobalTensor::ROLE_WORKSPACE;
  int position = 0;
  DType dtype = DType::kFloat32;
  Expr elements;  // For a split reduction's results, those of one part.
};

// A whole kernel as nests, in the order that they run.
struct Partition {
  std::vector<DeviceTensor> tensors;
  std::vector<Nest> nests;
  Expr guard = 1;
};

// The strides of a dense tensor.
Shape StridesOf(const Shape& shape);

}  // namespace tilesmith
