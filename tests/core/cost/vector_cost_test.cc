#include "core/cost/vector_cost.h"

#include <iostream>
#include <map>

#include "core/platform/catalogue.h"
#include "core/target/call.h"
#include "gtest/gtest.h"
#include "tests/support/data.h"

namespace tilesmith {
namespace {

constexpr int64_t kHalfBytes = 2;

Chip ChipNamed(const std::string& soc) {
  v1::Platform platform;
  platform.set_soc(soc);
  return test::Must(Catalogue().Resolve(platform));
}

ir::TiledAxis AxisOf(const char* size, int64_t extent, int64_t tile) {
  return {
      .extent = extent, .tile = tile, .tiles = CeilDiv(extent, tile), .size = Expr::Symbol(size)};
}

double Microseconds(const Chip& chip, const NestWork& work) {
  const Machine machine = MachineOf(chip);
  const Expr cycles = TimeOf(machine, work).total + LaunchCycles(machine, work.cores, 1);
  return static_cast<double>(*cycles.constant()) / static_cast<double>(chip.clock_mhz);
}

double AddTime(const Chip& chip, int64_t elements, int64_t tile, int64_t cores, int64_t copies) {
  const ir::TiledAxis all = AxisOf("size", elements, tile);
  const CopyWork load{.element_bytes = kHalfBytes, .row_elements = all.size};
  const CopyWork store{.is_store = true, .element_bytes = kHalfBytes, .row_elements = all.size};
  NestWork work{
      .distributed = {all}, .cores = cores, .buffer_copies = copies, .copies = {load, load, store}};
  const auto view = [](TileId id) { return View{id, DType::kFloat16, 0, {1}}; };
  const Call add{
      .op = Op::kAdd, .extents = {all.size}, .outputs = {view(0)}, .inputs = {view(1), view(2)}};
  const Implementation function = Implement(TargetOf(chip), add).value();
  for (const CostTerm& term : function.cost) work.calls.push_back({.term = term});
  return Microseconds(chip, work);
}

// Nothing consumes the published copies, so they never wait for a buffer.
double LoadTime(const Chip& chip, const ir::TiledAxis& rows, const ir::TiledAxis& columns,
                int64_t cores) {
  const CopyWork load{.element_bytes = kHalfBytes,
                      .rows = rows.size,
                      .row_elements = columns.size,
                      .wasted_bytes = WastedBytes(MachineOf(chip), {columns.extent * kHalfBytes})};
  return Microseconds(
      chip, {.distributed = {rows, columns}, .cores = cores, .buffer_copies = 2, .copies = {load}});
}

double Predict(const google::protobuf::Struct& row) {
  const Chip chip = ChipNamed(row.fields().at("soc").string_value());
  const auto& tiling = row.fields().at("tiling").struct_value().fields();
  const auto number = [](const google::protobuf::Value& value) {
    return static_cast<int64_t>(value.number_value());
  };
  const auto& shape = row.fields().at("shape").list_value().values();
  if (row.fields().at("op").string_value() == "add") {
    return AddTime(chip, number(shape[0]) * number(shape[1]), number(tiling.at("tile_elems")),
                   number(tiling.at("cores")), number(tiling.at("buffers")));
  }
  const auto& tile = tiling.at("tile").list_value().values();
  return LoadTime(chip, AxisOf("rows", number(shape[0]), number(tile[0])),
                  AxisOf("columns", number(shape[1]), number(tile[1])), number(tiling.at("cores")));
}

TEST(VectorCost, MatchesAndRanksThePublishedTimings) {
  const auto file = test::FromJson<google::protobuf::Struct>(
      test::ReadFile(test::SourcePath("tests/data/measured.json")));
  std::map<std::string, std::vector<std::pair<double, double>>> groups;
  int rows = 0;
  for (const auto& entry : file.fields().at("rows").list_value().values()) {
    const auto& row = entry.struct_value();
    const std::string& op = row.fields().at("op").string_value();
    const std::string& use = row.fields().at("use").string_value();
    if ((op != "add" && op != "copy_gm_to_ub") || (use != "tiling" && use != "alignment")) continue;
    const std::string& group = row.fields().at("group").string_value();
    const double measured = row.fields().at("measured_us").number_value();
    const double predicted = Predict(row);
    std::cout << group << ": measured " << measured << " us, predicted " << predicted << " us\n";
    EXPECT_NEAR(predicted / measured, 1, 0.2) << test::ToJson(row);
    for (const auto& [other_measured, other_predicted] : groups[group]) {
      if (std::max(measured, other_measured) <= 1.1 * std::min(measured, other_measured)) continue;
      EXPECT_EQ(measured < other_measured, predicted < other_predicted) << test::ToJson(row);
    }
    groups[group].emplace_back(measured, predicted);
    ++rows;
  }
  EXPECT_EQ(rows, 14);
}

TEST(VectorCost, HasNoCliffsForASearchToExploit) {
  const Chip chip = ChipNamed("910B1");
  for (int64_t elements = 1024; elements < 40000; elements += 256) {
    EXPECT_LT(AddTime(chip, elements, elements, 1, 1),
              AddTime(chip, elements + 256, elements + 256, 1, 1));
  }
  // Bandwidth is shared, overlap takes two buffers and two tiles, and a 49th tile costs a whole
  // wave.
  EXPECT_GT(AddTime(chip, 1 << 26, 16384, 48, 2), 0.9 * AddTime(chip, 1 << 26, 16384, 24, 2));
  EXPECT_LT(AddTime(chip, 1 << 20, 4096, 2, 2), 0.7 * AddTime(chip, 1 << 20, 4096, 2, 1));
  EXPECT_EQ(AddTime(chip, 4096, 4096, 1, 2), AddTime(chip, 4096, 4096, 1, 1));
  const double launch = Microseconds(chip, {.cores = 4, .buffer_copies = 1, .item_waits = 0});
  EXPECT_GT(AddTime(chip, 5 * 16384, 16384, 4, 1) - launch,
            1.9 * (AddTime(chip, 4 * 16384, 16384, 4, 1) - launch));
}

}  // namespace
}  // namespace tilesmith
