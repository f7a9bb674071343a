// Each core's share of a loop nest's tiles.
#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/explain/explanation.h"

namespace tilesmith::explain {
namespace {

using absl::StrCat;

constexpr int64_t kMaxItemsDrawn = 32;
constexpr int64_t kMaxCoresDrawn = 256;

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

}  // namespace

Distribution DistributionOf(const v1::TileGrid& grid) {
  Distribution distribution;
  for (const v1::GridAxis& axis : grid.axes()) distribution.notes.push_back(AxisText(axis));
  if (grid.on_cube()) {
    distribution.notes.emplace_back(
        "drawn as even shares: the program decides which core takes which");
  }
  const Items items(grid);
  const int64_t cores = std::max<int64_t>(grid.cores(), 1);
  const auto first_of = [&](int64_t core) {
    return items.count() / cores * core + items.count() % cores * core / cores;
  };
  for (int64_t core = 0; core < std::min(cores, kMaxCoresDrawn); ++core) {
    const int64_t begin = first_of(core);
    const int64_t end = first_of(core + 1);
    CoreLoad load{.items = end - begin, .work = static_cast<double>(end - begin)};
    if (!grid.on_cube()) {
      load.tails = end - begin - (items.WholeBefore(end) - items.WholeBefore(begin));
      load.work = items.WorkBefore(end) - items.WorkBefore(begin);
    }
    for (int64_t item = begin; item < end && items.count() <= kMaxItemsDrawn * cores; ++item) {
      load.each.push_back(grid.on_cube() ? 1 : items.WorkOf(item));
    }
    distribution.most_work = std::max(distribution.most_work, load.work);
    distribution.cores.push_back(std::move(load));
  }
  const int64_t tiles = items.count() / items.parts();
  const int64_t tails = tiles - items.WholeBefore(items.count()) / items.parts();
  distribution.summary = StrCat(
      Counted(tiles, grid.on_cube() ? "block" : "tile"),
      tails > 0 ? StrCat(" (", Counted(tails, "tail"), ")") : "",
      items.parts() > 1 ? StrCat(" in ", items.parts(), tiles == 1 ? " parts" : " parts each") : "",
      " on ", items.count() < cores ? StrCat(items.count(), " of ") : "",
      Counted(cores, grid.on_cube() ? "cube core" : "core"),
      cores > kMaxCoresDrawn ? StrCat(", of which the first ", kMaxCoresDrawn, " are shown") : "");
  return distribution;
}

}  // namespace tilesmith::explain
