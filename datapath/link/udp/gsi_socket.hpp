#pragma once

#include <string>
#include <vector>

#include "link/link.hpp"
#include "link/udp/udp_sender.hpp"
#include "os/fd.hpp"
#include "wire/mad.hpp"

namespace verbena::udp {

// Sends the packets for QP 1. A host where no program runs has no connection manager to refuse
// them, and only ICMP says so. To hear that, they leave from a port that no other process shares.
class GsiSocket {
 public:
  GsiSocket(const std::string& interface, const wire::Gid& address, LinkCounters& counters);

  const os::Fd& fd() const { return fd_; }
  UdpSender& sender() { return sender_; }
  // Appends those that have come back. They stay valid until the next call.
  void receive_icmp_errors(std::vector<Arrival>& arrivals);

 private:
  const os::Fd fd_;
  UdpSender sender_;
  std::array<wire::MadPacket, 16> undelivered_{};
};

}  // namespace verbena::udp
