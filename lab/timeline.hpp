#pragma once

#include <string>

#include "explorer/explorer.hpp"

namespace verbena::lab {

// Formats a failure's steps as a table, with a column for each thread and one for the reference
// count.
std::string timeline_of(const explorer::Failure& failure);

}  // namespace verbena::lab
