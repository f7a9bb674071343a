#include "core/range/ranged_kernel.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tilesmith::range {

RangedKernel::RangedKernel(const CompiledKernel& kernel, SearchedVariants searched, Box box)
    : kernel_(&kernel), searched_(std::move(searched)), box_(std::move(box)) {}

const VariantCode& RangedKernel::CodeOf(size_t variant) const {
  return codes_.try_emplace(variant, *variants()[variant], kernel_->dims(), box_, cores())
      .first->second;
}

const BoundCode& RangedKernel::BoundsOf(size_t variant) const {
  return bounds_
      .try_emplace(variant, *variants()[variant], CodeOf(variant), kernel_->dims(), cores())
      .first->second;
}

std::vector<std::vector<size_t>> RangedKernel::WithSameVariables(
    const std::vector<size_t>& variants) const {
  std::map<std::vector<std::string>, size_t> places;
  std::vector<std::vector<size_t>> groups;
  for (const size_t variant : variants) {
    const auto [place, is_new] =
        places.try_emplace(InputNames({}, searched_.variants[variant]->variant()), groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(variant);
  }
  return groups;
}

std::string RangedKernel::Describe(const Box& box) const {
  std::vector<std::string> parts;
  parts.reserve(box.size());
  for (size_t i = 0; i < box.size(); ++i) {
    parts.push_back(absl::StrCat(kernel_->dims()[i], "=", box[i].low,
                                 box[i].is_point() ? "" : absl::StrCat(" to ", box[i].high)));
  }
  return parts.empty() ? "the kernel's one shape" : absl::StrJoin(parts, ", ");
}

}  // namespace tilesmith::range
