// Each chain of tiles takes a slot of its kind that is free for its whole life. A slot is normally
// a buffer; past the chip's limit on buffers, the plain slots that are left share the last one.
#include "core/ir/allocate.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "core/base/error.h"
#include "core/ir/lifetimes.h"
#include "core/ir/spill.h"
#include "core/platform/chip.h"

namespace tilesmith::ir {
namespace {

// A kernel has 64 buffers, and its queues take up to eight.
constexpr size_t kMaxPlainBuffers = 48;
constexpr int64_t kWorkPerChain = 8;

struct Slot {
  std::vector<TileId> tiles;
  double typical_bytes = 0;
  Timeline timeline;  // Of the nest in hand.
};

// Its sizes, from the widest tile of each shape.
Buffer BufferFor(const Slot& slot, const Program& program) {
  std::vector<Tile> largest;
  absl::flat_hash_map<Expr, size_t> places;
  for (const TileId id : slot.tiles) {
    const Tile& tile = program.tiles[id];
    const auto [place, is_new] = places.try_emplace(tile.elements, largest.size());
    Tile& widest = is_new ? largest.emplace_back(tile) : largest[place->second];
    if (BytesOf(tile.dtype) > BytesOf(widest.dtype)) widest.dtype = tile.dtype;
    widest.element_multiple = std::max(widest.element_multiple, tile.element_multiple);
  }
  // A tile of rows covers one of a row, and any tile covers a block. Fewer terms search faster.
  const auto covers = [&](const Tile& large, const Tile& small) {
    const Expr& elements = large.elements;
    if (&large == &small || !program.IsPositive(elements)) return false;
    if (small.bytes().Is(kBlockBytes)) return !large.bytes().Is(kBlockBytes) || &large < &small;
    return BytesOf(large.dtype) >= BytesOf(small.dtype) &&
           large.element_multiple >= small.element_multiple && elements.op() == ExprOp::kMul &&
           std::ranges::count(elements.args(), small.elements) > 0;
  };
  constexpr size_t kMostCompared = 16;
  const auto first = absl::MakeConstSpan(largest).subspan(0, kMostCompared);
  std::vector<Expr> bytes;
  std::vector<Expr> payloads;
  for (const Tile& tile : largest) {
    if (std::ranges::any_of(first, [&](const Tile& other) { return covers(other, tile); }))
      continue;
    bytes.push_back(Align(tile.elements, tile.element_multiple) * BytesOf(tile.dtype));
    payloads.push_back(tile.payload * BytesOf(tile.dtype));
  }
  // A buffer may not be empty.
  if (!program.IsPositive(bytes[0])) bytes.emplace_back(kBlockBytes);
  const bool only_scratch =
      std::ranges::all_of(slot.tiles, [&](TileId id) { return program.tiles[id].is_scratch; });
  return {.kind = only_scratch ? Buffer::Kind::kScratch : Buffer::Kind::kPlain,
          .bytes = Align(Fold(ExprOp::kMax, bytes, 0), kBlockBytes),
          .payload_bytes = Fold(ExprOp::kMax, payloads, 0)};
}

Expr WorkspaceBytesOf(const Tensor& tensor) {
  return Align(tensor.elements * BytesOf(tensor.dtype), AlignmentBytes(v1::SCOPE_GM));
}

class Allocator {
 public:
  Allocator(const Target& target, SizeEstimator& typical, Program& program)
      : target_(target), typical_(typical), program_(program) {}

  absl::Status Run(WorkBudget& budget) {
    const bool needs_software_barrier =
        program_.stages.size() > 1 && target_.core_barrier == CoreBarrier::kSoftware;
    // Each of a queue's two copies has an event id, and the software barrier needs one to be free.
    const size_t max_queues = (target_.event_ids - (needs_software_barrier ? 1 : 0)) / 2;
    std::vector<std::pair<Statement*, std::vector<Chain>>> nests;
    for (Block& stage : program_.stages) {
      for (Statement& nest : stage) {
        nests.emplace_back(&nest, SpillQueues(target_, max_queues, nest, program_));
        TakeSlots(nests.back().second);
        TS_RETURN_IF_ERROR(budget.Spend(kWorkPerChain * std::ssize(nests.back().second)));
      }
    }
    if (needs_software_barrier) AddSoftwareBarrier();
    MakeBuffers();
    for (const auto& [nest, chains] : nests) InsertAdvances(chains, *nest);
    LayOutWorkspace();
    return absl::OkStatus();
  }

