// Only the sizes before and after the axis matter. Each open key lists a few plans for them
// (pack_v2_plans.h), and the cheapest are packed into the vendor's struct (pack_v2_data.h).
#include "core/ops/pack_v2.h"

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

#include "core/base/error.h"
#include "core/cost/machine.h"
#include "core/ops/pack_v2_data.h"
#include "core/ops/pack_v2_plans.h"
#include "core/search/readout.h"
#include "core/search/variant_kernel.h"
#include "core/space/shortfall.h"
#include "core/space/tensor.h"

namespace tilesmith {
namespace {

constexpr int64_t kWordsKey = 0;
constexpr int64_t kRowsKey = 1;

absl::Status ShapesDiffer(const Shape& x, const Shape& y) {
  return Malformed("kernel.packV2.y", "has shape ", ShapeText(y), " but x has ", ShapeText(x),
                   "; stack tensors of one shape");
}

int64_t CoresOf(const PackPlan& plan) {
  return std::visit([](const auto& split) { return split.cores; }, plan.split);
}

// Plans that agree in this are no real alternatives to each other.
auto KindOf(const PackPlan& plan) {
  const auto* split = std::get_if<RowSplit>(&plan.split);
  return split != nullptr
             ? std::tuple(split->rows.paired ? 1 : 2, split->rows.width, split->cores)
             : std::tuple(0, std::get<WordSplit>(plan.split).tile_words, CoresOf(plan));
}

// The symbols of a variant that are not in the struct, with their values for `plan`.
std::vector<std::pair<const char*, int64_t>> ReportedOf(const PackPlan& plan, const PackJob& job,
                                                        const Chip& chip) {
  const auto* rows = std::get_if<RowSplit>(&plan.split);
  const int64_t moved_bytes = 4 * job.outer * job.inner * job.element_bytes;
  std::vector<std::pair<const char*, int64_t>> values = {
      {"cores", CoresOf(plan)},
      {"extent", rows != nullptr ? rows->rows.count : job.outer},
      {"cycles", plan.cycles},
      {"roofline", moved_bytes / MachineOf(chip).gm_bytes_per_cycle}};
  for (size_t i = 0; i < kPackPipes.size(); ++i)
    values.emplace_back(kPackPipes.at(i), plan.pipe_cycles.at(i));
  return values;
}

std::vector<std::string> PackInputNames(const Chip& chip) {
  std::vector<std::string> names;
  for (const Field& field : PackV2Fields()) {
    for (const Expr& value : field.values) names.push_back(value.name());
  }
  for (const auto& [name, unused] : ReportedOf({}, {}, chip)) names.emplace_back(name);
  return names;
}

std::vector<int64_t> PackInputs(const PackPlan& plan, const PackJob& job, const Chip& chip) {
  const int64_t elements = job.outer * job.inner;
  const auto* rows = std::get_if<RowSplit>(&plan.split);
  std::vector<int64_t> values =
      rows != nullptr ? PackV2Values(*rows, elements)
                      : PackV2Values(std::get<WordSplit>(plan.split), elements, job.element_bytes);
  for (const auto& [unused, value] : ReportedOf(plan, job, chip)) values.push_back(value);
  return values;
}

Variant PackVariant(int64_t key, const TensorType& x, size_t axis, const Chip& chip) {
  // A chip without DataCopyPad needs a kernel built with plain copies.
  const std::string identity =
      absl::StrCat(NameOf(x.dtype), chip.has_data_copy_pad ? "" : " plain copies");
  Variant variant{.struct_name = "PackV2TilingData",
                  .identity = [identity] { return std::string(identity); }};
  TuningSpace& space = variant.space;
  space.minimize = Expr::Symbol("cycles");
  space.block_dim = Expr::Symbol("cores");
  space.tiling_key = key;
  space.fields = PackV2Fields();
  space.timing = Timing{.lower_bound_cycles = Expr::Symbol("roofline")};
  for (const char* pipe : kPackPipes) space.timing->pipes.push_back({pipe, Expr::Symbol(pipe)});

  const int64_t element_bytes = BytesOf(x.dtype);
  const auto queue = [](const char* name, const Expr& bytes) {
    return Container{.name = name, .copies = 2, .tensor_bytes = {bytes}};
  };
  if (key == kRowsKey) {
    const Expr rows = Expr::Symbol("core_tile_s1") * element_bytes;
    variant.name = "pack_normal";
    space.containers = {queue("x", rows * Expr::Symbol("x2")),
                        queue("y", rows * Expr::Symbol("y2"))};
    space.tile_elements = Expr::Symbol("x2");
    space.grids = {{.axes = {{"rows", Expr::Symbol("extent"), 1}}, .cores = space.block_dim}};
    return variant;
  }
  const absl::Span<const Expr> shape = x.shape;
  const Expr words = Expr::Symbol("ubPartDataNum");
  const Expr bytes = words * kPackWordBytes;
  variant.name = "pack_last";
  variant.guard = Or(Equal(Fold(ExprOp::kMin, shape, 1), 0),
                     And(Equal(Product(shape.subspan(axis)) * element_bytes, kPackWordBytes),
                         Equal(Product(shape.first(axis)) % kPackBlockWords, 0)));
  variant.unguarded = "it interleaves only runs of 4 B, and only a multiple of 8 of them";
  space.containers = {queue("x", bytes), queue("y", bytes), queue("z", 2 * bytes)};
  space.tile_elements = 2 * bytes / element_bytes;
  space.grids = {{.axes = {{"words", Expr::Symbol("extent"), words}}, .cores = space.block_dim}};
  return variant;
}

Shape BothShapes(Shape x, const Shape& y) {
  x.insert(x.end(), y.begin(), y.end());
  return x;
}

// A variant's place is its key.
class PackV2Kernel final : public VariantKernel {
 public:
  PackV2Kernel(TensorType x, Shape y, size_t axis, const Chip& chip)
      : VariantKernel({.dims = SymbolsOf(BothShapes(x.shape, y)), .is_shortlist = true}, chip),
        x_(std::move(x)),
        y_(std::move(y)),
        axis_(axis),
        extents_(dims(), BothShapes(x_.shape, y_)) {
    for (const int64_t key : {kWordsKey, kRowsKey}) {
      AddVariant(PackVariant(key, x_, axis, chip), PackInputNames(chip));
    }
    CompileGuards();
  }

