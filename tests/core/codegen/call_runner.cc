#include "tests/core/codegen/call_runner.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "core/base/dtype.h"
#include "core/codegen/call_text.h"
#include "core/codegen/device_library.h"
#include "core/emulator/emulator.h"
#include "core/platform/catalogue.h"
#include "core/target/op_table.h"

namespace tilesmith {
namespace {

// The arguments are: the case; the number of buffers, of which the last is scratch; and for each
// its bytes, then the runs to load, then those to store. A list of runs is their number, and each
// one's offset and bytes. In device memory the tiles lie back to back.
constexpr std::string_view kKernel = R"(
__aicore__ inline const int64_t* MoveRuns(const LocalTensor<uint8_t>& tile,
                                          const GlobalTensor<uint8_t>& memory, const int64_t* next,
                                          bool loads, bool stores) {
  for (int64_t runs = *next++; runs > 0; --runs, next += 2) {
    const DataCopyExtParams params(1, next[1], 0, 0, 0);
    if (loads) DataCopyPad(tile[next[0]], memory[next[0]], params, DataCopyPadExtParams<uint8_t>());
    if (stores) DataCopyPad(memory[next[0]], tile[next[0]], params);
  }
  return next;
}

__global__ __vector__ void Kernel(GM_ADDR bytes, const int64_t* arguments) {
  TPipe pipe;
  TBuf<TPosition::VECIN> buffers[8];
  LocalTensor<uint8_t> tiles[8];
  GlobalTensor<uint8_t> memory;
  memory.SetGlobalBuffer((__gm__ uint8_t*)bytes);
  for (int pass = 0; pass < 2; ++pass) {
    const int64_t* next = arguments + 2;
    for (int64_t i = 0, start = 0; i < arguments[1]; ++i) {
      const int64_t size = *next++;
      if (pass == 0 && size > 0) {
        pipe.InitBuffer(buffers[i], size);
        tiles[i] = buffers[i].Get<uint8_t>();
      }
      next = MoveRuns(tiles[i], memory[start], next, pass == 0, false);
      next = MoveRuns(tiles[i], memory[start], next, false, pass == 1);
      start += size;
    }
    if (pass == 1) break;
    SetFlag<HardEvent::MTE2_V>(0);
    WaitFlag<HardEvent::MTE2_V>(0);
    MakeCall(arguments[0], tiles, tiles[arguments[1] - 1]);
    SetFlag<HardEvent::V_MTE3>(0);
    WaitFlag<HardEvent::V_MTE3>(0);
  }
}

extern "C" int Launch(void* const* buffers, const void* arguments) {
  Kernel<<<1, nullptr, nullptr>>>((GM_ADDR)buffers[0], (const int64_t*)arguments);
  return 0;
}
}  // namespace under_test
)";

int64_t RoundUp(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

// For each block of each tile, how many of its first bytes matter.
using Prefixes = std::vector<std::vector<int64_t>>;

// Cuts each block that `view` reaches after its last element there.
void CutAfter(const View& view, const ExprList& extents, const Bindings& symbols,
              Prefixes& prefixes) {
  std::vector<int64_t>& blocks = prefixes[view.tile];
  std::vector<int64_t> ends(blocks.size());
  for (const int64_t offset : OffsetsIn(view, extents, symbols)) {
    const int64_t byte = offset * BytesOf(view.dtype);
    int64_t& end = ends.at(byte / kBlockBytes);
    end = std::max(end, byte % kBlockBytes + BytesOf(view.dtype));
  }
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (ends[i] > 0) blocks[i] = std::min(blocks[i], ends[i]);
  }
}

void AppendRuns(const std::vector<int64_t>& blocks, std::vector<int64_t>& arguments) {
  const size_t count_at = arguments.size();
  arguments.push_back(0);
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (i == 0 || blocks[i - 1] < kBlockBytes) {
      ++arguments[count_at];
      arguments.insert(arguments.end(), {static_cast<int64_t>(i) * kBlockBytes, 0});
    }
    arguments.back() += blocks[i];
  }
}

