#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/expr/flat.h"
#include "core/range/box.h"
#include "core/range/variant_code.h"
#include "core/search/compiled_variant.h"

namespace tilesmith::range {

// What bounded_search.h needs of one variant, as straight-line code. It only guides that search:
// each plan that it leads to is checked by the variant's VariantCode.
class BoundCode {
 public:
  // The arguments of tsm_range.
  struct Range {
    Register low;
    Register high;
    int64_t steps;
    int64_t unit;
    int64_t stage;
    int64_t weight;
  };

  BoundCode(const CompiledVariant& variant, const VariantCode& plans,
            const std::vector<std::string>& dims, int64_t cores);

  // Of the dims. A variant whose guard fails is not searched.
  const FlatCode& root_code() const { return root_code_; }
  Register guard() const { return root_code_.output(0); }
  const std::vector<Range>& ranges() const { return ranges_; }

  // Of the dims, and then of each variable's two ends. It gives what tsm_search::bound must.
  const FlatCode& bound_code() const { return bound_code_; }
  Register bound() const { return bound_code_.output(0); }
  // Holds both of a variable's ends, for any shape.
  Interval hull(size_t variable) const { return hulls_[variable]; }

 private:
  FlatCode root_code_;
  std::vector<Range> ranges_;
  FlatCode bound_code_;
  std::vector<Interval> hulls_;
};

}  // namespace tilesmith::range