 private:
  double TypicalBytes(const Chain& chain) {
    const Tile& tile = program_.tiles[chain.tiles[0]];
    return typical_(tile.elements) * static_cast<double>(BytesOf(tile.dtype));
  }

  // Of the free slots, the one that grows least, and then wastes least.
  void TakeSlot(const Chain& chain, double bytes) {
    std::vector<Slot>& slots = slots_[chain.kind()];
    const auto misfit = [&](const Slot& slot) {
      return std::pair(std::max(bytes - slot.typical_bytes, 0.0), slot.typical_bytes);
    };
    Slot* best = nullptr;
    for (Slot& slot : slots) {
      if (slot.timeline.IsFreeFor(chain.life) && (best == nullptr || misfit(slot) < misfit(*best)))
        best = &slot;
    }
    Slot& slot = best != nullptr ? *best : slots.emplace_back();
    slot.timeline.Take(chain.life);
    slot.typical_bytes = std::max(slot.typical_bytes, bytes);
    slot.tiles.insert(slot.tiles.end(), chain.tiles.begin(), chain.tiles.end());
  }

  // Queues go in order of time, which needs the fewest. Plain tiles go largest first, which wastes
  // the least.
  void TakeSlots(const std::vector<Chain>& chains) {
    std::multimap<double, const Chain*, std::greater<>> plain;
    for (const Chain& chain : chains) {
      if (chain.kind() == Buffer::Kind::kPlain) {
        plain.emplace(TypicalBytes(chain), &chain);
      } else {
        TakeSlot(chain, TypicalBytes(chain));
      }
    }
    for (const auto& [bytes, chain] : plain) TakeSlot(*chain, bytes);
    for (auto& [kind, slots] : slots_) {
      for (Slot& slot : slots) slot.timeline = {};
    }
  }

  void AddSoftwareBarrier() {
    const Expr elements = program_.cores * (kBlockBytes / BytesOf(DType::kInt32));
    const TileId tile = program_.AddTile(
        {.dtype = DType::kInt32, .elements = elements, .payload = elements, .is_scratch = true});
    slots_[Buffer::Kind::kPlain].push_back({.tiles = {tile}});
    program_.software_barrier = {static_cast<TensorId>(program_.tensors.size()), tile};
    program_.tensors.push_back({.dtype = DType::kInt32, .elements = elements});
  }

  void MakeBuffers() {
    std::vector<Buffer>& buffers = program_.buffers;
    for (const auto& [kind, slots] : slots_) {
      for (size_t index = 0; index < slots.size(); ++index) {
        Buffer buffer = BufferFor(slots[index], program_);
        Expr offset;
        if (index < kMaxPlainBuffers) {
          if (kind != Buffer::Kind::kPlain) {
            buffer.kind = kind;
            buffer.copies = program_.copies;
          }
          buffer.name = absl::StrCat(kind == Buffer::Kind::kInQueue    ? "in"
                                     : kind == Buffer::Kind::kOutQueue ? "out"
                                                                       : "calc",
                                     index);
          buffers.push_back(std::move(buffer));
        } else {
          offset = program_.names.Named(absl::StrCat("slot", index), buffers.back().bytes);
          buffers.back().kind = Buffer::Kind::kPlain;
          buffers.back().bytes = offset + buffer.bytes;
          buffers.back().payload_bytes += buffer.payload_bytes;
        }
        for (const TileId tile : slots[index].tiles) {
          program_.tiles[tile].buffer = static_cast<BufferId>(buffers.size()) - 1;
          program_.tiles[tile].offset_bytes = offset;
        }
      }
    }
    if (target_.library_ub_bytes > 0 && UsesLibraryUb()) {
      buffers.push_back(
          {.name = "reserved", .kind = Buffer::Kind::kReserved, .bytes = target_.library_ub_bytes});
    }
    std::map<v1::Scope, Expr> ends;
    for (Buffer& buffer : buffers) {
      Expr& end = ends[buffer.scope()];
      if (buffer.on_cube() && buffer.copies != program_.copies)
        buffer.copies = program_.names.Named(buffer.name + "_copies", buffer.copies);
      buffer.bytes = program_.names.Named(buffer.name + "_bytes", buffer.bytes);
      buffer.offset_bytes = program_.names.Named(buffer.name + "_offset", end);
      end = buffer.offset_bytes + buffer.bytes * buffer.copies;
    }
  }

