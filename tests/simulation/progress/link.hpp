#pragma once

#include <deque>
#include <vector>

#include "link/link.hpp"
#include "os/epoll.hpp"
#include "simulation/chance.hpp"

namespace verbena::simulation {

// One end of a simulated link that has no loss and no latency.
class CableEnd final : public Link {
 public:
  struct Traits {
    bool has_descriptor = true;  // True models a socket, and false a DPDK port.
    bool is_ever_full = false;
  };
  // How long a lane may sleep before it polls again, if the link has no descriptor to wait on.
  static constexpr Duration nap = 300us;

  // The ends in one process share `watched`.
  CableEnd(Traits traits, Chance& chance, std::shared_ptr<const os::Epoll> watched)
      : traits_{traits}, chance_{chance}, watched_{std::move(watched)} {
    watched_->add(readable_.fd());
  }
  ~CableEnd() override;
  static void join(CableEnd& one, CableEnd& other);

  std::string_view name() const override { return "cable"; }
  std::unique_ptr<LinkPath> open_path(const wire::Route& route, wire::Qpn peer) override;
  Registration join(const wire::Gid& /*group*/) override { return {}; }
  std::span<const Arrival> receive() override;
  bool flush(Time now) override;

  int fd() const override { return traits_.has_descriptor ? watched_->fd() : -1; }
  Time before_sleep(Time now) override;
  void on_polled() override { set_readable(false); }

 private:
  class Path;
  using Packets = std::deque<std::vector<std::byte>>;

  void set_readable(bool is_watched);

  const Traits traits_;
  Chance& chance_;
  const std::shared_ptr<const os::Epoll> watched_;
  CableEnd* far_end_ = nullptr;
  const os::EventFd readable_;
  bool is_watched_ = false;
  bool is_readable_ = false;
  bool is_backlogged_ = false;
  Packets lent_;
  Packets waiting_;
  Packets received_;
  std::vector<Arrival> arrivals_;
};

}  // namespace verbena::simulation
