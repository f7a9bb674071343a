#include <algorithm>
#include <cstdint>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/dtype.h"
#include "tests/core/replay/graph_builder.h"

namespace tilesmith::test {
namespace {

// Keeps a replay to some milliseconds.
constexpr int64_t kMostTerms = 1'500'000;
constexpr int64_t kMostResults = 30'000;

Axes Joined(Axes first, const Axes& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

}  // namespace

RandomGraph GraphBuilder::BuildProducts() {
  most_elements_ = kMostResults;
  ChooseCube();
  const int64_t roll = Below(100);
  if (roll < 50) {
    MatMul(std::nullopt);
  } else if (roll < 65) {
    GroupedMatMul();
  } else {
    Attention();
  }
  for (int ops = Chance(roll < 65 ? 60 : 15) ? Pick({1, 1, 2, 3, 5}) : 0; ops > 0; --ops) {
    Epilogue(made_.back());
  }
  if (Chance(15)) MatMul(Recent());
  if (Chance(3)) GroupedMatMul();
  for (int ops = Chance(15) ? Pick({1, 2, 4}) : 0; ops > 0; --ops) AddOp();
  ChooseOutputs();
  ChooseInPlace();
  v1::Options& options = *result_.request.mutable_options();
  if (Chance(60)) options.set_max_cores(Pick({1, 2, 3, 7}));
  if (Chance(20)) options.set_buffer_copies(Pick({1, 2}));
  if (Chance(10)) options.set_max_tile_elements(Pick({64, 256, 1024}));
  if (Chance(10)) options.set_top_k(2);
  options.set_brief(Chance(10));
  return result_;
}

// Small memories give small tensors several blocks along every axis.
void GraphBuilder::ChooseCube() {
  v1::Platform& platform = *result_.request.mutable_platform();
  platform.set_soc(Chance(65) ? "Ascend910B2" : "Ascend950PR_9579");
  if (Chance(30)) platform.set_l1_bytes(Pick({48, 64, 100, 160}) * 1024);
  if (Chance(30)) platform.set_l0a_bytes(Pick({4, 8, 16}) * 1024);
  if (Chance(30)) platform.set_l0b_bytes(Pick({8, 16, 32}) * 1024);
  if (Chance(30)) platform.set_l0c_bytes(Pick({8, 16, 32}) * 1024);
  if (Chance(20)) platform.set_ub_bytes(Pick({40, 64, 96}) * 1024);
}

// Mostly next to a multiple of a fractal's side.
Axis GraphBuilder::MatrixAxis(int64_t most) {
  int64_t size = Pick({1,  1,  2,  3,  7,  8,   9,   15,  16,  17,  24,  31,  32, 33,
                       47, 48, 63, 64, 65, 100, 127, 128, 129, 200, 257, 300, 513});
  if (size > most) size = 1 + Below(std::max<int64_t>(most, 1));
  return Sized(size);
}

Axis GraphBuilder::Sized(int64_t size) {
  if (Chance(30)) {
    if (Chance(5)) size = 0;
    return {size, NewDim(size)};
  }
  return {Chance(1) ? 0 : size};
}

Made GraphBuilder::Permuted(DType dtype, const Axes& axes, const std::vector<int64_t>& perm) {
  Axes before(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) before[perm[i]] = axes[i];
  v1::Node node;
  node.mutable_perm()->Add(perm.begin(), perm.end());
  return Emit(node, "Transpose", {Chance(25) ? Operand(dtype, before) : Input(dtype, before)},
              dtype, axes);
}

// An input, a view of one, or now and then a result that needs a stage of its own.
Made GraphBuilder::Operand(DType dtype, const Axes& axes) {
  const int64_t roll = Below(100);
  const int64_t axis = Below(std::ssize(axes));
  const bool is_static = axes[axis].name.empty();
  Axes before = axes;
  v1::Node node;
  if (roll < 30 && axes.size() > 1) {
    std::vector<int64_t> perm(axes.size());
    std::iota(perm.begin(), perm.end(), 0);
    std::swap(perm.back(), perm[perm.size() - 2]);
    if (Chance(30)) Shuffle(perm);
    return Permuted(dtype, axes, perm);
  }
  if (roll < 42 && is_static) {
    const int64_t start = Pick({0, 1, 5, 16});
    const int64_t step = Pick({1, 1, 1, 1, 2});
    before[axis].size = start + axes[axis].size * step + Pick({0, 3, 16});
    node.add_axes(axis);
    node.add_starts(start);
    node.add_ends(start + axes[axis].size * step);
    node.add_steps(step);
    return Emit(node, "Slice", {Input(dtype, before)}, dtype, axes);
  }
  if (roll >= 42 && roll < 49 && is_static && axes.size() < 5) {
    const int64_t factor = std::gcd(axes[axis].size, Pick<int64_t>({2, 3, 4, 16}));
    before[axis].size /= factor;
    before.insert(before.begin() + axis + Below(2), Axis{factor});
    Spell(axes, node);
    return Emit(node, "Reshape", {Operand(dtype, before)}, dtype, axes);
  }
  if (roll >= 49 && roll < 52) {
    before[axis] = Axis();
    Spell(axes, node);
    return Emit(node, "Expand", {Input(dtype, before)}, dtype, axes);
  }
  if (roll >= 52 && roll < 55) return Emit(node, "Relu", {Input(dtype, axes)}, dtype, axes);
  if (roll >= 55 && roll < 57) return Cast(Input(DType::kInt8, axes), dtype);
  if (roll >= 57 && roll < 60 && axes.size() > 1) {
    before[0] = {Pick({1, 4, 50})};
    const Made table = Input(dtype, before);
    return Emit(node, "Gather", {table, Indices({axes[0]})}, dtype, axes);
  }
  if (roll >= 60 && roll < 64 && axes.size() > 1 && IsFloat(dtype)) {
    // A projection.
    before.back() = {Pick({1, 5, 16})};
    return Emit(node, "MatMul", {Input(dtype, before), Input(dtype, {before.back(), axes.back()})},
                dtype, axes);
  }
  return Input(dtype, axes);
}

DType GraphBuilder::CubeDType() {
  return Pick({DType::kFloat16, DType::kFloat16, DType::kBfloat16, DType::kFloat32, DType::kInt8});
}

Made GraphBuilder::Multiply(const std::string& op, const std::vector<Made>& inputs,
                            const Axes& axes) {
  const DType dtype = inputs[0].dtype;
  DType result = dtype == DType::kInt8 ? DType::kInt32 : dtype;
  v1::Node node;
  if (Chance(40)) {
    if (IsFloat(dtype)) result = Pick({DType::kFloat32, DType::kFloat32, dtype});
    if (Chance(15)) result = Pick({DType::kFloat16, DType::kBfloat16, DType::kFloat32});
    node.set_to(std::string(NameOf(result)));
  }
  return Emit(node, op, inputs, result, axes);
}

void GraphBuilder::MatMul(std::optional<Made> a) {
  if (a && (a->axes.empty() || !CanSpell(a->axes))) return;
  const DType dtype = !a ? CubeDType() : IsFloat(a->dtype) ? DType::kFloat16 : DType::kInt8;
  if (a && a->dtype != dtype) a = Cast(*a, dtype);
  if (!a) {
    Axes axes;
    for (int rank = Pick({0, 0, 0, 1, 1, 2, 3}); rank > 0; --rank) {
      axes.push_back(Chance(25) ? Axis() : Sized(Pick({2, 2, 3, 5})));
    }
    // A long K with a small result is worth splitting over cores.
    const Axis depth = Chance(10) ? Sized(Pick({1000, 2049, 4500})) : MatrixAxis(kMostResults);
    const bool is_vector = axes.empty() && Chance(6);
    if (!is_vector) axes.push_back(MatrixAxis(2 * kMostResults / CountOf(Joined(axes, {depth}))));
    a = Operand(dtype, Joined(axes, {depth}));
  }
  const Axis depth = a->axes.back();
  const Axes rows(a->axes.begin(), a->axes.end() - 1);
  if (Chance(5)) {
    Multiply("MatMul", {*a, Operand(dtype, {depth})}, rows);
    return;
  }
  const Axes own(rows.begin(), rows.end() - (rows.empty() ? 0 : 1));
  Axes batch = own;
  for (Axis& axis : batch) {
    if (Chance(30)) axis = axis == Axis() ? Sized(Pick({2, 3})) : Axis();
  }
  if (Chance(25)) batch.erase(batch.begin(), batch.begin() + Below(std::ssize(batch) + 1));
  if (batch.size() == own.size() && batch.size() < 3 && Chance(8)) {
    batch.insert(batch.begin(), Sized(2));
  }
  Axes axes = *Broadcast(own, batch);
  if (!rows.empty()) axes.push_back(rows.back());
  const int64_t most = std::min(kMostResults, kMostTerms / CountOf({depth})) / CountOf(axes);
  axes.push_back(MatrixAxis(std::min(most, 2 * kMostResults / CountOf(Joined(batch, {depth})))));
  Multiply("MatMul", {*a, Operand(dtype, Joined(batch, {depth, axes.back()}))}, axes);
}

void GraphBuilder::GroupedMatMul() {
  const DType dtype = CubeDType();
  const Axis groups = Sized(Pick({1, 2, 3, 5, 8, 16}));
  const Axis rows = MatrixAxis(kMostResults);
  const Axis depth = MatrixAxis(kMostResults / CountOf({rows}));
  const Axis columns =
      MatrixAxis(std::min({kMostResults / CountOf({rows}), kMostTerms / CountOf({rows, depth}),
                           4 * kMostResults / CountOf({groups, depth})}));
  Made ends = Input(Pick({DType::kInt64, DType::kInt64, DType::kInt32}), {groups});
  // A router gives each expert's count of rows.
  if (Chance(8)) ends = Emit({}, "CumSum", {ends}, ends.dtype, {groups});
  Multiply("GroupedMatMul",
           {Operand(dtype, {rows, depth}), Operand(dtype, {groups, depth, columns}), ends},
           {rows, columns});
}

// `axes` are [B, H, S, D]. The pages of each sequence are named by a row of `table`.
Made GraphBuilder::Paged(DType dtype, const Axes& axes, const Made& table, int64_t page) {
  const Axes entry = {{page}, axes[1], axes[3]};
  const Made cache = Input(dtype, Joined({{Pick({1, 3, 9})}}, entry));
  const Made pages = Emit({}, "Gather", {cache, table}, dtype, Joined(table.axes, entry));
  const Axes tokens = {axes[0], axes[2], axes[1], axes[3]};
  v1::Node reshape;
  Spell(tokens, reshape);
  v1::Node transpose;
  for (const int64_t axis : {0, 2, 1, 3}) transpose.add_perm(axis);
  return Emit(transpose, "Transpose", {Emit(reshape, "Reshape", {pages}, dtype, tokens)}, dtype,
              axes);
}

void GraphBuilder::Attention() {
  const DType dtype =
      Pick({DType::kFloat16, DType::kFloat16, DType::kBfloat16, DType::kBfloat16, DType::kFloat32});
  const Axis batch = Sized(Pick({1, 1, 2, 3}));
  const Axis kv_heads = {Pick({1, 1, 2, 3})};
  const Axis heads = {kv_heads.size * Pick({1, 1, 2, 3, 4})};
  const Axis depth = {Pick({1, 5, 8, 16, 16, 24, 32, 32, 40, 64, 64, 80, 100, 128, 256})};
  const Axis width = Chance(12) ? Axis{Pick({3, 16, 48, 128})} : depth;
  const int64_t row_terms =
      CountOf({batch, heads}) * std::max<int64_t>(depth.size + width.size, 64);
  const bool decodes = Chance(30);
  const Axis queries = decodes ? Sized(Pick({1, 1, 2, 3})) : MatrixAxis(kMostResults / row_terms);
  const int64_t most_keys = std::max<int64_t>(2 * kMostTerms / row_terms / CountOf({queries}), 1);
  Axis keys = decodes && Chance(50) ? Sized(std::min<int64_t>(most_keys / 4, Pick({700, 2100})))
              : Chance(35) && queries.size <= most_keys ? queries
                                                        : MatrixAxis(most_keys);
  // Models keep heads next to their elements.
  const auto operand = [&](const Axes& axes) {
    return Chance(30)   ? Permuted(dtype, axes, {0, 2, 1, 3})
           : Chance(30) ? Operand(dtype, axes)
                        : Input(dtype, axes);
  };
  std::vector<Made> inputs = {operand({batch, heads, queries, depth})};
  if (Chance(decodes ? 40 : 10)) {
    const int64_t page = Pick({1, 5, 16, 16, 32, 128});
    const Axis pages = Sized(std::clamp<int64_t>(keys.size / page, 1, 20));
    keys = {pages.size * page, pages.name.empty() ? "" : absl::StrCat(page, " * ", pages.name)};
    const Made table = Input(Pick({DType::kInt32, DType::kInt64}), {batch, pages});
    inputs.push_back(Paged(dtype, {batch, kv_heads, keys, depth}, table, page));
    inputs.push_back(Paged(dtype, {batch, kv_heads, keys, width}, table, page));
  } else {
    inputs.push_back(operand({batch, kv_heads, keys, depth}));
    inputs.push_back(operand({batch, kv_heads, keys, width}));
  }
  if (Chance(40)) {
    Axes axes = {batch, heads, queries, keys};
    for (Axis& axis : axes) {
      if (Chance(&axis == &axes.back() ? 5 : 40)) axis = Axis();
    }
    if (Chance(30)) axes.erase(axes.begin(), axes.begin() + Pick({1, 2, 2, 3}));
    const DType kind = Pick({DType::kBool, DType::kBool, dtype, DType::kFloat32});
    inputs.push_back(kind != DType::kBool && Chance(30) ? Operand(kind, axes) : Input(kind, axes));
    if (kind == DType::kBool && Chance(15))
      inputs.back() = Emit({}, "Not", {inputs.back()}, kind, axes);
  }
  v1::Node node;
  node.set_is_causal(Chance(decodes ? 10 : 45));
  if (Chance(25)) node.set_scale(Pick({0.05, 0.125, 1.0, -0.25}));
  Emit(node, "Attention", inputs, dtype, {batch, heads, queries, width});
}

void GraphBuilder::Epilogue(Made x) {
  const int64_t roll = Below(100);
  if (roll < 45 && !x.axes.empty() && CanSpell(x.axes)) {
    // A bias or a scale, for each column or each row.
    x = IsInteger(x.dtype) && Chance(60) ? Cast(x, DType::kFloat32) : Number(x);
    const Axes axes = x.axes.size() > 1 && Chance(30) ? Axes{x.axes[x.axes.size() - 2], Axis()}
                                                      : Axes{x.axes.back()};
    Emit({}, Pick({"Add", "Add", "Mul"}), {x, Input(x.dtype, axes)}, x.dtype, x.axes);
  } else if (roll < 55) {
    x = Signed(x);
    Emit({}, "Relu", {x}, x.dtype, x.axes);
  } else if (roll < 70) {
    Cast(x, Pick({DType::kFloat16, DType::kBfloat16, DType::kFloat32, DType::kInt8}));
  } else if (roll < 82) {
    Unary(x);
  } else if (roll < 95) {
    x = Number(x);
    Binary(Pick({"Add", "Sub", "Mul", "Max"}), x, x.dtype);
  } else {
    Where(x);
  }
}

RandomGraph MakeRandomProducts(uint64_t seed) { return GraphBuilder(seed).BuildProducts(); }

}  // namespace tilesmith::test
