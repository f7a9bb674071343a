#include "core/ir/lifetimes.h"

#include <algorithm>
#include <iterator>
#include <optional>

#include "absl/container/flat_hash_map.h"

namespace tilesmith::ir {
namespace {

class ChainFinder {
 public:
  explicit ChainFinder(const Program& program) : program_(program) {}

  std::vector<Chain> Find(const Statement& nest) {
    Number(nest, -1);
    for (auto& [tile, use] : uses_) Settle(use);
    for (const Node& node : nodes_) AddToChains(*node.statement);
    std::ranges::stable_sort(chains_, {}, [](const Chain& chain) { return chain.life.first; });
    return std::move(chains_);
  }

 private:
  struct Node {
    const Statement* statement;
    int parent;
    int depth;
    Lifetime span;
  };

  struct Use {
    int first_node = 0;
    int last_node = 0;
    Chain alone;
    std::optional<size_t> chain;
  };

  void Number(const Statement& statement, int parent) {
    const auto id = static_cast<int>(nodes_.size());
    nodes_.push_back({&statement, parent, parent < 0 ? 0 : nodes_[parent].depth + 1, {now_, now_}});
    ++now_;
    ForEachAccess(statement, [&](const TileAccess& access) {
      Use& use = uses_.try_emplace(access.tile, Use{.first_node = id}).first->second;
      use.last_node = id;
      use.alone.is_loaded |= access.pipe == Pipe::kMte2;
      use.alone.is_stored |= access.pipe == Pipe::kMte3;
    });
    if (const Block* body = statement.body()) {
      for (const Statement& inner : *body) Number(inner, id);
      nodes_[id].span.last = now_++;
    }
  }

  // What enters a loop has to last through all of its turns, so a life is whole statements of the
  // innermost block that has every use.
  void Settle(Use& use) const {
    int first = use.first_node;
    int last = use.last_node;
    while (nodes_[first].parent != nodes_[last].parent) {
      int& deeper = nodes_[first].depth >= nodes_[last].depth ? first : last;
      deeper = nodes_[deeper].parent;
    }
    const auto* branch = nodes_[first].statement->As<Branch>();
    use.alone.is_carried = branch != nullptr && branch->once_for_axes.has_value();
    if (use.alone.is_carried) first = last = nodes_[first].parent;
    use.alone.life = {nodes_[first].span.first, nodes_[last].span.last};
  }

  // The chain whose bytes the call's output can take over. A queue's tiles stay as they are until
  // the other pipe is done with them.
  std::optional<size_t> Overwritten(const Compute& compute) const {
    if (!compute.works_in_place) return std::nullopt;
    const View& output = compute.call.outputs[0];
    for (const CallInput& input : compute.call.inputs) {
      const auto* view = std::get_if<View>(&input);
      if (view == nullptr || view->strides != output.strides ||
          BytesOf(view->dtype) != BytesOf(output.dtype) ||
          program_.tiles[view->tile].elements != program_.tiles[output.tile].elements) {
        continue;
      }
      const Use& use = uses_.at(view->tile);
      if (use.alone.kind() == Buffer::Kind::kPlain &&
          use.alone.life.last == uses_.at(output.tile).alone.life.first) {
        return use.chain;
      }
    }
    return std::nullopt;
  }

  void AddToChains(const Statement& statement) {
    const auto* compute = statement.As<Compute>();
    ForEachAccess(statement, [&](const TileAccess& access) {
      Use& use = uses_.at(access.tile);
      if (use.chain) return;
      if (compute != nullptr && access.tile == compute->call.outputs[0].tile)
        use.chain = Overwritten(*compute);
      if (!use.chain) {
        use.chain = chains_.size();
        chains_.push_back(use.alone);
      }
      Chain& chain = chains_[*use.chain];
      chain.tiles.push_back(access.tile);
      chain.life.last = use.alone.life.last;
      chain.is_stored = use.alone.is_stored;
    });
  }

  const Program& program_;
  std::vector<Node> nodes_;
  absl::flat_hash_map<TileId, Use> uses_;
  std::vector<Chain> chains_;
  int now_ = 0;
};

}  // namespace

std::vector<Chain> ChainsOf(const Statement& nest, const Program& program) {
  return ChainFinder(program).Find(nest);
}

bool Timeline::IsFreeFor(const Lifetime& life) const {
  const auto after = taken_.upper_bound(life.last);
  return after == taken_.begin() || std::prev(after)->second < life.first;
}

}  // namespace tilesmith::ir
