#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "link/link.hpp"
#include "link/udp/gsi_socket.hpp"
#include "link/udp/seat.hpp"
#include "link/udp/udp_receiver.hpp"
#include "link/udp/udp_sender.hpp"
#include "os/fd.hpp"

namespace verbena::udp {

// RoCEv2 through ordinary sockets on one interface. The port is bound on an address when a path or
// a listener first needs it, so a process that only connects within this host never takes it.
class UdpLink final : public Link {
 public:
  // `endpoint` is that of the lane which this link serves.
  UdpLink(std::string interface, shm::Registry& registry, shm::Endpoint endpoint)
      : interface_{std::move(interface)}, registry_{registry}, endpoint_{endpoint} {}

  std::string_view name() const override { return "udp"; }
  std::optional<wire::Gid> source_for(const wire::Gid& destination) const override;
  std::unique_ptr<LinkPath> open_path(const wire::Route& route, wire::Qpn peer) override;
  void listen(const wire::Gid& address) override { socket_at(address); }
  Hold join(const wire::Gid& group) override;
  void on_new_claim() override;
  void on_misdelivery() override;
  std::span<const Arrival> receive() override;
  bool flush(Time now) override;
  bool prepare_to_sleep(os::WaitSet& waits, Time now) override;

 private:
  struct Socket {
    Socket(UdpLink& link, const wire::Gid& source);

    wire::Gid address;
    Seat seat;
    UdpSender sender;
    UdpReceiver receiver;
    std::optional<GsiSocket> gsi;
  };

  struct GroupSocket {
    GroupSocket(const std::string& interface, const wire::Gid& group, LinkCounters& counters);

    os::Fd fd;
    UdpReceiver receiver;
  };

  Socket& socket_at(const wire::Gid& address);
  void do_chores();

  const std::string interface_;
  shm::Registry& registry_;
  const shm::Endpoint endpoint_;
  std::list<Socket> sockets_;
  std::list<GroupSocket> groups_;
  std::vector<Arrival> arrivals_;
  Time next_chores_{};
  bool has_chores_ = false;
};

}  // namespace verbena::udp
