#pragma once

#include <cstdint>
#include <map>
#include <string_view>

namespace verbena::simulation {

// Counts how often each rare event has happened, by name.
using Tally = std::map<std::string_view, std::uint64_t>;

}  // namespace verbena::simulation
