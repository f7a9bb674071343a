// By a reading of impl/adv_api/detail/matmul in asc-devkit (82b89a15), with the default
// MatmulConfig. A core takes one operand's base blocks in groups of its step. For each group it
// passes over all of the other operand's blocks, and for each pair of blocks over K. Norm caches
// single blocks in L1. MDL loads a group by stepK blocks at a time, into one of two slots.
#include "core/replay/matmul_walk.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "absl/status/statusor.h"
#include "core/replay/chip_rules.h"
#include "core/replay/fault.h"
#include "core/replay/formula.h"

namespace tilesmith::replay {
namespace {

// One operand of one core, and what L1 holds of it.
class CubeOperand {
 public:
  CubeOperand(const char* name, const CubeTiling& tiling, const OperandTiling& side, int64_t part)
      : name_(name),
        tiling_(tiling),
        side_(side),
        first_row_(part * side.single),
        rows_(std::min(side.single, side.extent - first_row_)),
        k_blocks_(StepsIn(tiling.k, tiling.base_k)),
        load_pitch_(side.base),
        read_pitch_(side.base) {
    // With int8, a load pads each block to 32 along the axis that is contiguous in GM. The reader
    // expects that of B in both layouts, and of A in neither.
    if (tiling.element_bytes != 1) return;
    const bool is_b = &side == &tiling.b;
    if (side.transposed != is_b) load_pitch_ = RoundUp(side.base, kBlockBytes);
    if (is_b) read_pitch_ = RoundUp(side.base, kBlockBytes);
  }

  int64_t blocks() const { return StepsIn(rows_, side_.base); }
  int64_t step() const { return side_.step; }
  int64_t FirstRowOf(int64_t block) const { return first_row_ + block * side_.base; }
  int64_t RowsOf(int64_t block) const { return std::min(side_.base, rows_ - block * side_.base); }

  // Norm. The cache keeps the first blocks that it is given, and the others pass through a queue.
  OperandPlace FetchBlock(int64_t block, int64_t k_block, bool is_outer) {
    const OperandPlace wanted = {FirstRowOf(block), k_block * tiling_.base_k};
    const int64_t position = (is_outer ? block % side_.step * k_blocks_ : 0) + k_block;
    if (position >= CachedBlocks()) return wanted;
    if (position >= std::ssize(cache_)) cache_[position] = wanted;
    return cache_[position];
  }

  void EmptyCache() { cache_.clear(); }

  // MDL. K is walked in rounds of the smaller stepK, and this is the load that serves `round`.
  int64_t LoadedDepth(int64_t round) const {
    const int64_t full = side_.step_k * tiling_.base_k;
    return std::min(full, tiling_.k - FirstBlockOf(round) / side_.step_k * full);
  }

  // The kernel loads only where a round starts at a multiple of this operand's stepK.
  void BeginRound(int64_t block, int64_t round) {
    std::optional<Load>& slot = slots_.at(SlotOf(block, round));
    if (slot || FirstBlockOf(round) % side_.step_k != 0) return;
    const int64_t group_rows = side_.step * side_.base;
    slot = {.from = {FirstRowOf(block), FirstBlockOf(round) * tiling_.base_k},
            .rows = std::min(group_rows, rows_ - block / side_.step * group_rows),
            .depth = LoadedDepth(round)};
  }

  // `depth` of K, from `skipped` past the round's start.
  absl::StatusOr<OperandPlace> Read(int64_t block, int64_t round, int64_t skipped,
                                    int64_t depth) const {
    const std::optional<Load>& slot = slots_.at(SlotOf(block, round));
    const int64_t k = FirstBlockOf(round) % side_.step_k * tiling_.base_k + skipped;
    if (!slot) {
      return Fault("at K = ", FirstBlockOf(round) * tiling_.base_k, " MDL reads an L1 buffer of ",
                   name_, " that is not loaded");
    }
    const int64_t offset = block % side_.step * read_pitch_;
    const int64_t row = offset / load_pitch_ * side_.base + offset % load_pitch_;
    const bool in_padding =
        load_pitch_ > side_.base && offset % load_pitch_ + RowsOf(block) > side_.base;
    if (k + depth > slot->depth || row + RowsOf(block) > slot->rows || in_padding) {
      return Fault("at K = ", slot->from.k + k, " MDL reads past what L1 holds of ", name_);
    }
    return OperandPlace{slot->from.row + row, slot->from.k + k};
  }

  void EndRound(int64_t block, int64_t round, bool is_last) {
    if (HoldsAllOfK()) return;
    if ((round + 1) % RoundsPerLoad() == 0) slots_.at(SlotOf(block, round)).reset();
    if (is_last) slots_ = {};
  }

  // An operand that has only one group stays in L1 to the end.
  void EndGroup(int64_t block) {
    if (HoldsAllOfK() && blocks() > side_.step) slots_.at(SlotOf(block, 0)).reset();
  }

 private:
  struct Load {
    OperandPlace from;
    int64_t rows = 0;
    int64_t depth = 0;
  };

  // Unless a whole group fits, two blocks are set aside for the queue.
  int64_t CachedBlocks() const {
    if (side_.depth < k_blocks_ * side_.step) return std::max<int64_t>(side_.depth - 2, 0);
    return k_blocks_ == 1 && side_.depth == 2 ? 0 : side_.depth;
  }

