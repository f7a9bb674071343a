#include "core/ops/pack_v2_data.h"

#include <algorithm>
#include <array>
#include <limits>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace tilesmith {
namespace {

struct PackMember {
  std::string_view name;
  DType type;
  int64_t count = 1;
};

constexpr std::array kPackMembers = {
    PackMember{"smallCoreDataNum", DType::kUint64},
    PackMember{"bigCoreDataNum", DType::kUint64},
    PackMember{"ubPartDataNum", DType::kUint64},
    PackMember{"smallCoreTailDataNum", DType::kUint64},
    PackMember{"bigCoreTailDataNum", DType::kUint64},
    PackMember{"smallCoreLoopNum", DType::kUint64},
    PackMember{"bigCoreLoopNum", DType::kUint64},
    PackMember{"tailBlockNum", DType::kUint64},
    PackMember{"inputDataNum", DType::kUint64},
    PackMember{"totalLengthx", DType::kUint32},
    PackMember{"totalLengthy", DType::kUint32},
    PackMember{"totalLengthz", DType::kUint32},
    PackMember{"x1", DType::kUint32},
    PackMember{"x2", DType::kUint32},
    PackMember{"y1", DType::kUint32},
    PackMember{"y2", DType::kUint32},
    PackMember{"z2", DType::kUint32},
    PackMember{"small_tile_times", DType::kUint32},
    PackMember{"big_tile_times", DType::kUint32},
    PackMember{"small_tail_num", DType::kUint32},
    PackMember{"big_tail_num", DType::kUint32},
    PackMember{"big_core_num", DType::kUint32},
    PackMember{"small_core_num", DType::kUint32},
    PackMember{"small_tile_length", DType::kUint32},
    PackMember{"big_tile_length", DType::kUint32},
    PackMember{"tileNum", DType::kUint32},
    PackMember{"core_tile_x1", DType::kUint32},
    PackMember{"ssmall_tile_times", DType::kUint32},
    PackMember{"sbig_tile_times", DType::kUint32},
    PackMember{"ssmall_tail_num", DType::kUint32},
    PackMember{"sbig_tail_num", DType::kUint32},
    PackMember{"sbig_core_num", DType::kUint32},
    PackMember{"ssmall_core_num", DType::kUint32},
    PackMember{"ssmall_tile_length", DType::kUint32},
    PackMember{"sbig_tile_length", DType::kUint32},
    PackMember{"core_tile_s1", DType::kUint32},
    PackMember{"partnum", DType::kUint32},
    PackMember{"partnumX", DType::kUint32},
    PackMember{"startX", DType::kInt32, kPackTableCores},
    PackMember{"endX", DType::kInt32, kPackTableCores},
    PackMember{"rowsX", DType::kInt32, kPackTableCores},
    PackMember{"startY", DType::kInt32, kPackTableCores},
    PackMember{"endY", DType::kInt32, kPackTableCores},
    PackMember{"rowsY", DType::kInt32, kPackTableCores},
    PackMember{"d", DType::kInt32},
    PackMember{"dimNum", DType::kInt32},
};

// The place of a member among the values. A misspelt name does not compile.
consteval int64_t At(std::string_view name) {
  int64_t place = 0;
  for (size_t i = 0; kPackMembers.at(i).name != name; ++i) place += kPackMembers.at(i).count;
  return place;
}

// For the sizes that the kernel ignores, which may pass 32 bits in a right tiling.
template <typename T>
int64_t Saturate(int64_t size) {
  return std::min<int64_t>(size, std::numeric_limits<T>::max());
}

// Zeros, but for each input's size and its view as rows of `width`.
std::vector<int64_t> ShapeValues(int64_t elements, int64_t width, int64_t output_width) {
  std::vector<int64_t> values(At("dimNum") + 1);
  values[At("inputDataNum")] = elements;
  values[At("totalLengthx")] = values[At("totalLengthy")] = Saturate<uint32_t>(elements);
  values[At("totalLengthz")] = Saturate<uint32_t>(2 * elements);
  values[At("x1")] = values[At("y1")] = Saturate<uint32_t>(elements / width);
  values[At("x2")] = values[At("y2")] = width;
  values[At("z2")] = output_width;
  values[At("d")] = 1;
  values[At("dimNum")] = 2;
  values[At("partnumX")] = 1;
  values[At("partnum")] = 2;
  return values;
}

}  // namespace

