#include "core/schedule/program.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "core/expr/text.h"
#include "core/space/occupancy.h"

namespace tilesmith {
namespace {

using StepList = google::protobuf::RepeatedPtrField<v1::Step>;

constexpr int64_t kMaxInlineSize = 24;

class ProgramWriter {
 public:
  explicit ProgramWriter(const Schedule& schedule) : schedule_(schedule), names_(schedule.names) {}

  v1::Program Write() {
    program_.set_core_index(core_.name());
    WriteTensors();
    WriteBuffers();
    for (size_t index = 0; index < schedule_.steps.size(); ++index) {
      nest_ = &schedule_.partition.nests[index];
      tiling_ = &schedule_.tiling.nests[index];
      steps_ = &schedule_.steps[index];
      places_ = &schedule_.allocation.places[index];
      WriteTiles();
      while (program_.stages_size() <= nest_->stage) program_.add_stages();
      WriteNest(*program_.mutable_stages(nest_->stage)->mutable_steps());
    }
    return std::move(program_);
  }

 private:
  void DefineGlobally(const std::string& name, std::string value) {
    v1::Definition& definition = *program_.add_definitions();
    definition.set_name(name);
    definition.set_value(std::move(value));
  }

  void DefineNamedParts(const Expr& expr) {
    if (expr.op() == ExprOp::kNamed) {
      if (defined_.insert(expr.name()).second)
        DefineGlobally(expr.name(), Print(WithShortArguments(expr.args()[0])));
      return;
    }
    for (const Expr& arg : expr.args()) DefineNamedParts(arg);
  }

  // Long formulas of the dims, as from slices of slices, become definitions, so that every
  // expression stays within the API's own limits on length and depth.
  Expr Abridged(const Expr& expr) {
    if (expr.size() <= kMaxInlineSize) return expr;
    if (const auto known = abridged_.find(expr); known != abridged_.end()) return known->second;
    Expr result = WithShortArguments(expr);
    const auto is_local = [&](const std::string& name) { return locals_.contains(name); };
    if (result.size() > kMaxInlineSize && std::ranges::none_of(SymbolsOf({result}), is_local)) {
      result = Expr::Named(names_.Name(absl::StrCat("term", abridged_.size())), result);
    }
    return abridged_[expr] = result;
  }

  Expr WithShortArguments(const Expr& expr) {
    if (expr.size() <= kMaxInlineSize) return expr;
    const auto args = expr.args();
    const Expr first = Abridged(args[0]);
    const Expr second = Abridged(args[1]);
    return args.size() == 3 ? Select(first, second, Abridged(args[2]))
                            : Expr::Binary(expr.op(), first, second);
  }

  std::string Text(const Expr& expr) { return Print(WithShortArguments(expr)); }

  std::string Print(const Expr& expr) {
    DefineNamedParts(expr);
    return ToString(expr);
  }

  // Defines `wanted` as `value`, and returns a symbol that does not keep `value` alive.
  Expr Global(const std::string& wanted, const Expr& value) {
    if (value.op() <= ExprOp::kNamed) return value;
    Expr symbol = names_.Symbol(wanted);
    DefineGlobally(symbol.name(), Text(value));
    return symbol;
  }

  void Define(const Expr& symbol, const Expr& value, StepList& steps) {
    v1::Definition& definition = *steps.Add()->mutable_define();
    definition.set_name(symbol.name());
    locals_.insert(symbol.name());
    definition.set_value(Text(value));
  }

  StepList& OpenLoop(const Expr& index, const Expr& begin, const Expr& end, StepList& steps) {
    v1::Loop& loop = *steps.Add()->mutable_loop();
    loop.set_index(index.name());
    locals_.insert(index.name());
    loop.set_begin(Text(begin));
    loop.set_end(Text(end));
    return *loop.mutable_steps();
  }

  std::string TensorName(TensorId id) const { return program_.tensors(id).name(); }
  std::string TileName(TileId id) const { return program_.tiles(first_tile_ + id).name(); }

  void WriteTensors() {
    Expr workspace_end;
    int workspaces = 0;
    for (const DeviceTensor& source : schedule_.partition.tensors) {
      v1::GlobalTensor& tensor = *program_.add_tensors();
      tensor.set_role(source.role);
      tensor.set_dtype(std::string(NameOf(source.dtype)));
      tensor.set_elements(Text(source.elements));
      if (source.role == v1::GlobalTensor::ROLE_WORKSPACE) {
        tensor.set_name(absl::StrCat("workspace", workspaces++));
        const Expr offset = Global(tensor.name() + "_offset", workspace_end);
        tensor.set_offset_bytes(Text(offset));
        workspace_end = offset + WorkspaceBytesOf(source);
      } else {
        tensor.set_name(absl::StrCat(
            source.role == v1::GlobalTensor::ROLE_INPUT ? "input" : "output", source.position));
        tensor.set_position(source.position);
      }
    }
  }

