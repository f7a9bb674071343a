#include "core/replay/views.h"

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <functional>
#include <utility>

#include "core/replay/chip_rules.h"
#include "core/replay/odometer.h"

namespace tilesmith::replay {

Box BoxOf(const Operand& view, const Shape& extents) {
  Box box = {view.offset};
  for (size_t i = 0; i < extents.size(); ++i) {
    if (extents[i] == 1 || view.strides[i] == 0) continue;
    box.extents.push_back(extents[i]);
    box.strides.push_back(view.strides[i]);
  }
  return box;
}

Wide BeginOf(const Box& box) {
  Wide begin = box.offset;
  for (size_t i = 0; i < box.extents.size(); ++i) {
    if (box.strides[i] < 0) begin += Wide{box.extents[i] - 1} * box.strides[i];
  }
  return begin;
}

Wide EndOf(const Box& box) {
  Wide end = Wide{box.offset} + 1;
  for (size_t i = 0; i < box.extents.size(); ++i) {
    if (box.strides[i] > 0) end += Wide{box.extents[i] - 1} * box.strides[i];
  }
  return end;
}

int64_t TakeRow(Box& box) {
  int64_t length = 1;
  for (; !box.strides.empty() && box.strides.back() == length; box.strides.pop_back()) {
    length *= box.extents.back();
    box.extents.pop_back();
  }
  return length;
}

bool HasPaddedRows(Box box, int64_t width) {
  TakeRow(box);
  return std::ranges::all_of(box.strides,
                             [&](int64_t stride) { return stride * width % kBlockBytes == 0; });
}

void AddBlocks(const LocalTile& tile, Box box, bool writes, std::vector<Blocks>& footprint) {
  const int64_t first = tile.offset + static_cast<int64_t>(BeginOf(box)) * tile.width;
  std::vector<std::pair<int64_t, int64_t>> axes(box.extents.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i] = {std::abs(box.strides[i]) * tile.width, box.extents[i]};
  }
  std::ranges::sort(axes, std::greater());
  // A gap of less than a block leaves no block out.
  int64_t length = tile.width;
  for (; !axes.empty() && axes.back().first < length + kBlockBytes; axes.pop_back()) {
    length += axes.back().first * (axes.back().second - 1);
  }
  box = {};
  int64_t runs = 1;
  for (const auto& [stride, extent] : axes) {
    box.strides.push_back(stride);
    box.extents.push_back(extent);
    runs *= extent;
  }
  Odometer starts(box.extents, box.strides, first);
  for (; runs > 0; --runs) {
    const int64_t start = starts.Next();
    footprint.push_back({tile.buffer, start / kBlockBytes * kBlockBytes,
                         RoundUp(start + length, kBlockBytes), writes});
  }
}

}  // namespace tilesmith::replay
