// The loops over a core's blocks. The cube core and its vector cores run the same ones.
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/schedule/product_blocks.h"

namespace tilesmith {

// Defines the block that is number `item` within the stretches, in the matrices of one team.
void ProductBlocks::Locate(const Expr& item, const Expr& team, const Stretch& rows,
                           const Stretch& columns, ir::Block& block) const {
  const auto define = [&](const Expr& symbol, const Expr& value) {
    block.push_back({ir::Let{symbol, value}});
  };
  const Expr in_matrix = rows.blocks * columns.blocks;
  Expr matrix = item / in_matrix * teams_ + team;
  for (size_t place = batch_.size(); place-- > 0;) {
    define(batch_[place].start, place == 0 ? matrix : matrix % batch_[place].extent);
    matrix = matrix / batch_[place].extent;
  }
  const Expr number = batch_.empty() ? item : context_.Define("in_matrix", item % in_matrix, block);
  const Expr top = context_.Define("strip_top", number / (strip_ * columns.blocks) * strip_, block);
  const Expr height = context_.Define("strip_height", Min(strip_, rows.blocks - top), block);
  const Expr in_strip = context_.Define("in_strip", number - top * columns.blocks, block);
  const auto place = [&](const ProductSide& own, const Stretch& stretch, const Expr& index) {
    define(own.index, index);
    define(own.start, stretch.first + own.index * own.panel.lines);
    define(own.size, Min(own.panel.lines, stretch.end - own.start));
  };
  place(rows_, rows, top + in_strip % height);
  place(columns_, columns, in_strip / height);
}

ir::Block ProductBlocks::Walk(const Expr& core, ir::Block body,
                              absl::FunctionRef<ir::Block(const Expr&)> finish) const {
  if (product_.groups) {
    return WalkGroups(core, std::move(body),
                      finish(ShareOf(context_.Symbol("blocks_through"), core, cores_)));
  }
  const auto walk_patch = [&](const Expr& team, const Stretch& rows, const Stretch& columns) {
    const Expr sharers = Select(has_patches_, 1, cores_);
    const Expr sharer = Select(has_patches_, 0, core);
    const Expr matrices = batch_.empty() ? 1 : ShareOf(matrices_, team, teams_);
    ir::Loop loop{.index = turn_,
                  .end = ShareOf(matrices * rows.blocks * columns.blocks, sharer, sharers)};
    Locate(context_.Define("item", sharer + turn_ * sharers, loop.body), team, rows, columns,
           loop.body);
    AppendTo(loop.body, std::move(body));
    ir::Block walk = finish(loop.end);
    walk.insert(walk.begin(), {std::move(loop)});
    return walk;
  };
  if (has_patches_.Is(0))
    return walk_patch(0, {0, rows_.extent, rows_.blocks}, {0, columns_.extent, columns_.blocks});

  // This loop has one turn, or none on a core that is left over.
  const Expr down = rows_.patches();
  const Expr across = columns_.patches();
  const Expr own_patch = Select(has_patches_, core, 0);
  ir::Loop patch{.index = context_.Symbol("patch"),
                 .begin = own_patch,
                 .end = own_patch + Less(own_patch, teams_ * down * across)};
  const auto stretch = [&](const char* name, const ProductSide& own, const Expr& place) {
    const auto define = [&](const char* what, const Expr& value) {
      return context_.Define(absl::StrCat("patch_", name, what), value, patch.body);
    };
    const Expr first = define("_start", place * own.span);
    const Expr end = define("_end", Min(first + own.span, own.extent));
    return Stretch{first, end, define("_blocks", CeilDiv(end - first, own.panel.lines))};
  };
  const Stretch rows = stretch("row", rows_, patch.index / across % down);
  const Stretch columns = stretch("column", columns_, patch.index % across);
  const Expr team = batch_.empty() ? 0 : patch.index / (down * across);
  AppendTo(patch.body, walk_patch(team, rows, columns));
  return {{std::move(patch)}};
}

// One more group, which has no terms, holds the rows past the last end.
ir::Block ProductBlocks::WalkGroups(const Expr& core, ir::Block body, ir::Block finish) const {
  const Expr& count = product_.groups.value();
  const Expr first_row = context_.Symbol("group_start");
  const Expr before = context_.Symbol("blocks_before");
  const Expr given = context_.Symbol("given_end");
  const TensorId ends = nest_.ops[op_.inputs[2]].access.tensor;
  ir::Loop groups{.index = group_, .end = count + 1};
  groups.body.push_back(
      {ir::IndexRead{given, ends, group_, context_.program.tensors[ends].role != TensorRole::kInput,
                     Less(group_, count)}});
  const Expr row_end = context_.Define(
      "group_end",
      Select(Less(group_, count), Max(Min(given, rows_.extent), first_row), rows_.extent),
      groups.body);
  const Expr row_blocks =
      context_.Define("row_blocks", CeilDiv(row_end - first_row, rows_.panel.lines), groups.body);
  const Expr through = context_.Define(
      "blocks_through", before + matrices_ * row_blocks * columns_.blocks, groups.body);
  groups.carried = {{first_row, 0, row_end}, {before, 0, through}};

  ir::Loop loop{.index = turn_,
                .begin = ShareOf(before, core, cores_),
                .end = ShareOf(through, core, cores_)};
  Locate(context_.Define("item", turn_ * cores_ + core - before, loop.body), 0,
         {first_row, row_end, row_blocks}, {0, columns_.extent, columns_.blocks}, loop.body);
  AppendTo(loop.body, std::move(body));
  groups.body.push_back({std::move(loop)});
  if (!finish.empty())
    groups.body.push_back(
        {ir::Branch{.condition = Equal(group_, count), .body = std::move(finish)}});
  return {{std::move(groups)}};
}

}  // namespace tilesmith
