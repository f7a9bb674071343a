// The predicted time of a nest that runs on the cube cores, and of the vector work that goes with
// it. Its pipes are priced as kernel.matmul's are, in cube.h. docs/cube.md explains the model.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "core/cost/cube.h"

namespace tilesmith {

// Here and below, counts are the busiest core's.
struct BlockMultiplies {
  DType dtype = DType::kFloat16;
  // Summed over the blocks, with their padding: M x N, M and N.
  Expr area;
  Expr left_lines;
  Expr right_lines;
  Expr depth;  // Of one block.
  Expr steps;  // Multiplies in all.
};

struct OperandLoads {
  RowCopies copies;
  Expr first_bytes;  // Of the first load, which the cube has to wait for.
  Expr is_lone;      // Whether its queue has one copy, so that the cube waits for every load.
};

struct BlockStores {
  RowCopies copies;
  Expr blocks;
};

struct CubeNestWork {
  std::vector<BlockMultiplies> multiplies;
  std::vector<OperandLoads> loads;
  std::vector<BlockStores> stores;
  Expr gm_bytes;  // What all cube cores move without L2's help.

  int stage = 0;
  // The place in its stage of the vector cores' statement, if they take part.
  std::optional<size_t> vector_nest;
  // How many blocks pass between the two sides before one waits for the other to finish.
  Expr handovers = 1;
};

struct CubeNestTime {
  Expr load;
  Expr move;
  Expr cube;
  Expr store;
  Expr core;  // All four, as far as they overlap.
  Expr overlap_loss;
};

// `copies` is how many steps L0A and L0B hold, and `sums_copies` how many blocks L0C does.
CubeNestTime TimeOf(const CubeNestWork& work, const Expr& copies, const Expr& sums_copies,
                    const Chip& chip);

// Of a cube core and its vector cores that work on the same blocks in turn.
Expr PairedCycles(const Expr& cube, const Expr& vector, const Expr& handovers);

}  // namespace tilesmith
