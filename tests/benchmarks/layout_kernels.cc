#include "tests/benchmarks/layout_kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <initializer_list>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "core/base/dtype.h"
#include "core/replay/check.h"
#include "tests/benchmarks/graph_writer.h"
#include "tests/support/data.h"

namespace tilesmith::bench {
namespace {

constexpr double kLeastBytes = 10e6;
constexpr double kMostBytes = 500e6;

// A seed decides all of a kernel but for one axis, `batch_`, which then sets its size. No draw is
// an argument beside another, whose order would be the compiler's choice.
class LayoutWriter : public GraphWriter {
 public:
  LayoutWriter(uint64_t seed, int64_t batch) : random_(seed), batch_(MaybeDynamic(batch)) {}

  void OneTranspose() {
    const std::string dtype = AnyDType();
    Output(Permuted(Input(dtype, AnyShape(Between(2, 5)))));
  }

  void SeveralTransposes() {
    const std::string dtype = AnyFloat();
    const Term x = Input(dtype, AnyShape(Between(2, 4)));
    const std::vector<int> perm = AnyPerm(x.rank());
    const Term moved = Transpose(x, perm);
    switch (Between(0, 3)) {
      case 0:
        return Output(Permuted(Activated(moved)));
      case 1:
        return Output(Elementwise("Add", {moved, Input(dtype, moved.shape)}));
      case 2:
        return Output(Elementwise("Mul", {moved, Transpose(Input(dtype, x.shape), perm)}));
      default:
        Output(moved);
        return Output(Permuted(Activated(x)));
    }
  }

  void TransposeAndReduce() {
    const std::string dtype = AnyFloat();
    const Term x = Input(dtype, AnyShape(Between(2, 4)));
    switch (Between(0, 3)) {
      case 0:
        return Output(Normalised(Permuted(x)));
      case 1:
        return Output(Permuted(Normalised(x)));
      case 2: {
        const Term moved = Permuted(x);
        return Output(Reduce("ReduceSum", moved, {Between(0, x.rank() - 1)}, false));
      }
      default:
        Output(Permuted(x));
        return Output(Reduce("ReduceMax", Elementwise("Abs", {x}), {x.rank() - 1}, false));
    }
  }

  // Space to depth, as in a vision transformer's patches, or back, as in a pixel shuffle.
  void Patches() {
    const std::string dtype = Pick({"uint8", "float16", "bfloat16", "float32"});
    const int64_t side = Pick({2, 2, 3, 4, 8, 14, 16});
    const int64_t grid = Pick({7, 14, 16, 28, 32, 60});
    const int64_t channels = Pick({1, 3, 3, 4, 16, 64});
    const int64_t depth = channels * side * side;
    const int64_t image = grid * side;
    const auto move = [&](const Axes& from, const Axes& split, const std::vector<int>& perm,
                          const Axes& to) {
      Output(Reshape(Transpose(Reshape(Input(dtype, from), split), perm), to));
    };
    switch (Between(0, 2)) {
      case 0:
        return move({batch_, channels, image, image}, {batch_, channels, grid, side, grid, side},
                    {0, 2, 4, 1, 3, 5}, {batch_, grid * grid, depth});
      case 1:
        return move({batch_, image, image, channels}, {batch_, grid, side, grid, side, channels},
                    {0, 1, 3, 2, 4, 5}, {batch_, grid, grid, depth});
      default:
        return move({batch_, depth, grid, grid}, {batch_, channels, side, side, grid, grid},
                    {0, 1, 4, 2, 5, 3}, {batch_, channels, image, image});
    }
  }

  void SteppedSlice() {
    const std::string dtype = AnyDType();
    const int64_t height = Middling();
    const int64_t width = Coin() ? Middling() : Long();
    const bool has_channels = Coin();
    Term x = Input(
        dtype, has_channels ? Axes{batch_, height, width, Short()} : Axes{batch_, height, width});
    const int64_t step = Pick({2, 2, 3, 4});
    if (Coin()) x = Slice(x, 1, 0, height, step);
    Output(MaybeActivated(Slice(x, 2, Between(0, 1), width, step)));
  }

  void Columns() {
    const std::string dtype = AnyDType();
    const int64_t width = Coin() ? Short() : Pick({6, 9, 16, 85});
    const Term x = Input(dtype, {batch_, width});
    const auto column = [&](int64_t index) { return Slice(x, 1, index, index + 1); };
    switch (Between(0, 2)) {
      case 0:
        return Output(MaybeActivated(column(Between(0, static_cast<int>(width) - 1))));
      case 1: {
        const Term first = column(0);
        return Output(Elementwise("Max", {first, column(width - 1)}));
      }
      default:
        for (int64_t index = 0; index < std::min<int64_t>(width, 4); ++index) Output(column(index));
    }
  }

