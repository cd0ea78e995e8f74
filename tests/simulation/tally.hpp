#pragma once

#include <cstdint>
#include <map>
#include <string_view>

namespace verbena::simulation {

// How often each rare thing has happened.
using Tally = std::map<std::string_view, std::uint64_t>;

}  // namespace verbena::simulation
