#pragma once

#include <cstdint>
#include <string>

#include "base/time.hpp"
#include "fabric/registry.hpp"
#include "link/udp/steering.hpp"

namespace verbena::udp {

// This process's socket among those that share port 4791 of one address. The kernel steers each
// packet straight to its owner's, so no process depends on another that may be stopped.
//
// Steering goes by position, and the kernel tells nobody theirs. A new socket comes last, and when
// any closes the last takes its place. So a position only ever falls, and whoever receives the
// probe for some position knows that its own is no higher. In a roll call, which sends the probe
// for each, everyone learns their own. They then post it in the registry, and renew the steering.
class ReuseportSocket {
 public:
  // `netns` is the file of the network namespace, and must outlive this. `spare` may be empty.
  ReuseportSocket(fabric::Registry& registry, fabric::Endpoint endpoint,
                  const std::string& interface, const wire::Gid& address, const os::Fd& netns,
                  os::Fd spare);

  const os::Fd& socket() const { return socket_; }

  // False if the datagram is no probe.
  bool take_probe(Bytes datagram);
  void steer() const;
  // A packet for another process shows that some socket has moved.
  void on_misdelivery() { needs_probe_ = true; }

  // Call it after receiving, and by the deadline.
  void run(Time now);
  Time deadline() const;

 private:
  static constexpr std::uint32_t unknown = ~0U;

  fabric::Record record() const {
    return {fabric::Record::Kind::socket, position_, endpoint_, name_};
  }
  Steering read_steering() const;
  void probe_indices(Time now);
  void send_probes(std::uint32_t first, std::uint32_t count) const;

  fabric::Registry& registry_;
  const fabric::Endpoint endpoint_;
  const std::string interface_;
  const wire::Gid address_;
  const wire::Gid name_;  // Of the address on this interface.
  const std::uint64_t secret_;
  std::uint32_t position_ = unknown;
  std::uint32_t posted_position_ = unknown;
  bool needs_probe_ = false;
  bool awaits_probe_ = false;
  Time next_check_{};
  Time next_probe_of_all_{};
  const Registration fabric_lock_;
  const fabric::RecordTable::Entry
      record_;  // Before the socket, so that every socket has a notice.
  const os::Fd socket_;
};

}  // namespace verbena::udp
