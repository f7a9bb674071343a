#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/schedule/index.h"
#include "core/schedule/nest.h"

namespace tilesmith {

// How one variant treats the ops that can be done in more than one way.
struct Policy {
  enum class Reductions : uint8_t { kWholeRows, kLooped, kSplit };
  enum class OnChip : uint8_t { kNothing, kConcats, kAllMoves };

  Reductions reductions = Reductions::kLooped;
  OnChip on_chip = OnChip::kNothing;
  bool transpose_on_chip = false;
  bool pack_rows = false;
  bool pack_source_rows = false;  // Those before a transpose on chip.
};

// Whether `policy` joins this Concat on chip wherever it can.
bool JoinsOnChip(const Value& concat, const Policy& policy);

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
    bool before_transpose = false;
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
  OpId Transpose(const Value& value, const TensorIndex& index, Context context);
  OpId Slice(const Value& value, TensorIndex index, Context context);
  std::optional<OpId> Concat(const Value& value, TensorIndex index, Context context);
  OpId Gather(const Value& value, const TensorIndex& index, Context context);
  OpId Load(DType dtype, Access access, Context context);
  OpId Add(NestOp op, const Value& value, Context context);
  std::optional<AxisId> PlainAxis(const Affine& place, const Expr& extent) const;
  AxisId StandIn(AxisId axis, const Expr& extent);

  const Graph& graph_;
  const Policy& policy_;
  Storage& storage_;
  Nest& nest_;
  absl::flat_hash_map<ValueId, std::vector<Pulled>> pulled_;
  int computed_ = 0;
  int recomputed_ = 0;
  int loop_buffers_ = 0;
};

}  // namespace tilesmith
