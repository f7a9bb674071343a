// A request is solved on the first of three spaces that has a plan: the shortlist with the usual
// buffering, the shortlist with any, and every valid tiling. Only the last one's refusal is final.
#include "core/ops/matmul.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/names.h"
#include "core/expr/text.h"
#include "core/ops/matmul_shortlist.h"
#include "core/search/domain.h"
#include "core/search/readout.h"
#include "core/space/tensor.h"
#include "core/target/target.h"

namespace tilesmith {
namespace {

// Of the padded product. Past it, cycle counts overflow; at it, a launch takes minutes.
constexpr double kMaxMultiplyAdds = 0x1p56;

// For pins that no shortlist can complete. The space is too large to finish in any budget.
constexpr int64_t kLastResortBudget = 200'000;

// The problem, with K as `b` gives it.
struct MatmulOperands {
  MatmulProblem problem;
  Expr b_k;
};

absl::Status KDiffers(const Expr& a_k, const Expr& b_k) {
  return Malformed("kernel.matmul.b", "its K is ", ToString(b_k), " but a's is ", ToString(a_k),
                   "; a is [M, K] and b is [K, N], unless transposeA or transposeB swaps them");
}

absl::Status CheckFitsInt32(const char* name, const char* field, int64_t size) {
  if (size <= kMaxMatmulSize) return absl::OkStatus();
  return Refuse(v1::REASON_OVERFLOW, field, name, " is ", size,
                ", past TCubeTiling's int32; split the product into parts of at most ",
                kMaxMatmulSize);
}

absl::StatusOr<TensorType> ReadMatrix(const v1::Tensor& tensor, absl::string_view field) {
  TS_ASSIGN_OR_RETURN(TensorType matrix, ReadTensor(tensor, field));
  if (matrix.shape.size() != 2) {
    return Malformed(field, "has rank ", matrix.shape.size(),
                     "; give rank 2, with any leading dims flattened into M");
  }
  return matrix;
}

absl::StatusOr<DType> ReadOutputDType(const v1::Matmul& kernel, DType input) {
  constexpr absl::string_view kField = "kernel.matmul.outputDtype";
  const DType sum = input == DType::kInt8 ? DType::kInt32 : DType::kFloat32;
  const DType usual = input == DType::kInt8 ? sum : input;
  if (kernel.output_dtype().empty()) return usual;
  TS_ASSIGN_OR_RETURN(const DType output, ParseDType(kernel.output_dtype(), kField));
  if (output == usual || output == sum) return output;
  return Refuse(v1::REASON_UNSUPPORTED, kField, "a product of ", NameOf(input),
                " cannot be stored as ", NameOf(output), "; use ", NameOf(usual),
                usual == sum ? "" : " or float32");
}

absl::StatusOr<MatmulOperands> ReadOperands(const v1::Matmul& kernel) {
  TS_ASSIGN_OR_RETURN(const TensorType a, ReadMatrix(kernel.a(), "kernel.matmul.a"));
  TS_ASSIGN_OR_RETURN(const TensorType b, ReadMatrix(kernel.b(), "kernel.matmul.b"));
  if (a.dtype != b.dtype) {
    return Malformed("kernel.matmul.b.dtype", "is ", NameOf(b.dtype), " but a is ", NameOf(a.dtype),
                     "; cast the operands to one dtype");
  }
  if (a.dtype != DType::kFloat16 && a.dtype != DType::kBfloat16 && a.dtype != DType::kFloat32 &&
      a.dtype != DType::kInt8) {
    return Refuse(v1::REASON_UNSUPPORTED, "kernel.matmul.a.dtype", "the cube has no ",
                  NameOf(a.dtype), "; use float16, bfloat16, float32 or int8");
  }
  TS_ASSIGN_OR_RETURN(const DType output, ReadOutputDType(kernel, a.dtype));
  MatmulOperands operands{.problem = {.dtype = a.dtype,
                                      .output_dtype = output,
                                      .transpose_a = kernel.transpose_a(),
                                      .transpose_b = kernel.transpose_b(),
                                      .bias = kernel.bias(),
                                      .m = a.shape[kernel.transpose_a() ? 1 : 0],
                                      .n = b.shape[kernel.transpose_b() ? 0 : 1],
                                      .k = a.shape[kernel.transpose_a() ? 0 : 1]},
                          .b_k = b.shape[kernel.transpose_b() ? 1 : 0]};
  const MatmulProblem& problem = operands.problem;
  if (Equal(problem.k, operands.b_k).Is(0)) return KDiffers(problem.k, operands.b_k);
  TS_RETURN_IF_ERROR(CheckFitsInt32("M", "kernel.matmul.a", problem.m.constant().value_or(0)));
  TS_RETURN_IF_ERROR(CheckFitsInt32("N", "kernel.matmul.b", problem.n.constant().value_or(0)));
  TS_RETURN_IF_ERROR(CheckFitsInt32("K", "kernel.matmul.a", problem.k.constant().value_or(0)));
  return operands;
}

class MatmulKernel final : public CompiledKernel {
 public:
  MatmulKernel(const MatmulOperands& operands, Chip chip)
      : problem_(operands.problem),
        b_k_(operands.b_k),
        chip_(std::move(chip)),
        members_(EveryTiling(problem_, MatmulTemplate::kNorm, 0, chip_).space.variables) {
    const std::vector<Expr> sizes = {problem_.m, problem_.n, problem_.k, b_k_};
    dims_ = SymbolsOf(sizes);
    sizes_ = Readout(dims_, sizes);
  }

