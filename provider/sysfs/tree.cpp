#include "sysfs/tree.hpp"

#include <fmt/core.h>

#include "sysfs/counter_names.hpp"

namespace verbena::provider::sysfs {
namespace {

using Entries = Node::Entries;

Node with_text(mode_t type, std::string text) {
  return {type, [text = std::move(text)] { return text; }};
}
Node file(const std::string& line) { return with_text(S_IFREG, line + '\n'); }
Node link_to(std::string target) { return with_text(S_IFLNK, std::move(target)); }
Node folder(std::function<Entries()> entries) { return {S_IFDIR, {}, std::move(entries)}; }
Node shared_folder(std::function<Entries()> entries) {
  return {S_IFDIR, {}, std::move(entries), true};
}
std::function<Entries()> only(std::string name, Node node) {
  return [entries = Entries{{std::move(name), std::move(node)}}] { return entries; };
}

// Formats bytes as sysfs shows GIDs and GUIDs: fe80:0000:...
Node hex_file(Bytes bytes) {
  std::string text;
  for (std::size_t i = 0; i < bytes.size(); i += 2)
    text += fmt::format("{}{:02x}{:02x}", i != 0 ? ":" : "", std::to_integer<int>(bytes[i]),
                        std::to_integer<int>(bytes[i + 1]));
  return file(text);
}

// The counters are fetched when a file is read, and not when its folder is listed.
Node counter_folder(const Source& source, NamedCounters (*name)(const DeviceCounters&),
                    const Entries& others = {}) {
  return folder([&source, name, others] {
    Entries entries = others;
    const NamedCounters names = name({});
    for (std::size_t i = 0; i < names.size(); ++i)
      entries[std::string{names[i].name}] = {
          S_IFREG,
          [&source, name, i] { return fmt::format("{}\n", name(source.counters())[i].value); }};
    return entries;
  });
}

template <CmCounters::ByType CmCounters::*kind>
NamedCounters cm_counters_of(const DeviceCounters& counters) {
  return cm_counters(counters.cm.*kind);
}

// A folder with a file for each slot of the GID table. A file without a type is left out.
Node gid_folder(const Source& source, Node (*describe)(const Port&, const Port::GidEntry&)) {
  return folder([&source, describe] {
    const Port port = source.port();
    Entries entries;
    for (std::size_t i = 0; i < Port::gid_table_size; ++i)
      if (Node node = describe(port, i < port.gids().size() ? port.gids()[i] : Port::GidEntry{});
          node.type != 0)
        entries.emplace(std::to_string(i), std::move(node));
    return entries;
  });
}

Node gid_file(const Port& /*port*/, const Port::GidEntry& entry) {
  return hex_file(entry.gid.bytes);
}
// Programs read the type of unused slots too.
Node gid_type_file(const Port& port, const Port::GidEntry& /*entry*/) {
  return file(port.is_infiniband() ? "IB/RoCE v1" : "RoCE v2");
}
Node gid_interface_file(const Port& port, const Port::GidEntry& entry) {
  return entry.interface.empty() || port.is_infiniband() ? Node{} : file(entry.interface);
}

Entries port_entries(const Source& source) {
  const ibv_port_attr port = attributes_of(source.port());
  const bool is_active = port.state == IBV_PORT_ACTIVE;
  const auto gid_attributes = [&source] {
    return Entries{{"ndevs", gid_folder(source, gid_interface_file)},
                   {"types", gid_folder(source, gid_type_file)}};
  };
  return {
      {"cap_mask", file(fmt::format("{:#010x}", port.port_cap_flags))},
      {"cm_rx_duplicates", counter_folder(source, cm_counters_of<&CmCounters::rx_duplicates>)},
      {"cm_rx_msgs", counter_folder(source, cm_counters_of<&CmCounters::rx_msgs>)},
      {"cm_tx_msgs", counter_folder(source, cm_counters_of<&CmCounters::tx_msgs>)},
      {"cm_tx_retries", counter_folder(source, cm_counters_of<&CmCounters::tx_retries>)},
      {"counters", counter_folder(source, port_counters)},
      {"gid_attrs", folder(gid_attributes)},
      {"gids", gid_folder(source, gid_file)},
      // The lifespan is how many milliseconds old a value may be.
      {"hw_counters", counter_folder(source, hw_counters, {{"lifespan", file("0")}})},
      {"lid", file(fmt::format("{:#x}", port.lid))},
      {"lid_mask_count", file("0")},
      {"link_layer", file(port.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand")},
      {"phys_state", file(is_active ? "5: LinkUp" : "3: Disabled")},
      {"pkeys", folder(only("0", file("0xffff")))},
      {"rate", file("100 Gb/sec (4X EDR)")},
      {"sm_lid", file(fmt::format("{:#x}", port.sm_lid))},
      {"sm_sl", file("0")},
      {"state", file(is_active ? "4: ACTIVE" : "1: DOWN")},
  };
}

// What every device of the kernel has that does no power management.
Entries power_entries() {
  Entries entries{{"async", file("disabled")},
                  {"control", file("auto")},
                  {"runtime_enabled", file("disabled")},
                  {"runtime_status", file("unsupported")}};
  for (const char* name :
       {"runtime_active_kids", "runtime_active_time", "runtime_suspended_time", "runtime_usage"})
    entries.emplace(name, file("0"));
  return entries;
}

Entries common_entries(const std::string& class_name, const std::string& uevent) {
  return {{"power", folder(power_entries)},
          {"subsystem", link_to("../../../../class/" + class_name)},
          {"uevent", file(uevent)}};
}

// On an adapter, device/ is the PCI function, and programs look there for the interface.
Entries function_entries(const std::string& interface) {
  Entries entries{{"modalias", file(modalias)}};
  if (!interface.empty())
    entries.emplace("net", folder(only(interface, folder(only("dev_port", file("0"))))));
  return entries;
}

Entries device_entries(const Source& source, Device device) {
  const Port port = source.port();
  const std::string& name = device.name(source.config);
  const std::string& interface = port.gids().front().interface;
  Entries entries = common_entries("infiniband", "NAME=" + name);
  entries.merge(
      Entries{{"device", folder([interface] { return function_entries(interface); })},
              {"fw_ver", file(VERBENA_VERSION)},
              {"node_desc", file(name)},
              {"node_guid", hex_file(device.guid(port))},
              {"node_type", file("1: CA")},
              {"parent", file(interface)},
              {"ports", folder(only("1", folder([&source] { return port_entries(source); })))},
              {"sys_image_guid", hex_file(port.guid())}});
  return entries;
}

// libibverbs requires a node in /dev to be a character device whose number matches `dev`, but any
// such device works. 1:3 is /dev/null.
Entries node_entries(const std::string& class_name, const std::string& name, unsigned abi) {
  Entries entries = common_entries(
      class_name, fmt::format("MAJOR=1\nMINOR=3\nDEVNAME=infiniband/{}\nDEVMODE=0666", name));
  entries.merge(Entries{{"abi_version", file(std::to_string(abi))}, {"dev", file("1:3")}});
  return entries;
}

Entries uverbs_entries(const Source& source, Device device) {
  Entries entries = node_entries("infiniband_verbs", device.node_name(), uverbs_abi);
  entries.emplace("ibdev", file(device.name(source.config)));
  return entries;
}

// Returns the contents of /sys/devices/virtual/CLASS.
Entries members_of(const Source& source, const std::string& class_name) {
  if (class_name == "misc")
    return {{"rdma_cm", folder([] { return node_entries("misc", "rdma_cm", rdma_cm_abi); })}};
  Entries entries;
  for (const Device device : Device::all(source.config)) {
    if (class_name == "infiniband")
      entries[device.name(source.config)] =
          folder([&source, device] { return device_entries(source, device); });
    else
      entries[device.node_name()] =
          folder([&source, device] { return uverbs_entries(source, device); });
  }
  return entries;
}

// Returns the contents of /sys/class/CLASS.
Entries links_of(const Source& source, const std::string& class_name) {
  Entries entries = members_of(source, class_name);
  for (auto& [name, node] : entries)
    node = link_to(fmt::format("../../devices/virtual/{}/{}", class_name, name));
  if (class_name == "infiniband_verbs") entries.emplace("abi_version", file("6"));
  return entries;
}

Node class_folders(const Source& source, Entries (*list)(const Source&, const std::string&)) {
  return shared_folder([&source, list] {
    Entries entries;
    for (const char* name : {"infiniband", "infiniband_verbs", "misc"})
      entries.emplace(name, shared_folder([&source, list, name] { return list(source, name); }));
    return entries;
  });
}

Entries device_nodes(const Source& source) {
  Entries entries{{"rdma_cm", {S_IFCHR}}};
  for (const Device device : Device::all(source.config)) entries[device.node_name()] = {S_IFCHR};
  return entries;
}

}  // namespace

Node root_of(const Source& source) {
  const auto sys = [&source] {
    return Entries{{"class", class_folders(source, links_of)},
                   {"devices", shared_folder(only("virtual", class_folders(source, members_of)))}};
  };
  return shared_folder([&source, sys] {
    const Node nodes = shared_folder([&source] { return device_nodes(source); });
    return Entries{{"dev", shared_folder(only("infiniband", nodes))}, {"sys", shared_folder(sys)}};
  });
}

}  // namespace verbena::provider::sysfs
