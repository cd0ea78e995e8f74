#include "link/udp/udp_sender.hpp"

#include <gmock/gmock.h>

#include "link/udp/sockets.hpp"
#include "wire/packet.hpp"

namespace verbena::udp {
namespace {

// A flush in the middle of a WRITE would make its packets pass through the network stack in three
// batches, where two are enough.
TEST(UdpSender, MakesRoomBetweenLongWritesAndNotWithinOne) {
  constexpr std::uint32_t mtu = 1024;
  constexpr std::uint32_t packets = 64;
  const wire::Gid nobody = wire::Gid::parse("127.47.91.1").value();
  const os::Fd socket = open_send_socket("lo", nobody);
  const wire::Route route{.source = nobody, .destination = nobody, .hop_limit = 1};
  LinkCounters counters;
  UdpSender sender{socket.get(), counters};

  for (std::uint32_t first = 0; first < 8 * packets; first += wire::max_send_burst) {
    std::vector<wire::Buffer> burst(wire::max_send_burst,
                                    {nullptr, packet_size(wire::Opcode::rc_write_middle, mtu)});
    if (first % packets == 0) burst.front().size = packet_size(wire::Opcode::rc_write_first, mtu);
    ASSERT_EQ(sender.lend({route}, burst), burst.size());
    for (const wire::Buffer& buffer : burst) std::fill_n(buffer.data, buffer.size, std::byte{});
    ASSERT_EQ(counters.sent_pkts % packets, 0) << "at packet " << first;
  }
  EXPECT_GT(counters.sent_pkts, 0);
}

}  // namespace
}  // namespace verbena::udp
