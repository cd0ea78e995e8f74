#include "link/udp/udp_receiver.hpp"

#include <gmock/gmock.h>
#include <netinet/udp.h>
#include <poll.h>

#include "link/udp/sockets.hpp"
#include "wire/icrc.hpp"

namespace verbena::udp {
namespace {

using wire::Opcode;

struct UdpBatch : testing::Test {
  // Sends two packets of one size as a batch to our own socket, and says how they are handed on.
  std::vector<Opcode> carry(Opcode first, Opcode second) {
    constexpr int size = wire::bth_size + 4 + wire::icrc_size;
    constexpr int on = 1;
    const os::Fd socket{::socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0), "make a socket"};
    os::check(bind(socket.get(), SocketAddress{loopback, 0}.get(), SocketAddress::size()), "bind");
    os::check(setsockopt(socket.get(), SOL_UDP, UDP_GRO, &on, sizeof on), "take batches");
    os::check(setsockopt(socket.get(), SOL_UDP, UDP_SEGMENT, &size, sizeof size), "send batches");
    SocketAddress self = name_of_socket(socket.get());

    std::array<std::array<std::byte, size>, 2> batch{};
    batch[0][0] = static_cast<std::byte>(first);
    batch[1][0] = static_cast<std::byte>(second);
    for (auto& packet : batch)
      write_icrc(wire::Envelope{{loopback, loopback}, self.port()}, packet);
    sendto(socket.get(), batch.data(), sizeof batch, 0, self.get(), SocketAddress::size());
    pollfd readable{socket.get(), POLLIN};
    poll(&readable, 1, 60'000);

    LinkCounters counters;
    UdpReceiver receiver{socket.get(), loopback, counters};
    std::vector<Arrival> arrivals;
    receiver.receive(arrivals);
    std::vector<Opcode> opcodes(arrivals.size());
    std::ranges::transform(arrivals, opcodes.begin(),
                           [](const Arrival& one) { return static_cast<Opcode>(one.packet[0]); });
    return opcodes;
  }

  const wire::Gid loopback =
      wire::Gid::from_ip(std::array{std::byte{127}, std::byte{0}, std::byte{0}, std::byte{1}});
};

TEST_F(UdpBatch, AnAckOvertakesTheReplyThatItHasJoinedButNoResponse) {
  using enum Opcode;
  EXPECT_THAT(carry(rc_send_only, rc_acknowledge),
              testing::ElementsAre(rc_acknowledge, rc_send_only));
  EXPECT_THAT(carry(rc_read_response_only, rc_acknowledge),
              testing::ElementsAre(rc_read_response_only, rc_acknowledge));
}

}  // namespace
}  // namespace verbena::udp
