#include "core/replay/pipes.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/base/error.h"
#include "core/replay/fault.h"

namespace tilesmith::replay {
namespace {

// Of M_MTE1, which a cube core's TPipe keeps for itself on both the 910B class and the 950.
constexpr int kKeptEventIds = 3;

std::string EventName(const Flag& flag, int64_t id) {
  return absl::StrCat("flag ", id, " of ", kPipeNames[flag.source], "_", kPipeNames[flag.target]);
}

}  // namespace

void Join(Clock& clock, const Clock& other) {
  for (size_t i = 0; i < clock.size(); ++i) clock[i] = std::max(clock[i], other[i]);
}

void Pipes::EndStage() {
  issued_ = {};
  clocks_ = {};
  for (auto& [key, event] : events_) event = {event.set};
}

absl::Status Pipes::CheckFlagsAreDown(Member member) const {
  for (const auto& [key, event] : events_) {
    if (std::get<Member>(key) != member || event.set == nullptr) continue;
    return Fault(EventName(event.set->flag, std::get<int64_t>(key)), " is left set by ",
                 event.set->label);
  }
  return absl::OkStatus();
}

void Pipes::Issue(Member member, const Step& step) {
  const Lane lane = {member, step.pipe};
  // Multiplies follow one another by their definition, and Fixpipe has a barrier built in.
  if (step.pipe == kMultiplyPipe || step.pipe == kFixPipe ||
      (step.pipe == kVectorPipe && !rules_->needs_vector_barriers)) {
    Barrier(lane);
  }
  current_ = {lane, ++issued_[lane.place()], &step};
}

absl::StatusOr<Pipes::Event*> Pipes::EventOf(Member member, const Flag& flag, int64_t id) {
  const bool partly_held = flag.source == kMultiplyPipe && flag.target == kMovePipe;
  const int ids = rules_->event_ids - (partly_held ? kKeptEventIds : 0);
  if (id < 0 || id >= ids)
    return Fault("there is no ", EventName(flag, id), ": the chip has ", ids);
  return &events_[{member, flag.source, flag.target, id}];
}

absl::Status Pipes::Set(Member member, const Step& step, int64_t id) {
  const Flag& flag = step.flag;
  TS_ASSIGN_OR_RETURN(Event* const event, EventOf(member, flag, id));
  if (event->set != nullptr) {
    return Fault(EventName(flag, id), " is set again, with no wait since ", event->set->label);
  }
  const Clock clock = Signal({member, flag.source});
  if (clock[Lane{member, flag.target}.place()] < event->wait) {
    return Fault(EventName(flag, id), " may be set again before its last wait has lowered it");
  }
  *event = {&step, clock};
  return absl::OkStatus();
}

absl::Status Pipes::Wait(Member member, const Step& step, int64_t id) {
  const Flag& flag = step.flag;
  TS_ASSIGN_OR_RETURN(Event* const event, EventOf(member, flag, id));
  if (event->set == nullptr) return Fault("it hangs: nothing has set ", EventName(flag, id));
  const size_t target = Lane{member, flag.target}.place();
  Join(clocks_[target], event->clock);
  event->set = nullptr;
  event->wait = ++issued_[target];
  return absl::OkStatus();
}

void Pipes::Barrier(Lane lane) { clocks_[lane.place()][lane.place()] = issued_[lane.place()]; }

Clock Pipes::Signal(Lane lane) const {
  Clock clock = clocks_[lane.place()];
  clock[lane.place()] = issued_[lane.place()];
  return clock;
}

int64_t Pipes::Stall(Member member, const Clock& clock) {
  const size_t scalar = Lane{member, kScalarPipe}.place();
  ++issued_[scalar];
  for (size_t lane = member * kPipeCount; lane < (member + 1) * kPipeCount; ++lane) {
    Join(clocks_[lane], clock);
    clocks_[lane][scalar] = issued_[scalar];
  }
  return issued_[scalar];
}

}  // namespace tilesmith::replay
