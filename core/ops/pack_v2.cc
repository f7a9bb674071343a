// Only the sizes before and after the axis matter. Each open key lists a few plans for them
// (pack_v2_plans.h), and the cheapest are packed into the vendor's struct (pack_v2_data.h).
#include "core/ops/pack_v2.h"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>
#include <utility>

#include "absl/strings/str_format.h"
#include "core/base/error.h"
#include "core/cost/machine.h"
#include "core/expr/flat.h"
#include "core/expr/text.h"
#include "core/ops/pack_v2_data.h"
#include "core/ops/pack_v2_plans.h"
#include "core/space/formulas.h"
#include "core/space/layout.h"
#include "core/space/tensor.h"

namespace tilesmith {
namespace {

constexpr int64_t kWordsKey = 0;
constexpr int64_t kRowsKey = 1;
constexpr int64_t kPackKeys = 2;

absl::Status ShapesDiffer(const Shape& x, const Shape& y) {
  return Malformed("kernel.packV2.y", "has shape ", ShapeText(y), " but x has ", ShapeText(x),
                   "; stack tensors of one shape");
}

int64_t CoresOf(const PackPlan& plan) {
  return std::visit([](const auto& deal) { return deal.cores; }, plan.deal);
}

// Plans that agree in this are no real alternatives to each other.
auto KindOf(const PackPlan& plan) {
  const auto* deal = std::get_if<RowDeal>(&plan.deal);
  return deal != nullptr ? std::tuple(deal->rows.paired ? 1 : 2, deal->rows.width, deal->cores)
                         : std::tuple(0, std::get<WordDeal>(plan.deal).tile_words, CoresOf(plan));
}

bool Cheaper(const PackPlan& a, const PackPlan& b) {
  return a.cycles != b.cycles ? a.cycles < b.cycles : KindOf(a) < KindOf(b);
}

class PackV2Kernel final : public CompiledKernel {
 public:
  PackV2Kernel(TensorType x, Shape y, size_t axis, Chip chip)
      : x_(std::move(x)),
        y_(std::move(y)),
        axis_(axis),
        chip_(std::move(chip)),
        layout_(PackV2Fields()) {
    Shape extents = x_.shape;
    extents.insert(extents.end(), y_.begin(), y_.end());
    dims_ = SymbolsOf(extents);
    extents_ = FlatCode(dims_, {}, extents);
    for (int64_t key = 0; key < kPackKeys; ++key) {
      v1::Variant& variant = variants_.at(key);
      variant.set_tiling_key(key);
      variant.set_name(key == kWordsKey ? "pack_last" : "pack_normal");
      layout_.Describe("PackV2TilingData", variant);
      variant.set_fingerprint(
          FingerprintOf({.name = variant.name(),
                         .space = {.tiling_key = key, .fields = PackV2Fields()},
                         .identity = [&] { return std::string(NameOf(x_.dtype)); }},
                        chip_));
    }
  }

  const std::vector<std::string>& dims() const override { return dims_; }

  absl::StatusOr<v1::TileResponse> Solve(absl::Span<const int64_t> dims, const v1::Options& options,
                                         Effort& effort) const override {
    TS_RETURN_IF_ERROR(CheckOptions(options));
    TS_ASSIGN_OR_RETURN(const PackJob job, JobFor(dims, options));
    Outcome outcome;
    for (int64_t key = 0; key < kPackKeys; ++key) {
      outcome.exclusions.at(key) = Exclusion(key, job, options);
      if (outcome.exclusions.at(key) != nullptr) continue;
      auto plans = key == kWordsKey ? PlanWords(job, chip_) : PlanRows(job, chip_);
      if (!plans.ok()) {
        outcome.errors.at(key) = plans.status();
      } else if (outcome.plans.empty() || job.outer == 0) {  // Key 1 idles safely if launched.
        outcome.plans = *std::move(plans);
      } else {
        outcome.plans.insert(outcome.plans.end(), plans->begin(), plans->end());
      }
    }
    if (outcome.plans.empty()) return WhyNoPlan(outcome, options);
    effort.candidates += std::ssize(outcome.plans);

    v1::TileResponse response;
    if (options.explain()) AddVerdicts(outcome, job, response);
    for (int64_t i = 0; i < job.wanted && !outcome.plans.empty(); ++i) {
      const PackPlan best = *std::ranges::min_element(outcome.plans, Cheaper);
      Fill(best, job, options.brief(),
           i == 0 ? *response.mutable_plan() : *response.add_alternatives());
      std::erase_if(outcome.plans,
                    [&](const PackPlan& plan) { return KindOf(plan) == KindOf(best); });
    }
    return response;
  }

