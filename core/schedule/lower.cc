// Each op goes to the outermost loop that can hold it. With serial axes an item alternates between
// its own steps and passes over their tiles: pass k finishes the reductions that wait for k others,
// and computes again whatever they need of the full tile.
#include "core/schedule/lower.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <iterator>
#include <stdexcept>
#include <utility>
#include <vector>

#include "core/schedule/calls.h"
#include "core/schedule/tile_builder.h"
#include "core/schedule/transfers.h"

namespace tilesmith {
namespace {

class NestLowering {
 public:
  NestLowering(const Nest& nest, const NestTiling& tiling, const Chip& chip,
               absl::FunctionRef<std::string(const Value&)> label_of, ir::SizeEstimator& typical,
               ir::Program& program)
      : nest_(nest),
        tiling_(tiling),
        program_(program),
        label_of_(label_of),
        tiles_(nest, tiling, chip, program),
        transfers_(tiles_, typical),
        state_(nest.ops.size()),
        serial_(SetOf(tiling.serial)) {
    for (OpId id = 0; id < std::ssize(nest.ops); ++id) {
      const NestOp& op = nest.ops[id];
      const bool only_copies = op.action == Action::kStore || op.action == Action::kConcat ||
                               op.action == Action::kSlice || op.action == Action::kBestValue;
      for (const OpId input : op.inputs) {
        state_[input].feeds_calls |= !only_copies;
        state_[id].depth = std::max(state_[id].depth, state_[input].depth + 1);
        state_[id].passes_before = std::max(state_[id].passes_before, state_[input].passes_before);
      }
      if (op.action == Action::kReduce && serial_ != 0) ++state_[id].passes_before;
    }
  }

  // Call it once, before AppendToStage or TileBody.
  std::optional<MissingCall> LowerOps() {
    passes_.resize(std::ranges::max(state_, {}, &State::passes_before).passes_before + 1);
    for (pass_ = 0; pass_ < std::ssize(passes_); ++pass_) {
      for (OpId id = 0; id < std::ssize(nest_.ops); ++id) {
        if (nest_.ops[id].action == Action::kStore && state_[id].passes_before == pass_) Store(id);
      }
      for (OpId id = 0; id < std::ssize(nest_.ops); ++id) {
        if (nest_.ops[id].action == Action::kReduce && state_[id].passes_before == pass_ + 1)
          ValueOf(id);
      }
    }
    if (tiles_.missing_call()) return MissingCall{*tiles_.missing_call(), needs_missing_call_};
    return std::nullopt;
  }

  void AppendToStage() {
    if (std::ssize(program_.stages) <= nest_.stage) program_.stages.resize(nest_.stage + 1);
    program_.stages[nest_.stage].push_back({ItemLoop()});
  }

  ir::Block TileBody() { return std::move(passes_[0].before); }

 private:
  struct State {
    bool feeds_calls = false;
    int depth = 0;
    int passes_before = 0;
    std::vector<OnChip> results;  // The op's own value is the last.
    int pass = 0;                 // In which they were made.
  };

  struct Pass {
    ir::Block before;
    ir::Block body;
    std::vector<OpId> loads;
  };

  ir::Block& BlockOf(const NestOp& op) {
    const AxisSet loops = nest_.LoopsOf(op.axes);
    if ((loops & serial_) != 0) return passes_[pass_].body;
    const bool is_invariant = tiling_.reuse != 0 && (loops & tiling_.reuse) == 0;
    return is_invariant ? hoisted_ : passes_[pass_].before;
  }

  OpInput InputOf(OpId id) {
    const NestOp& op = nest_.ops[id];
    if (op.action == Action::kConstant) return Literal{op.dtype, op.value->scalar};
    return ValueOf(id);
  }

  // The longest chain goes first, so that the others' tiles do not wait through it.
  std::vector<OpInput> InputsOf(const NestOp& op) {
    auto order = op.inputs;
    std::ranges::stable_sort(order, std::greater(),
                             [&](OpId input) { return state_[input].depth; });
    for (const OpId input : order) InputOf(input);
    std::vector<OpInput> inputs;
    inputs.reserve(op.inputs.size());
    for (const OpId input : op.inputs) inputs.push_back(InputOf(input));
    return inputs;
  }

