// Plans random graphs with every variant and replays each plan. TILESMITH_GRAPHS sets how many, and
// TILESMITH_FIRST_SEED the first seed.
#include <algorithm>
#include <array>
#include <exception>
#include <iostream>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/base/error.h"
#include "core/engine/engine.h"
#include "core/replay/inputs.h"
#include "core/replay/verify.h"
#include "gtest/gtest.h"
#include "tests/core/replay/random_graph.h"
#include "tests/support/data.h"
#include "tests/support/setting.h"

namespace tilesmith::test {
namespace {

using Counts = std::map<std::string, int64_t>;

// A valid request may be refused only because the chip lacks something or has too little room.
absl::Status Excuse(const absl::Status& status, Counts& counts) {
  if (!absl::IsUnimplemented(status) && !absl::IsFailedPrecondition(status)) return status;
  ++counts[absl::StatusCodeToString(status.code())];
  return absl::OkStatus();
}

absl::Status ReplayAll(const Engine& engine, const v1::TileRequest& request,
                       const v1::DescribeKernelResponse& described,
                       const v1::TileResponse& response, Counts& counts) {
  TS_ASSIGN_OR_RETURN(const Chip chip, engine.catalogue().Resolve(request.platform()));
  for (int i = -1; i < response.alternatives_size(); ++i) {
    const v1::Plan& plan = i < 0 ? response.plan() : response.alternatives(i);
    const auto variant = std::find_if(
        described.variants().begin(), described.variants().end(),
        [&](const v1::Variant& each) { return each.tiling_key() == plan.tiling_key(); });
    if (variant == described.variants().end()) return absl::DataLossError("an undescribed key");
    const absl::StatusOr<replay::Report> report = replay::Verify(request, chip, *variant, plan);
    if (!report.ok()) {
      return absl::Status(report.status().code(),
                          absl::StrCat("key ", plan.tiling_key(), " (", plan.variant(), "), plan ",
                                       i + 1, ": ", report.status().message()));
    }
    ++counts[report->by_ranges ? "plans checked by ranges" : "plans run"];
  }
  return absl::OkStatus();
}

// The search seldom picks the awkward sizes that a caller may pin.
void PinSomeVariables(const v1::Variant& variant, v1::Options& options) {
  constexpr std::array<int64_t, 10> kSizes = {1, 2, 2, 3, 3, 5, 8, 16, 32, 96};
  uint64_t random = replay::Scramble(variant.ByteSizeLong());
  for (const v1::Variable& variable : variant.variables()) {
    random = replay::Scramble(random);
    if (random % 3 == 0) continue;
    const size_t choices = variable.max() == "2" ? 2 : kSizes.size();
    (*options.mutable_pin())[variable.name()] = kSizes[random / 3 % choices];
  }
}

// `free` is the variant's answer with no pins. Pins may be refused only for a reason that they
// cause.
absl::Status ExcusePins(const absl::Status& refusal, const absl::Status& free) {
  const v1::ErrorDetail detail = DetailOf(refusal);
  const v1::Shortfall& shortfall = detail.shortfall();
  const bool by_pins =
      (detail.reason() == v1::REASON_MALFORMED &&
       (detail.field() == "options.pin" || detail.field() == "options.bufferCopies")) ||
      (detail.reason() == v1::REASON_UNSATISFIABLE &&
       detail.field() == "options.maxTileElements") ||
      (detail.reason() == v1::REASON_DOES_NOT_FIT &&
       shortfall.needed_bytes() > shortfall.available_bytes());
  Counts ignored;
  return by_pins ? absl::OkStatus() : free.ok() ? refusal : Excuse(refusal, ignored);
}

absl::Status TryPins(const Engine& engine, v1::TileRequest request,
                     const v1::DescribeKernelResponse& described, const v1::Variant& variant,
                     Counts& counts) {
  v1::Options& options = *request.mutable_options();
  options.set_tiling_key(variant.tiling_key());
  options.set_brief(false);
  const auto with_options = [&](const absl::Status& status) {
    if (status.ok()) return status;
    return absl::Status(status.code(),
                        absl::StrCat("with options ", ToJson(options), ": ", status.message()));
  };
  // What a plan chose must be accepted as pins.
  const absl::StatusOr<v1::TileResponse> free = engine.Tile(request);
  if (free.ok() && free->plan().block_dim() > 0) {
    for (const v1::Variable& variable : variant.variables()) {
      (*options.mutable_pin())[variable.name()] = free->plan().fields().at(variable.name());
    }
    TS_RETURN_IF_ERROR(with_options(engine.Tile(request).status()));
    options.clear_pin();
  }
  PinSomeVariables(variant, options);
  absl::StatusOr<v1::TileResponse> pinned = engine.Tile(request);
  if (!pinned.ok()) {
    ++counts["pins refused"];
    TS_RETURN_IF_ERROR(with_options(ExcusePins(pinned.status(), free.status())));
    // So must the pins that a refusal suggests.
    const v1::Shortfall shortfall = DetailOf(pinned.status()).shortfall();
    if (shortfall.nearest_fit().empty()) return absl::OkStatus();
    for (const auto& [name, value] : shortfall.nearest_fit())
      (*options.mutable_pin())[name] = value;
    pinned = engine.Tile(request);
    TS_RETURN_IF_ERROR(with_options(pinned.status()));
  }
  ++counts["variants pinned"];
  return with_options(ReplayAll(engine, request, described, *pinned, counts));
}

absl::Status PlanAndReplay(const Engine& engine, v1::TileRequest request, Counts& counts) try {
  v1::DescribeKernelRequest describe;
  *describe.mutable_platform() = request.platform();
  *describe.mutable_kernel() = request.kernel();
  const absl::StatusOr<v1::DescribeKernelResponse> described = engine.DescribeKernel(describe);
  if (!described.ok()) return Excuse(described.status(), counts);
  const absl::StatusOr<v1::TileResponse> best = engine.Tile(request);
  if (!best.ok()) return Excuse(best.status(), counts);
  ++counts["graphs planned"];
  TS_RETURN_IF_ERROR(ReplayAll(engine, request, *described, *best, counts));
  for (const v1::Variant& variant : described->variants()) {
    if (variant.tiling_key() == best->plan().tiling_key()) continue;
    request.mutable_options()->set_tiling_key(variant.tiling_key());
    const absl::StatusOr<v1::TileResponse> forced = engine.Tile(request);
    Counts refusals;
    TS_RETURN_IF_ERROR(forced.ok() ? ReplayAll(engine, request, *described, *forced, counts)
                                   : Excuse(forced.status(), refusals));
    ++counts[forced.ok() ? "other variants forced" : "other variants refused"];
  }
  const v1::Variant& variant = described->variants(
      static_cast<int>(request.kernel().ByteSizeLong() % described->variants_size()));
  return TryPins(engine, request, *described, variant, counts);
} catch (const std::exception& error) {
  return absl::UnknownError(error.what());
}

void ReplayRandom(RandomGraph (*make)(uint64_t), int64_t graphs) {
  constexpr int kMostFailuresShown = 20;
  const Engine engine;
  const int64_t first = Setting("TILESMITH_FIRST_SEED", 0);
  Counts counts;
  for (int64_t seed = first; seed < first + graphs; ++seed) {
    const RandomGraph graph = make(seed);
    const absl::Status status = PlanAndReplay(engine, graph.request, counts);
    if (status.ok() || ++counts["failures"] > kMostFailuresShown) continue;
    Counts ignored;
    const v1::TileRequest small = Shrink(graph, [&](const v1::TileRequest& request) {
      return PlanAndReplay(engine, request, ignored).code() == status.code();
    });
    ADD_FAILURE() << "seed " << seed << ": " << PlanAndReplay(engine, small, ignored) << "\n"
                  << ToJson(small);
  }
  for (const auto& [what, count] : counts) std::cout << what << ": " << count << "\n";
  EXPECT_GE(counts["graphs planned"], graphs * 2 / 3);
  EXPECT_GE(counts["plans run"], counts["graphs planned"] * 9 / 10);
}

TEST(RandomGraphs, EveryPlanOfEveryVariantReplaysRight) {
  ReplayRandom(MakeRandomGraph, Setting("TILESMITH_GRAPHS", 300));
}

}  // namespace
}  // namespace tilesmith::test
