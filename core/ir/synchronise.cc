// Pipes meet only in queues. From one Advance to the next, a copy of a queue is on *lease*: one
// pipe fills it, and then others read it. So each queue needs two flags for each pipe that reads
// it:
//
//   filled    set after the last write, and awaited before that pipe's first read;
//   released  set after that pipe's last read, and awaited before the copy is next written.
//
// The two take turns, so no flag is ever set twice. Released flags are raised when the kernel
// starts, and lowered when it ends. A flag is left out where another between the same pipes is set
// no sooner and awaited no later, as when two loads feed one call.
#include "core/ir/synchronise.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "core/ir/synchronise_cube.h"
#include "core/ir/vector_barriers.h"

namespace tilesmith::ir {
namespace {

constexpr int kMaxCopies = 2;

// Of statements in a block.
struct Range {
  int first = 0;
  int last = 0;
};

struct Lease {
  Block* block = nullptr;
  const Advance* advance = nullptr;
  Range writes;
  std::map<Pipe, Range> reads;
};

// A flag's set, after one statement, and its wait, before another. The two may be leases apart.
struct Handover {
  const Lease* lease = nullptr;
  int set_after = 0;
  int wait_before = 0;

  bool Implies(const Handover& other) const {
    return lease->block == other.lease->block && set_after >= other.set_after &&
           wait_before <= other.wait_before;
  }
};

// All that one flag does in a stage.
struct Channel {
  Flag flag;
  bool releases = false;
  std::vector<Handover> handovers;

  bool IsLike(const Channel& other) const {
    return flag.source == other.flag.source && flag.target == other.flag.target &&
           releases == other.releases;
  }
};

Pipe WriterOf(const Buffer& queue) {
  return queue.kind == Buffer::Kind::kInQueue ? Pipe::kMte2 : Pipe::kVector;
}

// A release is awaited `copies` leases after it is set. This gives the place of that set for each
// wait in `block`, counting back into the block's earlier turns.
std::vector<Handover> AcrossTurns(const Channel& channel, const Block* block, int copies) {
  std::vector<Handover> own;
  std::ranges::copy_if(channel.handovers, std::back_inserter(own),
                       [&](const Handover& each) { return each.lease->block == block; });
  std::vector<Handover> spans = own;
  const auto count = static_cast<int>(own.size());
  for (int index = 0; index < count; ++index) {
    const int turns = (std::max(copies - index, 0) + count - 1) / count;
    spans[index].set_after =
        own[index - copies + turns * count].set_after - turns * static_cast<int>(block->size());
  }
  return spans;
}

bool ReleaseImplies(const Channel& strong, const Channel& weak) {
  // Queues that move in step throughout, or one that moves in a single loop.
  if (std::ranges::equal(strong.handovers, weak.handovers, &Handover::Implies)) return true;
  const Block* block = weak.handovers[0].lease->block;
  if (std::ranges::any_of(weak.handovers,
                          [&](const Handover& each) { return each.lease->block != block; }))
    return false;
  for (int copies = 1; copies <= kMaxCopies; ++copies) {
    const std::vector<Handover> given = AcrossTurns(strong, block, copies);
    for (const Handover& needed : AcrossTurns(weak, block, copies)) {
      if (std::ranges::none_of(given, [&](const Handover& each) { return each.Implies(needed); }))
        return false;
    }
  }
  return true;
}

class FlagInserter {
 public:
  FlagInserter(Program& program, Block& stage) : program_(program), stage_(stage) {}

  void Run() {
    FindLeases(stage_);
    for (const auto& [queue, leases] : leases_) AddChannels(queue, leases);
    DropImpliedReleases();
    DropImpliedFills();
    for (const Channel& channel : channels_) {
      for (const Handover& handover : channel.handovers) {
        auto& insertions = insertions_[handover.lease->block];
        insertions.emplace(Gap{handover.set_after + 1, false},
                           Statement{SetFlag{IdOf(channel.flag)}});
        insertions.emplace(Gap{handover.wait_before, true},
                           Statement{WaitFlag{IdOf(channel.flag)}});
      }
    }
    Insert(stage_);
  }

