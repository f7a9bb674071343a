#include "tests/core/schedule/plans.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/replay/check.h"
#include "core/replay/verify.h"
#include "core/target/op_table.h"
#include "tests/core/replay/device_library.h"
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
      const std::vector<std::string> outputs = absl::StrSplit(words[0], ',');
      if (outputs.size() == 1) node.set_output(words[0]);
      if (outputs.size() > 1) node.mutable_outputs()->Add(outputs.begin(), outputs.end());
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

v1::TileRequest AsGraph(v1::TileRequest request) {
  const v1::Matmul matmul = request.kernel().matmul();
  const std::string nodes =
      absl::StrCat(matmul.transpose_a() ? "s = Transpose a;" : "",
                   matmul.transpose_b() ? "t = Transpose b;" : "", "y = MatMul ",
                   matmul.transpose_a() ? "s " : "a ", matmul.transpose_b() ? "t" : "b", "; -> y");
  v1::Graph& graph = *request.mutable_kernel()->mutable_graph();
  graph = GraphRequest(nodes).kernel().graph();
  *graph.add_inputs() = matmul.a();
  *graph.add_inputs() = matmul.b();
  graph.mutable_inputs(0)->set_name("a");
  graph.mutable_inputs(1)->set_name("b");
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

std::map<std::string, v1::TileRequest> RequestsIn(const std::string& folder) {
  std::map<std::string, v1::TileRequest> requests;
  for (const auto& file :
       std::filesystem::directory_iterator(SourcePath("tests/data/requests/" + folder)))
    requests[file.path().stem()] = FromJson<v1::TileRequest>(ReadFile(file.path()));
  return requests;
}

v1::TileRequest Shrunk(v1::TileRequest request) {
  constexpr int64_t kMostWork = 40'000;
  request.clear_options();
  std::set<int64_t> fixed;
  for (;;) {
    const auto for_each_size = [](v1::TileRequest& each, const auto& visit) {
      for (auto& dim : *each.mutable_dims()) visit(dim.second);
      for (v1::Tensor& input : *each.mutable_kernel()->mutable_graph()->mutable_inputs()) {
        for (int64_t& size : *input.mutable_shape()) visit(size);
      }
    };
    int64_t largest = 3;
    for_each_size(request, [&](int64_t size) {
      largest = fixed.contains(size) ? largest : std::max(largest, size);
    });
    const replay::Model model = Must(replay::InferModel(request));
    int64_t work = replay::ReferenceWork(model);
    for (const replay::Parameter& input : replay::InputsOf(model)) work += input.bytes / 8;
    if (largest == 3 || work <= kMostWork) return request;
    v1::TileRequest smaller = request;
    for_each_size(smaller, [&](int64_t& size) {
      size = size == largest ? std::max<int64_t>(size / 3 | 1, 3) : size;
    });
    const auto response = SharedEngine().Tile(smaller);
    const auto after = replay::InferModel(smaller);
    const auto is_empty = [](const replay::Value& value) { return value.elements == 0; };
    if (response.ok() && std::ranges::none_of(after->values, is_empty)) {
      request = smaller;
    } else {
      fixed.insert(largest);
    }
  }
}

std::vector<v1::TileRequest> SmallCubeRequests() {
  // What each static size and each dim becomes.
  const std::map<std::string, std::map<int64_t, int64_t>> sizes = {
      {"attention_long_decode", {{32, 6}, {8, 2}, {128, 40}, {32768, 555}}},
      {"attention_paged_decode", {{2048, 11}, {128, 24}, {8, 3}, {32, 6}, {16, 13}}},
      {"attention_prefill", {{32, 4}, {8, 2}, {128, 24}, {4096, 83}}},
      {"attention_wide_head", {{16, 1}, {256, 50}, {4096, 261}}},
      {"head_products", {{64, 3}, {512, 277}, {256, 45}, {8, 19}}},
      {"linear_bias_gelu", {{768, 261}, {3072, 75}, {12288, 67}}},
      {"lora_gradient", {{128, 43}, {32768, 1111}}},
      {"moe_experts", {{2048, 77}, {16, 5}, {1536, 53}, {768, 101}}},
      {"w8a8_dequant", {{4096, 299}, {12288, 91}}}};
  std::vector<v1::TileRequest> requests;
  for (auto& [name, request] : RequestsIn("cube")) {
    const auto shrink = [&smaller = sizes.at(name)](int64_t& size) {
      if (smaller.contains(size)) size = smaller.at(size);
    };
    v1::Graph& graph = *request.mutable_kernel()->mutable_graph();
    for (auto& dim : *request.mutable_dims()) shrink(dim.second);
    for (v1::Tensor& input : *graph.mutable_inputs())
      std::ranges::for_each(*input.mutable_shape(), shrink);
    for (v1::Node& node : *graph.mutable_nodes()) {
      std::ranges::for_each(*node.mutable_shape(), shrink);
      for (std::string& dim : *node.mutable_dynamic_dims())
        absl::StrReplaceAll({{"128", "24"}}, &dim);
    }
    requests.push_back(request);
  }
  return requests;
}

std::vector<v1::TileRequest> EveryOpOnEveryDType(const std::string& soc) {
  // $ is the dtype.
  const std::map<std::string, std::string> forms = {
      {"ArgMax", "x$ | axes: 1"},
      {"Attention", "q$ q$ q$"},
      {"BitShift", "x$ z$ | direction: 'RIGHT'"},
      {"Cast", "x$ | to: 'bool'"},
      {"Clip", "x$ z$ z$"},
      {"Concat", "x$ z$ | axis: 1"},
      {"Constant", "| int_value: 1 to: '$'"},
      {"CumSum", "x$ | axis: 1"},
      {"Expand", "x$ | shape: [2, 3, 77]"},
      {"Gather", "x$ i | axis: 1"},
      {"GatherElements", "x$ i | axis: 1"},
      {"GroupedMatMul", "x$ w$ ends"},
      {"Iota", "| shape: [3, 77] axis: 1 to: '$'"},
      {"MatMul", "x$ w$"},
      {"Mod", "x$ z$ | fmod: true"},
      {"Reshape", "x$ | shape: 231"},
      {"ScatterND", "x$ r u$"},
      {"Slice", "x$ | axes: 1 starts: 70 ends: 2 steps: -3"},
      {"TopK", "x$ | k: 5"},
      {"Where", "c x$ z$"}};
  const std::string platform = absl::StrCat("platform { soc: '", soc, "' }");
  std::vector<v1::TileRequest> requests;
  const auto table = GraphOps();
  const auto ops = Must(SharedEngine().ListOps(FromText<v1::ListOpsRequest>(platform)));
  for (const v1::OpDescription& op : ops.ops()) {
    const OpInfo& info = *std::ranges::find(table, op.name(), &OpInfo::name);
    const auto form = forms.find(op.name());
    const std::string inputs = form != forms.end()    ? form->second
                               : info.max_inputs == 1 ? "x$"
                                                      : "x$ z$";
    const bool ranks = op.name() == "TopK";
    std::string graph = "c bool 77; i int32 3 9; r int64 1 1; ends int64 2;";
    for (const std::string& dtype : op.dtypes()) {
      graph += absl::StrReplaceAll(
          absl::StrCat("x$ $ 3 77; z$ $ 3 77; u$ $ 1 77; w$ $ 2 77 5; q$ $ 1 2 3 20;",
                       ranks ? "y$,at$" : "y$", " = ", op.name(), " ", inputs, "; -> y$",
                       ranks ? " at$;" : ";"),
          {{"$", dtype}});
    }
    requests.push_back(GraphRequest(graph, platform));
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
  const auto report = VerifyWithLibrary(request, chip, *variant, plan, kEffort);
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
