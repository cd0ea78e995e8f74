#pragma once

#include <cstdint>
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

// The interfaces of this network namespace, in the kernel's order.
std::vector<Interface> host_interfaces();

// Hears of changes to those interfaces and their addresses.
class HostWatch {
 public:
  HostWatch();

  int fd() const { return socket_.get(); }
  // Whether there have been any since the last call.
  bool take_changes() const;

 private:
  os::Fd socket_;
};

}  // namespace verbena
