// Each of the cube's queues has one pipe that fills it and one that reads it. A set does not stall
// its pipe, so a copy can be released as late as the next Advance:
//
//   set released; advance; wait released; write ...; set filled; wait filled; read ...
//
// This keeps all four flags beside the writes, even where those run on only some turns. Between two
// leases, every copy but the current one has its `released` flag raised.
#include "core/ir/synchronise_cube.h"

#include <algorithm>
#include <map>
#include <utility>

namespace tilesmith::ir {
namespace {

class CubeFlagInserter {
 public:
  explicit CubeFlagInserter(Program& program) : program_(program) {}

  void Run() {
    std::map<BufferId, Flag> fills;
    for (const Block& stage : program_.cube_stages) {
      ForEachStatement(stage, [&](const Statement& statement) {
        ForEachAccess(statement, [&](const TileAccess& access) {
          Flag& fill = fills[program_.tiles[access.tile].buffer];
          (access.writes ? fill.source : fill.target) = access.pipe;
        });
      });
    }
    for (const auto& [queue, fill] : fills) {
      flags_[queue] = {AddFlag({fill.source, fill.target, queue}),
                       AddFlag({fill.target, fill.source, queue})};
    }
    for (Block& stage : program_.cube_stages) Insert(stage);
    for (const auto& [queue, flags] : flags_) {
      Loop others{.index = program_.names.Symbol("copy"),
                  .end = program_.buffers[queue].copies - 1};
      if (others.end.Is(0)) continue;
      others.body = {{SetFlag{flags.released}}, {Advance{queue}}};
      program_.cube_stages.front().insert(program_.cube_stages.front().begin(), {others});
      others.body = {{Advance{queue}}, {WaitFlag{flags.released}}};
      program_.cube_stages.back().push_back({others});
    }
  }

 private:
  struct QueueFlags {
    int filled = 0;
    int released = 0;
  };

  int AddFlag(Flag flag) {
    for (const Flag& other : program_.flags) {
      if (other.source == flag.source && other.target == flag.target)
        flag.first_id += program_.buffers[other.queue].copies.Is(1) ? 1 : 2;
    }
    program_.flags.push_back(flag);
    return static_cast<int>(program_.flags.size()) - 1;
  }

  static bool Writes(const Statement& statement, TileId tile) {
    bool writes = false;
    ForEachStatement(statement, [&](const Statement& inner) {
      ForEachAccess(inner, [&](const TileAccess& access) {
        writes = writes || (access.writes && access.tile == tile);
      });
    });
    return writes;
  }

  void Insert(Block& block) const {
    Block old = std::exchange(block, {});
    std::multimap<size_t, int> fills;  // By the place of the last write.
    for (size_t index = 0; index < old.size(); ++index) {
      if (const auto* advance = old[index].As<Advance>()) {
        const QueueFlags& flags = flags_.at(advance->queue);
        size_t last = old.size() - 1;
        while (last > index && !Writes(old[last], advance->tiles[0])) --last;
        fills.emplace(last, flags.filled);
        block.insert(block.end(),
                     {{SetFlag{flags.released}}, {*advance}, {WaitFlag{flags.released}}});
        continue;
      }
      if (Block* body = old[index].body()) Insert(*body);
      block.push_back(std::move(old[index]));
      for (auto [fill, end] = fills.equal_range(index); fill != end; ++fill)
        block.insert(block.end(), {{SetFlag{fill->second}}, {WaitFlag{fill->second}}});
    }
  }

  Program& program_;
  std::map<BufferId, QueueFlags> flags_;
};

}  // namespace

void SynchroniseCube(Program& program) { CubeFlagInserter(program).Run(); }

}  // namespace tilesmith::ir
