#include "core/engine/kernel_store.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/base/bytes.h"
#include "core/base/error.h"
#include "core/engine/compile.h"
#include "core/engine/request.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/unknown_field_set.h"

namespace tilesmith {
namespace {

// The two as a TileRequest has them on the wire.
std::string KernelKey(const v1::Platform& platform, const v1::Kernel& kernel) {
  google::protobuf::UnknownFieldSet fields;
  *fields.AddLengthDelimited(v1::TileRequest::kPlatformFieldNumber) = SerializeSorted(platform);
  *fields.AddLengthDelimited(v1::TileRequest::kKernelFieldNumber) = SerializeSorted(kernel);
  std::string key;
  fields.SerializeToString(&key);
  return key;
}

absl::StatusOr<std::unique_ptr<CompiledKernel>> CheckAndCompile(const Catalogue& catalogue,
                                                                const v1::Platform& platform,
                                                                const v1::Kernel& kernel,
                                                                WorkBudget& budget) {
  TS_RETURN_IF_ERROR(CheckAllKnown(platform, "platform"));
  TS_RETURN_IF_ERROR(CheckAllKnown(kernel, "kernel"));
  TS_ASSIGN_OR_RETURN(const Chip chip, catalogue.Resolve(platform));
  return Compile(kernel, chip, budget);
}

absl::StatusOr<KernelLease> UnlessRefused(KernelLease lease) {
  TS_RETURN_IF_ERROR(lease.entry->refusal);
  return lease;
}

}  // namespace

absl::StatusOr<KernelLease> KernelStore::Find(const v1::Platform& platform,
                                              const v1::Kernel& kernel, const CallContext& call) {
  const std::string key = KernelKey(platform, kernel);
  std::unique_lock lock(mutex_);
  while (compiling_.contains(key)) {
    compiled_.wait_for(lock, kStopPollInterval);
    lock.unlock();
    if (call.ShouldStop()) return Stopped();
    lock.lock();
  }
  if (auto entry = cache_.Find(key)) return UnlessRefused({Hold(call.claim), std::move(entry)});
  if (cache_.enabled()) compiling_.insert(key);
  lock.unlock();
  const absl::Cleanup wake_the_others = [&] {
    lock.lock();
    compiling_.erase(key);
    compiled_.notify_all();
  };
  return Add(key, platform, kernel, call);
}

std::optional<KernelLease> KernelStore::TakeKnown(absl::string_view& request,
                                                  const CallContext& call) {
  google::protobuf::io::CodedInputStream wire(reinterpret_cast<const uint8_t*>(request.data()),
                                              static_cast<int>(request.size()));
  // If these are other fields, they match no key.
  for (int field = 0, size = 0; field < 2; ++field) {
    if (wire.ReadTag() == 0 || !wire.ReadVarintSizeAsInt(&size) || !wire.Skip(size))
      return std::nullopt;
  }
  auto entry = cache_.Find(request.substr(0, wire.CurrentPosition()), /*counts_miss=*/false);
  if (!entry) return std::nullopt;
  request.remove_prefix(wire.CurrentPosition());
  return KernelLease{Hold(call.claim), std::move(entry)};
}

absl::StatusOr<KernelLease> KernelStore::Add(const std::string& key, const v1::Platform& platform,
                                             const v1::Kernel& kernel, const CallContext& call) {
  constexpr int64_t kRefusalBytes = 8192;
  // The work limit keeps a whole compile under this, whatever a kernel's cautious estimate says.
  constexpr int64_t kMostBytes = 120'000'000;
  MeteredWork work(call);
  TS_RETURN_IF_ERROR(work.Expect(kWorkBytesPerRequestByte * static_cast<int64_t>(key.size())));
  auto compiled = CheckAndCompile(catalogue_, platform, kernel, work.budget());
  if (work.stopped()) return Stopped();

  const auto entry = std::make_shared<KernelEntry>();
  entry->id = ++compiles_;
  entry->work = work.budget().spent();
  entry->refusal = compiled.status();
  entry->bytes = compiled.ok() ? std::min((*compiled)->RetainedBytes(), kMostBytes) : kRefusalBytes;
  if (compiled.ok()) {
    entry->kernel = *std::move(compiled);
    for (const v1::Variable& variable : kernel.space().variables()) {
      entry->caller_variables.push_back(variable.name());
    }
  }
  KernelLease lease{Hold(call.claim), entry};
  if (!cache_.Insert(key, entry, entry->bytes)) TS_RETURN_IF_ERROR(lease.hold.Set(entry->bytes));
  return UnlessRefused(std::move(lease));
}

}  // namespace tilesmith
