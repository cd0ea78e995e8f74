#include "link/shm/peer_table.hpp"

#include <gtest/gtest.h>
#include <poll.h>
#include <unistd.h>

#include <filesystem>

#include "base/tuning.hpp"
#include "link/shm/shm_link.hpp"

namespace verbena::shm {
namespace {

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
}

bool is_readable(int fd) {
  pollfd one{fd, POLLIN};
  return poll(&one, 1, 0) == 1;
}

// A process with one lane.
struct Member {
  Member(fabric::Registry& registry, unsigned number)
      : peers{fabric::ProcessId{static_cast<std::uint64_t>(getpid()) << 24 | number << 8}, registry,
              2, true},
        link{registry, peers, 0} {}

  std::unique_ptr<LinkPath> path_to(const Member& other) {
    return link.open_datagram_path({}, other.link.endpoint(), wire::gsi_qpn);
  }
  void send(wire::Path& path) {
    wire::Buffer buffer{.size = 12};
    ASSERT_EQ(path.lend({&buffer, 1}), 1);
    std::fill_n(buffer.data, buffer.size, std::byte{});
    link.flush(now);
  }
  std::size_t receive() {
    const std::size_t count = link.receive().size();
    link.release();
    link.flush(now);
    return count;
  }

  PeerTable peers;
  ShmLink link;
  Time now{};
};

// Each pair of bits in `order` says which process acts next, and whether it sends a ring or
// accepts.
void expect_one_connection(unsigned order) {
  fabric::Registry registry{fabric::Home{}};
  Member lower{registry, 1};
  Member higher{registry, 2};
  const std::ptrdiff_t before = open_descriptors();
  std::vector<std::shared_ptr<Offer>> offers;
  for (unsigned steps = order, left = 5; left > 0; --left, steps >>= 2) {
    Member& one = steps & 1 ? lower : higher;
    const Member& other = steps & 1 ? higher : lower;
    if (steps & 2) {
      one.peers.serve();
    } else {
      const os::Fd memory = os::create_sealed_memory("ring", least_ring_memory, ring_memory_size);
      offers.push_back(one.peers.send_ring(other.link.endpoint(), memory));
    }
  }
  while (is_readable(lower.peers.fd()) || is_readable(higher.peers.fd()))
    for (Member* one : {&higher, &lower}) one->peers.serve();

  EXPECT_EQ(open_descriptors() - before, offers.empty() ? 0 : 2);
  EXPECT_EQ(lower.peers.collect(0).size() + higher.peers.collect(0).size(), offers.size());
  for (const auto& offer : offers) EXPECT_FALSE(offer->has_failed());
}

TEST(PeerTable, TwoProcessesKeepOneConnectionHoweverTheirRingsCross) {
  for (unsigned order = 0; order < 1U << 10 && !HasFailure(); ++order) {
    SCOPED_TRACE(order);
    expect_one_connection(order);
  }
}

TEST(PeerTable, IdleRingsAreNotPolledUntilTheirWriterRingsOrLeaves) {
  constexpr unsigned many = 3 * tuning::always_polled_rings;
  fabric::Registry registry{fabric::Home{}};
  Member server{registry, 1};
  std::list<Member> clients;
  std::vector<std::unique_ptr<LinkPath>> paths;
  while (clients.size() < many)
    paths.push_back(clients.emplace_back(registry, clients.size() + 2).path_to(server));
  server.peers.serve();
  for (int turn = 0; turn < 4; ++turn, server.now += tuning::housekeeping_interval)
    server.receive();

  auto path = paths.begin();
  for (Member& client : clients) client.send(**path++);
  EXPECT_EQ(server.receive(), tuning::always_polled_rings);
  ASSERT_TRUE(is_readable(server.peers.fd()));
  server.peers.serve();
  EXPECT_EQ(server.receive(), many - tuning::always_polled_rings);

  for (int turn = 0; turn < 4; ++turn, server.now += tuning::housekeeping_interval)
    server.receive();
  paths.clear();
  clients.clear();
  server.peers.serve();
  server.receive();
  EXPECT_EQ(server.link.closed_rings().size(), many);
}

}  // namespace
}  // namespace verbena::shm
