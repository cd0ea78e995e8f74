#include "link/dpdk/module.hpp"

#include "base/registration.hpp"
#include "link/dpdk/eal.hpp"
#include "link/dpdk/ethdev.hpp"

namespace verbena::dpdk {
namespace {

void probe_port(const Settings& settings) {
  const std::uint16_t port = start_eal(settings.eal_arguments);
  const Registration closing{close_ports};
  const Driver driver{port};
  driver.choose_mtu(settings.mtu);
  driver.choose_queues(settings.queues);
}

std::unique_ptr<ether::Nic> open_port(const Settings& settings) {
  return std::make_unique<Ethdev>(start_eal(settings.eal_arguments), settings);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const Module verbena_dpdk_module{probe_port, open_port};

}  // namespace verbena::dpdk
