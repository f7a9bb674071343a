// The cube's side of an attention; softmax.h has the vector cores'. A block's queries stay in L1,
// and keys and values come in a *slab* at a time.
#include "core/schedule/lower_attention.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "core/schedule/attention_blocks.h"
#include "core/schedule/block_product.h"
#include "core/schedule/softmax.h"
#include "core/schedule/transfers.h"
#include "core/target/cube.h"

namespace tilesmith {
namespace {

// Slabs of such multiples keep their scores' rows aligned in the ring.
constexpr int64_t kSlabMultiple = 64;
constexpr int64_t kMaxSlab = 512;
// One copy of a slab takes at most about this share of L1.
constexpr int64_t kSlabsInL1 = 7;

class AttentionCube {
 public:
  explicit AttentionCube(const AttentionBlocks& blocks)
      : blocks_(blocks),
        context_(blocks.context),
        product_(blocks.nest.product.value()),
        dtype_(blocks.Operand(0).dtype),
        depth_(Max(product_.depth, 1)),
        rows_(blocks.members.size * blocks.queries.size) {
    const Chip& chip = context_.chip;
    const Expr& copies = context_.program.copies;
    const Expr in_l0c = chip.l0c_bytes / 2 / BytesOf(DType::kFloat32) / blocks.padded_rows;
    const Expr in_l1 = chip.l1_bytes / kSlabsInL1 / BytesOf(dtype_) /
                       Max(Align(depth_, kFractalRows), blocks.padded_width);
    const Expr most = Min(in_l0c, Min(in_l1, kMaxSlab)) / kSlabMultiple * kSlabMultiple;
    slab_ = context_.Named("slab_keys", Min(Max(most, kFractalRows), blocks.keys.tile));
    queries_ = {dtype_, false, blocks.padded_rows, depth_, copies};
    keys_ = {dtype_, false, slab_, depth_, copies};
    weights_ = {dtype_, false, blocks.padded_rows, slab_, copies};
    values_ = {dtype_, true, blocks.padded_width, slab_, copies};
    queries_.Place(Panel::Queue::kQueries, context_);
    keys_.Place(Panel::Queue::kRight, context_);
    weights_.Place(Panel::Queue::kLeft, context_);
    values_.Place(Panel::Queue::kRight, context_);
    const Expr whole_depth = Align(depth_, kFractalRows);
    score_step_ = context_.Named("score_step", LongestStep(queries_, keys_, whole_depth, chip));
    value_step_ = context_.Named("value_step", LongestStep(weights_, values_, slab_, chip));
  }

  ir::Statement Statement() const {
    return blocks_.Walk(context_.program.core, {LoadQueries(), Scores(), Values(), {}});
  }

