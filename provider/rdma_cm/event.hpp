#pragma once

#include <memory>

#include "os/ready_queue.hpp"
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

using EventQueue = os::ReadyQueue<Event>;

}  // namespace verbena::provider::rdma_cm
