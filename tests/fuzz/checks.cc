#include "tests/fuzz/checks.h"

#include <optional>
#include <vector>

#include "core/base/bytes.h"
#include "core/base/error.h"
#include "core/engine/engine.h"
#include "core/expr/flat.h"
#include "core/expr/simplify.h"
#include "core/expr/text.h"
#include "core/replay/check.h"
#include "core/replay/verify.h"
#include "tests/core/model/models.h"
#include "tests/core/replay/device_library.h"

namespace tilesmith::test {
namespace {

// These keep one input to milliseconds.
constexpr int64_t kBudget = 3000;
constexpr int64_t kMostReplayedCycles = 4000;
constexpr int64_t kMostReplayedElements = 20'000;

std::string CheckRefusal(const absl::Status& status) {
  if (DetailOf(status).reason() == v1::REASON_UNSPECIFIED) return "no reason: " + status.ToString();
  // Protobuf refuses a string that is not UTF-8, and with it a whole batch.
  v1::Error received;
  if (!received.ParseFromString(ToProto(status).SerializeAsString())) {
    return "unreadable: " + status.ToString();
  }
  return "";
}

std::string CheckPlan(const v1::TileRequest& request, const Engine& engine, const v1::Plan& plan) {
  for (const v1::Occupancy& scope : plan.occupancy()) {
    if (scope.used_bytes() < 0 ||
        (scope.has_capacity_bytes() && scope.used_bytes() > scope.capacity_bytes())) {
      return "does not fit: " + scope.DebugString();
    }
  }
  const absl::StatusOr<Chip> chip = engine.catalogue().Resolve(request.platform());
  if (!chip.ok()) return "a plan for no chip";
  if (plan.block_dim() < 0 || plan.block_dim() > std::max(chip->vector_cores, chip->cube_cores) ||
      plan.workspace_bytes() < 0) {
    return "cannot be launched: " + plan.DebugString();
  }
  v1::DescribeKernelRequest describe;
  *describe.mutable_platform() = request.platform();
  *describe.mutable_kernel() = request.kernel();
  const auto described = engine.DescribeKernel(describe);
  if (!described.ok()) return "planned but not described: " + described.status().ToString();
  for (const v1::Variant& variant : described->variants()) {
    if (variant.fingerprint() != plan.fingerprint() || variant.name() != plan.variant()) continue;
    if (!request.kernel().has_space() && plan.cost().cycles() > kMostReplayedCycles) return "";
    const absl::Status replayed = VerifyWithLibrary(request, *chip, variant, plan).status();
    return absl::IsDataLoss(replayed) ? "replays wrong: " + replayed.ToString() : "";
  }
  return "the plan's variant is not described";
}

}  // namespace

std::string CheckExpression(absl::string_view text) {
  const absl::StatusOr<Expr> expr = ParseExpr(text, "expr");
  if (!expr.ok()) return CheckRefusal(expr.status());
  const std::string printed = ToString(*expr);
  const absl::StatusOr<Expr> reread = ParseExpr(printed, "printed");
  if (!reread.ok()) {
    // Printing adds spaces and brackets.
    const bool too_long = DetailOf(reread.status()).reason() == v1::REASON_LIMIT;
    return too_long ? "" : reread.status().ToString();
  }
  const Expr simplified = Simplify(*expr);
  const std::vector<std::string> symbols = SymbolsOf({*expr, *reread});
  const FlatCode code(symbols, {}, {*expr, *reread, simplified});
  for (const int64_t first : {int64_t{0}, int64_t{1}, int64_t{37}, int64_t{1} << 40}) {
    std::vector<int64_t> values;
    Bindings bindings;
    for (const std::string& symbol : symbols) {
      bindings[symbol] = values.emplace_back(first + 3 * static_cast<int64_t>(values.size()));
    }
    const std::vector<std::optional<int64_t>> results = code.Evaluate(values);
    if (results[0] != Substitute(*expr, bindings).constant()) return "flattening changed the value";
    if (results[0] != results[1]) return "printing changed the value: " + printed;
    if (results[0] && results[2] && results[0] != results[2]) {
      return "simplifying changed the value: " + ToString(simplified);
    }
  }
  return "";
}

std::string CheckTile(absl::string_view encoded) {
  static const Engine engine(
      {.kernel_cache_bytes = 8 << 20, .plan_cache_bytes = 1 << 20, .search_budget = kBudget});
  const absl::StatusOr<Reply> answer = engine.Serve(Method::kTile, encoded);
  v1::TileRequest request;
  if (!Decode(encoded, request).ok())
    return answer.ok() ? "a garbled request was answered" : CheckRefusal(answer.status());
  const absl::StatusOr<v1::TileResponse> response = engine.Tile(request);
  if (answer.status().code() != response.status().code()) return "decoding changed the outcome";
  if (!response.ok()) return CheckRefusal(response.status());
  const std::string bytes = SerializeSorted(*response);
  if (!v1::TileResponse().ParseFromString(bytes)) return "unreadable: " + response->DebugString();
  if (answer->Join() != bytes) return "the cache changed the answer";
  std::string fault = CheckPlan(request, engine, response->plan());
  if (!fault.empty() || response->alternatives().empty()) return fault;
  return CheckPlan(request, engine, *response->alternatives().rbegin());
}

std::string CheckModel(absl::string_view encoded) {
  v1::TileRequest kernel;
  if (!Decode(encoded, kernel).ok() || !kernel.kernel().has_graph()) return "";
  PlannedModel model;
  *model.request.mutable_platform() = kernel.platform();
  *model.request.mutable_graph() = kernel.kernel().graph();
  *model.request.mutable_dims() = kernel.dims();
  const absl::StatusOr<v1::PlanModelResponse> response = SharedClient().PlanModel(model.request);
  if (!response.ok()) return CheckRefusal(response.status());
  if (!model.response.ParseFromString(response->SerializeAsString()))
    return "unreadable: " + response->DebugString();
  if (response->microseconds() > response->unfused_microseconds() * (1 + 1e-9))
    return "slower than one kernel for each op";
  const absl::StatusOr<replay::Model> reference = replay::InferModel(kernel);
  if (!reference.ok() || !response->left_out().empty()) return "";
  for (const auto& value : reference->values) {
    if (value.elements > kMostReplayedElements) return "";
  }
  const auto inputs = replay::SeededInputs(*reference, replay::kFlavours[0]);
  const auto outputs = Replayed(model, inputs);
  if (!outputs.ok())
    return absl::IsDataLoss(outputs.status()) ? "replays wrong: " + outputs.status().ToString()
                                              : "";
  const absl::StatusOr<replay::Judgement> judgement = replay::Judge(*reference, inputs, *outputs);
  return judgement.ok() && judgement->mismatch ? judgement->mismatch->message : "";
}

}  // namespace tilesmith::test
