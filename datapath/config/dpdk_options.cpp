#include "config/dpdk_options.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <boost/container_hash/hash.hpp>
#include <boost/tokenizer.hpp>

#include <algorithm>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "config/option_text.hpp"
#include "wire/frame.hpp"
#include "wire/packet.hpp"

namespace verbena {
namespace {

using wire::Gid, wire::Subnet;

constexpr const char* spaces = " \t\r\n";
// This many addresses always fit in the GID table.
constexpr std::size_t max_addresses = 8;

// Splits at any of the `separators`, except inside quotes. There is no shell expansion.
std::vector<std::string> split(const std::string& text, const char* separators) {
  using Separator = boost::escaped_list_separator<char>;
  std::vector<std::string> words;
  for (const std::string& word : boost::tokenizer{text, Separator{"", separators, "\"'"}})
    if (!boost::trim_copy(word).empty()) words.push_back(word);
  return words;
}

// Recognises a PCI address as lspci prints it, with or without the domain.
bool is_pci_address(const std::string& word) {
  return word.find_first_not_of("0123456789abcdefABCDEF:.") == std::string::npos &&
         word.find(':') != std::string::npos;
}

// If --dpdk starts with a bare PCI address or vdev name, expands that into EAL arguments: those
// that select the port, and a --file-prefix that keeps this DPDK instance apart from others.
std::vector<std::string> parse_eal_arguments(const Options& options) {
  std::vector<std::string> words = split(options.dpdk, spaces);
  const std::string port = words.front();
  const std::string name = port.substr(0, port.find(','));
  if (!is_pci_address(name) && !name.starts_with("net_")) return words;

  std::size_t identity = boost::hash_value(port);
  boost::hash_combine(identity, options.addr);
  boost::hash_combine(identity, std::filesystem::read_symlink("/proc/thread-self/ns/net").string());
  words.front() = fmt::format("--file-prefix=verbena-{:x}", identity);
  if (is_pci_address(name))
    words.insert(words.begin(), "--allow=" + port);
  else
    words.insert(words.begin(), {"--no-pci", "--vdev=" + port});
  return words;
}

Subnet parse_subnet(const std::string& text) {
  const auto refuse = [&](std::string_view why) {
    return Error{EINVAL, "--addr {:?} {}; write it as in 198.18.0.1/24 or 2001:db8::1/64", text,
                 why};
  };
  const auto slash = text.find('/');
  const auto address = Gid::parse(boost::trim_copy(text.substr(0, slash)));
  if (!address) throw refuse("is not an IPv4 address, nor an IPv6 one");
  if (!address->is_unicast() || address->is_loopback()) throw refuse("is not a host's address");
  if (slash == std::string::npos) throw refuse("has no prefix length");

  const auto length = parse_whole_number(text.substr(slash + 1));
  const std::size_t bits = address->ip().size() * 8;
  if (!length || *length > bits)
    throw refuse(fmt::format("needs a prefix length from 0 to {}", bits));
  return {*address, static_cast<unsigned>(*length)};
}

void parse_addresses(const std::string& text, ether::Identity& identity) {
  const std::vector<std::string> parts = split(text, ",\n");
  if (parts.empty())
    throw Error{EINVAL, "--dpdk needs the port's address; add it, as in --addr 198.18.0.1/24"};
  if (parts.size() > max_addresses)
    throw Error{EINVAL, "--addr: that is {} addresses; give at most {}", parts.size(),
                max_addresses};
  identity.address = parse_subnet(boost::trim_copy(parts.front()));
  for (const std::string& part : std::span{parts}.subspan(1))
    identity.more_addresses.push_back(parse_subnet(boost::trim_copy(part)));
}

void parse_gateways(const std::string& text, ether::Identity& identity) {
  for (const std::string& part : split(text, ", \t\r\n")) {
    const auto gateway = Gid::parse(part);
    if (!gateway || !gateway->is_unicast())
      throw Error{EINVAL, "--gateway {:?} is not a host's address; write it as in 198.18.0.254",
                  part};
    if (std::ranges::count(identity.gateways, gateway->is_ipv4(), &Gid::is_ipv4) != 0)
      throw Error{EINVAL, "--gateway {:?}: give only one for each IP version", part};
    if (identity.next_hop(*gateway) != gateway)
      throw Error{EINVAL, "--gateway {:?} is on none of the networks of --addr", part};
    identity.gateways.push_back(*gateway);
  }
}

// The bytes may be separated by colons, by dashes, or by a dot after every second, as switches
// print them.
std::optional<wire::Mac> parse_mac(const std::string& text) {
  std::string digits = boost::trim_copy(text);
  if (digits.empty()) return std::nullopt;
  std::erase_if(digits, is_one_of(":-."));
  wire::Mac mac{};
  if (digits.size() != 2 * mac.size() || !boost::all(digits, boost::is_xdigit()))
    throw Error{EINVAL, "--peer-mac {:?} is not a MAC address; write it as in 02:00:00:00:00:01",
                text};
  for (std::size_t at = 0; at < mac.size(); ++at)
    mac[at] = static_cast<std::byte>(std::stoi(digits.substr(2 * at, 2), nullptr, 16));
  return mac;
}

std::optional<std::uint32_t> parse_number(std::string_view flag, const std::string& text,
                                          std::uint32_t least, std::uint32_t most) {
  if (boost::trim_copy(text).empty()) return std::nullopt;
  const auto number = parse_whole_number(text);
  if (!number || *number < least || *number > most)
    throw Error{EINVAL, "{} {:?}: give a whole number from {} to {}", flag, text, least, most};
  return static_cast<std::uint32_t>(*number);
}

}  // namespace

std::optional<dpdk::Settings> parse_dpdk(const Options& options) {
  if (split(options.dpdk, spaces).empty()) {
    for (const OptionInfo& option : option_table)
      if (option.use == OptionInfo::Use::with_dpdk &&
          !boost::trim_copy(options.*option.member).empty())
        throw Error{EINVAL, "{} is for --dpdk only; with --netdev the kernel's settings are used",
                    option.flag};
    return std::nullopt;
  }
  if (!boost::trim_copy(options.netdev).empty())
    throw Error{EINVAL,
                "--netdev and --dpdk exclude each other; drop one, or unset VERBENA_NETDEV or "
                "VERBENA_DPDK"};

  dpdk::Settings settings;
  settings.eal_arguments = parse_eal_arguments(options);
  parse_addresses(options.addr, settings);
  parse_gateways(options.gateway, settings);
  settings.peer_mac = parse_mac(options.peer_mac);
  settings.vlan = static_cast<std::uint16_t>(
      parse_number("--vlan", options.vlan, 1, wire::VlanTag::max_id).value_or(0));
  settings.mtu = parse_number("--mtu", options.mtu, wire::link_mtu_for(wire::min_mtu), 0xffff);
  settings.polling_core = parse_number("--dpdk-poll", options.dpdk_poll, 0, CPU_SETSIZE - 1);
  settings.queues = parse_number("--dpdk-queues", options.dpdk_queues, 1, lane_count);
  return settings;
}

}  // namespace verbena