  absl::StatusOr<v1::TileResponse> Solve(absl::Span<const int64_t> dims, const v1::Options& options,
                                         Effort& effort) const override {
    if (!options.pin().empty()) {
      return Malformed("options.pin",
                       "PackV2 has no variables; use maxCores, maxTileElements or tilingKey");
    }
    if (options.buffer_copies() == 1) {
      return Malformed("options.bufferCopies",
                       "the PackV2 kernel always double-buffers; leave it out");
    }
    TS_RETURN_IF_ERROR(JobFor(dims, options).status());
    v1::Options open = options;
    open.clear_buffer_copies();
    return VariantKernel::Solve(dims, open, effort);
  }

  // Mostly the two variants' fields, with their symbols and code.
  int64_t RetainedBytes() const override { return 128 * 1024; }

 private:
  absl::StatusOr<PackJob> JobFor(absl::Span<const int64_t> dims, const v1::Options& options) const {
    const auto limit = [](int64_t option) {
      return option == 0 ? std::numeric_limits<int64_t>::max() : option;
    };
    PackJob job{.outer = 1,
                .inner = 1,
                .element_bytes = BytesOf(x_.dtype),
                .max_cores = std::min(limit(options.max_cores()), chip().vector_cores),
                .max_tile_elements = limit(options.max_tile_elements()),
                .wanted = std::max(options.top_k(), 1)};
    const auto extents = extents_.Evaluate(dims);
    const size_t rank = y_.size();
    int64_t moved_bytes = 4 * job.element_bytes;
    bool empty = false;
    bool overflow = false;
    for (size_t i = 0; i < rank; ++i) {
      const int64_t extent = *extents[x_.shape[i]];
      if (extent != *extents[y_[i]]) {
        return Malformed("kernel.packV2.y", "has size ", *extents[y_[i]], " on axis ", i,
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

  absl::StatusOr<std::vector<PackPlan>> PlansOf(const Contender& contender,
                                                const PackJob& job) const {
    return contender.variant == kWordsKey ? PlanWords(job, chip()) : PlanRows(job, chip());
  }

  std::vector<Winner> FindBest(const Query& query, absl::Span<const Contender> tier,
                               size_t wanted) const override {
    const PackJob job = *JobFor(query.dims, query.options);
    std::vector<PackPlan> plans;
    for (const Contender& contender : tier) {
      const auto own = PlansOf(contender, job);
      if (own.ok()) plans.insert(plans.end(), own->begin(), own->end());
    }
    query.effort.candidates += std::ssize(plans);
    // Key 1 idles safely if it is launched anyway, and takes less of UB.
    const auto rank_of = [&](const PackPlan& plan) {
      const size_t key = plan.split.index();
      return Rank{plan.cycles, job.outer == 0 && key == kWordsKey ? 1 : 0, key};
    };
    std::vector<Winner> winners;
    while (winners.size() < wanted && !plans.empty()) {
      const PackPlan best = *std::ranges::min_element(
          plans, {}, [&](const PackPlan& plan) { return std::pair(rank_of(plan), KindOf(plan)); });
      winners.push_back({std::ranges::find(tier, best.split.index(), &Contender::variant),
                         rank_of(best), PackInputs(best, job, chip())});
      std::erase_if(plans, [&](const PackPlan& plan) { return KindOf(plan) == KindOf(best); });
    }
    return winners;
  }

  absl::Status WhyNone(const Query& query, const Contender& contender) const override {
    const PackJob job = *JobFor(query.dims, query.options);
    TS_RETURN_IF_ERROR(PlansOf(contender, job).status());
    const PackPlan idle =
        contender.variant == kWordsKey ? PackPlan{kIdleWords} : PackPlan{kIdleRows};
    v1::Plan smallest;
    TS_RETURN_IF_ERROR(writer(contender.variant)
                           .MakePlan(PackInputs(idle, job, chip()), /*brief=*/false, smallest));
    return RefuseOverflowing(smallest, {});
  }

  TensorType x_;
  Shape y_;
  size_t axis_;
  Readout extents_;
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
