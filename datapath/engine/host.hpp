#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "wire/address.hpp"

namespace verbena {

struct Interface {
  std::string name;
  wire::Mac mac{};
  std::uint32_t mtu = 0;
  bool is_up = false;
  bool is_loopback = false;
  std::vector<wire::Gid> addresses;
};

// The interfaces of this network namespace, in the kernel's order.
std::vector<Interface> host_interfaces();

}  // namespace verbena
