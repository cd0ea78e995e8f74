#include <arpa/inet.h>
#include <netinet/ip.h>

#include <array>
#include <cstring>
#include <span>

#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

struct UdEnd : End {
  explicit UdEnd(ibv_pd* pd) : End{pd, 64, IBV_QPT_UD} { connect(qp.get(), connection_to({})); }

  ibv_wc send_to(ibv_ah* ah, std::uint32_t qpn, std::uint32_t qkey = common_qkey) const {
    return run(send(memory.sge(8192, 13)).to(ah, qpn, qkey));
  }
  ibv_grh* grh() { return reinterpret_cast<ibv_grh*>(memory.bytes.data()); }
};

struct Datagram : DeviceTest {
  UdEnd client{pd.get()};
  UdEnd server{pd.get()};
  const std::uint32_t qpn = server.qp->qp_num;
  Owned<ibv_ah> ah = create_ah(pd.get(), address_of(server.qp.get()).gid);
};

struct SurplusMessage : DeviceTest, testing::WithParamInterface<ibv_qp_type> {
  // Two QPs that are connected to each other. All such pairs share one lane, and so one ring.
  struct Pair {
    Pair(ibv_pd* pd, ibv_cq* sends, ibv_qp_type type)
        : end{pd, 64, type}, ah{create_ah(pd, address_of(end.qp.get()).gid)} {
      ibv_qp_init_attr_ex request = qp_request(pd, sends, type);
      request.recv_cq = end.cq.get();
      sender = create_qp(request);
      end.qp = create_qp(request);
      connect(sender.get(), connection_to(address_of(end.qp.get())));
      connect(end.qp.get(), connection_to(address_of(sender.get())));
    }

    void send_one() const {
      Request request = send(end.memory.sge(0, 8));
      if (sender->qp_type == IBV_QPT_UD)
        request = std::move(request).to(ah.get(), end.qp->qp_num, common_qkey);
      ibv_send_wr* bad = nullptr;
      check(ibv_post_send(sender.get(), request.get(), &bad), "ibv_post_send");
      next_completion(sender->send_cq);
    }
    void carry_one() const {
      check(end.post_receive(), "ibv_post_recv");
      send_one();
    }

    End end;
    Owned<ibv_ah> ah;
    Owned<ibv_qp> sender;
  };

  // This also returns false if the thread was delayed for longer than a message may wait for a
  // receive, so the caller retries.
  bool is_overtaken_and_then_delivered() {
    constexpr int unpolled = 16;
    const Pair behind{pd.get(), sends.get(), GetParam()};
    const Pair prompt{pd.get(), sends.get(), GetParam()};
    for (int i = 0; i < unpolled; ++i) behind.carry_one();
    behind.send_one();
    prompt.carry_one();
    prompt.end.completion();

    check(behind.end.post_receive(), "ibv_post_recv");
    prompt.carry_one();
    prompt.end.completion();
    std::array<ibv_wc, 2 * unpolled> all{};
    return ibv_poll_cq(behind.end.cq.get(), all.size(), all.data()) == unpolled + 1;
  }

  Owned<ibv_cq> sends = own(ibv_create_cq(context.get(), 8, nullptr, nullptr, 0), "ibv_create_cq");
};

TEST_P(SurplusMessage, WaitsForItsReceiveAndHoldsUpNoOtherQp) {
  int tries = 0;
  while (!is_overtaken_and_then_delivered()) ASSERT_LT(++tries, 50);
}
INSTANTIATE_TEST_SUITE_P(, SurplusMessage, testing::Values(IBV_QPT_UC, IBV_QPT_UD));

TEST_F(Datagram, ComesBehindItsIpv4Header) {
  ibv_ah_attr address = connection_to(address_of(server.qp.get())).ah_attr;
  address.grh.traffic_class = 0x68;
  address.grh.hop_limit = 9;
  ah = own(ibv_create_ah(pd.get(), &address), "ibv_create_ah");
  std::ranges::fill(server.memory.bytes, 0xff);
  ASSERT_EQ(server.post_receive(), 0);
  ASSERT_THAT(client.send_to(ah.get(), qpn), completed(0));

  const ibv_wc wc = server.completion();
  EXPECT_EQ(wc.byte_len, 40 + 13);
  EXPECT_EQ(wc.wc_flags, IBV_WC_GRH);
  EXPECT_EQ(wc.src_qp, client.qp->qp_num);
  EXPECT_EQ(wc.sl, 2);
  EXPECT_THAT(std::span(server.memory.bytes).first(20), Each(0));
  iphdr header{};
  std::memcpy(&header, &server.memory.bytes[20], sizeof header);
  EXPECT_EQ(header.tos, 0x68);
  EXPECT_EQ(header.ttl, 9);
  EXPECT_EQ(ntohs(header.tot_len), 20 + 8 + 12 + 8 + 16 + 4);
}

