#include "link/udp/udp_link.hpp"

#include <fcntl.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/tuning.hpp"
#include "link/udp/sockets.hpp"
#include "os/log.hpp"
#include "os/uncancellable.hpp"

namespace verbena::udp {

// A path to one QP on another host, through the socket of the route's source address.
class UdpLink::UdpPath final : public LinkPath {
 public:
  UdpPath(const std::unique_ptr<Socket>& socket, const wire::Route& route, wire::Qpn peer)
      : socket_{socket},
        is_to_gsi_{peer == wire::gsi_qpn},
        target_{route, fabric::Registry::Block::index_of(peer)} {
    // IPv4 has no flow label, so connections that differ only in theirs can share a batch.
    if (route.source.is_ipv4()) target_.route.flow_label = 0;
    sender().expect(route);
    if (!is_to_gsi_) ++port().paths;
  }
  UdpPath(const UdpPath&) = delete;
  ~UdpPath() override {
    if (!is_to_gsi_) --port().paths;
  }

  std::size_t lend(std::span<wire::Buffer> buffers) override {
    return sender().lend(target_, buffers);
  }

  wire::PathTraits traits() const override { return {.wants_long_turns = true}; }
  bool can_corrupt() const override { return true; }
  void corrupt_last(std::uint32_t choice) override { sender().corrupt_last(choice); }

  // Assumes that the peer's receive buffer is as large as ours is without a privilege. The kernel
  // charges each datagram up to twice its size, plus a kilobyte of bookkeeping.
  std::uint32_t window(std::uint32_t mtu) const override {
    return std::clamp(socket_->unforced_buffer / (2 * mtu + 1024), 4U, (2U << 20) / mtu);
  }

 private:
  SourcePort& port() const { return socket_->senders[target_.block % source_ports]; }
  UdpSender& sender() const { return is_to_gsi_ ? socket_->gsi->sender() : port().socket->sender; }

  const std::unique_ptr<Socket>& socket_;
  const bool is_to_gsi_;
  UdpSender::Target target_;
};

UdpLink::UdpLink(std::string interface, fabric::Registry& registry, fabric::Endpoint endpoint,
                 std::shared_ptr<const os::Epoll> readable)
    : interface_{std::move(interface)},
      registry_{registry},
      endpoint_{endpoint},
      readable_{std::move(readable)},
      netns_{open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC), "open the network namespace"} {
}

UdpLink::SendSocket::SendSocket(UdpLink& link, const wire::Gid& address)
    : fd{open_send_socket(link.interface_, address)}, sender{fd.get(), link.counters()} {}

UdpLink::Socket::Socket(UdpLink& link, const wire::Gid& address)
    : reuseport{link.registry_, link.endpoint_, link.interface_,
                address,        link.netns_,    std::move(link.spare_sockets_[address])},
      receiver{reuseport.socket().get(), address, link.counters(), &reuseport} {
  force_receive_buffer(reuseport.socket());
  link.watch(reuseport.socket());
}

void UdpLink::Socket::open_gsi(UdpLink& link, const wire::Gid& address) {
  link.watch(gsi.emplace(link.interface_, address, link.counters()).fd());
}

UdpLink::GroupSocket::GroupSocket(UdpLink& link, const wire::Gid& group)
    : fd{open_group_socket(link.interface_, group)}, receiver{fd.get(), group, link.counters()} {
  force_receive_buffer(fd);
  link.watch(fd);
}

std::unique_ptr<UdpLink::Socket>& UdpLink::socket_at(const wire::Gid& address) {
  if (!sockets_.contains(address))
    sockets_.emplace(address, std::make_unique<Socket>(*this, address));
  return sockets_.at(address);
}

// A socket is bound to an interface by index. An interface that is deleted and recreated with the
// same name has a new index, so the sockets must then be reopened.
void UdpLink::follow_interface(unsigned index, std::span<const wire::Gid> addresses) try {
  if (index != 0 && index != interface_index_) {
    reopen_sockets();
    interface_index_ = index;
  }
  std::erase_if(spare_sockets_,
                [&](const auto& spare) { return std::ranges::count(addresses, spare.first) == 0; });
  for (const wire::Gid& address : addresses)
    if (!sockets_.contains(address) && !spare_sockets_[address])
      spare_sockets_[address] = plain_socket(address.is_ipv4());
} catch (const Error& error) {
  os::log(fmt::format("cannot use the new interface {:?}: {}", interface_, error.what()));
}

