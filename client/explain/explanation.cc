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
constexpr int64_t kMaxItemsDrawn = 32;
constexpr int64_t kMaxCoresDrawn = 256;

std::string Counted(int64_t count, absl::string_view noun) {
  return StrCat(Grouped(count), " ", noun, count == 1 ? "" : "s");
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

void AddSegmentes(const v1::Buffer& buffer, MemoryMap& map) {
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
  for (const v1::Buffer& buffer : map.buffers) AddSegmentes(buffer, map);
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

int64_t TilesOf(const v1::GridAxis& axis) {
  return axis.extent() <= 0 || axis.tile() <= 0 ? 0 : (axis.extent() - 1) / axis.tile() + 1;
}

// The last tile's size, if it is shorter than the others; else 0.
int64_t TailOf(const v1::GridAxis& axis) {
  return TilesOf(axis) > 1 ? axis.extent() % axis.tile() : 0;
}

std::string AxisText(const v1::GridAxis& axis) {
  const std::string name = StrCat(axis.name(), ": ", Grouped(axis.extent()));
  if (TilesOf(axis) <= 1) return StrCat(name, ", whole");
  return StrCat(name, " = ", Grouped(axis.extent() / axis.tile()), " x ", Grouped(axis.tile()),
                TailOf(axis) > 0 ? StrCat(" + a tail of ", Grouped(TailOf(axis))) : "",
                axis.looped() ? ", looped" : "");
}

// Sums over a grid's items in closed form, since there may be billions.
class Items {
 public:
  explicit Items(const v1::TileGrid& grid) : parts_(std::max<int64_t>(grid.parts(), 1)) {
    for (const v1::GridAxis& axis : grid.axes()) {
      if (axis.looped()) continue;
      axes_.push_back({TilesOf(axis), TailOf(axis) > 0 ? Share(TailOf(axis), axis.tile()) : 1});
    }
    // A tile's parts are one more axis, with no tail.
    axes_.push_back({parts_, 1});
    std::ranges::reverse(axes_);
    for (const Axis& axis : axes_) count_ *= axis.tiles;
  }

  int64_t count() const { return count_; }
  int64_t parts() const { return parts_; }

  double WorkOf(int64_t item) const {
    double work = 1;
    for (const Axis& axis : axes_) {
      if (item % axis.tiles == axis.tiles - 1) work *= axis.last;
      item /= axis.tiles;
    }
    return work;
  }

  double WorkBefore(int64_t end) const {
    return SumBefore<double>(end, [](double last) { return last; });
  }

  int64_t WholeBefore(int64_t end) const {
    return SumBefore<int64_t>(end, [](double last) { return last < 1 ? 0 : 1; });
  }

 private:
  struct Axis {
    int64_t tiles;
    double last;  // The last tile's size, as a share of the others'.
  };

  // Of the items before `end`, each of which counts as the product of its tiles' weights.
  template <typename Number, typename Weigh>
  Number SumBefore(int64_t end, Weigh weigh_last) const {
    if (count_ == 0) return 0;
    Number sum = 0;
    Number slab = 1;  // All of the faster axes' items, at one place on this axis.
    for (const Axis& axis : axes_) {
      const int64_t place = end % axis.tiles;
      const Number last = weigh_last(axis.last);
      sum = place * slab + (place == axis.tiles - 1 ? last : 1) * sum;
      slab *= axis.tiles - 1 + last;
      end /= axis.tiles;
    }
    return end > 0 ? slab : sum;
  }

  int64_t parts_;
  std::vector<Axis> axes_;  // The fastest first.
  int64_t count_ = 1;
};

void AddPlan(const v1::TileResponse& response, Explanation& explanation) {
  const v1::Plan& plan = response.plan();
  const v1::Cost& cost = plan.cost();
  auto& facts = explanation.facts;
  if (cost.pipes().empty()) {
    facts.emplace_back("objective", Grouped(cost.cycles()));
  } else if (plan.block_dim() > 0) {
    explanation.time = cost;
    facts.emplace_back("predicted", absl::StrFormat("%.2f us", cost.microseconds()));
    if (cost.lower_bound_cycles() > 0) {
      facts.emplace_back("against the roofline",
                         absl::StrFormat("%.2fx", Share(cost.cycles(), cost.lower_bound_cycles())));
    }
    facts.emplace_back("bound by", cost.bottleneck());
  }
  facts.emplace_back("cores", plan.block_dim() > 0 ? Grouped(plan.block_dim()) : "0: don't launch");
  facts.emplace_back("tiling key", StrCat(plan.tiling_key()));
  facts.emplace_back("search", plan.optimal() ? "optimal" : "not proven optimal");

  for (const v1::Occupancy& scope : plan.occupancy()) explanation.maps.push_back(MapOf(scope));
  for (const v1::TileGrid& grid : plan.grids()) {
    if (plan.block_dim() > 0) explanation.distributions.push_back(DistributionOf(grid));
  }
  explanation.verdicts.assign(response.verdicts().begin(), response.verdicts().end());
  std::ranges::stable_sort(explanation.verdicts, {}, [](const v1::Verdict& verdict) {
    return std::tuple(!verdict.chosen(), !verdict.has_cost(), verdict.cost().cycles());
  });
}

}  // namespace

Distribution DistributionOf(const v1::TileGrid& grid) {
  Distribution distribution;
  for (const v1::GridAxis& axis : grid.axes()) distribution.axes.push_back(AxisText(axis));
  const Items items(grid);
  const int64_t cores = std::max<int64_t>(grid.cores(), 1);
  const auto first_of = [&](int64_t core) {
    return items.count() / cores * core + items.count() % cores * core / cores;
  };
  for (int64_t core = 0; core < std::min(cores, kMaxCoresDrawn); ++core) {
    const int64_t begin = first_of(core);
    const int64_t end = first_of(core + 1);
    CoreLoad load{.items = end - begin,
                  .tails = end - begin - (items.WholeBefore(end) - items.WholeBefore(begin)),
                  .work = items.WorkBefore(end) - items.WorkBefore(begin)};
    for (int64_t item = begin; item < end && items.count() <= kMaxItemsDrawn * cores; ++item) {
      load.each.push_back(items.WorkOf(item));
    }
    distribution.most_work = std::max(distribution.most_work, load.work);
    distribution.cores.push_back(std::move(load));
  }
  const int64_t tiles = items.count() / items.parts();
  const int64_t tails = tiles - items.WholeBefore(items.count()) / items.parts();
  distribution.summary = StrCat(
      Counted(tiles, "tile"), tails > 0 ? StrCat(" (", Counted(tails, "tail"), ")") : "",
      items.parts() > 1 ? StrCat(" in ", items.parts(), tiles == 1 ? " parts" : " parts each") : "",
      " on ", items.count() < cores ? StrCat(items.count(), " of ") : "", Counted(cores, "core"),
      cores > kMaxCoresDrawn ? StrCat(", of which the first ", kMaxCoresDrawn, " are shown") : "");
  return distribution;
}

absl::StatusOr<Explanation> Explain(v1::TileRequest request, const Client& client) {
  v1::Options& options = *request.mutable_options();
  options.set_brief(false);
  options.set_explain(true);
  const absl::StatusOr<v1::TileResponse> response = client.Tile(request);
  Explanation explanation{.subject = SubjectOf(request)};
  if (response.ok()) {
    explanation.title = StrCat(response->plan().variant(), " on ", request.platform().soc());
    AddPlan(*response, explanation);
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

std::vector<std::pair<std::string, int64_t>> BarsOf(const v1::Cost& cost) {
  std::vector<std::pair<std::string, int64_t>> bars;
  for (const v1::PipeTime& pipe : cost.pipes()) bars.emplace_back(pipe.name(), pipe.cycles());
  bars.emplace_back("roofline", cost.lower_bound_cycles());
  bars.emplace_back("plan", cost.cycles());
  return bars;
}

std::string CostText(const v1::Verdict& verdict) {
  if (!verdict.has_cost()) return "";
  return verdict.cost().bottleneck().empty()
             ? Grouped(verdict.cost().cycles())
             : absl::StrFormat("%.2f us", verdict.cost().microseconds());
}

}  // namespace tilesmith::explain
