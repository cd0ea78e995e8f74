#pragma once

#include <span>

namespace verbena::tools {

// `verbena inject`. `arguments` starts with the name of the subcommand.
int inject(std::span<char*> arguments);

}  // namespace verbena::tools
