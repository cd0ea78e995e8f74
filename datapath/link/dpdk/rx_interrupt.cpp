#include "link/dpdk/rx_interrupt.hpp"

#include <rte_ethdev.h>
#include <rte_interrupts.h>

#include <array>

#include "base/limits.hpp"
#include "link/dpdk/eal.hpp"

namespace verbena::dpdk {

RxInterrupt::RxInterrupt(std::uint16_t port, std::uint16_t queues) : port_{port}, queues_{queues} {
  for (std::uint16_t queue = 0; queue < queues; ++queue)
    check(rte_eth_dev_rx_intr_ctl_q(port_, queue, fd(), RTE_INTR_EVENT_ADD, nullptr),
          "watch the port's interrupt");
}

// Many NICs mask an interrupt once it has come, and their drivers clear its cause only when it is
// disabled.
bool RxInterrupt::request() {
  if (std::array<rte_epoll_event, lane_count> events{};
      rte_epoll_wait(fd(), events.data(), events.size(), 0) > 0) {
    has_ever_come_ = true;
    cancel();
  }
  while (enabled_ < queues_ && rte_eth_dev_rx_intr_enable(port_, enabled_) == 0) ++enabled_;
  return enabled_ == queues_ && has_ever_come_;
}

void RxInterrupt::cancel() {
  while (enabled_ != 0) rte_eth_dev_rx_intr_disable(port_, --enabled_);
}

}  // namespace verbena::dpdk
