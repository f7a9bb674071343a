#include "core/base/names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "core/base/error.h"
#include "core/base/limits.h"

namespace tilesmith {
namespace {

// C++20's keywords, and the object-like macros that a kernel's source is likely to have in scope.
constexpr absl::string_view kReservedWords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class compl concept const consteval constexpr constinit const_cast continue co_await"
    " co_return co_yield decltype default delete do double dynamic_cast else enum explicit export"
    " extern false float for friend goto if inline int long mutable namespace new noexcept not"
    " not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " return short signed sizeof static static_assert static_cast struct switch template this"
    " thread_local throw true try typedef typeid typename union unsigned using virtual void"
    " volatile wchar_t while xor xor_eq typeof NULL offsetof linux unix SIZE_MAX"
    " errno EOF BUFSIZ stdin stdout stderr NAN INFINITY INT_MAX INT_MIN UINT_MAX CHAR_BIT"
    " INT8_MAX INT16_MAX INT32_MAX INT64_MAX UINT8_MAX UINT16_MAX UINT32_MAX UINT64_MAX"
    " INT8_MIN INT16_MIN INT32_MIN INT64_MIN ";

}  // namespace

std::string Shorten(absl::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text);
  size_t end = max_bytes;
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80U) --end;
  return absl::StrCat(text.substr(0, end), "...");
}

std::string Quote(absl::string_view text) {
  constexpr size_t kMaxQuotedBytes = 80;
  return absl::StrCat("\"", absl::Utf8SafeCHexEscape(Shorten(text, kMaxQuotedBytes)), "\"");
}

absl::Status CheckLimit(size_t count, size_t limit, absl::string_view things,
                        absl::string_view field) {
  if (count <= limit) return absl::OkStatus();
  return Refuse(v1::REASON_LIMIT, field, count, " ", things, " pass the limit of ", limit,
                "; send fewer");
}

absl::Status CheckName(absl::string_view name, absl::string_view field) {
  return CheckLimit(name.size(), kMaxNameBytes, "bytes of name", field);
}

std::string CppName(absl::string_view name) {
  const absl::string_view stem = name.substr(0, name.find_last_not_of('_') + 1);
  const bool hides = stem == "min" || stem == "max" || stem == "ceildiv" || stem == "align";
  return absl::StrCat(name, hides ? "_" : "");
}

absl::Status CheckIdentifier(absl::string_view name, absl::string_view field) {
  TS_RETURN_IF_ERROR(CheckName(name, field));
  const auto is_word = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (name.empty() || absl::ascii_isdigit(name[0]) || !std::ranges::all_of(name, is_word)) {
    return Malformed(field, Quote(name),
                     " is not a C++ identifier; use letters, digits and _, with no digit first");
  }
  const bool is_implementations =
      name.size() > 1 && name[0] == '_' && (name[1] == '_' || absl::ascii_isupper(name[1]));
  if (is_implementations || absl::StrContains(kReservedWords, absl::StrCat(" ", name, " "))) {
    return Malformed(field, Quote(name), " is reserved in C++; choose another name");
  }
  return absl::OkStatus();
}

}  // namespace tilesmith
