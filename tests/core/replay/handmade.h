// Plans written out in the tests, so that the replayer is tested without the planner.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/platform/catalogue.h"
#include "core/replay/verify.h"
#include "tests/support/data.h"

namespace tilesmith::test {

struct Handmade {
  explicit Handmade(const std::string& request_text)
      : request(FromText<v1::TileRequest>(request_text)),
        chip(Must(Catalogue().Resolve(request.platform()))) {
    Name("handmade", 0);
    variant.set_fingerprint("f00d");
    plan.set_fingerprint("f00d");
    plan.set_block_dim(1);
    plan.set_workspace_bytes(chip.library_workspace_bytes);
  }

  void Name(const std::string& name, int64_t key) {
    variant.set_name(name);
    plan.set_variant(name);
    variant.set_tiling_key(key);
    plan.set_tiling_key(key);
  }

  // Appends a member of `bits` bits to the struct, keeping the low bits of `value`.
  void AddField(const std::string& name, int bits, bool is_signed, int64_t value) {
    std::string& bytes = *plan.mutable_tiling_data();
    while (bytes.size() % (bits / 8) != 0) bytes.push_back(0);
    v1::Field& field = *variant.add_fields();
    field.set_name(name);
    field.set_type((is_signed ? "int" : "uint") + std::to_string(bits));
    field.set_offset(std::ssize(bytes));
    for (int shift = 0; shift < bits; shift += 8)
      bytes.push_back(static_cast<char>(value >> shift));
    if (bits == 32) value = is_signed ? int64_t{static_cast<int32_t>(value)} : value & 0xffffffff;
    (*plan.mutable_fields())[name] = value;
    variant.set_tiling_data_bytes(std::ssize(bytes));
  }

  // Lists one buffer. A size that overflows is listed as the capacity, as a wrong plan would.
  void Occupy(v1::Scope scope, int64_t bytes) {
    v1::Occupancy& occupancy = *plan.add_occupancy();
    occupancy.set_scope(scope);
    occupancy.set_capacity_bytes(*CapacityBytes(chip, scope));
    occupancy.set_used_bytes(std::min(bytes, occupancy.capacity_bytes()));
    v1::Buffer& buffer = *occupancy.add_buffers();
    buffer.set_bytes(occupancy.used_bytes());
    buffer.set_copies(1);
  }

  // The summary after "ok: " or "by ranges: ", or else the status.
  std::string Verdict(const replay::Effort& effort = {}) const {
    const absl::StatusOr<replay::Report> report =
        replay::Verify(request, chip, variant, plan, effort);
    if (!report.ok()) return report.status().ToString();
    return (report->by_ranges ? "by ranges: " : "ok: ") + report->summary;
  }

  v1::TileRequest request;
  Chip chip;
  v1::Variant variant;
  v1::Plan plan;
};

inline constexpr replay::Effort kRangesOnly = {.elements = 0};

}  // namespace tilesmith::test
