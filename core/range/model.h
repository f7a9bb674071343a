#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/expr/flat.h"
#include "core/range/recipe.h"
#include "core/search/compiled_kernel.h"
#include "core/search/compiled_variant.h"

namespace tilesmith::range {

// A size for each of the kernel's dims, and a range for each.
using Sizes = std::vector<int64_t>;
using Box = std::vector<Interval>;

Box BoxOf(const Sizes& sizes);
Sizes LowestCorner(const Box& box);
Sizes HighestCorner(const Box& box);
// The last size in the lower half of a range of several. Sizes act by their ratios.
int64_t Middle(Interval range);

// In a tiling function this number stands for a fault, and spreads as one does.
inline constexpr int64_t kFault = std::numeric_limits<int64_t>::min();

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
  // No value of the variable passes it, anywhere in the ranges.
  int64_t largest(size_t variable) const { return largest_[variable]; }
  // The plan is one that Tile would accept if all of these hold: the guard, the variables' ranges,
  // every capacity, constraint and field's range, and that nothing below faults.
  const std::vector<Register>& conditions() const { return conditions_; }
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
  Register cost_ = 0;
  Register tiling_key_ = 0;
  Register block_dim_ = 0;
  Register workspace_bytes_ = 0;
  std::vector<Register> fields_;
};

// A kernel over a box of shapes. Not thread-safe.
class Model {
 public:
  // `kernel` must outlive it.
  Model(const CompiledKernel& kernel, SearchedVariants searched, Box box);

  const CompiledKernel& kernel() const { return *kernel_; }
  const Box& box() const { return box_; }
  int64_t cores() const { return searched_.core_limit; }
  const std::vector<const CompiledVariant*>& variants() const { return searched_.variants; }
  // What must hold of the dims, whatever the variant.
  const std::vector<Expr>& checks() const { return searched_.checks; }
  // Built on its first use, since few variants are ever used.
  const VariantCode& CodeOf(size_t variant) const;

  // Such as "rows=3, cols=8 to 16".
  std::string Describe(const Box& box) const;
  std::string Describe(const Sizes& sizes) const { return Describe(BoxOf(sizes)); }

 private:
  const CompiledKernel* kernel_;
  SearchedVariants searched_;
  Box box_;
  mutable std::map<size_t, VariantCode> codes_;
};

// What may be held under a budget of so many units.
inline int64_t BytesForSamples(int64_t units) { return units / 4; }
inline int64_t BytesForProof(int64_t units) { return units / 16; }

// The units of work that running so many instructions on one shape takes.
inline int64_t UnitsToRun(size_t instructions) {
  return 1 + static_cast<int64_t>(instructions) / 32;
}

}  // namespace tilesmith::range
