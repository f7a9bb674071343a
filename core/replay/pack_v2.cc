// The contract of CANN's PackV2 kernel (cann/ops-math at c4193324,
// experimental/conversion/pack_v2). Each key is checked twice: by moving every element as the
// kernel would, where that is affordable, and by reasoning about each core's run of rows or words,
// which takes constant time.
#include <algorithm>
#include <vector>

#include "core/replay/fault.h"
#include "core/replay/kernels.h"

namespace tilesmith::replay {
namespace {

constexpr size_t kStructBytes = 392;
constexpr int64_t kTableEntries = 8;
constexpr int64_t kTwoTo31 = int64_t{1} << 31;
constexpr int64_t kTwoTo32 = int64_t{1} << 32;
constexpr int64_t kWorkPerElement = 16;

int64_t Wrap32(Wide value) { return static_cast<uint32_t>(value); }

// z is `outer` times: `inner` elements of x, then as many of y.
struct Stack {
  int64_t outer = 1;
  int64_t inner = 1;
  int64_t width = 0;

  int64_t elements() const { return outer * inner; }
};

// One core's share, in words for key 0 and in rows for key 1.
struct Share {
  int64_t core = 0;
  int64_t first = 0;
  int64_t count = 0;
};

absl::Status CheckShares(std::vector<Share> shares, int64_t total, const char* unit) {
  std::ranges::stable_sort(shares, {}, &Share::first);
  int64_t next = 0;
  for (const Share& share : shares) {
    if (share.count == 0) continue;
    if (share.first + share.count > total) {
      return Fault("core ", share.core, " runs ", unit, " ",
                   Range(share.first, share.first + share.count), ", past the ", total,
                   " there are");
    }
    if (share.first < next)
      return Fault("core ", share.core, " repeats ", unit, " from ", share.first);
    if (share.first > next) return Fault(unit, " ", Range(next, share.first), " are never written");
    next += share.count;
  }
  if (next < total) return Fault(unit, " ", Range(next, total), " are never written");
  return absl::OkStatus();
}

// z, in which each element holds the place in x or y that it came from.
class Stacked {
 public:
  explicit Stacked(const Stack& stack) : stack_(stack), z_(2 * stack.elements(), -1) {}

  absl::Status Copy(bool from_y, Wide from, Wide to, int64_t count) {
    if (from < 0 || from + count > stack_.elements() || to + count > std::ssize(z_)) {
      return Fault("copying ", count, " elements from ", from_y ? "y[" : "x[",
                   static_cast<int64_t>(from), "] to z[", static_cast<int64_t>(to),
                   "] goes out of bounds");
    }
    for (int64_t i = 0; i < count; ++i) {
      const auto place = static_cast<int64_t>(to) + i;
      if (z_[place] >= 0) return Fault("z[", place, "] is written twice");
      z_[place] = 2 * (static_cast<int64_t>(from) + i) + (from_y ? 1 : 0);
    }
    return absl::OkStatus();
  }

  absl::Status Check() const {
    const auto name = [](int64_t label) {
      return absl::StrCat(label % 2 == 0 ? "x[" : "y[", label / 2, "]");
    };
    for (int64_t place = 0; place < std::ssize(z_); ++place) {
      const int64_t run = place / stack_.inner;
      const int64_t wanted = 2 * (run / 2 * stack_.inner + place % stack_.inner) + run % 2;
      if (z_[place] < 0) return Fault("z[", place, "] is never written");
      if (z_[place] != wanted) {
        return Fault("z[", place, "] gets ", name(z_[place]), " in place of ", name(wanted));
      }
    }
    return absl::OkStatus();
  }

 private:
  Stack stack_;
  std::vector<int64_t> z_;
};

// The kernel is compiled already, so it reads its fields at fixed places whatever the variant says.
class PackKernel {
 public:
  PackKernel(const Launch& launch, const Stack& stack) : launch_(launch), stack_(stack) {}

  absl::Status Check(bool with_data) const {
    std::optional<Stacked> z;
    if (with_data) z.emplace(stack_);
    return launch_.plan.tiling_key() == 0 ? Interleave(z) : CopyRows(z);
  }

