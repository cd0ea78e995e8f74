#pragma once

#include <array>
#include <cstdint>

#include "wire/address.hpp"

namespace verbena::udp {

// A socket does not show a packet's IPv4 ID, so the ICRC can only say which ID it must have had.
// Damage passes whenever some ID explains it. This holds a flow to the IDs that it is known to use.
//
// verbena numbers each batch from 0 up to at most 63, and some adapters always send one ID. Such a
// flow keeps returning to its lowest ID, and is held to that block of 64. A flow that counts on, as
// kernel rxe's does, may skip any number of IDs, and is never held.
class IdFilter {
 public:
  static constexpr std::uint16_t block_size = 64;
  // How often a flow's lowest ID has to come again before the flow is held.
  static constexpr std::uint16_t first_proof = 4;
  // Damage is rare. Two strays this close show that the peer has other habits than we thought.
  static constexpr std::uint8_t least_run = 16;

  class Flow {
   public:
    bool admits(std::uint16_t id);

   private:
    friend IdFilter;

    wire::Gid source_;
    std::uint16_t port_ = 0;
    std::uint16_t lowest_ = 0xffff;
    std::uint16_t returns_ = 0;  // To the lowest ID.
    std::uint16_t proof_ = first_proof;
    std::uint8_t run_ = 0;  // Packets since the last stray.
  };

  // A flow whose place another takes starts afresh.
  Flow& flow_from(const wire::Gid& source, std::uint16_t port);

 private:
  std::array<Flow, 251> flows_;
};

}  // namespace verbena::udp
