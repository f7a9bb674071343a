// Each op goes to the slowest section that can hold it. With looped axes an item alternates between
// its own steps and passes over the loop: pass k finishes the reductions that wait for k others,
// and computes again whatever they need of the full tile.
#include "core/schedule/emit.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/graph/scratch.h"
#include "core/schedule/step_builder.h"

namespace tilesmith {
namespace {

constexpr int64_t kLibraryReserveBytes = 8192;
constexpr int64_t kGatherCacheBytes = 32768;

Scalar IdentityOf(Op op, DType dtype) {
  if (op == Op::kReduceSum || op == Op::kReduceProd)
    return {.integer = op == Op::kReduceProd ? 1 : 0};
  const bool lowest = op != Op::kReduceMin;
  if (IsFloat(dtype)) return {.real = std::numeric_limits<double>::infinity() * (lowest ? -1 : 1)};
  if (lowest) return {.integer = LowestOf(dtype)};
  return {.integer = dtype == DType::kUint64 ? -1 : HighestOf(dtype)};  // -1 wraps to all ones.
}

class Emitter {
 public:
  Emitter(const Nest& nest, const NestTiling& tiling, const Chip& chip, NestSteps& steps)
      : nest_(nest),
        tiling_(tiling),
        chip_(chip),
        steps_(steps),
        builder_(nest, tiling, chip, steps),
        state_(nest.ops.size()),
        looped_(SetOf(tiling.looped)) {
    for (OpId id = 0; id < std::ssize(nest.ops); ++id) {
      const NestOp& op = nest.ops[id];
      for (const OpId input : op.inputs) {
        ++state_[input].uses;
        state_[id].depth = std::max(state_[id].depth, state_[input].depth + 1);
        state_[id].passes_before = std::max(state_[id].passes_before, state_[input].passes_before);
      }
      if (op.action == Action::kReduce && looped_ != 0) ++state_[id].passes_before;
    }
  }

  void Run() {
    const int passes = std::ranges::max(state_, {}, &State::passes_before).passes_before + 1;
    steps_.sections.resize(2 * passes + 1);
    steps_.sections[0].pace = Pace::kReused;
    for (pass_ = 0; pass_ < passes; ++pass_) {
      PassSection().pace = Pace::kPass;
      for (OpId id = 0; id < std::ssize(nest_.ops); ++id) {
        const NestOp& op = nest_.ops[id];
        if (op.action == Action::kStore && state_[id].passes_before == pass_) {
          builder_.Store(op, Operand(op.inputs[0], op.axes, op, SectionOf(op)), SectionOf(op));
        }
      }
      for (OpId id = 0; id < std::ssize(nest_.ops); ++id) {
        if (nest_.ops[id].action == Action::kReduce && state_[id].passes_before == pass_ + 1)
          Reduce(id);
      }
    }
    std::erase_if(steps_.sections, [](const Section& section) { return section.steps.empty(); });
    CountFixedBytes();
  }

 private:
  struct State {
    int uses = 0;
    int depth = 0;
    int passes_before = 0;
    std::optional<TileId> tile;
    int pass = 0;  // In which `tile` was made.
    TileId best_value = 0;
  };

  Section& ItemSection() { return steps_.sections[2 * pass_ + 1]; }
  Section& PassSection() { return steps_.sections[2 * pass_ + 2]; }

  Section& SectionOf(const NestOp& op) {
    if ((op.axes & looped_) != 0) return PassSection();
    return tiling_.reuse != 0 && (op.axes & tiling_.reuse) == 0 ? steps_.sections[0]
                                                                : ItemSection();
  }

  bool IsConstant(OpId id) const { return nest_.ops[id].action == Action::kConstant; }

  TileId TileOf(OpId id) {
    const NestOp& op = nest_.ops[id];
    State& state = state_[id];
    if (state.tile && (state.pass == pass_ || (op.axes & looped_) == 0)) return *state.tile;
    // The longest chain goes first, so that the others' tiles do not wait through it.
    auto inputs = op.inputs;
    std::ranges::stable_sort(inputs, std::greater(),
                             [&](OpId input) { return state_[input].depth; });
    for (const OpId input : inputs) {
      if (!IsConstant(input) && op.action != Action::kConcat) TileOf(input);
    }
    state.tile = Make(id, SectionOf(op));
    state.pass = pass_;
    return *state.tile;
  }

