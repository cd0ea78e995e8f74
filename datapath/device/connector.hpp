#pragma once

#include "port/port.hpp"
#include "progress/lanes.hpp"

namespace verbena {

// Connects each QP to its peer, over the link that the destination address requires. Its state is
// protected by the lock of the lane that has the network link.
class Connector {
 public:
  explicit Connector(Lanes& lanes) : lanes_{lanes} {}

  std::uint32_t mtu_of(const Port& port) const;
  // Applies a change of the port to every lane and link.
  void follow(const Port& port);
  // Makes the network link listen at every address that the port gains after this call.
  void listen_at_new_addresses();

  void modify(const Ref<Qp>& qp, const ibv_qp_attr& wanted, unsigned mask, const Port& port);
  // Drops the lane's references to a QP that is being destroyed.
  void disconnect(Qp& qp);

 private:
  Scheduler::Peer connect(const Qp& qp, const ibv_qp_attr& attr, const Port& port,
                          Links& links) const;
  void listen(const Port& port, Link& network);

  Lanes& lanes_;
  bool was_active_ = false;
  bool has_datagram_qps_ = false;
  bool follows_addresses_ = false;
};

}  // namespace verbena
