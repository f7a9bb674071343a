// TCubeTiling's rules, from the Ascend C manual, and the product that the kernel computes with it.
#include <algorithm>
#include <array>
#include <limits>
#include <set>
#include <vector>

#include "core/replay/fault.h"
#include "core/replay/kernels.h"
#include "core/replay/matmul_walk.h"
#include "core/replay/reference.h"

namespace tilesmith::replay {
namespace {

constexpr size_t kCubeTilingBytes = 200;
constexpr int64_t kFractalRows = 16;
constexpr int64_t kAccumulatorBytes = 4;
constexpr int64_t kMultiplyAddsPerElement = 4;
constexpr int64_t kMaxMultiplyAddsToRun = 50'000'000'000;
// What following one multiply counts as, against Effort::operations.
constexpr int64_t kOperationsPerCubeStep = 1000;

struct Product {
  TensorType a;
  TensorType b;
  DType output = DType::kFloat32;
  DType accumulator = DType::kFloat32;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool transpose_a = false;
  bool transpose_b = false;
  bool bias = false;

  Wide MultiplyAdds() const { return Wide{m} * n * (k + 16); }
};

absl::StatusOr<Product> ProductOf(const v1::TileRequest& request) {
  const v1::Matmul& matmul = request.kernel().matmul();
  Product product = {.transpose_a = matmul.transpose_a(),
                     .transpose_b = matmul.transpose_b(),
                     .bias = matmul.bias()};
  TS_ASSIGN_OR_RETURN(product.a, TypeOf(matmul.a(), request));
  TS_ASSIGN_OR_RETURN(product.b, TypeOf(matmul.b(), request));
  const Shape& a = product.a.shape;
  const Shape& b = product.b.shape;
  if (a.size() != 2 || b.size() != 2 || product.a.dtype != product.b.dtype ||
      a[product.transpose_a ? 0 : 1] != b[product.transpose_b ? 1 : 0]) {
    return Fault("these operands have no product, so no plan is right");
  }
  product.m = a[product.transpose_a ? 1 : 0];
  product.k = a[product.transpose_a ? 0 : 1];
  product.n = b[product.transpose_b ? 0 : 1];
  product.accumulator = IsFloat(product.a.dtype) ? DType::kFloat32 : DType::kInt32;
  product.output = IsFloat(product.a.dtype) ? product.a.dtype : DType::kInt32;
  if (!matmul.output_dtype().empty()) {
    TS_ASSIGN_OR_RETURN(product.output, ParseDType(matmul.output_dtype(), "outputDtype"));
  }
  return product;
}

// The vendor's library reads the struct by place, whatever the variant says.
absl::StatusOr<CubeTiling> ReadCubeTiling(const Launch& launch, const Product& p) {
  if (launch.plan.tiling_key() != 0 && launch.plan.tiling_key() != 1) {
    return Fault("the key is neither Norm's nor MDL's");
  }
  CubeTiling t = {.mdl = launch.plan.tiling_key() == 1,
                  .element_bytes = BytesOf(p.a.dtype),
                  .a = {.transposed = p.transpose_a},
                  .b = {.transposed = p.transpose_b}};
  int64_t kb = 0;
  int64_t single_k = 0;
  int64_t is_bias = 0;
  struct Member {
    const char* name;
    size_t place;
    int64_t* value;
    int64_t least = 1;
    int64_t most = std::numeric_limits<int32_t>::max();
  };
  const auto members = std::to_array<Member>({{"usedCoreNum", 0, &t.cores},
                                              {"M", 1, &t.a.extent},
                                              {"N", 2, &t.b.extent},
                                              {"Ka", 3, &t.k},
                                              {"Kb", 4, &kb},
                                              {"singleCoreM", 5, &t.a.single},
                                              {"singleCoreN", 6, &t.b.single},
                                              {"singleCoreK", 7, &single_k},
                                              {"baseM", 8, &t.a.base},
                                              {"baseN", 9, &t.b.base},
                                              {"baseK", 10, &t.base_k},
                                              {"depthA1", 11, &t.a.depth},
                                              {"depthB1", 12, &t.b.depth},
                                              {"stepM", 13, &t.a.step},
                                              {"stepN", 14, &t.b.step},
                                              {"isBias", 15, &is_bias, 0, 1},
                                              {"iterateOrder", 17, &t.order, 0, 1},
                                              {"shareL1Size", 19, &t.share_l1_bytes, 0},
                                              {"shareL0CSize", 20, &t.share_l0c_bytes, 0},
                                              {"stepKa", 26, &t.a.step_k},
                                              {"stepKb", 27, &t.b.step_k},
                                              {"dbL0A", 30, &t.a.l0_copies, 1, 2},
                                              {"dbL0B", 31, &t.b.l0_copies, 1, 2},
                                              {"dbL0C", 32, &t.l0c_copies, 1, 2}});
  const std::string& bytes = launch.plan.tiling_data();
  if (bytes.size() != kCubeTilingBytes) return Fault("TCubeTiling has 200 B, not ", bytes.size());
  for (const auto& [name, place, value, least, most] : members) {
    *value = Decode(DType::kInt32, reinterpret_cast<const uint8_t*>(&bytes[4 * place]));
    const auto named = launch.fields.find(name);
    if (named == launch.fields.end() || named->second != *value) {
      return Fault("field ", name, " is not at byte ", 4 * place, ", where TCubeTiling has it");
    }
    if (*value < least || *value > most) return Fault("field ", name, " cannot be ", *value);
  }
  if (t.a.extent != p.m || t.b.extent != p.n || t.k != p.k || kb != p.k ||
      (is_bias == 1) != p.bias) {
    return Fault("M, N, Ka, Kb or isBias is not the request's");
  }
  if (single_k != p.k) return Fault("singleCoreK is not K");
  return t;
}

// The manual's rules. They are not enough for a right result, which only the walk can show.
absl::Status CheckBlocks(const Launch& launch, const CubeTiling& t) {
  const int64_t k_blocks = StepsIn(t.k, t.base_k);
  int64_t cores = 1;
  for (const OperandTiling& side : {t.a, t.b}) {
    if (side.single > RoundUp(side.extent, kFractalRows)) {
      return Fault("singleCoreM or singleCoreN passes the whole, even rounded up to 16");
    }
    cores *= StepsIn(side.extent, side.single);
    if (side.base % kFractalRows != 0) return Fault("baseM and baseN must be multiples of 16");
    const int64_t blocks = side.step * side.step_k;
    if (side.depth != blocks && side.depth != Wide{2} * blocks) {
      return Fault("depthA1 must be once or twice stepM * stepKa, and depthB1 stepN * stepKb");
    }
    if (t.mdl && k_blocks > side.step_k && side.step != 1) {
      return Fault("MDL needs stepM or stepN of 1 for an operand whose K is not whole in L1");
    }
  }
  if (t.cores != cores || launch.plan.block_dim() != cores) {
    return Fault("the split needs ", cores, " cores, but usedCoreNum is ", t.cores,
                 " and blockDim ", launch.plan.block_dim());
  }
  const int64_t k_unit =
      !t.a.transposed && t.b.transposed ? kBlockBytes / t.element_bytes : kFractalRows;
  if (t.base_k % k_unit != 0) return Fault("baseK must be a multiple of ", k_unit);
  const int64_t loads_a = StepsIn(k_blocks, t.a.step_k);
  const int64_t loads_b = StepsIn(k_blocks, t.b.step_k);
  if (t.mdl && loads_a % loads_b != 0 && loads_b % loads_a != 0) {
    return Fault("MDL needs one of its L1 load counts, ", loads_a, " and ", loads_b,
                 ", to divide the other");
  }
  return absl::OkStatus();
}

absl::Status CheckMemories(const Launch& launch, const Product& p, const CubeTiling& t) {
  // The kernel pads a block to whole fractals along K, and along the axis that is contiguous in GM.
  const int64_t fractal_columns = kBlockBytes / t.element_bytes;
  const auto block_bytes = [&](const OperandTiling& side, bool k_contiguous) {
    return Wide{k_contiguous ? side.base : RoundUp(side.base, fractal_columns)} *
           RoundUp(t.base_k, fractal_columns) * t.element_bytes;
  };
  const Wide a = block_bytes(t.a, !p.transpose_a);
  const Wide b = block_bytes(t.b, p.transpose_b);
  const Wide c = Wide{t.a.base} * t.b.base * kAccumulatorBytes;
  const int64_t bias = p.bias ? t.b.base * kAccumulatorBytes : 0;
  const Wide l1 = a * t.a.depth + b * t.b.depth + bias;
  const std::array<std::pair<v1::Scope, Wide>, 5> needs = {{{v1::SCOPE_L0A, a * t.a.l0_copies},
                                                            {v1::SCOPE_L0B, b * t.b.l0_copies},
                                                            {v1::SCOPE_L0C, c * t.l0c_copies},
                                                            {v1::SCOPE_BT, bias},
                                                            {v1::SCOPE_L1, l1}}};
  for (const auto& [scope, bytes] : needs) {
    const int64_t capacity = CapacityBytes(launch.chip, scope).value_or(0);
    if (bytes > capacity) {
      return Fault("the blocks overflow ", ScopeName(scope), ": ", static_cast<double>(bytes),
                   " B of ", capacity);
    }
    if (bytes > UsedBytes(launch.plan, scope)) {
      return Fault("the blocks take ", static_cast<int64_t>(bytes), " B of ", ScopeName(scope),
                   ", but the occupancy says ", UsedBytes(launch.plan, scope));
    }
  }
  // A kernel's later buffers start where these two say that the Matmul object's end. Norm
  // allocates one block of L0C whatever dbL0C says.
  if (t.share_l1_bytes < l1 || t.share_l0c_bytes < c * (t.mdl ? t.l0c_copies : 1)) {
    return Fault("shareL1Size or shareL0CSize is less than the blocks take");
  }
  return absl::OkStatus();
}

// Nothing if there is nothing to launch.
absl::StatusOr<std::optional<CubeTiling>> CheckedTiling(const Launch& launch, const Product& p) {
  if ((launch.plan.block_dim() == 0) != (p.m == 0 || p.n == 0)) {
    return Fault("blockDim is ", launch.plan.block_dim(), " for a result of ", p.m, " x ", p.n);
  }
  if (launch.plan.block_dim() == 0) return std::optional<CubeTiling>();
  TS_ASSIGN_OR_RETURN(const CubeTiling tiling, ReadCubeTiling(launch, p));
  TS_RETURN_IF_ERROR(CheckBlocks(launch, tiling));
  TS_RETURN_IF_ERROR(CheckMemories(launch, p, tiling));
  return std::optional(tiling);
}

// Without data: each block must take its own rows of both operands, and all of K in order. Only the
// last row and column of cores differ from the first.
absl::Status FollowLoads(const CubeTiling& t, const Effort& effort) {
  const int64_t cores_along_m = StepsIn(t.a.extent, t.a.single);
  const std::set<int64_t> corners = {0, cores_along_m - 1, t.cores - cores_along_m, t.cores - 1};
  const int64_t max_steps = effort.operations / kOperationsPerCubeStep / std::ssize(corners);
  for (const int64_t core : corners) {
    int64_t summed = 0;
    const auto check = [&](const CubeStep& step) {
      if (step.starts_block) summed = 0;
      if (step.a.row != step.row || step.b.row != step.column || step.a.k != summed ||
          step.b.k != summed) {
        return Fault("the block at [", step.row, ", ", step.column, "] is due K = ", summed,
                     ", but takes A from [", step.a.row, ", ", step.a.k, "] and B from [", step.b.k,
                     ", ", step.b.row, "]");
      }
      summed += step.depth;
      if (!step.ends_block || summed == t.k) return absl::OkStatus();
      return Fault("the block at [", step.row, ", ", step.column, "] sums ", summed, " of K");
    };
    TS_RETURN_IF_ERROR(Within(WalkCubeCore(t, core, max_steps, check), "core ", core));
  }
  return absl::OkStatus();
}

// Doubles hold every int32, and every product of two operands, exactly.
class Multiplier {
 public:
  Multiplier(const Product& product, const std::vector<Source>& inputs)
      : p_(product),
        a_(AlongK(inputs[0], p_.a.dtype, p_.m, p_.k, p_.transpose_a)),
        b_(AlongK(inputs[1], p_.a.dtype, p_.n, p_.k, !p_.transpose_b)),
        bias_(p_.bias ? AlongK(inputs[2], p_.accumulator, p_.n, 1, false)
                      : std::vector<double>(p_.n)) {}

