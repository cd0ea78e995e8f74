#include "config/config.hpp"

#include <boost/algorithm/string.hpp>

#include <algorithm>

#include "base/error.hpp"
#include "config/dpdk_options.hpp"
#include "config/limits_option.hpp"
#include "config/option_text.hpp"

namespace verbena {
namespace {

std::optional<unsigned> parse_devices(const std::string& text) {
  if (boost::trim_copy(text).empty()) return std::nullopt;
  const std::uint64_t count = parse_whole_number(text).value_or(0);
  if (count < 1 || count > Config::max_devices)
    throw Error{EINVAL, "--devices {:?}: give a whole number from 1 to {}", text,
                Config::max_devices};
  return static_cast<unsigned>(count);
}

// Linux allows other characters too, but tools use those to separate a name from its port.
void check_name(const std::string& name) {
  constexpr std::size_t longest = 63;
  const auto is_allowed =
      is_one_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-");
  if (is_one_of(".-")(name.front()) || !std::ranges::all_of(name, is_allowed))
    throw Error{EINVAL,
                "--name {:?}: use only letters, digits and '_', and after the first '.' or '-'",
                name};
  if (name.size() > longest)
    throw Error{EINVAL, "--name: a name has {} bytes; shorten it to {}", name.size(), longest};
}

// Devices past the last name that is given keep their usual names.
std::vector<std::string> parse_names(const Options& options) {
  std::vector<std::string> names;
  boost::split(names, options.name, is_one_of(",\n"));
  for (std::string& name : names) boost::trim(name);
  std::erase(names, "");
  if (names.size() > Config::max_devices)
    throw Error{EINVAL, "--name: there are {} names; give at most {}", names.size(),
                Config::max_devices};
  const std::size_t count =
      parse_devices(options.devices).value_or(std::max<std::size_t>(names.size(), 1));
  if (names.size() > count)
    throw Error{EINVAL, "--name has {} names, but --devices is {}; leave out --devices",
                names.size(), count};
  while (names.size() < count) names.push_back(fmt::format("verbena{}", names.size()));
  for (const std::string& name : names) {
    check_name(name);
    if (std::ranges::count(names, name) > 1)
      throw Error{EINVAL, "--name: two devices would be named {:?}; give each its own", name};
  }
  return names;
}

// Returns true for InfiniBand.
bool parse_link_layer(const std::string& text) {
  constexpr auto names =
      std::to_array<std::string_view>({"infiniband", "ib", "ethernet", "eth", "roce"});
  const std::string word = boost::trim_copy(text);
  return !word.empty() && choose("--link-layer", "link layer", word, names) < 2;
}

// Returns nothing if the text is not one of the words for on or off.
std::optional<bool> parse_switch(const std::string& text) {
  const std::string word = boost::algorithm::to_lower_copy(boost::trim_copy(text));
  const auto is_one_of = [&](std::initializer_list<const char*> words) {
    return std::ranges::find(words, word) != words.end();
  };
  if (is_one_of({"", "off", "0", "no", "false"})) return false;
  return is_one_of({"on", "1", "yes", "true"}) ? std::optional{true} : std::nullopt;
}

Checking parse_checking(const std::string& text) {
  if (const auto is_on = parse_switch(text)) return *is_on ? Checking::report : Checking::off;
  if (boost::algorithm::to_lower_copy(boost::trim_copy(text)) == "fatal") return Checking::fatal;
  throw Error{EINVAL, "--check={:?}: say on, off or fatal", text};
}

// A program never gets QP 0 or QP 1, so the values 0 and 1 can mean off and on.
std::optional<Tracing> parse_tracing(const std::string& text) {
  if (const auto is_on = parse_switch(text))
    return *is_on ? std::optional{Tracing{}} : std::nullopt;
  if (const auto qpn = parse_qpn(text)) return Tracing{qpn};
  throw Error{EINVAL, "--trace={:?}: give a QP number, as in --trace=0x100, or say on or off",
              text};
}

os::LogLevel parse_log_level(const std::string& text) {
  using enum os::LogLevel;
  constexpr auto names =
      std::to_array<std::string_view>({"error", "warn", "warning", "info", "debug"});
  constexpr std::array levels{error, warn, warn, info, info};
  const std::string word = boost::trim_copy(text);
  return word.empty() ? error : levels.at(choose("--log", "level", word, names));
}

std::string parse_fabric(const std::string& text) {
  std::string name = boost::trim_copy(text);
  if (name.size() > fabric::Home::max_fabric_length)
    throw Error{EINVAL, "--fabric: the name has {} bytes; shorten it to {}", name.size(),
                fabric::Home::max_fabric_length};
  return name;
}

}  // namespace

Options Options::from_environment(char* (*look_up)(const char* name)) {
  Options options;
  for (const OptionInfo& option : option_table)
    if (const char* value = look_up(option.variable)) options.*option.member = value;
  return options;
}

Config Config::parse(const Options& options) {
  Config config{.netdev = boost::trim_copy(options.netdev),
                .dpdk = parse_dpdk(options),
                .limits = parse_limits(options.limits),
                .fabric = parse_fabric(options.fabric),
                .names = parse_names(options),
                .is_infiniband = parse_link_layer(options.link_layer),
                .checking = parse_checking(options.check),
                .faults = parse_faults(options.fault),
                .log_level = parse_log_level(options.log),
                .trace = parse_tracing(options.trace)};
  if (!options.counters.empty()) config.counters = std::filesystem::absolute(options.counters);
  if (!options.pcap.empty()) config.pcap = std::filesystem::absolute(options.pcap);
  if (!options.fabric_dir.empty())
    config.fabric_dir = std::filesystem::absolute(options.fabric_dir);
  if (config.dpdk && !config.fabric_dir.empty())
    throw Error{EINVAL,
                "--fabric-dir and --dpdk exclude each other, as a DPDK port is a host of its own"};
  return config;
}

}  // namespace verbena
