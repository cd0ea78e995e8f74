#pragma once

#include <infiniband/verbs.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/counters.hpp"
#include "os/fd.hpp"
#include "port/port.hpp"

// What the verbs, sysfs and RDMA netlink all report about a device.

namespace verbena::provider::sysfs {

// libibverbs matches a device to its provider by one of these two, so the name does not matter. The
// driver ID is far above those that the kernel assigns.
inline constexpr std::uint32_t driver_id = 0x76657262;
inline constexpr const char* modalias = "verbena:device";

inline constexpr unsigned uverbs_abi = 1;
inline constexpr unsigned rdma_cm_abi = 4;

// One of the devices that `--devices` creates. They differ only in name and GUID.
struct Device {
  static std::vector<Device> all(const Config& config);
  static std::optional<Device> named(std::string_view name, const Config& config);

  const std::string& name(const Config& config) const { return config.names.at(index); }
  // Its index in RDMA netlink, and the name of its node in /dev/infiniband. Neither collides with a
  // real device's.
  std::uint32_t number() const;
  std::string node_name() const;
  wire::Guid guid(const Port& port) const;

  std::uint8_t index = 0;
};

// The state that all devices share. The two functions are slow, so they are called only on demand.
struct Source {
  const Config& config;
  std::function<Port()> port;
  std::function<DeviceCounters()> counters;  // Those of the whole fabric.
};

unsigned capabilities_of(const Limits& limits);
// Leaves out the MTUs, limits and counters, for which the engine must be running.
ibv_port_attr attributes_of(const Port& port);

// Opens the kernel's own RDMA netlink service. The Fd is empty if there is none.
os::Fd open_kernel_netlink();

}  // namespace verbena::provider::sysfs
