#pragma once

#include <cstdint>
#include <string>

#include "base/time.hpp"
#include "fabric/registry.hpp"
#include "link/udp/steering.hpp"

namespace verbena::udp {

// One lane's socket in the SO_REUSEPORT group on port 4791 of one address. The kernel steers
// each packet straight to its owner's socket, so no process depends on another, which might be
// stopped.
//
// Steering selects a socket by its index in the group, and the kernel does not report
// indices. A new socket is added at the end, and when a socket closes, the last one moves into
// its index. So an index can only decrease, and a socket that receives the probe for some
// index knows that its own is no higher. `probe_indices` sends a probe to every index, so
// that every socket learns its own. Each socket then records its index in the registry and
// updates the steering program.
class ReuseportSocket {
 public:
  // `netns` is the open file of the network namespace, and must outlive this object. `spare` is an
  // unbound socket to use, or empty to create a new one.
  ReuseportSocket(fabric::Registry& registry, fabric::Endpoint endpoint,
                  const std::string& interface, const wire::Gid& address, const os::Fd& netns,
                  os::Fd spare);

  const os::Fd& socket() const { return socket_; }

  // Handles a steering probe. Returns false if the datagram is not one.
  bool take_probe(Bytes datagram);
  void steer() const;
  // Receiving a packet for another socket means that some socket's index has changed.
  void on_misdelivery() { needs_probe_ = true; }

  // Call `run` after receiving, and no later than `deadline`.
  void run(Time now);
  Time deadline() const;

 private:
  static constexpr std::uint32_t unknown = ~0U;

  fabric::Record record(std::uint32_t index) const {
    return {fabric::Record::Kind::socket, index, endpoint_, name_};
  }
  bool follows_only_own_sockets() const;
  Steering read_steering() const;
  void probe_indices(Time now);
  void send_probes(std::uint32_t first, std::uint32_t count) const;

  fabric::Registry& registry_;
  const fabric::Endpoint endpoint_;
  const std::string interface_;
  const wire::Gid address_;
  const wire::Gid name_;  // Identifies the address and interface in registry records.
  const std::uint64_t secret_;
  std::uint32_t index_ = unknown;
  std::uint32_t posted_index_ = unknown;
  bool needs_probe_ = false;
  bool awaits_probe_ = false;
  bool is_index_final_ = false;
  Time next_check_{};
  Time next_probe_of_all_{};
  const Registration fabric_lock_;
  // Declared before `socket_`, so that every socket in the group has a record.
  const fabric::RecordTable::Entry record_;
  const os::Fd socket_;
};

}  // namespace verbena::udp