void RunCase(const emulator::Module& module, int64_t number, const CallCase& test,
             const Implementation& implementation, CallResult& result) {
  const Call& call = test.call;
  std::vector<int64_t> sizes;
  Prefixes loaded;
  for (const std::string& tile : test.tiles) {
    sizes.push_back(RoundUp(std::ssize(tile), kBlockBytes));
    loaded.emplace_back(sizes.back() / kBlockBytes, kBlockBytes).back() -=
        sizes.back() - std::ssize(tile);
  }
  std::vector<View> views(call.outputs.begin(), call.outputs.end());
  for (const CallInput& input : call.inputs) {
    const auto* view = std::get_if<View>(&input);
    if (view == nullptr) continue;
    views.push_back(*view);
    if (std::ranges::count(test.junk_padded, view->tile) > 0)
      CutAfter(*view, call.extents, test.symbols, loaded);
  }
  for (const View& view : views) {
    sizes[view.tile] =
        RoundUp(sizes[view.tile],
                std::max(implementation.element_multiple * BytesOf(view.dtype), kBlockBytes));
  }
  Prefixes stored = loaded;
  ExprList written = call.extents;
  if (call.op == Op::kTopK) written.back() = call.k;
  for (const View& output : call.outputs) CutAfter(output, written, test.symbols, stored);

  std::vector<int64_t> arguments = {number, std::ssize(sizes) + 1};
  std::string memory;
  for (size_t i = 0; i < sizes.size(); ++i) {
    arguments.push_back(sizes[i]);
    AppendRuns(loaded[i], arguments);
    AppendRuns(stored[i], arguments);
    memory += test.tiles[i] + std::string(sizes[i] - test.tiles[i].size(), '\0');
  }
  arguments.insert(arguments.end(), {result.scratch_bytes, 0, 0});
  const auto outcome = module.Run(
      "Launch", {.vector_cores = 1}, {{"tiles", emulator::Role::kInOut, std::move(memory)}},
      {reinterpret_cast<const char*>(arguments.data()), arguments.size() * sizeof(int64_t)});
  if (!outcome.ok() || outcome->fault) {
    result.fault = outcome.ok() ? outcome->fault->ToString() : outcome.status().ToString();
    return;
  }
  for (size_t i = 0, start = 0; i < sizes.size(); start += sizes[i++])
    result.tiles.push_back(outcome->buffers[0].bytes.substr(start, test.tiles[i].size()));
  result.vector_cycles = std::llround(outcome->Busiest().vector);
}

}  // namespace

std::vector<CallResult> RunCalls(const Target& target, absl::Span<const CallCase> cases) {
  std::vector<CallResult> results(cases.size());
  std::vector<std::optional<Implementation>> implementations;
  std::string calls;
  for (size_t i = 0; i < cases.size(); ++i) {
    const auto& implementation = implementations.emplace_back(Implement(target, cases[i].call));
    CallResult& result = results[i];
    if (!implementation) {
      result.fault = "the target refuses the call";
      continue;
    }
    const auto variable_of = [](TileId tile) {
      return TileVariable{absl::StrCat("tiles[", tile, "]")};
    };
    result.text = CallText(*implementation, variable_of, "scratch");
    for (const auto& [name, value] : cases[i].symbols)
      result.text.insert(0, absl::StrCat("const int64_t ", name, " = ", *value.constant(), "; "));
    result.priced_cycles = PricedCycles(*implementation, cases[i].symbols);
    result.scratch_bytes = ValueOf(implementation->scratch_bytes, cases[i].symbols);
    absl::StrAppend(&calls, "    case ", i, ": { ", result.text, " } break;\n");
  }
  const std::string source = absl::StrCat(
      "#include \"kernel_operator.h\"\nnamespace under_test {\nusing namespace AscendC;\n",
      DeviceDefinitionsFor(calls),
      "__aicore__ inline void MakeCall(int64_t number, const LocalTensor<uint8_t>* tiles, "
      "const LocalTensor<uint8_t>& scratch) {\n  switch (number) {\n",
      calls, "  }\n}\n", std::string(kKernel));
  const auto module =
      emulator::Compile(source, "calls.asc", static_cast<emulator::Arch>(target.arch));
  for (size_t i = 0; i < cases.size(); ++i) {
    if (!implementations[i]) continue;
    if (module.ok()) {
      RunCase(*module, static_cast<int64_t>(i), cases[i], *implementations[i], results[i]);
    } else {
      results[i].fault = module.status().ToString();
    }
  }
  return results;
}

const Target& TargetNamed(const std::string& soc) {
  v1::Platform platform;
  platform.set_soc(soc);
  return TargetOf(*Catalogue().Resolve(platform));
}

int64_t ValueOf(const Expr& expr, const Bindings& symbols) {
  return Substitute(expr, symbols).constant().value();
}

double PricedCycles(const Implementation& implementation, const Bindings& symbols) {
  double cycles = 0;
  for (const CostTerm& term : implementation.cost) {
    if (ValueOf(term.when, symbols) != 0)
      cycles += term.cycles * static_cast<double>(ValueOf(term.count, symbols));
  }
  return cycles;
}

std::vector<int64_t> OffsetsIn(const View& view, const ExprList& extents, const Bindings& symbols) {
  std::vector<int64_t> offsets = {ValueOf(view.offset, symbols)};
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const int64_t extent = ValueOf(extents[axis], symbols);
    const int64_t stride = ValueOf(view.strides[axis], symbols);
    std::vector<int64_t> longer;
    longer.reserve(offsets.size() * extent);
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < extent; ++i) longer.push_back(offset + i * stride);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

}  // namespace tilesmith
