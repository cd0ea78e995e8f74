#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "link/link.hpp"
#include "link/udp/gsi_socket.hpp"
#include "link/udp/reuseport_socket.hpp"
#include "link/udp/sockets.hpp"
#include "link/udp/udp_receiver.hpp"
#include "link/udp/udp_sender.hpp"
#include "os/epoll.hpp"

namespace verbena::udp {

// Carries one lane's RoCEv2 through ordinary UDP sockets on one interface. Port 4791 of an address
// is bound only when a path or a listener first needs it, so a lane that connects only within this
// host never binds it.
class UdpLink final : public Link {
 public:
  // `endpoint` identifies the lane that this link serves. The links of all lanes share `readable`.
  UdpLink(std::string interface, fabric::Registry& registry, fabric::Endpoint endpoint,
          std::shared_ptr<const os::Epoll> readable);

  std::string_view name() const override { return "udp"; }
  std::optional<wire::Gid> source_for(const wire::Gid& destination) const override;
  std::unique_ptr<LinkPath> open_path(const wire::Route& route, wire::Qpn peer) override;
  void listen(const wire::Gid& address) override { socket_at(address); }
  void follow_interface(unsigned index, std::span<const wire::Gid> addresses) override;
  Registration join(const wire::Gid& group) override;
  void on_new_block(std::uint32_t /*index*/) override { steer(); }
  void on_new_listener() override { steer(); }
  void on_misdelivery() override;
  std::span<const Arrival> receive() override;
  bool has_more() const override { return has_more_; }
  bool flush(Time now) override;
  int fd() const override { return readable_->fd(); }
  Time before_sleep(Time now) override;
  void on_polled() override { set_watched(false); }
  void send_unlocked(const wire::Route& route, Bytes packet) const override;

 private:
  class UdpPath;

  // Sends from an ephemeral port of its own.
  struct SendSocket {
    SendSocket(UdpLink& link, const wire::Gid& address);

    const os::Fd fd;
    UdpSender sender;
  };

  // The peer's interface may merge the packets of one source port into a batch, and its kernel
  // gives the whole batch to one lane. So neighbouring blocks of the peer's QP numbers get
  // different source ports. That also spreads them over the interface's receive queues.
  static constexpr std::size_t source_ports = 8;

  // The socket is open while it has a path or unsent packets.
  struct SourcePort {
    std::unique_ptr<SendSocket> socket;
    unsigned paths = 0;
  };

  // Everything that sends and receives at one local address.
  struct Socket {
    Socket(UdpLink& link, const wire::Gid& address);
    void open_gsi(UdpLink& link, const wire::Gid& address);

    ReuseportSocket reuseport;
    const std::uint32_t unforced_buffer = receive_buffer_of(reuseport.socket());
    UdpReceiver receiver;
    std::array<SourcePort, source_ports> senders;
    std::optional<GsiSocket> gsi;
  };

  // Receives the packets of one multicast group.
  struct GroupSocket {
    GroupSocket(UdpLink& link, const wire::Gid& group);

    os::Fd fd;
    UdpReceiver receiver;
  };

  // Paths keep a reference to the returned unique_ptr, because `reopen_sockets` may replace the
  // Socket that it points to.
  std::unique_ptr<Socket>& socket_at(const wire::Gid& address);
  void reopen_sockets();
  void steer() const;
  void do_housekeeping();
  void set_watched(bool is_watched);
  void watch(const os::Fd& socket) const;

  const std::string interface_;
  fabric::Registry& registry_;
  const fabric::Endpoint endpoint_;
  const std::shared_ptr<const os::Epoll> readable_;
  bool is_watched_ = false;  // Whether the sockets are currently in `readable_`.
  unsigned interface_index_ = 0;
  // The namespace file and the spare sockets are opened at start-up. After chroot the file can no
  // longer be opened, and a socket that is created after setuid cannot share its port with the
  // fabric's other processes.
  const os::Fd netns_;
  std::map<wire::Gid, os::Fd> spare_sockets_;
  std::map<wire::Gid, std::unique_ptr<Socket>> sockets_;
  std::map<wire::Gid, std::unique_ptr<GroupSocket>> groups_;
  std::vector<Arrival> arrivals_;
  Time next_housekeeping_{};
  std::size_t burst_ = 0;  // Packets received since the last flush.
  bool has_more_ = false;
  bool needs_housekeeping_ = false;
};

}  // namespace verbena::udp
