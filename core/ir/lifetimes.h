#pragma once

#include <map>
#include <vector>

#include "core/ir/program.h"

namespace tilesmith::ir {

// Times count statements, with one more for the end of each body. Both ends are included.
struct Lifetime {
  int first = 0;
  int last = 0;
};

// Tiles that calls pass on in place, and that therefore share their bytes.
struct Chain {
  std::vector<TileId> tiles;
  Lifetime life;
  bool is_loaded = false;
  bool is_stored = false;
  // It is written on only some turns of a loop, and read on later ones.
  bool is_carried = false;

  Buffer::Kind kind() const {
    return is_loaded   ? Buffer::Kind::kInQueue
           : is_stored ? Buffer::Kind::kOutQueue
                       : Buffer::Kind::kPlain;
  }
};

// Every tile that `nest` uses, by the start of its life. A life begins and ends in one block.
std::vector<Chain> ChainsOf(const Statement& nest, const Program& program);

// Lifetimes that do not overlap.
class Timeline {
 public:
  bool IsFreeFor(const Lifetime& life) const;
  void Take(const Lifetime& life) { taken_[life.first] = life.last; }

 private:
  std::map<int, int> taken_;
};

}  // namespace tilesmith::ir
