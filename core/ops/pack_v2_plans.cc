#include "core/ops/pack_v2_plans.h"

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/cost/machine.h"
#include "core/ops/divisors.h"

namespace tilesmith {
namespace {

// No timing of this kernel is published, so these two are estimates from its instruction counts.
// Key 0 interleaves on the scalar unit, with two reads and two writes of UB for a pair of words.
constexpr double kCyclesPerWordPair = 8;
// In alternating mode key 1 recounts a core's earlier rows for every row.
constexpr double kCyclesPerCountedRow = 4;

// The longest DataCopy and DataCopyPad.
constexpr int64_t kMaxCopyBytes = 65'535 * 32;
constexpr int64_t kMaxPaddedCopyBytes = 2'097'151;

// What the busiest core does: `steps` times, copy in `copies` runs and copy them out again.
struct PackWork {
  int64_t cores = 0;
  int64_t steps = 0;
  int64_t copies = 0;
  int64_t run_bytes = 0;
  double scalar_cycles = 0;
};

PackPlan Price(const std::variant<WordSplit, RowSplit>& split, const PackWork& work,
               const PackJob& job, const Machine& machine) {
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const auto whole = [](double cycles) { return static_cast<int64_t>(std::min(cycles, 0x1p62)); };
  const double run = real(work.run_bytes + (work.run_bytes % 32 == 0 ? 0 : machine.line_bytes));
  const double memory = 4 * real(job.outer * job.inner * job.element_bytes) * run /
                        real(work.run_bytes) / real(machine.gm_bytes_per_cycle);
  const double step_copy = real(work.copies) * (real(machine.copy_call_cycles) +
                                                run / real(machine.core_bytes_per_cycle));
  const double copy = real(work.steps) * step_copy;
  const double trip = real(machine.tile_latency_cycles) + 2 * step_copy;
  // Two buffers keep at most two steps in flight.
  const double flow = std::max(real(work.steps - 1) * trip / 2, work.scalar_cycles) + trip;
  const double launch = real(machine.launch_cycles + machine.cold_start_cycles +
                             machine.launch_cycles_per_core * work.cores);
  return {split,
          whole(launch + std::max(memory, flow)) + 1,
          {whole(memory), whole(copy), whole(copy), whole(work.scalar_cycles), whole(launch)}};
}

absl::Status TileTooSmall(int64_t least) {
  return Refuse(v1::REASON_UNSATISFIABLE, "options.maxTileElements", "the smallest tile has ",
                least, " elements; allow that many");
}

absl::Status NoPackTiling(const PackJob& job) {
  return Refuse(v1::REASON_OVERFLOW, "kernel.packV2", "no tiling of ", job.outer, " x ", job.inner,
                " elements on at most ", job.max_cores,
                " cores keeps the kernel's 32-bit offsets and counters from wrapping; stack the "
                "tensors in pieces, or use a graph with Concat");
}

}  // namespace

absl::StatusOr<std::vector<PackPlan>> PlanWords(const PackJob& job, const Chip& chip) {
  // The output tile is two words for each of `tile_words`, and UB holds it four times over.
  const int64_t output_bytes = 2 * kPackWordBytes;
  const int64_t output_elements = output_bytes / job.element_bytes;
  const int64_t fitting_words = std::min(chip.ub_bytes / 4, kMaxCopyBytes) / output_bytes;
  if (fitting_words < kPackBlockWords) return std::vector<PackPlan>();
  if (job.outer == 0) return std::vector<PackPlan>{{kIdleWords}};
  const int64_t max_tile_words = std::min(fitting_words, job.max_tile_elements / output_elements) /
                                 kPackBlockWords * kPackBlockWords;
  if (max_tile_words == 0) return TileTooSmall(kPackBlockWords * output_elements);

  const Machine machine = MachineOf(chip);
  std::vector<PackPlan> plans;
  plans.reserve(6);
  const auto add = [&](int64_t cores) {
    for (const WordSplit& split : SplitWords(job.outer, max_tile_words, cores)) {
      const int64_t words = std::max(split.big_words, split.small_words);
      const PackWork work{.cores = split.cores,
                          .steps = words / split.tile_words,
                          .copies = 2,
                          .run_bytes = split.tile_words * kPackWordBytes,
                          .scalar_cycles = kCyclesPerWordPair * static_cast<double>(words)};
      plans.push_back(Price(split, work, job, machine));
    }
  };
  // work / cores + launch * cores is least at the root of their ratio.
  const auto tile_blocks = max_tile_words / kPackBlockWords;
  const double cycles_per_word =
      std::max(kCyclesPerWordPair, static_cast<double>(machine.tile_latency_cycles) /
                                       static_cast<double>(2 * kPackBlockWords * tile_blocks));
  const auto paying =
      static_cast<int64_t>(std::sqrt(cycles_per_word * static_cast<double>(job.outer) /
                                     static_cast<double>(machine.launch_cycles_per_core)));
  const int64_t cores = std::clamp<int64_t>(paying, 1, job.max_cores);
  add(cores);
  if (cores < job.max_cores) add(cores + 1);
  for (int64_t fewer = cores / 2; job.wanted > 1 && fewer > 0; fewer /= 2) add(fewer);
  return plans;
}

absl::StatusOr<std::vector<PackPlan>> PlanRows(const PackJob& job, const Chip& chip) {
  const int64_t fitting_bytes = std::min(chip.ub_bytes / 4 / 32 * 32, kMaxPaddedCopyBytes);
  if (fitting_bytes == 0) return std::vector<PackPlan>();
  if (job.outer == 0) return std::vector<PackPlan>{{kIdleRows}};

  // Widths are counted in units: elements, or whole blocks where the chip copies nothing less.
  const int64_t unit = chip.has_data_copy_pad ? 1 : 32 / job.element_bytes;
  if (job.inner % unit != 0) {
    return Refuse(v1::REASON_UNSUPPORTED, "kernel.packV2", "copies runs of ",
                  job.inner * job.element_bytes, " B, and ", chip.soc,
                  " has no DataCopyPad; pad them to a multiple of 32 B or use a later chip");
  }
  const int64_t max_width = std::min(fitting_bytes / job.element_bytes, job.max_tile_elements);
  if (max_width < unit) return TileTooSmall(unit);
  // The last core starts within 2^32 elements of y and takes at most as many again.
  const int64_t elements = job.outer * job.inner;
  if (elements > int64_t{1} << 34) return NoPackTiling(job);

  const int64_t max_cores = std::min(job.max_cores, kPackTableCores);
  std::vector<RowSplit> splits;
  splits.reserve(3 * kPackTableCores);
  const auto add = [&](const PackRows& rows) {
    for (int64_t cores = 1; cores <= max_cores; ++cores) SplitRows(rows, cores, splits);
  };
  const auto add_alternating = [&](int64_t units) {
    const int64_t width = units * unit;
    add({.count = 2 * (elements / width),
         .width = width,
         .paired = false,
         .run = job.inner / width});
  };
  if (job.inner <= max_width) add({.count = job.outer, .width = job.inner});
  // Alternating costs a recount, so it is for rows too wide for UB or too few to share evenly.
  if (splits.empty() || job.outer < kPackTableCores * max_cores) {
    const Divisors divisors(job.inner / unit, max_width / unit);
    const int64_t widest = divisors.Largest(max_width);
    const int64_t shared = divisors.Largest(std::max<int64_t>(2 * elements / unit / max_cores, 1));
    add_alternating(widest);
    if (shared != widest) add_alternating(shared);
    // At the very edge of 32 bits, narrower rows give the cores more places to start.
    if (splits.empty()) {
      for (const int64_t units : divisors.All()) {
        if (splits.empty()) add_alternating(units);
      }
    }
  }
  if (splits.empty()) return NoPackTiling(job);

  const Machine machine = MachineOf(chip);
  std::vector<PackPlan> plans;
  plans.reserve(splits.size());
  for (const RowSplit& split : splits) {
    const int64_t steps = std::max(split.Start(1), split.small_rows);
    const double counted = split.rows.paired ? 0 : std::pow(static_cast<double>(steps), 2) / 2;
    const PackWork work{.cores = split.cores,
                        .steps = steps,
                        .copies = split.rows.paired ? 2 : 1,
                        .run_bytes = split.rows.width * job.element_bytes,
                        .scalar_cycles = kCyclesPerCountedRow * counted};
    plans.push_back(Price(split, work, job, machine));
  }
  return plans;
}

}  // namespace tilesmith
