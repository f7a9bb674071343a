// The busiest core runs two chains side by side. One loads operands from GM into L1. The other
// moves base blocks to L0, multiplies them and stores the results. Each waits for the other where a
// buffer has one copy, and all cores share the bandwidth of GM.
#include "core/cost/cube.h"

#include "core/cost/machine.h"
#include "core/target/target.h"

namespace tilesmith {
namespace {

// The Norm template's scalar work for each multiply.
constexpr int64_t kNormIssueCycles = 450;

// Ratios are in 64ths.
constexpr int64_t kWhole = 64;
constexpr int64_t kLeastPieceBytes = 128;

const Cube& CubeOf(const Chip& chip) { return TargetOf(chip).cube.value(); }

int64_t LoadRate(const Chip& chip) {
  return (chip.l2_bytes_per_core_cycle * CubeOf(chip).load_rate_sixths + 5) / 6;
}

// The bytes moved for each byte wanted. A row travels in pieces of 128, 256 or 512 B, and takes one
// more if it does not start and end on their boundaries, unless the next row continues it.
Expr Inflation(const RowCopies& copies, const Chip& chip) {
  const int64_t line_bytes = TargetOf(chip).memory.line_bytes;
  Expr piece = line_bytes;
  for (int64_t smaller = line_bytes / 2; smaller >= kLeastPieceBytes; smaller /= 2) {
    piece = Select(LessEqual(copies.row_bytes, smaller), smaller, piece);
  }
  const Expr off_boundary = copies.row_bytes % piece + copies.core_offset_bytes % piece +
                            copies.pitch_bytes % piece + copies.pitch_bytes % kLeastPieceBytes;
  const Expr straddles = And(off_boundary, Less(copies.row_bytes, copies.pitch_bytes));
  return kWhole + Select(straddles, piece * kWhole / copies.row_bytes, 0);
}

Expr PortCycles(const RowCopies& copies, int64_t rate, const Chip& chip) {
  const Expr short_rows = CubeOf(chip).least_row_bytes * kWhole / copies.row_bytes;
  return copies.bytes * Max(Inflation(copies, chip), short_rows) / (rate * kWhole);
}

// The least that the copies take, which is nothing unless some of their rows start inside a block.
Expr UnalignedCycles(const RowCopies& copies, int64_t rate) {
  const Expr past_block = copies.pitch_bytes % kBlockBytes + copies.core_offset_bytes % kBlockBytes;
  return Select(past_block, copies.bytes / rate, 0);
}

// One core's share of a side, in whole fractals.
struct Share {
  explicit Share(const CubeSide& side)
      : whole(Align(side.extent, kFractalRows)),
        filled(Min(side.single, side.extent)),
        rows(Align(side.single, kFractalRows)),
        base(Min(side.base, rows)),
        blocks(CeilDiv(rows, side.base)) {}

  Expr whole;
  Expr filled;  // Without the padding, which is neither loaded nor stored.
  Expr rows;
  Expr base;
  Expr blocks;
};

class CubeModel {
 public:
  CubeModel(const CubeWork& work, const Chip& chip)
      : work_(work),
        chip_(chip),
        cube_(CubeOf(chip)),
        element_bytes_(BytesOf(work.dtype)),
        m_(work.a),
        n_(work.b),
        cores_(Min(CeilDiv(m_.whole, m_.rows) * CeilDiv(n_.whole, n_.rows), work.max_cores)),
        // Each Max below takes its first operand. The second bounds it before the grid is chosen.
        least_area_(m_.whole * n_.whole / work.max_cores),
        area_(Max(m_.rows * n_.rows, least_area_)),
        blocks_(Max(m_.blocks * n_.blocks, least_area_ / (work.a.base * work.b.base))),
        a_visits_(Max(m_.rows * n_.blocks, least_area_ / work.b.base)),
        b_visits_(Max(n_.rows * m_.blocks, least_area_ / work.a.base)),
        k_steps_(CeilDiv(work.k, work.base_k)) {}

