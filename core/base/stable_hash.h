#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace tilesmith {

// FNV-1a. Abseil's and the standard library's hashes may differ between processes or builds.
inline std::string StableHash(absl::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325U;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3U;
  return absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
}

}  // namespace tilesmith
