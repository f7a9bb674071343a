// Seeded inputs to try a graph on.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/replay/model.h"

namespace tilesmith::replay {

enum class Flavour : uint8_t {
  // Both signs on a coarse grid: ties are common, and sums are exact and small.
  kSigned,
  // Every bit of the fraction in use, and safe under logarithms, roots and long products.
  kPositive,
  // With zeros, infinities, NaN and the ends of the integer ranges.
  kExtreme,
};
inline constexpr std::array kFlavours = {Flavour::kSigned, Flavour::kPositive, Flavour::kExtreme};

// "signed", "positive" or "extreme".
absl::string_view FlavourName(Flavour flavour);

// Each input suits its Role. Indices are in range, and group ends rise unevenly, but for some of
// kExtreme's. Masks hide some rows whole, and the first half of others.
std::vector<Source> MakeInputs(const Model& model, Flavour flavour);

// A well-mixed function of `seed`: SplitMix64's finaliser.
constexpr uint64_t Scramble(uint64_t seed) {
  seed = (seed + 1) * 0x9e3779b97f4a7c15;
  seed = (seed ^ (seed >> 30)) * 0xbf58476d1ce4e5b9;
  seed = (seed ^ (seed >> 27)) * 0x94d049bb133111eb;
  return seed ^ (seed >> 31);
}

}  // namespace tilesmith::replay
