#include "core/base/dtype.h"

#include <limits>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "core/base/error.h"
#include "core/base/names.h"

namespace tilesmith {
namespace {

struct DTypeRow {
  int64_t bytes;
  std::array<absl::string_view, 4> spellings;
};

// In the order of DType. Bare "int" and "long" are left out: NumPy and PyTorch disagree on them.
constexpr std::array<DTypeRow, kAllDTypes.size()> kDTypeRows = {{
    {1, {"bool", "bool_"}},
    {1, {"int8", "i8", "s8"}},
    {1, {"uint8", "u8"}},
    {2, {"int16", "i16", "s16", "short"}},
    {2, {"uint16", "u16"}},
    {4, {"int32", "i32", "s32"}},
    {4, {"uint32", "u32"}},
    {8, {"int64", "i64", "s64"}},
    {8, {"uint64", "u64"}},
    {2, {"float16", "fp16", "f16", "half"}},
    {2, {"bfloat16", "bf16"}},
    {4, {"float32", "fp32", "f32", "float"}},
    {8, {"float64", "fp64", "f64", "double"}},
}};

const DTypeRow& RowOf(DType dtype) { return kDTypeRows[static_cast<size_t>(dtype)]; }

}  // namespace

absl::string_view NameOf(DType dtype) { return RowOf(dtype).spellings[0]; }

int64_t BytesOf(DType dtype) { return RowOf(dtype).bytes; }

int64_t HighestOf(DType dtype) {
  if (dtype == DType::kBool) return 1;
  if (BytesOf(dtype) == 8) return std::numeric_limits<int64_t>::max();
  return (int64_t{1} << (8 * BytesOf(dtype) - (IsUnsigned(dtype) ? 0 : 1))) - 1;
}

int64_t LowestOf(DType dtype) {
  return dtype == DType::kBool || IsUnsigned(dtype) ? 0 : -HighestOf(dtype) - 1;
}

absl::StatusOr<DType> ParseDType(absl::string_view text, absl::string_view field) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (lower == "torch.int") return DType::kInt32;
  if (lower == "torch.long") return DType::kInt64;
  absl::string_view name = lower;
  for (const absl::string_view prefix : {"torch.", "numpy.", "np.", "tf.", "ge::", "dt_", "acl_"}) {
    absl::ConsumePrefix(&name, prefix);
  }
  absl::ConsumeSuffix(&name, "_t");
  for (const DType dtype : kAllDTypes) {
    for (const absl::string_view spelling : RowOf(dtype).spellings) {
      if (!name.empty() && name == spelling) return dtype;
    }
  }
  const auto append_name = [](std::string* out, DType dtype) {
    absl::StrAppend(out, NameOf(dtype));
  };
  return Malformed(field, Quote(text), " is not a dtype; use one of ",
                   absl::StrJoin(kAllDTypes, ", ", append_name));
}

}  // namespace tilesmith
