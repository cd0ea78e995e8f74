// verbena run --dpdk ... -- port_floor PORT SIZE COUNT [SERVER]
//
// Measures the upper bound for a DPDK port, with the loops of floor.hpp. The client sends COUNT
// frames with SIZE bytes of data each, and prints how many million a second the server has placed.

#include <fmt/core.h>

#include <vector>

#include "config/config.hpp"
#include "floor.hpp"
#include "os/clock.hpp"
#include "programs/side_channel.hpp"

int main(int argc, char** argv) try {
  using namespace verbena;
  const std::vector<std::string> words{argv + 1, argv + argc};
  const std::string server = words.size() > 3 ? words[3] : "";
  const std::size_t size = std::min<std::size_t>(std::stoul(words.at(1)), wire::max_mtu);
  const std::size_t bursts = std::stoul(words.at(2)) / wire::max_send_burst;

  const Config config = Config::parse(Options::from_environment(std::getenv));
  const auto modules =
      std::filesystem::canonical("/proc/self/exe").parent_path() / "../lib/verbena";
  const auto nic = dpdk::open_as_guest(modules, config.dpdk.value());
  test::SideChannel channel{server, static_cast<std::uint16_t>(std::stoi(words.at(0)))};

  alignas(4096) static std::array<std::byte, wire::max_send_burst * wire::max_mtu> memory;
  memory.fill(std::byte{1});
  const MutableBytes message = std::span{memory}.first(wire::max_send_burst * size);
  channel.meet();
  const Time start = os::now();
  for (std::size_t i = 0; i < bursts; ++i)
    server.empty() ? floor::receive(*nic, message, size) : floor::send(*nic, message, size);
  channel.meet();
  const std::chrono::duration<double, std::micro> elapsed = os::now() - start;
  fmt::print("{}\n", static_cast<double>(bursts * wire::max_send_burst) / elapsed.count());
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "port_floor: %s\n", error.what());
  return 1;
}