  Word Whole(int64_t row, int64_t column) const {
    return Stored(Add(bias_[column], {row, 0}, {column, 0}, p_.k));
  }

  absl::StatusOr<std::vector<Word>> AsTheKernelDoes(const CubeTiling& t) const {
    std::vector<Word> c(p_.m * p_.n);
    std::vector<double> l0c;
    const auto multiply = [&](const CubeStep& step) {
      l0c.resize(step.rows * step.columns);
      for (int64_t i = 0; i < step.rows; ++i) {
        for (int64_t j = 0; j < step.columns; ++j) {
          double& sum = l0c[i * step.columns + j];
          sum = Add(step.starts_block ? bias_[step.column + j] : sum, {step.a.row + i, step.a.k},
                    {step.b.row + j, step.b.k}, step.depth);
          if (step.ends_block) c[(step.row + i) * p_.n + step.column + j] = Stored(sum);
        }
      }
      return absl::OkStatus();
    };
    for (int64_t core = 0; core < t.cores; ++core) {
      TS_RETURN_IF_ERROR(Within(
          WalkCubeCore(t, core, std::numeric_limits<int64_t>::max(), multiply), "core ", core));
    }
    return c;
  }

 private:
  static std::vector<double> AlongK(const Source& source, DType dtype, int64_t rows, int64_t k,
                                    bool k_leads) {
    std::vector<double> values(rows * k);
    for (int64_t i = 0; i < rows * k; ++i) {
      values[k_leads ? i % rows * k + i / rows : i] =
          AsReal(Convert(source(i), dtype, DType::kFloat64));
    }
    return values;
  }

