#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>

namespace verbena {

struct Event {
  std::uint64_t element = 0;  // The program's name for the object.
  ibv_event_type type{};      // Unused on a completion channel.
};

// A completion channel, or a context's stream of async events.
class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual void raise(Event event) = 0;
};

// Where one object's events go. With no sink they go nowhere.
struct Listener {
  void raise(ibv_event_type type = {}) const {
    if (sink) sink->raise({element, type});
  }

  std::shared_ptr<EventSink> sink;
  std::uint64_t element = 0;
};

}  // namespace verbena
