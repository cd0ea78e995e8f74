#pragma once

#include <array>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/limits.hpp"
#include "config/fault_option.hpp"
#include "fabric/home.hpp"
#include "link/dpdk/module.hpp"
#include "os/log.hpp"
#include "wire/headers.hpp"

namespace verbena {

// The user's settings as they were typed, not yet parsed. An empty string means not set.
struct Options {
  static Options from_environment(char* (*look_up)(const char* name) = secure_getenv);

  std::string netdev;
  std::string dpdk;
  std::string addr;
  std::string gateway;
  std::string peer_mac;
  std::string vlan;
  std::string mtu;
  std::string dpdk_poll;
  std::string dpdk_queues;
  std::string counters;
  std::string limits;
  std::string fabric;
  std::string fabric_dir;
  std::string devices;
  std::string name;
  std::string link_layer;
  std::string check;
  std::string fault;
  std::string pcap;
  std::string log;
  std::string trace;
};

// Describes one flag of `verbena run`, and the environment variable that passes it to the provider.
struct OptionInfo {
  enum class Use : std::uint8_t { any, with_dpdk };

  std::string Options::*member = nullptr;
  const char* flag = nullptr;
  const char* variable = nullptr;
  const char* value_name = nullptr;
  const char* help = nullptr;
  const char* implied = nullptr;  // The flag's value if it is given alone. Null if it needs one.
  bool is_list = false;           // The flag may be repeated, and its values are joined.
  Use use = Use::any;
};

inline constexpr std::array option_table{
    OptionInfo{&Options::netdev, "--netdev", "VERBENA_NETDEV", "IF",
               "Reach other hosts through UDP sockets on this interface"},
    OptionInfo{&Options::dpdk, "--dpdk", "VERBENA_DPDK", "PORT",
               "Reach other hosts through DPDK: give a PCI address, a vdev, or \"EAL ARGS\""},
    OptionInfo{&Options::addr, "--addr", "VERBENA_ADDR", "CIDR,...",
               "The DPDK port's addresses, such as 198.18.0.1/24 or 2001:db8::1/64", nullptr, true,
               OptionInfo::Use::with_dpdk},
    OptionInfo{&Options::gateway, "--gateway", "VERBENA_GATEWAY", "ADDRESS,...",
               "The DPDK port's router, one for each IP version", nullptr, true,
               OptionInfo::Use::with_dpdk},
    OptionInfo{&Options::peer_mac, "--peer-mac", "VERBENA_PEER_MAC", "MAC",
               "The DPDK port's next hop, if that does not answer ARP", nullptr, false,
               OptionInfo::Use::with_dpdk},
    OptionInfo{&Options::vlan, "--vlan", "VERBENA_VLAN", "ID", "Put the DPDK port in this VLAN",
               nullptr, false, OptionInfo::Use::with_dpdk},
    OptionInfo{&Options::mtu, "--mtu", "VERBENA_MTU", "BYTES",
               "The MTU of the DPDK port's network, such as 9000 for jumbo frames", nullptr, false,
               OptionInfo::Use::with_dpdk},
    OptionInfo{&Options::dpdk_poll, "--dpdk-poll", "VERBENA_DPDK_POLL", "CORE",
               "Busy-poll the DPDK port, in a thread on this core", nullptr, false,
               OptionInfo::Use::with_dpdk},
    OptionInfo{&Options::dpdk_queues, "--dpdk-queues", "VERBENA_DPDK_QUEUES", "N",
               "Use this many of the DPDK port's queues, from 1 to 4", nullptr, false,
               OptionInfo::Use::with_dpdk},
    OptionInfo{&Options::counters, "--counters", "VERBENA_COUNTERS", "FILE",
               "Append each process's packet counters to this file, as a line of JSON"},
    OptionInfo{&Options::limits, "--limits", "VERBENA_LIMITS", "NAME=N,...",
               "Lower the device's limits, as in max_qp=64,max_sge=2", nullptr, true},
    OptionInfo{&Options::fabric, "--fabric", "VERBENA_FABRIC", "NAME",
               "Share the device only with processes that give the same name"},
    OptionInfo{&Options::fabric_dir, "--fabric-dir", "VERBENA_FABRIC_DIR", "FOLDER",
               "Share the device with every user and container that may write to this folder"},
    OptionInfo{&Options::devices, "--devices", "VERBENA_DEVICES", "N",
               "Show N devices, from verbena0 up"},
    OptionInfo{&Options::name, "--name", "VERBENA_NAME", "NAME,...",
               "Name the devices, as in rxe0, for scripts that expect a name", nullptr, true},
    OptionInfo{&Options::link_layer, "--link-layer", "VERBENA_LINK_LAYER", "LAYER",
               "With infiniband, programs can address their peers by LID"},
    OptionInfo{&Options::check, "--check", "VERBENA_CHECK", "",
               "Report misuse of verbs; with --check=fatal, stop at the first", "on"},
    OptionInfo{
        &Options::fault, "--fault", "VERBENA_FAULT", "NAME=VALUE,...",
        "Inject packet faults, or make verbs fail, as in loss=2%,delay=50us or verb=reg_mr:nth=3",
        nullptr, true},
    OptionInfo{&Options::pcap, "--pcap", "VERBENA_PCAP", "FILE",
               "Add every packet to this capture file, for Wireshark"},
    OptionInfo{&Options::log, "--log", "VERBENA_LOG", "LEVEL",
               "With warn, say why verbs and requests fail; with info, also what QPs do"},
    OptionInfo{&Options::trace, "--trace", "VERBENA_TRACE", "",
               "Print each request's way through the tasks; with --trace=QPN, only that QP's",
               "on"},
};

enum class Checking : std::uint8_t { off, report, fatal };

struct Tracing {
  std::optional<wire::Qpn> only;  // The one QP to trace. Empty means all QPs.
};

// The settings, parsed and validated. The `verbena` command and the provider both use this type.
struct Config {
  static constexpr unsigned max_devices = 16;

  // Throws an Error that names the flag and says what to do.
  static Config parse(const Options& options);
  // A DPDK port is a host of its own, which shares nothing.
  fabric::Home home() const {
    return dpdk || is_isolated ? fabric::Home{} : fabric::Home::of(fabric, fabric_dir);
  }

  std::string netdev;
  std::optional<dpdk::Settings> dpdk;
  std::filesystem::path counters;
  Limits limits;
  std::string fabric;
  std::filesystem::path fabric_dir;
  std::vector<std::string> names{"verbena0"};  // One for each device.
  bool is_infiniband = false;
  Checking checking = Checking::off;
  Faults faults;
  std::filesystem::path pcap;
  os::LogLevel log_level = os::LogLevel::error;
  std::optional<Tracing> trace;
  // Seeds the generator of memory keys. The seed is random unless a test sets it.
  std::optional<std::uint32_t> seed;
  // For the lab, whose runs must repeat exactly. The engine then joins no fabric, ignores changes
  // of the host's interfaces, and cannot be reached by the `verbena` command.
  bool is_isolated = false;
};

}  // namespace verbena
