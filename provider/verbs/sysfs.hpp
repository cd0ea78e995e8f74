#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/port.hpp"

namespace verbena::provider {

// The text of a file below /sys/class/infiniband/verbena0, if it is one that depends on the port.
std::optional<std::string> sysfs_attribute(std::string_view name, const Port& port);

}  // namespace verbena::provider
