#include "link/fault/fault_queue.hpp"

namespace verbena::fault {
namespace {

// If no other packet has come by then, one that was to be overtaken is only late.
constexpr Duration longest_overtaking = 200us;

}  // namespace

void Gauntlet::strike(Time now) {
  for (Packet& packet : entered_) strike(std::move(packet), now);
  entered_.clear();
}

void Gauntlet::strike(Packet packet, Time now) {
  const PacketFaults& faults = dice_.faults;
  LinkCounters& counters = dice_.counters;
  if (dice_.roll(faults.loss)) {
    ++counters.injected_loss;
    return;
  }
  if (dice_.roll(faults.corrupt)) {
    ++counters.injected_corrupt;
    if (!passes_corrupt_) return;
    packet.corruption = static_cast<std::uint32_t>(dice_.random());
  }

  packet.due = now + faults.delay;
  if (faults.delay > 0ns) ++counters.injected_delay;
  if (dice_.roll(faults.dup)) {
    ++counters.injected_dup;
    queue_.push_back(packet);
  }
  if (dice_.roll(faults.reorder) && !overtaken_) {
    ++counters.injected_reorder;
    overtaken_ = std::move(packet);
  } else {
    queue_.push_back(std::move(packet));
    let_overtaken_follow();
  }
}

void Gauntlet::let_overtaken_follow() {
  if (overtaken_) queue_.push_back(std::move(*overtaken_));
  overtaken_.reset();
}

Gauntlet::Packet* Gauntlet::front(Time now) {
  if (empty() || deadline() > now) return nullptr;
  if (queue_.empty()) let_overtaken_follow();
  return queue_.empty() ? nullptr : &queue_.front();
}

Time Gauntlet::deadline() const {
  if (!queue_.empty()) return queue_.front().due;
  return overtaken_ ? overtaken_->due + longest_overtaking : never;
}

}  // namespace verbena::fault
