#include "config/config.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "base/error.hpp"
#include "config/dpdk_options.hpp"
#include "config/limits_option.hpp"
#include "config/option_text.hpp"
#include "fabric/registry.hpp"

namespace verbena {
namespace {

unsigned parse_devices(const std::string& text) {
  const std::uint64_t count =
      boost::trim_copy(text).empty() ? 1 : parse_whole_number(text).value_or(0);
  if (count < 1 || count > Config::max_devices)
    throw Error{EINVAL, "--devices {:?}: give a whole number from 1 to {}", text,
                Config::max_devices};
  return static_cast<unsigned>(count);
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
  if (name.size() > fabric::Registry::max_fabric_length)
    throw Error{EINVAL, "--fabric: the name has {} bytes; shorten it to {}", name.size(),
                fabric::Registry::max_fabric_length};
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
                .devices = parse_devices(options.devices),
                .checking = parse_checking(options.check),
                .faults = parse_faults(options.fault),
                .log_level = parse_log_level(options.log),
                .trace = parse_tracing(options.trace)};
  if (!options.counters.empty()) config.counters = std::filesystem::absolute(options.counters);
  if (!options.pcap.empty()) config.pcap = std::filesystem::absolute(options.pcap);
  return config;
}

}  // namespace verbena
