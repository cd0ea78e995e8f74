#pragma once

#include <string>
#include <vector>

namespace verbena::dpdk {

// What to add to the user's EAL `arguments`, so that it uses hugepages if this user can have some,
// and ordinary memory otherwise. Nothing, if they choose for themselves.
std::vector<std::string> memory_arguments(const std::vector<std::string>& arguments);

}  // namespace verbena::dpdk