 private:
  // Key 0's fields for one core.
  struct Tiles {
    int64_t first;
    int64_t loops;
    int64_t tail;
  };

  // Key 1's.
  struct Rows : Share {
    int64_t x_base;
    int64_t y_base;
  };

  int64_t Field(DType dtype, int64_t offset) const {
    return Decode(dtype, reinterpret_cast<const uint8_t*>(&launch_.plan.tiling_data()[offset]));
  }
  // Saturates far past any tensor, so that sums and products of these stay in range.
  Wide U64(int64_t offset) const {
    return std::min(static_cast<uint64_t>(Field(DType::kUint64, offset)), uint64_t{1} << 60);
  }
  int64_t U32(int64_t offset) const { return Field(DType::kUint32, offset); }
  int64_t I32(int64_t offset) const { return Field(DType::kInt32, offset); }

  absl::Status CheckUb(std::initializer_list<Wide> doubled_buffers) const {
    Wide bytes = 0;
    for (const Wide each : doubled_buffers) bytes += 2 * ((each + 31) / 32 * 32);
    if (bytes > launch_.chip.ub_bytes) {
      return Fault("the kernel's buffers overflow UB: ", static_cast<double>(bytes), " B of ",
                   launch_.chip.ub_bytes);
    }
    if (bytes != UsedBytes(launch_.plan, v1::SCOPE_UB)) {
      return Fault("the kernel's buffers take ", static_cast<int64_t>(bytes),
                   " B of UB, but the occupancy says ", UsedBytes(launch_.plan, v1::SCOPE_UB));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tiles> TilesOf(int64_t core, int64_t part) const {
    const Wide big_cores = std::min<Wide>(U64(56), core);
    const bool big = core < U64(56);
    const Wide first = big_cores * U64(8) + (core - big_cores) * U64(0);
    const Wide loops = U64(big ? 48 : 40);
    const Wide tail = U64(big ? 32 : 24);
    if (loops == 0) return Fault("its loop count is 0, but the last tile runs all the same");
    if (tail == 0 || tail > part || tail % 8 != 0 || (loops > 1 && part % 8 != 0)) {
      return Fault("a tile is not a positive multiple of 8 words within ubPartDataNum");
    }
    if (first + loops * part > Wide{1} << 61) return Fault("it runs far out of bounds");
    return Tiles{static_cast<int64_t>(first), static_cast<int64_t>(loops),
                 static_cast<int64_t>(tail)};
  }

  absl::Status MoveTiles(const Tiles& tiles, int64_t part, Stacked& z) const {
    const int64_t per_word = 4 / stack_.width;
    for (int64_t tile = 0; tile < tiles.loops; ++tile) {
      const int64_t words = tile + 1 == tiles.loops ? tiles.tail : part;
      for (int64_t i = 0; i < 2 * words; ++i) {
        TS_RETURN_IF_ERROR(z.Copy(i % 2 == 1, Wide{tiles.first + tile * words + i / 2} * per_word,
                                  Wide{2 * (tiles.first + tile * part) + i} * per_word, per_word));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Interleave(std::optional<Stacked>& z) const {
    TS_RETURN_IF_ERROR(CheckUb({4 * U64(16), 4 * U64(16), 8 * U64(16)}));
    const auto part = static_cast<int64_t>(U64(16));
    std::vector<Share> shares;
    for (int64_t core = 0; core < launch_.plan.block_dim(); ++core) {
      const absl::StatusOr<Tiles> tiles = TilesOf(core, part);
      TS_RETURN_IF_ERROR(Within(tiles.status(), "core ", core));
      if (z) TS_RETURN_IF_ERROR(Within(MoveTiles(*tiles, part, *z), "core ", core));
      if (tiles->loops > 1 && tiles->tail != part) {
        return Fault("core ", core, ": its short last tile reads from the wrong place");
      }
      shares.push_back({core, tiles->first, (tiles->loops - 1) * part + tiles->tail});
    }
    if (z) TS_RETURN_IF_ERROR(z->Check());
    if (stack_.inner * stack_.width != 4) {
      return Fault("key 0 interleaves 4 B words, but the stack alternates every ",
                   stack_.inner * stack_.width, " B");
    }
    return CheckShares(shares, stack_.outer, "words");
  }

  int64_t x2() const { return U32(88); }
  int64_t y2() const { return U32(96); }
  int64_t z2() const { return U32(100); }
  int64_t tile_rows() const { return U32(176); }
  int64_t period() const { return U32(180); }
  int64_t x_rows() const { return U32(184); }
  bool paired() const { return I32(380) == I32(384) - 1; }

  absl::StatusOr<Rows> RowsOf(int64_t core) const {
    const int64_t big_cores = U32(160);
    const bool big = core < big_cores;
    const int64_t times = U32(big ? 148 : 144);
    const int64_t tail = U32(big ? 156 : 152);
    if (times == 0 && tail != 0) return Fault("it is idle, but runs its tail from out of bounds");
    const Wide count = times == 0 ? 0 : Wide{times - 1} * tile_rows() + tail;
    const int64_t first = core * U32(big ? 172 : 168) + (big ? 0 : big_cores);
    if (count > 0 && (count >= kTwoTo31 || first + (paired() ? 1 : count) > kTwoTo31)) {
      return Fault("its rows from ", first, " pass the kernel's signed 32-bit row numbers");
    }
    return Rows{{core, first, static_cast<int64_t>(count)},
                Wrap32(Wide{I32(188 + 4 * core)} * x2()),
                Wrap32(Wide{I32(284 + 4 * core)} * y2())};
  }

  absl::Status MoveRows(const Rows& rows, Stacked& z) const {
    const Wide z_base = Wide{rows.first} * z2();
    int64_t xs = 0;
    int64_t ys = 0;
    for (int64_t k = 0; k < rows.count; ++k) {
      const bool is_x = paired() || (rows.first + k) % period() < x_rows();
      if (is_x) {
        TS_RETURN_IF_ERROR(
            z.Copy(false, rows.x_base + Wrap32(xs++ * x2()), z_base + Wrap32(k * z2()), x2()));
      }
      if (paired() || !is_x) {
        TS_RETURN_IF_ERROR(z.Copy(true, rows.y_base + Wrap32(ys++ * y2()),
                                  z_base + Wrap32(k * z2() + (paired() ? x2() : 0)), y2()));
      }
    }
    return absl::OkStatus();
  }

  // Only rows of one length that divides `inner` can tile z.
  absl::Status CheckRowLengths() const {
    const int64_t inner = stack_.inner;
    const bool right =
        paired() ? x2() == inner && y2() == inner && (z2() == 2 * inner || stack_.outer == 1)
                 : x2() == y2() && x2() == z2() && x_rows() * Wide{x2()} == inner &&
                       (period() == 2 * x_rows() || (stack_.outer == 1 && period() > 2 * x_rows()));
    if (right) return absl::OkStatus();
    return Fault("x2 = ", x2(), ", y2 = ", y2(), " and z2 = ", z2(),
                 paired() ? " in paired mode"
                          : absl::StrCat(" with ", x_rows(), " x rows in every ", period()),
                 " do not alternate runs of ", inner, " elements");
  }

  absl::Status CheckBases(const Rows& rows) const {
    const auto xs_before = [&](int64_t row) {
      return paired() ? row : row / period() * x_rows() + std::min(row % period(), x_rows());
    };
    const auto ys_before = [&](int64_t row) { return paired() ? row : row - xs_before(row); };
    const int64_t end = rows.first + rows.count;
    const auto is_wrong = [&](const auto& before, int64_t base) {
      return before(end) > before(rows.first) && base != Wide{before(rows.first)} * x2();
    };
    if (is_wrong(xs_before, rows.x_base) || is_wrong(ys_before, rows.y_base)) {
      return Fault("it reads x from ", rows.x_base, " and y from ", rows.y_base, ", but row ",
                   rows.first, " follows ", xs_before(rows.first), " rows of x and ",
                   ys_before(rows.first), " of y, of ", x2(), " elements");
    }
    if (rows.count > 0 && (rows.count - 1) * z2() + (paired() ? x2() : 0) >= kTwoTo32) {
      return Fault("the offsets of its ", rows.count, " rows wrap at 32 bits");
    }
    return absl::OkStatus();
  }

  absl::Status CopyRows(std::optional<Stacked>& z) const {
    const Wide tile_bytes = Wide{tile_rows()} * stack_.width;
    TS_RETURN_IF_ERROR(CheckUb({tile_bytes * x2(), tile_bytes * y2()}));
    if (launch_.plan.block_dim() > kTableEntries) return Fault("key 1 has tables for only 8 cores");
    if (tile_rows() == 0 || x2() == 0 || y2() == 0) return Fault("its buffers or rows are empty");
    if (!paired() && period() == 0) return Fault("the kernel divides by partnum, which is 0");
    std::vector<Rows> all;
    for (int64_t core = 0; core < launch_.plan.block_dim(); ++core) {
      const absl::StatusOr<Rows> rows = RowsOf(core);
      TS_RETURN_IF_ERROR(Within(rows.status(), "core ", core));
      if (z) TS_RETURN_IF_ERROR(Within(MoveRows(*rows, *z), "core ", core));
      all.push_back(*rows);
    }
    if (z) TS_RETURN_IF_ERROR(z->Check());
    if (stack_.elements() == 0) return CheckShares({all.begin(), all.end()}, 0, "rows");
    TS_RETURN_IF_ERROR(CheckRowLengths());
    TS_RETURN_IF_ERROR(CheckShares({all.begin(), all.end()},
                                   paired() ? stack_.outer : 2 * stack_.elements() / x2(), "rows"));
    for (const Rows& rows : all) TS_RETURN_IF_ERROR(Within(CheckBases(rows), "core ", rows.core));
    return absl::OkStatus();
  }

  const Launch& launch_;
  Stack stack_;
};

absl::StatusOr<Stack> StackOf(const v1::TileRequest& request) {
  const v1::PackV2& pack = request.kernel().pack_v2();
  TS_ASSIGN_OR_RETURN(const TensorType x, TypeOf(pack.x(), request));
  TS_ASSIGN_OR_RETURN(const TensorType y, TypeOf(pack.y(), request));
  const int64_t rank = std::ssize(x.shape);
  const int64_t width = BytesOf(x.dtype);
  if (x.shape != y.shape || x.dtype != y.dtype || (width != 2 && width != 4) ||
      x.elements > int64_t{1} << 60) {
    return Fault("the kernel cannot stack these tensors, so no plan is right");
  }
  if (pack.axis() < -rank - 1 || pack.axis() > rank) {
    return Fault("there is no axis ", pack.axis(), ", so no plan is right");
  }
  if (x.elements == 0) return Stack{0, 1, width};
  Stack stack = {.width = width};
  const int64_t axis = pack.axis() < 0 ? pack.axis() + rank + 1 : pack.axis();
  for (int64_t i = 0; i < rank; ++i) (i < axis ? stack.outer : stack.inner) *= x.shape[i];
  return stack;
}

}  // namespace

absl::StatusOr<Report> VerifyPackV2(const Launch& launch, const Effort& effort) {
  TS_ASSIGN_OR_RETURN(const Stack stack, StackOf(launch.request));
  if (launch.plan.tiling_data().size() != kStructBytes || launch.plan.tiling_key() > 1) {
    return Fault("the kernel takes a struct of 392 B, and keys 0 and 1");
  }
  if (launch.plan.block_dim() == 0) {
    if (stack.elements() > 0) return Fault("blockDim is 0, but the output is not empty");
    return Report{false, "the output is empty, and nothing is launched"};
  }
  const bool with_data = stack.elements() <= effort.elements / kWorkPerElement;
  TS_RETURN_IF_ERROR(PackKernel(launch, stack).Check(with_data));
  return Report{!with_data,
                absl::StrCat(with_data ? "moved" : "too large to run: checked by ranges", " all ",
                             2 * stack.elements(), " elements as the kernel's key ",
                             launch.plan.tiling_key(), " does: each reaches its place once")};
}

}  // namespace tilesmith::replay
