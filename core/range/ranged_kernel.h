#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/range/bound_code.h"
#include "core/range/box.h"
#include "core/range/variant_code.h"
#include "core/search/compiled_kernel.h"
#include "core/search/compiled_variant.h"

namespace tilesmith::range {

// A kernel over a box of shapes. Not thread-safe.
class RangedKernel {
 public:
  // `kernel` must outlive it.
  RangedKernel(const CompiledKernel& kernel, SearchedVariants searched, Box box);

  const CompiledKernel& compiled() const { return *kernel_; }
  const Box& box() const { return box_; }
  int64_t varying_dims() const {
    return std::ssize(box_) - std::ranges::count_if(box_, &Interval::is_point);
  }
  int64_t cores() const { return searched_.core_limit; }
  const std::vector<const CompiledVariant*>& variants() const { return searched_.variants; }
  // What must hold of the dims, whatever the variant.
  const std::vector<Expr>& checks() const { return searched_.checks; }
  // Built on its first use, since few variants are ever used.
  const VariantCode& CodeOf(size_t variant) const;
  const BoundCode& BoundsOf(size_t variant) const;
  // The variants in groups, each of which has one list of variables.
  std::vector<std::vector<size_t>> WithSameVariables(const std::vector<size_t>& variants) const;

  // Such as "rows=3, cols=8 to 16".
  std::string Describe(const Box& box) const;
  std::string Describe(const Sizes& sizes) const { return Describe(BoxOf(sizes)); }

 private:
  const CompiledKernel* kernel_;
  SearchedVariants searched_;
  Box box_;
  mutable std::map<size_t, VariantCode> codes_;
  mutable std::map<size_t, BoundCode> bounds_;
};

// What may be held under a budget of so many units.
inline int64_t BytesForSamples(int64_t units) { return units / 5; }
inline int64_t BytesForProof(int64_t units) { return units / 16; }

}  // namespace tilesmith::range
