// LoadData and LoadDataWithTranspose, from L1 to L0A and L0B.
//
// A transposition works on a square. For 2 B types that is one fractal. For 1 B types it is two,
// one above the other, and for 4 B types two side by side.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "core/emulator/cube.h"
#include "core/emulator/instructions.h"

namespace tilesmith::emulator {
namespace {

using SquareBytes = std::array<uint8_t, 2 * kFractalBytes>;
// The places of a square's fractals, counted in fractals.
using Places = std::array<int64_t, 2>;

constexpr int FractalsInSquare(int size) { return size == 2 ? 1 : 2; }

template <int kSize>
void TransposeSquare(SquareBytes& square) {
  constexpr int kColumns = kBlockBytes / kSize;
  constexpr int kSide = std::max<int>(kColumns, kFractalRows);
  const auto at = [](unsigned row, unsigned column) {
    return column / kColumns * kFractalBytes + row * kBlockBytes + column % kColumns * kSize;
  };
  const SquareBytes from = square;
  for (int i = 0; i < kSide; ++i)
    for (int j = 0; j < kSide; ++j) std::memcpy(&square[at(i, j)], &from[at(j, i)], kSize);
}

// One instruction's moves.
class Mover {
 public:
  Mover(Core& core, Op op, const Tensor& dst, const Tensor& src)
      : core_(core), dst_(dst), src_(src) {
    core.CheckType(op, src.type);
    core.CheckScope("source", src, {Scope::kL1});
    const bool reaches_a = op == Op::kLoadData || core.arch() == Arch::k2201;
    core.CheckScope("destination", dst,
                    reaches_a ? Scopes{Scope::kL0A, Scope::kL0B} : Scopes{Scope::kL0B});
    core.CheckAligned("source", src);
    core.CheckAligned("destination", dst, kFractalBytes);
    core.Issue(Pipe::kMte1, Overlap::kWriteOnce);
  }

  void Copy(int64_t to, int64_t from) {
    Read(0, from);
    Write(0, to);
  }

  void Transpose(Places to, Places from) {
    const int size = SizeOf(src_.type);
    const auto transpose = size == 1   ? TransposeSquare<1>
                           : size == 2 ? TransposeSquare<2>
                                       : TransposeSquare<4>;
    const int fractals = FractalsInSquare(size);
    for (int i = 0; i < fractals; ++i) Read(i, from[i]);
    transpose(data_);
    // Bytes that are all alike stay as they are.
    if (std::memcmp(known_.data(), &known_[1], fractals * kFractalBytes - 1) != 0)
      transpose(known_);
    for (int i = 0; i < fractals; ++i) Write(i, to[i]);
  }

  void Charge() const {
    if (bytes_ > 0) core_.Charge(Pipe::kMte1, MoveCycles(core_.arch(), dst_.scope, bytes_));
  }

 private:
  void Read(int half, int64_t fractal) {
    core_.Read(src_, fractal * kFractalBytes, kFractalBytes, &data_[half * kFractalBytes],
               &known_[half * kFractalBytes]);
  }
  void Write(int half, int64_t fractal) {
    core_.Write(dst_, fractal * kFractalBytes, kFractalBytes, &data_[half * kFractalBytes],
                &known_[half * kFractalBytes]);
    bytes_ += kFractalBytes;
  }