  absl::StatusOr<v1::DescribeKernelResponse> Describe(WorkBudget& /*budget*/) const override {
    const absl::Span<const Expr> shape = x_.shape;
    const Expr outer = Product(shape.first(axis_));
    const Expr inner = Product(shape.subspan(axis_));
    const int64_t element_bytes = BytesOf(x_.dtype);
    const Expr whole_words =
        Or(Equal(outer * inner, 0),
           And(Equal(inner * element_bytes, kPackWordBytes), Equal(outer % kPackBlockWords, 0)));
    const Expr words = Expr::Symbol("ubPartDataNum") * kPackWordBytes;
    const Expr rows = Expr::Symbol("core_tile_s1") * element_bytes;
    const auto queue = [](const char* name, const Expr& bytes) {
      return Container{.name = name, .copies = 2, .tensor_bytes = {bytes}};
    };
    std::array<TuningSpace, kPackKeys> spaces;
    spaces[kWordsKey].containers = {queue("x", words), queue("y", words), queue("z", 2 * words)};
    spaces[kRowsKey].containers = {queue("x", rows * Expr::Symbol("x2")),
                                   queue("y", rows * Expr::Symbol("y2"))};
    v1::DescribeKernelResponse response;
    for (int64_t key = 0; key < kPackKeys; ++key) {
      v1::Variant& variant = *response.add_variants() = variants_.at(key);
      variant.set_guard(ToString(key == kWordsKey ? whole_words : 1));
      variant.set_score("0");
      TS_ASSIGN_OR_RETURN(auto formulas, OccupancyFormulas(spaces.at(key), chip_, {}));
      variant.mutable_occupancy()->Swap(formulas.mutable_occupancy());
    }
    return response;
  }

  // Mostly the two described variants.
  int64_t RetainedBytes() const override { return 48 * 1024; }

 private:
  struct Outcome {
    std::vector<PackPlan> plans;
    // For each key: why it was not tried, and why it has no plan.
    std::array<const char*, kPackKeys> exclusions = {};
    std::array<absl::Status, kPackKeys> errors;
  };

