#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "base/sync.hpp"
#include "objects/event.hpp"
#include "os/ready_queue.hpp"

namespace verbena {

// The events of a completion channel, or a context's async events.
//
// libibverbs follows the pointer in an event as soon as it reads one, so an event left in a pipe
// would outlive its object. They wait here instead, where destroy can take them back, and the
// program's descriptor only says whether there are any.
class EventQueue final : public EventSink {
 public:
  os::Fd share_descriptor() const { return waiting_.share_descriptor(); }

  void raise(Event event) override;
  // It must be called after reading the descriptor.
  std::optional<Event> take();

  // Takes back the waiting events of an object that can raise no more. Returns how many it has had
  // delivered, all of which the program must acknowledge before the object's shell is freed.
  std::uint32_t forget(std::uint64_t element);

 private:
  Sync::Mutex mutex_;
  os::ReadyQueue<Event> waiting_;
  std::unordered_map<std::uint64_t, std::uint32_t> delivered_;
};

}  // namespace verbena
