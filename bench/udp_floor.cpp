// udp_floor PORT [SERVER]
//
// Measures the lower bound for a reliable ping-pong on UDP sockets: each message is answered first
// by a separate ACK and then by the reply. There are no headers, checksums or queues. The client
// prints the median of half a round trip, in microseconds.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

#include "os/clock.hpp"
#include "programs/side_channel.hpp"

int main(int argc, char** argv) try {
  using namespace verbena;
  constexpr std::size_t ack_size = 20;
  constexpr std::size_t message_size = 24;
  const std::vector<std::string> words{argv + 1, argv + argc};
  const std::string server = words.size() > 1 ? words[1] : "";
  const auto port = static_cast<std::uint16_t>(std::stoi(words.at(0)));

  const os::Fd udp{socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0), "open a socket"};
  sockaddr_in peer{.sin_family = AF_INET, .sin_port = htons(port)};
  auto* address = reinterpret_cast<sockaddr*>(&peer);
  socklen_t size = sizeof peer;
  if (server.empty()) os::check(bind(udp.get(), address, size), "bind");
  inet_pton(AF_INET, server.c_str(), &peer.sin_addr);
  test::SideChannel{server, port}.meet();

  std::array<char, 64> bytes{};
  const auto send = [&](std::size_t length) {
    os::check(sendto(udp.get(), bytes.data(), length, 0, address, size), "send");
  };
  const auto receive_and_acknowledge = [&] {
    while (recvfrom(udp.get(), bytes.data(), bytes.size(), 0, address, &size) != message_size)
      continue;
    send(ack_size);
  };
  std::vector<Duration> trips(100'000);
  for (Duration& trip : trips) {
    const Time start = os::now();
    if (!server.empty()) send(message_size);
    receive_and_acknowledge();
    if (server.empty()) send(message_size);
    trip = os::now() - start;
  }
  std::ranges::sort(trips);
  fmt::print("{:.2f}\n",
             std::chrono::duration<double, std::micro>{trips[trips.size() / 2]}.count() / 2);
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "udp_floor: %s\n", error.what());
  return 1;
}
