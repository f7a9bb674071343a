// Grows a valid graph one random op at a time. random_graph.cc has the sizes and operands,
// random_arithmetic.cc the ops that compute, random_moves.cc those that move data, and
// random_products.cc those of the cube.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/base/dtype.h"
#include "tests/core/replay/random_graph.h"

namespace tilesmith::test {

// Static if it has no name, which is else an expr. A name that starts with '?' is a dynamic size
// that no dim spells.
struct Axis {
  int64_t size = 1;
  std::string name;

  bool operator==(const Axis&) const = default;
};
using Axes = std::vector<Axis>;

struct Made {
  std::string name;
  DType dtype = DType::kFloat32;
  Axes axes;
};

// An axis of size 0 counts as 1.
int64_t CountOf(const Axes& axes);
bool CanSpell(const Axes& axes);
std::optional<Axes> Broadcast(Axes a, Axes b);

template <typename Shaped>
void Spell(const Axes& axes, Shaped& shaped) {
  for (const Axis& axis : axes) {
    shaped.add_shape(axis.name.empty() ? axis.size : -1);
    if (!axis.name.empty()) shaped.add_dynamic_dims(axis.name);
  }
}

class GraphBuilder {
 public:
  explicit GraphBuilder(uint64_t seed) : random_(seed) {}

  RandomGraph Build();
  RandomGraph BuildProducts();

 private:
  v1::Graph& graph() { return *result_.request.mutable_kernel()->mutable_graph(); }
  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  bool Chance(int percent) { return Below(100) < percent; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(std::ssize(choices))];
  }
  int64_t MaybeNegative(int64_t axis, const Axes& axes) {
    return Chance(30) ? axis - std::ssize(axes) : axis;
  }
  template <typename T>
  void Shuffle(std::vector<T>& items) {
    for (int64_t i = std::ssize(items); i > 1; --i) std::swap(items[i - 1], items[Below(i)]);
  }

  void ChoosePlatform();
  void ChooseOptions();
  void ChooseStrides(const Axes& axes, v1::Tensor& input);
  void ChooseOutputs();
  void ChooseInPlace();
  std::string NewDim(int64_t size);
  DType AnyDType();
  Axis AnyAxis(int64_t most);
  Axes AnyAxes(int64_t rank, int64_t most);
  Axis Derived(const Axis& from, int64_t size);
  Made Input(DType dtype, const Axes& axes);
  Made Emit(v1::Node node, const std::string& op, const std::vector<Made>& inputs, DType dtype,
            const Axes& axes);
  Made Cast(const Made& x, DType to);
  Made Constant(DType dtype, bool typed);
  Made Recent();
  Made Real(const Made& x);
  Made Number(const Made& x);
  Made Integer(const Made& x);
  Made Signed(const Made& x);
  Made Mask(const Made& x);
  // An operand that broadcasts with `axes`, which become the result's.
  Made Partner(DType dtype, Axes& axes, bool typed = false);
  void AddOp();

  Made Binary(const std::string& op, const Made& x, DType result, const v1::Node& node = {});
  Made Compare(const Made& x);
  void Unary(Made x);
  void Pow(const Made& x);
  void Clip(const Made& x);
  void Where(const Made& x);
  void Logic(const Made& x);
  void Reduce(Made x);
  void Mod(const Made& x);
  void Bitwise(const Made& x);
  void Iota(const Made& x);
  void CumSum(const Made& x);
  void TopK(const Made& x);

  void Transpose(const Made& x);
  void Reshape(const Made& x);
  void Expand(const Made& x);
  void Slice(const Made& x);
  void Concat(const Made& x);
  void Gather(const Made& x);
  void GatherElements(const Made& x);
  void Scatter(const Made& x);
  Made Indices(const Axes& axes);

  void ChooseCube();
  DType CubeDType();
  Axis MatrixAxis(int64_t most);
  // Static or dynamic, and now and then empty.
  Axis Sized(int64_t size);
  // Each of these gives a value with `axes`.
  Made Operand(DType dtype, const Axes& axes);
  Made Permuted(DType dtype, const Axes& axes, const std::vector<int64_t>& perm);
  Made Paged(DType dtype, const Axes& axes, const Made& table, int64_t page);
  Made Multiply(const std::string& op, const std::vector<Made>& inputs, const Axes& axes);
  void MatMul(std::optional<Made> a);
  void GroupedMatMul();
  void Attention();
  void Epilogue(Made x);

  std::mt19937_64 random_;
  int64_t most_elements_ = 0;
  // For a chip that moves only whole blocks.
  bool aligned_ = false;
  RandomGraph result_;
  std::vector<Made> made_;
  std::set<std::string> used_;
};

}  // namespace tilesmith::test
