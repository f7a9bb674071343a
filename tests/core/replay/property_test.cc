// Plans random graphs with every variant and replays each plan. TILESMITH_GRAPHS and
// TILESMITH_PRODUCTS set how many of each kind, and TILESMITH_FIRST_SEED the first seed.
// TILESMITH_VARIANTS bounds how many variants are forced.
#include <algorithm>
#include <array>
#include <bit>
#include <exception>
#include <iostream>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/base/error.h"
#include "core/engine/engine.h"
#include "core/replay/formula.h"
#include "core/replay/inputs.h"
#include "core/replay/launch.h"
#include "core/replay/model.h"
#include "core/replay/verify.h"
#include "gtest/gtest.h"
#include "tests/core/replay/device_library.h"
#include "tests/core/replay/random_graph.h"
#include "tests/support/data.h"
#include "tests/support/setting.h"

namespace tilesmith::test {
namespace {

using Counts = std::map<std::string, int64_t>;

// A valid request may be refused only because the chip lacks something or has too little room.
absl::Status Excuse(const absl::Status& status, Counts& counts) {
  if (!absl::IsUnimplemented(status) && !absl::IsFailedPrecondition(status)) return status;
  const v1::ErrorDetail detail = DetailOf(status);
  ++counts[absl::StrCat(v1::Reason_Name(detail.reason()), " ",
                        detail.has_shortfall()          ? ScopeName(detail.shortfall().scope())
                        : absl::IsUnimplemented(status) ? ""
                                                        : detail.field())];
  return absl::OkStatus();
}

absl::Status ReplayAll(const Engine& engine, const v1::TileRequest& request,
                       const v1::DescribeKernelResponse& described,
                       const v1::TileResponse& response, Counts& counts,
                       const replay::Effort& effort = {}) {
  TS_ASSIGN_OR_RETURN(const Chip chip, engine.catalogue().Resolve(request.platform()));
  for (int i = -1; i < response.alternatives_size(); ++i) {
    const v1::Plan& plan = i < 0 ? response.plan() : response.alternatives(i);
    const auto variant = std::find_if(
        described.variants().begin(), described.variants().end(),
        [&](const v1::Variant& each) { return each.tiling_key() == plan.tiling_key(); });
    if (variant == described.variants().end()) return absl::DataLossError("an undescribed key");
    const absl::StatusOr<replay::Report> report =
        VerifyWithLibrary(request, chip, *variant, plan, effort);
    if (!report.ok()) {
      return absl::Status(report.status().code(),
                          absl::StrCat("key ", plan.tiling_key(), " (", plan.variant(), "), plan ",
                                       i + 1, ": ", report.status().message()));
    }
    ++counts[report->by_ranges ? "plans checked by ranges" : "plans run"];
  }
  return absl::OkStatus();
}

// The search seldom picks the awkward sizes that a caller may pin. Most of these are within their
// variable's range and on its steps, as far as those are known from the dims.
void PinSomeVariables(const v1::Variant& variant, v1::TileRequest& request) {
  constexpr std::array<int64_t, 10> kSizes = {1, 2, 2, 3, 3, 5, 8, 16, 32, 96};
  replay::Formulas formulas;
  const replay::Formulas::Names dims = replay::BindDims(request, formulas);
  uint64_t random = replay::Scramble(variant.ByteSizeLong());
  for (const v1::Variable& variable : variant.variables()) {
    random = replay::Scramble(random);
    if (random % 3 == 0) continue;
    int64_t value = kSizes[random / 3 % kSizes.size()];
    if (random / 30 % 20 != 0) {
      const int64_t step = variable.ladder() ? 1 : std::max<int64_t>(variable.multiple_of(), 1);
      const int64_t least = formulas.ValueOf(variable.min(), dims).value_or(1);
      const int64_t most = formulas.ValueOf(variable.max(), dims).value_or(value * step);
      value = variable.power_of_two()
                  ? static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(value * least, most)))
                  : least + (value - 1) % (std::max<int64_t>(most - least, 0) / step + 1) * step;
    }
    (*request.mutable_options()->mutable_pin())[variable.name()] = value;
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
  PinSomeVariables(variant, request);
  absl::StatusOr<v1::TileResponse> pinned = engine.Tile(request);
  if (!pinned.ok()) {
    ++counts["pins refused"];
    TS_RETURN_IF_ERROR(with_options(ExcusePins(pinned.status(), free.status())));
    // So must the pins that a refusal suggests.
    const v1::Shortfall shortfall = DetailOf(pinned.status()).shortfall();
    if (shortfall.nearest_fit().empty()) return absl::OkStatus();
    for (const auto& [name, value] : shortfall.nearest_fit())
      (*options.mutable_pin())[name] = value;
    options.clear_buffer_copies();  // It is a pin too.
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
  const int count = described->variants_size();
  const auto drawn = static_cast<int>(request.kernel().ByteSizeLong() % count);
  for (int step = 1; step <= std::min<int64_t>(count, Setting("TILESMITH_VARIANTS", count));
       ++step) {
    const v1::Variant& variant = described->variants((drawn + step) % count);
    if (variant.tiling_key() == best->plan().tiling_key()) continue;
    request.mutable_options()->set_tiling_key(variant.tiling_key());
    const absl::StatusOr<v1::TileResponse> forced = engine.Tile(request);
    Counts refusals;
    TS_RETURN_IF_ERROR(forced.ok() ? ReplayAll(engine, request, *described, *forced, counts)
                                   : Excuse(forced.status(), refusals));
    ++counts[forced.ok() ? "other variants forced" : "other variants refused"];
  }
  return TryPins(engine, request, *described, described->variants(drawn), counts);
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
  EXPECT_GE(counts["variants pinned"], counts["graphs planned"] / 3);
}

TEST(RandomGraphs, EveryPlanOfEveryVariantReplaysRight) {
  ReplayRandom(MakeRandomGraph, Setting("TILESMITH_GRAPHS", 300));
}

TEST(RandomProducts, EveryPlanOfEveryVariantReplaysRight) {
  ReplayRandom(MakeRandomProducts, Setting("TILESMITH_PRODUCTS", 40));
}

// Large sizes meet the limits of pitches and counts, and fill the rings and all the cores.
TEST(RandomProducts, PassByRangesWhenTheirDimsAreLarge) {
  constexpr std::array<int64_t, 6> kSizes = {3, 40, 1000, 4095, 8192, 70'001};
  constexpr replay::Effort kRangesOnly = {.elements = 0, .operations = 10'000'000};
  const Engine engine;
  const int64_t first = Setting("TILESMITH_FIRST_SEED", 0);
  const int64_t graphs = Setting("TILESMITH_PRODUCTS", 40);
  Counts counts;
  for (int64_t seed = first; seed < first + graphs; ++seed) {
    v1::TileRequest request = MakeRandomProducts(seed).request;
    request.clear_options();
    request.mutable_options()->set_top_k(2);
    for (int i = 0; i < request.dims_size(); ++i) {
      request.mutable_dims()->at(absl::StrCat("d", i)) =
          kSizes[replay::Scramble(64 * seed + i) % kSizes.size()];
    }
    // Some shapes agreed only at their first sizes.
    if (request.dims().empty() || !replay::InferModel(request).ok()) continue;
    v1::DescribeKernelRequest describe;
    *describe.mutable_platform() = request.platform();
    *describe.mutable_kernel() = request.kernel();
    const absl::StatusOr<v1::TileResponse> response = engine.Tile(request);
    if (!response.ok()) {
      EXPECT_EQ(Excuse(response.status(), counts), absl::OkStatus()) << ToJson(request);
      continue;
    }
    const absl::Status status = ReplayAll(engine, request, Must(engine.DescribeKernel(describe)),
                                          *response, counts, kRangesOnly);
    // Even a sample of deep loops on all cores can pass this small effort.
    if (absl::IsResourceExhausted(status)) {
      ++counts["too long"];
    } else {
      EXPECT_EQ(status, absl::OkStatus()) << "seed " << seed << ": " << ToJson(request);
    }
  }
  for (const auto& [what, count] : counts) std::cout << what << ": " << count << "\n";
  EXPECT_GE(counts["plans checked by ranges"], graphs / 2);
  EXPECT_LE(counts["too long"], 1 + graphs / 10);
}

}  // namespace
}  // namespace tilesmith::test
