#pragma once

#include <optional>

#include "config/config.hpp"

namespace verbena {

// Reads --dpdk and the flags that go with it. Throws an Error that names the flag.
std::optional<dpdk::Settings> parse_dpdk(const Options& options);

}  // namespace verbena
