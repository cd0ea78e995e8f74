#pragma once

#include <string>
#include <vector>

#include "link/link.hpp"
#include "link/udp/udp_sender.hpp"
#include "os/fd.hpp"
#include "wire/mad.hpp"

namespace verbena::udp {

// Sends the packets for QP 1 from a UDP port that no other process shares, so that ICMP errors come
// back to this process. A host where no RDMA program runs has no connection manager to reject a
// request, so an ICMP error is the only sign that nobody listens.
class GsiSocket {
 public:
  GsiSocket(const std::string& interface, const wire::Gid& address, LinkCounters& counters);

  const os::Fd& fd() const { return fd_; }
  UdpSender& sender() { return sender_; }
  // Appends the packets that ICMP errors have returned. They stay valid until the next call.
  void receive_icmp_errors(std::vector<Arrival>& arrivals);

 private:
  const os::Fd fd_;
  UdpSender sender_;
  std::array<wire::MadPacket, 16> undelivered_{};
};

}  // namespace verbena::udp
