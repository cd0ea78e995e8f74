#pragma once

#include <boost/intrusive/list.hpp>

#include <map>
#include <memory>
#include <vector>

#include "link/link.hpp"
#include "link/shm/inbound.hpp"
#include "link/shm/outbound.hpp"
#include "link/shm/registry.hpp"
#include "wire/packet.hpp"

namespace verbena::shm {

// Carries packets between the lanes of this host's processes, without IP, UDP or ICRC. While both
// sides poll it makes no system call.
class ShmLink final : public Link {
 public:
  explicit ShmLink(const Registry& registry);

  Endpoint endpoint() const { return endpoint_; }

  // Readable when a peer connects, rings or leaves. `serve_peers` must be called then.
  int control_fd() const { return epoll_.get(); }
  void serve_peers();

  std::string_view name() const override { return "shm"; }
  std::uint32_t mtu() const override { return wire::max_mtu; }
  std::unique_ptr<wire::Path> open_path(const wire::Route& route, wire::Qpn peer) override;
  std::span<const Arrival> receive() override;
  void release() override;
  bool flush(Time now) override;
  bool prepare_to_sleep(os::WaitSet& waits, Time now) override;

 private:
  class ShmPath;

  void watch(const os::Fd& socket, std::uint32_t events, Inbound* inbound) const;
  void drop_finished();

  const Registry& registry_;
  const Endpoint endpoint_;
  const os::Fd listener_;
  const os::Fd epoll_;
  std::map<Endpoint, std::weak_ptr<Outbound>> outbound_;
  // Those with packets that the peer is not yet known to have read.
  boost::intrusive::list<Outbound, boost::intrusive::constant_time_size<false>> unread_;
  std::vector<std::unique_ptr<Inbound>> inbound_;
  std::size_t next_inbound_ = 0;
  std::vector<Arrival> arrivals_;
};

}  // namespace verbena::shm
