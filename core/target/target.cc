// Limits are from the manuals of CANN 9.1 (asc-devkit, 82b89a15).
#include "core/target/target.h"

#include <algorithm>
#include <array>

#include "core/target/instructions.h"

namespace tilesmith {
namespace {

constexpr int64_t kMax32Bits = (int64_t{1} << 32) - 1;

// No timing is published for the older architectures, which borrow the 910B's delays.
constexpr MemoryRates kBorrowedRates = {.copy_call_cycles = 19,
                                        .tile_latency_cycles = 200,
                                        .run_overhead_bytes = 14,
                                        .line_bytes = 512,
                                        .launch_cycles = 850,
                                        .launch_cycles_per_core = 80,
                                        .cold_start_cycles = 2200};

constexpr Target k910A = {
    .arch = kArch910A,
    .name = "the first 910s",
    .instructions = &k910AInstructions,
    .event_ids = 4,
    .core_barrier = CoreBarrier::kSoftware,
    .library_ub_bytes = 8192,
    .memory = kBorrowedRates,
};

constexpr Target k310P = {
    .arch = kArch310P,
    .name = "the 310P",
    .instructions = &k310PInstructions,
    .event_ids = 8,
    .core_barrier = CoreBarrier::kSoftware,
    .library_ub_bytes = 8192,
    .memory = kBorrowedRates,
};

constexpr Target k310B = {
    .arch = kArch310B,
    .name = "the 310B",
    .instructions = &k310BInstructions,
    .copies = {.widest_padded_bytes = 4, .max_gm_gap_bytes = kMax32Bits},
    .event_ids = 8,
    .core_barrier = CoreBarrier::kNone,
    .memory = kBorrowedRates,
};

constexpr Target k910B = {
    .arch = kArch910B,
    .name = "the 910B class",
    .has_generator = true,
    .instructions = &k910BInstructions,
    .copies = {.widest_padded_bytes = 8, .max_gm_gap_bytes = kMax32Bits},
    .event_ids = 8,
    .core_barrier = CoreBarrier::kHardware,
    .library_ub_bytes = 8192,
    // It sustains 1.52 TB/s where its platform files say 1.42.
    .memory = {.sustained_percent = 107,
               .cores_per_path = 2,
               .copy_call_cycles = 19,
               .tile_latency_cycles = 200,
               .run_overhead_bytes = 14,
               .line_bytes = 512,
               .launch_cycles = 850,
               .launch_cycles_per_core = 80,
               .cold_start_cycles = 2200},
    // Converting rows to fractals on the way sustains 92 of the platform files' 110 B per cycle.
    .cube = Cube{.max_row_elements = 65535,
                 .bias_unit_bytes = 64,
                 .store_parameters = "FixpipeParamsV220",
                 .float32_depth = 4,
                 .multiply_call_cycles = 16,
                 .load_rate_sixths = 5,
                 .miss_rate = 72,
                 .load_call_cycles = 40,
                 .least_row_bytes = 320,
                 .unaligned_load_rate = 14,
                 .l0a_rate = 256,
                 .l0b_rate = 128,
                 .move_call_cycles = 29,
                 .store_rate = 64,
                 .unaligned_store_rate = 24,
                 .setup_cycles = 2800,
                 .mixed_setup_cycles = 12000},
};

constexpr Target k950 = {
    .arch = kArch950,
    .name = "the 950",
    .has_generator = true,
    .instructions = &k950Instructions,
    .copies = {.widest_padded_bytes = 8, .max_gm_gap_bytes = (int64_t{1} << 40) - 1},
    .event_ids = 8,
    .orders_vector_pipe = true,
    .core_barrier = CoreBarrier::kHardware,
    .autofuse_works_in_registers = true,
    .memory = {.cores_per_path = 2,
               .copy_call_cycles = 37,
               .tile_latency_cycles = 200,
               .run_overhead_bytes = 14,
               .line_bytes = 128,
               .launch_cycles = 800,
               .launch_cycles_per_core = 8,
               .cold_start_cycles = 2200},
    .cube = Cube{.left_is_nz = true,
                 .bias_unit_bytes = 32,
                 .store_parameters = "FixpipeParamsArch3510<CO2Layout::ROW_MAJOR>",
                 .float32_depth = 1,
                 .multiply_call_cycles = 16,
                 .load_rate_sixths = 6,
                 .miss_rate = 128,
                 .load_call_cycles = 280,
                 .least_row_bytes = 128,
                 .unaligned_load_rate = 100,
                 .l0a_rate = 256,
                 .l0b_rate = 256,
                 .move_call_cycles = 29,
                 .store_rate = 64,
                 .unaligned_store_rate = 24,
                 .setup_cycles = 2800},
};

constexpr std::array kTargets = {&k910A, &k310P, &k310B, &k910B, &k950};

}  // namespace

const Target& TargetOf(const Chip& chip) {
  return *kTargets.at(std::ranges::find(kTargets, chip.arch, &Target::arch) - kTargets.begin());
}

bool CopiesWholeBlocks(const Chip& chip, DType dtype) {
  return !chip.has_data_copy_pad || BytesOf(dtype) > TargetOf(chip).copies.widest_padded_bytes;
}

}  // namespace tilesmith
