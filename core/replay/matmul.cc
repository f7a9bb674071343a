// TCubeTiling's rules, from the Ascend C manual, and the blocked product that it describes.
#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/replay/fault.h"
#include "core/replay/kernels.h"
#include "core/replay/reference.h"

namespace tilesmith::replay {
namespace {

constexpr size_t kCubeTilingBytes = 200;
constexpr int64_t kFractalRows = 16;
constexpr int64_t kAccumulatorBytes = 4;
constexpr int64_t kMultiplyAddsPerElement = 4;
constexpr int64_t kMaxMultiplyAddsToRun = 50'000'000'000;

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

struct CubeTiling {
  int64_t cores;
  int64_t m;
  int64_t n;
  int64_t ka;
  int64_t kb;
  int64_t core_m;
  int64_t core_n;
  int64_t core_k;
  int64_t base_m;
  int64_t base_n;
  int64_t base_k;
  int64_t depth_a;
  int64_t depth_b;
  int64_t step_m;
  int64_t step_n;
  int64_t is_bias;
  int64_t order;
  int64_t step_ka;
  int64_t step_kb;
  int64_t db_a;
  int64_t db_b;
  int64_t db_c;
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
absl::StatusOr<CubeTiling> ReadCubeTiling(const Launch& launch) {
  struct Member {
    const char* name;
    size_t place;
    int64_t CubeTiling::* value;
  };
  using T = CubeTiling;
  constexpr auto kMembers = std::to_array<Member>({{"usedCoreNum", 0, &T::cores},
                                                   {"M", 1, &T::m},
                                                   {"N", 2, &T::n},
                                                   {"Ka", 3, &T::ka},
                                                   {"Kb", 4, &T::kb},
                                                   {"singleCoreM", 5, &T::core_m},
                                                   {"singleCoreN", 6, &T::core_n},
                                                   {"singleCoreK", 7, &T::core_k},
                                                   {"baseM", 8, &T::base_m},
                                                   {"baseN", 9, &T::base_n},
                                                   {"baseK", 10, &T::base_k},
                                                   {"depthA1", 11, &T::depth_a},
                                                   {"depthB1", 12, &T::depth_b},
                                                   {"stepM", 13, &T::step_m},
                                                   {"stepN", 14, &T::step_n},
                                                   {"isBias", 15, &T::is_bias},
                                                   {"iterateOrder", 17, &T::order},
                                                   {"stepKa", 26, &T::step_ka},
                                                   {"stepKb", 27, &T::step_kb},
                                                   {"dbL0A", 30, &T::db_a},
                                                   {"dbL0B", 31, &T::db_b},
                                                   {"dbL0C", 32, &T::db_c}});
  const std::string& bytes = launch.plan.tiling_data();
  if (bytes.size() != kCubeTilingBytes) return Fault("TCubeTiling has 200 B, not ", bytes.size());
  CubeTiling tiling = {};
  for (const auto& [name, place, value] : kMembers) {
    tiling.*value = Decode(DType::kInt32, reinterpret_cast<const uint8_t*>(&bytes[4 * place]));
    const auto named = launch.fields.find(name);
    if (named == launch.fields.end() || named->second != tiling.*value) {
      return Fault("field ", name, " is not at byte ", 4 * place, ", where TCubeTiling has it");
    }
    const bool is_flag = value == &T::is_bias || value == &T::order;
    const bool is_copies = value == &T::db_a || value == &T::db_b || value == &T::db_c;
    if (tiling.*value < (is_flag ? 0 : 1) || (is_flag && tiling.*value > 1) ||
        (is_copies && tiling.*value > 2)) {
      return Fault("field ", name, " cannot be ", tiling.*value);
    }
  }
  return tiling;
}

absl::Status CheckBlocks(const Launch& launch, const Product& p, const CubeTiling& t) {
  if (t.m != p.m || t.n != p.n || t.ka != p.k || t.kb != p.k || (t.is_bias == 1) != p.bias) {
    return Fault("M, N, Ka, Kb or isBias is not the request's");
  }
  if (t.core_m > p.m || t.core_n > p.n || t.core_k != p.k) {
    return Fault("singleCoreM or singleCoreN passes the whole, or singleCoreK is not K");
  }
  const int64_t cores = StepsIn(p.m, t.core_m) * StepsIn(p.n, t.core_n);
  if (t.cores != cores || launch.plan.block_dim() != cores) {
    return Fault("the split needs ", cores, " cores, but usedCoreNum is ", t.cores,
                 " and blockDim ", launch.plan.block_dim());
  }
  const int64_t k_step =
      !p.transpose_a && p.transpose_b ? kBlockBytes / BytesOf(p.a.dtype) : kFractalRows;
  if (t.base_m % kFractalRows != 0 || t.base_n % kFractalRows != 0 || t.base_k % k_step != 0) {
    return Fault("baseM and baseN must be multiples of 16, and baseK of ", k_step);
  }
  const auto once_or_twice = [](int64_t depth, int64_t blocks) {
    return depth == blocks || depth == Wide{2} * blocks;
  };
  if (!once_or_twice(t.depth_a, t.step_m * t.step_ka) ||
      !once_or_twice(t.depth_b, t.step_n * t.step_kb)) {
    return Fault("depthA1 must be once or twice stepM * stepKa, and depthB1 stepN * stepKb");
  }
  const std::string name = absl::AsciiStrToLower(launch.variant.name());
  if (!absl::StrContains(name, "mdl")) {
    return absl::StrContains(name, "norm") ? absl::OkStatus()
                                           : Fault("the variant is neither Norm nor MDL");
  }
  const int64_t k_blocks = StepsIn(p.k, t.base_k);
  if ((k_blocks > t.step_ka && t.step_m != 1) || (k_blocks > t.step_kb && t.step_n != 1)) {
    return Fault("MDL needs stepM or stepN of 1 for an operand whose K is not whole in L1");
  }
  const int64_t loads_a = StepsIn(k_blocks, t.step_ka);
  const int64_t loads_b = StepsIn(k_blocks, t.step_kb);
  if (loads_a % loads_b != 0 && loads_b % loads_a != 0) {
    return Fault("MDL needs one of its L1 load counts, ", loads_a, " and ", loads_b,
                 ", to divide the other");
  }
  return absl::OkStatus();
}

absl::Status CheckMemories(const Launch& launch, const Product& p, const CubeTiling& t) {
  const int64_t width = BytesOf(p.a.dtype);
  const int64_t c0 = kBlockBytes / width;
  // The axis that is contiguous in GM fills whole blocks in L1.
  const Wide l1_a = Wide{p.transpose_a ? RoundUp(t.base_m, c0) : t.base_m} * t.base_k * t.depth_a;
  const Wide l1_b = Wide{p.transpose_b ? t.base_n : RoundUp(t.base_n, c0)} * t.base_k * t.depth_b;
  const int64_t bias = p.bias ? t.base_n * kAccumulatorBytes : 0;
  const std::array<std::pair<v1::Scope, Wide>, 5> needs = {
      {{v1::SCOPE_L0A, Wide{t.base_m} * t.base_k * width * t.db_a},
       {v1::SCOPE_L0B, Wide{t.base_n} * t.base_k * width * t.db_b},
       {v1::SCOPE_L0C, Wide{t.base_m} * t.base_n * kAccumulatorBytes * t.db_c},
       {v1::SCOPE_BT, bias},
       {v1::SCOPE_L1, (l1_a + l1_b) * width + bias}}};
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
  return absl::OkStatus();
}

// Nothing if there is nothing to launch.
absl::StatusOr<std::optional<CubeTiling>> CheckedTiling(const Launch& launch, const Product& p) {
  if ((launch.plan.block_dim() == 0) != (p.m == 0 || p.n == 0)) {
    return Fault("blockDim is ", launch.plan.block_dim(), " for a result of ", p.m, " x ", p.n);
  }
  if (launch.plan.block_dim() == 0) return std::optional<CubeTiling>();
  TS_ASSIGN_OR_RETURN(const CubeTiling tiling, ReadCubeTiling(launch));
  TS_RETURN_IF_ERROR(CheckBlocks(launch, p, tiling));
  TS_RETURN_IF_ERROR(CheckMemories(launch, p, tiling));
  return std::optional(tiling);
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

  Word Whole(int64_t row, int64_t column) const { return Blocked(row, column, p_.k); }

  std::vector<Word> InBlocks(const CubeTiling& t) const {
    std::vector<Word> c(p_.m * p_.n);
    const int64_t cores_along_m = StepsIn(p_.m, t.core_m);
    for (int64_t core = 0; core < t.cores; ++core) {
      const int64_t top = core % cores_along_m * t.core_m;
      const int64_t left = core / cores_along_m * t.core_n;
      const int64_t bottom = std::min(top + t.core_m, p_.m);
      const int64_t right = std::min(left + t.core_n, p_.n);
      const int64_t down = StepsIn(bottom - top, t.base_m);
      const int64_t across = StepsIn(right - left, t.base_n);
      for (int64_t block = 0; block < down * across; ++block) {
        const int64_t i = top + (t.order == 0 ? block % down : block / across) * t.base_m;
        const int64_t j = left + (t.order == 0 ? block / down : block % across) * t.base_n;
        for (int64_t row = i; row < std::min(i + t.base_m, bottom); ++row) {
          for (int64_t column = j; column < std::min(j + t.base_n, right); ++column) {
            c[row * p_.n + column] = Blocked(row, column, t.base_k);
          }
        }
      }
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

  // L0C rounds, or wraps, after each block of K.
  Word Blocked(int64_t row, int64_t column, int64_t block) const {
    const bool real = IsFloat(p_.accumulator);
    double sum = bias_[column];
    for (int64_t begin = 0; begin < p_.k; begin += block) {
      const int64_t end = std::min(begin + block, p_.k);
      for (int64_t i = begin; i < end; ++i) sum += a_[row * p_.k + i] * b_[column * p_.k + i];
      if (real) sum = RoundTo(p_.accumulator, sum);
    }
    return Convert(real ? AsWord(sum) : WrapTo(p_.accumulator, static_cast<int64_t>(sum)),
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
    return Report{true,
                  "too large to run: checked TCubeTiling's rules, and by ranges that the "
                  "cores' blocks cover the result once"};
  }
  const Multiplier multiplier(p, {SmallIntegers(p.a.dtype, 0), SmallIntegers(p.a.dtype, 1),
                                  SmallIntegers(p.accumulator, 2)});
  const std::vector<Word> c = multiplier.InBlocks(*tiling);
  for (int64_t i = 0; i < p.m * p.n; ++i) {
    const Word wanted = multiplier.Whole(i / p.n, i % p.n);
    if (c[i] != wanted) {
      return Fault("the result at [", i / p.n, ", ", i % p.n, "] is ", Print(p.output, c[i]),
                   ", but the product is ", Print(p.output, wanted));
    }
  }
  return Report{false, absl::StrCat("checked TCubeTiling's rules and ran the blocked product: ",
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
  const std::vector<Word> c = Multiplier(p, readers).InBlocks(*tiling);
  const int64_t width = BytesOf(p.output);
  std::vector<uint8_t> bytes(c.size() * width);
  for (size_t i = 0; i < c.size(); ++i) Encode(p.output, c[i], &bytes[i * width]);
  outputs[0].bytes.assign(bytes.begin(), bytes.end());
  return outputs;
}

}  // namespace tilesmith::replay