  void Flips() {
    const std::string dtype = AnyDType();
    Term x = Input(dtype, AnyShape(Between(2, 4)));
    const int axis = Coin() ? x.rank() - 1 : Between(0, x.rank() - 1);
    x = Flip(x, axis);
    if (axis > 0 && Coin()) x = Flip(x, axis - 1);
    Output(MaybeActivated(x));
  }

  void Pooling() {
    const std::string dtype = AnyFloat();
    const int64_t channels = Pick({3, 16, 32, 64, 96});
    const int64_t side = Pick({7, 14, 28, 56, 112});
    const int64_t window = Pick({2, 2, 3, 4});
    const bool channels_last = Coin();
    const int rows = channels_last ? 1 : 2;
    const auto with_channels = [&](Axes image) {
      image.insert(channels_last ? image.end() : image.begin(), channels);
      image.insert(image.begin(), batch_);
      return image;
    };
    if (Coin()) {
      const Term x = Input(dtype, with_channels({side * window, side * window}));
      const Term windows = Reshape(x, with_channels({side, window, side, window}));
      return Output(
          Reduce(Pick({"ReduceMax", "ReduceMean"}), windows, {rows + 1, rows + 3}, false));
    }
    // Windows of 3 that overlap, one axis after the other.
    const int64_t step = Between(1, 2);
    const int64_t length = side * step + 2;
    Term x = Input(dtype, with_channels({length, length}));
    for (const int axis : {rows, rows + 1}) {
      x = Elementwise("Max",
                      {Slice(x, axis, 0, length - 2, step), Slice(x, axis, 1, length - 1, step),
                       Slice(x, axis, 2, length, step)});
    }
    Output(x);
  }

  void Interleaving() {
    const int form = Between(0, 3);
    const std::string dtype = form == 0 ? AnyFloat() : AnyDType();
    const int64_t width = Coin() ? Pick({32, 64, 128}) : Long();
    const int64_t ways = form == 0 ? 2 : Pick({2, 2, 3, 4});
    const auto stacked = [&](std::vector<Term> parts) {
      for (Term& part : parts) part = Reshape(part, {batch_, width, 1});
      return Reshape(Concat(parts, 2), {batch_, width * ways});
    };
    std::vector<Term> parts;
    if (form == 0) {  // A product of complex numbers.
      const Term x = Input(dtype, {batch_, width * 2});
      const Term real = Slice(x, 1, 0, width * 2, 2);
      const Term imaginary = Slice(x, 1, 1, width * 2, 2);
      const Term cos = Input(dtype, {width});
      const Term sin = Input(dtype, {width});
      const auto times = [&](const Term& a, const Term& b) { return Elementwise("Mul", {a, b}); };
      Output(stacked({Elementwise("Sub", {times(real, cos), times(imaginary, sin)}),
                      Elementwise("Add", {times(real, sin), times(imaginary, cos)})}));
    } else if (form == 1) {
      while (std::ssize(parts) < ways) parts.push_back(Input(dtype, {batch_, width}));
      Output(stacked(parts));
    } else if (form == 2) {
      const Term x = Input(dtype, {batch_, width * ways});
      for (int64_t way = 0; way < ways; ++way) Output(Slice(x, 1, way, width * ways, ways));
    } else {  // Each element repeated, as in upsampling.
      const Term x = Reshape(Input(dtype, {batch_, width}), {batch_, width, 1});
      Output(Reshape(Expand(x, {batch_, width, ways}), {batch_, width * ways}));
    }
  }

  void ShortRows() {
    const std::string dtype = AnyFloat();
    const int64_t width = Coin() ? Short() : Pick({8, 10, 16, 21});
    const Term x = Input(dtype, {batch_, width});
    switch (Between(0, 4)) {
      case 0:
        return Output(Normalised(x));
      case 1:
        return Output(Reduce(Pick({"ReduceSum", "ReduceMax", "ArgMax"}), x, {1}, false));
      case 2:
        return Output(Reduce("ReduceMean", x, {0}, false));
      case 3:
        return Output(Elementwise("Mul", {x, Input(dtype, {batch_, 1})}));
      default:
        return Output(Elementwise(
            "Mul", {Elementwise("Sub", {x, Input(dtype, {width})}), Input(dtype, {width})}));
    }
  }

  void ConcatThatFeeds() {
    const std::string dtype = AnyFloat();
    Axes shape = {batch_, Middling()};
    if (Coin()) shape.emplace_back(Coin() ? Middling() : Short());
    const int axis = Between(1, static_cast<int>(shape.size()) - 1);
    std::vector<Term> parts(Between(2, 4));
    for (Term& part : parts) {
      shape[axis] = AnySize();
      part = Input(dtype, shape);
    }
    Output(Consumed(Concat(parts, axis)));
  }

