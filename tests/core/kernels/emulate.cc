#include "tests/core/kernels/emulate.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "client/run/runner.h"
#include "core/base/error.h"
#include "gtest/gtest.h"
#include "tests/core/schedule/plans.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

constexpr size_t kKernelsPerUnit = 40;

Chip ChipOf(const v1::TileRequest& request) {
  return Must(SharedEngine().catalogue().Resolve(request.platform()));
}

void RunVariants(const run::Runner& runner, size_t place, const v1::TileRequest& original,
                 const std::vector<std::string>& options, Emulated& emulated) {
  v1::TileRequest tiny = original;
  for (auto& dim : *tiny.mutable_dims()) dim.second = 3;
  for (const v1::Variant& variant : VariantsOf(original)) {
    const int64_t before = emulated.plans;
    // A variant that keeps a dynamic axis whole may need it to be short.
    v1::TileRequest forced = original;
    forced.mutable_options()->set_tiling_key(variant.tiling_key());
    const bool is_too_large = !SharedEngine().Tile(forced).ok() && SharedEngine().Tile(tiny).ok() &&
                              run::ModelToEmulate(tiny).ok();
    const replay::Model model = Must(run::ModelToEmulate(is_too_large ? tiny : original));
    for (const std::string& text : options) {
      v1::TileRequest request = is_too_large ? tiny : original;
      request.mutable_options()->MergeFrom(FromText<v1::Options>(text));
      request.mutable_options()->set_tiling_key(variant.tiling_key());
      const absl::StatusOr<v1::TileResponse> response = SharedEngine().Tile(request);
      if (absl::IsFailedPrecondition(response.status())) continue;
      const absl::Status status =
          runner.Check(absl::StrCat("k", place), model, Must(response).plan()).status();
      ++emulated.plans;
      if (status.ok()) continue;
      ADD_FAILURE() << variant.name() << ": " << status << "\n" << ToJson(request);
      return;
    }
    if (emulated.plans == before)
      emulated.variants_left_out.push_back(absl::StrCat(place, " ", variant.name()));
  }
}

}  // namespace

absl::StatusOr<std::string> KernelText(const v1::TileRequest& request, const std::string& name) {
  v1::GenerateKernelRequest generate;
  *generate.mutable_platform() = request.platform();
  *generate.mutable_kernel() = request.kernel();
  generate.set_name(name);
  TS_ASSIGN_OR_RETURN(const auto response, SharedEngine().GenerateKernel(generate));
  return response.files(0).content();
}

Emulated EmulateEveryVariant(const std::vector<v1::TileRequest>& requests,
                             const std::vector<std::string>& options) {
  std::map<int, std::vector<size_t>> by_architecture;
  for (size_t place = 0; place < requests.size(); ++place)
    by_architecture[ChipOf(requests[place]).arch].push_back(place);
  Emulated emulated;
  for (const auto& [architecture, places] : by_architecture) {
    for (size_t first = 0; first < places.size(); first += kKernelsPerUnit) {
      const auto unit = absl::MakeConstSpan(places).subspan(first, kKernelsPerUnit);
      std::vector<run::KernelSource> sources;
      for (const size_t place : unit) {
        const v1::Graph& graph = requests[place].kernel().graph();
        const std::string name = absl::StrCat("k", place);
        sources.push_back({name, Must(KernelText(requests[place], name)),
                           graph.inputs_size() + graph.outputs_size()});
      }
      const run::Runner runner = Must(run::Runner::Compile(sources, ChipOf(requests[unit[0]])));
      for (const size_t place : unit)
        RunVariants(runner.On(ChipOf(requests[place])), place, requests[place], options, emulated);
      emulated.kernels += std::ssize(unit);
    }
  }
  return emulated;
}

}  // namespace tilesmith::test