  CubeCost Cost() const {
    const Machine shared = MachineOf(chip_);
    const Expr padded_k = Align(work_.k, FractalColumns(work_.dtype));
    const Expr steps = blocks_ * k_steps_;
    const Expr cube =
        MultiplyCycles(work_.dtype, area_ / (kFractalRows * kFractalRows), work_.k, steps, chip_);
    const Expr k_bytes = padded_k * element_bytes_;
    const Expr move = MoveCycles(a_visits_ * k_bytes, b_visits_ * k_bytes, steps * 2, chip_);
    const Expr scalar = steps * (work_.mdl ? kMdlIssueCycles : kNormIssueCycles);
    const Expr multiply =
        Max(Select(work_.l0_double_buffered, Max(cube, move), cube + move), scalar);

    const int64_t output_bytes = BytesOf(work_.output_dtype);
    const Expr store = Store(output_bytes);
    const Expr last_store = store / blocks_;
    const Expr compute =
        Select(work_.l0c_double_buffered, Max(multiply + last_store, store), multiply + store);

    const Loads a = LoadsOf(work_.a, m_, work_.b, n_, Not(work_.a_is_outer));
    const Loads b = LoadsOf(work_.b, n_, work_.a, m_, work_.a_is_outer);
    const Expr load = a.cycles + b.cycles;
    const Expr load_chain =
        load + Select(Or(a.waits_for_moves, b.waits_for_moves), move, 0) + last_store;
    const Expr compute_chain = compute + a.exposed_cycles + b.exposed_cycles;

    const Expr c_bytes = work_.a.extent * work_.b.extent * output_bytes;
    const Expr memory = (c_bytes + a.gm_bytes + b.gm_bytes) / shared.gm_bytes_per_cycle;
    const Expr launch = LaunchCycles(shared, cores_, 1);
    const int64_t setup = SetupCycles(/*uses_vector_cores=*/false, chip_);
    const Expr least_bytes = c_bytes + (work_.a.extent + work_.b.extent) * work_.k * element_bytes_;
    const Expr fractals = m_.whole * n_.whole / (kFractalRows * kFractalRows);
    return {.cycles = launch + Max(Max(load_chain, compute_chain) + setup, memory) +
                      (load_chain + compute_chain) / kOverlapLoss,
            .pipes = {{"cube", cube},
                      {"memory", memory},
                      {"load", load},
                      {"move", move},
                      {"store", store},
                      {"scalar", scalar + setup},
                      {"launch", launch}},
            .lower_bound_cycles =
                Max(least_bytes / shared.gm_bytes_per_cycle,
                    MultiplyCycles(work_.dtype, fractals / chip_.cube_cores, work_.k, 0, chip_))};
  }

 private:
  struct Loads {
    Expr cycles;
    // The part of them for which the cube has nothing to do.
    Expr exposed_cycles;
    // Whether each load must wait until the block before it has left L1.
    Expr waits_for_moves;
    // Read from device memory, by all cores.
    Expr gm_bytes;
  };

  Expr Store(int64_t output_bytes) const {
    const Expr& n = work_.b.extent;
    const Expr elements = Max(m_.filled * n_.filled, work_.a.extent * n / work_.max_cores);
    return StoreCycles({.bytes = elements * output_bytes,
                        .row_bytes = Min(n_.base, n) * output_bytes,
                        .pitch_bytes = n * output_bytes,
                        .core_offset_bytes = work_.b.single * output_bytes},
                       chip_);
  }

