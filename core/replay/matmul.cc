// The product that the vendor's kernel computes with a plan, against the exact one.
#include <limits>
#include <set>
#include <vector>

#include "core/replay/fault.h"
#include "core/replay/kernels.h"
#include "core/replay/matmul_rules.h"
#include "core/replay/matmul_walk.h"
#include "core/replay/reference.h"

namespace tilesmith::replay {
namespace {

constexpr int64_t kMultiplyAddsPerElement = 4;
constexpr int64_t kMaxMultiplyAddsToRun = 50'000'000'000;
// What following one multiply counts as, against Effort::operations.
constexpr int64_t kOperationsPerCubeStep = 1000;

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
