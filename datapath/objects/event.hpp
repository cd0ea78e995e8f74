#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>

namespace verbena {

struct Event {
  std::uint64_t element = 0;  // The value by which the program identifies the object.
  ibv_event_type type{};      // Unused on a completion channel.
};

// Receives events. It is a completion channel, or a context's queue of async events.
class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual void raise(Event event) = 0;
};

// Sends one object's events to an EventSink. If there is no sink, the events are dropped.
struct Listener {
  void raise(ibv_event_type type = {}) const {
    if (sink) sink->raise({element, type});
  }

  std::shared_ptr<EventSink> sink;
  std::uint64_t element = 0;
};

}  // namespace verbena
