#pragma once

#include <list>
#include <string>
#include <vector>

#include "link/link.hpp"
#include "link/udp/udp_receiver.hpp"
#include "link/udp/udp_sender.hpp"
#include "os/fd.hpp"

namespace verbena::udp {

// RoCEv2 through ordinary sockets on one interface. The port is bound on a source address when the
// first path needs it, so a process that only talks to this host never takes it.
class UdpLink final : public Link {
 public:
  UdpLink(std::string interface, std::uint32_t mtu) : interface_{std::move(interface)}, mtu_{mtu} {}

  std::string_view name() const override { return "udp"; }
  std::uint32_t mtu() const override { return mtu_; }
  std::unique_ptr<wire::Path> open_path(const wire::Route& route, wire::Qpn peer) override;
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

  const std::string interface_;
  const std::uint32_t mtu_;
  std::list<Socket> sockets_;
  std::vector<Arrival> arrivals_;
};

}  // namespace verbena::udp