  CubeNestWork Work() const {
    const Expr& cores = context_.program.cube_cores;
    const Expr heads = blocks_.batch.extent * blocks_.head.extent;
    const Expr all_rows = heads * blocks_.members.extent * blocks_.queries.extent;
    const Expr seen = Align(blocks_.mean_keys, kFractalRows);
    const Expr rows = blocks_.members.tile * blocks_.queries.tile;
    const Expr parts = blocks_.part.extent;
    const Expr row_sum = AtLeastEvenShare(blocks_.turns * rows, all_rows * parts, cores);
    const Expr padded_sum =
        AtLeastEvenShare(blocks_.turns * blocks_.padded_rows, all_rows * parts, cores);
    const Expr key_sum = AtLeastEvenShare(blocks_.turns * seen, heads * KeysRead(), cores);
    const Expr slabs = CeilDiv(seen, slab_);
    const Expr slab_sum = blocks_.turns * slabs;
    const Expr& stretches = blocks_.mean_stretches;
    const Expr& width = blocks_.ExtentOf(kWidthAxis);
    const int64_t bytes = BytesOf(dtype_);
    const Expr busy = Max(Min(cores, blocks_.items), 1);
    const Expr is_lone = Equal(context_.program.copies, 1);
    const auto cache_loads = [&](size_t operand, const Panel& panel, const Expr& row) {
      const Expr at_once = Min(slab_, product_.page_sizes[operand - 1].value_or(slab_));
      const Expr pitch = PitchOf(operand);
      return OperandLoads{{.bytes = key_sum * (row * bytes),
                           .missed_bytes = heads * KeysRead() * row * bytes / busy,
                           .calls = blocks_.turns * CeilDiv(seen, at_once) *
                                    panel.CallsFor(at_once, pitch, context_),
                           .row_bytes = row * bytes,
                           .pitch_bytes = pitch * bytes},
                          operand == 1 ? slab_ * row * bytes : 0,
                          is_lone};
    };
    const auto ring_stores = [&](const Expr& columns, const Expr& row, const Expr& count) {
      const int64_t float_bytes = BytesOf(DType::kFloat32);
      return BlockStores{{.bytes = row_sum * columns * float_bytes,
                          .row_bytes = row * float_bytes,
                          .pitch_bytes = row * float_bytes},
                         count};
    };
    const Expr query_bytes = all_rows * depth_ * bytes;
    return {.multiplies = {{.dtype = dtype_,
                            .area = padded_sum * seen,
                            .left_lines = padded_sum * slabs,
                            .right_lines = key_sum,
                            .depth = depth_,
                            .steps = slab_sum * CeilDiv(depth_, score_step_)},
                           {.dtype = dtype_,
                            .area = padded_sum * blocks_.padded_width,
                            .left_lines = padded_sum,
                            .right_lines = blocks_.turns * blocks_.padded_width,
                            .depth = seen,
                            .steps = blocks_.turns * StepsIn(seen, slab_, value_step_)}},
            .loads = {{{.bytes = row_sum * (depth_ * bytes),
                        .missed_bytes = query_bytes / busy,
                        .calls = blocks_.turns * (StacksInOneLoad() ? 1 : blocks_.members.tile),
                        .row_bytes = depth_ * bytes,
                        .pitch_bytes = depth_ * bytes},
                       rows * depth_ * bytes,
                       is_lone},
                      cache_loads(1, keys_, depth_),
                      cache_loads(2, values_, Max(width, 1)),
                      {{.bytes = row_sum * seen * bytes,
                        .calls = slab_sum,
                        .row_bytes = slab_ * bytes,
                        .pitch_bytes = slab_ * bytes},
                       0,
                       is_lone}},
            .stores = {ring_stores(seen, slab_, slab_sum),
                       ring_stores(stretches * blocks_.padded_width, blocks_.padded_width,
                                   blocks_.turns * stretches)},
            .gm_bytes = query_bytes + heads * KeysRead() * (depth_ + width) * bytes,
            .stage = blocks_.nest.stage,
            .handovers = stretches};
  }

 private:
  // By any query of one head.
  Expr KeysRead() const {
    const Expr& keys = blocks_.ExtentOf(kKeyAxis);
    return blocks_.value.is_causal ? Min(keys, blocks_.queries.extent) : keys;
  }

  bool StacksInOneLoad() const { return blocks_.queries.extent.Is(1); }

  Expr PitchOf(size_t operand) const {
    const Affine& address = blocks_.Operand(operand).access.address;
    const Expr row = operand == 1 ? depth_ : blocks_.ExtentOf(kWidthAxis);
    return Has(address.axes(), kKeyAxis) ? address.CoefficientOf(kKeyAxis) : row;
  }

  // At the block's batch and head, and so many places along one or two other axes.
  Expr OffsetIn(const Affine& address,
                std::initializer_list<std::pair<AxisId, Expr>> places) const {
    Expr offset = address.offset;
    const auto add = [&](AxisId axis, const Expr& place) {
      if (Has(address.axes(), axis)) offset += place * address.CoefficientOf(axis);
    };
    add(kBatchAxis, blocks_.batch.start);
    add(kHeadAxis, blocks_.head.start);
    for (const auto& [axis, place] : places) add(axis, place);
    return offset;
  }

  ir::Block LoadQueries() const {
    const Access& access = blocks_.Operand(0).access;
    const auto load = [&](const Expr& member, AxisId along, const Expr& count) {
      const Expr offset = OffsetIn(access.address, {{kMemberAxis, blocks_.members.start + member},
                                                    {kQueryAxis, blocks_.queries.start}});
      ir::MatrixLoad rows =
          queries_.Load(access.tensor, offset, access.address.CoefficientOf(along), count, depth_);
      rows.tile_row = member * count;
      return ir::Statement{rows};
    };
    const Expr member = context_.Symbol("member");
    return {AdvanceTo(queries_.tile, context_.program),
            StacksInOneLoad() ? load(0, kMemberAxis, blocks_.members.size)
                              : ir::Statement{ir::Loop{
                                    .index = member,
                                    .end = blocks_.members.size,
                                    .body = {load(member, kQueryAxis, blocks_.queries.size)}}}};
  }

