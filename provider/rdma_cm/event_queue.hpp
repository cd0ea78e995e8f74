#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "os/fd.hpp"
#include "rdma_cm/abi.hpp"

namespace verbena::provider::rdma_cm {

class Id;

struct Event {
  Event(Id& about, EventType type, int status = 0);
  Event(Event&&) noexcept;
  Event& operator=(Event&&) noexcept;
  ~Event();

  Id* id;                   // Destroying it takes its events back.
  std::uint32_t group = 0;  // The handle of a multicast join, which does so too.
  rdma_ucm_event_resp response{};
  std::unique_ptr<Id> request;  // The new ID that a listener's event brings.
};

// The events of one channel. Its descriptor is readable exactly while there are any.
class EventQueue {
 public:
  os::Fd share_descriptor() const { return ready_.duplicate(); }

  void raise(Event event);
  // It must be called after reading the descriptor.
  std::optional<Event> take();
  std::deque<Event> take_back(const std::function<bool(const Event&)>& is_meant);

 private:
  os::EventFd ready_;
  std::deque<Event> waiting_;
};

}  // namespace verbena::provider::rdma_cm
