#include "config/option_text.hpp"

#include <boost/algorithm/string.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <numeric>

#include "base/error.hpp"

namespace verbena {
namespace {

std::string folded(std::string_view name) {
  std::string result = boost::to_lower_copy(std::string{name});
  std::ranges::replace(result, '-', '_');
  return result;
}

// Counts the letters that must be inserted, deleted or replaced to turn `from` into `to`.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i)
      diagonal = std::exchange(
          row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter != to[i - 1] ? 1 : 0)}));
  }
  return row.back();
}

// Parses a non-negative number with a unit, and multiplies it by that unit's factor in `units`.
std::optional<double> parse_quantity(const std::string& text,
                                     const std::map<std::string, double>& units) {
  const char* end = text.data() + text.size();
  double number = 0;
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc{} || !(number >= 0)) return std::nullopt;
  if (number == 0 && stop == end) return 0;
  const auto unit = units.find(boost::to_lower_copy(boost::trim_copy(std::string{stop, end})));
  return unit != units.end() ? std::optional{number * unit->second} : std::nullopt;
}

}  // namespace

std::vector<Setting> parse_settings(std::string_view flag, const std::string& text,
                                    const char* separators, std::string_view example) {
  std::vector<Setting> settings;
  std::vector<std::string> items;
  for (std::string& item : boost::split(items, text, is_one_of(separators))) {
    boost::trim(item);
    if (item.empty()) continue;
    const auto equals = item.find('=');
    if (equals == std::string::npos)
      throw Error{EINVAL, "{}: {:?} is not NAME=VALUE; write it as in {}", flag, item, example};
    settings.push_back(
        {boost::trim_copy(item.substr(0, equals)), boost::trim_copy(item.substr(equals + 1))});
  }
  return settings;
}

std::size_t nearest_to(std::string_view typed, std::span<const std::string_view> names) {
  const std::string wanted = folded(typed);
  const auto distance = [&](std::string_view name) { return edit_distance(wanted, folded(name)); };
  return std::ranges::min_element(names, {}, distance) - names.begin();
}

std::size_t choose(std::string_view flag, std::string_view kind, const std::string& typed,
                   std::span<const std::string_view> names) {
  const std::size_t nearest = nearest_to(typed, names);
  if (folded(names[nearest]) == folded(typed)) return nearest;
  throw Error{EINVAL,
              "{}: no {} is named {:?}, and the nearest is {}; choose from {}",
              flag,
              kind,
              typed,
              names[nearest],
              fmt::join(names, ", ")};
}

std::optional<std::uint64_t> parse_whole_number(const std::string& typed) {
  const std::string text = boost::to_lower_copy(boost::trim_copy(typed));
  const bool is_hex = text.starts_with("0x");
  const char* end = text.data() + text.size();
  std::uint64_t number = 0;
  const auto [stop, error] =
      std::from_chars(text.data() + (is_hex ? 2 : 0), end, number, is_hex ? 16 : 10);
  return error == std::errc{} && stop == end ? std::optional{number} : std::nullopt;
}

std::optional<wire::Qpn> parse_qpn(const std::string& typed) {
  const auto number = parse_whole_number(typed);
  if (!number || *number > wire::max_qpn) return std::nullopt;
  return wire::Qpn{static_cast<std::uint32_t>(*number)};
}

std::optional<double> parse_fraction(const std::string& typed) {
  return parse_quantity(typed, {{"", 1}, {"%", 0.01}});
}

std::optional<Duration> parse_duration(const std::string& typed) {
  const auto nanoseconds = parse_quantity(typed, {{"ns", 1},
                                                  {"us", 1e3},
                                                  {"µs", 1e3},
                                                  {"μs", 1e3},
                                                  {"usec", 1e3},
                                                  {"ms", 1e6},
                                                  {"msec", 1e6},
                                                  {"s", 1e9},
                                                  {"sec", 1e9}});
  if (!nanoseconds || *nanoseconds > 1e18) return std::nullopt;
  return Duration{std::llround(*nanoseconds)};
}

}  // namespace verbena
