#pragma once

#include <string>

#include "tools/environment.hpp"

namespace verbena::tools {

// A way to write variables that another program reads.
struct EnvFormat {
  // Throws an Error that lists the formats if there is none of that name.
  static const EnvFormat& named(const std::string& name);

  // Returns the text that sets the variable, without a final newline. Throws an Error if the format
  // cannot hold the value.
  std::string (*write)(const Variable& variable);
  Destination destination;
};

}  // namespace verbena::tools
