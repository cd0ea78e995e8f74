// verbena run --dpdk ... -- port_floor PORT [SERVER]
//
// Measures the upper bound for WRITEs and READs on a DPDK port, with the loops of floor.hpp. The
// client sends messages of 64 KiB, and prints the Gbit/s that the server has placed.

#include <fmt/core.h>

#include <vector>

#include "config/config.hpp"
#include "floor.hpp"
#include "os/clock.hpp"
#include "programs/side_channel.hpp"

int main(int argc, char** argv) try {
  using namespace verbena;
  constexpr int count = 100'000;
  const std::vector<std::string> words{argv + 1, argv + argc};
  const std::string server = words.size() > 1 ? words[1] : "";

  const Config config = Config::parse(Options::from_environment(std::getenv));
  const auto modules =
      std::filesystem::canonical("/proc/self/exe").parent_path() / "../lib/verbena";
  const auto nic = dpdk::open_as_guest(modules, config.dpdk.value());
  test::SideChannel channel{server, static_cast<std::uint16_t>(std::stoi(words.at(0)))};

  alignas(4096) static std::array<std::byte, 64 << 10> message;
  message.fill(std::byte{1});
  channel.meet();
  const Time start = os::now();
  for (int i = 0; i < count; ++i)
    server.empty() ? floor::receive(*nic, message) : floor::send(*nic, message);
  channel.meet();
  const std::chrono::duration<double, std::nano> elapsed = os::now() - start;
  fmt::print("{:.2f}\n", 8.0 * count * message.size() / elapsed.count());
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "port_floor: %s\n", error.what());
  return 1;
}