  // In the order of the plan's occupancy, where all of these have one alignment.
  void WriteBuffers() {
    const Allocation& allocation = schedule_.allocation;
    const ScopeUse scope = OccupancyOf({.containers = allocation.buffers,
                                        .builtin_bytes = schedule_.builtin_bytes,
                                        .reserved_bytes = schedule_.reserved_bytes})[0];
    Expr end;
    for (size_t i = 0; i < scope.buffers.size(); ++i) {
      const BufferUse& use = scope.buffers[i];
      const Expr offset = Global(use.name + "_offset", end);
      const Expr bytes = Global(use.name + "_bytes", use.bytes);
      v1::LocalBuffer& buffer = *program_.add_buffers();
      buffer.set_name(use.name);
      buffer.set_position(i < allocation.positions.size() ? allocation.positions[i]
                                                          : v1::LocalBuffer::POSITION_RESERVED);
      buffer.set_offset_bytes(Text(offset));
      buffer.set_bytes(Text(bytes));
      buffer.set_copies(Text(use.copies));
      end = offset + bytes * use.copies;
    }
  }

  void WriteTiles() {
    first_tile_ = program_.tiles_size();
    advanced_.assign(steps_->tiles.size(), false);
    for (size_t id = 0; id < steps_->tiles.size(); ++id) {
      const Tile& source = steps_->tiles[id];
      const bool is_scratch = source.layout == nullptr;
      v1::LocalTile& tile = *program_.add_tiles();
      tile.set_name(absl::StrCat(is_scratch ? "scratch" : "t", first_tile_ + id));
      tile.set_dtype(std::string(NameOf(source.dtype)));
      tile.set_buffer(schedule_.allocation.buffers[(*places_)[id].buffer].name);
      tile.set_offset_bytes(Text((*places_)[id].offset_bytes));
      tile.set_bytes(Text(is_scratch ? Max(source.bytes, kScratchFloorBytes)
                                     : Align(source.bytes, kBlockBytes)));
    }
  }

  // Defines the start and size of each of `axes` from `index`, which counts their tiles.
  void DefineTile(const AxisList& axes, Expr index, StepList& steps) {
    for (size_t place = axes.size(); place-- > 0;) {
      const AxisTiling& axis = tiling_->axes[axes[place]];
      Define(axis.start, (place == 0 ? index : index % axis.tiles) * axis.tile, steps);
      Define(axis.size, Min(axis.tile, nest_->axes[axes[place]].extent - axis.start), steps);
      index = index / axis.tiles;
    }
  }

  void WriteNest(StepList& stage) {
    const Expr item = names_.Symbol("item");
    const Expr first = core_ * tiling_->items / schedule_.tiling.cores;
    StepList& body =
        OpenLoop(item, first, (core_ + 1) * tiling_->items / schedule_.tiling.cores, stage);
    if (nest_->split) Define(part_, item % tiling_->parts, body);
    DefineTile(tiling_->dealt, item / tiling_->parts, body);
    for (const Section& section : steps_->sections) {
      StepList* steps = &body;
      if (section.pace == Pace::kReused) {
        v1::Branch& branch = *body.Add()->mutable_branch();
        branch.set_condition(Text(Or(Equal(item, first), Equal(item % tiling_->reuse_period, 0))));
        steps = branch.mutable_steps();
      } else if (section.pace == Pace::kPass) {
        const Expr trip = names_.Symbol("trip");
        const Expr& trips = tiling_->looped_tiles;
        steps = nest_->split ? &OpenLoop(trip, part_ * trips / tiling_->parts,
                                         (part_ + 1) * trips / tiling_->parts, body)
                             : &OpenLoop(trip, 0, trips, body);
        DefineTile(tiling_->looped, trip, *steps);
      }
      for (const Step& step : section.steps) WriteStep(step, *steps);
    }
  }

  void WriteStep(const Step& step, StepList& steps) {
    ForEachTile(step, [&](TileId tile, bool /*is_written*/) {
      if (!(*places_)[tile].advances || advanced_[tile]) return;
      advanced_[tile] = true;
      steps.Add()->set_advance(program_.tiles(first_tile_ + tile).buffer());
    });
    if (const auto* call = std::get_if<CallStep>(&step)) {
      WriteCall(*call, *steps.Add()->mutable_call());
    } else {
      WriteTransfer(std::get<TransferStep>(step), steps);
    }
  }

