// Figures from the platform files of CANN's runtime (hicann/runtime@681ef761, src/platform).
#include <array>
#include <string>

#include "core/platform/spec.h"

namespace tilesmith {
namespace {

constexpr int64_t kKiB = 1024;
constexpr int64_t kMiB = 1024 * kKiB;
constexpr int64_t kGiB = 1024 * kMiB;

// For the 310B, CANN's host side reports 2 MiB of library workspace, but its kernels skip 16.
constexpr Family k310B{"Ascend310B", "", kArch310B, 1, 248, 1024, 128, 1024, 256, true, 0, 16};
constexpr Family k310P{"Ascend310P", "", kArch310P, 1, 256, 1024, 256, 0, 114, false, 0, 2};
constexpr Family k910{"Ascend910", "", kArch910A, 1, 256, 1024, 256, 0, 110, false, 0, 2};
constexpr Family k910B{"Ascend910B", "", kArch910B, 2, 192, 512, 128, 1024, 110, true, 256, 16};
constexpr Family k910C{"Ascend910_93", "", kArch910B, 2, 192, 512, 128, 1024, 110, true, 256, 16};
constexpr Family k950{"Ascend950", "Ascend910_95", kArch950, 2,    248, 512,
                      256,         4096,           100,      true, 0,   16};
constexpr std::array kFamilies = {&k310B, &k310P, &k910, &k910B, &k910C, &k950};

struct Bin {
  const char* soc;
  const Family* family;
  int64_t ai_cores;
  int64_t clock_mhz;
  int64_t l2_mib;
  int64_t gm_bytes;
  int64_t ddr_rate;
};

constexpr std::array kBins = {
    Bin{"Ascend310B1", &k310B, 1, 1224, 4, 32 * kGiB, 17},
    Bin{"Ascend310B2", &k310B, 1, 1224, 4, 0, 17},
    Bin{"Ascend310B3", &k310B, 1, 1224, 4, 0, 17},
    Bin{"Ascend310B4", &k310B, 1, 500, 4, 0, 8},
    Bin{"Ascend310P1", &k310P, 10, 1060, 16, 24'000'000'000, 17},
    Bin{"Ascend310P3", &k310P, 8, 1060, 16, 24'000'000'000, 17},
    Bin{"Ascend310P5", &k310P, 8, 800, 16, 24'000'000'000, 17},
    Bin{"Ascend310P7", &k310P, 8, 550, 16, 24'000'000'000, 17},
    Bin{"Ascend910A", &k910, 32, 1000, 32, 0, 32},
    Bin{"Ascend910B", &k910, 30, 900, 32, 0, 32},
    Bin{"Ascend910B1", &k910B, 24, 1850, 192, 64 * kGiB, 32},
    Bin{"Ascend910B2", &k910B, 24, 1800, 192, 64 * kGiB, 32},
    Bin{"Ascend910B2C", &k910B, 24, 1800, 192, 0, 32},
    Bin{"Ascend910B3", &k910B, 20, 1800, 192, 64 * kGiB, 32},
    Bin{"Ascend910B4-1", &k910B, 20, 1500, 168, 32 * kGiB, 32},
    Bin{"Ascend910B4", &k910B, 20, 1500, 96, 32 * kGiB, 32},
    Bin{"Ascend910PremiumA", &k910, 32, 1220, 32, 0, 32},
    Bin{"Ascend910ProA", &k910, 32, 1100, 32, 0, 32},
    Bin{"Ascend910ProB", &k910, 30, 1150, 32, 0, 32},
    Bin{"Ascend910_9362", &k910C, 20, 1500, 168, 64 * kGiB, 32},
    Bin{"Ascend910_9363", &k910C, 20, 1500, 168, 32 * kGiB, 32},
    Bin{"Ascend910_9372", &k910C, 20, 1800, 192, 64 * kGiB, 32},
    Bin{"Ascend910_9381", &k910C, 24, 1800, 192, 64 * kGiB, 32},
    Bin{"Ascend910_9382", &k910C, 24, 1800, 192, 64 * kGiB, 32},
    Bin{"Ascend910_9391", &k910C, 24, 1850, 192, 64 * kGiB, 32},
    Bin{"Ascend910_9392", &k910C, 24, 1850, 192, 64 * kGiB, 32},
    Bin{"Ascend950DT_950x", &k950, 8, 1650, 32, 24 * kGiB, 19},
    Bin{"Ascend950DT_950y", &k950, 8, 1650, 32, 16 * kGiB, 14},
    Bin{"Ascend950DT_9571", &k950, 28, 1650, 128, 144 * kGiB, 80},
    Bin{"Ascend950DT_9572", &k950, 28, 1650, 128, 96 * kGiB, 80},
    Bin{"Ascend950DT_9573", &k950, 28, 1650, 112, 135'291'569'824, 70},
    Bin{"Ascend950DT_9574", &k950, 28, 1650, 112, 84 * kGiB, 70},
    Bin{"Ascend950DT_9575", &k950, 28, 1650, 128, 96 * kGiB, 61},
    Bin{"Ascend950DT_9576", &k950, 28, 1650, 128, 64 * kGiB, 61},
    Bin{"Ascend950DT_9577", &k950, 28, 1650, 112, 84 * kGiB, 54},
    Bin{"Ascend950DT_9578", &k950, 28, 1650, 112, 56 * kGiB, 54},
    Bin{"Ascend950DT_9581", &k950, 32, 1650, 128, 144 * kGiB, 80},
    Bin{"Ascend950DT_9581x", &k950, 32, 1650, 128, 144 * kGiB, 80},
    Bin{"Ascend950DT_9582", &k950, 32, 1650, 128, 96 * kGiB, 80},
    Bin{"Ascend950DT_9582x", &k950, 32, 1650, 128, 96 * kGiB, 80},
    Bin{"Ascend950DT_9583", &k950, 32, 1650, 112, 126 * kGiB, 70},
    Bin{"Ascend950DT_9584", &k950, 32, 1650, 112, 84 * kGiB, 70},
    Bin{"Ascend950DT_9585", &k950, 32, 1650, 128, 96 * kGiB, 61},
    Bin{"Ascend950DT_9586", &k950, 32, 1650, 128, 64 * kGiB, 61},
    Bin{"Ascend950DT_9587", &k950, 32, 1650, 112, 84 * kGiB, 54},
    Bin{"Ascend950DT_9588", &k950, 32, 1650, 112, 56 * kGiB, 54},
    Bin{"Ascend950DT_9591", &k950, 36, 1800, 128, 144 * kGiB, 80},
    Bin{"Ascend950DT_9592", &k950, 36, 1800, 128, 96 * kGiB, 80},
    Bin{"Ascend950DT_9595", &k950, 36, 1800, 128, 96 * kGiB, 61},
    Bin{"Ascend950DT_9596", &k950, 36, 1800, 128, 64 * kGiB, 61},
    Bin{"Ascend950DT_95A1", &k950, 36, 1800, 128, 144 * kGiB, 80},
    Bin{"Ascend950DT_95A2", &k950, 36, 1800, 128, 96 * kGiB, 80},
    Bin{"Ascend950PR_950z", &k950, 4, 1650, 16, 24 * kGiB, 4},
    Bin{"Ascend950PR_9579", &k950, 28, 1650, 128, 128 * kGiB, 31},
    Bin{"Ascend950PR_957b", &k950, 28, 1650, 112, 112 * kGiB, 27},
    Bin{"Ascend950PR_957bx", &k950, 28, 1650, 112, 112 * kGiB, 27},
    Bin{"Ascend950PR_957c", &k950, 28, 1650, 112, 84 * kGiB, 27},
    Bin{"Ascend950PR_957d", &k950, 28, 1650, 96, 96 * kGiB, 23},
    Bin{"Ascend950PR_9589", &k950, 32, 1650, 128, 128 * kGiB, 31},
    Bin{"Ascend950PR_958b", &k950, 32, 1650, 112, 112 * kGiB, 27},
    Bin{"Ascend950PR_9599", &k950, 36, 1800, 128, 128 * kGiB, 31},
};

}  // namespace

absl::Span<const Family* const> Families() { return kFamilies; }

std::vector<ChipSpec> BuiltInSpecs() {
  std::vector<ChipSpec> specs;
  specs.reserve(kBins.size());
  for (const Bin& bin : kBins) {
    const Family& family = *bin.family;
    specs.push_back({.soc = bin.soc,
                     .family = std::string(family.name),
                     .arch = family.arch,
                     .cube_cores = bin.ai_cores,
                     .vector_cores = bin.ai_cores * family.vector_cores_per_cube,
                     .ub_bytes = family.ub_kib * kKiB,
                     .l1_bytes = family.l1_kib * kKiB,
                     .l0a_bytes = 64 * kKiB,
                     .l0b_bytes = 64 * kKiB,
                     .l0c_bytes = family.l0c_kib * kKiB,
                     .bt_bytes = family.bt_bytes,
                     .l2_bytes = bin.l2_mib * kMiB,
                     .gm_bytes = bin.gm_bytes,
                     .clock_mhz = bin.clock_mhz,
                     .ddr_rate = bin.ddr_rate,
                     .l2_rate = family.l2_rate,
                     .has_data_copy_pad = family.has_data_copy_pad,
                     .reserve_bytes = family.reserve_bytes,
                     .library_workspace_mib = family.library_workspace_mib});
  }
  return specs;
}

}  // namespace tilesmith
