#include "rdma_cm/real_devices.hpp"

#include <fmt/core.h>

#include "link/udp/sockets.hpp"
#include "os/log.hpp"
#include "port/host.hpp"

namespace verbena::provider::rdma_cm {
namespace {

constexpr const char* cure = "to use that device, run the program without verbena";

// The addresses are read once, since a device may have a thousand GID files.
const std::map<wire::Gid, std::string>& real_addresses() {
  static const auto& addresses = *new auto(addresses_of_real_devices());
  return addresses;
}

}  // namespace

void explain_if_real_device_has(const wire::Gid& address) {
  static os::Once once;
  const auto found = real_addresses().find(address);
  if (found != real_addresses().end() && once.take())
    os::log(
        fmt::format("{} belongs to the real RDMA device {}, which rdma_cm cannot reach under "
                    "verbena; {}",
                    address.to_string(), found->second, cure));
}

void explain_if_real_device_reaches(const wire::Gid& destination) {
  if (real_addresses().empty() || destination.is_link_local()) return;
  if (const auto source = udp::routed_source("", destination)) explain_if_real_device_has(*source);
}

void explain_if_real_device_is_unheard() {
  static os::Once once;
  if (!real_addresses().empty() && once.take())
    os::log(
        fmt::format("under verbena, an rdma_cm listener gets no requests from the real RDMA "
                    "device {}; {}",
                    real_addresses().begin()->second, cure));
}

}  // namespace verbena::provider::rdma_cm
