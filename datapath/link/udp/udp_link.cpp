#include "link/udp/udp_link.hpp"

#include <algorithm>

#include "link/udp/sockets.hpp"

namespace verbena::udp {
namespace {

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

UdpLink::GroupSocket::GroupSocket(const std::string& interface, const wire::Gid& group,
                                  LinkCounters& counters)
    : fd{open_group_socket(interface, group)}, receiver{fd.get(), group, counters} {}

UdpLink::Socket& UdpLink::socket_at(const wire::Gid& address) {
  const auto found = std::ranges::find(sockets_, address, &Socket::address);
  return found != sockets_.end() ? *found : sockets_.emplace_back(interface_, address, counters());
}

std::unique_ptr<wire::Path> UdpLink::open_path(const wire::Route& route, wire::Qpn /*peer*/) {
  Socket& socket = socket_at(route.source);
  return std::make_unique<UdpPath>(socket.sender, socket.fd, route);
}

Hold UdpLink::join(const wire::Gid& group) {
  const auto socket = groups_.emplace(groups_.end(), interface_, group, counters());
  return hold_until([this, socket] { groups_.erase(socket); });
}

std::span<const Arrival> UdpLink::receive() {
  arrivals_.clear();
  for (Socket& socket : sockets_) socket.receiver.receive(arrivals_);
  for (GroupSocket& socket : groups_) socket.receiver.receive(arrivals_);
  return arrivals_;
}

bool UdpLink::flush(Time /*now*/) {
  bool all_sent = true;
  for (Socket& socket : sockets_) all_sent = socket.sender.flush() && all_sent;
  return all_sent;
}

bool UdpLink::prepare_to_sleep(os::WaitSet& waits, Time /*now*/) {
  for (const Socket& socket : sockets_) waits.add(socket.fd.get());
  for (const GroupSocket& socket : groups_) waits.add(socket.fd.get());
  return true;
}

}  // namespace verbena::udp
