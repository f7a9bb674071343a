#include "core/space/shortfall.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/base/error.h"
#include "core/base/names.h"
#include "core/platform/chip.h"

namespace tilesmith {
namespace {

constexpr int kBuffersListed = 5;
constexpr size_t kNameBytesListed = 64;

v1::Shortfall ShortfallOf(const v1::Occupancy& scope) {
  std::vector<v1::Buffer> buffers(scope.buffers().begin(), scope.buffers().end());
  std::ranges::stable_sort(buffers, std::greater(), [](const v1::Buffer& buffer) {
    return buffer.bytes() * buffer.copies();
  });
  buffers.resize(std::min<size_t>(buffers.size(), kBuffersListed));
  v1::Shortfall shortfall;
  shortfall.set_scope(scope.scope());
  shortfall.set_needed_bytes(scope.used_bytes());
  shortfall.set_available_bytes(scope.capacity_bytes());
  for (v1::Buffer& buffer : buffers) {
    // An error with every scope must still fit in gRPC's trailers.
    buffer.set_name(Shorten(buffer.name(), kNameBytesListed));
    *shortfall.add_largest_buffers() = buffer;
  }
  return shortfall;
}

std::string ShortfallText(const v1::Shortfall& shortfall, bool with_buffers) {
  std::string text =
      absl::StrCat(ScopeName(shortfall.scope()), ": needs ", shortfall.needed_bytes(), " B of ",
                   shortfall.available_bytes(), " B, ", ExcessBytes(shortfall), " B too many");
  if (!with_buffers) return text;
  std::vector<std::string> largest;
  for (const v1::Buffer& buffer : shortfall.largest_buffers()) {
    largest.push_back(
        absl::StrCat(Quote(buffer.name()), " ", buffer.bytes() * buffer.copies(), " B"));
  }
  return absl::StrCat(text, " (largest: ", absl::StrJoin(largest, ", "), ")");
}

}  // namespace

int64_t ExcessBytes(const v1::Shortfall& shortfall) {
  return shortfall.needed_bytes() - shortfall.available_bytes();
}

absl::Status RefuseOverflowing(const v1::Plan& plan,
                               const std::map<std::string, int64_t>& nearest) {
  std::vector<v1::Shortfall> shortfalls;
  for (const v1::Occupancy& scope : plan.occupancy()) {
    if (scope.has_capacity_bytes() && scope.used_bytes() > scope.capacity_bytes())
      shortfalls.push_back(ShortfallOf(scope));
  }
  std::ranges::stable_sort(shortfalls, std::greater(), ExcessBytes);

  shortfalls.front().mutable_nearest_fit()->insert(nearest.begin(), nearest.end());
  v1::ErrorDetail detail;
  detail.set_reason(v1::REASON_DOES_NOT_FIT);
  detail.set_field("kernel");
  std::vector<std::string> scopes;
  for (const v1::Shortfall& shortfall : shortfalls) {
    *detail.add_shortfalls() = shortfall;
    scopes.push_back(ShortfallText(shortfall, /*with_buffers=*/scopes.empty()));
  }
  *detail.mutable_shortfall() = shortfalls.front();
  const std::string remedy =
      nearest.empty()
          ? "make the buffers smaller or fewer, or use a chip with more"
          : "the nearest that fits is " + absl::StrJoin(nearest, ", ", absl::PairFormatter("="));
  return Refuse(detail,
                absl::StrCat("does not fit ", absl::StrJoin(scopes, "; nor "), "; ", remedy));
}

}  // namespace tilesmith
