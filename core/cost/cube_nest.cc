#include "core/cost/cube_nest.h"

#include "core/target/cube.h"

namespace tilesmith {
namespace {

// Two sides of like speed hold each other up: together they take this share, in 16ths, of the sum
// of their times. It is fitted to the pipes' times of grouped_dequant_gelu with four slots.
constexpr int64_t kShareOfBothSides = 11;
// A side that is far faster overlaps all of its work but one block, or this part of it.
constexpr int64_t kMostHandovers = 32;

}  // namespace

CubeNestTime TimeOf(const CubeNestWork& work, const Expr& copies, const Expr& sums_copies,
                    const Chip& chip) {
  CubeNestTime time;
  Expr steps;
  for (const BlockMultiplies& blocks : work.multiplies) {
    const Expr line_bytes =
        Align(blocks.depth, FractalColumns(blocks.dtype)) * BytesOf(blocks.dtype);
    time.cube += MultiplyCycles(blocks.dtype, blocks.area / (kFractalRows * kFractalRows),
                                blocks.depth, blocks.steps, chip);
    time.move += MoveCycles(blocks.left_lines * line_bytes, blocks.right_lines * line_bytes,
                            blocks.steps * 2, chip);
    steps += blocks.steps;
  }
  Expr last_store;
  for (const BlockStores& stores : work.stores) {
    const Expr cycles = StoreCycles(stores.copies, chip);
    time.store += cycles;
    last_store = cycles / Max(stores.blocks, 1);
  }
  Expr exposed;
  for (const OperandLoads& loads : work.loads) {
    const Expr cycles = LoadCycles(loads.copies, chip);
    time.load += cycles;
    exposed += Select(loads.is_lone, cycles, Min(FirstLoadCycles(loads.first_bytes, chip), cycles));
  }
  // No timing of these kernels' scalar work is published, so it is priced as the lighter
  // template's.
  const Expr multiply =
      Max(Select(Less(1, copies), Max(time.cube, time.move), time.cube + time.move),
          steps * kMdlIssueCycles);
  const Expr compute_chain =
      exposed +
      Select(Less(1, sums_copies), Max(multiply + last_store, time.store), multiply + time.store);
  const Expr load_chain = time.load + last_store;
  time.core = Max(load_chain, compute_chain);
  time.overlap_loss = (load_chain + compute_chain) / kOverlapLoss;
  return time;
}

Expr PairedCycles(const Expr& cube, const Expr& vector, const Expr& handovers) {
  const Expr one_leads =
      Max(cube, vector) + Min(cube, vector) / Max(Min(handovers, kMostHandovers), 1);
  return Max(one_leads, (cube + vector) * kShareOfBothSides / 16);
}

}  // namespace tilesmith