  TileId Make(OpId id, Section& section) {
    const NestOp& op = nest_.ops[id];
    switch (op.action) {
      case Action::kLoad:
        return builder_.Load(op, state_[id].tile.has_value(), section);
      case Action::kReduce:
        return Reduce(id);
      case Action::kBestValue:
        return state_[op.inputs[0]].best_value;
      case Action::kTranspose:
        return Transpose(op, section);
      case Action::kConcat:
        return Concat(op, section);
      case Action::kSlice:
        return Slice(op, section);
      case Action::kGather:
        return Gather(op, section);
      default:
        return Elementwise(op, section);
    }
  }

  // The tile of `id`, with all of `axes`, for `user`.
  TileId Operand(OpId id, AxisSet axes, const NestOp& user, Section& section) {
    const NestOp& op = nest_.ops[id];
    if (IsConstant(id))
      return builder_.Fill(op.value->scalar, op.dtype,
                           builder_.LayoutOf(axes, user.before_transpose), section);
    return builder_.Expand(TileOf(id), axes, user.before_transpose, section);
  }

  TileId NewResult(const NestOp& op) {
    return builder_.NewTile(op.dtype, builder_.LayoutOf(op.axes, op.before_transpose));
  }

  // Whether one operand is a block of rows that repeats along the leading axes of the other.
  bool BroadcastsInline(const NestOp& op, const Layout& layout) const {
    if ((InfoOf(op.value->op).traits & kInlineBroadcast) == 0 || !layout.padded) return false;
    const AxisSet smaller = nest_.ops[op.inputs[0]].axes & nest_.ops[op.inputs[1]].axes;
    const bool has_full =
        nest_.ops[op.inputs[0]].axes == op.axes || nest_.ops[op.inputs[1]].axes == op.axes;
    return has_full && smaller != 0 && smaller != op.axes &&
           std::ranges::is_partitioned(layout.axes,
                                       [&](AxisId axis) { return !Has(smaller, axis); });
  }

  TileId Elementwise(const NestOp& op, Section& section) {
    const Op name = op.value->op;
    const Layout& layout = builder_.LayoutOf(op.axes, op.before_transpose);
    const bool inline_broadcast = BroadcastsInline(op, layout);
    const bool all_constant =
        std::ranges::all_of(op.inputs, [&](OpId input) { return IsConstant(input); });
    absl::InlinedVector<std::variant<TileView, Scalar>, 2> inputs;
    for (const OpId input : op.inputs) {
      const bool needs_tile = inputs.empty() && (all_constant || name == Op::kWhere);
      if (IsConstant(input) && !needs_tile) {
        inputs.emplace_back(nest_.ops[input].value->scalar);
      } else if (inline_broadcast) {
        inputs.emplace_back(builder_.ViewOf(TileOf(input), layout.axes));
      } else {
        inputs.emplace_back(TileView{Operand(input, op.axes, op, section), 0, {1}});
      }
    }
    const TileId result = NewResult(op);
    CallStep call = inline_broadcast ? builder_.CallOver(name, layout.axes, result)
                                     : builder_.FlatCall(name, result);
    call.inputs = std::move(inputs);
    call.attributes = op.value;
    call.head_cycles = HeadCycles(name, op.value->approximate);

    const NestOp& last = nest_.ops[op.inputs.back()];
    const CallShape shape{
        last.dtype, op.dtype, {&layout.elements, 1}, last.axes == 0, op.axes == 0};
    builder_.AddScratch(call, ScratchOf(name, shape, chip_));
    const DType wider = BytesOf(last.dtype) > BytesOf(op.dtype) ? last.dtype : op.dtype;
    StepBuilder::AddLabour(call, layout, CyclesPerElement(name, wider, op.value->approximate));
    if (inline_broadcast) {
      // It is issued once for each row, or once for each 256 B column of up to 255 rows.
      const Expr rows =
          Product(absl::MakeConstSpan(layout.extents).first(layout.extents.size() - 1));
      const Expr columns = CeilDiv(layout.extents.back(), kRepeatBytes / BytesOf(op.dtype));
      call.labour.push_back({.cycles = static_cast<double>(std::exchange(call.head_cycles, 0)),
                             .count = Min(rows, columns * CeilDiv(rows, kMaxRepeats))});
    }
    section.steps.emplace_back(std::move(call));
    return result;
  }

