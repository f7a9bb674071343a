// The part of Core that advances its clocks: flags and barriers.
#include <string>

#include "absl/strings/str_cat.h"
#include "core/emulator/core.h"
#include "core/emulator/instructions.h"

namespace tilesmith::emulator {
namespace {

std::string NameOfFlag(Event event, int id) {
  return absl::StrCat(NameOf(event.from), "_", NameOf(event.to), " flag ", id);
}

}  // namespace

Core::Flag& Core::FlagOf(Event event, int id) {
  CheckPipe(event.from);
  CheckPipe(event.to);
  if (id_.is_cube && (event.from == Pipe::kS || event.to == Pipe::kS))
    Fail(FaultKind::kPlacement, "uses an event with S, and a cube core has none");
  CheckRange("event id", id, 0, kEventIds - 1);
  Charge(Pipe::kS, 1);
  return flags_[(static_cast<int>(event.from) * kPipes + static_cast<int>(event.to)) * kEventIds +
                id];
}

Clock Core::ClockAfter(Pipe pipe) const {
  Clock clock = ClockOf(pipe);
  clock.Join(ClockOf(Pipe::kS));
  clock.own[static_cast<int>(pipe)] = issued_[static_cast<int>(pipe)];
  return clock;
}

void Core::SetFlag(Event event, int id) {
  Flag& flag = FlagOf(event, id);
  if (flag.set_at.has_value()) {
    Fail(FaultKind::kFlag, "sets ", NameOfFlag(event, id), ", which line ", flag.set_at->line,
         " set and nothing has waited for");
  }
  flag = {site(), ClockAfter(event.from)};
}

void Core::WaitFlag(Event event, int id) {
  Flag& flag = FlagOf(event, id);
  if (!flag.set_at.has_value())
    Fail(FaultKind::kDeadlock, "waits for ", NameOfFlag(event, id), ", which is not set");
  clocks_[static_cast<int>(event.to)].Join(flag.clock);
  flag.set_at.reset();
}

void Core::Barrier(Pipe pipe) {
  if (pipe == Pipe::kS) Fail(FaultKind::kRange, "does not take PIPE_S");
  Charge(Pipe::kS, 1);
  if (pipe != Pipe::kAll) {
    clocks_[static_cast<int>(pipe)].own[static_cast<int>(pipe)] = issued_[static_cast<int>(pipe)];
    return;
  }
  Clock all;
  all.own = issued_;
  for (const Clock& clock : clocks_) all.Join(clock);
  clocks_.fill(all);
}

uint32_t Core::Hear(Pipe pipe, const Clock& clock) {
  Clock& own = clocks_[static_cast<int>(pipe)];
  own.Join(clock);
  return own.own[kWaits] = ++issued_[kWaits];
}

void Core::CheckNoFlagIsSet() const {
  for (int i = 0; i < std::ssize(flags_); ++i) {
    if (!flags_[i].set_at.has_value()) continue;
    const Event event = {static_cast<Pipe>(i / kEventIds / kPipes),
                         static_cast<Pipe>(i / kEventIds % kPipes)};
    machine_.Fail(FaultKind::kFlag, *flags_[i].set_at, id_,
                  absl::StrCat("nothing waits for ", NameOfFlag(event, i % kEventIds),
                               ", so it is still set when the kernel ends"));
  }
}

}  // namespace tilesmith::emulator
