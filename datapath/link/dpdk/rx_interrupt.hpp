#pragma once

#include <cstdint>

#include "os/epoll.hpp"

namespace verbena::dpdk {

// The interrupt of a started port's receive queue, as a descriptor to sleep on.
class RxInterrupt {
 public:
  // Throws an Error if the driver has set up no interrupt for the queue.
  explicit RxInterrupt(std::uint16_t port);

  int fd() const { return events_.fd(); }
  // As Nic::request_interrupt. A driver may accept the request and never deliver, so this returns
  // false until a first interrupt has come.
  bool request();
  void cancel();

 private:
  const std::uint16_t port_;
  const os::Epoll events_;
  bool is_enabled_ = false;
  bool has_ever_come_ = false;
};

}  // namespace verbena::dpdk
