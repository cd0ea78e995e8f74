#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "port/port.hpp"

namespace verbena::provider {

// One of the devices that `--devices` shows. They differ in their names and GUIDs alone.
struct Device {
  static std::optional<Device> named(std::string_view name, const Config& config);

  std::string name() const;
  // Of its node in /dev/infiniband. It is never that of a real device.
  std::string node_name() const;
  wire::Guid guid(const Port& port) const;

  unsigned index = 0;
};

// The text of each file below a folder, by its relative path.
using Files = std::map<std::string, std::string, std::less<>>;

// Below /sys/class/infiniband/NAME.
Files attributes_of(Device device, const Port& port);
// Below /sys/class/infiniband_verbs/NODE.
Files node_attributes_of(Device device);

}  // namespace verbena::provider
