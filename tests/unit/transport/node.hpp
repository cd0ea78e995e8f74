#pragma once

#include <deque>
#include <limits>
#include <random>
#include <vector>

#include "support/matchers.hpp"
#include "support/request.hpp"
#include "transport/scheduler.hpp"

namespace verbena::test {

// A packet in flight, which the test may modify, drop or deliver twice.
struct Carried : wire::Headers {
  Image payload;
};

inline constexpr std::uint32_t mtu = 256;
inline constexpr Duration ack_timeout = 4096ns * (1 << local_ca_ack_delay);

inline constexpr std::uint32_t node_qpn = 0x4242;
inline constexpr std::uint32_t node_qkey = 0x11111111;

struct Settings {
  ibv_qp_type type = IBV_QPT_RC;
  std::uint32_t first_psn = 100;
  std::uint32_t window = 64;
  std::uint32_t cq_size = 256;
  unsigned access = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
  std::uint8_t max_rd_atomic = 4;
  std::uint8_t max_dest_rd_atomic = 4;
  std::uint8_t timeout = local_ca_ack_delay;
  std::uint8_t retry_cnt = 3;
  std::uint8_t rnr_retry = 2;
  std::uint8_t min_rnr_timer = 12;  // 0.64 ms
  ibv_qp_state state = IBV_QPS_RTS;
  std::uint32_t reorder_room = 64;
  ibv_mtu path_mtu = IBV_MTU_256;
  bool link_wants_long_turns = false;
};

// One end of a connection, made of the production objects and transport tasks. The test acts as its
// link and its clock.
class Node {
 public:
  explicit Node(const Settings& settings = {});
  Node(const Node&) = delete;
  ~Node();

  // The calls that a program would make. The node's memory is one MR, initially all zeros.
  ibv_sge sge(std::size_t offset, std::size_t length) const;
  Remote remote(std::size_t offset = 0) const;
  Image bytes(std::size_t offset, std::size_t length) const;
  void fill(std::size_t offset, const Image& image);
  std::uint64_t word(std::size_t offset) const;
  void deregister();
  // Valid only if the node has an XRC receive QP.
  std::uint32_t srq_number() const { return static_cast<std::uint32_t>(srq_->number()); }

  // On a UD QP, this fills in a destination that is valid for any other node.
  void post(Request request);
  void post_receive(std::vector<ibv_sge> sges, std::uint64_t id = 0);
  std::vector<ibv_wc> take_completions();
  std::vector<ibv_event_type> take_events();
  void move_to(ibv_qp_state state);
  void fail(TransportError error) { scheduler_.fail(*qp_, error); }
  ibv_qp_state state() const { return qp_->state(); }

  // The calls that the network would make.
  std::vector<Carried> take_packets();
  // Throws unless exactly one packet has been sent.
  Carried take_packet();
  void receive(const std::vector<Carried>& burst, const Origin& origin = {});
  void receive(const Carried& packet) { receive(std::vector{packet}); }
  void receive(const wire::Receipt& receipt);
  void advance(Duration time);
  // Advances by a whole ACK timeout with no response, and drops the probe that is sent half-way.
  void time_out();
  bool pauses_its_senders() { return !scheduler_.context().paused_qps.empty(); }
  Time next_deadline() const { return scheduler_.next_deadline(); }
  const TransportCounters& counters() { return scheduler_.context().counters; }

  std::size_t link_room = std::numeric_limits<std::size_t>::max();  // In packets.
  bool peer_is_slow = false;
  bool link_may_lose = false;       // If true, the requester sends probes.
  bool link_is_backlogged = false;  // If true, the link has not yet transmitted its buffers.
  bool link_wants_streaming = false;
  std::vector<std::uint32_t> receipts;  // The PSN of each receipt left on the path.
  std::vector<std::size_t> turns;       // How many packets each turn has sent, if any.
  std::size_t bursts = 0;               // How many bursts of buffers the link has lent.

 private:
  class Path;
  class OneWay;
  struct Events;

  void deliver(const Carried& packet, const Origin& origin);
  void run();

  const Settings settings_;
  Image memory_;
  std::deque<std::vector<std::byte>> sent_;
  std::shared_ptr<Events> events_;
  std::unique_ptr<OneWay> router_;
  Objects objects_{Limits{}};
  Handle<Mr> mr_;
  std::uint32_t key_ = 0;
  AhName ah_{};
  Ref<Cq> cq_;
  Ref<Srq> srq_;
  Ref<Qp> qp_;
  Scheduler scheduler_;
};

// Carries packets both ways, until neither side has any.
void exchange(Node& one, Node& other);

testing::Matcher<Carried> packet(wire::Opcode opcode, std::uint32_t psn);
testing::Matcher<Carried> answer(wire::Syndrome syndrome, std::uint32_t psn,
                                 wire::Service service = wire::Service::rc);
inline testing::Matcher<Carried> ack(std::uint32_t psn) {
  return answer(wire::Syndrome::ack(), psn);
}
inline testing::Matcher<Carried> nak(wire::NakCode code, std::uint32_t psn) {
  return answer(wire::Syndrome::nak(code), psn);
}

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
void PrintTo(const Carried& packet, std::ostream* out);

}  // namespace verbena::test
