#include "device/connector.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "objects/qp_attributes.hpp"
#include "os/log.hpp"

namespace verbena {

std::uint32_t Connector::mtu_of(const Port& port) const {
  const Link* network = lanes_.front()->network();
  return std::min(port.mtu(), network ? network->mtu() : wire::max_mtu);
}

void Connector::follow(const Port& port) {
  for (unsigned lane = 0; lane < lanes_.size(); ++lane) {
    lanes_[lane]->update([&](Scheduler& scheduler, Links& links) {
      TaskContext& context = scheduler.context();
      context.port_mtu = mtu_of(port);
      context.is_infiniband = port.is_infiniband();
      if (lane == 0 && std::exchange(was_active_, port.is_active()) && !was_active_)
        ++context.counters.link_downed;
      for (const auto& link : links.all()) link->set_down(!port.is_enabled());
      if (!links.network()) return;
      links.network()->follow_interface(port.netdev().index, port.netdev().addresses);
      if (listening_[lane].follows_addresses) listen(port, *links.network());
    });
  }
}

void Connector::listen_at_new_addresses() {
  lanes_.front()->inspect([&](Scheduler&) { listening_.front().follows_addresses = true; });
}

void Connector::modify(const Ref<Qp>& qp, const ibv_qp_attr& wanted, unsigned mask,
                       const Port& port) {
  lanes_[qp->lane()]->update([&](Scheduler& scheduler, Links& links) {
    const ibv_qp_attr attr =
        modified(qp->type(), scheduler.context().objects.limits, qp->attr(), wanted, mask);
    Listening& listening = listening_[qp->lane()];
    if (qp->type() == IBV_QPT_UD && attr.qp_state == IBV_QPS_RTR && links.network() &&
        !std::exchange(listening.has_datagram_qps, true)) {
      listening.follows_addresses = true;
      listen(port, *links.network());
    }
    const ibv_qp_state before = qp->state();
    scheduler.modify(qp, attr,
                     mask & IBV_QP_AV ? connect(*qp, attr, port, links) : Scheduler::Peer{});
    if (ErrorObserver* observer = scheduler.context().observer) observer->on_modified(*qp, before);
  });
}

Scheduler::Peer Connector::connect(const Qp& qp, const ibv_qp_attr& attr, const Port& port,
                                   Links& links) const {
  auto [route, is_local, addressing] = port.resolve(attr.ah_attr, qp.service());
  const wire::Qpn peer{attr.dest_qp_num};
  if (links.tap()) links.tap()->on_connect(qp.number(), route);
  if (is_local) return {links.open_local_path(route, peer), {Links::shm_index}};

  if (bytes_of(attr.path_mtu) > mtu_of(port))
    throw Error{EINVAL, "path MTU {} does not fit the link to {}; use the port's active MTU, {}",
                bytes_of(attr.path_mtu), route.destination.to_string(), mtu_of(port)};
  if (is_reliable(qp.service())) route.set_ecn_capable();
  return {links.open_network_path(route, peer),
          {Links::network_index, {.source = route.destination}}};
}

// A UD QP that the network cannot reach is still useful within this host. So a failure to listen is
// logged, and does not fail the verb.
void Connector::listen(const Port& port, Link& network) {
  try {
    for (const Port::GidEntry& entry : port.gids())
      if (entry.is_address()) network.listen(entry.gid);
  } catch (const Error& error) {
    os::log(fmt::format("datagrams from other hosts cannot reach this process: {}", error.what()));
  }
}

// The QP is left in RESET, where it has no completions, and where a thread that still holds a
// reference cannot generate any.
void Connector::disconnect(Qp& qp) {
  lanes_[qp.lane()]->update([&](Scheduler& scheduler, Links& links) {
    scheduler.remove(qp);
    qp.apply({});
    if (links.tap()) links.tap()->on_destroy(qp.number());
  });
}

}  // namespace verbena
