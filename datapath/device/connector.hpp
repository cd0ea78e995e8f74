#pragma once

#include <array>

#include "base/limits.hpp"
#include "port/port.hpp"
#include "progress/lanes.hpp"

namespace verbena {

// Connects each QP to its peer, over the link that the destination address requires.
class Connector {
 public:
  explicit Connector(Lanes& lanes) : lanes_{lanes} {}

  std::uint32_t mtu_of(const Port& port) const;
  // Applies a change of the port to every lane and link.
  void follow(const Port& port);
  // Makes the CM's lane listen at every address that the port gains after this call.
  void listen_at_new_addresses();

  void modify(const Ref<Qp>& qp, const ibv_qp_attr& wanted, unsigned mask, const Port& port);
  // Drops the lane's references to a QP that is being destroyed.
  void disconnect(Qp& qp);

 private:
  // What a lane receives from any sender, with no connection. The lane's lock protects it.
  struct Listening {
    bool has_datagram_qps = false;
    bool follows_addresses = false;
  };

  Scheduler::Peer connect(const Qp& qp, const ibv_qp_attr& attr, const Port& port,
                          Links& links) const;
  static void listen(const Port& port, Link& network);

  Lanes& lanes_;
  bool was_active_ = false;  // Protected by the first lane's lock.
  std::array<Listening, lane_count> listening_;
};

}  // namespace verbena
