#include "core/replay/core_flags.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "core/replay/fault.h"

namespace tilesmith::replay {
namespace {

// The vector cores whose counters a step of `member` uses.
absl::InlinedVector<Member, 2> VectorEnds(Member member) {
  if (member == kCubeCore) return {kFirstVectorCore, kSecondVectorCore};
  return {member};
}

}  // namespace

absl::Status CoreFlags::Set(const Pipes& pipes, Member member, const Step& step) {
  const int64_t id = step.flag.first_id;
  Channel& channel = channels_[id];
  if (channel.set != nullptr && (channel.setter == kCubeCore) != (member == kCubeCore)) {
    return Fault("both kinds of core set core flag ", id, "; the other is ", channel.set->label);
  }
  if (channel.set != nullptr && channel.set->flag.source != step.flag.source) {
    return Fault("two pipes set core flag ", id, ", so its counts may come in either order; the ",
                 "other is ", channel.set->label);
  }
  channel.set = &step;
  channel.setter = member;
  const Clock clock = pipes.Signal({member, step.flag.source});
  for (const Member end : VectorEnds(member)) {
    Counter& counter = channel.counters[end];
    counter.counts.push_back(clock);
    // So many waits must have happened by now.
    const int64_t due = std::ssize(counter.waits) + std::ssize(counter.counts) - kMaxCount;
    const Lane waiter = {member == kCubeCore ? end : kCubeCore, kScalarPipe};
    if (due > std::ssize(counter.waits) ||
        (due > 0 && clock[waiter.place()] < counter.waits[due - 1])) {
      return Fault("core flag ", id, " may count past ", kMaxCount, ", since nothing holds this ",
                   "core back until the group's ", kMemberNames[waiter.member], " has waited");
    }
  }
  return absl::OkStatus();
}

bool CoreFlags::TryWait(Pipes& pipes, Member member, const Step& step) {
  Channel& channel = channels_[step.flag.first_id];
  const auto ends = VectorEnds(member);
  if ((channel.setter == kCubeCore) == (member == kCubeCore) ||
      std::ranges::any_of(ends, [&](Member end) { return channel.counters[end].counts.empty(); })) {
    return false;
  }
  Clock clock = {};
  for (const Member end : ends) Join(clock, channel.counters[end].counts.front());
  const int64_t number = pipes.Stall(member, clock);
  for (const Member end : ends) {
    channel.counters[end].counts.pop_front();
    channel.counters[end].waits.push_back(number);
  }
  return true;
}

absl::Status CoreFlags::CheckAllTaken() const {
  for (const Channel& channel : channels_) {
    for (const Counter& counter : channel.counters) {
      if (counter.counts.empty()) continue;
      return Fault("core flag ", channel.set->flag.first_id, " is left at ", counter.counts.size(),
                   " by ", channel.set->label);
    }
  }
  return absl::OkStatus();
}

}  // namespace tilesmith::replay
