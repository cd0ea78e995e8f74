#pragma once

#include <list>
#include <string>
#include <vector>

#include "link/link.hpp"
#include "link/udp/udp_receiver.hpp"
#include "link/udp/udp_sender.hpp"
#include "os/fd.hpp"

namespace verbena::udp {

// RoCEv2 through ordinary sockets on one interface. The port is bound on an address when a path or
// a listener first needs it, so a process that only connects within this host never takes it.
class UdpLink final : public Link {
 public:
  explicit UdpLink(std::string interface) : interface_{std::move(interface)} {}

  std::string_view name() const override { return "udp"; }
  std::unique_ptr<wire::Path> open_path(const wire::Route& route, wire::Qpn peer) override;
  void listen(const wire::Gid& address) override { socket_at(address); }
  Hold join(const wire::Gid& group) override;
  std::span<const Arrival> receive() override;
  bool flush(Time now) override;
  bool prepare_to_sleep(os::WaitSet& waits, Time now) override;

 private:
  struct Socket {
    Socket(const std::string& interface, const wire::Gid& source, LinkCounters& counters);

    wire::Gid address;
    os::Fd fd;
    UdpSender sender;
    UdpReceiver receiver;
  };

  struct GroupSocket {
    GroupSocket(const std::string& interface, const wire::Gid& group, LinkCounters& counters);

    os::Fd fd;
    UdpReceiver receiver;
  };

  Socket& socket_at(const wire::Gid& address);

  const std::string interface_;
  std::list<Socket> sockets_;
  std::list<GroupSocket> groups_;
  std::vector<Arrival> arrivals_;
};

}  // namespace verbena::udp
