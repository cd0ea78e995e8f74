#pragma once

#include "port/port.hpp"
#include "progress/lanes.hpp"

namespace verbena {

// Connects QPs to their peers, over the links that the port's addresses call for. Its state is
// under the lock of the lane that has the network link.
class Connector {
 public:
  explicit Connector(Lanes& lanes) : lanes_{lanes} {}

  std::uint32_t mtu_of(const Port& port) const;
  // Takes in a change of the port.
  void follow(const Port& port);
  // From now on, the network link listens at each address that the port gains.
  void listen_at_new_addresses();

  void modify(const Ref<Qp>& qp, const ibv_qp_attr& wanted, unsigned mask, const Port& port);
  // For a QP that is being destroyed. Drops the lane's references to it.
  void disconnect(Qp& qp);

 private:
  Scheduler::Peer connect(const Qp& qp, const ibv_qp_attr& attr, const Port& port,
                          Links& links) const;
  void listen(const Port& port, Link& network);

  Lanes& lanes_;
  bool has_datagram_qps_ = false;
  bool follows_addresses_ = false;
};

}  // namespace verbena
