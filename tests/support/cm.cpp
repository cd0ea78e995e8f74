#include "support/cm.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <poll.h>

#include <cstring>
#include <stdexcept>

namespace verbena::test {

IpAddress::IpAddress(const std::string& text, std::uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST};
  addrinfo* found = nullptr;
  if (getaddrinfo(text.c_str(), std::to_string(port).c_str(), &hints, &found) != 0)
    fail(EINVAL, "getaddrinfo");
  std::memcpy(&storage, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
}

CmChannel::CmChannel() : channel_{rdma_create_event_channel(), rdma_destroy_event_channel} {
  if (!channel_) fail(errno, "rdma_create_event_channel");
}

CmEvent CmChannel::next(int milliseconds) const {
  if (pollfd one{channel_->fd, POLLIN}; poll(&one, 1, milliseconds) != 1) fail(ETIMEDOUT, "poll");
  rdma_cm_event* event = nullptr;
  check(cm_errno(rdma_get_cm_event(get(), &event)), "rdma_get_cm_event");
  const auto* data = static_cast<const std::uint8_t*>(event->param.conn.private_data);
  CmEvent copy{*event, {data, data + event->param.conn.private_data_len}};
  rdma_ack_cm_event(event);
  return copy;
}

CmEvent CmChannel::expect(rdma_cm_event_type type) const {
  CmEvent event = next();
  if (event.event != type)
    throw std::runtime_error{fmt::format("{} came with status {}, and not {}",
                                         rdma_event_str(event.event), event.status,
                                         rdma_event_str(type))};
  return event;
}

CmId::CmId(const CmChannel& channel, rdma_port_space space) {
  check(cm_errno(rdma_create_id(channel.get(), &id_, nullptr, space)), "rdma_create_id");
}

CmId::~CmId() {
  memory_.reset();
  rdma_destroy_ep(id_);
}

void CmId::listen(IpAddress address, int backlog) const {
  check(cm_errno(rdma_bind_addr(id_, address.get())), "rdma_bind_addr");
  check(cm_errno(rdma_listen(id_, backlog)), "rdma_listen");
}

void CmId::resolve(const CmChannel& channel, IpAddress peer) {
  check(cm_errno(rdma_resolve_addr(id_, nullptr, peer.get(), 2000)), "rdma_resolve_addr");
  channel.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  check(cm_errno(rdma_resolve_route(id_, 2000)), "rdma_resolve_route");
  channel.expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
  create_qp();
}

void CmId::create_qp() {
  ibv_qp_init_attr request{.cap = {8, 8, 1, 1}, .qp_type = id_->qp_type};
  check(cm_errno(rdma_create_qp(id_, nullptr, &request)), "rdma_create_qp");
  memory_ = std::make_unique<Region>(id_->pd, 16 << 10);
}

ibv_wc CmId::run(Request request) const {
  ibv_send_wr* bad = nullptr;
  check(ibv_post_send(id_->qp, request.get(), &bad), "ibv_post_send");
  return next_completion(id_->send_cq);
}

rdma_conn_param connection_parameters(const void* private_data, std::size_t size) {
  return {.private_data = private_data,
          .private_data_len = static_cast<std::uint8_t>(size),
          .responder_resources = 4,
          .initiator_depth = 4,
          .retry_count = 7,
          .rnr_retry_count = 7};
}

}  // namespace verbena::test
