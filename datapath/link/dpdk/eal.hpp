#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace verbena::dpdk {

// Starts DPDK's environment abstraction layer, and returns the one port that `arguments` give it.
std::uint16_t start_eal(const std::vector<std::string>& arguments);

// The same, only to see that it works. It closes the ports again, so as to leave nothing behind.
void probe(const std::vector<std::string>& arguments);

// DPDK's log is kept out of the program's output. This is its first complaint since the last call,
// or `otherwise` if there was none.
std::string take_complaint(const std::string& otherwise);

}  // namespace verbena::dpdk