  TileId Reduce(OpId id) {
    const NestOp& op = nest_.ops[id];
    const Op name = op.value->op;
    const bool accumulate = looped_ != 0;
    Section& section = accumulate ? PassSection() : ItemSection();
    const Layout& kept = builder_.LayoutOf(op.axes, false);
    const Layout& full = builder_.LayoutOf(nest_.LoopAxes(), false);
    const DType dtype = nest_.ops[op.inputs[0]].dtype;
    absl::InlinedVector<std::variant<TileView, Scalar>, 2> inputs;
    for (const OpId input : op.inputs)
      inputs.emplace_back(builder_.ViewOf(Operand(input, full.set, op, section), full.axes));
    const auto result = [&](DType type, const Scalar& identity) {
      return accumulate ? builder_.Fill(identity, type, kept, ItemSection())
                        : builder_.NewTile(type, kept);
    };
    CallStep call = builder_.CallOver(
        name, full.axes, state_[id].best_value = result(dtype, IdentityOf(name, dtype)));
    call.inputs = std::move(inputs);
    call.accumulate = accumulate;

    ReduceShape shape{1, 1, nest_.axes[full.axes.back()].reduced};
    for (int place = 0; place < std::ssize(full.axes); ++place) {
      const bool reduced = nest_.axes[full.axes[place]].reduced;
      (reduced ? shape.reduced : shape.kept) *= full.extents[place];
      if (reduced) call.reduced_places.push_back(place);
    }
    if (name == Op::kArgMax) {
      call.outputs.push_back(builder_.ViewOf(result(DType::kInt64, {.integer = 0}), full.axes));
      if (op.inputs.size() == 1)
        call.index_base = tiling_.axes[full.axes[call.reduced_places[0]]].start;
    }
    // The 950's kernels work inside a source that nothing else reads.
    const NestOp& source = nest_.ops[op.inputs[0]];
    const bool consumes_source = chip_.arch == kArch950 && name != Op::kArgMax &&
                                 state_[op.inputs[0]].uses == 1 && source.axes == full.set;
    const ReduceScratch scratch = ScratchOfReduction(name, dtype, shape, nest_.split);
    if (!consumes_source) builder_.AddScratch(call, scratch.for_call);
    for (const Expr& bytes : scratch.for_loop) builder_.AddScratch(call, bytes, Home::kLoopScratch);

    // Each row ends in one more whole-repeat reduction, of 7 cycles.
    constexpr double kCyclesPerRow = 7;
    StepBuilder::AddLabour(call, full, ReductionCyclesPerElement(name, dtype, shape.along_rows));
    if (shape.along_rows) StepBuilder::AddRowLabour(call, full.axes, kCyclesPerRow);
    if (accumulate) call.head_cycles += HeadCycles(Op::kAdd);
    state_[id].tile = call.outputs.back().tile;
    section.steps.emplace_back(std::move(call));
    return *state_[id].tile;
  }

  TileId Transpose(const NestOp& op, Section& section) {
    const TileId source = TileOf(op.inputs[0]);
    const TileId result = NewResult(op);
    const Layout& layout = builder_.LayoutOf(result);
    CallStep call = builder_.CallOver(Op::kTranspose, layout.axes, result);
    call.inputs = {builder_.ViewOf(source, layout.axes)};
    builder_.AddScratch(
        call, ScratchOf(Op::kTranspose, {op.dtype, op.dtype, {&layout.payload, 1}}, chip_));
    // It reads one padded form and writes the other.
    for (const TileId side : {source, result}) {
      StepBuilder::AddLabour(call, builder_.LayoutOf(side),
                             CyclesPerElement(Op::kTranspose, op.dtype));
    }
    section.steps.emplace_back(std::move(call));
    return result;
  }

  TileId Concat(const NestOp& op, Section& section) {
    const TileId result = NewResult(op);
    const Layout& layout = builder_.LayoutOf(result);
    const AxisId joined = op.own_axes[0];
    const Expr stride = layout.StrideOf(joined);
    std::vector<Expr> widths;
    for (size_t i = 1; i < op.own_axes.size(); ++i)
      widths.push_back(nest_.axes[op.own_axes[i]].extent * stride);
    const bool joins_whole_rows = layout.padded && joined != layout.axes.back();
    const auto scratch = joins_whole_rows ? std::nullopt : ScratchOfConcat(op.dtype, widths, chip_);
    Expr offset;
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      const AxisId part = op.own_axes[i + 1];
      AxisList axes = layout.axes;
      std::ranges::replace(axes, joined, part);
      const TileId source =
          IsConstant(op.inputs[i]) ? Operand(op.inputs[i], 0, op, section) : TileOf(op.inputs[i]);
      CallStep call = builder_.CallOver(Op::kCopy, axes, result);
      call.outputs[0] = {result, offset, layout.strides};
      call.inputs = {builder_.ViewOf(source, axes)};
      builder_.AddScratch(call, scratch);
      builder_.AppendCopy(std::move(call), axes, section);
      offset += widths[i];
    }
    return result;
  }

