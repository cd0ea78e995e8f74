#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace verbena::dpdk {

// Starts DPDK's environment abstraction layer, and returns the one port that `arguments` give it.
std::uint16_t start_eal(const std::vector<std::string>& arguments);

// memif makes its socket file as soon as it is found, and only closing removes it.
void close_ports();

// DPDK's log is kept out of the program's output. This is its first complaint since the last call,
// or `otherwise` if there was none.
std::string take_complaint(const std::string& otherwise);

// Throws an Error if a call of DPDK's has failed at `step`.
void check(int result, std::string_view step);

}  // namespace verbena::dpdk
