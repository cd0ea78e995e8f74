#pragma once

#include <memory>

#include "os/ready_queue.hpp"
#include "rdma_cm/abi.hpp"

namespace verbena::provider::rdma_cm {

class Id;

// An rdma_cm event that is waiting for the program to read it.
struct Event {
  Event(Id& about, EventType type, int status = 0);
  Event(Event&&) noexcept;
  Event& operator=(Event&&) noexcept;
  ~Event();

  Id* id;  // Destroying this ID removes the event from the queue.
  // The handle of a multicast join, or 0. Leaving the group removes the event from the queue.
  std::uint32_t group = 0;
  rdma_ucm_event_resp response{};
  std::unique_ptr<Id> request;  // In a connect request, the ID for the new connection.
};

using EventQueue = os::ReadyQueue<Event>;

}  // namespace verbena::provider::rdma_cm
