#include "sysfs/attributes.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace verbena::provider {
namespace {

// Formats bytes as sysfs shows GIDs and GUIDs: fe80:0000:...
std::string hex_groups(Bytes bytes) {
  std::string text;
  for (std::size_t i = 0; i < bytes.size(); ++i)
    text +=
        fmt::format("{}{:02x}", i != 0 && i % 2 == 0 ? ":" : "", std::to_integer<int>(bytes[i]));
  return text;
}

}  // namespace

std::optional<Device> Device::named(std::string_view name, const Config& config) {
  for (Device device; device.index < config.devices; ++device.index)
    if (name == device.name()) return device;
  return std::nullopt;
}

std::string Device::name() const { return fmt::format("verbena{}", index); }

// This uses a raw system call, because the shim would forward libc's faccessat back to us.
std::string Device::node_name() const {
  static const bool has_real_ones =
      syscall(SYS_faccessat, AT_FDCWD, "/sys/class/infiniband_verbs", F_OK) == 0;
  return fmt::format("uverbs{}", index + (has_real_ones ? 1000 : 0));
}

// The devices' GUIDs differ in byte 3. That byte is the same in every GUID that is derived from a
// MAC address, so changing it cannot produce another host's GUID.
wire::Guid Device::guid(const Port& port) const {
  wire::Guid guid = port.guid();
  guid[3] ^= static_cast<std::byte>(index);
  return guid;
}

Files attributes_of(Device device, const Port& port) {
  Files files{{"node_type", "1: CA"},
              {"node_desc", device.name()},
              {"node_guid", hex_groups(device.guid(port))},
              {"sys_image_guid", hex_groups(port.guid())},
              {"fw_ver", VERBENA_VERSION},
              {"ports/1/state", port.is_active() ? "4: ACTIVE" : "1: DOWN"},
              {"ports/1/phys_state", port.is_active() ? "5: LinkUp" : "3: Disabled"},
              {"ports/1/link_layer", "Ethernet"},
              {"ports/1/rate", "100 Gb/sec (4X EDR)"},
              {"ports/1/lid", "0x0"},
              {"ports/1/pkeys/0", "0xffff"}};
  for (std::size_t index = 0; index < Port::gid_table_size; ++index) {
    const auto entry = index < port.gids().size() ? port.gids()[index] : Port::GidEntry{};
    const auto file_in = [&](const char* folder) -> std::string& {
      return files[fmt::format("ports/1/{}/{}", folder, index)];
    };
    file_in("gids") = hex_groups(entry.gid.bytes);
    file_in("gid_attrs/types") = "RoCE v2";  // Programs read the type of unused GID entries too.
    if (!entry.interface.empty()) file_in("gid_attrs/ndevs") = entry.interface;
  }
  if (const std::string& interface = port.gids().front().interface; !interface.empty())
    files.emplace(fmt::format("device/net/{}/dev_port", interface), "0");
  return files;
}

// libibverbs requires the device node to be a character device whose number matches `dev`, but any
// such device works. 1:3 is /dev/null.
Files node_attributes_of(Device device) {
  return {{"abi_version", "1"}, {"dev", "1:3"}, {"ibdev", device.name()}};
}

}  // namespace verbena::provider
