#pragma once

#include <optional>

#include "link/shm/ring.hpp"
#include "link/shm/version.hpp"
#include "os/mapping.hpp"

namespace verbena::shm {

// The reading end of the ring from one peer.
class Inbound {
 public:
  Inbound(os::Fd socket, std::uint32_t serial, bool is_lossless)
      : socket_{std::move(socket)}, serial_{serial}, is_lossless_{is_lossless} {}

  const os::Fd& socket() const { return socket_; }
  std::uint32_t serial() const { return serial_; }
  // Null until the peer's greeting has come.
  RingReader* ring() { return ring_ ? &*ring_ : nullptr; }

  void on_readable(bool hung_up, const FabricKey& key);
  void turn_away() { closed_ = true; }
  // What a peer sent before it left is still delivered.
  bool is_finished() const;

 private:
  os::Fd socket_;
  std::uint32_t serial_;
  bool is_lossless_;
  std::optional<os::Mapping> memory_;
  std::optional<RingReader> ring_;
  bool closed_ = false;
};

}  // namespace verbena::shm
