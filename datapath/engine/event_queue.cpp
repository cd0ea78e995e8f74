#include "engine/event_queue.hpp"

namespace verbena {

void EventQueue::raise(Event event) {
  std::scoped_lock lock{mutex_};
  waiting_.push_back(event);
  show_readiness();
}

std::optional<Event> EventQueue::take() {
  std::scoped_lock lock{mutex_};
  if (waiting_.empty()) return std::nullopt;
  const Event event = waiting_.front();
  ++delivered_[event.element];
  waiting_.pop_front();
  show_readiness();
  return event;
}

std::uint32_t EventQueue::forget(std::uint64_t element) {
  std::scoped_lock lock{mutex_};
  if (std::erase_if(waiting_, [&](const Event& event) { return event.element == element; }) != 0)
    show_readiness();
  const auto delivered = delivered_.extract(element);
  return delivered ? delivered.mapped() : 0;
}

}  // namespace verbena
