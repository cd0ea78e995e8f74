#pragma once

#include "cm/agent.hpp"
#include "simulation/network.hpp"
#include "transport/rc/reorder_buffer.hpp"
#include "transport/scheduler.hpp"

namespace verbena::simulation {

// A simulated host. It takes the place of a process's engine: it gives the production objects,
// transport tasks and connection manager their clock and their link.
class Host final : cm::Host, Router {
 public:
  Host(unsigned number, Network& network, Chance& chance);
  Host(const Host&) = delete;

  void receive(const Network::Frame& frame);
  void run();
  void on_network_flushed() { scheduler.on_links_transmitted(); }
  bool keeps_early_packets() const { return reorder_room_ > ReorderBuffer::reach; }
  void set_time(Time now) { scheduler.context().now = now; }
  Time next_turn();
  void expect_nothing_left();

  wire::Route route_to(const Host& peer) const { return {address, peer.address}; }
  wire::Qpn next_qpn() { return wire::Qpn{++last_number_}; }

  const wire::Gid address;
  bool is_dead = false;
  Objects objects;
  Scheduler scheduler{objects, *this, nullptr};
  cm::Agent agent{*this};

 private:
  class MadSender;

  wire::CommId next_id() override { return wire::CommId{++last_number_}; }
  std::unique_ptr<cm::MadSender> sender_for(const wire::Route& route) override;
  std::span<wire::Path* const> paths_to(const DatagramTarget&, TaskContext&) override { return {}; }

  Network& network_;
  std::uint32_t last_number_;
  const std::uint32_t reorder_room_;
};

}  // namespace verbena::simulation
