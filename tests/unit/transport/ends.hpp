#pragma once

#include "unit/transport/node.hpp"

namespace verbena::test {

// A client and a server of any service.
struct Ends {
  explicit Ends(wire::Service service, Settings of_client = {}, Settings of_server = {})
      : client{as(service, IBV_QPT_XRC_SEND, of_client)},
        server{as(service, IBV_QPT_XRC_RECV, of_server)},
        is_xrc{service == wire::Service::xrc} {}

  // Posts a request at the client, and returns the packets that the client sends.
  std::vector<Carried> post(Request request) {
    if (is_xrc) request.get()->qp_type.xrc.remote_srqn = server.srq_number();
    client.post(std::move(request));
    return client.take_packets();
  }

  static Settings as(wire::Service service, ibv_qp_type xrc_type, Settings settings) {
    settings.type = xrc_type;
    for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD})
      if (service_of(type) == service) settings.type = type;
    return settings;
  }

  Node client;
  Node server;
  bool is_xrc;
};

}  // namespace verbena::test
