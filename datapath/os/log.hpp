#pragma once

#include <string_view>

namespace verbena::os {

// Writes "verbena: MESSAGE" to stderr as one line.
void log(std::string_view message) noexcept;

}  // namespace verbena::os