  TileId Slice(const NestOp& op, Section& section) {
    const TileId source = TileOf(op.inputs[0]);
    const TileId result = NewResult(op);
    const AxisList& axes = builder_.LayoutOf(result).axes;
    const Expr stride = builder_.LayoutOf(source).StrideOf(op.own_axes[1]);
    TileView view = builder_.ViewOf(source, axes);
    view.offset = op.value->start * stride;
    view.strides[std::ranges::find(axes, op.own_axes[0]) - axes.begin()] = op.value->step * stride;
    CallStep call = builder_.CallOver(Op::kCopy, axes, result);
    call.inputs = {std::move(view)};
    builder_.AppendCopy(std::move(call), axes, section);
    return result;
  }

  TileId Gather(const NestOp& op, Section& section) {
    const AxisId choices = op.own_axes[0];
    const AxisId innermost = nest_.OrderFor(op.before_transpose).back();
    const TileId table =
        Operand(op.inputs[0], nest_.ops[op.inputs[0]].axes | Only(choices), op, section);
    const TileId picks =
        Operand(op.inputs[1], nest_.ops[op.inputs[1]].axes | Only(innermost), op, section);
    const TileId result = NewResult(op);
    const Layout& layout = builder_.LayoutOf(result);
    CallStep call = builder_.CallOver(Op::kGather, layout.axes, result);
    TileView rows = builder_.ViewOf(table, layout.axes);
    rows.strides.back() = 0;
    call.inputs = {std::move(rows), builder_.ViewOf(picks, layout.axes)};
    call.table_extent = nest_.axes[choices].extent;
    builder_.AddScratch(call, ScratchOfGather(op.dtype, builder_.DTypeOf(picks), *call.table_extent,
                                              layout.extents.back(), chip_));
    StepBuilder::AddLabour(call, layout, CyclesPerElement(Op::kGather, op.dtype));
    StepBuilder::AddRowLabour(call, layout.axes, static_cast<double>(call.head_cycles));
    section.steps.emplace_back(std::move(call));
    return result;
  }

  // The vendor's kernels keep each constant operand in a block, as they do one for Rsqrt and for
  // Not.
  void CountFixedBytes() {
    const auto uses = [&](const auto& matches) {
      return std::ranges::any_of(nest_.ops, [&](const NestOp& op) {
        return op.value != nullptr && matches(op.value->op);
      });
    };
    int64_t blocks = std::ranges::count(nest_.ops, Action::kConstant, &NestOp::action);
    for (const Op special : {Op::kRsqrt, Op::kNot})
      blocks += uses([&](Op op) { return op == special; }) ? 1 : 0;
    steps_.builtin_bytes = blocks * kBlockBytes;
    if (uses([](Op op) { return (InfoOf(op).traits & kNeedsReserve) != 0; }))
      steps_.reserved_bytes = kLibraryReserveBytes;
    if (chip_.arch == kArch950 && nest_.Does(Action::kGather))
      steps_.reserved_bytes += kGatherCacheBytes;
  }

  const Nest& nest_;
  const NestTiling& tiling_;
  const Chip& chip_;
  NestSteps& steps_;
  StepBuilder builder_;
  std::vector<State> state_;
  AxisSet looped_;
  int pass_ = 0;
};

}  // namespace

double ReductionCyclesPerElement(Op op, DType dtype, bool along_rows) {
  // Across rows it is an elementwise op; ArgMax compares, and selects twice.
  return along_rows ? CyclesPerElement(op, dtype)
                    : CyclesPerElement(Op::kAdd, dtype) * (op == Op::kArgMax ? 3 : 1);
}

void EmitSteps(const Nest& nest, const NestTiling& tiling, const Chip& chip, NestSteps& steps) {
  Emitter(nest, tiling, chip, steps).Run();
}

}  // namespace tilesmith