  OnChip ValueOf(OpId id) {
    const NestOp& op = nest_.ops[id];
    State& state = state_[id];
    if (state.results.empty() || (state.pass != pass_ && (nest_.LoopsOf(op.axes) & serial_) != 0)) {
      state.results = Lower(id, BlockOf(op));
      state.pass = pass_;
    }
    const std::string label =
        op.value != nullptr ? label_of_(*op.value) : program_.tensors[op.access.tensor].label;
    Label(state.results.back(), label);
    // A reduction's results are not whole until its pass is over.
    if (state.feeds_calls && pass_ >= state.passes_before) {
      state.results.back() = tiles_.ForCalls(state.results.back(), op.axes, BlockOf(op));
      Label(state.results.back(), label);
    }
    if (tiles_.missing_call() && needs_missing_call_ == nullptr) needs_missing_call_ = op.value;
    return state.results.back();
  }

  void Label(const OnChip& value, const std::string& label) {
    std::string& own = program_.tiles[value.tile].label;
    if (own.empty()) own = label;
  }

  std::vector<OnChip> Lower(OpId id, ir::Block& block) {
    const NestOp& op = nest_.ops[id];
    ir::Block* before_pass = serial_ != 0 ? &passes_[pass_].before : nullptr;
    ir::Block& each_tile = serial_ != 0 ? passes_[pass_].body : passes_[pass_].before;
    switch (op.action) {
      case Action::kLoad:
        return {Load(id, block)};
      case Action::kCompute:
        return {LowerElementwise(tiles_, op, InputsOf(op), block)};
      case Action::kIota:
        return {LowerIota(tiles_, op, block)};
      case Action::kReduce:
        if (op.value->op == Op::kTopK) {
          const Expr is_first = Equal(program_.names.Symbol("trip"), FirstTrip());
          return LowerTopK(tiles_, op, InputsOf(op), is_first, before_pass, each_tile);
        }
        return LowerReduction(tiles_, op, InputsOf(op), before_pass, each_tile);
      case Action::kReduceOnCore:
        return LowerReduction(tiles_, op, InputsOf(op), &first_item_, each_tile);
      case Action::kScan:
        return {LowerScan(tiles_, op, InputsOf(op), before_pass, each_tile)};
      case Action::kBestValue:
        ValueOf(op.inputs[0]);
        return {state_[op.inputs[0]].results.front()};
      case Action::kConcat:
        return {LowerConcat(tiles_, op, [&](size_t i) { return InputOf(op.inputs[i]); }, block)};
      case Action::kSlice:
        return {LowerSlice(op, ValueOf(op.inputs[0]))};
      case Action::kGather:
        return {LowerGather(tiles_, op, InputsOf(op), block)};
      case Action::kOperand:
      case Action::kProduct:
        throw std::logic_error("a vector core was given the cube's work");
      case Action::kConstant:
      case Action::kStore:
        break;
    }
    return {tiles_.Fill({op.dtype, op.value->scalar}, op.axes, block)};
  }

  OnChip Load(OpId id, ir::Block& block) {
    // Comparing each load with all before it would take quadratic time.
    constexpr size_t kLoadsCompared = 16;
    using Reread = ir::Transfer::Reread;
    std::vector<OpId>& loads = passes_[pass_].loads;
    const bool overlaps = std::ranges::any_of(
        absl::MakeConstSpan(loads).last(std::min(loads.size(), kLoadsCompared)),
        [&](OpId other) { return transfers_.Overlaps(nest_.ops[id], nest_.ops[other]); });
    loads.push_back(id);
    const Reread reread = overlaps                     ? Reread::kOfThisTurn
                          : state_[id].results.empty() ? Reread::kNo
                                                       : Reread::kOfEarlierPass;
    return transfers_.Load(nest_.ops[id], reread, block);
  }

  void Store(OpId id) {
    const NestOp& op = nest_.ops[id];
    const OpInput input = InputOf(op.inputs[0]);
    const auto* tile = std::get_if<OnChip>(&input);
    const bool ends_core = nest_.ops[op.inputs[0]].action == Action::kReduceOnCore;
    ir::Block& block = ends_core ? last_item_ : BlockOf(op);
    transfers_.Store(op, tile != nullptr ? *tile : Spread(tiles_, input, op.axes, block), block);
  }

  // A loop over the tiles of `axes`, which `count` counts. Its body defines their starts and sizes.
  ir::Loop TileLoop(ir::Loop loop, const AxisList& axes, Expr count) const {
    for (const AxisId axis : axes) loop.axes.push_back(tiling_.axes[axis]);
    for (size_t place = axes.size(); place-- > 0;) {
      const ir::TiledAxis& axis = loop.axes[place];
      loop.body.push_back(
          {ir::Let{axis.start, (place == 0 ? count : count % axis.tiles) * axis.tile}});
      loop.body.push_back({ir::Let{axis.size, Min(axis.tile, axis.extent - axis.start)}});
      count = count / axis.tiles;
    }
    for (AxisId id = 0; id < std::ssize(nest_.axes); ++id) {
      const Axis& axis = nest_.axes[id];
      if (!axis.shift || !Has(SetOf(axes), axis.base)) continue;
      const ir::TiledAxis& window = tiling_.axes[id];
      const ir::TiledAxis& base = tiling_.axes[axis.base];
      loop.body.push_back({ir::Let{window.start, WindowStart(axis, base)}});
      loop.body.push_back({ir::Let{window.size, WindowSize(axis, base, window.start)}});
    }
    return loop;
  }