std::vector<Field> PackV2Fields() {
  std::vector<Field> fields;
  fields.reserve(kPackMembers.size());
  for (const PackMember& member : kPackMembers) {
    Field& field = fields.emplace_back(Field{std::string(member.name), member.type});
    for (int64_t i = 0; i < member.count; ++i) {
      field.values.push_back(
          Expr::Symbol(member.count == 1 ? field.name : absl::StrCat(field.name, "[", i, "]")));
    }
  }
  return fields;
}

std::vector<int64_t> PackV2Values(const WordSplit& split, int64_t elements, int64_t element_bytes) {
  const int64_t width = kPackWordBytes / element_bytes;
  std::vector<int64_t> values = ShapeValues(elements, width, 2 * width);
  const int64_t tile = split.tile_words;
  values[At("ubPartDataNum")] = tile;
  values[At("tailBlockNum")] = split.big_cores;
  values[At("bigCoreDataNum")] = split.big_words;
  values[At("bigCoreLoopNum")] = (split.big_words + tile - 1) / tile;
  values[At("bigCoreTailDataNum")] = std::min(split.big_words, tile);
  values[At("smallCoreDataNum")] = split.small_words;
  values[At("smallCoreLoopNum")] = (split.small_words + tile - 1) / tile;
  values[At("smallCoreTailDataNum")] = std::min(split.small_words, tile);
  return values;
}

std::vector<int64_t> PackV2Values(const RowSplit& split, int64_t elements) {
  const PackRows& rows = split.rows;
  std::vector<int64_t> values =
      ShapeValues(elements, rows.width, rows.paired ? 2 * rows.width : rows.width);
  // The inputs are [outer, width] if paired, and else [outer, run, width]; the axis is 1.
  values[At("dimNum")] = rows.paired ? 2 : 3;
  values[At("partnumX")] = rows.run;
  values[At("partnum")] = 2 * rows.run;
  // The kernel copies one row at a time, so a larger tile would only take more UB.
  values[At("core_tile_x1")] = values[At("core_tile_s1")] = 1;
  if (split.cores == 0) return values;

  values[At("big_core_num")] = values[At("sbig_core_num")] = split.big_cores;
  values[At("small_core_num")] = values[At("ssmall_core_num")] = split.cores - split.big_cores;
  values[At("small_tile_length")] = values[At("ssmall_tile_length")] = split.big_rows - 1;
  values[At("small_tile_times")] = values[At("ssmall_tile_times")] = split.small_rows;
  values[At("small_tail_num")] = values[At("ssmall_tail_num")] = 1;
  if (split.big_cores > 0) {
    values[At("big_tile_length")] = values[At("sbig_tile_length")] = split.big_rows;
    values[At("big_tile_times")] = values[At("sbig_tile_times")] = split.big_rows;
    values[At("big_tail_num")] = values[At("sbig_tail_num")] = 1;
  }
  for (int64_t core = 0, x = 0, y = 0; core < kPackTableCores; ++core) {
    const int64_t end_x = rows.XBefore(split.Start(core + 1));
    const int64_t end_y = rows.YBefore(split.Start(core + 1));
    values[At("startX") + core] = Saturate<int32_t>(x);
    values[At("endX") + core] = Saturate<int32_t>(end_x);
    values[At("rowsX") + core] = end_x - x;
    values[At("startY") + core] = Saturate<int32_t>(y);
    values[At("endY") + core] = Saturate<int32_t>(end_y);
    values[At("rowsY") + core] = end_y - y;
    x = end_x;
    y = end_y;
  }
  return values;
}

}  // namespace tilesmith
