#include "tests/support/heavy_requests.h"

#include <initializer_list>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tilesmith::test {
namespace {

v1::TileRequest RequestFor910B2() {
  v1::TileRequest request;
  request.mutable_platform()->set_soc("Ascend910B2");
  return request;
}

std::string AddDynamicInput(v1::Graph& graph, const std::string& name, const std::string& dtype,
                            std::initializer_list<int64_t> shape) {
  v1::Tensor& input = *graph.add_inputs();
  input.set_name(name);
  input.set_dtype(dtype);
  input.mutable_shape()->Add(shape.begin(), shape.end());
  input.add_dynamic_dims("n");
  return name;
}

v1::Node& AppendNode(v1::Graph& graph, const std::string& op,
                     std::initializer_list<std::string> inputs) {
  v1::Node& node = *graph.add_nodes();
  node.set_op(op);
  node.mutable_inputs()->Add(inputs.begin(), inputs.end());
  node.set_output(absl::StrCat(absl::AsciiStrToLower(op), graph.nodes_size() - 1));
  return node;
}

}  // namespace

v1::TileRequest Differences(int count, int64_t rows) {
  v1::TileRequest request = RequestFor910B2();
  (*request.mutable_dims())["n"] = 4096;
  v1::Graph& graph = *request.mutable_kernel()->mutable_graph();
  std::string last = AddDynamicInput(graph, "x", "float32", {rows, -1});
  const auto slice = [&](int64_t start, int64_t end) {
    v1::Node& node = AppendNode(graph, "Slice", {last});
    node.add_axes(-1);
    node.add_starts(start);
    node.add_ends(end);
    return node.output();
  };
  for (int i = 0; i < count; ++i) {
    last = AppendNode(graph, "Sub", {slice(1, int64_t{1} << 40), slice(0, -1)}).output();
  }
  graph.add_outputs(last);
  return request;
}

v1::TileRequest AlternatingMeans(int count, int64_t columns) {
  v1::TileRequest request = RequestFor910B2();
  (*request.mutable_dims())["n"] = 4096;
  v1::Graph& graph = *request.mutable_kernel()->mutable_graph();
  std::string last = AddDynamicInput(graph, "x", "float16", {-1, columns});
  for (int i = 0; i < count; ++i) {
    v1::Node& mean = AppendNode(graph, "ReduceMean", {last});
    mean.add_axes(i % 2);
    mean.set_keep_dims(true);
    last = AppendNode(graph, "Sub", {last, mean.output()}).output();
  }
  graph.add_outputs(last);
  return request;
}

v1::TileRequest ManyOutputs(int count, int64_t column_step) {
  v1::TileRequest request = RequestFor910B2();
  (*request.mutable_dims())["n"] = 1000;
  v1::Graph& graph = *request.mutable_kernel()->mutable_graph();
  for (int i = 0; i < count; ++i) {
    const std::string input =
        AddDynamicInput(graph, absl::StrCat("x", i), "float32", {-1, column_step * (i + 1)});
    graph.add_outputs(AppendNode(graph, "Neg", {input}).output());
  }
  return request;
}

v1::TileRequest ProductOfSums(int variables, int64_t most) {
  v1::TileRequest request = RequestFor910B2();
  v1::Space& space = *request.mutable_kernel()->mutable_space();
  std::vector<std::string> factors;
  for (int i = 0; i < variables; ++i) {
    v1::Variable& variable = *space.add_variables();
    variable.set_name(absl::StrCat("t", i));
    variable.set_max(absl::StrCat(most));
    if (i > 0) factors.push_back(absl::StrCat("(t", i - 1, " + t", i, " + 1)"));
  }
  v1::Container& container = *space.add_containers();
  container.set_name("q");
  container.set_scope(v1::SCOPE_UB);
  v1::SizedName& tensor = *container.add_tensors();
  tensor.set_name("x");
  tensor.set_bytes(absl::StrJoin(factors, " * "));
  return request;
}

std::vector<HeavyRequest> HeavyRequests() {
  return {{"differences", Differences()},
          {"alternating means", AlternatingMeans()},
          {"many outputs", ManyOutputs()},
          {"product of sums", ProductOfSums()}};
}

std::vector<HeavyRequest> SeededHeavyRequests(uint32_t seed) {
  std::mt19937 random(seed);
  const auto between = [&](int least, int most) {
    return least + static_cast<int>(random() % (most - least + 1));
  };
  std::vector<HeavyRequest> requests;
  const auto add = [&](const char* kind, v1::TileRequest (*make)(int, int64_t), int count) {
    const int size = between(2, 200);
    const char* soc = between(0, 1) == 0 ? "Ascend910B2" : "Ascend950PR_9599";
    requests.push_back(
        {absl::StrCat(kind, " (", count, ", ", size, "), ", soc), make(count, size)});
    requests.back().request.mutable_platform()->set_soc(soc);
  };
  add("differences", Differences, between(40, 333));
  add("alternating means", AlternatingMeans, between(200, 500));
  add("many outputs", ManyOutputs, between(400, 1000));
  add("product of sums", ProductOfSums, between(12, 32));
  return requests;
}

v1::BatchTileRequest BatchOfShapes(const v1::TileRequest& request, int shapes) {
  v1::BatchTileRequest batch;
  *batch.mutable_platform() = request.platform();
  *batch.mutable_kernel() = request.kernel();
  for (int size = 1; size <= shapes; ++size) {
    v1::TileRequest& item = *batch.add_requests();
    *item.mutable_options() = request.options();
    for (const auto& dim : request.dims()) (*item.mutable_dims())[dim.first] = size;
  }
  return batch;
}

}  // namespace tilesmith::test
