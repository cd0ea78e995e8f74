// Sends one datagram between two processes, and one back. The server prints the GRH that it got.
//
//   datagram_echo PORT GID_INDEX GROUP|unicast [SERVER]
//
// Both join the group, so the client gets one copy of its own datagram as well.

#include <arpa/inet.h>
#include <fmt/format.h>

#include <span>
#include <stdexcept>

#include "programs/side_channel.hpp"
#include "support/loopback.hpp"

namespace verbena::test {
namespace {

void expect_completion(ibv_cq* cq, ibv_wc* out = nullptr) {
  const ibv_wc wc = next_completion(cq);
  if (wc.status != IBV_WC_SUCCESS) throw std::runtime_error{ibv_wc_status_str(wc.status)};
  if (out) *out = wc;
}

void echo(std::uint16_t port, int gid_index, const std::string& group, const std::string& server) {
  const OpenDevice device;
  End end{device.pd.get(), 16, IBV_QPT_UD};
  connect(end.qp.get(), connection_to({}));
  for (int i = 0; i < 4; ++i) check(end.post_receive(), "ibv_post_recv");
  Address target{.qpn = 0xffffff};
  const bool is_multicast = inet_pton(AF_INET6, group.c_str(), &target.gid) == 1;
  if (is_multicast) check(ibv_attach_mcast(end.qp.get(), &target.gid, 0), "ibv_attach_mcast");

  SideChannel channel{server, port};
  const Address peer = channel.swap(address_of(end.qp.get(), gid_index));
  const auto send_to = [&](ibv_ah* ah, std::uint32_t qpn) {
    check(end.post(send(end.memory.sge(8192, 13)).to(ah, qpn, common_qkey).flags(0)), "post");
  };
  if (server.empty()) {
    ibv_wc wc{};
    expect_completion(end.cq.get(), &wc);
    fmt::print("{:02x}\n", fmt::join(std::span{end.memory.bytes}.first(sizeof(ibv_grh)), ""));
    auto* grh = reinterpret_cast<ibv_grh*>(end.memory.bytes.data());
    const auto back = is_multicast ? create_ah(device.pd.get(), peer.gid, gid_index)
                                   : own(ibv_create_ah_from_wc(device.pd.get(), &wc, grh, 1), "ah");
    send_to(back.get(), wc.src_qp);
  } else {
    if (!is_multicast) target = peer;
    ibv_ah_attr address = connection_to(target, gid_index).ah_attr;
    address.grh.flow_label = 0x12345;
    address.grh.hop_limit = 9;
    address.grh.traffic_class = 0x68;
    send_to(own(ibv_create_ah(device.pd.get(), &address), "ibv_create_ah").get(), target.qpn);
    for (int left = is_multicast ? 2 : 1; left > 0; --left) expect_completion(end.cq.get());
  }
  channel.meet();
  if (ibv_wc extra{}; ibv_poll_cq(end.cq.get(), 1, &extra) != 0)
    throw std::runtime_error{"a datagram too many"};
  if (is_multicast) check(ibv_detach_mcast(end.qp.get(), &target.gid, 0), "ibv_detach_mcast");
}

}  // namespace
}  // namespace verbena::test

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words{argv + 1, argv + argc};
    verbena::test::echo(static_cast<std::uint16_t>(std::stoi(words.at(0))), std::stoi(words.at(1)),
                        words.at(2), words.size() > 3 ? words[3] : "");
    return 0;
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "datagram_echo: %s\n", error.what());
    return 1;
  }
}
