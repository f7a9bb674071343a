#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/expr/flat.h"
#include "core/range/box.h"
#include "core/range/point_run.h"
#include "core/range/recipe.h"
#include "core/search/compiled_variant.h"

namespace tilesmith::range {

// The parameters of a search that a request's options set, as they are with no options.
Bindings DefaultOptions(int64_t cores);

// All that follows from a shape and a recipe of one variant, as straight-line code. Its inputs are
// the dims and then the settings' numbers.
class VariantCode {
 public:
  struct FormulaRegisters {
    Register value;
    Register footprint;
    Register tiles;
    bool has_footprint;
    bool has_tiles;
    bool is_tile;
  };

  VariantCode(const CompiledVariant& variant, const std::vector<std::string>& dims, const Box& box,
              int64_t cores);

  const FlatCode& code() const { return code_; }
  const std::vector<FormulaRegisters>& variables() const { return variables_; }
  // No valid plan has a larger value, anywhere in the ranges.
  int64_t largest(size_t variable) const { return largest_[variable]; }
  // The plan is one that Tile would accept if all of these hold: the guard, the variables' ranges,
  // every capacity, constraint and field's range, and that nothing below faults.
  const std::vector<Register>& conditions() const { return conditions_; }
  Register guard() const { return guard_; }
  Register cost() const { return cost_; }
  Register tiling_key() const { return tiling_key_; }
  Register block_dim() const { return block_dim_; }
  Register workspace_bytes() const { return workspace_bytes_; }
  const std::vector<Register>& fields() const { return fields_; }

  // Runs the code into `registers` until a condition fails. Gives the cost if none does.
  std::optional<int64_t> Run(const Sizes& sizes, const Recipe& recipe,
                             std::vector<int64_t>& registers) const;

 private:
  FlatCode code_;
  std::vector<int64_t> initial_;
  std::vector<int64_t> largest_;
  std::vector<FormulaRegisters> variables_;
  std::vector<Register> conditions_;
  Register guard_ = 0;
  Register cost_ = 0;
  Register tiling_key_ = 0;
  Register block_dim_ = 0;
  Register workspace_bytes_ = 0;
  std::vector<Register> fields_;
};

}  // namespace tilesmith::range
