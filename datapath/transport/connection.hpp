#pragma once

#include <cstdint>
#include <memory>

#include "objects/qp.hpp"
#include "transport/task_context.hpp"
#include "wire/headers.hpp"
#include "wire/path.hpp"

namespace verbena {

// Why a task stopped. In order of how soon it wants to run again.
enum class Pause : std::uint8_t {
  idle,     // Nothing to do until a packet, a post or a deadline.
  blocked,  // The link is full.
  yielded,  // Its turn is over.
};

// Packets that a task may send in one turn.
inline constexpr std::uint32_t turn_length = 64;

using Count = TransportCounters;

// What all tasks of a QP work on, from RTR onwards.
struct Connection {
  // For a message of one packet.
  wire::Bth bth(wire::Operation operation, wire::Psn psn) const {
    return {.opcode = opcode_for(qp.service(), operation),
            .destination = wire::Qpn{qp.attr().dest_qp_num},
            .psn = psn};
  }
  std::uint32_t mtu() const { return path ? bytes_of(qp.attr().path_mtu) : world.port_mtu; }

  // For the lane and for the QP.
  void count(std::uint64_t TransportCounters::*counter, std::uint64_t amount = 1) {
    world.counters.*counter += amount;
    qp.counters().transport.*counter += amount;
  }
  // For a packet that has been built in a buffer of `way`.
  void on_built(wire::Path& way, Bytes packet, std::size_t payload_size) {
    ++world.packets_sent;
    ++qp.counters().traffic.sent_pkts;
    qp.counters().traffic.sent_payload_bytes += payload_size;
    if (world.is_captured) [[unlikely]]
      way.show(packet);
  }
  // Fails the oldest request.
  void fail_send(Fault fault) {
    if (world.witness) world.witness->on_failed_send(qp, fault);
    qp.fail_send(fault);
  }

  Qp& qp;
  World& world;
  std::unique_ptr<wire::Path> path;  // Null for UD, whose requests each name their own way.
  std::shared_ptr<SharedWindow> shared_window;
};

}  // namespace verbena
