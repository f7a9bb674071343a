#include <algorithm>
#include <cstdint>
#include <functional>
#include <iterator>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "tests/core/replay/random_graph.h"

namespace tilesmith::test {
namespace {

void DropUnused(v1::TileRequest& request) {
  v1::Graph& graph = *request.mutable_kernel()->mutable_graph();
  std::set<std::string> needed(graph.outputs().begin(), graph.outputs().end());
  for (auto entry = graph.mutable_in_place()->begin(); entry != graph.mutable_in_place()->end();) {
    const bool kept = needed.contains(entry->first);
    if (kept) needed.insert(entry->second);
    entry = kept ? std::next(entry) : graph.mutable_in_place()->erase(entry);
  }
  const auto is_needed = [&](const v1::Node& node) {
    return node.outputs().empty()
               ? needed.contains(node.output())
               : std::ranges::any_of(node.outputs(), [&](const std::string& name) {
                   return needed.contains(name);
                 });
  };
  for (size_t before = 0; std::exchange(before, needed.size()) != needed.size();) {
    for (const v1::Node& node : graph.nodes()) {
      if (is_needed(node)) needed.insert(node.inputs().begin(), node.inputs().end());
    }
  }
  for (int i = graph.nodes_size(); i-- > 0;) {
    if (!is_needed(graph.nodes(i))) graph.mutable_nodes()->DeleteSubrange(i, 1);
  }
  for (int i = graph.inputs_size(); i-- > 0;) {
    if (!needed.contains(graph.inputs(i).name())) graph.mutable_inputs()->DeleteSubrange(i, 1);
  }
}

}  // namespace

v1::TileRequest Shrink(const RandomGraph& graph,
                       const std::function<bool(const v1::TileRequest&)>& fails) {
  v1::TileRequest best = graph.request;
  const auto attempt = [&](const std::function<void(v1::TileRequest&, v1::Graph&)>& edit) {
    v1::TileRequest request = best;
    edit(request, *request.mutable_kernel()->mutable_graph());
    DropUnused(request);
    if (request.ByteSizeLong() < best.ByteSizeLong() && fails(request)) best = request;
  };
  for (const auto& entry : graph.stand_ins) {
    const std::string& name = entry.first;
    const auto find = [&](v1::Graph& own) {
      return std::find_if(own.mutable_nodes()->begin(), own.mutable_nodes()->end(),
                          [&](const v1::Node& node) { return node.output() == name; });
    };
    attempt([&](v1::TileRequest& /*request*/, v1::Graph& own) {
      if (find(own) == own.mutable_nodes()->end()) return;
      own.clear_outputs();
      own.add_outputs(name);
    });
    attempt([&](v1::TileRequest& /*request*/, v1::Graph& own) {
      if (find(own) == own.mutable_nodes()->end()) return;
      own.mutable_nodes()->erase(find(own));
      *own.add_inputs() = entry.second;
    });
  }
  for (int i = best.kernel().graph().outputs_size(); i-- > 0;) {
    attempt([&](v1::TileRequest& /*request*/, v1::Graph& own) {
      if (own.outputs_size() > 1) own.mutable_outputs()->DeleteSubrange(i, 1);
    });
  }
  attempt([](v1::TileRequest& /*request*/, v1::Graph& own) { own.clear_in_place(); });
  attempt([](v1::TileRequest& /*request*/, v1::Graph& own) {
    for (v1::Tensor& input : *own.mutable_inputs()) input.clear_strides();
  });
  attempt([](v1::TileRequest& request, v1::Graph& /*own*/) { request.clear_options(); });
  attempt([](v1::TileRequest& request, v1::Graph& /*own*/) {
    v1::Platform plain;
    plain.set_soc(request.platform().soc());
    *request.mutable_platform() = plain;
  });
  for (const auto& [name, size] :
       std::map<std::string, int64_t>(graph.request.dims().begin(), graph.request.dims().end())) {
    for (int64_t smaller = 1; smaller < size; smaller = 2 * smaller + 1) {
      v1::TileRequest request = best;
      (*request.mutable_dims())[name] = smaller;
      if (!fails(request)) continue;
      best = request;
      break;
    }
  }
  return best;
}

}  // namespace tilesmith::test
