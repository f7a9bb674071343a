// What `tilesmith explain` shows, worked out once for the terminal and the page. Its text is raw:
// each of them escapes it in its own way.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/client.h"

namespace tilesmith::explain {

enum class Fill : uint8_t { kData, kPadding, kScratch, kReserve, kUnlisted };
inline constexpr std::array kFillNames = {"data", "padding", "scratch", "reserve", "unlisted"};

// A run of bytes in a scope.
struct Segment {
  std::string label;
  Fill fill = Fill::kData;
  int64_t offset = 0;
  int64_t bytes = 0;
};

struct MemoryMap {
  std::string scope;
  std::string summary;
  // What the full width stands for.
  int64_t scale_bytes = 1;
  // Where the scope ends, if it overflows.
  std::optional<int64_t> end_bytes;
  std::vector<Segment> segments;
  std::vector<v1::Buffer> buffers;
};

// Work is counted in whole tiles, so that a tail is less than 1.
struct CoreLoad {
  int64_t items = 0;
  int64_t tails = 0;
  double work = 0;
  // Each item's work in order, if no core has too many to draw.
  std::vector<double> each;
};

// One loop nest.
struct Distribution {
  std::string summary;
  std::vector<std::string> axes;
  std::vector<CoreLoad> cores;
  double most_work = 0;
};

struct Explanation {
  std::string title;
  std::string subject;
  std::vector<std::pair<std::string, std::string>> facts;
  std::vector<MemoryMap> maps;

  // Of a request that fits.
  std::vector<Distribution> distributions;
  std::optional<v1::Cost> time;
  std::vector<v1::Verdict> verdicts;  // The winner, then by rising cost.

  // Of one that does not. Each change was tried, and gives a plan.
  bool fits = true;
  std::vector<std::string> remedies;
};

inline constexpr const char* kNoRemedy =
    "No one change of option, dim or chip was found to fit. Make the buffers smaller or fewer.";

// Fails as Tile does, except that a request that does not fit is explained.
absl::StatusOr<Explanation> Explain(v1::TileRequest request, const Client& client);

// By the rule in plan.proto.
Distribution DistributionOf(const v1::TileGrid& grid);

struct Remedies {
  // In words. Each gives a plan.
  std::vector<std::string> changes;
  // The given ones, then those of other scopes that overflow once they have room.
  std::vector<v1::Shortfall> shortfalls;
};

// `request` was refused for the shortfalls in `refusal`.
absl::StatusOr<Remedies> FindRemedies(const v1::TileRequest& request,
                                      const v1::ErrorDetail& refusal, const Client& client);

Fill FillOf(const v1::Buffer& buffer);
const char* NameOf(Fill fill);
// Such as "196,352".
std::string Grouped(int64_t number);
// 0 if `whole` is.
double Share(int64_t part, int64_t whole);
// The bars of a time chart: each pipe, then the roofline and the plan.
std::vector<std::pair<std::string, int64_t>> BarsOf(const v1::Cost& cost);
// Such as "4.20 us", or a space's objective; empty if the variant has no plan.
std::string CostText(const v1::Verdict& verdict);

std::string ToText(const Explanation& explanation);
// One page that loads nothing and runs no script.
std::string ToHtml(const Explanation& explanation);

}  // namespace tilesmith::explain
