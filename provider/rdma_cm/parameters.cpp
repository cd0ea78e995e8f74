#include "rdma_cm/parameters.hpp"

#include <net/if.h>

#include <bit>
#include <cstring>

#include "base/newer_verbs.hpp"
#include "link/udp/socket_address.hpp"
#include "port/addressing.hpp"

namespace verbena::provider::rdma_cm {

using wire::mtu_code;

Name Name::from(const sockaddr_in6& address) {
  require(address.sin6_family == AF_INET || address.sin6_family == AF_INET6,
          "the address is neither IPv4 nor IPv6", EAFNOSUPPORT);
  const auto any = std::bit_cast<udp::SocketAddress>(address);
  const std::uint32_t flow_info =
      address.sin6_family == AF_INET6 ? ntohl(address.sin6_flowinfo) : 0;
  return {any.gid(), any.port(), flow_info & wire::Route::max_flow_label};
}

std::uint32_t flow_label_of(const Name& source, const Name& destination) {
  if (source.flow_label != 0) return source.flow_label;
  return (source.port_number * 31U + destination.port_number) & wire::Route::max_flow_label;
}

sockaddr_in6 Name::to_sockaddr(const Port& port) const {
  auto result = std::bit_cast<sockaddr_in6>(udp::SocketAddress{address, port_number});
  if (address.is_link_local())
    result.sin6_scope_id = if_nametoindex(port.gids()[index_of(port, address)].interface.c_str());
  return result;
}

wire::QpOffer offer_of(const rdma_ucm_conn_param& given, wire::Psn starting_psn, const Port& port) {
  return {.qpn = wire::Qpn{given.qp_num & wire::max_qpn},
          .starting_psn = starting_psn,
          .responder_resources = given.responder_resources,
          .initiator_depth = given.initiator_depth,
          .rnr_retry_count = std::min(given.rnr_retry_count, most_retries),
          .flow_control = given.flow_control != 0,
          .has_srq = given.srq != 0,
          .ca_guid = port.guid()};
}

rdma_ucm_conn_param parameters_of(const wire::QpOffer& offer, Bytes private_data) {
  rdma_ucm_conn_param parameters{.qp_num = static_cast<std::uint32_t>(offer.qpn),
                                 .srq = offer.has_srq,
                                 .responder_resources = offer.initiator_depth,
                                 .initiator_depth = offer.responder_resources,
                                 .flow_control = offer.flow_control,
                                 .rnr_retry_count = offer.rnr_retry_count};
  copy_private_data(parameters, private_data);
  return parameters;
}

ib_uverbs_ah_attr address_vector(const wire::Route& route, const Port& port) {
  const auto dlid = static_cast<std::uint16_t>(port.lid_for(route));
  ib_uverbs_ah_attr address{.grh = {.flow_label = route.flow_label,
                                    .sgid_index = index_of(port, route.source),
                                    .hop_limit = route.hop_limit,
                                    .traffic_class = route.traffic_class},
                            .dlid = dlid,
                            .is_global = dlid == 0 || route.destination.is_multicast(),
                            .port_num = only_port};
  std::memcpy(address.grh.dgid, &route.destination, sizeof address.grh.dgid);
  return address;
}

ib_user_path_rec path_record(const wire::Route& route, std::uint32_t mtu, const Port& port) {
  constexpr std::uint8_t exactly = 2;
  ib_user_path_rec record{.dlid = htons(static_cast<std::uint16_t>(port.lid_for(route))),
                          .slid = htons(static_cast<std::uint16_t>(port.lid())),
                          .flow_label = htonl(route.flow_label),
                          .reversible = 1,
                          .mtu = mtu_code(mtu),
                          .pkey = wire::default_pkey,
                          .hop_limit = route.hop_limit,
                          .traffic_class = route.traffic_class,
                          .numb_path = 1,
                          .mtu_selector = exactly,
                          .rate_selector = exactly,
                          .rate = IBV_RATE_100_GBPS,
                          .packet_life_time_selector = exactly,
                          .packet_life_time = static_cast<std::uint8_t>(default_ack_timeout) - 1};
  std::memcpy(record.dgid, &route.destination, sizeof record.dgid);
  std::memcpy(record.sgid, &route.source, sizeof record.sgid);
  return record;
}

// The attributes are the same as Linux's CM gives. min_rnr_timer is left at 0, which encodes the
// longest delay, 655 ms.
ib_uverbs_qp_attr qp_attributes(const cm::Connection& connection, wire::Psn starting_psn,
                                ibv_qp_state state, const Port& port) {
  const wire::Req& req = connection.request();
  const std::optional<wire::QpOffer>& peer = connection.peer_qp();
  const std::optional<wire::QpOffer>& ours = connection.our_qp();
  require(connection.state() < cm::Connection::State::dreq_sent, "the connection has ended");
  require(peer || state == IBV_QPS_INIT, "the peer has not answered yet");
  // The REP decides how many RDMA READs may be outstanding in each direction.
  const bool by_peer = peer && (!ours || connection.is_active());
  const std::uint8_t reads_in = by_peer ? peer->initiator_depth : ours->responder_resources;
  const std::uint8_t reads_out = by_peer ? peer->responder_resources : ours->initiator_depth;
  // In an XRC connection the active side only sends, and the passive side only receives.
  const bool is_xrc = req.transport == wire::Service::xrc;
  const bool responds = req.transport == wire::Service::rc || (is_xrc && !connection.is_active());
  const bool requests = req.transport == wire::Service::rc || (is_xrc && connection.is_active());

  ib_uverbs_qp_attr attr{.qp_attr_mask = IBV_QP_STATE, .qp_state = state, .port_num = only_port};
  if (state == IBV_QPS_INIT) {
    attr.qp_attr_mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    if (reads_in != 0)
      attr.qp_access_flags |=
          IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC | newer::access_flush;
  } else if (state == IBV_QPS_RTR) {
    attr.qp_attr_mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    if (responds) attr.qp_attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    attr.ah_attr = address_vector(connection.route(), port);
    attr.path_mtu = mtu_code(req.mtu);
    attr.dest_qp_num = static_cast<std::uint32_t>(peer->qpn);
    attr.rq_psn = starting_psn.value();
    attr.max_dest_rd_atomic = reads_in;
  } else {
    require(state == IBV_QPS_RTS, "the CM knows nothing of that state");
    attr.qp_attr_mask |= IBV_QP_SQ_PSN | (responds || requests ? IBV_QP_TIMEOUT : 0);
    if (requests)
      attr.qp_attr_mask |= IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    attr.sq_psn = peer->starting_psn.value();
    attr.timeout = static_cast<std::uint8_t>(req.ack_timeout);
    attr.retry_cnt = req.retry_count;
    attr.rnr_retry = peer->rnr_retry_count;
    attr.max_rd_atomic = reads_out;
  }
  return attr;
}

}  // namespace verbena::provider::rdma_cm
