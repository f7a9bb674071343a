#include "tests/benchmarks/random_kernels.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <random>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tilesmith::bench {
namespace {

using Extents = std::vector<int64_t>;
using Names = std::vector<std::string>;
constexpr int64_t kDynamic = -1;

class KernelDrawer {
 public:
  explicit KernelDrawer(std::mt19937_64& random)
      : random_(random), dtype_(Pick({"float16", "bfloat16", "float32"})) {}

  Workload Draw(size_t serial) && {
    using Kind = std::pair<const char*, Names (KernelDrawer::*)()>;
    constexpr std::array<Kind, 9> kKinds = {{{"activation", &KernelDrawer::Activation},
                                             {"norm", &KernelDrawer::Norm},
                                             {"norm_gradient", &KernelDrawer::NormGradient},
                                             {"softmax", &KernelDrawer::Softmax},
                                             {"reduction", &KernelDrawer::Reduction},
                                             {"concat", &KernelDrawer::Concat},
                                             {"transpose", &KernelDrawer::Transpose},
                                             {"gated_slices", &KernelDrawer::GatedSlices},
                                             {"gather", &KernelDrawer::Gather}}};
    const auto& [kind, draw] = kKinds[serial % kKinds.size()];
    for (const std::string& output : (this->*draw)()) graph_.add_outputs(output);
    request_.mutable_platform()->set_soc(Pick({"910B2", "910B2", "910B4", "950PR_9589"}));
    request_.mutable_options()->set_brief(true);
    // Up to 16,384, and no tensor has more than 2^29 elements.
    const int64_t octave = int64_t{1} << random_() % 14;
    const auto size = static_cast<int64_t>(octave + (Flip() ? random_() % (octave + 1) : 0));
    (*request_.mutable_dims())["n"] = std::clamp<int64_t>((1 << 29) / largest_row_, 1, size);
    return {absl::StrCat(kind, " ", dtype_, " [", absl::StrJoin(graph_.inputs(0).shape(), ", "),
                         "] ", DimsOf(request_), " on ", request_.platform().soc()),
            request_};
  }

 private:
  template <typename T>
  T Pick(std::initializer_list<T> items) {
    return items.begin()[random_() % items.size()];
  }
  bool Flip() { return random_() % 2 == 0; }
  int64_t Hidden() {
    return Pick({384, 768, 1000, 1024, 1280, 2560, 3584, 4096, 5120, 7168, 8192, 11008});
  }

  Extents AnyShape() {
    switch (random_() % 4) {
      case 0:
        return {kDynamic, Hidden()};
      case 1:
        return {Pick({1, 4, 32}), kDynamic, Hidden()};
      case 2:
        return {Pick({1, 2, 16}), Pick({8, 12, 32}), kDynamic, Pick({64, 80, 128})};
      default:
        const int64_t side = Pick({7, 14, 28, 56});
        return {kDynamic, Pick({32, 64, 256}), side, side};
    }
  }

  std::string Input(const Extents& shape, const char* dtype = nullptr) {
    v1::Tensor& tensor = *graph_.add_inputs();
    tensor.set_name(absl::StrCat("x", graph_.inputs_size()));
    tensor.set_dtype(dtype == nullptr ? dtype_ : dtype);
    int64_t row = 1;
    for (const int64_t extent : shape) {
      tensor.add_shape(extent);
      if (extent == kDynamic) tensor.add_dynamic_dims("n");
      row *= std::max<int64_t>(extent, 1);
    }
    if (tensor.dynamic_dims_size() > 0) largest_row_ = std::max(largest_row_, row);
    return tensor.name();
  }

  v1::Node& Node(const char* op, const Names& inputs) {
    v1::Node& node = *graph_.add_nodes();
    node.set_op(op);
    node.mutable_inputs()->Add(inputs.begin(), inputs.end());
    node.set_output(absl::StrCat("v", graph_.nodes_size()));
    return node;
  }
  std::string Op(const char* op, const Names& inputs) { return Node(op, inputs).output(); }

  std::string Reduce(const char* op, const std::string& input, int axis) {
    v1::Node& node = Node(op, {input});
    node.add_axes(axis);
    node.set_keep_dims(true);
    return node.output();
  }

