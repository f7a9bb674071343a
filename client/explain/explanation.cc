#include "client/explain/explanation.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/names.h"
#include "core/platform/chip.h"

namespace tilesmith::explain {
namespace {

using absl::StrCat;

constexpr int64_t kMaxCopiesDrawn = 8;

enum class Side : uint8_t { kCube, kVector, kChip };
constexpr std::array kSideNames = {"cube cores", "vector cores", "whole chip"};

// For a graph's pipe, as plan.proto names them.
Side SideOf(const std::string& pipe) {
  if (pipe.starts_with("cube")) return Side::kCube;
  return pipe == "load" || pipe == "vector" || pipe == "store" ? Side::kVector : Side::kChip;
}

bool IsOfCube(const v1::Occupancy& scope) {
  return scope.scope() != v1::SCOPE_UB && scope.scope() != v1::SCOPE_GM;
}

std::string TensorText(const v1::Tensor& tensor) {
  int next = 0;
  const auto size = [&](std::string* text, int64_t extent) {
    const bool is_named = extent < 0 && next < tensor.dynamic_dims_size();
    *text += is_named ? tensor.dynamic_dims(next++) : StrCat(extent);
  };
  return StrCat(tensor.dtype(), " [", absl::StrJoin(tensor.shape(), ", ", size), "]");
}

std::string KernelText(const v1::Kernel& kernel) {
  if (kernel.has_matmul()) {
    const v1::Matmul& product = kernel.matmul();
    return StrCat(TensorText(product.a()), product.transpose_a() ? " transposed" : "", " times ",
                  TensorText(product.b()), product.transpose_b() ? " transposed" : "",
                  product.bias() ? " plus a bias" : "");
  }
  if (kernel.has_pack_v2()) {
    return StrCat("PackV2 of ", TensorText(kernel.pack_v2().x()), " on axis ",
                  kernel.pack_v2().axis());
  }
  if (kernel.has_space()) {
    return StrCat("a space of ", Counted(kernel.space().variables_size(), "variable"));
  }
  std::vector<std::string> ops;
  for (const v1::Node& node : kernel.graph().nodes()) {
    if (node.op() != "Constant") ops.push_back(node.op());
  }
  std::vector<std::string> inputs;
  for (const v1::Tensor& input : kernel.graph().inputs()) {
    inputs.push_back(StrCat(input.name(), ": ", TensorText(input)));
  }
  return StrCat(ops.empty() ? "A copy" : Shorten(absl::StrJoin(ops, " "), 160),
                inputs.empty() ? "" : " of ", Shorten(absl::StrJoin(inputs, ", "), 160));
}

std::string SubjectOf(const v1::TileRequest& request) {
  std::map<std::string, int64_t> dims;
  for (const auto& dim : request.dims()) dims[dim.first] = dim.second;
  return StrCat(KernelText(request.kernel()), dims.empty() ? "" : ", with ",
                Shorten(absl::StrJoin(dims, ", ", absl::PairFormatter("=")), 160));
}

void AddSegments(const v1::Buffer& buffer, MemoryMap& map) {
  // Many copies are drawn as one, which keeps the shares right.
  const int64_t drawn = buffer.copies() <= kMaxCopiesDrawn ? buffer.copies() : 1;
  for (int64_t copy = 0; copy < drawn; ++copy) {
    const int64_t bytes = buffer.bytes() * (buffer.copies() / drawn);
    const int64_t padding = buffer.padding_bytes() * (buffer.copies() / drawn);
    const int64_t offset = buffer.offset() + copy * bytes;
    if (bytes > padding) {
      map.segments.push_back({buffer.name(), FillOf(buffer), offset, bytes - padding});
    }
    if (padding > 0) {
      map.segments.push_back({buffer.name(), Fill::kPadding, offset + bytes - padding, padding});
    }
  }
}

MemoryMap MapOf(const v1::Occupancy& scope) {
  MemoryMap map{.scope = ScopeName(scope.scope()),
                .buffers = {scope.buffers().begin(), scope.buffers().end()}};
  std::ranges::stable_sort(map.buffers, {}, &v1::Buffer::offset);
  for (const v1::Buffer& buffer : map.buffers) AddSegments(buffer, map);
  const int64_t used = scope.used_bytes();
  const int64_t capacity = scope.capacity_bytes();
  // Against all of device memory, a workspace would be too thin to see.
  const bool is_workspace = scope.scope() == v1::SCOPE_GM;
  map.scale_bytes = std::max({used, is_workspace ? 0 : capacity, int64_t{1}});
  if (scope.has_capacity_bytes() && used > capacity) {
    map.end_bytes = capacity;
    map.summary = StrCat("needs ", Grouped(used), " B of ", Grouped(capacity), " B");
  } else if (is_workspace) {
    map.summary = StrCat(Grouped(used), " B of workspace");
  } else {
    map.summary = absl::StrFormat("%s of %s B, %.1f%%", Grouped(used), Grouped(capacity),
                                  100 * Share(used, capacity));
  }
  return map;
}

// A refusal lists only the largest buffers, which are laid end to end.
MemoryMap MapOf(const v1::Shortfall& shortfall) {
  v1::Occupancy scope;
  scope.set_scope(shortfall.scope());
  scope.set_used_bytes(shortfall.needed_bytes());
  scope.set_capacity_bytes(shortfall.available_bytes());
  int64_t end = 0;
  for (const v1::Buffer& buffer : shortfall.largest_buffers()) {
    (*scope.add_buffers() = buffer).set_offset(end);
    end += buffer.bytes() * buffer.copies();
  }
  MemoryMap map = MapOf(scope);
  if (end < scope.used_bytes()) {
    map.segments.push_back({"smaller buffers", Fill::kUnlisted, end, scope.used_bytes() - end});
  }
  return map;
}

// The share of the plan's time for which each side's busiest pipe works.
void AddSides(const v1::Cost& cost, Explanation& explanation) {
  for (const Side side : {Side::kCube, Side::kVector}) {
    int64_t busiest = 0;
    for (const v1::PipeTime& pipe : cost.pipes()) {
      if (SideOf(pipe.name()) == side) busiest = std::max(busiest, pipe.cycles());
    }
    if (busiest == 0) continue;
    explanation.facts.emplace_back(StrCat(kSideNames.at(static_cast<size_t>(side)), " busy"),
                                   absl::StrFormat("%.0f%%", 100 * Share(busiest, cost.cycles())));
  }
}

std::string CoresText(const v1::Plan& plan, bool graph_on_cube) {
  if (plan.block_dim() == 0) return "0: don't launch";
  if (!graph_on_cube) return Grouped(plan.block_dim());
  const bool mixed = std::ranges::any_of(plan.occupancy(), [](const v1::Occupancy& scope) {
    return scope.scope() == v1::SCOPE_UB && scope.used_bytes() > 0;
  });
  return StrCat(plan.block_dim(), " cube",
                mixed ? StrCat(" and ", 2 * plan.block_dim(), " vector") : "");
}

void AddPlan(const v1::Kernel& kernel, const v1::TileResponse& response, Explanation& explanation) {
  const v1::Plan& plan = response.plan();
  const v1::Cost& cost = plan.cost();
  const bool graph_on_cube = kernel.has_graph() && std::ranges::any_of(plan.occupancy(), IsOfCube);
  auto& facts = explanation.facts;
  if (cost.pipes().empty()) {
    facts.emplace_back("objective", Grouped(cost.cycles()));
  } else if (plan.block_dim() > 0) {
    explanation.time = ChartOf(cost, graph_on_cube);
    facts.emplace_back("predicted", absl::StrFormat("%.2f us", cost.microseconds()));
    if (cost.lower_bound_cycles() > 0) {
      facts.emplace_back("against the roofline",
                         absl::StrFormat("%.2fx", Share(cost.cycles(), cost.lower_bound_cycles())));
    }
    facts.emplace_back("bound by", cost.bottleneck());
    if (graph_on_cube) AddSides(cost, explanation);
  }
  facts.emplace_back("cores", CoresText(plan, graph_on_cube));
  facts.emplace_back("tiling key", StrCat(plan.tiling_key()));
  facts.emplace_back("search", plan.optimal() ? "optimal" : "not proven optimal");

  for (const v1::Occupancy& scope : plan.occupancy()) explanation.maps.push_back(MapOf(scope));
  for (int i = 0; i < plan.occupancy_size() && graph_on_cube; ++i) {
    if (plan.occupancy(i).scope() == v1::SCOPE_GM) continue;
    explanation.maps[i].summary +=
        IsOfCube(plan.occupancy(i)) ? ", on each cube core" : ", on each vector core";
  }
  for (const v1::TileGrid& grid : plan.grids()) {
    if (plan.block_dim() > 0) explanation.distributions.push_back(DistributionOf(grid));
  }
  explanation.verdicts.assign(response.verdicts().begin(), response.verdicts().end());
  std::ranges::stable_sort(explanation.verdicts, {}, [](const v1::Verdict& verdict) {
    return std::tuple(!verdict.chosen(), !verdict.has_cost(), verdict.cost().cycles());
  });
}

}  // namespace

absl::StatusOr<Explanation> Explain(v1::TileRequest request, const Client& client) {
  v1::Options& options = *request.mutable_options();
  options.set_brief(false);
  options.set_explain(true);
  const absl::StatusOr<v1::TileResponse> response = client.Tile(request);
  Explanation explanation{.subject = SubjectOf(request)};
  if (response.ok()) {
    explanation.title = StrCat(response->plan().variant(), " on ", request.platform().soc());
    AddPlan(request.kernel(), *response, explanation);
    return explanation;
  }
  const v1::ErrorDetail detail = DetailOf(response.status());
  if (!detail.has_shortfall()) return response.status();
  const v1::Shortfall& shortfall = detail.shortfall();
  explanation.fits = false;
  const auto name = [](std::string* text, const v1::Shortfall& each) {
    *text += ScopeName(each.scope());
  };
  explanation.title = StrCat("Does not fit ", absl::StrJoin(detail.shortfalls(), " or ", name),
                             " on ", request.platform().soc());
  const std::string in_worst =
      detail.shortfalls_size() > 1 ? " in " + ScopeName(shortfall.scope()) : "";
  explanation.facts = {
      {"needed at the least" + in_worst, StrCat(Grouped(shortfall.needed_bytes()), " B")},
      {"available", StrCat(Grouped(shortfall.available_bytes()), " B")},
      {"too many", StrCat(Grouped(shortfall.needed_bytes() - shortfall.available_bytes()), " B")}};

  options.set_explain(false);
  options.set_brief(true);
  options.clear_top_k();
  TS_ASSIGN_OR_RETURN(const Remedies remedies, FindRemedies(request, detail, client));
  for (const v1::Shortfall& each : remedies.shortfalls) explanation.maps.push_back(MapOf(each));
  explanation.remedies = remedies.changes;
  return explanation;
}

Fill FillOf(const v1::Buffer& buffer) {
  return buffer.use() == v1::Buffer::USE_SCRATCH   ? Fill::kScratch
         : buffer.use() == v1::Buffer::USE_RESERVE ? Fill::kReserve
                                                   : Fill::kData;
}

const char* NameOf(Fill fill) { return kFillNames.at(static_cast<size_t>(fill)); }

std::string Grouped(int64_t number) {
  std::string digits = StrCat(number);
  for (int64_t at = std::ssize(digits) - 3; at > (number < 0 ? 1 : 0); at -= 3) {
    digits.insert(at, ",");
  }
  return digits;
}

double Share(int64_t part, int64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

std::string Counted(int64_t count, absl::string_view noun) {
  return StrCat(Grouped(count), " ", noun, count == 1 ? "" : "s");
}

TimeChart ChartOf(const v1::Cost& cost, bool by_sides) {
  TimeChart chart = {.roofline_cycles = cost.lower_bound_cycles()};
  for (const v1::PipeTime& pipe : cost.pipes()) {
    chart.bars.push_back({pipe.name(), pipe.cycles(), true, pipe.name() == cost.bottleneck()});
  }
  chart.bars.push_back({"roofline", cost.lower_bound_cycles(), false});
  chart.bars.push_back({"plan", cost.cycles(), false});
  chart.longest_cycles = std::ranges::max(chart.bars, {}, &TimeBar::cycles).cycles;
  if (!by_sides) return chart;
  std::ranges::stable_sort(chart.bars, {}, [](const TimeBar& bar) { return SideOf(bar.name); });
  std::optional<Side> side;
  for (TimeBar& bar : chart.bars) {
    if (std::exchange(side, SideOf(bar.name)) != SideOf(bar.name)) {
      bar.heading = kSideNames.at(static_cast<size_t>(*side));
    }
  }
  return chart;
}

std::string CostText(const v1::Verdict& verdict) {
  if (!verdict.has_cost()) return "";
  return verdict.cost().bottleneck().empty()
             ? Grouped(verdict.cost().cycles())
             : absl::StrFormat("%.2f us", verdict.cost().microseconds());
}

}  // namespace tilesmith::explain
