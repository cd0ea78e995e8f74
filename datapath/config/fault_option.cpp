#include "config/fault_option.hpp"

#include <boost/algorithm/string.hpp>

#include <map>

#include "base/error.hpp"
#include "config/errno_names.hpp"
#include "config/option_text.hpp"

namespace verbena {
namespace {

constexpr Duration longest_delay = 10s;

Error bad_value(const Setting& setting, std::string_view wanted) {
  return {EINVAL, "--fault: {} takes {}, not {:?}", setting.name, wanted, setting.value};
}

double parse_rate(const Setting& setting) {
  const auto rate = parse_fraction(setting.value);
  if (!rate || *rate > 1) throw bad_value(setting, "a rate up to 100%, as in 2% or 0.02");
  return *rate;
}

Duration parse_delay(const Setting& setting) {
  const auto delay = parse_duration(setting.value);
  if (!delay || *delay > longest_delay)
    throw bad_value(setting, "a time up to 10s with its unit, as in 50us or 1.5ms");
  return *delay;
}

std::uint64_t parse_count(const Setting& setting, std::uint64_t least) {
  const auto number = parse_whole_number(setting.value);
  if (!number || *number < least)
    throw bad_value(setting, fmt::format("a whole number from {} up", least));
  return *number;
}

int parse_errno(const Setting& setting) {
  if (const auto code = errno_named(setting.value)) return *code;
  const std::uint64_t number = parse_whole_number(setting.value).value_or(0);
  if (number <= EHWPOISON && !errno_name(static_cast<int>(number)).empty())
    return static_cast<int>(number);
  throw bad_value(setting, "an error's name or number, as in ENOMEM");
}

std::string_view parse_verb(const Setting& setting) {
  std::string name = setting.value;
  if (boost::istarts_with(name, "ibv_")) name.erase(0, 4);
  if (boost::iends_with(name, "_ex")) name.resize(name.size() - 3);
  return fallible_verbs.at(choose("--fault", "verb", name, fallible_verbs));
}

// Returns our name for a fault that was given by the name which netem, or plain English, has for
// it.
std::string usual_name(const std::string& typed) {
  const std::map<std::string, std::string> synonyms{
      {"drop", "loss"},     {"drops", "loss"},         {"lose", "loss"},
      {"duplicate", "dup"}, {"duplication", "dup"},    {"reordering", "reorder"},
      {"latency", "delay"}, {"corruption", "corrupt"}, {"error", "errno"}};
  const auto found = synonyms.find(boost::to_lower_copy(typed));
  return found != synonyms.end() ? found->second : typed;
}

VerbFault& last_verb(Faults& faults, const Setting& setting) {
  if (faults.verbs.empty())
    throw Error{EINVAL, "--fault: {} must follow a verb, as in verb=reg_mr:nth=3", setting.name};
  return faults.verbs.back();
}

}  // namespace

Faults parse_faults(const std::string& text) {
  enum Key { loss, reorder, dup, corrupt, delay, seed, verb, nth, error };
  constexpr auto keys = std::to_array<std::string_view>(
      {"loss", "reorder", "dup", "corrupt", "delay", "seed", "verb", "nth", "errno"});

  Faults faults;
  for (const Setting& one : parse_settings("--fault", text, ",;:\n", "loss=2%,verb=reg_mr:nth=3")) {
    switch (static_cast<Key>(choose("--fault", "fault", usual_name(one.name), keys))) {
      case loss: faults.packets.loss = parse_rate(one); break;
      case reorder: faults.packets.reorder = parse_rate(one); break;
      case dup: faults.packets.dup = parse_rate(one); break;
      case corrupt: faults.packets.corrupt = parse_rate(one); break;
      case delay: faults.packets.delay = parse_delay(one); break;
      case seed: faults.seed = parse_count(one, 0); break;
      case verb: faults.verbs.push_back({parse_verb(one)}); break;
      case nth: last_verb(faults, one).nth = parse_count(one, 1); break;
      case error: last_verb(faults, one).error = parse_errno(one); break;
    }
  }
  return faults;
}

}  // namespace verbena