  void ViewThatFeeds() {
    const std::string dtype = AnyFloat();
    const int64_t heads = Pick({4, 8, 12, 32});
    const int64_t depth = Pick({40, 64, 80, 128});
    const int64_t width = heads * depth;
    const Term x = Input(dtype, {batch_, 3 * width});
    const auto third = [&](int64_t index) {
      return Reshape(Slice(x, 1, index * width, (index + 1) * width), {batch_, heads, depth});
    };
    switch (Between(0, 3)) {
      case 0:
        for (const int index : {0, 1, 2}) Output(Transpose(third(index), {1, 0, 2}));
        return;
      case 1:
        for (const int index : {0, 1}) Output(Normalised(third(index)));
        return Output(third(2));
      case 2: {  // A roll.
        const int64_t shift = Pick({1, 3, 64});
        return Output(Consumed(Concat({Slice(x, 1, shift, 3 * width), Slice(x, 1, 0, shift)}, 1)));
      }
      default:
        return Output(
            Elementwise("Sub", {Slice(x, 1, 1, 3 * width), Slice(x, 1, 0, 3 * width - 1)}));
    }
  }

  void StridedInput() {
    const std::string dtype = AnyFloat();
    const int64_t rows = Middling();
    const int64_t width = AnySize();
    const Axes shape = {batch_, rows, width};
    const Axis pitch = MaybeDynamic(width + Pick<int64_t>({1, 8, width, 2 * width}));
    const std::vector<Axes> strides = {{pitch * rows, pitch, 1},
                                       {rows * width, 1, rows},
                                       {width, batch_ * width, 1},
                                       {2 * rows * width, 2 * width, 2}};
    const Term x = Input(dtype, shape, strides[Between(0, 3)]);
    Output(Coin() ? Consumed(x) : Elementwise("Add", {x, Input(dtype, shape)}));
  }

  void RowsAndColumns() {
    const std::string dtype = AnyFloat();
    const int64_t width = Coin() ? Long() : Middling();
    const Term x = Cast(Input(dtype, {batch_, width}), "float32");
    if (Coin()) {
      const std::string op = Pick({"ReduceSum", "ReduceMax"});
      for (const int axis : {0, 1}) Output(Reduce(op, x, {axis}, false));
      return;
    }
    // The backward pass of a norm.
    const Term gradient = Cast(Input(dtype, x.shape), "float32");
    const Term product = Elementwise("Mul", {x, gradient});
    const Term along = Elementwise("Mul", {x, Reduce("ReduceMean", product, {1}, true)});
    Output(Cast(Elementwise("Sub", {gradient, along}), dtype));
    Output(Reduce("ReduceSum", product, {0}, false));
  }

 private:
  int Between(int least, int most) {
    return least + static_cast<int>(random_() % static_cast<uint64_t>(most - least + 1));
  }
  bool Coin() { return Between(0, 1) == 1; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return std::data(choices)[random_() % choices.size()];
  }

  int64_t Short() { return Pick({2, 3, 3, 4, 5, 7, 8}); }
  int64_t Middling() { return Pick({12, 16, 28, 32, 49, 56, 64, 77, 96, 100, 128, 197, 224}); }
  int64_t Long() { return Pick({256, 384, 512, 768, 1000, 1024, 1500, 2048, 4096, 5120}); }
  int64_t AnySize() {
    const int kind = Between(0, 3);
    if (kind == 0) return Short();
    return kind == 1 ? Long() : Middling();
  }
  std::string AnyFloat() { return Pick({"float16", "bfloat16", "float32"}); }
  std::string AnyDType() {
    return Coin() ? AnyFloat() : Pick({"int8", "uint8", "int16", "int32", "int64"});
  }
  Axis MaybeDynamic(int64_t size) { return Coin() ? Dynamic(size) : Axis(size); }

  Axes AnyShape(int rank) {
    Axes shape;
    while (std::ssize(shape) < rank - 1) {
      const int64_t size = AnySize();
      shape.push_back(size > 8 && Between(0, 4) == 0 ? Dynamic(size) : Axis(size));
    }
    shape.insert(shape.begin() + (Between(0, 3) == 0 ? Between(0, rank - 1) : 0), batch_);
    return shape;
  }

  // Never the identity.
  std::vector<int> AnyPerm(int rank) {
    std::vector<int> perm(rank);
    std::iota(perm.begin(), perm.end(), 0);
    while (std::ranges::is_sorted(perm)) {
      for (int last = rank - 1; last > 0; --last) std::swap(perm[last], perm[Between(0, last)]);
    }
    return perm;
  }
  Term Permuted(const Term& x) { return Transpose(x, AnyPerm(x.rank())); }