  Loads LoadsOf(const CubeSide& side, const Share& share, const CubeSide& other,
                const Share& other_share, const Expr& is_inner) const {
    const Expr chunk = Min(side.chunk, work_.k);
    const Expr call_k = work_.mdl ? chunk : Min(work_.base_k, work_.k);
    Expr passes = other_share.blocks;
    Expr rows = Select(
        side.held, share.filled,
        Max(share.filled * passes, side.extent * other.extent / work_.max_cores / other.base));
    Expr blocks = Select(side.held, share.blocks, blocks_);
    if (!other.step.Is(1)) {
      // A block that has all of its K in L1 serves every block that the other side holds.
      const Expr shared = And(other.held, Equal(chunk, work_.k));
      passes = Select(shared, CeilDiv(passes, other.step), passes);
      rows = Select(shared, share.filled * passes, rows);
      blocks = Select(shared, share.blocks * passes, blocks);
    }
    // Cores that share an operand read it in step, so L2 serves all but the first. It serves the
    // next pass of the inner loop too, if the operand fits.
    const Expr bytes = side.extent * work_.k * element_bytes_;
    const Expr gm_bytes = bytes * Select(And(Less(chip_.l2_bytes, bytes), is_inner), passes, 1);
    const Expr row = side.k_contiguous ? call_k : Min(share.base, side.extent);
    const Expr pitch = side.k_contiguous ? work_.k : side.extent;
    const Expr loads_along_k = CeilDiv(work_.k, call_k);
    // The API loads rows that are too far apart one at a time.
    const Expr calls = Select(Less(pitch, cube_.max_row_elements), blocks * loads_along_k,
                              side.k_contiguous ? rows * loads_along_k : blocks * work_.k);
    const Expr cycles =
        LoadCycles({.bytes = rows * (work_.k * element_bytes_),
                    .missed_bytes = gm_bytes / cores_,
                    .calls = calls,
                    .row_bytes = row * element_bytes_,
                    .pitch_bytes = pitch * element_bytes_,
                    .core_offset_bytes = side.k_contiguous ? 0 : side.single * element_bytes_},
                   chip_);

    const Expr first =
        FirstLoadCycles(Min(share.base, side.extent) * chunk * element_bytes_, chip_);
    const Expr lone = Equal(side.l1_copies, 1);
    // A lone block is free as soon as it has moved to L0; a longer buffer only once it is used up.
    const Expr long_lived = Or(side.held, Less(work_.base_k, side.chunk));
    return {.cycles = cycles,
            .exposed_cycles = Select(And(lone, long_lived), Max(cycles, first), first),
            .waits_for_moves = And(lone, Not(long_lived)),
            .gm_bytes = gm_bytes};
  }

  const CubeWork& work_;
  const Chip& chip_;
  const Cube& cube_;
  int64_t element_bytes_;
  Share m_;
  Share n_;
  Expr cores_;
  Expr least_area_;
  Expr area_;
  Expr blocks_;
  Expr a_visits_;
  Expr b_visits_;
  Expr k_steps_;
};

}  // namespace

Expr LoadCycles(const RowCopies& copies, const Chip& chip) {
  const Cube& cube = CubeOf(chip);
  const Expr fetch = PortCycles(copies, LoadRate(chip), chip) +
                     copies.missed_bytes * Inflation(copies, chip) / (cube.miss_rate * kWhole);
  return copies.calls * cube.load_call_cycles +
         Max(fetch, UnalignedCycles(copies, cube.unaligned_load_rate));
}

Expr FirstLoadCycles(const Expr& bytes, const Chip& chip) {
  const Cube& cube = CubeOf(chip);
  const int64_t cold_rate = LoadRate(chip) * cube.miss_rate / (LoadRate(chip) + cube.miss_rate) + 1;
  return cube.load_call_cycles + bytes / cold_rate;
}

Expr MoveCycles(const Expr& a_bytes, const Expr& b_bytes, const Expr& calls, const Chip& chip) {
  const Cube& cube = CubeOf(chip);
  return a_bytes / cube.l0a_rate + b_bytes / cube.l0b_rate + calls * cube.move_call_cycles;
}

Expr MultiplyCycles(DType dtype, const Expr& fractals, const Expr& k, const Expr& calls,
                    const Chip& chip) {
  const Cube& cube = CubeOf(chip);
  const int64_t depth = dtype == DType::kFloat32 ? cube.float32_depth : FractalColumns(dtype);
  return fractals * (Align(k, FractalColumns(dtype)) / depth) + calls * cube.multiply_call_cycles;
}

Expr StoreCycles(const RowCopies& copies, const Chip& chip) {
  const Cube& cube = CubeOf(chip);
  return Max(PortCycles(copies, cube.store_rate, chip),
             UnalignedCycles(copies, cube.unaligned_store_rate));
}

int64_t SetupCycles(bool uses_vector_cores, const Chip& chip) {
  return CubeOf(chip).setup_cycles + (uses_vector_cores ? CubeOf(chip).mixed_setup_cycles : 0);
}

CubeCost CubeCostOf(const CubeWork& work, const Chip& chip) { return CubeModel(work, chip).Cost(); }

}  // namespace tilesmith
