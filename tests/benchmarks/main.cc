// Prints the figures of docs/performance.md as Markdown. Exits 1 if a bar is missed.
#include <algorithm>
#include <array>
#include <iostream>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_join.h"
#include "tests/benchmarks/sections.h"

ABSL_FLAG(std::vector<std::string>, sections, {},
          "Those to run, with commas between; all if unset");

namespace tilesmith::bench {
namespace {

struct Section {
  const char* name;
  void (*measure)(Summary&);
};

constexpr auto kSections = std::to_array<Section>({{"round_trips", MeasureRoundTrips},
                                                   {"searches", MeasureSearches},
                                                   {"cube_searches", MeasureCubeSearches},
                                                   {"tiling_functions", MeasureTilingFunctions},
                                                   {"bounded_work", MeasureBoundedWork},
                                                   {"models", MeasureModels},
                                                   {"pack_v2", MeasurePackV2},
                                                   {"compile", MeasureCompiling},
                                                   {"cache", MeasureCacheCharges},
                                                   {"graph_plans", MeasureGraphPlans},
                                                   {"layout_plans", MeasureLayoutPlans},
                                                   {"matmul_plans", MeasureMatmulPlans},
                                                   {"cube_plans", MeasureCubePlans},
                                                   {"matmul_shortlist", MeasureMatmulShortlist}});

int Usage() {
  const auto name = [](std::string* text, const Section& section) { *text += section.name; };
  std::cerr << "usage: tilesmith_bench [--sections=" << absl::StrJoin(kSections, ",", name)
            << "]\n";
  return 2;
}

int RunSections(const std::vector<std::string>& wanted) {
  for (const std::string& name : wanted) {
    if (std::ranges::count(kSections, name, &Section::name) == 0) return Usage();
  }
  Summary summary;
  for (const Section& section : kSections) {
    if (wanted.empty() || std::ranges::count(wanted, section.name) > 0) section.measure(summary);
  }
  summary.Print();
  return summary.all_met() ? 0 : 1;
}

}  // namespace
}  // namespace tilesmith::bench

int main(int argc, char** argv) try {
  if (absl::ParseCommandLine(argc, argv).size() > 1) return tilesmith::bench::Usage();
  return tilesmith::bench::RunSections(absl::GetFlag(FLAGS_sections));
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