TEST_F(Datagram, CanBeAnsweredFromItsCompletionOnEitherIpVersion) {
  for (const int gid_index : {0, 1}) {
    ah = create_ah(pd.get(), address_of(server.qp.get(), gid_index).gid, gid_index);
    ASSERT_EQ(server.post_receive(), 0);
    ASSERT_EQ(client.post_receive(4096, 5), 0);
    ASSERT_THAT(client.send_to(ah.get(), qpn), completed(0));
    ibv_wc wc = server.completion();

    const auto back = own(ibv_create_ah_from_wc(pd.get(), &wc, server.grh(), 1), "from_wc");
    ASSERT_THAT(server.send_to(back.get(), wc.src_qp), completed(0));
    EXPECT_THAT(client.completion(), completed(5));
  }
}

TEST_F(Datagram, AWrongQkeyIsCountedAndAPrivilegedOneMeansTheQpsOwn) {
  ASSERT_EQ(server.post_receive(), 0);
  ASSERT_THAT(client.send_to(ah.get(), qpn, 1), completed(0));
  ASSERT_THAT(client.send_to(ah.get(), qpn, 0x80000001), completed(0));
  ASSERT_THAT(server.completion(), completed(0));
  ibv_port_attr port{};
  ASSERT_EQ(ibv_query_port(context.get(), 1, &port), 0);
  EXPECT_EQ(port.qkey_viol_cntr, 1);
}

TEST_F(Datagram, OutlivesItsAddressHandle) {
  ASSERT_EQ(server.post_receive(), 0);
  ASSERT_EQ(move_to(client.qp.get(), IBV_QPS_SQD), 0);
  ASSERT_EQ(client.post(send(client.memory.sge(0, 8)).to(ah.get(), qpn, common_qkey)), 0);
  ASSERT_EQ(ibv_destroy_ah(ah.release()), 0);
  ASSERT_EQ(move_to(client.qp.get(), IBV_QPS_RTS), 0);
  EXPECT_THAT(server.completion(), completed(0));
}

TEST_F(Datagram, NeedsAHandleOfItsOwnPdAndCompletesThoughNobodyListens) {
  const auto other = own(ibv_alloc_pd(context.get()), "ibv_alloc_pd");
  const auto foreign = create_ah(other.get(), address_of(server.qp.get()).gid);
  EXPECT_EQ(ibv_dealloc_pd(other.get()), EBUSY);
  EXPECT_EQ(client.post(Request{IBV_WR_SEND, {}}.to(foreign.get(), qpn, 0)), EINVAL);
  EXPECT_EQ(client.post(Request{IBV_WR_SEND, {}}.to(nullptr, qpn, 0)), EINVAL);
  EXPECT_THAT(client.send_to(ah.get(), 5), completed(0));
}

struct Multicast : Datagram {
  // Tests run in parallel on one device, so each uses its own multicast group.
  ibv_gid group_of(std::uint32_t number) const {
    ibv_gid gid{{0xff, 0x0e}};
    gid.global.interface_id = std::uint64_t{qpn} << 32 | number;
    return gid;
  }
  const ibv_gid group = group_of(0);
  const Owned<ibv_ah> to_group = create_ah(pd.get(), group);
};

TEST_F(Multicast, ReachesEachAttachedQpOnceUntilItDetaches) {
  const UdEnd third{pd.get()};
  for (const UdEnd* end : {&std::as_const(server), &std::as_const(server), &third}) {
    ASSERT_EQ(ibv_attach_mcast(end->qp.get(), &group, 0), 0);
    for (int i = 0; i < 4; ++i) ASSERT_EQ(end->post_receive(), 0);
  }
  ASSERT_THAT(client.send_to(to_group.get(), 0xffffff), completed(0));
  EXPECT_THAT(server.completion(), completed(0));
  EXPECT_THAT(third.completion(), completed(0));
  EXPECT_EQ(std::memcmp(&server.grh()->dgid, &group, sizeof group), 0);

  ASSERT_EQ(ibv_detach_mcast(server.qp.get(), &group, 0), 0);
  ASSERT_THAT(client.send_to(to_group.get(), 0xffffff), completed(0));
  EXPECT_THAT(third.completion(), completed(0));
  ASSERT_THAT(client.send_to(ah.get(), qpn), completed(0));
  EXPECT_EQ(server.completion().sl, 2) << "that was a copy for the IPv6 group";
  EXPECT_EQ(ibv_detach_mcast(third.qp.get(), &group, 0), 0);
}

TEST_F(Multicast, AnAttachedQpIsBusyAndOnlyAUdQpJoinsOnlyAGroup) {
  ASSERT_EQ(ibv_attach_mcast(server.qp.get(), &group, 0), 0);
  EXPECT_EQ(ibv_destroy_qp(server.qp.get()), EBUSY);
  EXPECT_EQ(ibv_detach_mcast(client.qp.get(), &group, 0), EINVAL);
  EXPECT_EQ(ibv_attach_mcast(End{pd.get()}.qp.get(), &group, 0), EINVAL);
  const ibv_gid host = address_of(server.qp.get()).gid;
  EXPECT_EQ(ibv_attach_mcast(server.qp.get(), &host, 0), EINVAL);
  ASSERT_EQ(ibv_detach_mcast(server.qp.get(), &group, 0), 0);
  EXPECT_EQ(ibv_destroy_qp(server.qp.release()), 0);
}

}  // namespace
}  // namespace verbena::test
