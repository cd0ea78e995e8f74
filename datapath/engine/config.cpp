#include "engine/config.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/tokenizer.hpp>

#include <cstdlib>

#include "base/error.hpp"
#include "engine/limits_option.hpp"
#include "engine/option_text.hpp"
#include "link/shm/registry.hpp"

namespace verbena {
namespace {

constexpr const char* spaces = " \t\r\n";

std::string trimmed(const std::string& text) {
  const auto first = text.find_first_not_of(spaces);
  if (first == std::string::npos) return {};
  return text.substr(first, text.find_last_not_of(spaces) + 1 - first);
}

// Splits at white space, except inside quotes. Nothing is expanded.
std::vector<std::string> split_words(const std::string& text) {
  using Separator = boost::escaped_list_separator<char>;
  std::vector<std::string> words;
  for (const std::string& word : boost::tokenizer{text, Separator{"", spaces, "\"'"}})
    if (!word.empty()) words.push_back(word);
  return words;
}

unsigned parse_devices(const std::string& text) {
  const std::uint64_t count = trimmed(text).empty() ? 1 : parse_whole_number(text).value_or(0);
  if (count < 1 || count > Config::max_devices)
    throw Error{EINVAL, "--devices {:?}: give a whole number from 1 to {}", text,
                Config::max_devices};
  return static_cast<unsigned>(count);
}

Checking parse_checking(const std::string& text) {
  const std::string word = boost::algorithm::to_lower_copy(trimmed(text));
  const auto is_one_of = [&](std::initializer_list<const char*> words) {
    return std::ranges::find(words, word) != words.end();
  };
  if (is_one_of({"", "off", "0", "no", "false"})) return Checking::off;
  if (is_one_of({"on", "1", "yes", "true"})) return Checking::report;
  if (word == "fatal") return Checking::fatal;
  throw Error{EINVAL, "--check={:?}: say on, off or fatal", text};
}

std::string parse_fabric(const std::string& text) {
  std::string name = trimmed(text);
  if (name.size() > shm::Registry::max_fabric_length)
    throw Error{EINVAL, "--fabric: the name has {} bytes; shorten it to {}", name.size(),
                shm::Registry::max_fabric_length};
  return name;
}

wire::Subnet parse_subnet(const std::string& text) {
  const auto refuse = [&](const char* why) {
    return Error{EINVAL, "--addr {:?} {}; write it as in 198.18.0.1/24", text, why};
  };
  const auto slash = text.find('/');
  const auto address = wire::Gid::parse(trimmed(text.substr(0, slash)));
  if (!address || !address->is_ipv4()) throw refuse("is not an IPv4 address");
  if (!address->is_unicast() || address->is_loopback()) throw refuse("is not a host's address");
  if (slash == std::string::npos) throw refuse("has no prefix length");

  const auto length = parse_whole_number(text.substr(slash + 1));
  if (!length || *length > 32) throw refuse("needs a prefix length from 0 to 32");
  return {*address, static_cast<unsigned>(*length)};
}

}  // namespace

Options Options::from_environment() {
  Options options;
  for (const OptionInfo& option : option_table)
    if (const char* value = secure_getenv(option.variable)) options.*option.member = value;
  return options;
}

Config Config::parse(const Options& options) {
  Config config{.netdev = trimmed(options.netdev),
                .limits = parse_limits(options.limits),
                .fabric = parse_fabric(options.fabric),
                .devices = parse_devices(options.devices),
                .checking = parse_checking(options.check),
                .faults = parse_faults(options.fault)};
  std::vector<std::string> eal_arguments = split_words(options.dpdk);
  const std::string addr = trimmed(options.addr);

  if (!eal_arguments.empty() && !config.netdev.empty())
    throw Error{EINVAL,
                "--netdev and --dpdk exclude each other; drop one, or unset VERBENA_NETDEV or "
                "VERBENA_DPDK"};
  if (eal_arguments.empty() && !addr.empty())
    throw Error{EINVAL,
                "--addr is for --dpdk only; with --netdev the interface's addresses are used"};
  if (!eal_arguments.empty() && addr.empty())
    throw Error{EINVAL, "--dpdk needs the port's address; add it, as in --addr 198.18.0.1/24"};

  if (!eal_arguments.empty()) config.dpdk = {std::move(eal_arguments), parse_subnet(addr)};
  if (!options.counters.empty()) config.counters = std::filesystem::absolute(options.counters);
  return config;
}

}  // namespace verbena
