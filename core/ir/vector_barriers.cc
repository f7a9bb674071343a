// A forward scan keeps the accesses that may still be running. A loop is scanned again until what
// its last turn leaves running was also assumed for its first.
#include "core/ir/vector_barriers.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"

namespace tilesmith::ir {
namespace {

struct RunningAccess {
  BufferId buffer = 0;
  TileId tile = 0;
  bool writes = false;
  // A store has waited for it, and the queue's next lease will wait for the store.
  bool awaited_by_store = false;

  friend auto operator<=>(const RunningAccess&, const RunningAccess&) = default;
};

using Running = std::set<RunningAccess>;

class BarrierInserter {
 public:
  explicit BarrierInserter(Program& program) : program_(program) {}

  void Run() {
    for (Block& stage : program_.stages) {
      Scan(stage, {});  // The barrier between stages drains every pipe.
      Insert(stage);
    }
  }

 private:
  bool Clashes(const Statement& statement, const Running& running) const {
    const Compute& compute = *statement.As<Compute>();
    bool clashes = false;
    ForEachAccess(statement, [&](const TileAccess& access) {
      const BufferId buffer = program_.tiles[access.tile].buffer;
      const bool adds_blocks = compute.writes_new_blocks && access.tile != compute.scratch;
      for (auto other = running.lower_bound({buffer});
           other != running.end() && other->buffer == buffer; ++other) {
        const bool is_apart =
            adds_blocks && access.writes && other->writes && other->tile == access.tile;
        clashes = clashes || ((access.writes || other->writes) && !is_apart);
      }
    });
    return clashes;
  }

  void ScanCall(const Statement& statement, Running& running) {
    if (Clashes(statement, running)) {
      needs_barrier_.insert(&statement);
      running.clear();
    } else {
      needs_barrier_.erase(&statement);
    }
    ForEachAccess(statement, [&](const TileAccess& access) {
      const BufferId buffer = program_.tiles[access.tile].buffer;
      // Calls only read what was loaded.
      if (program_.buffers[buffer].kind != Buffer::Kind::kInQueue)
        running.insert({buffer, access.tile, access.writes});
    });
  }

  // The flag for a store is set just after the tile's last write, so it covers no later read.
  void ScanStore(const Transfer& store, Running& running) const {
    const BufferId buffer = program_.tiles[store.tile].buffer;
    for (RunningAccess access : std::exchange(running, {})) {
      if (access.buffer == buffer && (access.writes || access.tile != store.tile))
        access.awaited_by_store = true;
      running.insert(access);
    }
  }

  Running ScanBody(const Statement& statement, Running assumed) {
    for (;;) {
      const size_t before = assumed.size();
      Running after = Scan(*statement.body(), assumed);
      assumed.insert(after.begin(), after.end());
      const auto* loop = statement.As<Loop>();
      if (loop != nullptr && assumed.size() != before && !HasOneTurn(*loop)) continue;
      return loop != nullptr && program_.AlwaysRuns(*loop) ? after : assumed;
    }
  }

  Running Scan(const Block& block, Running running) {
    for (const Statement& statement : block) {
      if (statement.As<Compute>() != nullptr) {
        ScanCall(statement, running);
      } else if (const auto* advance = statement.As<Advance>()) {
        std::erase_if(running, [&](const RunningAccess& access) {
          return access.buffer == advance->queue && access.awaited_by_store;
        });
      } else if (const Transfer* store = StoreIn(statement)) {
        ScanStore(*store, running);
      } else if (statement.body() != nullptr) {
        running = ScanBody(statement, std::move(running));
      }
    }
    return running;
  }

  // Its flags lie outside the loops that wrap it, so they count even if it never runs.
  static const Transfer* StoreIn(const Statement& statement) {
    const Transfer* transfer = WrappedTransfer(statement);
    return transfer != nullptr && !transfer->is_load() ? transfer : nullptr;
  }

  void Insert(Block& block) const {
    for (Statement& statement : std::exchange(block, {})) {
      if (needs_barrier_.contains(&statement)) block.push_back({Barrier{Pipe::kVector}});
      if (Block* body = statement.body()) Insert(*body);
      block.push_back(std::move(statement));
    }
  }

  Program& program_;
  absl::flat_hash_set<const Statement*> needs_barrier_;
};

}  // namespace

void InsertVectorBarriers(Program& program) { BarrierInserter(program).Run(); }

}  // namespace tilesmith::ir
