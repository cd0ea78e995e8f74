#include "link/dpdk/rx_interrupt.hpp"

#include <rte_ethdev.h>
#include <rte_interrupts.h>

#include <utility>

#include "link/dpdk/eal.hpp"

namespace verbena::dpdk {

RxInterrupt::RxInterrupt(std::uint16_t port) : port_{port} {
  check(rte_eth_dev_rx_intr_ctl_q(port_, 0, fd(), RTE_INTR_EVENT_ADD, nullptr),
        "watch the port's interrupt");
}

// Many NICs mask an interrupt once it has come, and their drivers clear its cause only when it is
// disabled.
bool RxInterrupt::request() {
  if (rte_epoll_event event{}; rte_epoll_wait(fd(), &event, 1, 0) > 0) {
    has_ever_come_ = true;
    cancel();
  }
  if (!is_enabled_) is_enabled_ = rte_eth_dev_rx_intr_enable(port_, 0) == 0;
  return is_enabled_ && has_ever_come_;
}

void RxInterrupt::cancel() {
  if (std::exchange(is_enabled_, false)) rte_eth_dev_rx_intr_disable(port_, 0);
}

}  // namespace verbena::dpdk
