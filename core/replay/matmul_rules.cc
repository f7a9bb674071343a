#include "core/replay/matmul_rules.h"

#include <array>
#include <limits>
#include <string>
#include <utility>

#include "core/replay/chip_rules.h"
#include "core/replay/fault.h"
#include "core/replay/number.h"

namespace tilesmith::replay {
namespace {

constexpr size_t kCubeTilingBytes = 200;
constexpr int64_t kAccumulatorBytes = 4;

// The vendor's library reads the struct by place, whatever the variant says.
absl::StatusOr<CubeTiling> ReadCubeTiling(const Launch& launch, const Product& p) {
  if (launch.plan.tiling_key() != 0 && launch.plan.tiling_key() != 1) {
    return Fault("the key is neither Norm's nor MDL's");
  }
  CubeTiling t = {.mdl = launch.plan.tiling_key() == 1,
                  .element_bytes = BytesOf(p.a.dtype),
                  .a = {.transposed = p.transpose_a},
                  .b = {.transposed = p.transpose_b}};
  int64_t kb = 0;
  int64_t single_k = 0;
  int64_t is_bias = 0;
  struct Member {
    const char* name;
    size_t place;
    int64_t* value;
    int64_t least = 1;
    int64_t most = std::numeric_limits<int32_t>::max();
  };
  const auto members = std::to_array<Member>({{"usedCoreNum", 0, &t.cores},
                                              {"M", 1, &t.a.extent},
                                              {"N", 2, &t.b.extent},
                                              {"Ka", 3, &t.k},
                                              {"Kb", 4, &kb},
                                              {"singleCoreM", 5, &t.a.single},
                                              {"singleCoreN", 6, &t.b.single},
                                              {"singleCoreK", 7, &single_k},
                                              {"baseM", 8, &t.a.base},
                                              {"baseN", 9, &t.b.base},
                                              {"baseK", 10, &t.base_k},
                                              {"depthA1", 11, &t.a.depth},
                                              {"depthB1", 12, &t.b.depth},
                                              {"stepM", 13, &t.a.step},
                                              {"stepN", 14, &t.b.step},
                                              {"isBias", 15, &is_bias, 0, 1},
                                              {"iterateOrder", 17, &t.order, 0, 1},
                                              {"shareL1Size", 19, &t.share_l1_bytes, 0},
                                              {"shareL0CSize", 20, &t.share_l0c_bytes, 0},
                                              {"stepKa", 26, &t.a.step_k},
                                              {"stepKb", 27, &t.b.step_k},
                                              {"dbL0A", 30, &t.a.l0_copies, 1, 2},
                                              {"dbL0B", 31, &t.b.l0_copies, 1, 2},
                                              {"dbL0C", 32, &t.l0c_copies, 1, 2}});
  const std::string& bytes = launch.plan.tiling_data();
  if (bytes.size() != kCubeTilingBytes) return Fault("TCubeTiling has 200 B, not ", bytes.size());
  for (const auto& [name, place, value, least, most] : members) {
    *value = Decode(DType::kInt32, reinterpret_cast<const uint8_t*>(&bytes[4 * place]));
    const auto named = launch.fields.find(name);
    if (named == launch.fields.end() || named->second != *value) {
      return Fault("field ", name, " is not at byte ", 4 * place, ", where TCubeTiling has it");
    }
    if (*value < least || *value > most) return Fault("field ", name, " cannot be ", *value);
  }
  if (t.a.extent != p.m || t.b.extent != p.n || t.k != p.k || kb != p.k ||
      (is_bias == 1) != p.bias) {
    return Fault("M, N, Ka, Kb or isBias is not the request's");
  }
  if (single_k != p.k) return Fault("singleCoreK is not K");
  return t;
}

// The manual's rules. They are not enough for a right result, which only the walk can show.
absl::Status CheckBlocks(const Launch& launch, const CubeTiling& t) {
  const int64_t k_blocks = StepsIn(t.k, t.base_k);
  int64_t cores = 1;
  for (const OperandTiling& side : {t.a, t.b}) {
    if (side.single > RoundUp(side.extent, kFractalRows)) {
      return Fault("singleCoreM or singleCoreN passes the whole, even rounded up to 16");
    }
    cores *= StepsIn(side.extent, side.single);
    if (side.base % kFractalRows != 0) return Fault("baseM and baseN must be multiples of 16");
    const int64_t blocks = side.step * side.step_k;
    if (side.depth != blocks && side.depth != Wide{2} * blocks) {
      return Fault("depthA1 must be once or twice stepM * stepKa, and depthB1 stepN * stepKb");
    }
    if (t.mdl && k_blocks > side.step_k && side.step != 1) {
      return Fault("MDL needs stepM or stepN of 1 for an operand whose K is not whole in L1");
    }
  }
  if (t.cores != cores || launch.plan.block_dim() != cores) {
    return Fault("the split needs ", cores, " cores, but usedCoreNum is ", t.cores,
                 " and blockDim ", launch.plan.block_dim());
  }
  const int64_t k_unit =
      !t.a.transposed && t.b.transposed ? kBlockBytes / t.element_bytes : kFractalRows;
  if (t.base_k % k_unit != 0) return Fault("baseK must be a multiple of ", k_unit);
  const int64_t loads_a = StepsIn(k_blocks, t.a.step_k);
  const int64_t loads_b = StepsIn(k_blocks, t.b.step_k);
  if (t.mdl && loads_a % loads_b != 0 && loads_b % loads_a != 0) {
    return Fault("MDL needs one of its L1 load counts, ", loads_a, " and ", loads_b,
                 ", to divide the other");
  }
  return absl::OkStatus();
}

absl::Status CheckMemories(const Launch& launch, const Product& p, const CubeTiling& t) {
  // The kernel pads a block to whole fractals along K, and along the axis that is contiguous in GM.
  const int64_t fractal_columns = kBlockBytes / t.element_bytes;
  const auto block_bytes = [&](const OperandTiling& side, bool k_contiguous) {
    return Wide{k_contiguous ? side.base : RoundUp(side.base, fractal_columns)} *
           RoundUp(t.base_k, fractal_columns) * t.element_bytes;
  };
  const Wide a = block_bytes(t.a, !p.transpose_a);
  const Wide b = block_bytes(t.b, p.transpose_b);
  const Wide c = Wide{t.a.base} * t.b.base * kAccumulatorBytes;
  const int64_t bias = p.bias ? t.b.base * kAccumulatorBytes : 0;
  const Wide l1 = a * t.a.depth + b * t.b.depth + bias;
  const std::array<std::pair<v1::Scope, Wide>, 5> needs = {{{v1::SCOPE_L0A, a * t.a.l0_copies},
                                                            {v1::SCOPE_L0B, b * t.b.l0_copies},
                                                            {v1::SCOPE_L0C, c * t.l0c_copies},
                                                            {v1::SCOPE_BT, bias},
                                                            {v1::SCOPE_L1, l1}}};
  for (const auto& [scope, bytes] : needs) {
    const int64_t capacity = CapacityBytes(launch.chip, scope).value_or(0);
    if (bytes > capacity) {
      return Fault("the blocks overflow ", ScopeName(scope), ": ", static_cast<double>(bytes),
                   " B of ", capacity);
    }
    if (bytes > UsedBytes(launch.plan, scope)) {
      return Fault("the blocks take ", static_cast<int64_t>(bytes), " B of ", ScopeName(scope),
                   ", but the occupancy says ", UsedBytes(launch.plan, scope));
    }
  }
  // A kernel's later buffers start where these two say that the Matmul object's end. Norm
  // allocates one block of L0C whatever dbL0C says.
  if (t.share_l1_bytes < l1 || t.share_l0c_bytes < c * (t.mdl ? t.l0c_copies : 1)) {
    return Fault("shareL1Size or shareL0CSize is less than the blocks take");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<CubeTiling>> CheckedTiling(const Launch& launch, const Product& p) {
  if ((launch.plan.block_dim() == 0) != (p.m == 0 || p.n == 0)) {
    return Fault("blockDim is ", launch.plan.block_dim(), " for a result of ", p.m, " x ", p.n);
  }
  if (launch.plan.block_dim() == 0) return std::optional<CubeTiling>();
  TS_ASSIGN_OR_RETURN(const CubeTiling tiling, ReadCubeTiling(launch, p));
  TS_RETURN_IF_ERROR(CheckBlocks(launch, tiling));
  TS_RETURN_IF_ERROR(CheckMemories(launch, p, tiling));
  return std::optional(tiling);
}

}  // namespace tilesmith::replay
