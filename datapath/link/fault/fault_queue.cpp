#include "link/fault/fault_queue.hpp"

namespace verbena::fault {
namespace {

// A reordered packet waits this long for another to overtake it. If none comes, it is just
// delivered late.
constexpr Duration longest_overtaking = 200us;

}  // namespace

void FaultQueue::apply(Time now) {
  for (Packet& packet : entered_) apply(std::move(packet), now);
  entered_.clear();
}

void FaultQueue::apply(Packet packet, Time now) {
  const PacketFaults& faults = randomness_.faults;
  LinkCounters& counters = randomness_.counters;
  if (randomness_.roll(faults.loss)) {
    ++counters.injected_loss;
    return;
  }
  if (randomness_.roll(faults.corrupt)) {
    ++counters.injected_corrupt;
    if (!passes_corrupt_) return;
    packet.corruption = static_cast<std::uint32_t>(randomness_.random());
  }

  packet.due = now + faults.delay;
  if (faults.delay > 0ns) ++counters.injected_delay;
  if (randomness_.roll(faults.dup)) {
    ++counters.injected_dup;
    queue_.push_back(packet);
  }
  if (randomness_.roll(faults.reorder) && !overtaken_) {
    ++counters.injected_reorder;
    overtaken_ = std::move(packet);
  } else {
    queue_.push_back(std::move(packet));
    let_overtaken_follow();
  }
}

void FaultQueue::let_overtaken_follow() {
  if (overtaken_) queue_.push_back(std::move(*overtaken_));
  overtaken_.reset();
}

FaultQueue::Packet* FaultQueue::front(Time now) {
  if (empty() || deadline() > now) return nullptr;
  if (queue_.empty()) let_overtaken_follow();
  return queue_.empty() ? nullptr : &queue_.front();
}

Time FaultQueue::deadline() const {
  if (!queue_.empty()) return queue_.front().due;
  return overtaken_ ? overtaken_->due + longest_overtaking : never;
}

}  // namespace verbena::fault
