// Takes each part of the synchronisation out of the workloads' programs in turn. The replayer must
// catch every one, which shows both that its check can fail and that the planner adds no needless
// wait.
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/engine/engine.h"
#include "core/replay/verify.h"
#include "gmock/gmock.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

// Enough for the first few tiles of the first core, where any race shows.
constexpr replay::Effort kShortWalk = {.elements = 0, .operations = 100'000};

struct SyncStep {
  v1::Step* step;
  std::string path;
};

// The loops that raise the queues' flags before the first stage, and lower them after the last.
bool PrimesOrDrains(const v1::Step& step) {
  return step.has_loop() && std::ranges::all_of(step.loop().steps(), [](const v1::Step& inner) {
           return inner.has_advance() || inner.has_set_flag() || inner.has_wait_flag();
         });
}

void ListSyncSteps(google::protobuf::RepeatedPtrField<v1::Step>& steps, const std::string& path,
                   std::vector<SyncStep>& found) {
  for (int i = 0; i < steps.size(); ++i) {
    v1::Step& step = steps[i];
    if (PrimesOrDrains(step)) continue;
    const std::string own = absl::StrCat(path, ".steps[", i, "]");
    if (step.has_loop()) ListSyncSteps(*step.mutable_loop()->mutable_steps(), own, found);
    if (step.has_branch()) ListSyncSteps(*step.mutable_branch()->mutable_steps(), own, found);
    if (step.has_set_flag() || step.has_wait_flag() || step.has_barrier()) {
      found.push_back({&step, own});
    }
  }
}

// Each barrier; each step of a flag with that flag's next step; and all steps of each flag.
std::vector<std::vector<SyncStep>> RemovalsFrom(v1::Stage& stage) {
  std::vector<SyncStep> steps;
  ListSyncSteps(*stage.mutable_steps(), "", steps);
  std::vector<std::vector<SyncStep>> removals;
  std::map<std::string, std::vector<SyncStep>> flags;
  for (const SyncStep& each : steps) {
    const v1::Step& step = *each.step;
    if (step.has_barrier()) {
      removals.push_back({each});
      continue;
    }
    std::vector<SyncStep>& same =
        flags[(step.has_set_flag() ? step.set_flag() : step.wait_flag()).SerializeAsString()];
    if (!same.empty()) removals.push_back({same.back(), each});
    same.push_back(each);
  }
  for (const auto& [flag, all] : flags) {
    if (all.size() > 2) removals.push_back(all);
  }
  return removals;
}

struct Trial {
  v1::TileRequest request;
  v1::Plan plan;
};

// Plans with one tile and with many in each loop, and with one and two copies.
std::vector<Trial> TrialsOf(const Engine& engine, v1::TileRequest request,
                            const v1::Variant& variant) {
  std::vector<Trial> trials;
  v1::Options& options = *request.mutable_options();
  options.set_tiling_key(variant.tiling_key());
  for (const auto& [size, tile, cores] :
       {std::array{5000, 64, 1}, std::array{300, 0, 1}, std::array{67, 256, 1},
        std::array{5000, 4096, 1}, std::array{1, 16, 48}, std::array{3, 16, 7},
        std::array{3, 16, 1}}) {
    for (auto& [name, value] : *request.mutable_dims()) value = size;
    options.set_max_tile_elements(tile);
    options.set_max_cores(cores);
    for (const int copies : {2, 1}) {
      options.set_buffer_copies(copies);
      const absl::StatusOr<v1::TileResponse> response = engine.Tile(request);
      if (response.ok()) trials.push_back({request, response->plan()});
    }
  }
  return trials;
}

// The first fault of synchronisation in any trial. A stage alone has others, such as its coverage.
absl::Status FindSyncFault(const Chip& chip, const v1::Variant& variant,
                           const std::vector<Trial>& trials) {
  for (const Trial& trial : trials) {
    absl::Status status =
        replay::Verify(trial.request, chip, variant, trial.plan, kShortWalk).status();
    if (absl::StrContains(status.message(), "race:") ||
        absl::StrContains(status.message(), "flag ")) {
      return status;
    }
  }
  return absl::OkStatus();
}

struct Removals {
  int64_t tried = 0;
  std::vector<std::string> needless;
};

// The other stages lose their work, so that a short walk reaches this one.
void TryRemovals(const Chip& chip, v1::Variant variant, int place, const std::vector<Trial>& trials,
                 const std::string& subject, Removals& removals) {
  auto& stages = *variant.mutable_program()->mutable_stages();
  for (int other = 0; other < stages.size(); ++other) {
    auto& steps = *stages[other].mutable_steps();
    if (other == place) continue;
    steps.erase(std::ranges::remove_if(steps, std::not_fn(PrimesOrDrains)).begin(), steps.end());
  }
  EXPECT_EQ(FindSyncFault(chip, variant, trials), absl::OkStatus());
  for (const std::vector<SyncStep>& removal : RemovalsFrom(stages[place])) {
    std::vector<v1::Step> removed(removal.size());
    const auto exchange = [&] {
      for (size_t i = 0; i < removal.size(); ++i) removed[i].Swap(removal[i].step);
    };
    for (v1::Step& nothing : removed) nothing.mutable_branch()->set_condition("0");
    exchange();
    const bool caught = !FindSyncFault(chip, variant, trials).ok();
    exchange();
    ++removals.tried;
    if (caught) continue;
    removals.needless.push_back(absl::StrCat(subject, ", stages[", place, "]", removal[0].path,
                                             ": ", ToJson(*removal[0].step)));
  }
}

class WorkloadSync : public testing::TestWithParam<const char*> {};

TEST_P(WorkloadSync, EveryFlagAndBarrierIsNeeded) {
  const Engine engine;
  Removals removals;
  for (const std::filesystem::path& path : WorkloadPaths()) {
    auto request = FromJson<v1::TileRequest>(ReadFile(path));
    if (!request.kernel().has_graph()) continue;
    request.mutable_platform()->set_soc(GetParam());
    const Chip chip = Must(engine.catalogue().Resolve(request.platform()));
    v1::DescribeKernelRequest describe;
    *describe.mutable_platform() = request.platform();
    *describe.mutable_kernel() = request.kernel();
    const v1::DescribeKernelResponse described = Must(engine.DescribeKernel(describe));
    for (const v1::Variant& variant : described.variants()) {
      const std::string subject =
          absl::StrCat(path.stem().string(), ", key ", variant.tiling_key());
      SCOPED_TRACE(subject);
      const std::vector<Trial> trials = TrialsOf(engine, request, variant);
      // Such as a variant that keeps rows whole, for rows that are too long.
      if (trials.empty()) continue;
      for (int stage = 0; stage < variant.program().stages_size(); ++stage) {
        TryRemovals(chip, variant, stage, trials, subject, removals);
      }
    }
  }
  std::cout << "removals tried: " << removals.tried << "\n";
  EXPECT_GT(removals.tried, 500);
  // The planner drops a flag that one other implies, but not one that a chain of others implies.
  // Rope's first stage has such a chain, from MTE3 through MTE2 to V.
  const auto chained = testing::ContainsRegex("^llama3_8b_rope, key 0, stages.0.*MTE3.*PIPE_V");
  EXPECT_THAT(removals.needless, testing::AnyOf(testing::IsEmpty(), testing::ElementsAre(chained)));
}

// Gives whether it picked any.
bool RemoveAll(google::protobuf::RepeatedPtrField<v1::Step>& steps,
               const std::function<bool(const v1::Step&)>& picks) {
  bool found = false;
  for (v1::Step& step : steps) {
    if (step.has_loop()) found |= RemoveAll(*step.mutable_loop()->mutable_steps(), picks);
    if (step.has_branch()) found |= RemoveAll(*step.mutable_branch()->mutable_steps(), picks);
    if (!picks(step)) continue;
    step.mutable_branch()->set_condition("0");
    found = true;
  }
  return found;
}

TEST_P(WorkloadSync, EveryFlagBetweenCoresIsNeeded) {
  constexpr int kCoreFlags = 8;
  const Engine engine;
  int64_t tried = 0;
  for (const auto& file :
       std::filesystem::directory_iterator(SourcePath("tests/data/requests/cube"))) {
    auto request = FromJson<v1::TileRequest>(ReadFile(file.path()));
    request.mutable_platform()->set_soc(GetParam());
    // So that the first core goes round its rings.
    request.mutable_options()->set_max_cores(1);
    const Chip chip = Must(engine.catalogue().Resolve(request.platform()));
    v1::DescribeKernelRequest describe;
    *describe.mutable_platform() = request.platform();
    *describe.mutable_kernel() = request.kernel();
    const v1::Plan plan = Must(engine.Tile(request)).plan();
    const v1::DescribeKernelResponse described = Must(engine.DescribeKernel(describe));
    const v1::Variant& whole =
        *std::ranges::find(described.variants(), plan.tiling_key(), &v1::Variant::tiling_key);
    for (int id = 0; id < kCoreFlags; ++id) {
      const auto picks = [&](const v1::Step& step) {
        return (step.has_set_core_flag() && step.set_core_flag().id() == id) ||
               (step.has_wait_core_flag() && step.wait_core_flag().id() == id);
      };
      v1::Variant variant = whole;
      bool found = false;
      for (v1::Stage& stage : *variant.mutable_program()->mutable_stages()) {
        found |= RemoveAll(*stage.mutable_steps(), picks);
        found |= RemoveAll(*stage.mutable_cube_steps(), picks);
      }
      if (!found) continue;
      ++tried;
      EXPECT_THAT(replay::Verify(request, chip, variant, plan, {.elements = 0}).status().ToString(),
                  testing::ContainsRegex("race: .* workspace bytes|may count past"))
          << file.path().stem() << " without core flag " << id;
    }
  }
  EXPECT_GT(tried, 12);
}

INSTANTIATE_TEST_SUITE_P(Chips, WorkloadSync, testing::Values("Ascend910B2", "Ascend950PR_9579"));

}  // namespace
}  // namespace tilesmith::test
