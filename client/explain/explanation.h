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
  // How each axis is cut, and what else the chart needs said.
  std::vector<std::string> notes;
  std::vector<CoreLoad> cores;
  double most_work = 0;
};

struct TimeBar {
  std::string name;
  int64_t cycles = 0;
  // Otherwise it is the roofline or the whole plan.
  bool is_pipe = true;
  bool is_bottleneck = false;
  // On the first bar of each side, in a graph's plan that uses the cube.
  std::string heading;
};

struct TimeChart {
  // Each pipe, then the roofline and the plan.
  std::vector<TimeBar> bars;
  int64_t longest_cycles = 0;
  int64_t roofline_cycles = 0;
};

struct Explanation {
  std::string title;
  std::string subject;
  std::vector<std::pair<std::string, std::string>> facts;
  std::vector<MemoryMap> maps;

  // Of a request that fits.
  std::vector<Distribution> distributions;
  std::optional<TimeChart> time;
  std::vector<v1::Verdict> verdicts;  // The winner, then by rising cost.

  // Of one that does not. Each change was tried, and gives a plan.
  bool fits = true;
  std::vector<std::string> remedies;
};

inline constexpr const char* kNoRemedy =
    "No one change of option, dim or chip was found to fit. Make the buffers smaller or fewer.";

// Fails as Tile does, except that a request that does not fit is explained.
absl::StatusOr<Explanation> Explain(v1::TileRequest request, const Client& client);

// By the rule in plan.proto. The cube's blocks go in an order of the program's own, so each core is
// given an even share of them.
Distribution DistributionOf(const v1::TileGrid& grid);

// `by_sides` groups the pipes into those of the cube cores and those of the vector cores.
TimeChart ChartOf(const v1::Cost& cost, bool by_sides);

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
// Such as "1 core" and "1,024 cores".
std::string Counted(int64_t count, absl::string_view noun);
// Such as "4.20 us", or a space's objective; empty if the variant has no plan.
std::string CostText(const v1::Verdict& verdict);

std::string ToText(const Explanation& explanation);
// One page that loads nothing and runs no script.
std::string ToHtml(const Explanation& explanation);
// Its parts, for a page that holds several explanations.
std::string HeadHtml(absl::string_view title);
std::string BodyHtml(const Explanation& explanation);
std::string Escaped(absl::string_view text);

}  // namespace tilesmith::explain
