#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace verbena::dpdk {

// Starts DPDK's environment abstraction layer (EAL), and returns the single port that `arguments`
// select.
std::uint16_t start_eal(const std::vector<std::string>& arguments);

// Closes every port. memif creates its socket file as soon as the port is probed, and only closing
// the port removes that file.
void close_ports();

// Returns the first error that DPDK has logged since the last call, or `otherwise` if there was
// none. DPDK's errors are kept out of the program's output.
std::string take_error_message(const std::string& otherwise);

// Throws an Error that names `step` if `result`, the return value of a DPDK call, is negative.
void check(int result, std::string_view step);

}  // namespace verbena::dpdk