 private:
  // Before the statement of an index, where sets come first and then waits.
  using Gap = std::pair<int, bool>;

  void FindLeases(Block& block) {
    // For each tile that is on lease in this block, the place in its queue's list.
    std::map<TileId, size_t> leased;
    const auto size = static_cast<int>(block.size());
    for (int index = 0; index < size; ++index) {
      if (const auto* advance = block[index].As<Advance>()) {
        for (const TileId tile : advance->tiles) leased[tile] = leases_[advance->queue].size();
        leases_[advance->queue].push_back({&block, advance, {size, 0}});
      }
      ForEachStatement(block[index], [&](const Statement& inner) {
        ForEachAccess(inner, [&](const TileAccess& access) {
          const auto found = leased.find(access.tile);
          if (found == leased.end()) return;
          const BufferId queue = program_.tiles[access.tile].buffer;
          Lease& lease = leases_[queue][found->second];
          if (access.writes) {
            lease.writes = {std::min(lease.writes.first, index), index};
          } else if (access.pipe != WriterOf(program_.buffers[queue])) {
            lease.reads.try_emplace(access.pipe, Range{index, index}).first->second.last = index;
          }
        });
      });
      const auto* loop = block[index].As<Loop>();
      if (loop != nullptr && HasOneTurn(*loop)) run_once_.insert(&loop->body);
      if (Block* body = block[index].body()) FindLeases(*body);
    }
  }

  void AddChannels(BufferId queue, const std::vector<Lease>& leases) {
    const Pipe writer = WriterOf(program_.buffers[queue]);
    std::set<Pipe> readers;
    for (const Lease& lease : leases) {
      for (const auto& read : lease.reads) readers.insert(read.first);
    }
    for (const Pipe reader : readers) {
      Channel filled{.flag = {writer, reader, queue}};
      Channel released{.flag = {reader, writer, queue}, .releases = true};
      for (const Lease& lease : leases) {
        // A pipe that reads nothing of this lease takes its turn beside the one that does.
        const auto found = lease.reads.find(reader);
        const Range reads = (found != lease.reads.end() ? found : lease.reads.begin())->second;
        filled.handovers.push_back({&lease, lease.writes.last, reads.first});
        released.handovers.push_back({&lease, reads.last, lease.writes.first});
      }
      channels_.push_back(std::move(filled));
      if (leases.size() > 1 || !run_once_.contains(leases[0].block))
        channels_.push_back(std::move(released));
    }
  }

  void DropImpliedReleases() {
    for (Channel& channel : channels_) {
      const auto implies = [&](const Channel& other) {
        return &other != &channel && other.IsLike(channel) && ReleaseImplies(other, channel);
      };
      if (channel.releases && std::ranges::any_of(channels_, implies)) channel.handovers.clear();
    }
  }

  // If the first read is in a loop that is sure to run, the same wait just before it there.
  std::optional<std::pair<const Block*, int>> WaitInsideLoop(const Handover& fill) const {
    const auto* loop = (*fill.lease->block)[fill.wait_before].As<Loop>();
    if (loop == nullptr || !program_.AlwaysRuns(*loop)) return std::nullopt;
    const auto reads = [&](const Statement& statement) {
      bool found = false;
      ForEachStatement(statement, [&](const Statement& inner) {
        ForEachAccess(inner, [&](const TileAccess& access) {
          found = found || std::ranges::count(fill.lease->advance->tiles, access.tile) > 0;
        });
      });
      return found;
    };
    return std::pair(&loop->body, static_cast<int>(std::ranges::find_if(loop->body, reads) -
                                                   loop->body.begin()));
  }

