// Duplicate, the copies and Gather, on the emulator.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <vector>

#include "core/base/dtype.h"
#include "core/expr/expr.h"
#include "core/replay/number.h"
#include "core/target/call.h"
#include "core/target/op_table.h"
#include "core/target/target.h"
#include "gtest/gtest.h"
#include "tests/core/codegen/call_runner.h"
#include "tests/core/codegen/drawn_call.h"

namespace tilesmith {
namespace {

DType DrawMovedType(DrawnCall& drawn) {
  using enum DType;
  return drawn.Pick(
      {kInt8, kBool, kFloat16, kBfloat16, kUint16, kFloat32, kInt32, kInt64, kUint64});
}

// Extents whose product is at most `most`.
ExprList DrawExtents(DrawnCall& drawn, int64_t rank, int64_t most) {
  std::vector<int64_t> lengths;
  for (int64_t axis = 0; axis < rank; ++axis) {
    lengths.push_back(drawn.Length(axis + 1 < rank ? std::min<int64_t>(most, 300) : most));
    most /= lengths.back();
  }
  std::ranges::rotate(lengths, lengths.begin() + drawn.Between(0, rank - 1));
  ExprList extents;
  for (const int64_t length : lengths) extents.push_back(drawn.Size(length));
  return extents;
}

// Padded rows of one or more axes, or a part of a concat.
View DrawDestination(DrawnCall& drawn, DType dtype, const ExprList& extents) {
  const auto last = static_cast<int64_t>(extents.size()) - 1;
  View view = {.dtype = dtype};
  ExprList whole = extents;
  int64_t row_axis = last;
  if (drawn.OneIn(4)) {
    view.offset = drawn.Size(drawn.Between(0, 40));
    whole.back() += view.offset + drawn.Between(0, 40);
  } else if (drawn.OneIn(2)) {
    row_axis = drawn.Between(0, last);
  }
  if (row_axis > 1 && drawn.OneIn(4)) whole[1] += 1;
  view.strides = PaddedStrides(whole, dtype, row_axis);
  return view;
}

// A slice of a padded or dense tile, perhaps transposed, stepped, flipped or broadcast.
View DrawSource(DrawnCall& drawn, DType dtype, const ExprList& extents) {
  const auto last = static_cast<int64_t>(extents.size()) - 1;
  std::vector<size_t> order(extents.size());
  std::iota(order.begin(), order.end(), 0);
  if (drawn.OneIn(2))
    std::swap(order[drawn.Between(0, last)], order[drawn.Pick<int64_t>({0, last, last})]);
  std::vector<int64_t> steps;
  ExprList whole;
  for (const size_t axis : order) {
    steps.push_back(drawn.OneIn(2) ? 1 : drawn.Pick({0, 0, 0, 1, 2, 2, 3, 4, -1, -2}));
    whole.push_back(steps.back() == 0 ? 1 : extents[axis] * std::abs(steps.back()));
  }
  const ExprList strides = PaddedStrides(whole, dtype, drawn.Pick<int64_t>({last, last, 0}));
  View view = {.dtype = dtype, .strides = extents};
  if (drawn.OneIn(4)) view.offset = drawn.Size(drawn.Pick({1, 1, 2, 3, 16, 37, 64}));
  for (size_t i = 0; i < order.size(); ++i) {
    view.strides[order[i]] = steps[i] == 0 ? 0 : strides[i] * steps[i];
    if (steps[i] < 0) view.offset += (extents[order[i]] - 1) * strides[i] * -steps[i];
  }
  return view;
}

bool FitsInTile(const DrawnCall& drawn, const View& view, const ExprList& extents) {
  int64_t span = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis)
    span += std::abs(drawn.Value((extents[axis] - 1) * view.strides[axis]));
  return span * BytesOf(view.dtype) < 40'000;
}

void MakeCopy(DrawnCall& drawn, const ExprList& extents, View dst, View src) {
  dst = drawn.AddTile(dst, extents);
  src = drawn.AddTile(src, extents);
  drawn.test.call = {.op = Op::kCopy, .extents = extents, .outputs = {dst}, .inputs = {src}};
  drawn.test.junk_padded = {src.tile};
  const std::vector<int64_t> to = drawn.Offsets(dst);
  const std::vector<int64_t> from = drawn.Offsets(src);
  for (size_t i = 0; i < to.size(); ++i) drawn.Expect(dst, to[i], drawn.Get(src, from[i]));
}

TEST(DeviceMoves, CopyAnyViewIntoPaddedRows) {
  CheckDrawnCalls(500, [](DrawnCall& drawn) {
    const DType dtype = DrawMovedType(drawn);
    while (true) {
      drawn.test.symbols.clear();
      const ExprList extents = DrawExtents(drawn, drawn.Pick({1, 2, 2, 2, 3, 3, 4}), 12'000);
      const View dst = DrawDestination(drawn, dtype, extents);
      const View src = DrawSource(drawn, dtype, extents);
      if (!FitsInTile(drawn, dst, extents) || !FitsInTile(drawn, src, extents)) continue;
      MakeCopy(drawn, extents, dst, src);
      return;
    }
  });
}

TEST(DeviceMoves, TransposePaddedTilesWithTails) {
  CheckDrawnCalls(60, [](DrawnCall& drawn) {
    const DType dtype = drawn.Pick({DType::kInt8, DType::kFloat16, DType::kFloat32});
    const int64_t length = drawn.Length(600);
    const Expr rows = drawn.Size(drawn.Length(6000 / (length + 32)));
    const ExprList extents = {drawn.Size(drawn.Between(1, 2)), rows, drawn.Size(length)};
    ExprList strides = PaddedStrides({extents[0], extents[2], rows}, dtype, 2);
    std::swap(strides[1], strides[2]);
    MakeCopy(drawn, extents, {.dtype = dtype, .strides = PaddedStrides(extents, dtype, 2)},
             {.dtype = dtype, .strides = strides});
  });
}

TEST(DeviceMoves, CopyAColumnIntoAConcat) {
  CheckDrawnCalls(8, [](DrawnCall& drawn) {
    const DType dtype = drawn.Pick({DType::kFloat16, DType::kInt64});
    MakeCopy(drawn, {2, drawn.Size(40)},
             {.dtype = dtype, .offset = drawn.Size(18), .strides = {64, 1}},
             {.dtype = dtype, .strides = {0, 16}});
  });
}

// A core gets about 18 B a cycle from memory, so a move that is slower than this would show.
TEST(DeviceMoves, LargeTilesTakeAboutAQuarterOfACycleAnElement) {
  struct Layout {
    DType dtype;
    ExprList extents;
    ExprList dst_strides;
    ExprList src_strides;
    int64_t src_offset;
    double most_cycles;
  };
  using enum DType;
  const std::vector<Layout> layouts = {
      {kInt8, {128, 256}, {256, 1}, {1, 128}, 0, 0.03},  // Transposes.
      {kFloat16, {128, 128}, {128, 1}, {1, 128}, 0, 0.03},
      {kFloat32, {100, 100}, {104, 1}, {1, 104}, 0, 0.09},
      {kInt64, {64, 96}, {96, 1}, {1, 64}, 0, 0.55},
      {kFloat32, {96, 128}, {128, 1}, {1, 0}, 0, 0.02},  // Broadcasts.
      {kFloat32, {96, 128}, {128, 1}, {0, 1}, 0, 0.02},
      {kFloat16, {8000}, {1}, {4}, 3, 0.07},              // One channel of four.
      {kFloat16, {3, 8192}, {8192, 1}, {1, 3}, 0, 0.24},  // Channels first, and back.
      {kFloat16, {8192, 3}, {3, 1}, {1, 8192}, 0, 0.25},
      {kFloat32, {14'000}, {1}, {-1}, 13'999, 0.24},        // A flip.
      {kFloat16, {200, 100}, {112, 1}, {100, 1}, 0, 0.17},  // Adding and stripping padding.
      {kFloat16, {200, 101}, {101, 1}, {112, 1}, 0, 0.03},
      {kFloat16, {64, 2, 128, 2}, {512, 256, 2, 1}, {128, 16'384, 1, 8192}, 0, 0.25},  // Pixel
                                                                                       // shuffle.
  };
  size_t next = 0;
  const auto results = CheckDrawnCalls(static_cast<int>(layouts.size()), [&](DrawnCall& drawn) {
    const Layout& layout = layouts[next++];
    MakeCopy(drawn, layout.extents, {.dtype = layout.dtype, .strides = layout.dst_strides},
             {.dtype = layout.dtype, .offset = layout.src_offset, .strides = layout.src_strides});
  });
  for (size_t i = 0; i < layouts.size(); ++i) {
    const auto elements = static_cast<double>(*Product(layouts[i].extents).constant());
    EXPECT_LE(static_cast<double>(results[i].vector_cycles) / elements, layouts[i].most_cycles)
        << results[i].text;
    EXPECT_LE(results[i].scratch_bytes, 14 * 1024) << results[i].text;
  }
}

TEST(DeviceMoves, DuplicateFillsEveryType) {
  CheckDrawnCalls(60, [](DrawnCall& drawn) {
    const DType dtype = kAllDTypes.at(drawn.Between(0, kAllDTypes.size() - 2));
    const ExprList extents = {drawn.Size(drawn.Length(8000))};
    const View dst = drawn.AddTile({.dtype = dtype, .strides = {1}}, extents);
    const int64_t integer =
        IsFloat(dtype) ? drawn.Between(0, 3000)
                       : drawn.Pick({LowestOf(dtype), HighestOf(dtype), HighestOf(dtype) / 3});
    const Scalar value = {.integer = integer < 0 ? integer : drawn.Size(integer)};
    drawn.test.call = {.op = Op::kDuplicate,
                       .extents = extents,
                       .outputs = {dst},
                       .inputs = {Literal{dtype, value}}};
    uint64_t bits = 0;
    replay::Encode(dtype, replay::Convert(integer, DType::kInt64, dtype),
                   reinterpret_cast<uint8_t*>(&bits));
    for (const int64_t offset : drawn.Offsets(dst)) drawn.Expect(dst, offset, bits);
  });
}

TEST(DeviceMoves, GatherWrapsNegativeIndicesAndTakesTheNearestEntry) {
  CheckDrawnCalls(120, [](DrawnCall& drawn) {
    const DType dtype = DrawMovedType(drawn);
    const DType index_type = drawn.Pick({DType::kInt32, DType::kInt64});
    const int64_t rank = drawn.Between(1, 3);
    const int64_t axis = drawn.Between(0, rank - 1);
    const int64_t entries = drawn.Length(100);
    Call call = {.op = Op::kGather, .table_extent = drawn.Size(entries)};
    View dst = {.dtype = dtype};
    View table = dst;
    View indices = {.dtype = index_type};
    ExprList table_extents;
    do {
      call.extents = DrawExtents(drawn, rank, 4000);
      table_extents = call.extents;
      table_extents[axis] = call.table_extent;
      dst.strides =
          PaddedStrides(call.extents, dtype, drawn.Pick({rank - 1, rank - 1, int64_t{0}}));
      table.strides = PaddedStrides(table_extents, dtype, rank - 1);
      indices.strides = PaddedStrides(call.extents, index_type, rank - 1);
    } while (!FitsInTile(drawn, dst, call.extents) || !FitsInTile(drawn, table, table_extents) ||
             !FitsInTile(drawn, indices, call.extents));
    if (drawn.OneIn(2)) {
      // Gather's indices vary along one axis, where those of GatherElements vary along all.
      indices.strides.assign(rank, 0);
      indices.strides[axis] = 1;
    }
    dst = drawn.AddTile(dst, call.extents);
    table = drawn.AddTile(table, table_extents);
    indices = drawn.AddTile(indices, call.extents);
    call.table_stride = std::exchange(table.strides[axis], 0);
    call.outputs = {dst};
    call.inputs = {table, indices};
    drawn.test.call = call;
    drawn.test.junk_padded = {indices.tile};
    const std::vector<int64_t> at = drawn.Offsets(indices);
    for (const int64_t offset : at) {
      int64_t index = drawn.Between(-entries, entries - 1);
      if (drawn.OneIn(20))
        index = drawn.Pick<int64_t>({INT32_MIN, -entries - 1, entries, INT32_MAX});
      // The low word alone may be in range, or out of it on the other side.
      if (index_type == DType::kInt64 && drawn.OneIn(10))
        index += drawn.Pick<int64_t>({1, -1, 2, -2, 1 << 30, -(1 << 30)}) * (int64_t{1} << 31);
      drawn.Set(indices, offset, index);
    }
    const std::vector<int64_t> to = drawn.Offsets(dst);
    const std::vector<int64_t> from = drawn.Offsets(table);
    const int64_t stride = drawn.Value(call.table_stride);
    for (size_t i = 0; i < to.size(); ++i) {
      auto index = static_cast<int64_t>(drawn.Get(indices, at[i]));
      if (index_type == DType::kInt32) index = static_cast<int32_t>(index);
      const int64_t entry =
          std::clamp<int64_t>(index < 0 ? index + entries : index, 0, entries - 1);
      drawn.Expect(dst, to[i], drawn.Get(table, from[i] + entry * stride));
    }
  });
}

TEST(DeviceMoves, OlderChipsRefuseOnlyWhatTheyHaveNoInstructionFor) {
  const auto copy = [](const char* soc, int64_t src_offset, const ExprList& src_strides) {
    return Implement(TargetNamed(soc),
                     {.op = Op::kCopy,
                      .extents = {32, 32},
                      .outputs = {{.dtype = DType::kFloat16, .strides = {32, 1}}},
                      .inputs = {View{1, DType::kFloat16, src_offset, src_strides}}});
  };
  EXPECT_EQ(copy("Ascend910A", 0, {64, 1})->function, "CopyBlocks");
  EXPECT_EQ(copy("Ascend910A", 0, {1, 32})->function, "TransposeBlocks<0>");
  EXPECT_FALSE(copy("Ascend910A", 1, {64, 1}));                      // It has no Gather.
  EXPECT_EQ(copy("Ascend310B1", 0, {1, 0})->function, "GatherBox");  // It has no Brcb.
  EXPECT_TRUE(copy("Ascend310P3", 0, {1, 0})->uses_library_ub);
  EXPECT_FALSE(copy("Ascend910B2", 0, {1, 0})->uses_library_ub);
}

}  // namespace
}  // namespace tilesmith
