#pragma once

#include <cstdint>
#include <memory>

#include "objects/qp.hpp"
#include "transport/world.hpp"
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

// What all tasks of a QP work on, from RTR onwards.
struct Connection {
  // For a message of one packet.
  wire::Bth bth(wire::Operation operation, wire::Psn psn) const {
    return {.opcode = opcode_for(qp.service(), operation),
            .destination = wire::Qpn{qp.attr().dest_qp_num},
            .psn = psn};
  }
  std::uint32_t mtu() const { return path ? bytes_of(qp.attr().path_mtu) : world.port_mtu; }

  Qp& qp;
  World& world;
  std::unique_ptr<wire::Path> path;  // Null for UD, whose requests each name their own way.
  std::shared_ptr<SharedWindow> shared_window;
};

}  // namespace verbena