  bool UsesLibraryUb() const {
    bool uses = false;
    for (const Block& stage : program_.stages) {
      ForEachStatement(stage, [&](const Statement& statement) {
        const auto* compute = statement.As<Compute>();
        uses = uses || (compute != nullptr && compute->uses_library_ub);
      });
    }
    return uses;
  }

  using Starts = std::multimap<int, const Chain*>;

  void InsertAdvances(const std::vector<Chain>& chains, Statement& nest) const {
    Starts starts;
    for (const Chain& chain : chains) {
      if (chain.kind() != Buffer::Kind::kPlain) starts.emplace(chain.life.first, &chain);
    }
    int now = 1;
    InsertAdvances(starts, now, *nest.body());
  }

  // It counts time as Lifetime does.
  void InsertAdvances(const Starts& starts, int& now, Block& block) const {
    for (Statement& statement : std::exchange(block, {})) {
      for (auto [start, end] = starts.equal_range(now++); start != end; ++start) {
        const std::vector<TileId>& tiles = start->second->tiles;
        block.push_back({Advance{program_.tiles[tiles[0]].buffer, tiles}});
      }
      if (Block* body = statement.body()) InsertAdvances(starts, now, *body);
      block.push_back(std::move(statement));
    }
    ++now;
  }

  void LayOutWorkspace() {
    Expr end;
    int position = 0;
    for (Tensor& tensor : program_.tensors) {
      if (tensor.role != Tensor::Role::kWorkspace) continue;
      tensor.position = position++;
      tensor.offset_bytes =
          program_.names.Named(absl::StrCat("workspace", tensor.position, "_offset"), end);
      end = tensor.offset_bytes + WorkspaceBytesOf(tensor);
    }
  }

  const Target& target_;
  SizeEstimator& typical_;
  Program& program_;
  std::map<Buffer::Kind, std::vector<Slot>> slots_;
};

}  // namespace

absl::Status Allocate(const Target& target, SizeEstimator& typical, WorkBudget& budget,
                      Program& program) {
  return Allocator(target, typical, program).Run(budget);
}

void AddMemory(const Program& program, TuningSpace& space) {
  for (const Buffer& buffer : program.buffers) {
    if (buffer.kind == Buffer::Kind::kReserved) {
      space.reserved_bytes = buffer.bytes;
      continue;
    }
    Container container{.name = buffer.name,
                        .scope = buffer.scope(),
                        .copies = buffer.copies,
                        .payload_bytes = buffer.payload_bytes};
    if (buffer.kind == Buffer::Kind::kScratch) {
      container.scratch_bytes = buffer.bytes;
    } else {
      container.tensor_bytes = {buffer.bytes};
    }
    space.containers.push_back(std::move(container));
  }
  std::vector<Expr> workspace;
  for (const Tensor& tensor : program.tensors) {
    if (tensor.role == Tensor::Role::kWorkspace) workspace.push_back(WorkspaceBytesOf(tensor));
  }
  if (!workspace.empty()) {
    space.containers.push_back(
        {.name = "workspace", .scope = v1::SCOPE_GM, .tensor_bytes = {Sum(workspace)}});
  }
}

}  // namespace tilesmith::ir
