#include "core/space/layout.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "core/base/stable_hash.h"

namespace tilesmith {
namespace {

int64_t RoundUp(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace

StructLayout::StructLayout(absl::Span<const Field> fields) {
  int64_t alignment = 1;
  for (const Field& field : fields) {
    const int64_t width = BytesOf(field.type);
    members_.push_back({field.name, field.type, RoundUp(bytes_, width), std::ssize(field.values)});
    bytes_ = members_.back().offset + width * members_.back().count;
    alignment = std::max(alignment, width);
  }
  bytes_ = RoundUp(bytes_, alignment);
}

std::string StructLayout::Pack(absl::Span<const int64_t> values) const {
  std::string bytes(bytes_, '\0');
  const int64_t* value = values.data();
  for (const Member& member : members_) {
    const int64_t width = BytesOf(member.type);
    for (int64_t i = 0; i < member.count; ++i, ++value) {
      for (int64_t byte = 0; byte < width; ++byte) {
        bytes[member.offset + i * width + byte] = static_cast<char>(*value >> (8 * byte));
      }
    }
  }
  return bytes;
}

void StructLayout::NameValues(absl::Span<const int64_t> values, v1::Plan& plan) const {
  const int64_t* value = values.data();
  for (const Member& member : members_) {
    for (int64_t i = 0; i < member.count; ++i, ++value) {
      const std::string name =
          member.count == 1 ? member.name : absl::StrCat(member.name, "[", i, "]");
      (*plan.mutable_fields())[name] = *value;
    }
  }
}

void StructLayout::Describe(absl::string_view struct_name, v1::Variant& variant) const {
  for (const Member& member : members_) {
    v1::Field& field = *variant.add_fields();
    field.set_name(member.name);
    field.set_type(std::string(NameOf(member.type)));
    field.set_offset(member.offset);
    field.set_count(member.count);
  }
  variant.set_header(Header(struct_name));
  variant.set_tiling_data_bytes(bytes_);
}

std::string StructLayout::Header(absl::string_view struct_name) const {
  std::string body = absl::StrCat("struct ", struct_name, " {\n");
  std::string assertions;
  if (bytes_ > 0) {
    assertions =
        absl::StrCat("static_assert(sizeof(", struct_name, ") == ", bytes_, ", \"size\");\n");
  }
  for (const Member& member : members_) {
    absl::StrAppend(&body, "  std::", NameOf(member.type), "_t ", member.name,
                    member.count == 1 ? "" : absl::StrCat("[", member.count, "]"), ";\n");
    absl::StrAppend(&assertions, "static_assert(offsetof(", struct_name, ", ", member.name,
                    ") == ", member.offset, ", \"offset\");\n");
  }
  // Variants that share a struct share a guard, so their headers can be included together.
  const std::string guard = "TILESMITH_" + absl::AsciiStrToUpper(StableHash(body));
  return absl::StrCat("#ifndef ", guard, "\n#define ", guard,
                      "\n\n#include <cstddef>\n#include <cstdint>\n\n", body, "};\n\n", assertions,
                      "\n#endif\n");
}

std::string FingerprintOf(const Variant& variant, const Chip& chip) {
  std::string bytes = absl::StrCat(chip.arch, " ", variant.space.tiling_key.constant().value_or(-1),
                                   " ", variant.name, "\n");
  for (const Field& field : variant.space.fields) {
    absl::StrAppend(&bytes, field.name, " ", NameOf(field.type), " ", field.values.size(), ";");
  }
  absl::StrAppend(&bytes, "\n", variant.identity());
  return StableHash(bytes);
}

}  // namespace tilesmith
