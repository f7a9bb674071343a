#include "core/emulator/scalar_unit.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/emulator/instructions.h"
#include "core/emulator/lanes.h"

namespace tilesmith::emulator {
namespace {

constexpr int64_t kLineBytes = 64;

}  // namespace

uint64_t ScalarUnit::GetValue(const Tensor& element) {
  const int size = SizeOf(element.type);
  if (element.scope > Scope::kUb) core_.CheckScope("element", element, {Scope::kGm, Scope::kUb});
  core_.CheckAligned("element", element, size);
  core_.Issue(Pipe::kS);
  Register value;
  core_.Read(element, 0, size, value.data.data(), value.known.data());
  if (!value.IsKnown(size, 0)) core_.Fail(FaultKind::kUninitialised, "reads uninitialised data");
  if (element.scope == Scope::kUb) return value.Get(size, 0);

  const Core::Place place = core_.Locate(element, 0, size, false);
  const auto cleaned = cleaned_.find(element.address / kLineBytes);
  for (int i = 0; i < size; ++i) {
    const Access* write = place.memory->LastWrite(place.offset + i);
    if (write == nullptr || core_.Covers(all_cleaned_, write->step)) continue;
    if (cleaned != cleaned_.end() && core_.Covers(cleaned->second, write->step)) continue;
    const Step& writer = core_.machine().steps[write->step];
    if (writer.core == core_.id() && writer.pipe == Pipe::kS) continue;
    core_.Fail(FaultKind::kCache, "may read a stale copy of what ", writer.name, " at line ",
               writer.site.line, " wrote; call DataCacheCleanAndInvalid once that has ended");
  }
  return value.Get(size, 0);
}

// The cache writes whole lines back, over whatever others wrote to them.
void ScalarUnit::TouchLine(const Tensor& element) {
  Core::Place place = core_.Locate(element, 0, 1, true);
  place.offset -= place.offset % kLineBytes;
  core_.Touch(place, std::min(kLineBytes, place.memory->bytes() - place.offset), true);
}

void ScalarUnit::SetValue(const Tensor& element, uint64_t bits) {
  const int size = SizeOf(element.type);
  if (element.scope > Scope::kUb) core_.CheckScope("element", element, {Scope::kGm, Scope::kUb});
  core_.CheckAligned("element", element, size);
  core_.Issue(Pipe::kS);
  Register value;
  value.Set(size, 0, bits, true);
  core_.Write(element, 0, size, value.data.data(), value.known.data());
  if (element.scope == Scope::kUb) return;
  TouchLine(element);
  dirty_.insert({element.address / kLineBytes, {core_.site(), element}});
}

void ScalarUnit::Clean(const Tensor& line, bool all_lines) {
  core_.Issue(Pipe::kS);
  const int64_t number = line.address / kLineBytes;
  std::erase_if(dirty_, [&](const auto& entry) {
    if (!all_lines && entry.first != number) return false;
    TouchLine(entry.second.element);
    return true;
  });
  (all_lines ? all_cleaned_ : cleaned_[number]) = core_.ClockOf(Pipe::kS);
}

void ScalarUnit::CheckNotDirty(const std::optional<Tensor>& tensor) const {
  const auto memory = [&](const Tensor& of) { return core_.Locate(of, 0, 0, false).memory; };
  for (const auto& [line, dirty] : dirty_) {
    if (tensor.has_value() && memory(*tensor) != memory(dirty.element)) continue;
    core_.machine().Fail(FaultKind::kCache, dirty.site, core_.id(),
                         "SetValue may not reach GM, since no DataCacheCleanAndInvalid follows it");
  }
}

}  // namespace tilesmith::emulator
