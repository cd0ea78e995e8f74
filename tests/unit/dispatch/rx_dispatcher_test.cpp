#include "dispatch/rx_dispatcher.hpp"

#include "base/tuning.hpp"
#include "dispatch/router.hpp"
#include "unit/link/station.hpp"

namespace verbena::ether {
namespace {

using enum wire::Opcode;

// A lane on a NIC, with ten bursts of SENDs waiting to be received.
class BusyLane {
 public:
  static constexpr std::uint32_t ring_size = 1024;
  static constexpr std::size_t packets_sent = 10 * tuning::receive_burst;

  explicit BusyLane(std::size_t packets_per_message) {
    Identity identity = identity_of(1);
    identity.peer_mac = nic_->own.mac;
    Station peer{1, identity};
    const auto path = peer.path_to("198.18.0.2");
    for (std::size_t sent = 1; sent <= packets_sent; ++sent) {
      const wire::Opcode opcode = sent % packets_per_message == 0 ? rc_send_last : rc_send_middle;
      wire::Buffer buffer{.size = packet_size(opcode, 0)};
      EXPECT_EQ(path->lend({&buffer, 1}), 1);
      wire::build({.bth = {.opcode = opcode, .destination = wire::Qpn{9}}}, 0, buffer.data);
    }
    peer.link.flush({});
    nic_->arrived = peer.nic->sent;
  }

  // Returns how many packets are received before the tasks can answer.
  std::uint64_t receive() {
    RxDispatcher{registry_, links_, scheduler_, nullptr}.receive();
    return links_.network()->counters().rcvd_pkts;
  }

 private:
  std::unique_ptr<Link> open_link() const {
    nic_->own.ring_size = ring_size;
    return std::make_unique<EtherLink>(identity_of(2),
                                       std::make_shared<SharedNic>(std::unique_ptr<Nic>{nic_}), 0);
  }

  FakeNic* nic_ = new FakeNic{2};
  fabric::Registry registry_{fabric::Home{}};
  shm::PeerTable peers_{fabric::random_process_id(), registry_, 2, true};
  Links links_{{registry_, peers_}, 0, {.network = open_link()}};
  LaneRouter router_{registry_, links_};
  Objects objects_{Limits{}};
  Scheduler scheduler_{objects_, router_, nullptr};
};

TEST(RxDispatcher, TakesOneBurstOfShortMessages) {
  EXPECT_EQ(BusyLane{1}.receive(), tuning::receive_burst);
  EXPECT_EQ(BusyLane{2}.receive(), tuning::receive_burst);
}

TEST(RxDispatcher, TakesSeveralBurstsOfLongMessagesButNotThePeersWholeWindow) {
  EXPECT_EQ(BusyLane{tuning::long_message_packets}.receive(), BusyLane::ring_size / 8);
  EXPECT_EQ(BusyLane{BusyLane::packets_sent}.receive(), BusyLane::ring_size / 8);
}

}  // namespace
}  // namespace verbena::ether
