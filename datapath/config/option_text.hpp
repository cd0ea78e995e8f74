#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "wire/headers.hpp"

namespace verbena {

// Helpers that parse option values as people type them. Those that take a `flag` report bad input
// by throwing an Error whose message starts with that flag.

// Used in place of boost::is_any_of, in which clang's analyzer reports false memory errors.
inline auto is_one_of(std::string_view characters) {
  return [characters](char one) { return characters.find(one) != std::string_view::npos; };
}

struct Setting {
  std::string name;
  std::string value;
};

// Splits a list of NAME=VALUE at any of the `separators`, and trims each part.
std::vector<Setting> parse_settings(std::string_view flag, const std::string& text,
                                    const char* separators, std::string_view example);

// Returns the index of the name that is closest to `typed`, by edit distance.
std::size_t nearest_to(std::string_view typed, std::span<const std::string_view> names);

// Returns the index of `typed` in `names`, ignoring letter case and treating '-' as '_'. `kind` is
// the noun for the names in the error message, such as "verb".
std::size_t choose(std::string_view flag, std::string_view kind, const std::string& typed,
                   std::span<const std::string_view> names);

// Parses a decimal number, or a hexadecimal one after 0x. Returns nothing for any other text.
std::optional<std::uint64_t> parse_whole_number(const std::string& typed);
// Parses a whole number that fits in a QP number's 24 bits.
std::optional<wire::Qpn> parse_qpn(const std::string& typed);
// Parses text such as 2% or 0.02.
std::optional<double> parse_fraction(const std::string& typed);
// Parses text such as 50us or 1.5 ms.
std::optional<Duration> parse_duration(const std::string& typed);

}  // namespace verbena