  Core& core_;
  Tensor dst_;
  Tensor src_;
  SquareBytes data_ = {};
  SquareBytes known_ = {};
  int64_t bytes_ = 0;
};

// The 950 has these calls only as wrappers, which differ from the manual for some arguments.
void CheckRunOn950(const Core& core, const FractalRunCall& call) {
  if (call.form == FractalRunCall::Form::kSquares) {
    if (SizeOf(call.src.type) != 4) return;
    core.Fail(FaultKind::kDType, "is not defined for 4 B types on this chip; use LoadData with ",
              "LoadData2DParamsV2");
  }
  if (call.dst_gap != 0 || (call.start != 0 && call.src_stride != 1)) {
    core.Fail(FaultKind::kRange, "has a dstGap, or a startIndex with a srcStride, which this chip ",
              "does not honour; use LoadData2DParamsV2");
  }
}

}  // namespace

void RunLoadData(Core& core, const FractalRunCall& call) {
  using enum FractalRunCall::Form;
  const int size = SizeOf(call.src.type);
  Mover mover(core, call.form == kSquares ? Op::kLoadDataWithTranspose : Op::kLoadData, call.dst,
              call.src);
  if (core.arch() == Arch::k3510) CheckRunOn950(core, call);
  if (call.form == kTransposed && size != 2)
    core.Fail(FaultKind::kDType, "transposes only 2 B types; use LoadDataWithTranspose");
  if (call.descends && (call.form != kSquares || core.arch() == Arch::k3510))
    core.Fail(FaultKind::kRange, "does not take addrMode from L1");
  for (int64_t i = 0; i < call.repeats; ++i) {
    const int64_t from = call.start + (call.descends ? -i : i) * call.src_stride;
    const int64_t to = i * (1 + call.dst_gap);
    if (call.form == kPlain) {
      mover.Copy(to, from);
    } else {
      const int64_t first = from * FractalsInSquare(size);
      mover.Transpose({to, to + 1 + call.dst_fractal_gap}, {first, first + 1});
    }
  }
  mover.Charge();
}

void RunLoadData(Core& core, const FractalGridCall& call) {
  Mover mover(core, Op::kLoadData, call.dst, call.src);
  if (Types{Type::kInt16, Type::kUint16}.Has(call.src.type))
    core.Fail(FaultKind::kDType, "does not take ", NameOf(call.src.type), " in this form");
  core.CheckRange("mStep", call.rows, 0, 255);
  core.CheckRange("kStep", call.columns, 0, 255);
  core.CheckRange("srcStride", call.src_stride, INT16_MIN, INT16_MAX);
  // What moves together, in fractals.
  const int height = call.transposes && SizeOf(call.src.type) == 1 ? 2 : 1;
  const int width = call.transposes && SizeOf(call.src.type) == 4 ? 2 : 1;
  if (call.rows % height != 0 || call.columns % width != 0) {
    core.Fail(FaultKind::kAlignment, "needs an even ", height == 2 ? "mStep" : "kStep",
              " to transpose ", NameOf(call.src.type));
  }
  const int64_t start = call.first_column * std::abs(call.src_stride) + call.first_row;
  for (int64_t column = 0; column < call.columns; column += width) {
    for (int64_t row = 0; row < call.rows; row += height) {
      const int64_t from = start + column * call.src_stride + row;
      if (!call.transposes) {
        mover.Copy(column * call.dst_stride + row, from);
        continue;
      }
      const int64_t to = row * width / height * call.dst_stride + column * height / width;
      mover.Transpose({to, to + (width == 2 ? call.dst_stride : 1)},
                      {from, from + (width == 2 ? call.src_stride : 1)});
    }
  }
  mover.Charge();
}

// L0B takes the transpose whatever the call says. It is Zn, and L0A is Zz.
void RunLoadData(Core& core, const ImageCall& call) {
  Mover mover(core, Op::kLoadData, call.dst, call.src);
  const bool to_left = call.dst.scope == Scope::kL0A;
  if (SizeOf(call.src.type) != 4 || (to_left && !call.transposes))
    core.Fail(FaultKind::kDType,
              "is emulated in its 3-D form only as a transposition of 4 B types");
  const int64_t sizes = call.pixels | call.channels | call.first_pixel | call.first_channel |
                        call.moved_pixels | call.moved_channels;
  if (sizes % kFractalRows != 0)
    core.Fail(FaultKind::kAlignment, "is emulated in its 3-D form only on whole squares");
  core.CheckRange("l1H * l1W", call.pixels, 0, 32767);
  core.CheckRange("mStartPt + mExtension", call.first_pixel + call.moved_pixels, 0, call.pixels);
  core.CheckRange("kStartPt + kExtension", call.first_channel + call.moved_channels, 0,
                  call.channels);
  // All of these count squares, each of which is two fractals on either side.
  const int64_t height = call.pixels / kFractalRows;
  const int64_t deep = call.moved_pixels / kFractalRows;
  const int64_t across = call.moved_channels / kFractalRows;
  for (int64_t i = 0; i < across; ++i) {
    for (int64_t k = 0; k < deep; ++k) {
      const int64_t from = 2 * (call.first_channel / kFractalRows + i) * height +
                           call.first_pixel / kFractalRows + k;
      const int64_t to = to_left ? 2 * (i * deep + k) : 2 * k * across + i;
      mover.Transpose({to, to + (to_left ? 1 : across)}, {from, from + height});
    }
  }
  mover.Charge();
}

}  // namespace tilesmith::emulator