  static absl::Status CheckOptions(const v1::Options& options) {
    if (!options.pin().empty()) {
      return Malformed("options.pin",
                       "PackV2 has no variables; use maxCores, maxTileElements or tilingKey");
    }
    if (options.buffer_copies() == 1) {
      return Malformed("options.bufferCopies",
                       "the PackV2 kernel always double-buffers; leave it out");
    }
    if (options.tiling_key() >= kPackKeys) {
      return Malformed("options.tilingKey", options.tiling_key(),
                       " is no variant's key; use 0 or 1");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<PackJob> JobFor(absl::Span<const int64_t> dims, const v1::Options& options) const {
    const auto limit = [](int64_t option) {
      return option == 0 ? std::numeric_limits<int64_t>::max() : option;
    };
    PackJob job{.outer = 1,
                .inner = 1,
                .element_bytes = BytesOf(x_.dtype),
                .max_cores = std::min(limit(options.max_cores()), chip_.vector_cores),
                .max_tile_elements = limit(options.max_tile_elements()),
                .wanted = std::max(options.top_k(), 1)};
    const auto extents = extents_.Evaluate(dims);
    const size_t rank = y_.size();
    int64_t moved_bytes = 4 * job.element_bytes;
    bool empty = false;
    bool overflow = false;
    for (size_t i = 0; i < rank; ++i) {
      const int64_t extent = *extents[i];
      if (extent != *extents[rank + i]) {
        return Malformed("kernel.packV2.y", "has size ", *extents[rank + i], " on axis ", i,
                         " but x has ", extent, "; stack tensors of one shape");
      }
      empty = empty || extent == 0;
      overflow = overflow || __builtin_mul_overflow(moved_bytes, extent, &moved_bytes);
      if (!overflow && !empty) (i < axis_ ? job.outer : job.inner) *= extent;
    }
    if (empty) {
      job.outer = 0;
      job.inner = 0;
    } else if (overflow) {
      return Refuse(v1::REASON_OVERFLOW, "kernel.packV2.x",
                    "its bytes and the output's overflow 64 bits; use smaller sizes");
    }
    return job;
  }

  bool IsCompiled(int64_t key, const v1::Options& options) const {
    return options.fingerprints().empty() ||
           std::ranges::count(options.fingerprints(), variants_.at(key).fingerprint()) > 0;
  }

  // Why `key` is not tried, or null.
  const char* Exclusion(int64_t key, const PackJob& job, const v1::Options& options) const {
    if (options.has_tiling_key() && options.tiling_key() != key) {
      return "options.tilingKey forces another";
    }
    if (!IsCompiled(key, options)) return "it is not among options.fingerprints";
    if (key == kWordsKey && job.outer != 0 &&
        (job.inner * job.element_bytes != kPackWordBytes || job.outer % kPackBlockWords != 0)) {
      return "it interleaves only runs of 4 B, and only a multiple of 8 of them";
    }
    return nullptr;
  }

  absl::Status WhyNoPlan(const Outcome& outcome, const v1::Options& options) const {
    for (const int64_t key : {kRowsKey, kWordsKey}) TS_RETURN_IF_ERROR(outcome.errors.at(key));
    if (options.tiling_key() == kRowsKey || !IsCompiled(kWordsKey, options)) {
      return Refuse(v1::REASON_NO_COMPILED_VARIANT, "options.fingerprints",
                    "none is an open variant of this kernel in this release; call DescribeKernel "
                    "and compile again");
    }
    return Refuse(
        options.has_tiling_key() ? v1::REASON_UNSATISFIABLE : v1::REASON_NO_COMPILED_VARIANT,
        "options", "they leave only key 0, but ", outcome.exclusions[kWordsKey], "; allow key 1");
  }

  v1::Cost CostOf(const PackPlan& plan, const PackJob& job, bool brief) const {
    v1::Cost cost;
    cost.set_cycles(plan.cycles);
    cost.set_microseconds(static_cast<double>(plan.cycles) / static_cast<double>(chip_.clock_mhz));
    cost.set_lower_bound_cycles(4 * job.outer * job.inner * job.element_bytes /
                                MachineOf(chip_).gm_bytes_per_cycle);
    const auto& pipes = plan.pipe_cycles;
    cost.set_bottleneck(kPackPipes.at(std::ranges::max_element(pipes) - pipes.begin()));
    for (size_t i = 0; !brief && i < pipes.size(); ++i) {
      v1::PipeTime& pipe = *cost.add_pipes();
      pipe.set_name(kPackPipes.at(i));
      pipe.set_cycles(pipes.at(i));
    }
    return cost;
  }

  void Fill(const PackPlan& source, const PackJob& job, bool brief, v1::Plan& plan) const {
    const v1::Variant& variant = variants_.at(source.deal.index());
    const auto* words = std::get_if<WordDeal>(&source.deal);
    const auto* rows = std::get_if<RowDeal>(&source.deal);
    const int64_t elements = job.outer * job.inner;
    const std::vector<int64_t> values = words != nullptr
                                            ? PackV2Values(*words, elements, job.element_bytes)
                                            : PackV2Values(*rows, elements);
    plan.set_tiling_key(variant.tiling_key());
    plan.set_variant(variant.name());
    plan.set_fingerprint(variant.fingerprint());
    plan.set_block_dim(CoresOf(source));
    plan.set_workspace_bytes(chip_.library_workspace_bytes);
    plan.set_tiling_data(layout_.Pack(values));
    *plan.mutable_cost() = CostOf(source, job, brief);
    // The cheapest of a few closed forms is no proof.
    plan.set_optimal(elements == 0);

    v1::Occupancy& occupancy = *plan.add_occupancy();
    occupancy.set_scope(v1::SCOPE_UB);
    occupancy.set_capacity_bytes(chip_.ub_bytes);
    for (const PackQueue& queue :
         words != nullptr ? QueuesOf(*words) : QueuesOf(*rows, job.element_bytes)) {
      if (!brief) {
        v1::Buffer& buffer = *occupancy.add_buffers();
        buffer.set_name(queue.name);
        buffer.set_use(v1::Buffer::USE_DATA);
        buffer.set_offset(occupancy.used_bytes());
        buffer.set_bytes(queue.bytes());
        buffer.set_copies(2);
        buffer.set_padding_bytes(queue.bytes() - queue.payload_bytes);
      }
      occupancy.set_used_bytes(occupancy.used_bytes() + 2 * queue.bytes());
    }
    if (brief) return;

    layout_.NameValues(values, plan);
    v1::TileGrid& grid = *plan.add_grids();
    grid.set_cores(plan.block_dim());
    grid.set_parts(1);
    v1::GridAxis& axis = *grid.add_axes();
    axis.set_name(words != nullptr ? "words" : "rows");
    axis.set_extent(words != nullptr ? job.outer : rows->rows.count);
    axis.set_tile(words != nullptr ? words->tile_words : 1);
  }

  void AddVerdicts(const Outcome& outcome, const PackJob& job, v1::TileResponse& response) const {
    std::vector<PackPlan> plans = outcome.plans;
    std::ranges::sort(plans, Cheaper);
    for (size_t key = 0; key < variants_.size(); ++key) {
      v1::Verdict& verdict = *response.add_verdicts();
      verdict.set_tiling_key(variants_.at(key).tiling_key());
      verdict.set_variant(variants_.at(key).name());
      const auto own =
          std::ranges::find(plans, key, [](const PackPlan& plan) { return plan.deal.index(); });
      verdict.set_chosen(own == plans.begin());
      if (own != plans.end()) {
        *verdict.mutable_cost() = CostOf(*own, job, false);
        const double ratio =
            verdict.cost().microseconds() / CostOf(plans[0], job, true).microseconds();
        verdict.set_reason(verdict.chosen() ? "the cheapest plan that fits"
                                            : absl::StrFormat("takes %.2f times as long", ratio));
      } else if (outcome.exclusions.at(key) != nullptr) {
        verdict.set_reason(outcome.exclusions.at(key));
      } else {
        const absl::Status& error = outcome.errors.at(key);
        verdict.set_reason(error.ok() ? "there is nothing to do" : std::string(error.message()));
      }
    }
  }

  TensorType x_;
  Shape y_;
  size_t axis_;
  Chip chip_;
  StructLayout layout_;
  std::vector<std::string> dims_;
  FlatCode extents_;  // Of x, then of y.
  std::array<v1::Variant, kPackKeys> variants_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<CompiledKernel>> CompilePackV2(const v1::PackV2& kernel,
                                                              const Chip& chip) {
  TS_ASSIGN_OR_RETURN(TensorType x, ReadTensor(kernel.x(), "kernel.packV2.x"));
  TS_ASSIGN_OR_RETURN(TensorType y, ReadTensor(kernel.y(), "kernel.packV2.y"));
  if (x.dtype != y.dtype) {
    return Malformed("kernel.packV2.y.dtype", "is ", NameOf(y.dtype), " but x is ", NameOf(x.dtype),
                     "; stack tensors of one dtype");
  }
  if (x.dtype != DType::kFloat32 && x.dtype != DType::kFloat16 && x.dtype != DType::kInt32 &&
      x.dtype != DType::kInt16) {
    return Refuse(v1::REASON_UNSUPPORTED, "kernel.packV2.x.dtype", "the kernel has no ",
                  NameOf(x.dtype),
                  "; use float32, float16, int32 or int16, or a graph with Concat");
  }
  const auto may_agree = [](const Expr& a, const Expr& b) { return !Equal(a, b).Is(0); };
  if (!std::ranges::equal(x.shape, y.shape, may_agree)) return ShapesDiffer(x.shape, y.shape);
  const int64_t rank = std::ssize(x.shape);
  if (kernel.axis() < -rank - 1 || kernel.axis() > rank) {
    return Malformed("kernel.packV2.axis", "is ", kernel.axis(), "; for rank ", rank, " use ",
                     -rank - 1, " to ", rank);
  }
  const int64_t axis = kernel.axis() < 0 ? kernel.axis() + rank + 1 : kernel.axis();
  return std::make_unique<PackV2Kernel>(std::move(x), std::move(y.shape), axis, chip);
}

}  // namespace tilesmith
