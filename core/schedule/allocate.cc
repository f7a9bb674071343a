// Tiles that calls pass on in place form a chain. Largest first, each chain takes the first slot of
// its kind that is free for its whole life. A slot is normally a buffer; past the chip's limit on
// buffers, several slots lie side by side in one.
#include "core/schedule/allocate.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/str_cat.h"
#include "core/space/occupancy.h"

namespace tilesmith {
namespace {

struct Pool {
  const char* name;
  v1::LocalBuffer::Position position;
  size_t max_buffers;
};

// A kernel has 64 buffers, and 8 event ids a direction, which is 4 double-buffered queues.
enum PoolId : size_t { kIn, kOut, kPlain, kLoop, kPoolCount };
constexpr std::array<Pool, kPoolCount> kPools = {{{"in", v1::LocalBuffer::POSITION_VECIN, 4},
                                                  {"out", v1::LocalBuffer::POSITION_VECOUT, 4},
                                                  {"calc", v1::LocalBuffer::POSITION_VECCALC, 32},
                                                  {"loop", v1::LocalBuffer::POSITION_VECCALC, 12}}};

PoolId PoolOf(Home home) {
  return home == Home::kInQueue       ? kIn
         : home == Home::kOutQueue    ? kOut
         : home == Home::kLoopScratch ? kLoop
                                      : kPlain;
}

// Step i happens at time 2i, so that an odd time can lie between two steps.
struct Life {
  int first = -1;
  int last = -1;
};

struct Chain {
  std::vector<TileId> tiles;
  Life life;
  double typical_bytes = 0;
  size_t slot = 0;
};

struct Slot {
  std::vector<const Tile*> tiles;  // The largest of each layout, and each size of scratch.
  std::map<int, int> busy;         // In the nest in hand: from first to last.

  bool IsFreeFor(const Life& life) const {
    const auto after = busy.upper_bound(life.last);
    return after == busy.begin() || std::prev(after)->second < life.first;
  }

  void Hold(const Tile& tile) {
    const auto alike = std::ranges::find_if(tiles, [&](const Tile* held) {
      return held->layout == tile.layout && (tile.layout != nullptr || held->bytes == tile.bytes);
    });
    if (alike == tiles.end()) {
      tiles.push_back(&tile);
    } else if (BytesOf(tile.dtype) > BytesOf((*alike)->dtype)) {
      *alike = &tile;
    }
  }
};

std::vector<Life> LivesOf(const NestSteps& nest) {
  constexpr int kForever = 1 << 30;
  std::vector<Life> lives(nest.tiles.size());
  std::vector<const Section*> born_in(nest.tiles.size());
  int time = 0;
  for (const Section& section : nest.sections) {
    const int section_end = time + 2 * static_cast<int>(section.steps.size()) - 1;
    for (const Step& step : section.steps) {
      ForEachTile(step, [&](TileId tile, bool /*is_written*/) {
        if (born_in[tile] == nullptr) {
          born_in[tile] = &section;
          lives[tile].first = time;
        }
        // What comes from outside a loop has to last through its next trip too.
        const bool is_carried = born_in[tile] != &section;
        lives[tile].last = std::max(lives[tile].last,
                                    is_carried && section.pace == Pace::kPass ? section_end : time);
        if (is_carried && born_in[tile]->pace == Pace::kReused) lives[tile].last = kForever;
        if (nest.tiles[tile].home == Home::kLoopScratch) lives[tile] = {0, kForever};
      });
      time += 2;
    }
  }
  return lives;
}

// The input whose bytes the call's output can take over.
std::optional<TileId> Overwritten(const CallStep& call, const NestSteps& nest,
                                  const std::vector<Life>& lives) {
  if ((InfoOf(call.op).traits & kInPlace) == 0) return std::nullopt;
  const TileId output = call.outputs[0].tile;
  for (const auto& input : call.inputs) {
    const auto* view = std::get_if<TileView>(&input);
    if (view == nullptr) continue;
    const Tile& tile = nest.tiles[view->tile];
    if (tile.home == Home::kPlain && tile.layout == nest.tiles[output].layout &&
        lives[view->tile].last == lives[output].first) {
      return view->tile;
    }
  }
  return std::nullopt;
}

std::vector<Chain> ChainsOf(const NestSteps& nest) {
  const std::vector<Life> lives = LivesOf(nest);
  std::vector<Chain> chains;
  std::vector<std::optional<size_t>> chain_of(nest.tiles.size());
  for (const Section& section : nest.sections) {
    for (const Step& step : section.steps) {
      const auto* call = std::get_if<CallStep>(&step);
      const auto overwritten = call != nullptr ? Overwritten(*call, nest, lives) : std::nullopt;
      ForEachTile(step, [&](TileId tile, bool /*is_written*/) {
        if (chain_of[tile]) return;
        const bool continues = overwritten && tile == call->outputs[0].tile;
        chain_of[tile] = continues ? *chain_of[*overwritten] : chains.size();
        if (!continues) {
          const double floor = nest.tiles[tile].layout == nullptr ? kScratchFloorBytes : 0;
          chains.push_back({.life = lives[tile],
                            .typical_bytes = std::max(Typical(nest.tiles[tile].bytes), floor)});
        }
        chains[*chain_of[tile]].tiles.push_back(tile);
        chains[*chain_of[tile]].life.last = lives[tile].last;
      });
    }
  }
  std::ranges::stable_sort(chains, std::greater(), &Chain::typical_bytes);
  return chains;
}

Container ContainerOf(const Slot& slot) {
  Container container{.scratch_floor_bytes = kScratchFloorBytes};
  std::vector<Expr> scratch;
  std::vector<Expr> payloads;
  for (const Tile* tile : slot.tiles) {
    (tile->layout == nullptr ? scratch : container.tensor_bytes).push_back(tile->bytes);
    if (tile->layout != nullptr) payloads.push_back(tile->layout->payload * BytesOf(tile->dtype));
  }
  if (!scratch.empty()) container.scratch_bytes = Fold(ExprOp::kMax, scratch, 0);
  container.payload_bytes = Fold(ExprOp::kMax, payloads, 0);
  return container;
}

class Allocator {
 public:
  Allocator(const std::deque<NestSteps>& nests, const Chip& chip) : nests_(nests), chip_(chip) {}

