#pragma once

#include <string>
#include <vector>

namespace verbena::dpdk {

// Returns the EAL arguments to add to the user's, so that DPDK uses hugepages if this user can get
// some, and ordinary memory otherwise. Returns none if `arguments` already choose the kind of
// memory.
std::vector<std::string> memory_arguments(const std::vector<std::string>& arguments);

}  // namespace verbena::dpdk
