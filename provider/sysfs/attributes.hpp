#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "port/port.hpp"

namespace verbena::provider {

// One of the devices that `--devices` creates. They differ only in name and GUID.
struct Device {
  static std::optional<Device> named(std::string_view name, const Config& config);

  std::string name() const;
  // The name of the device's node in /dev/infiniband. It never collides with a real device's.
  std::string node_name() const;
  wire::Guid guid(const Port& port) const;

  unsigned index = 0;
};

// Maps the relative path of each file under a directory to the file's contents.
using Files = std::map<std::string, std::string, std::less<>>;

// Returns the files under /sys/class/infiniband/NAME.
Files attributes_of(Device device, const Port& port);
// Returns the files under /sys/class/infiniband_verbs/NODE.
Files node_attributes_of(Device device);

}  // namespace verbena::provider