  void WriteTransfer(const TransferStep& source, StepList& outer) {
    const Access& access = source.op->access;
    const Layout& layout = *steps_->tiles[source.tile].layout;
    StepList* steps = &outer;
    std::vector<Expr> within(nest_->axes.size());
    Expr tile_offset;
    for (size_t depth = 0; depth < source.loops.size(); ++depth) {
      const AxisId axis = source.loops[depth];
      within[axis] = names_.Symbol(absl::StrCat("i", depth));
      steps = &OpenLoop(within[axis], 0, tiling_->axes[axis].size, *steps);
      tile_offset += within[axis] * layout.StrideOf(axis);
    }
    const auto place_of = [&](const Affine& address) {
      Expr place;
      for (const auto& [axis, coefficient] : address.terms) {
        const Expr index = tiling_->axes[axis].start + within[axis];
        if (!index.Is(0)) place += index * coefficient;
      }
      return place + address.offset;
    };
    Expr offset = place_of(access.address);
    if (!access.part_stride.Is(0)) offset += part_ * access.part_stride;
    for (const Lookup& lookup : access.lookups) {
      const Expr index = names_.Symbol(absl::StrCat("index", reads_++));
      v1::IndexRead& read = *steps->Add()->mutable_read();
      read.set_name(index.name());
      locals_.insert(index.name());
      read.set_tensor(TensorName(lookup.tensor));
      read.set_offset(Text(place_of(lookup.address)));
      offset += Select(Less(index, 0), index + lookup.choices, index) * lookup.stride;
    }
    Expr row_elements = 1;
    for (const AxisId axis : source.run) row_elements *= tiling_->axes[axis].size;

    v1::Step& step = *steps->Add();
    v1::Transfer& transfer =
        source.op->action == Action::kLoad ? *step.mutable_load() : *step.mutable_store();
    transfer.set_tensor(TensorName(access.tensor));
    transfer.set_tensor_offset(Text(offset));
    transfer.set_tensor_pitch(Text(source.rows ? access.address.CoefficientOf(*source.rows) : 0));
    transfer.set_tile(TileName(source.tile));
    transfer.set_tile_offset(Text(tile_offset));
    transfer.set_tile_pitch(Text(source.rows ? layout.StrideOf(*source.rows) : 0));
    transfer.set_rows(Text(source.rows ? tiling_->axes[*source.rows].size : 1));
    transfer.set_row_elements(Text(row_elements));
    transfer.set_whole_blocks(CopiesWholeBlocks(source.op->dtype, schedule_.chip));
  }

  void WriteView(const TileView& source, v1::View& view) {
    view.set_tile(TileName(source.tile));
    view.set_offset(Text(source.offset));
    for (const Expr& stride : source.strides) view.add_strides(Text(stride));
  }

  void WriteCall(const CallStep& source, v1::Call& call) {
    call.set_op(std::string(InfoOf(source.op).name));
    for (const Expr& extent : source.extents) call.add_extents(Text(extent));
    for (const TileView& output : source.outputs) WriteView(output, *call.add_outputs());
    for (const auto& input : source.inputs) {
      v1::Operand& operand = *call.add_inputs();
      if (const auto* view = std::get_if<TileView>(&input)) {
        WriteView(*view, *operand.mutable_view());
      } else if (const auto& scalar = std::get<Scalar>(input); scalar.integer) {
        operand.set_int_value(Text(*scalar.integer));
      } else {
        operand.set_value(scalar.real);
      }
    }
    for (const TileId tile : source.scratch) call.add_scratch(TileName(tile));
    for (const int place : source.reduced_places) call.add_reduced_axes(place);
    call.set_accumulate(source.accumulate);
    if (source.index_base) call.set_index_base(Text(*source.index_base));
    if (source.table_extent) call.set_table_extent(Text(*source.table_extent));
    if (source.op == Op::kLeakyRelu) call.set_alpha(source.attributes->alpha);
    if (source.op == Op::kGelu) call.set_approximate(source.attributes->approximate);
    call.set_form(source.form);
  }

  const Schedule& schedule_;
  const Namer& names_;
  const Expr core_ = names_.Symbol("core");
  const Expr part_ = names_.Symbol("part");
  v1::Program program_;
  absl::flat_hash_set<std::string> defined_;
  absl::flat_hash_set<std::string> locals_ = {core_.name()};  // Names that definitions cannot use.
  absl::flat_hash_map<Expr, Expr> abridged_;
  int reads_ = 0;

  // The nest in hand.
  const Nest* nest_ = nullptr;
  const NestTiling* tiling_ = nullptr;
  const NestSteps* steps_ = nullptr;
  const std::vector<TilePlace>* places_ = nullptr;
  int first_tile_ = 0;
  std::vector<bool> advanced_;
};

}  // namespace

v1::Program WriteProgram(const Schedule& schedule) { return ProgramWriter(schedule).Write(); }

}  // namespace tilesmith
