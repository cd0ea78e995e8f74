#include "simulation/host.hpp"

namespace verbena::simulation {

class Host::MadSender final : public cm::MadSender {
 public:
  MadSender(Network& network, const wire::Route& route) : network_{network}, route_{route} {}

  void send(const wire::Mad& mad) override { network_.send(route_, build_mad(mad, {})); }
  bool is_waiting_for_peer() override { return false; }

 private:
  Network& network_;
  const wire::Route route_;
};

// If `reorder_room_` is 0, the host drops out-of-order packets, as kernel rxe does.
Host::Host(unsigned number, Network& network, Chance& chance)
    : address{address_of(number)},
      objects{Limits{}, static_cast<std::uint32_t>(chance.bits())},
      network_{network},
      last_number_{(number + 1) << 8},
      reorder_room_{chance.one_of({0U, 3U, 2048U, 2048U})} {
  scheduler.context().reorder_room = reorder_room_;
}

std::unique_ptr<cm::MadSender> Host::sender_for(const wire::Route& route) {
  return std::make_unique<MadSender>(network_, route);
}

void Host::receive(const Network::Frame& frame) {
  wire::Packet packet;
  expect(parse(frame.packet(), packet), "a host has sent a malformed packet");
  if (packet.bth.destination != wire::gsi_qpn) {
    scheduler.deliver(packet, {0, frame.envelope.route});
    return;
  }
  const std::optional<wire::Mad> mad = parse_mad(packet);
  expect(mad.has_value(), "a host has sent a malformed CM message");
  agent.receive(*mad, {frame.envelope.route}, scheduler.context().now);
}

void Host::run() {
  scheduler.run();
  agent.run_timers(scheduler.context().now);
}

Time Host::next_turn() {
  if (scheduler.has_runnable()) return scheduler.context().now;
  return std::min(scheduler.next_deadline(), agent.next_deadline());
}

void Host::expect_nothing_left() {
  expect(objects.pds.size() + objects.mrs.size() + objects.cqs.size() + objects.qps.size() == 0,
         "a pool is not empty");
  expect(agent.size() == 0, "the CM still has {} exchanges", agent.size());
  expect(scheduler.context().reorder_room == reorder_room_, "early packets are still kept");
}

}  // namespace verbena::simulation
