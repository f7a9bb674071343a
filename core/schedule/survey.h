// What the partitioner needs to know of each value before it builds any loop nest.
#pragma once

#include <optional>
#include <vector>

#include "core/graph/graph.h"
#include "core/schedule/fuse.h"
#include "core/schedule/nest.h"

namespace tilesmith {

Shape WithoutOnes(Shape shape);

// The loops that suit a value: its own axes or, around a reduction, those of what is reduced.
struct LoopForm {
  Shape extents;  // None is a static 1.
  AxisSet reduced = 0;
  bool is_reduced = false;  // The value lacks the reduced axes.
  Expr ranked = 1;          // A TopK gives it so many places in their stead.
  bool scans = false;
  bool keeps_rows_whole = false;
};

class Survey {
 public:
  struct Facts {
    int uses = 0;
    bool follows_in_place_input = false;
    // Along the longest path from the inputs.
    int ops_deep = 0;
    int reductions_deep = 0;
    int unstored_deep = 0;                // Ops along the longest path from the inputs or outputs.
    std::optional<ValueId> first_output;  // The earliest that is computed from it.
    // Its axes, split as finely as the reshapes before it need in order to be fused. None is 1.
    Shape loops;
    std::optional<ValueId> reduction;  // A nearby one that has this shape before or after it.
    std::optional<ValueId> product;    // The latest that it comes from with no reduction between.
  };

  explicit Survey(const Graph& graph);

  const Facts& operator[](ValueId id) const { return facts_[id]; }
  // Of a nest that computes `id`.
  LoopForm LoopsFor(ValueId id, const Policy& policy) const;

 private:
  Shape OwnLoopsOf(const Value& value) const;
  bool IsAround(ValueId id, const Value& reduction) const;

  const Graph& graph_;
  std::vector<Facts> facts_;
  bool has_long_reduction_ = false;
};

}  // namespace tilesmith