void UdpLink::reopen_sockets() {
  for (auto& [address, socket] : sockets_) {
    auto fresh = std::make_unique<Socket>(*this, address);
    if (socket->gsi) fresh->open_gsi(*this, address);
    for (std::size_t port = 0; port < source_ports; ++port)
      if (const unsigned paths = socket->senders[port].paths)
        fresh->senders[port] = {std::make_unique<SendSocket>(*this, address), paths};
    socket = std::move(fresh);
  }
  for (auto& [group, socket] : groups_) socket = std::make_unique<GroupSocket>(*this, group);
}

std::optional<wire::Gid> UdpLink::source_for(const wire::Gid& destination) const {
  return routed_source(interface_, destination);
}

std::unique_ptr<LinkPath> UdpLink::open_path(const wire::Route& route, wire::Qpn peer) {
  const os::Uncancellable uncancellable;  // Posting a datagram may lead here.
  const auto& socket = socket_at(route.source);
  auto& sender = socket->senders[fabric::Registry::Block::index_of(peer) % source_ports].socket;
  if (peer == wire::gsi_qpn && !socket->gsi) socket->open_gsi(*this, route.source);
  if (peer != wire::gsi_qpn && !sender) sender = std::make_unique<SendSocket>(*this, route.source);
  return std::make_unique<UdpPath>(socket, route, peer);
}

Registration UdpLink::join(const wire::Gid& group) {
  groups_.emplace(group, std::make_unique<GroupSocket>(*this, group));
  return Registration{[this, group] { groups_.erase(group); }};
}

void UdpLink::steer() const {
  for (const auto& [address, socket] : sockets_) socket->reuseport.steer();
}

void UdpLink::on_misdelivery() {
  for (const auto& [address, socket] : sockets_) socket->reuseport.on_misdelivery();
}

std::span<const Arrival> UdpLink::receive() {
  arrivals_.clear();
  if (sockets_.empty() && groups_.empty()) return {};
  const os::Uncancellable uncancellable;
  for (const auto& [address, socket] : sockets_) socket->receiver.receive(arrivals_);
  for (const auto& [group, socket] : groups_) socket->receiver.receive(arrivals_);
  // Packets that arrive unbatched can share one system call for their ACKs only if they are handled
  // as one burst. So ask the caller to keep receiving until the burst is full.
  burst_ += arrivals_.size();
  has_more_ = arrivals_.size() == UdpReceiver::batches_per_call && burst_ < tuning::receive_burst;
  if (std::exchange(needs_housekeeping_, false)) do_housekeeping();
  return arrivals_;
}

void UdpLink::do_housekeeping() {
  const Time now = os::now();
  next_housekeeping_ = now + tuning::housekeeping_interval;
  for (const auto& [address, socket] : sockets_) {
    socket->reuseport.run(now);
    if (socket->gsi) socket->gsi->receive_icmp_errors(arrivals_);
  }
}

bool UdpLink::flush(Time now) {
  burst_ = 0;
  needs_housekeeping_ = needs_housekeeping_ || now >= next_housekeeping_;
  bool all_sent = true;
  for (const auto& [address, socket] : sockets_) {
    for (auto& [open, paths] : socket->senders) {
      if (open && !open->sender.flush())
        all_sent = false;
      else if (open && paths == 0)
        open.reset();
    }
    if (socket->gsi) all_sent = socket->gsi->sender().flush() && all_sent;
  }
  return all_sent;
}

void UdpLink::watch(const os::Fd& socket) const {
  if (is_watched_) readable_->add(socket.get());
}

// Each socket is removed from the epoll set first, in case an earlier call failed halfway.
void UdpLink::set_watched(bool is_watched) {
  if (is_watched == is_watched_) return;
  const auto change = [&](const os::Fd& socket) {
    readable_->remove(socket.get());
    if (is_watched) readable_->add(socket.get());
  };
  for (const auto& [address, socket] : sockets_) {
    change(socket->reuseport.socket());
    if (socket->gsi) change(socket->gsi->fd());
  }
  for (const auto& [group, socket] : groups_) change(socket->fd);
  is_watched_ = is_watched;
}

// An ICMP error may be what ends the sleep, so the next `receive` does the housekeeping, which
// reads those errors.
Time UdpLink::before_sleep(Time /*now*/) {
  set_watched(true);
  needs_housekeeping_ = true;
  Time due = never;
  for (const auto& [address, socket] : sockets_) due = std::min(due, socket->reuseport.deadline());
  return due;
}

void UdpLink::send_unlocked(const wire::Route& route, Bytes packet) const {
  LinkCounters uncounted;
  const auto socket = std::make_unique<GsiSocket>(interface_, route.source, uncounted);
  wire::Buffer buffer{.size = static_cast<std::uint32_t>(packet.size())};
  socket->sender().lend({route}, {&buffer, 1});
  std::ranges::copy(packet, buffer.data);
  socket->sender().flush();
}

}  // namespace verbena::udp
