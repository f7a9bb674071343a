// Each remedy is found by asking again with one thing changed, so none is a guess.
#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "client/explain/explanation.h"
#include "core/base/names.h"
#include "core/platform/chip.h"

namespace tilesmith::explain {
namespace {

constexpr int kMaxDimsTried = 8;

// Sets a scope's size, and gives the override's name; null if there is none.
const char* OverrideScope(v1::Platform& platform, v1::Scope scope, int64_t bytes) {
  switch (scope) {
    case v1::SCOPE_UB:
      platform.set_ub_bytes(bytes);
      return "ubBytes";
    case v1::SCOPE_L1:
      platform.set_l1_bytes(bytes);
      return "l1Bytes";
    case v1::SCOPE_L0A:
      platform.set_l0a_bytes(bytes);
      return "l0aBytes";
    case v1::SCOPE_L0B:
      platform.set_l0b_bytes(bytes);
      return "l0bBytes";
    case v1::SCOPE_L0C:
      platform.set_l0c_bytes(bytes);
      return "l0cBytes";
    case v1::SCOPE_BT:
      platform.set_bt_bytes(bytes);
      return "btBytes";
    case v1::SCOPE_GM:
    case v1::SCOPE_UNSPECIFIED:
    case v1::Scope_INT_MIN_SENTINEL_DO_NOT_USE_:
    case v1::Scope_INT_MAX_SENTINEL_DO_NOT_USE_:
      break;
  }
  return nullptr;
}

std::map<std::string, int64_t> Sorted(const google::protobuf::Map<std::string, int64_t>& values) {
  std::map<std::string, int64_t> sorted;
  for (const auto& entry : values) sorted[entry.first] = entry.second;
  return sorted;
}

std::string Assignments(const std::map<std::string, int64_t>& values) {
  return absl::StrJoin(values, ", ", absl::PairFormatter("="));
}

class RemedySearch {
 public:
  RemedySearch(const v1::TileRequest& request, const Client& client)
      : request_(request), client_(client) {}

  absl::StatusOr<Remedies> Run(const v1::ErrorDetail& refusal) {
    TryOptions(refusal.shortfall());
    TryDims();
    TryLargerScopes(refusal);
    TS_RETURN_IF_ERROR(outage_);
    TS_RETURN_IF_ERROR(TryOtherChips());
    TS_RETURN_IF_ERROR(outage_);
    return Remedies{remedies_, shortfalls_};
  }

 private:
  absl::StatusOr<v1::TileResponse> Ask(const v1::TileRequest& request) {
    if (!outage_.ok()) return outage_;
    absl::StatusOr<v1::TileResponse> response = client_.Tile(request);
    // No answer is not the answer "no".
    if (absl::IsUnavailable(response.status()) || absl::IsDeadlineExceeded(response.status())) {
      outage_ = response.status();
    }
    return response;
  }

  template <typename Edit>
  void TryOption(const std::string& words, Edit edit) {
    v1::TileRequest changed = request_;
    edit(*changed.mutable_options());
    if (Ask(changed).ok()) remedies_.push_back(words);
  }

  void TryOptions(const v1::Shortfall& shortfall) {
    const v1::Options& options = request_.options();
    if (!shortfall.nearest_fit().empty()) {
      TryOption("Pin the nearest values that fit: " + Assignments(Sorted(shortfall.nearest_fit())),
                [&](v1::Options& changed) {
                  for (const auto& pin : shortfall.nearest_fit()) {
                    (*changed.mutable_pin())[pin.first] = pin.second;
                  }
                });
    }
    if (!options.pin().empty()) {
      TryOption("Drop options.pin", [](v1::Options& changed) { changed.clear_pin(); });
    }
    if (options.buffer_copies() > 1) {
      TryOption("Set options.bufferCopies to 1",
                [](v1::Options& changed) { changed.set_buffer_copies(1); });
    }
    if (options.has_tiling_key()) {
      TryOption("Drop options.tilingKey, to allow another variant",
                [](v1::Options& changed) { changed.clear_tiling_key(); });
    }
    if (!options.fingerprints().empty()) {
      TryOption("Compile the variants that options.fingerprints leaves out",
                [](v1::Options& changed) { changed.clear_fingerprints(); });
    }
  }

  // Bisects each dim for a size that fits while the next does not.
  void TryDims() {
    int tried = 0;
    for (const auto& [name, size] : Sorted(request_.dims())) {
      if (size <= 1 || ++tried > kMaxDimsTried) continue;
      v1::TileRequest changed = request_;
      int64_t low = 0;
      bool low_fits = false;
      for (int64_t high = size; high - low > 1;) {
        const int64_t middle = low + (high - low) / 2;
        (*changed.mutable_dims())[name] = middle;
        const absl::StatusOr<v1::TileResponse> response = Ask(changed);
        if (DetailOf(response.status()).has_shortfall()) {
          high = middle;
        } else {
          // A size can also be too small, as for a pinned tile.
          low = middle;
          low_fits = response.ok();
        }
      }
      if (low_fits) remedies_.push_back(absl::StrCat("Cut ", name, " from ", size, " to ", low));
    }
  }

  void TryLargerScopes(v1::ErrorDetail refusal) {
    v1::TileRequest changed = request_;
    std::map<std::string, int64_t> sizes;
    // Room in one scope can bring out the overflow of the next.
    for (int round = 0; round < 2 * v1::Scope_ARRAYSIZE; ++round) {
      for (const v1::Shortfall& shortfall : refusal.shortfalls()) {
        if (std::ranges::count(shortfalls_, shortfall.scope(), &v1::Shortfall::scope) == 0) {
          shortfalls_.push_back(shortfall);
        }
      }
      for (const v1::Shortfall& shortfall : refusal.shortfalls()) {
        const char* name =
            OverrideScope(*changed.mutable_platform(), shortfall.scope(), shortfall.needed_bytes());
        if (name == nullptr) return;
        sizes[name] = shortfall.needed_bytes();
      }
      const absl::StatusOr<v1::TileResponse> response = Ask(changed);
      if (response.ok()) {
        remedies_.push_back("Use a chip with " + Assignments(sizes));
        return;
      }
      refusal = DetailOf(response.status());
      if (refusal.shortfalls().empty()) return;
    }
  }

  absl::Status TryOtherChips() {
    TS_ASSIGN_OR_RETURN(const v1::ListPlatformsResponse chips, client_.ListPlatforms({}));
    std::vector<std::string> names;
    v1::TileRequest changed = request_;
    changed.clear_platform();
    for (const v1::Platform& chip : chips.platforms()) {
      changed.mutable_platform()->set_soc(chip.soc());
      if (Ask(changed).ok()) names.push_back(chip.soc());
    }
    if (names.empty()) return absl::OkStatus();
    constexpr size_t kListed = 4;
    const size_t more = names.size() - std::min(names.size(), kListed);
    names.resize(names.size() - more);
    remedies_.push_back(absl::StrCat("Use, with no overrides, ", absl::StrJoin(names, ", "),
                                     more > 0 ? absl::StrCat(" or ", more, " more") : ""));
    return absl::OkStatus();
  }

  const v1::TileRequest& request_;
  const Client& client_;
  std::vector<std::string> remedies_;
  std::vector<v1::Shortfall> shortfalls_;
  absl::Status outage_;
};

}  // namespace

absl::StatusOr<Remedies> FindRemedies(const v1::TileRequest& request,
                                      const v1::ErrorDetail& refusal, const Client& client) {
  return RemedySearch(request, client).Run(refusal);
}

}  // namespace tilesmith::explain
