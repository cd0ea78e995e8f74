#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/time.hpp"

namespace verbena {

// Reads settings as people type them. Each function throws an Error that starts with `flag`.

struct Setting {
  std::string name;
  std::string value;
};

// Splits a list of NAME=VALUE at any of the `separators`, and trims each part.
std::vector<Setting> parse_settings(std::string_view flag, const std::string& text,
                                    const char* separators, std::string_view example);

// The index of the name that is most like it.
std::size_t nearest_to(std::string_view typed, std::span<const std::string_view> names);

// The index of a name, in any letter case and with '-' or '_'. `kind` says what the names stand
// for.
std::size_t choose(std::string_view flag, std::string_view kind, const std::string& typed,
                   std::span<const std::string_view> names);

// In decimal, or in hexadecimal after 0x. Empty if it is anything else.
std::optional<std::uint64_t> parse_whole_number(const std::string& typed);
// As in 2% or 0.02.
std::optional<double> parse_fraction(const std::string& typed);
// As in 50us or 1.5 ms.
std::optional<Duration> parse_duration(const std::string& typed);

}  // namespace verbena
