#pragma once

#include <filesystem>

#include "config/config.hpp"

namespace verbena::tools {

// Tries the settings before the command starts. Throws the Error that the command would run into
// later, as far as that can be known in advance.
void preflight(const Config& config, const std::filesystem::path& libraries);

}  // namespace verbena::tools
