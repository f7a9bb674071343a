#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/platform/chip.h"
#include "core/space/tuning_space.h"

namespace tilesmith {

// A tiling struct: little-endian, with each member at its natural alignment.
class StructLayout {
 public:
  // Of the fields' values, only their number matters.
  explicit StructLayout(absl::Span<const Field> fields);

  // `values` has one entry for each scalar and array element, each in its type's range.
  std::string Pack(absl::Span<const int64_t> values) const;
  // Sets the plan's `fields` to the same values.
  void NameValues(absl::Span<const int64_t> values, v1::Plan& plan) const;
  // Sets the variant's `fields`, `header` and `tiling_data_bytes`. The name must be an identifier.
  void Describe(absl::string_view struct_name, v1::Variant& variant) const;

 private:
  struct Member {
    std::string name;
    DType type;
    int64_t offset;
    int64_t count;
  };

  std::string Header(absl::string_view struct_name) const;

  std::vector<Member> members_;
  int64_t bytes_ = 0;
};

// Hashes the variant's key, name, struct and identity with the chip's architecture, to the same
// hex digits in every process.
std::string FingerprintOf(const Variant& variant, const Chip& chip);

}  // namespace tilesmith
