#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "base/sync.hpp"
#include "objects/event.hpp"
#include "os/ready_queue.hpp"

namespace verbena {

// Queues the events of a completion channel, or the async events of a context.
//
// libibverbs dereferences the pointer in an event as soon as it reads the event, so an event left
// in a pipe could outlive its object. Events wait here instead, where destroying the object can
// remove them. The program's descriptor only signals whether any are waiting.
class EventQueue final : public EventSink {
 public:
  os::Fd share_descriptor() const { return waiting_.share_descriptor(); }

  void raise(Event event) override;
  // Takes the next event. The caller must call this after each read of the descriptor.
  std::optional<Event> take();

  // Discards the queued events of an object that can raise no more. Returns how many of its events
  // have been delivered. The program must acknowledge all of those before the object's VerbsObject
  // is freed.
  std::uint32_t forget(std::uint64_t element);

 private:
  Sync::Mutex mutex_;
  os::ReadyQueue<Event> waiting_;
  std::unordered_map<std::uint64_t, std::uint32_t> delivered_;
};

}  // namespace verbena