  Names Activation() {
    const Extents shape = AnyShape();
    std::string value = Input(shape);
    for (int steps = Pick({1, 2, 3}); steps > 0; --steps) {
      const std::string other = Input(Flip() ? shape : Extents{shape.back()});
      value = Op(Pick({"Add", "Mul"}), {value, other});
      if (Flip()) value = Op(Pick({"Relu", "Sigmoid", "Tanh", "Exp"}), {value});
    }
    return {value};
  }

  Names Norm() {
    const Extents shape = {kDynamic, Hidden()};
    std::string x = Input(shape);
    if (Flip()) x = Op("Add", {x, Input(shape)});
    if (Flip()) x = Op("Sub", {x, Reduce("ReduceMean", x, 1)});
    const std::string scale = Op("Rsqrt", {Reduce("ReduceMean", Op("Mul", {x, x}), 1)});
    return {Op("Mul", {Op("Mul", {x, scale}), Input({shape[1]})})};
  }

  Names NormGradient() {
    const Extents shape = {kDynamic, Hidden()};
    const std::string x = Input(shape);
    const std::string dy = Input(shape);
    const std::string scale = Input({kDynamic, 1});
    const std::string normal = Op("Mul", {x, scale});
    const std::string weighted = Op("Mul", {dy, Input({shape[1]})});
    const std::string mean = Reduce("ReduceMean", Op("Mul", {normal, weighted}), 1);
    return {Op("Mul", {Op("Sub", {weighted, Op("Mul", {normal, mean})}), scale}),
            Reduce("ReduceSum", Op("Mul", {dy, normal}), 0)};
  }

  Names Softmax() {
    const std::string x =
        Input(Flip() ? Extents{kDynamic, Pick({8, 64, 1000, 32000, 151936})}
                     : Extents{Pick({8, 32}), kDynamic, Pick({77, 197, 512, 2048})});
    const std::string exp = Op("Exp", {Op("Sub", {x, Reduce("ReduceMax", x, -1)})});
    return {Op("Div", {exp, Reduce("ReduceSum", exp, -1)})};
  }

  Names Reduction() {
    const Extents shape = AnyShape();
    const std::string x = Input(shape);
    const char* op = Pick({"ReduceSum", "ReduceMean", "ReduceMax"});
    return {Reduce(op, x, static_cast<int>(random_() % shape.size()))};
  }

  Names Concat() {
    Extents shape = AnyShape();
    const size_t axis = random_() % shape.size();
    const std::string first = Input(shape);
    shape[axis] = shape[axis] == kDynamic ? 1 : Pick({shape[axis], (shape[axis] + 7) / 8});
    v1::Node& node = Node("Concat", {first, Input(shape)});
    node.set_axis(static_cast<int>(axis));
    return {node.output()};
  }

  Names Transpose() {
    const Extents shape = AnyShape();
    v1::Node& node = Node("Transpose", {Input(shape)});
    for (size_t axis = 0; axis < shape.size(); ++axis) node.add_perm(static_cast<int>(axis));
    const auto first = static_cast<int>(random_() % (shape.size() - 1));
    node.mutable_perm()->SwapElements(first, first + 1);
    return {node.output()};
  }

  Names GatedSlices() {
    const int64_t half = Hidden();
    const std::string x = Input({kDynamic, 2 * half});
    Names halves;
    for (const int64_t start : {int64_t{0}, half}) {
      v1::Node& node = Node("Slice", {x});
      node.add_axes(1);
      node.add_starts(start);
      node.add_ends(start + half);
      halves.push_back(node.output());
    }
    return {Op("Mul", {Op("Sigmoid", {halves[0]}), halves[1]})};
  }

  Names Gather() {
    const std::string table = Input({Pick({512, 32000, 151936}), Flip() ? Hidden() : 64});
    v1::Node& node = Node("Gather", {table, Input({kDynamic}, "int32")});
    node.set_axis(0);
    return {node.output()};
  }

  std::mt19937_64& random_;
  const char* dtype_;
  v1::TileRequest request_;
  v1::Graph& graph_ = *request_.mutable_kernel()->mutable_graph();
  int64_t largest_row_ = 1;  // The elements for each unit of the dim.
};

}  // namespace

std::vector<Workload> RandomKernels(size_t count, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<Workload> kernels;
  kernels.reserve(count);
  for (size_t i = 0; i < count; ++i) kernels.push_back(KernelDrawer(random).Draw(i));
  return kernels;
}

}  // namespace tilesmith::bench
