#pragma once

#include <array>
#include <cstdint>

#include "wire/address.hpp"

namespace verbena::udp {

// Rejects packets whose IPv4 ID is implausible for their flow. The ICRC covers the ID, but a UDP
// socket does not report it, so the receiver can only compute which ID would make the ICRC match. A
// corrupt packet would then pass whenever some ID matches. Restricting each flow to the IDs that it
// is known to use catches most of those.
//
// verbena numbers each batch from 0 up to at most 63, and some adapters always send the same ID.
// Such a flow keeps returning to its lowest ID, and is restricted to that block of 64. A flow whose
// IDs keep increasing, as with kernel rxe, may skip any number of IDs, and is never restricted.
class IdFilter {
 public:
  static constexpr std::uint16_t block_size = 64;
  // How many times a flow's lowest ID must recur before the flow is first restricted.
  static constexpr std::uint16_t first_returns_needed = 4;
  // Corruption is rare. If two IDs outside the block arrive within this many packets, the peer
  // numbers its packets differently than we assumed, and the restriction is lifted.
  static constexpr std::uint8_t least_run = 16;

  // The IDs that have been seen from one source address and port.
  class Flow {
   public:
    bool admits(std::uint16_t id);

   private:
    friend IdFilter;

    wire::Gid source_;
    std::uint16_t port_ = 0;
    std::uint16_t lowest_ = 0xffff;
    std::uint16_t returns_ = 0;  // How many times the lowest ID has recurred.
    std::uint16_t returns_needed_ = first_returns_needed;
    std::uint8_t run_ = 0;  // Packets since the last ID outside the block.
  };

  // Flows live in a fixed-size hash table. A flow that a collision evicts loses its history.
  Flow& flow_from(const wire::Gid& source, std::uint16_t port);

 private:
  std::array<Flow, 251> flows_;
};

}  // namespace verbena::udp
