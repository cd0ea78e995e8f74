#pragma once

#include <string>

#include "progress/lanes.hpp"

namespace verbena {

// A report is built in the program's own memory, so it lists no more objects of one kind.
inline constexpr std::size_t most_listed = 20'000;

// Every object with its state, and who holds it, as the JSON of `verbena ls`. The program goes on
// meanwhile, so this is no snapshot of one instant.
std::string take_inventory(Objects& objects, const Lanes& lanes);

}  // namespace verbena
