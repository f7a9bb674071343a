#pragma once

#include <array>
#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tilesmith {

enum class DType : uint8_t {
  kBool,
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
};

inline constexpr std::array kAllDTypes = {
    DType::kBool,     DType::kInt8,    DType::kUint8,  DType::kInt16,  DType::kUint16,
    DType::kInt32,    DType::kUint32,  DType::kInt64,  DType::kUint64, DType::kFloat16,
    DType::kBfloat16, DType::kFloat32, DType::kFloat64};

// NumPy's name.
absl::string_view NameOf(DType dtype);
int64_t BytesOf(DType dtype);

constexpr bool IsFloat(DType dtype) { return dtype >= DType::kFloat16; }
constexpr bool IsInteger(DType dtype) { return dtype != DType::kBool && !IsFloat(dtype); }
constexpr bool IsUnsigned(DType dtype) {
  return dtype == DType::kUint8 || dtype == DType::kUint16 || dtype == DType::kUint32 ||
         dtype == DType::kUint64;
}

// The range of an integer or bool dtype, as far as int64 reaches.
int64_t LowestOf(DType dtype);
int64_t HighestOf(DType dtype);

// Reads NumPy's, PyTorch's, CANN's and Ascend C's spellings, in any case. `field` is for the error.
absl::StatusOr<DType> ParseDType(absl::string_view text, absl::string_view field);

}  // namespace tilesmith
