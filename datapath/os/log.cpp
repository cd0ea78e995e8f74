#include "os/log.hpp"

#include <cstdio>

namespace verbena::os {

void log(std::string_view message) noexcept {
  (void)std::fprintf(stderr, "verbena: %.*s\n", static_cast<int>(message.size()), message.data());
}

}  // namespace verbena::os
