#include "verbs/sysfs.hpp"

#include <fmt/core.h>

namespace verbena::provider {
namespace {

// As in fe80:0000:...
std::string hex_groups(Bytes bytes) {
  std::string text;
  for (std::size_t i = 0; i < bytes.size(); ++i)
    text +=
        fmt::format("{}{:02x}", i != 0 && i % 2 == 0 ? ":" : "", std::to_integer<int>(bytes[i]));
  return text + '\n';
}

}  // namespace

std::optional<std::string> sysfs_attribute(std::string_view name, const Port& port) {
  if (name == "node_guid" || name == "sys_image_guid") return hex_groups(port.guid());

  for (std::size_t index = 0; index < Port::gid_table_size; ++index) {
    const auto entry = index < port.gids().size() ? port.gids()[index] : Port::GidEntry{};
    const auto is_in = [&](const char* folder) {
      return name == fmt::format("ports/1/{}/{}", folder, index);
    };
    if (is_in("gids")) return hex_groups(entry.gid.bytes);
    if (is_in("gid_attrs/types")) return "RoCE v2\n";  // Programs ask for empty slots too.
    if (is_in("gid_attrs/ndevs") && !entry.interface.empty()) return entry.interface + '\n';
  }
  return std::nullopt;
}

}  // namespace verbena::provider
