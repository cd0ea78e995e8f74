#include "rdma_cm/event_queue.hpp"

#include "rdma_cm/id.hpp"

namespace verbena::provider::rdma_cm {

Event::Event(Id& about, EventType type, int status)
    : id{&about},
      response{.uid = about.uid(),
               .id = about.handle(),
               .event = static_cast<std::uint32_t>(type),
               .status = static_cast<std::uint32_t>(status)} {}
Event::Event(Event&&) noexcept = default;
Event& Event::operator=(Event&&) noexcept = default;
Event::~Event() = default;

void EventQueue::raise(Event event) {
  waiting_.push_back(std::move(event));
  ready_.set();
}

std::optional<Event> EventQueue::take() {
  std::optional<Event> event;
  if (!waiting_.empty()) {
    event = std::move(waiting_.front());
    waiting_.pop_front();
  }
  ready_.show(!waiting_.empty());
  return event;
}

std::deque<Event> EventQueue::take_back(const std::function<bool(const Event&)>& is_meant) {
  std::deque<Event> taken;
  for (auto event = waiting_.begin(); event != waiting_.end();) {
    if (is_meant(*event)) {
      taken.push_back(std::move(*event));
      event = waiting_.erase(event);
    } else {
      ++event;
    }
  }
  if (!taken.empty()) ready_.show(!waiting_.empty());
  return taken;
}

}  // namespace verbena::provider::rdma_cm
