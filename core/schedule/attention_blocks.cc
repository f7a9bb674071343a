#include "core/schedule/attention_blocks.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "core/target/cube.h"

namespace tilesmith {

AttentionBlocks::AttentionBlocks(const Nest& attention, const CubeContext& cube_context)
    : nest(attention),
      value(*attention.product.value().value),
      context(cube_context),
      slot(context.Symbol("slot")) {
  const auto single = [&](AxisId axis, const char* name) {
    return ir::TiledAxis{ExtentOf(axis), 1, ExtentOf(axis), context.Symbol(name), 1};
  };
  const auto tiled = [&](const Expr& extent, const char* name, const Expr& most) {
    const Expr tile = context.Named(absl::StrCat(name, "_tile"), most);
    return ir::TiledAxis{extent, tile, CeilDiv(extent, tile),
                         context.Symbol(absl::StrCat("first_", name)),
                         context.Symbol(absl::StrCat(name, "_count"))};
  };
  batch = single(kBatchAxis, "batch");
  head = single(kHeadAxis, "head");
  part = single(kPartAxis, "key_part");
  const Expr& rows = context.tiling.block_queries;
  queries = tiled(ExtentOf(kQueryAxis), "query", Min(rows, Max(ExtentOf(kQueryAxis), 1)));
  members = tiled(ExtentOf(kMemberAxis), "member",
                  Min(rows / queries.tile, Max(ExtentOf(kMemberAxis), 1)));
  const Expr span = value.is_partial
                        ? context.Named("part_keys", Align(CeilDiv(ExtentOf(kKeyAxis), part.extent),
                                                           kFractalRows))
                        : ExtentOf(kKeyAxis);
  keys = tiled(span, "key", Min(context.tiling.block_keys, Align(Max(span, 1), kFractalRows)));
  padded_rows = context.Named("block_rows", Align(members.tile * queries.tile, kFractalRows));
  const Expr& width = ExtentOf(kWidthAxis);
  padded_width = Align(Max(width, 1), kFractalRows);

  query_items = value.is_causal ? CeilDiv(queries.tiles, 2) : queries.tiles;
  const Expr others = Less(0, width) * batch.extent * head.extent * part.extent;
  items = context.Named("items", others * members.tiles * query_items);
  const Expr& cores = context.program.cube_cores;
  turns = CeilDiv(items, cores) * (value.is_causal ? Min(queries.tiles, 2) : 1);
  mean_keys = Max(span, 1);
  if (value.is_causal) mean_keys = Min(mean_keys, CeilDiv(queries.extent + queries.tile, 2));
  mean_stretches = CeilDiv(mean_keys, keys.tile);

  const Expr ring_rows = cores * kSlots * padded_rows;
  scores = context.AddWorkspace(DType::kFloat32, ring_rows * keys.tile, "scores");
  weights = context.AddWorkspace(Operand(0).dtype, ring_rows * keys.tile, "weights");
  sums = context.AddWorkspace(DType::kFloat32, ring_rows * padded_width, "weighted values");
}

ir::Statement AttentionBlocks::Walk(const Expr& core, AttentionPhases phases) const {
  const auto define_tile = [](const ir::TiledAxis& axis, const Expr& start, const Expr& end,
                              ir::Block& block) {
    block.push_back({ir::Let{axis.start, start}});
    block.push_back({ir::Let{axis.size, Min(axis.tile, end - axis.start)}});
  };
  const Expr& cores = context.program.cube_cores;
  ir::Loop work{.index = context.Symbol("turn"), .end = ShareOf(items, core, cores)};
  const Expr item = context.Define("item", work.index * cores + core, work.body);
  Expr query_block = item % query_items;
  Expr rest = item / query_items;
  define_tile(members, rest % members.tiles * members.tile, members.extent, work.body);
  rest = rest / members.tiles;
  for (const ir::TiledAxis* axis : {&part, &head, &batch}) {
    work.body.push_back({ir::Let{axis->start, rest % axis->extent}});
    rest = rest / axis->extent;
  }
  ir::Block* block = &work.body;
  if (value.is_causal) {
    const Expr early = context.Define("early_block", query_block, *block);
    const Expr late = context.Define("late_block", queries.tiles - 1 - early, *block);
    const Expr second = context.Symbol("second");
    block->push_back({ir::Loop{.index = second, .end = 1 + Less(early, late)}});
    block = block->back().body();
    query_block = Select(second, early, late);
  }
  define_tile(queries, query_block * queries.tile, queries.extent, *block);

  Expr begin;
  Expr end = ExtentOf(kKeyAxis);
  if (value.is_partial) {
    begin = context.Define("keys_begin", Min(part.start * keys.extent, end), *block);
    end = Min(begin + keys.extent, end);
  }
  if (value.is_causal) end = Min(end, queries.start + queries.size);
  end = context.Define("keys_end", end, *block);
  const Expr stretches = context.Define("stretches", CeilDiv(end - begin, keys.tile), *block);
  AppendTo(*block, std::move(phases.start));
  ir::Loop beats{.index = context.Symbol("beat"), .end = stretches + 1};
  const auto add_half = [&](const Expr& condition, const Expr& stretch, ir::Block body) {
    ir::Branch half{.condition = condition, .body = {{ir::Let{slot, stretch % kSlots}}}};
    define_tile(keys, begin + stretch * keys.tile, end, half.body);
    AppendTo(half.body, std::move(body));
    beats.body.push_back({std::move(half)});
  };
  add_half(Less(beats.index, stretches), beats.index, std::move(phases.scores));
  add_half(Less(0, beats.index), beats.index - 1, std::move(phases.values));
  block->push_back({std::move(beats)});
  AppendTo(*block, std::move(phases.finish));
  return {std::move(work)};
}

Grid AttentionBlocks::grid() const {
  return {.axes = {{"batch", batch.extent, 1},
                   {"kv_heads", head.extent, 1},
                   {"group", members.extent, members.tile},
                   {"queries", queries.extent, queries.tile},
                   {"keys", ExtentOf(kKeyAxis), keys.tile, /*looped=*/true}},
          .cores = context.program.cube_cores,
          .parts = part.extent,
          .on_cube = true};
}

}  // namespace tilesmith
