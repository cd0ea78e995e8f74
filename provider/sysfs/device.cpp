#include "sysfs/device.hpp"

#include <fmt/core.h>
#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace verbena::provider::sysfs {

std::vector<Device> Device::all(const Config& config) {
  std::vector<Device> devices;
  for (Device device; devices.size() < config.names.size(); ++device.index)
    devices.push_back(device);
  return devices;
}

std::optional<Device> Device::named(std::string_view name, const Config& config) {
  for (const Device device : all(config))
    if (name == device.name(config)) return device;
  return std::nullopt;
}

std::uint32_t Device::number() const {
  static const bool may_have_real_ones =
      kernel_has("/sys/class/infiniband_verbs") || open_kernel_netlink();
  return index + (may_have_real_ones ? 1000 : 0);
}

std::string Device::node_name() const { return fmt::format("uverbs{}", number()); }

// The devices' GUIDs differ in byte 3. That byte is the same in every GUID that is derived from an
// address, so changing it cannot produce another host's GUID.
wire::Guid Device::guid(const Port& port) const {
  wire::Guid guid = port.guid();
  guid[3] ^= std::byte{index};
  return guid;
}

unsigned capabilities_of(const Limits& limits) {
  constexpr unsigned for_windows =
      IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS;
  constexpr unsigned for_srqs = IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_XRC;
  constexpr unsigned always = IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR |
                              IBV_DEVICE_UD_AV_PORT_ENFORCE | IBV_DEVICE_CURR_QP_STATE_MOD |
                              IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
                              IBV_DEVICE_RC_RNR_NAK_GEN;
  return always | (limits.max_mw != 0 ? for_windows : 0) | (limits.max_srq != 0 ? for_srqs : 0);
}

ibv_port_attr attributes_of(const Port& port) {
  constexpr std::uint8_t width_4x = 2;
  constexpr std::uint8_t speed_25_gbps = 32;
  constexpr std::uint8_t link_disabled = 3;
  constexpr std::uint8_t link_up = 5;
  ibv_port_attr attributes{
      .state = port.is_active() ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
      .gid_tbl_len = Port::gid_table_size,
      .port_cap_flags = IBV_PORT_CM_SUP,
      .pkey_tbl_len = 1,
      .lid = static_cast<std::uint16_t>(port.lid()),
      .max_vl_num = 1,
      .active_width = width_4x,  // Nominal: there is no cable.
      .active_speed = speed_25_gbps,
      .phys_state = port.is_active() ? link_up : link_disabled,
  };
  if (port.is_infiniband()) {
    attributes.link_layer = IBV_LINK_LAYER_INFINIBAND;
    attributes.sm_lid = 1;  // Nominal too: programs check only that there is one.
  } else {
    attributes.link_layer = IBV_LINK_LAYER_ETHERNET;
    attributes.port_cap_flags |= IBV_PORT_IP_BASED_GIDS;
    attributes.flags = IBV_QPF_GRH_REQUIRED;
  }
  return attributes;
}

// This makes the system call itself, because the shim would forward libc's `socket` back to us.
os::Fd open_kernel_netlink() {
  return os::Fd{static_cast<int>(
      syscall(SYS_socket, AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_RDMA))};
}

}  // namespace verbena::provider::sysfs