  int64_t RoundBlocks() const { return std::min(tiling_.a.step_k, tiling_.b.step_k); }
  int64_t FirstBlockOf(int64_t round) const { return round * RoundBlocks(); }
  int64_t RoundsPerLoad() const { return side_.step_k / RoundBlocks(); }
  bool HoldsAllOfK() const { return side_.step_k >= k_blocks_; }
  int64_t SlotOf(int64_t block, int64_t round) const {
    const int64_t copies = side_.depth / (side_.step * side_.step_k);
    return (HoldsAllOfK() ? block / side_.step : round / RoundsPerLoad()) % copies;
  }

  const char* name_;
  const CubeTiling& tiling_;
  const OperandTiling& side_;
  int64_t first_row_;
  int64_t rows_;
  int64_t k_blocks_;
  // Rows from one block of a group to the next in L1.
  int64_t load_pitch_;
  int64_t read_pitch_;
  std::map<int64_t, OperandPlace> cache_;
  std::array<std::optional<Load>, 2> slots_;
};

class CubeCore {
 public:
  CubeCore(const CubeTiling& tiling, int64_t core, int64_t max_steps,
           absl::FunctionRef<absl::Status(const CubeStep&)> visit)
      : tiling_(tiling),
        a_("A", tiling, tiling.a, core % StepsIn(tiling.a.extent, tiling.a.single)),
        b_("B", tiling, tiling.b, core / StepsIn(tiling.a.extent, tiling.a.single)),
        steps_left_(max_steps),
        visit_(visit) {}

  absl::Status Run() {
    const bool a_is_outer = tiling_.order == 1;
    CubeOperand& outer = a_is_outer ? a_ : b_;
    CubeOperand& inner = a_is_outer ? b_ : a_;
    for (int64_t group = 0; group < outer.blocks() && steps_left_ > 0; group += outer.step()) {
      const int64_t group_end = std::min(group + outer.step(), outer.blocks());
      for (int64_t i = 0; i < inner.blocks() && steps_left_ > 0; ++i) {
        for (int64_t o = group; o < group_end; ++o) {
          const int64_t m = a_is_outer ? o : i;
          const int64_t n = a_is_outer ? i : o;
          TS_RETURN_IF_ERROR(tiling_.mdl ? WalkMdl(m, n) : WalkNorm(m, n));
        }
        inner.EmptyCache();
        if ((i + 1) % inner.step() == 0 || i + 1 == inner.blocks()) inner.EndGroup(i);
      }
      outer.EmptyCache();
      outer.EndGroup(group);
    }
    return absl::OkStatus();
  }

 private:
  CubeStep StepFor(int64_t m, int64_t n) const {
    return {.row = a_.FirstRowOf(m),
            .column = b_.FirstRowOf(n),
            .rows = a_.RowsOf(m),
            .columns = b_.RowsOf(n)};
  }

  absl::Status WalkNorm(int64_t m, int64_t n) {
    CubeStep step = StepFor(m, n);
    const int64_t k_blocks = StepsIn(tiling_.k, tiling_.base_k);
    for (int64_t k_block = 0; k_block < k_blocks && steps_left_-- > 0; ++k_block) {
      step.a = a_.FetchBlock(m, k_block, tiling_.order == 1);
      step.b = b_.FetchBlock(n, k_block, tiling_.order == 0);
      step.depth = std::min(tiling_.base_k, tiling_.k - k_block * tiling_.base_k);
      step.starts_block = k_block == 0;
      step.ends_block = k_block + 1 == k_blocks;
      TS_RETURN_IF_ERROR(visit_(step));
    }
    return absl::OkStatus();
  }

  absl::Status WalkMdl(int64_t m, int64_t n) {
    CubeStep step = StepFor(m, n);
    const int64_t k_blocks = StepsIn(tiling_.k, tiling_.base_k);
    const int64_t rounds = StepsIn(k_blocks, std::min(tiling_.a.step_k, tiling_.b.step_k));
    for (int64_t round = 0; round < rounds && steps_left_ > 0; ++round) {
      a_.BeginRound(m, round);
      b_.BeginRound(n, round);
      // The round lasts as long as the shorter load, and advances by whole fractals.
      const int64_t depth = std::min(a_.LoadedDepth(round), b_.LoadedDepth(round));
      const int64_t base = std::min(tiling_.base_k, tiling_.k);
      const int64_t stride = RoundUp(base, kBlockBytes / tiling_.element_bytes);
      for (int64_t skipped = 0; skipped < depth && steps_left_-- > 0; skipped += stride) {
        const bool ends_round = skipped + stride >= depth;
        step.depth = ends_round ? depth - skipped : base;
        TS_ASSIGN_OR_RETURN(step.a, a_.Read(m, round, skipped, step.depth));
        TS_ASSIGN_OR_RETURN(step.b, b_.Read(n, round, skipped, step.depth));
        step.starts_block = round == 0 && skipped == 0;
        step.ends_block = round + 1 == rounds && ends_round;
        TS_RETURN_IF_ERROR(visit_(step));
      }
      a_.EndRound(m, round, round + 1 == rounds);
      b_.EndRound(n, round, round + 1 == rounds);
    }
    return absl::OkStatus();
  }

  const CubeTiling& tiling_;
  CubeOperand a_;
  CubeOperand b_;
  int64_t steps_left_;
  absl::FunctionRef<absl::Status(const CubeStep&)> visit_;
};

}  // namespace

absl::Status WalkCubeCore(const CubeTiling& tiling, int64_t core, int64_t max_steps,
                          absl::FunctionRef<absl::Status(const CubeStep&)> visit) {
  return CubeCore(tiling, core, max_steps, visit).Run();
}

}  // namespace tilesmith::replay