  Expr FirstTrip() const {
    return nest_.split ? program_.names.Symbol("part") * tiling_.serial_tiles / tiling_.parts : 0;
  }

  ir::Loop PassLoop(ir::Block body) const {
    const Expr part = program_.names.Symbol("part");
    const Expr trip = program_.names.Symbol("trip");
    const Expr& trips = tiling_.serial_tiles;
    ir::Loop loop = TileLoop({.kind = ir::Loop::Kind::kSerial,
                              .index = trip,
                              .begin = FirstTrip(),
                              .end = nest_.split ? (part + 1) * trips / tiling_.parts : trips},
                             tiling_.serial, trip);
    AppendTo(loop.body, std::move(body));
    return loop;
  }

  ir::Loop ItemLoop() {
    const Expr item = program_.names.Symbol("item");
    ir::Loop loop = TileLoop({.kind = ir::Loop::Kind::kDistributed,
                              .index = item,
                              .begin = program_.core * tiling_.items / program_.cores,
                              .end = (program_.core + 1) * tiling_.items / program_.cores,
                              .parts = tiling_.parts},
                             tiling_.distributed, item / tiling_.parts);
    if (nest_.split)
      loop.body.push_back({ir::Let{program_.names.Symbol("part"), item % tiling_.parts}});
    const auto all_axes = static_cast<int>(tiling_.distributed.size());
    if (!first_item_.empty())
      loop.body.push_back({ir::Branch{Equal(item, loop.begin), all_axes, std::move(first_item_)}});
    if (!hoisted_.empty()) {
      Expr period = tiling_.parts;
      for (const AxisId axis : nest_.Ordered(tiling_.reuse)) period *= tiling_.axes[axis].tiles;
      const Expr is_new = tiling_.reuse == SetOf(tiling_.distributed) ? 0 : Equal(item % period, 0);
      loop.body.push_back({ir::Branch{Or(Equal(item, loop.begin), is_new),
                                      std::popcount(tiling_.reuse), std::move(hoisted_)}});
    }
    for (Pass& pass : passes_) {
      AppendTo(loop.body, std::move(pass.before));
      if (!pass.body.empty()) loop.body.push_back({PassLoop(std::move(pass.body))});
    }
    if (!last_item_.empty()) {
      // With fewer items than cores, the cores that have one are not the first.
      const Expr part = Select(Less(tiling_.items, program_.cores), item, program_.core);
      last_item_.insert(last_item_.begin(), {ir::Let{program_.names.Symbol("part"), part}});
      loop.body.push_back({ir::Branch{Equal(item + 1, loop.end), all_axes, std::move(last_item_)}});
    }
    return loop;
  }

  const Nest& nest_;
  const NestTiling& tiling_;
  ir::Program& program_;
  absl::FunctionRef<std::string(const Value&)> label_of_;
  TileBuilder tiles_;
  TransferBuilder transfers_;
  std::vector<State> state_;
  AxisSet serial_;
  ir::Block hoisted_;  // Runs only when the distributed axes that it varies along move.
  ir::Block first_item_;
  ir::Block last_item_;
  std::vector<Pass> passes_;
  int pass_ = 0;
  const Value* needs_missing_call_ = nullptr;
};

}  // namespace

std::optional<MissingCall> LowerNest(const Nest& nest, const NestTiling& tiling, const Chip& chip,
                                     absl::FunctionRef<std::string(const Value&)> label_of,
                                     ir::SizeEstimator& typical, ir::Program& program) {
  NestLowering lowering(nest, tiling, chip, label_of, typical, program);
  std::optional<MissingCall> missing = lowering.LowerOps();
  if (!missing) lowering.AppendToStage();
  return missing;
}

std::optional<MissingCall> LowerTile(const Nest& nest, const NestTiling& tiling, const Chip& chip,
                                     absl::FunctionRef<std::string(const Value&)> label_of,
                                     ir::SizeEstimator& typical, ir::Program& program,
                                     ir::Block& block) {
  NestLowering lowering(nest, tiling, chip, label_of, typical, program);
  std::optional<MissingCall> missing = lowering.LowerOps();
  AppendTo(block, lowering.TileBody());
  return missing;
}

}  // namespace tilesmith
