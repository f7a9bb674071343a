#pragma once

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/schedule/index.h"
#include "core/schedule/nest.h"

namespace tilesmith {

// How one variant treats the ops that can be done in more than one way.
struct Policy {
  enum class Reductions : uint8_t { kWholeRows, kLooped, kSplit, kRowsAndColumns };
  enum class Moves : uint8_t { kNothing, kConcats, kAllMoves };

  Reductions reductions = Reductions::kLooped;
  Moves on_chip = Moves::kNothing;
  bool transpose_on_chip = false;
  bool pack_rows = false;
  bool pack_source_rows = false;    // Those of irregular transfers; see layout.h.
  bool short_rows_outside = false;  // Calls run along the axis before the packed rows.
  bool cuts_at_moves = false;       // See CutsBefore and CutsAfter.
  bool is_lone_transpose = false;   // The graph is nothing else, so the vendor's rule applies.

  bool splits_sum = false;  // The graph is one of SplitLongestSum's.

  // Whether cores share the reduced axes of a nest, given Nest::keeps_rows_whole.
  bool Splits(bool keeps_rows_whole) const {
    return reductions == Reductions::kSplit && !keeps_rows_whole;
  }

  friend bool operator==(const Policy&, const Policy&) = default;
};

// Whether `policy` joins this Concat on chip even where its inputs could be stored straight into
// it.
bool JoinsOnChip(const Value& concat, const Policy& policy);

// Fusing across a move can cost more than a trip through workspace. Overlapping slices compute
// their input again, a stack forces its layout on what it stacks, and a transpose is done again in
// each pass of a reduction. These say where a policy that `cuts_at_moves` stores a value instead:
// the computed inputs of `move`, or its result if the nest reduces.
bool CutsBefore(const Graph& graph, const Value& move, ValueId input);
bool CutsAfter(const Value& move);

// The values that are in device memory, or that an earlier nest will put there.
class Storage {
 public:
  virtual ~Storage() = default;
  // The tensor to read `value` from, if it has been decided that it is read.
  virtual std::optional<TensorId> Find(ValueId value) const = 0;
  // Has an earlier nest store `value`.
  virtual TensorId Require(ValueId value) = 0;
  // Whether `value` is so far behind the nest in hand that an earlier one should store it.
  virtual bool IsFarBehind(ValueId value) const = 0;
  // Counts one more computation of `value`, and returns how many there were before.
  virtual int CountComputation(ValueId value) = 0;
};

// Fills one nest with ops by pulling values through the graph. Moves become the strides of the
// loads beneath them, and what cannot be computed at the index asked for is left to an earlier
// nest.
class Fuser {
 public:
  // `nest` has its loop axes already.
  Fuser(const Graph& graph, const Policy& policy, Storage& storage, Nest& nest)
      : graph_(graph), policy_(policy), storage_(storage), nest_(nest) {}

  OpId Pull(ValueId id, const TensorIndex& index) { return Pull(id, index, {}); }

 private:
  struct Context {
    bool under_split = false;  // Feeds a reduction whose result no one core has.

    friend bool operator==(const Context&, const Context&) = default;
  };
  struct Pulled {
    TensorIndex index;
    Context context;
    OpId op;
  };

  OpId Pull(ValueId id, const TensorIndex& index, Context context);
  bool MayCompute(ValueId id);
  std::optional<OpId> Compute(const Value& value, const TensorIndex& index, Context context);
  std::optional<OpId> Elementwise(const Value& value, const TensorIndex& index, Context context);
  std::optional<OpId> Reduce(const Value& value, TensorIndex index, Context context);
  bool HasRoomBeside(const Value& reduction) const;
  std::optional<OpId> Scan(const Value& value, const TensorIndex& index, Context context);
  OpId View(const Value& value, const TensorIndex& index, Context context);
  OpId Transpose(const Value& value, const TensorIndex& index, Context context);
  OpId Slice(const Value& value, TensorIndex index, Context context);
  std::optional<OpId> Concat(const Value& value, TensorIndex index, Context context);
  OpId Gather(const Value& value, const TensorIndex& index, Context context);
  OpId GatherElements(const Value& value, const TensorIndex& index, Context context);
  bool GathersOnChip(const Value& gather) const;
  OpId GatherOnChip(const Value& gather, AxisId base, TensorIndex in_table,
                    const TensorIndex& in_indices, Context context);
  OpId LookUp(const Value& gather, const TensorIndex& in_table, TensorIndex in_indices);
  std::optional<OpId> Iota(const Value& value, const TensorIndex& index);
  OpId Load(DType dtype, Access access);
  OpId Add(NestOp op, const Value& value);
  std::optional<AxisId> PlainAxis(const Affine& place, const Expr& extent) const;
  AxisId StandIn(AxisId axis, const Expr& extent);

  const Graph& graph_;
  const Policy& policy_;
  Storage& storage_;
  Nest& nest_;
  absl::flat_hash_map<ValueId, std::vector<Pulled>> pulled_;
  int computed_ = 0;
  int recomputed_ = 0;
  int reductions_ = 0;
  const Value* ranking_ = nullptr;  // The nest's last reduction, if that is a TopK.
};

}  // namespace tilesmith
