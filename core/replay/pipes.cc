#include "core/replay/pipes.h"

#include <algorithm>
#include <iterator>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/base/error.h"
#include "core/replay/fault.h"

namespace tilesmith::replay {
namespace {

std::string EventName(const Flag& flag, int64_t id) {
  return absl::StrCat("flag ", id, " of ", kPipeNames[flag.source], "_", kPipeNames[flag.target]);
}

}  // namespace

Pipes::Pipes(const Target& target)
    : target_(&target), events_(kPipeCount * kPipeCount * target.event_ids) {}

void Pipes::EndStage() {
  issued_ = {};
  clocks_ = {};
  for (Event& event : events_) event = {event.set, event.id};
  history_ = {{0, History()}};
}

absl::Status Pipes::CheckFlagsAreDown() const {
  for (const Event& event : events_) {
    if (event.set == nullptr) continue;
    return Fault(EventName(event.set->flag, event.id), " is left set by ", event.set->label);
  }
  return absl::OkStatus();
}

void Pipes::Issue(Pipe pipe, const Step& step) {
  if (pipe == kVectorPipe && target_->orders_vector_pipe) Barrier(pipe);
  current_ = {pipe, ++issued_[pipe], &step};
}

std::map<int64_t, Pipes::History>::iterator Pipes::SplitAt(int64_t byte) {
  const auto after = history_.upper_bound(byte);
  const auto holder = std::prev(after);
  return holder->first == byte ? holder : history_.emplace_hint(after, byte, holder->second);
}

bool Pipes::Races(const Work& earlier) const {
  const bool itself = earlier.pipe == current_.pipe && earlier.number == current_.number;
  return !itself && !HasEnded(earlier.pipe, earlier.number);
}

absl::Status Pipes::Access(int64_t begin, int64_t end, bool writes) {
  const auto first = SplitAt(begin);
  const auto last = SplitAt(end);
  for (auto entry = first; entry != last; ++entry) {
    History& history = entry->second;
    const auto race = [&](const Work& earlier, const char* verb) {
      return Fault("race: it ", writes ? "writes" : "reads", " UB bytes ",
                   Range(entry->first, std::next(entry)->first), " on ", kPipeNames[current_.pipe],
                   " while ", earlier.step->label, " may still ", verb, " them on ",
                   kPipeNames[earlier.pipe]);
    };
    for (const Work& read : history.reads) {
      if (writes && Races(read)) return race(read, "read");
    }
    if (Races(history.write)) return race(history.write, "write");
    history.reads[current_.pipe] = current_;
  }
  if (writes) {
    // Whatever is ordered after this write is ordered after all that it replaces.
    first->second = {current_};
    history_.erase(std::next(first), last);
  }
  return absl::OkStatus();
}

absl::StatusOr<Pipes::Event*> Pipes::EventOf(const Flag& flag, int64_t id) {
  if (id < 0 || id >= target_->event_ids) {
    return Fault("there is no ", EventName(flag, id), ": the chip has ", target_->event_ids);
  }
  return &events_[(flag.source * kPipeCount + flag.target) * target_->event_ids + id];
}

absl::Status Pipes::Set(const Step& step, int64_t id) {
  const Flag& flag = step.flag;
  TS_ASSIGN_OR_RETURN(Event* const event, EventOf(flag, id));
  if (event->set != nullptr) {
    return Fault(EventName(flag, id), " is set again, with no wait since ", event->set->label);
  }
  if (clocks_[flag.source][flag.target] < event->wait) {
    return Fault(EventName(flag, id), " may be set again before its last wait has lowered it");
  }
  *event = {&step, id, clocks_[flag.source]};
  event->clock[flag.source] = issued_[flag.source];
  return absl::OkStatus();
}

absl::Status Pipes::Wait(const Step& step, int64_t id) {
  const Flag& flag = step.flag;
  TS_ASSIGN_OR_RETURN(Event* const event, EventOf(flag, id));
  if (event->set == nullptr) return Fault("it hangs: nothing has set ", EventName(flag, id));
  Clock& clock = clocks_[flag.target];
  for (size_t pipe = 0; pipe < kPipeCount; ++pipe) {
    clock[pipe] = std::max(clock[pipe], event->clock[pipe]);
  }
  *event = {.wait = ++issued_[flag.target]};
  return absl::OkStatus();
}

void Pipes::Barrier(Pipe pipe) { clocks_[pipe][pipe] = issued_[pipe]; }

}  // namespace tilesmith::replay
