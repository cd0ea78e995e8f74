#pragma once

#include <cstdint>
#include <memory>

#include "base/counters.hpp"
#include "base/time.hpp"
#include "objects/mr.hpp"
#include "objects/qp.hpp"
#include "wire/headers.hpp"
#include "wire/path.hpp"

namespace verbena {

// The world, as the tasks of one lane see it. The time is put here; they never read a clock.
struct World {
  explicit World(MrTable& table) : mrs{table} {}

  Time now{};
  MrCache mrs;
  TransportCounters counters;
  std::uint64_t packets_sent = 0;
};

// Why a task stopped. In order of how soon it wants to run again.
enum class Pause : std::uint8_t {
  idle,     // Nothing to do until a packet, a post or a deadline.
  blocked,  // The link is full.
  yielded,  // Its turn is over.
};

// Packets that a task may send in one turn.
inline constexpr std::uint32_t turn_length = 64;

// What all three tasks of a QP work on, from RTR onwards.
struct Connection {
  wire::Bth bth(wire::Opcode opcode, wire::Psn psn) const {
    return {.opcode = opcode, .destination = wire::Qpn{qp.attr().dest_qp_num}, .psn = psn};
  }

  Qp& qp;
  World& world;
  std::unique_ptr<wire::Path> path;
};

}  // namespace verbena
