#include "link/dpdk/interrupt_gate.hpp"

#include <rte_ethdev.h>
#include <rte_interrupts.h>

#include "base/error.hpp"
#include "base/time.hpp"

namespace verbena::dpdk {

bool is_link_up(std::uint16_t port) {
  rte_eth_link link{};
  return rte_eth_dev_is_valid_port(port) && rte_eth_link_get_nowait(port, &link) == 0 &&
         link.link_status;
}

InterruptGate& InterruptGate::install(PortLock& mutex, std::uint16_t port) {
  auto* gate = new InterruptGate{mutex, port};
  gate->always_due_.set();
  rte_intr_handle* handle = rte_intr_instance_alloc(RTE_INTR_INSTANCE_F_PRIVATE);
  const auto callback = [](void* self) { static_cast<InterruptGate*>(self)->sleep_unlocked(); };
  const bool installed = handle && rte_intr_fd_set(handle, gate->always_due_.fd()) == 0 &&
                         rte_intr_type_set(handle, RTE_INTR_HANDLE_EXT) == 0 &&
                         rte_intr_callback_register(handle, callback, gate) == 0;
  rte_intr_instance_free(handle);
  if (!installed) {
    delete gate;
    throw Error{ENOMEM, "--dpdk: cannot register with DPDK's interrupt thread"};
  }
  gate->in_force_.wait(false);
  return *gate;
}

void InterruptGate::sleep_unlocked() {
  if (!in_force_) {
    mutex_.lock();
    in_force_ = true;
    in_force_.notify_one();
  }
  // memif's handshake takes a dozen messages, and each waits for this sleep to end. So the sleep is
  // short while the link is down.
  const bool is_up = is_link_up(port_);
  if (!is_up && while_down_) while_down_();
  mutex_.unlock();
  std::this_thread::sleep_for(is_up ? 100ms : 1ms);
  mutex_.lock();
}

}  // namespace verbena::dpdk
