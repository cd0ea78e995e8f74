#include "progress/lanes.hpp"

#include <algorithm>
#include <thread>
#include <utility>

namespace verbena {

Lanes::Lanes(const Lane::Shared& shared, std::vector<Lane::Wiring> wirings)
    : platform_{shared.platform},
      peers_{shared.links.peers},
      wakeups_{peers_.doorbell(), wirings.front().links.network != nullptr} {
  for (unsigned number = 0; number < wirings.size(); ++number)
    lanes_.push_back(std::make_unique<Lane>(shared, wakeups_, number, std::move(wirings[number])));
}

bool Lanes::try_run(Time now) const {
  bool has_moved = false;
  for (const auto& lane : lanes_) has_moved = lane->try_run(now) || has_moved;
  return has_moved;
}

bool Lanes::run(Time now) const {
  bool has_moved = false;
  for (const auto& lane : lanes_) has_moved = lane->run(now) || has_moved;
  return has_moved;
}

bool Lanes::run_neglected(Time now) const {
  bool has_moved = false;
  const ThreadState& thread = platform_.this_thread();
  for (const auto& lane : lanes_)
    if (lane->is_neglected(now, thread)) has_moved = lane->try_run(now) || has_moved;
  return has_moved;
}

void Lanes::halt() {
  if (std::exchange(is_halted_, true)) return;
  for (const auto& lane : lanes_) lane->halt();
  const Time limit = platform_.now() + 100ms;
  for (const auto& lane : lanes_)
    while (lane->is_in_use() && platform_.now() < limit) std::this_thread::sleep_for(100us);
}

std::uint64_t Lanes::activity() const {
  std::uint64_t sum = 0;
  for (const auto& lane : lanes_) sum += lane->activity();
  return sum;
}

Time Lanes::prepare_to_sleep(Doorbell doorbell, Time now) const {
  Time due = never;
  for (const auto& lane : lanes_) due = std::min(due, lane->prepare_to_sleep(doorbell, now));
  return due;
}

Time Lanes::leave_to_progress_thread(Time now) const {
  Time due = never;
  for (const auto& lane : lanes_) due = std::min(due, lane->leave_to_progress_thread(now));
  return due;
}

void Lanes::take_over(bool is_polling) const {
  for (const auto& lane : lanes_) lane->take_over(is_polling);
}

void Lanes::stop_watching_network() const {
  for (const auto& lane : lanes_) lane->stop_watching_network();
}

bool Lanes::is_any_in_use() const { return std::ranges::any_of(lanes_, &Lane::is_in_use); }

}  // namespace verbena
