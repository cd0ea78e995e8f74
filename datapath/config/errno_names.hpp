#pragma once

#include <optional>
#include <string_view>

namespace verbena {

// The names of errors, such as ENOMEM. glibc has strerrorname_np only from 2.32 on.

// Empty if no error has that number.
std::string_view errno_name(int code);
// Ignores letter case.
std::optional<int> errno_named(std::string_view name);

}  // namespace verbena
