#include "core/cost/price.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/base/error.h"
#include "core/cost/machine.h"
#include "core/cost/vector_cost.h"

namespace tilesmith {
namespace {

// Describes a nest's statements to the cost model.
class NestPricer {
 public:
  NestPricer(const ir::Program& program, const Chip& chip, const Machine& machine,
             const ir::Loop& nest)
      : program_(program),
        chip_(chip),
        machine_(machine),
        work_{.distributed = nest.axes,
              .parts = nest.parts,
              .cores = program.cores,
              .items_on_core = nest.turns_on_core,
              .buffer_copies = program.copies,
              .item_waits = 0} {
    for (const ir::Statement& statement : nest.body) {
      const auto* loop = statement.As<ir::Loop>();
      if (loop != nullptr && loop->kind == ir::Loop::Kind::kSerial) work_.serial = loop->axes;
    }
    for (const auto* axes : {&work_.distributed, &work_.serial}) {
      ir::BindFullTile(*axes, full_tile_);
      ir::BindExtents(*axes, whole_);
    }
    AddItem(nest.body);
  }

  const NestWork& work() const { return work_; }
  // The part of its traffic with device memory that no variable changes.
  const Expr& fixed_bytes() const { return fixed_bytes_; }

 private:
  struct Place {
    LoopLevel level = LoopLevel::kItem;
    size_t hoisted_over = 0;  // So many of the fastest distributed axes.
    Expr calls = 1;
    Expr one_in = 1;
  };

  // Without double buffering, each stretch of copies between two passes waits for its data once.
  void AddItem(const ir::Block& body) {
    bool has_waited = false;
    for (const ir::Statement& statement : body) {
      const size_t copies_before = work_.copies.size();
      const auto* loop = statement.As<ir::Loop>();
      const auto* branch = statement.As<ir::Branch>();
      if (branch != nullptr && branch->once_for_axes) {
        AddHoisted(*branch);
      } else if (loop != nullptr && loop->kind == ir::Loop::Kind::kSerial) {
        for (const ir::Statement& inner : loop->body) Add(inner, {LoopLevel::kPass});
        work_.pass_waits += work_.copies.size() > copies_before ? 1 : 0;
        has_waited = false;
      } else {
        Add(statement, {});
        if (work_.copies.size() > copies_before && !std::exchange(has_waited, true))
          ++work_.item_waits;
      }
    }
  }

  void AddHoisted(const ir::Branch& branch) {
    const size_t axes = *branch.once_for_axes;
    if (axes < work_.distributed.size()) {
      work_.reuse_period = work_.parts;
      for (const ir::TiledAxis& axis : absl::MakeConstSpan(work_.distributed).last(axes))
        *work_.reuse_period *= axis.tiles;
    }
    for (const ir::Statement& inner : branch.body) Add(inner, {LoopLevel::kHoisted, axes});
  }

  void Add(const ir::Statement& statement, Place place) {
    if (const auto* compute = statement.As<ir::Compute>()) {
      for (const auto& [count, cycles, when] : compute->cost)
        work_.calls.push_back({place.level, {count / place.one_in, cycles, when}});
    } else if (const auto* transfer = statement.As<ir::Transfer>()) {
      AddTransfer(*transfer, place);
    } else if (const ir::Block* body = statement.body()) {
      if (const auto* loop = statement.As<ir::Loop>()) place.calls *= loop->end - loop->begin;
      if (const auto* branch = statement.As<ir::Branch>()) place.one_in *= branch->one_in;
      for (const ir::Statement& inner : *body) Add(inner, place);
    }
  }

  Expr WasteOf(const ir::Transfer& transfer, int64_t width) const {
    if (transfer.row_elements.Is(1)) return machine_.line_bytes;
    std::vector<Expr> offsets = {transfer.address.base * width, transfer.tensor_pitch * width};
    Expr between_tiles;
    for (const auto& [index, stride, along_row] : transfer.address.terms) {
      if (!along_row) {
        offsets.push_back(stride * width);
        continue;
      }
      const ir::TiledAxis* axis = AxisThatStartsAt(index);
      // The cube's blocks start at multiples of their size, from the start of their patch.
      if (axis != nullptr && !axis->on_ladder && work_.items_on_core) {
        offsets.push_back(axis->tile * stride * width);
        if (!axis->restarts.Is(0)) offsets.push_back(axis->restarts * stride * width);
        continue;
      }
      if (axis == nullptr || !axis->on_ladder) return machine_.line_bytes;
      // Of a stride's factors, only the powers of two help.
      const int64_t step = std::max<int64_t>(std::abs(stride.constant().value_or(1)), 1);
      const Expr waste = WastedBytesBetweenTiles(machine_, axis->tile, width * (step & -step));
      between_tiles = between_tiles.Is(0) ? waste : Max(between_tiles, waste);
    }
    Expr waste = WastedBytes(machine_, offsets);
    if (between_tiles.Is(0)) return waste;
    return waste.Is(0) ? between_tiles : Max(waste, between_tiles);
  }

