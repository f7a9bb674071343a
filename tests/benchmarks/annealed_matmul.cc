#include "tests/benchmarks/annealed_matmul.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "core/ops/matmul_variant.h"
#include "core/search/compiled_variant.h"
#include "core/target/cube.h"
#include "tests/benchmarks/sized_space.h"
#include "tests/support/data.h"

namespace tilesmith::bench {
namespace {

using Members = std::map<std::string, int64_t>;

constexpr int kAnnealingSteps = 20'000;
// As shares of the cost. Each round cools to a 200th.
constexpr std::array<double, 3> kTemperatures = {0.08, 0.08, 0.01};

int64_t PartsOf(int64_t whole, int64_t part) { return (whole + part - 1) / part; }

MatmulProblem ProblemOf(const v1::Matmul& kernel, const v1::Plan& plan) {
  const DType dtype = test::Must(ParseDType(kernel.a().dtype(), "a"));
  const DType usual_output = dtype == DType::kInt8 ? DType::kInt32 : dtype;
  return {.dtype = dtype,
          .output_dtype = kernel.output_dtype().empty()
                              ? usual_output
                              : test::Must(ParseDType(kernel.output_dtype(), "outputDtype")),
          .transpose_a = kernel.transpose_a(),
          .transpose_b = kernel.transpose_b(),
          .bias = kernel.bias(),
          .m = plan.fields().at("M"),
          .n = plan.fields().at("N"),
          .k = plan.fields().at("Ka")};
}

class Annealer {
 public:
  Annealer(const MatmulProblem& problem, const Chip& chip)
      : variant_(EveryTiling(problem, MatmulTemplate::kMdl, 0, chip)),
        space_(variant_.space, {{kMaxCoresParameter, chip.cube_cores}}, chip),
        extents_{*problem.m.constant(), *problem.n.constant()},
        k_(*problem.k.constant()),
        k_unit_(problem.BaseKUnit()),
        cores_(chip.cube_cores) {}

  Members Run(const v1::Plan& plan) {
    Tiling best;
    for (const Variable& variable : variant_.space.variables)
      best.members[variable.name] = plan.fields().at(variable.name);
    best.cycles = static_cast<double>(plan.cost().cycles());
    for (const double hottest : kTemperatures) {
      Tiling current = best;
      for (int step = 0; step < kAnnealingSteps; ++step) {
        const double temperature = hottest * std::pow(0.005, 1.0 * step / kAnnealingSteps);
        Tiling next = Near(current.members);
        if (Chance() >= std::pow(current.cycles / next.cycles, 1 / temperature)) continue;
        current = std::move(next);
        if (current.cycles < best.cycles) best = current;
      }
    }
    return best.members;
  }

 private:
  struct Tiling {
    Members members;
    double cycles = 0;  // Infinite if it is not valid.
  };

  static constexpr std::array<SideNames, 2> kSides = {kANames, kBNames};

  int64_t Below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  double Chance() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

  // Another multiple of `unit` that stays within one of `most`: a neighbour, or a power of two.
  int64_t Nudged(int64_t value, int64_t unit, int64_t most) {
    const int64_t units = value / unit;
    const std::array<int64_t, 6> choices = {units + 1,
                                            units - 1,
                                            units * 2,
                                            units / 2,
                                            int64_t{1} << Below(7),
                                            units / 2 + Below(2 * units)};
    return std::clamp<int64_t>(choices[Below(choices.size())], 1, PartsOf(most, unit)) * unit;
  }

  void ChangeGrid(Members& members, size_t side) {
    int64_t parts = 1 + Below(cores_);
    for (const size_t each : {side, 1 - side}) {
      const int64_t unit = kFractalRows << Below(5);
      members[kSides[each].single] =
          std::min(extents_[each], PartsOf(extents_[each], parts * unit) * unit);
      parts = Below(2) == 0 ? cores_ / parts : 1 + Below(cores_ / parts);
    }
  }

  // Keeps the length of the loads, which would otherwise no longer fit.
  void ChangeBaseK(Members& members) {
    const int64_t before = members["baseK"];
    members["baseK"] = Nudged(before, k_unit_, k_);
    for (const SideNames& names : kSides) {
      int64_t& step_k = members[names.step_k];
      step_k = PartsOf(std::min(k_, step_k * before), members["baseK"]);
    }
  }

  // In `members`, each depth stands for its copies.
  void Change(Members& members) {
    const size_t side = Below(2);
    const SideNames& names = kSides[side];
    const int64_t k_steps = PartsOf(k_, members["baseK"]);
    const auto flip = [&](const char* name) { members[name] = 3 - members[name]; };
    switch (Below(12)) {
      case 0:
      case 1:
        ChangeGrid(members, side);
        break;
      case 2:
        ChangeBaseK(members);
        break;
      case 3:
      case 4:
        members[names.base] = Nudged(members[names.base], kFractalRows, members[names.single]);
        break;
      case 5:
        members[names.step_k] = Below(4) == 0 ? k_steps : Nudged(members[names.step_k], 1, k_steps);
        break;
      case 6:
        members["stepKa"] = members["stepKb"] = Nudged(members[names.step_k], 1, k_steps);
        break;
      case 7:
        members[names.step] = Below(2) == 0 ? 1 : Nudged(members[names.step], 1, 16);
        break;
      case 8:
        members["iterateOrder"] ^= 1;
        break;
      case 9:
        flip("dbL0A");
        flip("dbL0B");
        break;
      case 10:
        flip("dbL0C");
        break;
      default:
        flip(names.depth);
        break;
    }
  }

  Tiling Near(Members members) {
    for (const SideNames& names : kSides)
      members[names.depth] /= members[names.step] * members[names.step_k];
    do {
      Change(members);
    } while (Below(2) == 0);
    for (const SideNames& names : kSides)
      members[names.depth] *= members[names.step] * members[names.step_k];
    const int64_t cores = members["usedCoreNum"] =
        PartsOf(extents_[0], members["singleCoreM"]) * PartsOf(extents_[1], members["singleCoreN"]);

    Point point;
    for (const Variable& variable : variant_.space.variables)
      point.push_back(members[variable.name]);
    const Outcome& outcome = space_.At(point);
    const bool valid = outcome.feasible && cores <= cores_;
    return {std::move(members), valid ? static_cast<double>(outcome.cycles) : HUGE_VAL};
  }

  Variant variant_;
  SizedSpace space_;
  std::array<int64_t, 2> extents_;
  int64_t k_;
  int64_t k_unit_;
  int64_t cores_;
  std::mt19937_64 random_{1};
};

}  // namespace

std::map<std::string, int64_t> AnnealedPins(const v1::TileRequest& request, const v1::Plan& plan,
                                            const Chip& chip) {
  return Annealer(ProblemOf(request.kernel().matmul(), plan), chip).Run(plan);
}

}  // namespace tilesmith::bench
