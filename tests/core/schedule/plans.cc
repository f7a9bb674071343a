#include "tests/core/schedule/plans.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/replay/verify.h"
#include "tests/support/data.h"

namespace tilesmith::test {

v1::TileRequest GraphRequest(const std::string& graph, const std::string& rest) {
  v1::TileRequest request;
  request.mutable_platform()->set_soc("Ascend910B2");
  v1::Graph& message = *request.mutable_kernel()->mutable_graph();
  for (const absl::string_view statement : absl::StrSplit(graph, ';', absl::SkipWhitespace())) {
    const std::pair<std::string, std::string> halves = absl::StrSplit(statement, '|');
    const std::vector<std::string> words =
        absl::StrSplit(halves.first, absl::ByAnyChar(" \n"), absl::SkipEmpty());
    if (words[0] == "->") {
      for (size_t i = 1; i < words.size(); ++i) message.add_outputs(words[i]);
    } else if (words[1] == "=") {
      v1::Node& node = *message.add_nodes();
      MergeText(halves.second, node);
      node.set_output(words[0]);
      node.set_op(words[2]);
      for (size_t i = 3; i < words.size(); ++i) node.add_inputs(words[i]);
    } else {
      v1::Tensor& tensor = *message.add_inputs();
      tensor.set_name(words[0]);
      tensor.set_dtype(words[1]);
      for (size_t i = 2; i < words.size(); ++i) {
        int64_t size = 0;
        const bool is_static = absl::SimpleAtoi(words[i], &size);
        tensor.add_shape(is_static ? size : -1);
        if (!is_static) tensor.add_dynamic_dims(words[i]);
      }
    }
  }
  request.MergeFrom(FromText<v1::TileRequest>(rest));
  return request;
}

std::vector<v1::TileRequest> GraphWorkloads() {
  std::vector<v1::TileRequest> requests;
  for (const auto& path : WorkloadPaths()) {
    auto request = FromJson<v1::TileRequest>(ReadFile(path));
    if (request.kernel().has_graph()) requests.push_back(std::move(request));
  }
  return requests;
}

const Engine& SharedEngine() {
  static const Engine engine;
  return engine;
}

std::vector<v1::Variant> VariantsOf(const v1::TileRequest& request) {
  v1::DescribeKernelRequest describe;
  *describe.mutable_platform() = request.platform();
  *describe.mutable_kernel() = request.kernel();
  const auto response = Must(SharedEngine().DescribeKernel(describe));
  return {response.variants().begin(), response.variants().end()};
}

void Replay(const v1::TileRequest& request, const v1::Plan& plan) {
  // Enough to run small tensors with data, and to keep the suite quick on large ones.
  constexpr replay::Effort kEffort{.elements = 3'000'000, .operations = 30'000'000};
  const std::vector<v1::Variant> variants = VariantsOf(request);
  const auto variant = std::ranges::find(variants, plan.tiling_key(), &v1::Variant::tiling_key);
  if (variant == variants.end()) throw std::runtime_error("undescribed key for " + ToJson(request));
  const Chip chip = Must(SharedEngine().catalogue().Resolve(request.platform()));
  const auto report = replay::Verify(request, chip, *variant, plan, kEffort);
  if (!report.ok())
    throw std::runtime_error(report.status().ToString() + " for " + ToJson(request));
}

v1::Plan PlanAndReplay(const v1::TileRequest& request) {
  const auto response = SharedEngine().Tile(request);
  if (!response.ok())
    throw std::runtime_error(response.status().ToString() + " for " + ToJson(request));
  Replay(request, response->plan());
  return response->plan();
}

std::vector<std::string> ReplayEveryVariant(v1::TileRequest request) {
  std::vector<std::string> names;
  for (const v1::Variant& variant : VariantsOf(request)) {
    request.mutable_options()->set_tiling_key(variant.tiling_key());
    if (absl::IsFailedPrecondition(SharedEngine().Tile(request).status())) continue;
    names.push_back(PlanAndReplay(request).variant());
  }
  return names;
}

}  // namespace tilesmith::test
