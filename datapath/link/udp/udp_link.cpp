#include "link/udp/udp_link.hpp"

#include <netinet/udp.h>

#include <algorithm>

#include "base/error.hpp"
#include "wire/frame.hpp"

namespace verbena::udp {
namespace {

// The kernel grants at most net.core.rmem_max and wmem_max.
constexpr int wanted_buffer_size = 4 << 20;

void set_option(const os::Fd& socket, int level, int name, int value) {
  os::check(setsockopt(socket.get(), level, name, &value, sizeof value), "set up the UDP socket");
}

os::Fd open_socket(const std::string& interface, const wire::Gid& source) {
  const int family = source.is_ipv4() ? AF_INET : AF_INET6;
  os::Fd fd{socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "create a UDP socket"};
  os::check(setsockopt(fd.get(), SOL_SOCKET, SO_BINDTODEVICE, interface.data(),
                       static_cast<socklen_t>(interface.size())),
            fmt::format("bind a socket to interface {:?}", interface));
  set_option(fd, SOL_SOCKET, SO_RCVBUF, wanted_buffer_size);
  set_option(fd, SOL_SOCKET, SO_SNDBUF, wanted_buffer_size);
  set_option(fd, SOL_UDP, UDP_GRO, 1);
  // A new IPv6 address cannot otherwise be bound until duplicate address detection has ended.
  set_option(fd, SOL_IP, IP_FREEBIND, 1);
  if (source.is_ipv4()) {
    set_option(fd, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
  } else {
    set_option(fd, SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO);
    set_option(fd, SOL_UDP, UDP_NO_CHECK6_RX, 1);  // RoCEv2 peers send no UDP checksum.
  }

  SocketAddress address{source, wire::roce_port};
  if (bind(fd.get(), address.get(), SocketAddress::size()) == 0) return fd;
  if (errno != EADDRINUSE) os::fail("bind UDP port 4791 of " + source.to_string());
  throw Error{EADDRINUSE,
              "UDP port 4791 of {} is held by another process or by the kernel's rdma_rxe; stop "
              "that, or use another address",
              source.to_string()};
}

class UdpPath final : public wire::Path {
 public:
  UdpPath(UdpSender& sender, const os::Fd& socket, const wire::Route& route)
      : sender_{sender}, route_{route} {
    socklen_t size = sizeof receive_buffer_;
    os::check(getsockopt(socket.get(), SOL_SOCKET, SO_RCVBUF, &receive_buffer_, &size),
              "read the UDP socket's buffer size");
  }

  std::size_t lend(std::span<wire::Buffer> buffers) override {
    return sender_.lend(route_, buffers);
  }

  // Supposes that the peer's buffer is as large as ours. The kernel charges a datagram up to twice
  // its size, and a kilobyte for bookkeeping.
  std::uint32_t window(std::uint32_t mtu) const override {
    return std::clamp(receive_buffer_ / (2 * mtu + 1024), 4U, (2U << 20) / mtu);
  }

 private:
  UdpSender& sender_;
  const wire::Route route_;
  std::uint32_t receive_buffer_ = 0;
};

}  // namespace

UdpLink::Socket::Socket(const std::string& interface, const wire::Gid& source,
                        LinkCounters& counters)
    : address{source},
      fd{open_socket(interface, source)},
      sender{fd.get(), counters},
      receiver{fd.get(), source, counters} {}

std::unique_ptr<wire::Path> UdpLink::open_path(const wire::Route& route, wire::Qpn /*peer*/) {
  const auto found = std::ranges::find(sockets_, route.source, &Socket::address);
  Socket& socket = found != sockets_.end()
                       ? *found
                       : sockets_.emplace_back(interface_, route.source, counters());
  return std::make_unique<UdpPath>(socket.sender, socket.fd, route);
}

std::span<const Arrival> UdpLink::receive() {
  arrivals_.clear();
  for (Socket& socket : sockets_) socket.receiver.receive(arrivals_);
  return arrivals_;
}

bool UdpLink::flush(Time /*now*/) {
  bool all_sent = true;
  for (Socket& socket : sockets_) all_sent = socket.sender.flush() && all_sent;
  return all_sent;
}

bool UdpLink::prepare_to_sleep(os::WaitSet& waits, Time /*now*/) {
  for (const Socket& socket : sockets_) waits.add(socket.fd.get());
  return true;
}

}  // namespace verbena::udp
