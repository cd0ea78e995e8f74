#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "os/fd.hpp"
#include "wire/address.hpp"

namespace verbena {

struct Interface {
  std::string name;
  wire::Mac mac{};
  std::uint32_t mtu = 0;
  bool is_up = false;
  bool is_loopback = false;
  std::vector<wire::Gid> addresses;
  bool has_carrier = true;
  unsigned index = 0;
};

// Lists the interfaces of this network namespace, in the kernel's order.
std::vector<Interface> host_interfaces();

// Whether the kernel has this file or folder. It makes the system call itself, because the shim
// would show our own devices too.
bool kernel_has(const std::string& path);
inline bool has_real_device(const std::string& name) {
  return kernel_has("/sys/class/infiniband/" + name);
}

// Maps each IP address that a real RDMA device serves to the name of that device.
std::map<wire::Gid, std::string> addresses_of_real_devices();

// Watches the host's interfaces and their addresses for changes, through netlink.
class HostWatch {
 public:
  HostWatch();

  int fd() const { return socket_.get(); }
  // Whether anything has changed since the last call.
  bool take_changes() const;

 private:
  os::Fd socket_;
};

}  // namespace verbena