  Allocation Run(const Expr& copies) {
    std::vector<std::vector<Chain>> chains;
    for (const NestSteps& nest : nests_) TakeSlots(nest, chains.emplace_back(ChainsOf(nest)));
    for (const PoolId pool : {kIn, kOut, kPlain, kLoop})
      MakeBuffers(pool, pool == kIn || pool == kOut ? copies : 1);
    for (size_t nest = 0; nest < nests_.size(); ++nest) PlaceTiles(nests_[nest], chains[nest]);
    return std::move(allocation_);
  }

 private:
  static PoolId PoolFor(const NestSteps& nest, const Chain& chain) {
    return PoolOf(nest.tiles[chain.tiles.back()].home);
  }

  void TakeSlots(const NestSteps& nest, std::vector<Chain>& chains) {
    for (Chain& chain : chains) {
      std::vector<Slot>& slots = slots_[PoolFor(nest, chain)];
      chain.slot = std::ranges::find_if(
                       slots, [&](const Slot& slot) { return slot.IsFreeFor(chain.life); }) -
                   slots.begin();
      if (chain.slot == slots.size()) slots.emplace_back();
      slots[chain.slot].busy[chain.life.first] = chain.life.last;
      slots[chain.slot].Hold(nest.tiles[chain.tiles[0]]);
    }
    for (const Chain& chain : chains) slots_[PoolFor(nest, chain)][chain.slot].busy.clear();
  }

  void MakeBuffers(PoolId pool, const Expr& copies) {
    const std::vector<Slot>& slots = slots_[pool];
    const bool has_few_events = chip_.arch == kArch910A && (pool == kIn || pool == kOut);
    const size_t buffers =
        std::min(slots.size(), kPools[pool].max_buffers / (has_few_events ? 2 : 1));
    slot_places_[pool].resize(slots.size());
    for (size_t buffer = 0; buffer < buffers; ++buffer) {
      TuningSpace side_by_side;
      for (size_t slot = buffer; slot < slots.size(); slot += buffers)
        side_by_side.containers.push_back(ContainerOf(slots[slot]));
      Container container = side_by_side.containers[0];
      std::vector<Expr> offsets = {0};
      if (side_by_side.containers.size() > 1) {
        const ScopeUse use = OccupancyOf(side_by_side)[0];
        offsets = OffsetsOf(use);
        container = {.tensor_bytes = {use.total_bytes}, .payload_bytes = 0};
        for (const BufferUse& part : use.buffers) *container.payload_bytes += part.payload_bytes;
      }
      for (size_t i = 0; i < offsets.size(); ++i)
        slot_places_[pool][buffer + i * buffers] = {allocation_.buffers.size(), offsets[i]};
      container.name = absl::StrCat(kPools[pool].name, buffer);
      container.copies = copies;
      allocation_.buffers.push_back(std::move(container));
      allocation_.positions.push_back(kPools[pool].position);
    }
  }

  void PlaceTiles(const NestSteps& nest, std::vector<Chain>& chains) {
    std::vector<TilePlace>& places = allocation_.places.emplace_back(nest.tiles.size());
    std::vector<int> busy_until(allocation_.buffers.size(), -1);
    std::ranges::stable_sort(chains, {}, [](const Chain& chain) { return chain.life.first; });
    for (const Chain& chain : chains) {
      const PoolId pool = PoolFor(nest, chain);
      const TilePlace& place = slot_places_[pool][chain.slot];
      for (const TileId tile : chain.tiles) places[tile] = place;
      places[chain.tiles[0]].advances =
          (pool == kIn || pool == kOut) && busy_until[place.buffer] < chain.life.first;
      busy_until[place.buffer] = std::max(busy_until[place.buffer], chain.life.last);
    }
  }

  const std::deque<NestSteps>& nests_;
  const Chip& chip_;
  std::array<std::vector<Slot>, kPoolCount> slots_;
  std::array<std::vector<TilePlace>, kPoolCount> slot_places_;
  Allocation allocation_;
};

}  // namespace

Allocation Allocate(const std::deque<NestSteps>& nests, const Expr& copies, const Chip& chip) {
  return Allocator(nests, chip).Run(copies);
}

}  // namespace tilesmith