  // `count` rows of k or v from `first` on, with a load for each page that they touch.
  void LoadSlab(size_t operand, const Panel& panel, const Expr& first, const Expr& count,
                ir::Block& block) const {
    const Access& access = blocks_.Operand(operand).access;
    block.push_back(AdvanceTo(panel.tile, context_.program));
    ir::MatrixLoad load{.tensor = access.tensor,
                        .pitch = PitchOf(operand),
                        .tile = panel.tile,
                        .rows = count,
                        .columns = operand == 1 ? depth_ : blocks_.ExtentOf(kWidthAxis)};
    ir::Block* inner = &block;
    Expr page;
    Expr in_page = first;
    if (const auto& size = product_.page_sizes[operand - 1]) {
      page = context_.Symbol("page");
      block.push_back(
          {ir::Loop{.index = page, .begin = first / *size, .end = CeilDiv(first + count, *size)}});
      inner = block.back().body();
      const Expr from = context_.Define("page_key", Max(first, page * *size), *inner);
      load.rows = Min(first + count, (page + 1) * *size) - from;
      load.tile_row = from - first;
      in_page = from - page * *size;
    }
    load.offset = OffsetIn(access.address, {{kPageAxis, page}, {kKeyAxis, in_page}});
    for (size_t place = 0; place < access.lookups.size(); ++place) {
      const Lookup& lookup = access.lookups[place];
      const Expr index = context_.Symbol(absl::StrCat("page_id", place));
      const bool is_written = context_.program.tensors[lookup.tensor].role != TensorRole::kInput;
      inner->push_back({ir::IndexRead{index, lookup.tensor,
                                      OffsetIn(lookup.address, {{kPageAxis, page}}), is_written}});
      load.offset += NearestEntry(index, lookup) * lookup.stride;
    }
    inner->push_back({std::move(load)});
  }

  ir::Block Scores() const {
    const ir::TiledAxis& keys = blocks_.keys;
    ir::Loop slabs{.index = context_.Symbol("slab"), .end = CeilDiv(keys.size, slab_)};
    const Expr first = context_.Define("slab_start", slabs.index * slab_, slabs.body);
    const Expr count = context_.Define("slab_size", Min(slab_, keys.size - first), slabs.body);
    const auto load = [&](const Expr& /*start*/, const Expr& /*size*/, ir::Block& block) {
      LoadSlab(1, keys_, keys.start + first, count, block);
    };
    AppendBlockProduct(
        {.left = {queries_, rows_},
         .right = {keys_, count, load},
         .depth = depth_,
         .chunk = depth_,
         .step = score_step_,
         .store = {blocks_.scores,
                   blocks_.FirstRowOfSlot(context_.program.core) * keys.tile + first, keys.tile}},
        context_, slabs.body);
    return {{std::move(slabs)}, {ir::SetCoreFlag{ir::CoreFlag::kScoresStored, ir::Pipe::kFix}}};
  }

  ir::Block Values() const {
    const ir::TiledAxis& keys = blocks_.keys;
    const Expr top = blocks_.FirstRowOfSlot(context_.program.core);
    const auto load_weights = [&](const Expr& start, const Expr& size, ir::Block& block) {
      block.push_back(AdvanceTo(weights_.tile, context_.program));
      block.push_back(
          {weights_.Load(blocks_.weights, top * keys.tile + start, keys.tile, rows_, size)});
    };
    const auto load_values = [&](const Expr& start, const Expr& size, ir::Block& block) {
      LoadSlab(2, values_, keys.start + start, size, block);
    };
    ir::Block block = {{ir::WaitCoreFlag{ir::CoreFlag::kWeightsStored}}};
    AppendBlockProduct({.left = {weights_, rows_, load_weights},
                        .right = {values_, blocks_.ExtentOf(kWidthAxis), load_values},
                        .depth = keys.size,
                        .chunk = slab_,
                        .step = value_step_,
                        .store = {blocks_.sums, top * blocks_.padded_width, blocks_.padded_width}},
                       context_, block);
    block.push_back({ir::SetCoreFlag{ir::CoreFlag::kValuesStored, ir::Pipe::kFix}});
    return block;
  }

  const AttentionBlocks& blocks_;
  const CubeContext& context_;
  const Contraction& product_;
  DType dtype_;
  Expr depth_;  // Of q and k.
  Expr rows_;   // Of the block in hand.
  Expr slab_;
  Panel queries_;
  Panel keys_;
  Panel weights_;
  Panel values_;
  Expr score_step_;
  Expr value_step_;
};

}  // namespace

std::optional<MissingCall> LowerAttention(const Nest& nest, const CubeContext& context) {
  const AttentionBlocks blocks(nest, context);
  const AttentionCube cube(blocks);
  ir::Program& program = context.program;
  program.cube_stages[nest.stage].push_back(cube.Statement());
  context.space.grids.push_back(blocks.grid());
  context.space.work.push_back(cube.Work());
  context.space.work.back().vector_nest = program.stages[nest.stage].size();
  return AppendSoftmax(blocks, program.stages[nest.stage]);
}

}  // namespace tilesmith