  const ir::TiledAxis* AxisThatStartsAt(const Expr& index) const {
    for (const auto* axes : {&work_.distributed, &work_.serial}) {
      const auto found = std::ranges::find(*axes, index, &ir::TiledAxis::start);
      if (found != axes->end()) return &*found;
    }
    return nullptr;
  }

  // An axis of single indices has no size for a transfer to vary by, but may move its address.
  static bool StepsThrough(const ir::Transfer& transfer, const ir::TiledAxis& axis) {
    return axis.size.Is(1) &&
           std::ranges::count(transfer.address.terms, axis.start, &ir::Address::Term::index) > 0;
  }

  Expr MatricesOf(const ir::Transfer& transfer) const {
    Expr matrices = 1;
    for (const ir::TiledAxis& axis : work_.distributed)
      matrices *= StepsThrough(transfer, axis) ? axis.extent : 1;
    return matrices;
  }

  // How often the loops around a transfer of `elements` run it on the same ones.
  Expr RepeatsOf(const ir::Transfer& transfer, const Expr& elements, const Place& place) const {
    Expr repeats = 1;
    const auto add = [&](absl::Span<const ir::TiledAxis> axes) {
      for (const ir::TiledAxis& axis : axes)
        repeats *= VariesAlong(elements, axis) || StepsThrough(transfer, axis) ? 1 : axis.tiles;
    };
    add(absl::MakeConstSpan(work_.distributed)
            .first(work_.distributed.size() - place.hoisted_over));
    if (place.level == LoopLevel::kPass) add(work_.serial);
    return repeats;
  }

  // L2 serves an element's later reads if all that is read in between takes at most half of it.
  Expr TimesFromDeviceMemory(const ir::Transfer& transfer, const Place& place, int64_t width) {
    using Reread = ir::Transfer::Reread;
    if (transfer.reread == Reread::kInRing) return 0;
    if (!transfer.is_load()) {
      if (place.level == LoopLevel::kHoisted) return work_.cores;
      return place.level == LoopLevel::kItem ? work_.parts : 1;
    }
    if (transfer.reread == Reread::kOfThisTurn) return 0;
    const Expr elements = place.calls * transfer.rows * transfer.row_elements;
    const Expr reads = RepeatsOf(transfer, elements, place);
    const int64_t room = chip_.l2_bytes / 2 / width;
    Expr times = reads.Is(1) ? 1 : Select(LessEqual(whole_(elements), room), Min(reads, 1), reads);
    if (transfer.reread == Reread::kNo) return times;
    ir::SymbolMap in_item;
    ir::BindFullTile(work_.distributed, in_item);
    ir::BindExtents(work_.serial, in_item);
    return Less(room, work_.cores * in_item(elements)) * times;
  }

  void AddTransfer(const ir::Transfer& transfer, const Place& place) {
    const int64_t width = BytesOf(program_.tensors[transfer.tensor].dtype);
    CopyWork copy{
        .level = place.level,
        .is_store = !transfer.is_load(),
        .element_bytes = width,
        .calls = place.calls,
        .rows = transfer.rows,
        .row_elements = transfer.row_elements,
        .wasted_bytes = WasteOf(transfer, width),
        .times_from_gm = TimesFromDeviceMemory(transfer, place, width) * MatricesOf(transfer)};
    const Expr& pitch = transfer.tensor_pitch;
    if (!transfer.rows.Is(1) && ir::SameValue(whole_(transfer.row_elements), pitch)) {
      copy.rows_adjoin = And(Equal(whole_(transfer.tile_pitch), pitch),
                             LessEqual(pitch, full_tile_(transfer.row_elements)));
    }
    const Expr elements = whole_(copy.calls * copy.rows * copy.row_elements) * copy.times_from_gm;
    const auto is_dim = [&](const std::string& name) { return program_.names.IsDim(name); };
    if (std::ranges::all_of(SymbolsOf({elements}), is_dim)) fixed_bytes_ += elements * width;
    work_.copies.push_back(std::move(copy));
  }

  const ir::Program& program_;
  const Chip& chip_;
  const Machine& machine_;
  NestWork work_;
  Expr fixed_bytes_;
  ir::SymbolMap full_tile_;
  ir::SymbolMap whole_;
};

template <typename Time>
Expr SumOf(const std::vector<Time>& times, Expr Time::* part) {
  std::vector<Expr> terms;
  terms.reserve(times.size());
  for (const Time& time : times) terms.push_back(time.*part);
  return Sum(terms);
}

class ProgramPricer {
 public:
  ProgramPricer(const ir::Program& program, const Chip& chip)
      : program_(program), chip_(chip), machine_(MachineOf(chip)) {}

