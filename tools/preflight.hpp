#pragma once

#include <filesystem>

#include "config/config.hpp"

namespace verbena::tools {

// Throws the Error that the command would meet later, as far as that can be known now.
void preflight(const Config& config, const std::filesystem::path& libraries);

}  // namespace verbena::tools
