#include "core/engine/batch.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "core/base/bytes.h"
#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/names.h"
#include "core/engine/request.h"
#include "google/protobuf/unknown_field_set.h"

namespace tilesmith {
namespace {

bool NamesItsOwnKernel(const v1::TileRequest& item) {
  return item.has_platform() || item.has_kernel();
}

absl::Status CheckBatch(const v1::BatchTileRequest& request) {
  TS_RETURN_IF_ERROR(CheckOwnFieldsKnown(request, "request"));
  TS_RETURN_IF_ERROR(CheckLimit(request.requests_size(), kMaxBatchItems, "requests", "requests"));
  size_t plans = 0;
  for (const v1::TileRequest& item : request.requests()) {
    plans += std::clamp<int64_t>(item.options().top_k(), 1, kMaxTopK);
  }
  return CheckLimit(plans, kMaxBatchPlans, "plans, counting each topK,", "requests");
}

// A BatchTileResponse with one result. Joined end to end, these are the whole response.
std::string EncodeResult(absl::StatusOr<std::string> response) {
  v1::BatchTileResponse batch;
  v1::TileResult& result = *batch.add_results();
  if (response.ok()) {
    // Protobuf's way to carry a field that is already encoded.
    *v1::TileResult::GetReflection()->MutableUnknownFields(&result)->AddLengthDelimited(
        v1::TileResult::kResponseFieldNumber) = *std::move(response);
  } else {
    *result.mutable_error() = ToProto(response.status());
  }
  return SerializeSorted(batch);
}

class Batch {
 public:
  Batch(const v1::BatchTileRequest& request, EngineParts& parts, const CallContext& call)
      : request_(request), parts_(parts), call_(call) {
    reply_.pieces.resize(request.requests_size());
    reply_.item_codes.resize(request.requests_size());
  }

  absl::StatusOr<Reply> Run() && {
    if (!std::ranges::all_of(request_.requests(), NamesItsOwnKernel)) {
      shared_.emplace(parts_.kernels.Find(request_.platform(), request_.kernel(), call_));
      if (DetailOf(shared_->status()).reason() == v1::REASON_STOPPED) return Stopped();
    }
    const StopCheck has_ended = [this] { return HasEnded(); };
    const CallContext whole{call_.claim, call_.reply_claim, has_ended};
    if (reply_.pieces.empty()) return Reply();
    Answer(0, whole);
    if (call_.claim.denied()) return Stopped();
    call_.claim.OfferTurn();
    end_.Update(CheckSize(ForecastBytes()));

    // Light items run side by side. After a heavy one is met, the rest run one at a time.
    std::atomic<bool> met_heavy = false;
    parts_.spare_threads.ForEach(reply_.pieces.size(), [&](size_t index) {
      if (met_heavy) return;
      Claim claim(parts_.work_gate, Claim::Kind::kLightOnly);
      Answer(index, {claim, call_.reply_claim, has_ended});
      if (claim.denied()) met_heavy = true;
    });
    for (size_t index = 0; met_heavy && index < reply_.pieces.size(); ++index) {
      Answer(index, whole);
      if (call_.claim.denied()) return Stopped();
    }
    TS_RETURN_IF_ERROR(end_);
    return std::move(reply_);
  }

 private:
  static absl::Status CheckSize(int64_t bytes) {
    return CheckReplySize(bytes, "requests", "send fewer at a time, or set options.brief");
  }

  // Plans of one kernel with the same options are all about as large as the first. Without this, a
  // batch could search for minutes only to be refused.
  int64_t ForecastBytes() const {
    const v1::TileRequest& first = request_.requests(0);
    const auto is_alike = [&](const v1::TileRequest& item) {
      return !NamesItsOwnKernel(item) && item.options().brief() == first.options().brief() &&
             item.options().top_k() >= first.options().top_k();
    };
    return is_alike(first) ? reply_bytes_ * std::ranges::count_if(request_.requests(), is_alike)
                           : 0;
  }

  bool HasEnded() {
    const std::scoped_lock lock(mutex_);
    if (end_.ok() && call_.ShouldStop()) end_ = Stopped();
    return !end_.ok();
  }

  absl::StatusOr<std::string> Solve(const v1::TileRequest& item, const CallContext& call) const {
    const auto solve =
        [&](const absl::StatusOr<KernelLease>& kernel) -> absl::StatusOr<std::string> {
      TS_RETURN_IF_ERROR(kernel.status());
      TS_ASSIGN_OR_RETURN(const Solution solution, parts_.solver.Solve(*kernel->entry, item, call));
      return solution.Bytes();
    };
    if (!NamesItsOwnKernel(item)) return solve(*shared_);
    return solve(parts_.kernels.Find(item.has_platform() ? item.platform() : request_.platform(),
                                     item.has_kernel() ? item.kernel() : request_.kernel(), call));
  }

  void Answer(size_t index, const CallContext& call) {
    if (!reply_.pieces[index].empty() || HasEnded()) return;
    absl::StatusOr<std::string> response = Solve(request_.requests(static_cast<int>(index)), call);
    if (!response.ok() && call.claim.denied()) return;
    reply_.item_codes[index] = response.status().code();
    reply_.pieces[index] = EncodeResult(std::move(response));
    const auto bytes = static_cast<int64_t>(reply_.pieces[index].size());
    const std::scoped_lock lock(mutex_);
    end_.Update(CheckSize(reply_bytes_ += bytes));
    if (!call.reply_claim.Add(bytes)) end_.Update(Stopped());
  }

  const v1::BatchTileRequest& request_;
  EngineParts& parts_;
  const CallContext& call_;
  // One look-up for the items that name no kernel.
  std::optional<absl::StatusOr<KernelLease>> shared_;
  Reply reply_;
  std::mutex mutex_;
  int64_t reply_bytes_ = 0;
  absl::Status end_;
};

}  // namespace

absl::StatusOr<Reply> SolveBatch(const v1::BatchTileRequest& request, EngineParts& parts,
                                 const CallContext& call) {
  TS_RETURN_IF_ERROR(CheckBatch(request));
  return Batch(request, parts, call).Run();
}

}  // namespace tilesmith
