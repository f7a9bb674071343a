#include "core/ir/spill.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "core/ir/select.h"

namespace tilesmith::ir {
namespace {

using TileSet = absl::flat_hash_set<TileId>;

// Those of `chains` that find no room in `queues` queues when they are taken in order.
std::vector<const Chain*> LeftOver(const std::vector<const Chain*>& chains, size_t queues) {
  std::vector<Timeline> timelines(queues);
  std::vector<const Chain*> left;
  for (const Chain* chain : chains) {
    const auto free = std::ranges::find_if(
        timelines, [&](const Timeline& timeline) { return timeline.IsFreeFor(chain->life); });
    if (free == timelines.end()) {
      left.push_back(chain);
    } else {
      free->Take(chain->life);
    }
  }
  return left;
}

TileSet TilesToSpill(const std::vector<Chain>& chains, Buffer::Kind kind, size_t max_queues) {
  TileSet spilled;
  std::vector<const Chain*> queued;
  for (const Chain& chain : chains) {
    if (chain.kind() != kind) continue;
    if (chain.is_carried) {
      spilled.insert(chain.tiles.back());
    } else {
      queued.push_back(&chain);
    }
  }
  // Spilled tiles pass through a queue too, one at a time.
  if (LeftOver(queued, spilled.empty() ? max_queues : max_queues - 1).empty()) return spilled;
  std::ranges::stable_sort(queued, {},
                           [](const Chain* chain) { return chain->life.last - chain->life.first; });
  for (const Chain* chain : LeftOver(queued, max_queues - 1)) spilled.insert(chain->tiles.back());
  return spilled;
}

Statement CopyOfTile(const Target& target, TileId from, TileId to, Program& program) {
  const Tile& tile = program.tiles[from];
  const Expr elements = Align(tile.elements, kBlockBytes / BytesOf(tile.dtype));
  SymbolMap unchanged;
  // Every target can copy whole blocks.
  return {SelectFunction(target,
                         {.op = Op::kCopy,
                          .extents = {elements},
                          .outputs = {View{to, tile.dtype, 0, {1}}},
                          .inputs = {View{from, tile.dtype, 0, {1}}}},
                         unchanged, program)
              .value()};
}

void Spill(const Target& target, Transfer::Direction direction, const TileSet& tiles, Block& block,
           Program& program) {
  for (Statement& statement : std::exchange(block, {})) {
    Transfer* transfer = WrappedTransfer(statement);
    if (transfer == nullptr && statement.body() != nullptr)
      Spill(target, direction, tiles, *statement.body(), program);
    if (transfer == nullptr || transfer->direction != direction ||
        !tiles.contains(transfer->tile)) {
      block.push_back(std::move(statement));
      continue;
    }
    const TileId queued = program.AddTile(program.tiles[transfer->tile]);
    const TileId kept = std::exchange(transfer->tile, queued);
    const bool loads = transfer->is_load();
    if (!loads) block.push_back(CopyOfTile(target, kept, queued, program));
    block.push_back(std::move(statement));
    if (loads) block.push_back(CopyOfTile(target, queued, kept, program));
  }
}

}  // namespace

std::vector<Chain> SpillQueues(const Target& target, size_t max_queues, Statement& nest,
                               Program& program) {
  std::vector<Chain> chains = ChainsOf(nest, program);
  // Loads go first, since a spilled load that is also stored then needs a queue for the store.
  for (const auto& [kind, direction] :
       {std::pair(Buffer::Kind::kInQueue, Transfer::Direction::kLoad),
        std::pair(Buffer::Kind::kOutQueue, Transfer::Direction::kStore)}) {
    const TileSet tiles = TilesToSpill(chains, kind, max_queues);
    if (tiles.empty()) continue;
    Spill(target, direction, tiles, *nest.body(), program);
    chains = ChainsOf(nest, program);
  }
  return chains;
}

}  // namespace tilesmith::ir
