#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/expr/flat.h"
#include "core/platform/chip.h"
#include "core/search/domain.h"
#include "core/space/tuning_space.h"

namespace tilesmith::bench {

// A value for each variable of a space.
using Point = std::vector<int64_t>;

struct AxisAt {
  int64_t extent = 0;
  int64_t tile = 0;
  bool looped = false;
};

struct NestAt {
  std::vector<AxisAt> axes;
  int64_t tiles = 1;  // That cores can share: with the looped axes, if the reduction is split.
  int64_t items = 1;  // That the plan deals to cores.
};

struct Outcome {
  bool feasible = false;
  int64_t cycles = 0;
  int64_t ub_bytes = 0;
  int64_t reserved_bytes = 0;
  std::vector<NestAt> nests;
};

// A tuning space with its dims bound, evaluated a point at a time.
class SizedSpace {
 public:
  // `space` must outlive it.
  SizedSpace(const TuningSpace& space, const Bindings& dims, const Chip& chip);

  const TuningSpace& space() const { return space_; }
  std::optional<size_t> Find(absl::string_view variable) const;
  const Domain& domain(size_t variable) const { return domains_[variable]; }

  // Remembers its answers, which stay valid.
  const Outcome& At(const Point& point);

 private:
  const TuningSpace& space_;
  std::vector<Domain> domains_;
  FlatCode code_;
  std::map<Point, Outcome> outcomes_;
};

}  // namespace tilesmith::bench