  absl::StatusOr<Price> Run(absl::Span<const CubeNestWork> cube_nests, WorkBudget& budget) {
    for (const ir::Block& stage : program_.stages) {
      first_of_stage_.push_back(nests_.size());
      for (const ir::Statement& nest : stage) TS_RETURN_IF_ERROR(AddVectorNest(nest, budget));
    }
    for (const CubeNestWork& work : cube_nests) {
      AddCubeNest(work);
      TS_RETURN_IF_ERROR(budget.Spend(std::ssize(work.loads)));
    }
    const Expr launch =
        LaunchCycles(machine_, program_.uses_cube_cores() ? program_.cube_cores : program_.cores,
                     std::ssize(program_.stages));
    Price price{SumOf(nests_, &NestTime::total) + launch,
                {{"memory", SumOf(nests_, &NestTime::memory)}},
                Sum(fixed_bytes_) / machine_.gm_bytes_per_cycle};
    if (program_.uses_cube_cores()) {
      price.pipes.insert(price.pipes.end(), {{"cube_load", SumOf(cubes_, &CubeNestTime::load)},
                                             {"cube_move", SumOf(cubes_, &CubeNestTime::move)},
                                             {"cube", SumOf(cubes_, &CubeNestTime::cube)},
                                             {"cube_store", SumOf(cubes_, &CubeNestTime::store)}});
    }
    if (program_.uses_vector_cores()) {
      price.pipes.insert(price.pipes.end(), {{"load", SumOf(nests_, &NestTime::load)},
                                             {"vector", SumOf(nests_, &NestTime::vector)},
                                             {"store", SumOf(nests_, &NestTime::store)}});
    }
    price.pipes.push_back({"launch", launch + Setup()});
    return price;
  }

 private:
  int64_t Setup() const {
    return program_.uses_cube_cores() ? SetupCycles(program_.uses_vector_cores(), chip_) : 0;
  }

  // It is one distributed loop, or has some inside the loops over the cube's blocks.
  absl::Status AddVectorNest(const ir::Statement& nest, WorkBudget& budget) {
    std::vector<NestTime> loops;
    int64_t effort = 0;
    ir::ForEachStatement(nest, [&](const ir::Statement& statement) {
      const auto* loop = statement.As<ir::Loop>();
      if (loop == nullptr || loop->kind != ir::Loop::Kind::kDistributed) return;
      const NestPricer pricer(program_, chip_, machine_, *loop);
      const NestWork& work = pricer.work();
      effort += std::ssize(work.calls);
      fixed_bytes_.push_back(pricer.fixed_bytes());
      loops.push_back(TimeOf(machine_, work));
    });
    nests_.push_back({.memory = SumOf(loops, &NestTime::memory),
                      .load = SumOf(loops, &NestTime::load),
                      .vector = SumOf(loops, &NestTime::vector),
                      .store = SumOf(loops, &NestTime::store),
                      .core = SumOf(loops, &NestTime::core),
                      .total = SumOf(loops, &NestTime::total)});
    return budget.Spend(effort);
  }

  void AddCubeNest(const CubeNestWork& work) {
    const auto sums =
        std::ranges::find(program_.buffers, ir::Buffer::Kind::kSums, &ir::Buffer::kind);
    const int64_t setup = cubes_.empty() ? Setup() : 0;
    const CubeNestTime& cube =
        cubes_.emplace_back(TimeOf(work, program_.copies, sums->copies, chip_));
    NestTime& nest = work.vector_nest ? nests_[first_of_stage_[work.stage] + *work.vector_nest]
                                      : nests_.emplace_back();
    const Expr core =
        work.vector_nest ? PairedCycles(cube.core, nest.core, work.handovers) : cube.core;
    nest.memory += work.gm_bytes / machine_.gm_bytes_per_cycle;
    // No byte moves while the two sides of a mixed kernel are set up.
    const int64_t mixed = setup == 0 ? 0 : setup - SetupCycles(false, chip_);
    nest.total = Max(core + setup, nest.memory + mixed) + cube.overlap_loss;
  }

  const ir::Program& program_;
  const Chip& chip_;
  Machine machine_;
  std::vector<NestTime> nests_;
  std::vector<size_t> first_of_stage_;  // Places in `nests_`.
  std::vector<CubeNestTime> cubes_;
  std::vector<Expr> fixed_bytes_;
};

}  // namespace

absl::StatusOr<Price> PriceOf(const ir::Program& program, absl::Span<const CubeNestWork> cube_nests,
                              const Chip& chip, WorkBudget& budget) {
  return ProgramPricer(program, chip).Run(cube_nests, budget);
}

}  // namespace tilesmith
