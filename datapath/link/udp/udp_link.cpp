#include "link/udp/udp_link.hpp"

#include <algorithm>

#include "link/udp/sockets.hpp"

namespace verbena::udp {
namespace {

// Seats and bounces need system calls of their own, so not every poll looks at them.
constexpr Duration chores_interval = 1ms;

class UdpPath final : public LinkPath {
 public:
  UdpPath(UdpSender& sender, const os::Fd& socket, const UdpSender::Target& target)
      : sender_{sender}, target_{target} {
    socklen_t size = sizeof receive_buffer_;
    os::check(getsockopt(socket.get(), SOL_SOCKET, SO_RCVBUF, &receive_buffer_, &size),
              "read the UDP socket's buffer size");
  }

  std::size_t lend(std::span<wire::Buffer> buffers) override {
    return sender_.lend(target_, buffers);
  }

  bool can_corrupt() const override { return true; }
  void corrupt_last() override { sender_.corrupt_last(); }

  // Supposes that the peer's buffer is as large as ours. The kernel charges a datagram up to twice
  // its size, and a kilobyte for bookkeeping.
  std::uint32_t window(std::uint32_t mtu) const override {
    return std::clamp(receive_buffer_ / (2 * mtu + 1024), 4U, (2U << 20) / mtu);
  }

 private:
  UdpSender& sender_;
  const UdpSender::Target target_;
  std::uint32_t receive_buffer_ = 0;
};

}  // namespace

UdpLink::Socket::Socket(UdpLink& link, const wire::Gid& source)
    : address{source},
      seat{link.registry_, link.endpoint_, link.interface_, source},
      sender{seat.socket().get(), link.counters()},
      receiver{seat.socket().get(), source, link.counters(), &seat} {}

UdpLink::GroupSocket::GroupSocket(const std::string& interface, const wire::Gid& group,
                                  LinkCounters& counters)
    : fd{open_group_socket(interface, group)}, receiver{fd.get(), group, counters} {}

UdpLink::Socket& UdpLink::socket_at(const wire::Gid& address) {
  const auto found = std::ranges::find(sockets_, address, &Socket::address);
  return found != sockets_.end() ? *found : sockets_.emplace_back(*this, address);
}

std::optional<wire::Gid> UdpLink::source_for(const wire::Gid& destination) const {
  return routed_source(interface_, destination);
}

std::unique_ptr<LinkPath> UdpLink::open_path(const wire::Route& route, wire::Qpn peer) {
  Socket& socket = socket_at(route.source);
  if (peer == wire::gsi_qpn && !socket.gsi)
    socket.gsi.emplace(interface_, route.source, counters());
  UdpSender& sender = peer == wire::gsi_qpn ? socket.gsi->sender() : socket.sender;
  sender.expect(route);
  return std::make_unique<UdpPath>(sender, socket.seat.socket(),
                                   UdpSender::Target{route, shm::Registry::Block::index_of(peer)});
}

Hold UdpLink::join(const wire::Gid& group) {
  const auto socket = groups_.emplace(groups_.end(), interface_, group, counters());
  return hold_until([this, socket] { groups_.erase(socket); });
}

void UdpLink::on_new_claim() {
  for (const Socket& socket : sockets_) socket.seat.steer();
}

void UdpLink::on_misdelivery() {
  for (Socket& socket : sockets_) socket.seat.on_misdelivery();
}

std::span<const Arrival> UdpLink::receive() {
  arrivals_.clear();
  for (Socket& socket : sockets_) socket.receiver.receive(arrivals_);
  for (GroupSocket& socket : groups_) socket.receiver.receive(arrivals_);
  if (std::exchange(has_chores_, false)) do_chores();
  return arrivals_;
}

void UdpLink::do_chores() {
  const Time now = os::now();
  next_chores_ = now + chores_interval;
  for (Socket& socket : sockets_) {
    socket.seat.run(now);
    if (socket.gsi) socket.gsi->receive_bounces(arrivals_);
  }
}

bool UdpLink::flush(Time now) {
  has_chores_ = has_chores_ || now >= next_chores_;
  bool all_sent = true;
  for (Socket& socket : sockets_) {
    all_sent = socket.sender.flush() && all_sent;
    if (socket.gsi) all_sent = socket.gsi->sender().flush() && all_sent;
  }
  return all_sent;
}

bool UdpLink::prepare_to_sleep(os::WaitSet& waits, Time /*now*/) {
  has_chores_ = true;
  for (const Socket& socket : sockets_) {
    waits.add(socket.seat.socket().get());
    waits.add(socket.seat.deadline());
    if (socket.gsi) waits.add(socket.gsi->fd().get());
  }
  for (const GroupSocket& socket : groups_) waits.add(socket.fd.get());
  return true;
}

}  // namespace verbena::udp
