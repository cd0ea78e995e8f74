#include "device/event_queue.hpp"

namespace verbena {

void EventQueue::raise(Event event) {
  std::scoped_lock lock{mutex_};
  waiting_.push(event);
}

std::optional<Event> EventQueue::take() {
  std::scoped_lock lock{mutex_};
  // Count before taking: the map insertion can throw, and then the event must stay queued.
  if (const Event* next = waiting_.front()) ++delivered_[next->element];
  return waiting_.take();
}

std::uint32_t EventQueue::forget(std::uint64_t element) {
  std::scoped_lock lock{mutex_};
  waiting_.discard([&](const Event& event) { return event.element == element; });
  const auto delivered = delivered_.extract(element);
  return delivered ? delivered.mapped() : 0;
}

}  // namespace verbena
