// udp_stream_floor PORT MTU [SERVER]
//
// Measures the upper bound for WRITEs of 64 KiB on UDP sockets, with no ACKs, window or queues. The
// client copies each packet while it computes the CRC. The server checks the CRC, and only then
// copies. The client prints how many Gbit/s the server has placed.

#include <fmt/core.h>
#include <netinet/udp.h>

#include <array>
#include <cstring>
#include <vector>

#include "base/copy.hpp"
#include "base/crc32.hpp"
#include "link/udp/sockets.hpp"
#include "os/clock.hpp"
#include "programs/side_channel.hpp"
#include "wire/frame.hpp"
#include "wire/packet.hpp"

namespace verbena::bench {
namespace {

constexpr std::size_t message_size = 64 << 10;
constexpr std::size_t first_headers = info(wire::Opcode::rc_write_first).header_size;
constexpr Duration run_time = 1s;

void set_option(const os::Fd& socket, int level, int name, std::size_t value) {
  const auto number = static_cast<int>(value);
  os::check(setsockopt(socket.get(), level, name, &number, sizeof number), "set a socket option");
}

// Only a batch's last packet may be shorter than the others. A WRITE's first packet is the longest,
// so each WRITE takes a batch of two packets, and one of all the rest.
void send_writes(const sockaddr_in& server, std::size_t mtu) {
  const std::size_t packet = wire::bth_size + mtu + wire::icrc_size;
  const std::size_t first_packet = first_headers + mtu + wire::icrc_size;
  const std::array sockets{udp::plain_socket(true), udp::plain_socket(true)};
  for (const os::Fd& socket : sockets) {
    set_option(socket, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
    set_option(socket, SOL_SOCKET, SO_SNDBUF, 4 << 20);
    set_option(socket, SOL_UDP, udp::udp_segment,
               &socket == sockets.data() ? first_packet : packet);
  }
  const auto send = [&](const os::Fd& socket, Bytes batch) {
    sendto(socket.get(), batch.data(), batch.size(), 0, reinterpret_cast<const sockaddr*>(&server),
           sizeof server);
  };

  const std::vector<std::byte> message(message_size);
  std::vector<std::byte> staging(first_packet + (message_size / mtu - 1) * packet);
  staging.front() = std::byte{first_headers};
  for (const Time end = os::now() + run_time; os::now() < end;) {
    std::byte* next = staging.data();
    for (std::size_t done = 0; done < message_size; done += mtu) {
      const std::size_t headers = done == 0 ? first_headers : wire::bth_size;
      const std::uint32_t crc =
          crc32::copy(crc32::update(0, {next, headers}), {next + headers, mtu}, &message[done]);
      std::memcpy(next + headers + mtu, &crc, sizeof crc);
      next += headers + mtu + sizeof crc;
    }
    send(sockets[0], Bytes{staging}.first(first_packet + packet));
    send(sockets[1], Bytes{staging}.subspan(first_packet + packet));
  }
}

double receive_writes(const os::Fd& socket, std::size_t mtu) {
  std::vector<std::byte> batch(1 << 16);
  std::vector<std::byte> message(message_size);
  std::size_t placed = 0;
  for (const Time end = os::now() + run_time; os::now() < end;) {
    const ssize_t size = recv(socket.get(), batch.data(), batch.size(), 0);
    for (Bytes rest = Bytes{batch}.first(std::max(size, 0L)); !rest.empty(); placed += mtu) {
      const std::size_t headers = rest.front() != std::byte{} ? first_headers : wire::bth_size;
      const std::uint32_t crc = crc32::update(0, rest.first(headers + mtu));
      if (std::memcmp(&crc, &rest[headers + mtu], sizeof crc) != 0)
        throw std::runtime_error{"a packet has a wrong CRC"};
      copy_in_halves(&message[placed % message_size], rest.subspan(headers, mtu));
      rest = rest.subspan(headers + mtu + sizeof crc);
    }
  }
  return 8 * static_cast<double>(placed) / static_cast<double>(run_time.count());
}

}  // namespace
}  // namespace verbena::bench

int main(int argc, char** argv) try {
  using namespace verbena;
  const std::vector<std::string> words{argv + 1, argv + argc};
  const std::string server = words.size() > 2 ? words[2] : "";
  const auto port = static_cast<std::uint16_t>(std::stoi(words.at(0)));
  const std::size_t mtu = std::stoul(words.at(1));

  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  const os::Fd socket = udp::plain_socket(true);
  os::check(bind(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), "bind");
  bench::set_option(socket, SOL_UDP, udp::udp_gro, 1);
  bench::set_option(socket, SOL_SOCKET, SO_RCVBUF, 4 << 20);
  inet_pton(AF_INET, server.c_str(), &address.sin_addr);
  test::SideChannel channel{server, port};
  channel.meet();
  if (server.empty()) {
    channel.swap(bench::receive_writes(socket, mtu));
  } else {
    bench::send_writes(address, mtu);
    fmt::print("{:.2f}\n", channel.swap(0.0));
  }
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "udp_stream_floor: %s\n", error.what());
  return 1;
}