  // L0C rounds after each multiply.
  double Add(double sum, OperandPlace a, OperandPlace b, int64_t depth) const {
    const double* left = &a_[a.row * p_.k + a.k];
    const double* right = &b_[b.row * p_.k + b.k];
    for (int64_t i = 0; i < depth; ++i) sum += left[i] * right[i];
    return IsFloat(p_.accumulator) ? RoundTo(p_.accumulator, sum) : sum;
  }

  Word Stored(double sum) const {
    return Convert(
        IsFloat(p_.accumulator) ? AsWord(sum) : WrapTo(p_.accumulator, static_cast<int64_t>(sum)),
        p_.accumulator, p_.output);
  }

  const Product& p_;
  std::vector<double> a_;
  std::vector<double> b_;
  std::vector<double> bias_;
};

// Sums of these are exact in float32 at every size that is run.
Source SmallIntegers(DType dtype, uint64_t seed) {
  return [=](int64_t index) {
    const auto choice =
        static_cast<int64_t>(Scramble(Scramble(seed) + static_cast<uint64_t>(index)) % 6);
    return Convert(choice < 3 ? choice - 3 : choice - 2, DType::kInt64, dtype);
  };
}

}  // namespace

absl::StatusOr<Report> VerifyMatmul(const Launch& launch, const Effort& effort) {
  TS_ASSIGN_OR_RETURN(const Product p, ProductOf(launch.request));
  TS_ASSIGN_OR_RETURN(const std::optional<CubeTiling> tiling, CheckedTiling(launch, p));
  if (!tiling) return Report{false, "the result is empty, and nothing is launched"};
  if (p.MultiplyAdds() / kMultiplyAddsPerElement + Wide{4} * (p.a.elements + p.b.elements) >
      effort.elements) {
    TS_RETURN_IF_ERROR(FollowLoads(*tiling, effort));
    return Report{true,
                  "too large to run: checked TCubeTiling's rules, and followed the kernel's loads "
                  "on the cores at the corners of the result"};
  }
  const Multiplier multiplier(p, {SmallIntegers(p.a.dtype, 0), SmallIntegers(p.a.dtype, 1),
                                  SmallIntegers(p.accumulator, 2)});
  TS_ASSIGN_OR_RETURN(const std::vector<Word> c, multiplier.AsTheKernelDoes(*tiling));
  for (int64_t i = 0; i < p.m * p.n; ++i) {
    const Word wanted = multiplier.Whole(i / p.n, i % p.n);
    if (c[i] != wanted) {
      return Fault("the result at [", i / p.n, ", ", i % p.n, "] is ", Print(p.output, c[i]),
                   ", but the product is ", Print(p.output, wanted));
    }
  }
  return Report{false, absl::StrCat("checked TCubeTiling's rules and ran the kernel's loops: ",
                                    p.m * p.n, " results match the reference")};
}

absl::StatusOr<std::vector<HostTensor>> RunMatmul(const Launch& launch,
                                                  absl::Span<const HostTensor> inputs) {
  TS_ASSIGN_OR_RETURN(const Product p, ProductOf(launch.request));
  TS_ASSIGN_OR_RETURN(const std::optional<CubeTiling> tiling, CheckedTiling(launch, p));
  std::vector<TensorType> types = {p.a, p.b};
  if (p.bias) types.push_back({p.accumulator, {p.n}, p.n});
  TS_ASSIGN_OR_RETURN(const std::vector<Source> readers, ReadersOf(inputs, types));
  std::vector<HostTensor> outputs = {{p.output, {p.m, p.n}}};
  if (!tiling) return outputs;
  if (p.MultiplyAdds() > kMaxMultiplyAddsToRun) {
    return absl::ResourceExhaustedError("the product is too large to run on a CPU");
  }
  TS_ASSIGN_OR_RETURN(const std::vector<Word> c, Multiplier(p, readers).AsTheKernelDoes(*tiling));
  const int64_t width = BytesOf(p.output);
  std::vector<uint8_t> bytes(c.size() * width);
  for (size_t i = 0; i < c.size(); ++i) Encode(p.output, c[i], &bytes[i * width]);
  outputs[0].bytes.assign(bytes.begin(), bytes.end());
  return outputs;
}

}  // namespace tilesmith::replay