  // Call it once, before anything else.
  absl::Status Compile(WorkBudget& budget) {
    for (const Variable& member : members_) {
      if (std::ranges::count(dims_, member.name) == 0) continue;
      return Malformed("kernel.matmul", "the dynamic dim ", Quote(member.name),
                       " has the name of a tiling variable; rename it");
    }
    TS_ASSIGN_OR_RETURN(usual_,
                        CompileVariants(LowerShortlist({}, Buffering::kUsual), chip_, budget));
    return absl::OkStatus();
  }

  const std::vector<std::string>& dims() const override { return dims_; }

  absl::StatusOr<v1::TileResponse> Solve(absl::Span<const int64_t> dims, const v1::Options& options,
                                         Effort& effort) const override {
    TS_RETURN_IF_ERROR(CheckSizes(dims));
    return SearchInTurn(dims, options, effort);
  }

  absl::StatusOr<v1::DescribeKernelResponse> Describe(WorkBudget& budget) const override {
    TS_ASSIGN_OR_RETURN(const auto every, CompileVariants(LowerEvery(0), chip_, budget));
    return every->Describe(budget);
  }

  // The checks are those of CheckSizes.
  std::optional<SearchedVariants> Searched() const override {
    std::optional<SearchedVariants> searched = usual_->Searched();
    Expr padded = 1;
    for (const Expr& size : {problem_.m, problem_.n, problem_.k}) {
      searched->checks.push_back(LessEqual(size, kMaxMatmulSize));
      padded *= Max(size, kFractalRows);
    }
    const Expr runs =
        And(Less(0, problem_.k), LessEqual(padded, static_cast<int64_t>(kMaxMultiplyAdds)));
    searched->checks.insert(searched->checks.end(),
                            {Equal(problem_.k, b_k_), Or(Not(Min(problem_.m, problem_.n)), runs)});
    return searched;
  }

  int64_t RetainedBytes() const override { return usual_->RetainedBytes(); }

 private:
  // The shortest list that holds a plan for these options.
  absl::StatusOr<v1::TileResponse> SearchInTurn(absl::Span<const int64_t> dims,
                                                const v1::Options& options, Effort& effort) const {
    const auto pins = ReadPins(dims, options);
    if (!pins) return SolveOnEvery(dims, options, effort);

    v1::Options open = options;
    open.clear_pin();
    open.clear_buffer_copies();
    for (const Buffering buffering : {Buffering::kUsual, Buffering::kAny}) {
      if (buffering < BufferingFor(*pins)) continue;
      const bool compiled =
          buffering == Buffering::kUsual && pins->members.empty() && pins->buffer_copies == 0;
      auto response = compiled ? usual_->Solve(dims, open, effort)
                               : SolveOnce(LowerShortlist(*pins, buffering), dims, open, effort);
      if (response.ok() || effort.gave_up) return response;
    }
    return SolveOnEvery(dims, options, effort);
  }

  absl::Status CheckSizes(absl::Span<const int64_t> dims) const {
    const auto sizes = sizes_.Evaluate(dims);
    const int64_t m = *sizes[problem_.m];
    const int64_t n = *sizes[problem_.n];
    const int64_t k = *sizes[problem_.k];
    if (k != *sizes[b_k_]) return KDiffers(k, *sizes[b_k_]);
    TS_RETURN_IF_ERROR(CheckFitsInt32("M", "dims", m));
    TS_RETURN_IF_ERROR(CheckFitsInt32("N", "dims", n));
    TS_RETURN_IF_ERROR(CheckFitsInt32("K", "dims", k));
    if (m == 0 || n == 0) return absl::OkStatus();
    if (k == 0) {
      return Refuse(
          v1::REASON_UNSUPPORTED, "kernel.matmul",
          "K is 0, which the Matmul API cannot run; fill the output with zeros or the bias");
    }
    const auto padded = [](int64_t size) {
      return static_cast<double>(std::max(size, kFractalRows));
    };
    if (padded(m) * padded(n) * padded(k) > kMaxMultiplyAdds) {
      return Refuse(v1::REASON_OVERFLOW, "kernel.matmul",
                    "M * N * K passes 2^56, where its time overflows 64 bits; split the product");
    }
    return absl::OkStatus();
  }

