#pragma once

#include <cstdint>

#include "os/epoll.hpp"

namespace verbena::dpdk {

// The interrupts of a started port's receive queues, as one descriptor to sleep on.
class RxInterrupt {
 public:
  // Throws an Error if the driver has set up no interrupt for some queue.
  RxInterrupt(std::uint16_t port, std::uint16_t queues);

  int fd() const { return events_.fd(); }
  // As Nic::request_interrupt. A driver may accept the request and never deliver, so this returns
  // false until a first interrupt has come.
  bool request();
  void cancel();

 private:
  const std::uint16_t port_;
  const std::uint16_t queues_;
  const os::Epoll events_;
  std::uint16_t enabled_ = 0;  // The queues below this have their interrupt enabled.
  bool has_ever_come_ = false;
};

}  // namespace verbena::dpdk