  void DropImpliedFills() {
    // The fills that stay, by their blocks.
    std::map<const Block*, std::vector<std::pair<const Channel*, const Handover*>>> fills;
    for (const Channel& channel : channels_) {
      if (channel.releases) continue;
      for (const Handover& fill : channel.handovers)
        fills[fill.lease->block].emplace_back(&channel, &fill);
    }
    std::set<std::pair<const Channel*, const Lease*>> dropped;
    // Those that a loop's own wait covers go first, since they then no longer cover others.
    for (const auto& [block, list] : fills) {
      for (const auto& [channel, fill] : list) {
        const auto inside = WaitInsideLoop(*fill);
        if (!inside || !fills.contains(inside->first)) continue;
        const auto covers = [&](const auto& other) {
          const int last_place = inside->second - (WaitInsideLoop(*other.second) ? 1 : 0);
          return other.second->wait_before <= last_place && other.first->IsLike(*channel);
        };
        if (std::ranges::any_of(fills.at(inside->first), covers))
          dropped.emplace(channel, fill->lease);
      }
    }
    for (const auto& [block, list] : fills) {
      for (const auto& [channel, fill] : list) {
        const auto covers = [&](const auto& other) {
          return other.second != fill && other.first->IsLike(*channel) &&
                 other.second->Implies(*fill) &&
                 !dropped.contains({other.first, other.second->lease});
        };
        if (std::ranges::any_of(list, covers)) dropped.emplace(channel, fill->lease);
      }
    }
    for (Channel& channel : channels_) {
      std::erase_if(channel.handovers,
                    [&](const Handover& each) { return dropped.contains({&channel, each.lease}); });
    }
  }

  // The flag's place in the program, which all stages share.
  int IdOf(Flag flag) {
    for (int id = 0; id < std::ssize(program_.flags); ++id) {
      const Flag& other = program_.flags[id];
      if (other.source != flag.source || other.target != flag.target) continue;
      if (other.queue == flag.queue) return id;
      flag.first_id += kMaxCopies;
    }
    program_.flags.push_back(flag);
    return static_cast<int>(program_.flags.size()) - 1;
  }

  void Insert(Block& block) {
    for (Statement& statement : block) {
      if (Block* body = statement.body()) Insert(*body);
    }
    const auto found = insertions_.find(&block);
    if (found == insertions_.end()) return;
    Block old = std::exchange(block, {});
    auto next = found->second.begin();
    for (int gap = 0; gap <= std::ssize(old); ++gap) {
      for (; next != found->second.end() && next->first.first == gap; ++next)
        block.push_back(std::move(next->second));
      if (gap < std::ssize(old)) block.push_back(std::move(old[gap]));
    }
  }

  Program& program_;
  Block& stage_;
  std::map<BufferId, std::vector<Lease>> leases_;
  std::set<const Block*> run_once_;
  std::vector<Channel> channels_;
  std::map<const Block*, std::multimap<Gap, Statement>> insertions_;
};

template <typename FlagStatement>
Statement ForEachReleasedCopy(const Program& program) {
  Loop loop{.index = program.names.Symbol("copy"), .end = program.copies};
  for (BufferId queue = 0; queue < std::ssize(program.buffers); ++queue) {
    const size_t before = loop.body.size();
    for (int id = 0; id < std::ssize(program.flags); ++id) {
      const Flag& flag = program.flags[id];
      if (flag.queue != queue || flag.target != WriterOf(program.buffers[queue])) continue;
      if (loop.body.size() == before) loop.body.push_back({Advance{queue}});
      loop.body.push_back({FlagStatement{id}});
    }
  }
  return {std::move(loop)};
}

}  // namespace

void Synchronise(const Target& target, Program& program) {
  if (!target.orders_vector_pipe) InsertVectorBarriers(program);
  // The barrier between stages orders everything, so each stage needs only its own flags.
  for (Block& stage : program.stages) FlagInserter(program, stage).Run();
  Statement raise = ForEachReleasedCopy<SetFlag>(program);
  if (!raise.body()->empty()) {
    program.stages.front().insert(program.stages.front().begin(), std::move(raise));
    program.stages.back().push_back(ForEachReleasedCopy<WaitFlag>(program));
  }
  SynchroniseCube(program);
}

}  // namespace tilesmith::ir
