#include "tests/core/codegen/drawn_call.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "core/replay/number.h"
#include "core/target/target.h"
#include "gtest/gtest.h"

namespace tilesmith {
namespace {

DType DTypeOfTile(const Call& call, TileId tile) {
  for (const View& output : call.outputs) {
    if (output.tile == tile) return output.dtype;
  }
  return DType::kUint8;
}

// Empty if there is none.
std::string FirstDifference(const DrawnCall& drawn, const CallResult& result) {
  for (size_t tile = 0; tile < result.tiles.size(); ++tile) {
    if (result.tiles[tile] == drawn.expected[tile]) continue;
    const DType dtype = DTypeOfTile(drawn.test.call, static_cast<TileId>(tile));
    for (size_t byte = 0; byte < result.tiles[tile].size(); byte += BytesOf(dtype)) {
      const auto at = [&](const std::string& bytes) {
        return replay::Decode(dtype == DType::kBool ? DType::kUint8 : dtype,
                              reinterpret_cast<const uint8_t*>(&bytes[byte]));
      };
      if (result.tiles[tile].compare(byte, BytesOf(dtype), drawn.expected[tile], byte,
                                     BytesOf(dtype)) == 0)
        continue;
      const replay::Word got = at(result.tiles[tile]);
      const replay::Word wanted = at(drawn.expected[tile]);
      if (drawn.compares_values && IsFloat(dtype) &&
          (replay::AsReal(got) == replay::AsReal(wanted) ||
           (replay::IsNan(dtype, got) && replay::IsNan(dtype, wanted))))
        continue;
      return absl::StrCat("element ", byte / BytesOf(dtype), " of tile ", tile, " is ",
                          replay::Print(dtype, got), ", not ", replay::Print(dtype, wanted));
    }
  }
  return "";
}

}  // namespace

int64_t DrawnCall::Between(int64_t least, int64_t most) {
  return least + static_cast<int64_t>(random_() % static_cast<uint64_t>(most - least + 1));
}

int64_t DrawnCall::Length(int64_t most) {
  most = std::max<int64_t>(most, 1);
  const int64_t length =
      Between(1, std::max<int64_t>(most >> Pick({0, 0, 1, 3, 5, 8}), std::min<int64_t>(most, 5)));
  return OneIn(3) ? static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(length))) : length;
}

Expr DrawnCall::Size(int64_t value) {
  if (!is_symbolic_ || OneIn(4)) return value;
  const std::string name = absl::StrCat("n", test.symbols.size());
  test.symbols[name] = value;
  return Expr::Symbol(name);
}

View DrawnCall::AddTile(View view, const ExprList& extents, int64_t more) {
  int64_t last = Value(view.offset) + more;
  for (size_t axis = 0; axis < extents.size(); ++axis)
    last += std::max<int64_t>(Value((extents[axis] - 1) * view.strides[axis]), 0);
  std::string bytes(Value(Align((last + 1) * BytesOf(view.dtype), kBlockBytes)), '\0');
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
    const uint64_t bits = random_();
    std::memcpy(&bytes[at], &bits, sizeof bits);
  }
  view.tile = static_cast<TileId>(test.tiles.size());
  test.tiles.push_back(bytes);
  expected.push_back(bytes);
  return view;
}

uint64_t DrawnCall::Get(const View& view, int64_t offset) const {
  uint64_t bits = 0;
  std::memcpy(&bits, &test.tiles[view.tile].at(offset * BytesOf(view.dtype)), BytesOf(view.dtype));
  return bits;
}

void DrawnCall::Set(const View& view, int64_t offset, uint64_t bits) {
  std::memcpy(&test.tiles[view.tile].at(offset * BytesOf(view.dtype)), &bits, BytesOf(view.dtype));
  Expect(view, offset, bits);
}

void DrawnCall::Expect(const View& view, int64_t offset, uint64_t bits) {
  std::memcpy(&expected[view.tile].at(offset * BytesOf(view.dtype)), &bits, BytesOf(view.dtype));
}

ExprList PaddedStrides(const ExprList& extents, DType dtype, size_t row_axis) {
  ExprList strides(extents.size(), 1);
  for (size_t axis = extents.size() - 1; axis > 0; --axis) {
    const Expr size = extents[axis] * strides[axis];
    strides[axis - 1] = axis == row_axis ? Align(size, kBlockBytes / BytesOf(dtype)) : size;
  }
  return strides;
}

std::vector<CallResult> CheckDrawnCalls(int count, const std::function<void(DrawnCall&)>& draw,
                                        std::initializer_list<const char*> socs) {
  // --gtest_shuffle --gtest_random_seed=N draws other calls.
  const uint64_t first_seed =
      GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() * 10'000 : 0;
  std::vector<DrawnCall> drawn;
  std::vector<CallCase> cases;
  for (int i = 0; i < count; ++i) {
    draw(drawn.emplace_back(first_seed + i));
    cases.push_back(drawn.back().test);
  }
  std::vector<CallResult> first;
  for (const char* soc : socs) {
    const std::vector<CallResult> results = RunCalls(TargetNamed(soc), cases);
    for (int i = 0; i < count; ++i) {
      const CallResult& result = results[i];
      const std::string call = absl::StrCat(soc, ", case ", i, ": ", result.text, "\n");
      const auto cycles = static_cast<double>(result.vector_cycles);
      if (result.fault) {
        ADD_FAILURE() << call << *result.fault;
      } else if (const std::string difference = FirstDifference(drawn[i], result);
                 !difference.empty()) {
        ADD_FAILURE() << call << difference;
      } else if (drawn[i].checks_price && std::abs(result.priced_cycles - cycles) > 0.2 * cycles) {
        ADD_FAILURE() << call << "priced at " << result.priced_cycles << " cycles, took " << cycles;
      }
    }
    if (first.empty()) first = results;
  }
  return first;
}

}  // namespace tilesmith