  // Nothing if a pin is no member, is outside its range or contradicts bufferCopies. The space of
  // every tiling then says which.
  std::optional<MatmulPins> ReadPins(absl::Span<const int64_t> dims,
                                     const v1::Options& options) const {
    MatmulPins pins{.buffer_copies = options.buffer_copies()};
    if (options.pin().empty()) return pins;
    Bindings sizes;
    for (size_t i = 0; i < dims.size(); ++i) sizes[dims_[i]] = dims[i];
    for (const auto& pin : options.pin()) {
      const auto member = std::ranges::find(members_, pin.first, &Variable::name);
      if (member == members_.end()) return std::nullopt;
      const Domain values(*member, {*Substitute(member->min, sizes).constant(),
                                    *Substitute(member->max, sizes).constant()});
      const bool sets_copies = pin.first == "dbL0A" || pin.first == "dbL0B" ||
                               (pin.first == "dbL0C" && pins.buffer_copies == 1);
      if (values.AtLeast(pin.second) != pin.second ||
          (sets_copies && pins.buffer_copies != 0 && pins.buffer_copies != pin.second)) {
        return std::nullopt;
      }
      pins.members.emplace(pin.first, pin.second);
    }
    return pins;
  }

  template <typename Lower>
  LoweredKernel LowerTemplates(const Lower& lower) const {
    // Even the search of every tiling stops early.
    LoweredKernel kernel{.dims = dims_, .core_limit = chip_.cube_cores, .is_shortlist = true};
    for (const MatmulTemplate kind : {MatmulTemplate::kNorm, MatmulTemplate::kMdl}) {
      kernel.variants.push_back(lower(kind));
    }
    return kernel;
  }

  absl::StatusOr<v1::TileResponse> SolveOnce(LoweredKernel kernel, absl::Span<const int64_t> dims,
                                             const v1::Options& options, Effort& effort) const {
    WorkBudget budget(kCompileWork, effort.should_stop);
    TS_ASSIGN_OR_RETURN(const auto compiled, CompileVariants(std::move(kernel), chip_, budget));
    return compiled->Solve(dims, options, effort);
  }

  LoweredKernel LowerShortlist(const MatmulPins& pins, Buffering buffering) const {
    return LowerTemplates(
        [&](MatmulTemplate kind) { return Shortlist(problem_, kind, pins, buffering, chip_); });
  }

  LoweredKernel LowerEvery(int64_t buffer_copies) const {
    return LowerTemplates(
        [&](MatmulTemplate kind) { return EveryTiling(problem_, kind, buffer_copies, chip_); });
  }

  absl::StatusOr<v1::TileResponse> SolveOnEvery(absl::Span<const int64_t> dims,
                                                const v1::Options& options, Effort& effort) const {
    // With no cost to weigh, finding one plan or the reason for none is quick.
    LoweredKernel any_plan = LowerTemplates([&](MatmulTemplate kind) {
      Variant variant = EveryTiling(problem_, kind, options.buffer_copies(), chip_);
      variant.space.minimize = 0;
      return variant;
    });
    TS_RETURN_IF_ERROR(SolveOnce(std::move(any_plan), dims, options, effort).status());
    effort.budget = std::min(effort.budget, effort.candidates + kLastResortBudget);
    return SolveOnce(LowerEvery(options.buffer_copies()), dims, options, effort);
  }

  MatmulProblem problem_;
  Expr b_k_;
  Chip chip_;
  std::vector<Variable> members_;
  std::vector<std::string> dims_;
  Readout sizes_;
  std::unique_ptr<CompiledKernel> usual_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<CompiledKernel>> CompileMatmul(const v1::Matmul& kernel,
                                                              const Chip& chip,
                                                              WorkBudget& budget) {
  TS_ASSIGN_OR_RETURN(const MatmulOperands operands, ReadOperands(kernel));
  if (!TargetOf(chip).cube) {
    return Refuse(v1::REASON_UNSUPPORTED, "kernel.matmul", "cannot be planned for ", chip.soc,
                  "; use a chip of the 910B class or a 950");
  }
  auto compiled = std::make_unique<MatmulKernel>(operands, chip);
  TS_RETURN_IF_ERROR(compiled->Compile(budget));
  return compiled;
}

}  // namespace tilesmith
