#include "link/udp/gsi_socket.hpp"

#include <linux/errqueue.h>

#include <cstring>

#include "link/udp/sockets.hpp"

namespace verbena::udp {
namespace {

int error_in(msghdr& message) {
  sock_extended_err report{};
  for (cmsghdr* option = CMSG_FIRSTHDR(&message); option; option = CMSG_NXTHDR(&message, option))
    if (option->cmsg_type == (option->cmsg_level == SOL_IP ? IP_RECVERR : IPV6_RECVERR))
      std::memcpy(&report, CMSG_DATA(option), sizeof report);
  return static_cast<int>(report.ee_errno);
}

}  // namespace

GsiSocket::GsiSocket(const std::string& interface, const wire::Gid& address, LinkCounters& counters)
    : fd_{open_gsi_socket(interface, address)}, sender_{fd_.get(), counters} {}

void GsiSocket::receive_icmp_errors(std::vector<Arrival>& arrivals) {
  // Discard any stray datagram. Nothing should be sent to this port, but an unread datagram would
  // keep the socket readable.
  recv(fd_.get(), nullptr, 0, 0);
  for (wire::MadPacket& packet : undelivered_) {
    iovec data{packet.data(), packet.size()};
    alignas(cmsghdr) std::array<std::byte, 256> control{};
    msghdr message{.msg_iov = &data,
                   .msg_iovlen = 1,
                   .msg_control = control.data(),
                   .msg_controllen = control.size()};
    const ssize_t size = recvmsg(fd_.get(), &message, MSG_ERRQUEUE);
    if (size < 0) return;
    if (size != std::ssize(packet)) continue;  // A router may quote only part of the packet.
    const int error = error_in(message);
    if (error == ECONNREFUSED)
      arrivals.push_back({.packet = packet, .kind = Arrival::Kind::refused});
    else if (error == EHOSTUNREACH || error == ENETUNREACH)
      arrivals.push_back({.packet = packet, .kind = Arrival::Kind::undeliverable});
  }
}

}  // namespace verbena::udp