  Term Activated(const Term& x) {
    return Coin() ? Elementwise("Relu", {x}) : Elementwise("Mul", {x, Constant(0.125)});
  }
  Term MaybeActivated(const Term& x) {
    return x.dtype.find("float") != std::string::npos && Coin() ? Activated(x) : x;
  }

  // A softmax or an RMS norm of the last axis.
  Term Normalised(const Term& x) {
    const Term wide = Cast(x, "float32");
    const auto over_row = [&](const std::string& op, const Term& term) {
      return Reduce(op, term, {x.rank() - 1}, true);
    };
    if (Coin()) {
      const Term power =
          Elementwise("Exp", {Elementwise("Sub", {wide, over_row("ReduceMax", wide)})});
      return Cast(Elementwise("Div", {power, over_row("ReduceSum", power)}), x.dtype);
    }
    const Term square = over_row("ReduceMean", Elementwise("Mul", {wide, wide}));
    const Term scale = Elementwise("Rsqrt", {Elementwise("Add", {square, Constant(1e-6)})});
    return Cast(Elementwise("Mul", {wide, scale}), x.dtype);
  }

  Term Consumed(const Term& x) {
    switch (Between(0, 4)) {
      case 0:
        return Activated(x);
      case 1:
        return Elementwise("Add", {x, Input(x.dtype, {x.shape.back()})});
      case 2:
        return Normalised(x);
      case 3:
        return Reduce("ReduceSum", x, {Between(0, x.rank() - 1)}, false);
      default:
        return Permuted(x);
    }
  }

  std::mt19937_64 random_;
  Axis batch_;
};

struct LayoutKind {
  const char* name;
  void (LayoutWriter::*write)();
};

constexpr auto kLayoutKinds =
    std::to_array<LayoutKind>({{"transpose", &LayoutWriter::OneTranspose},
                               {"transposes", &LayoutWriter::SeveralTransposes},
                               {"transpose_and_reduce", &LayoutWriter::TransposeAndReduce},
                               {"patches", &LayoutWriter::Patches},
                               {"stepped_slice", &LayoutWriter::SteppedSlice},
                               {"columns", &LayoutWriter::Columns},
                               {"flip", &LayoutWriter::Flips},
                               {"pooling", &LayoutWriter::Pooling},
                               {"interleaving", &LayoutWriter::Interleaving},
                               {"short_rows", &LayoutWriter::ShortRows},
                               {"concat", &LayoutWriter::ConcatThatFeeds},
                               {"view", &LayoutWriter::ViewThatFeeds},
                               {"strided", &LayoutWriter::StridedInput},
                               {"rows_and_columns", &LayoutWriter::RowsAndColumns}});

}  // namespace

int64_t BytesOfInputsAndOutputs(const v1::TileRequest& request) {
  const replay::Model model = test::Must(replay::InferModel(request));
  int64_t bytes = 0;
  for (const replay::Parameter& output : replay::OutputsOf(model)) bytes += output.bytes;
  auto tensor = request.kernel().graph().inputs().begin();
  for (const replay::Parameter& input : replay::InputsOf(model)) {
    int64_t own = input.bytes;
    if (!tensor->strides().empty()) {
      own = BytesOf(input.dtype);
      auto dim = tensor->dynamic_dims().begin();
      for (const int64_t size : tensor->shape()) own *= size < 0 ? request.dims().at(*dim++) : size;
    }
    bytes += own;
    ++tensor;
  }
  return bytes;
}

Workload RandomLayoutKernel(uint64_t seed) {
  const LayoutKind& kind = kLayoutKinds[seed % kLayoutKinds.size()];
  std::mt19937_64 random(seed);
  while (true) {
    const auto write = [&, draws = random()](int64_t batch) {
      LayoutWriter writer(draws, batch);
      (writer.*kind.write)();
      return writer.request();
    };
    const auto bytes_of = [](const v1::TileRequest& request) {
      return static_cast<double>(BytesOfInputsAndOutputs(request));
    };
    const double share = static_cast<double>(random() % 1000) / 1000;
    const double wanted = kLeastBytes * std::pow(kMostBytes / kLeastBytes, share);
    auto batch = static_cast<int64_t>(wanted / (bytes_of(write(3)) - bytes_of(write(2))));
    if (batch > 64 && random() % 2 == 0) batch -= batch % 64;
    if (batch < 2) continue;
    v1::TileRequest request = write(batch);
    if (const double bytes = bytes_of(request); bytes >= kLeastBytes && bytes <= kMostBytes)
      return {kind.name, std::move(request)};
  }
}

}  // namespace tilesmith::bench
