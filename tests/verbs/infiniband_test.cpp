// These need --link-layer infiniband, so tests/system/test_infiniband.py runs them.

#include <arpa/inet.h>

#include <array>
#include <bit>
#include <span>

#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

using RawGid = std::array<std::uint8_t, 16>;

struct InfiniBand : DeviceTest {
  InfiniBand() {
    check(ibv_query_port(context.get(), 1, &port), "ibv_query_port");
    for (const End* end : {&client, &server}) connect(end->qp.get(), connection_to({}));
  }

  static ibv_wc carry(const End& from, End& to, ibv_ah* ah) {
    std::ranges::fill(to.memory.bytes, 0xee);
    check(to.post_receive(), "ibv_post_recv");
    from.run(send(from.memory.sge(8192, 13)).to(ah, to.qp->qp_num, common_qkey));
    return to.completion();
  }
  // Sends a datagram, and returns the completions of that and of an answer that is made from it.
  std::pair<ibv_wc, ibv_wc> exchange(ibv_ah_attr address) {
    ibv_wc wc =
        carry(client, server, own(ibv_create_ah(pd.get(), &address), "ibv_create_ah").get());
    const auto back = own(ibv_create_ah_from_wc(pd.get(), &wc, grh(), 1), "ibv_create_ah_from_wc");
    return {wc, carry(server, client, back.get())};
  }
  ibv_grh* grh() { return reinterpret_cast<ibv_grh*>(server.memory.bytes.data()); }

  ibv_port_attr port{};
  End client{pd.get(), 4, IBV_QPT_UD};
  End server{pd.get(), 4, IBV_QPT_UD};
};

TEST_F(InfiniBand, ThePortHasLidsAndAGidThatEndsInItsGuid) {
  EXPECT_EQ(port.link_layer, IBV_LINK_LAYER_INFINIBAND);
  EXPECT_TRUE(port.lid != 0 && port.sm_lid != 0 && port.flags == 0);
  ibv_gid_entry entry{};
  ASSERT_EQ(ibv_query_gid_ex(context.get(), 1, 0, &entry, 0), 0);
  EXPECT_EQ(entry.gid_type, IBV_GID_TYPE_IB);
  EXPECT_EQ(entry.gid.global.interface_id, ibv_get_device_guid(context->device));
}

TEST_F(InfiniBand, ADatagramWithoutAGrhLeavesItsPlaceUntouched) {
  const auto [there, back] = exchange({.dlid = port.lid, .sl = 5, .port_num = 1});
  for (const ibv_wc& wc : {there, back}) {
    EXPECT_EQ(wc.wc_flags, 0);
    EXPECT_EQ(wc.byte_len, 40 + 13);
    EXPECT_EQ(wc.slid, port.lid);
    EXPECT_EQ(wc.sl, 5);
  }
  EXPECT_THAT(std::span(server.memory.bytes).first(40), Each(0xee));
}

TEST_F(InfiniBand, AGrhHasTheGidsThatTheSenderUsed) {
  for (const std::uint8_t index : std::array<std::uint8_t, 2>{0, 1}) {
    const ibv_gid gid = address_of(server.qp.get(), index).gid;
    const auto [there, back] = exchange(
        {.grh = {gid, 0, index, 1, 0x68}, .dlid = port.lid, .is_global = 1, .port_num = 1});
    EXPECT_EQ(there.wc_flags & back.wc_flags, IBV_WC_GRH);
    EXPECT_EQ(there.slid, port.lid);
    EXPECT_EQ(ntohl(grh()->version_tclass_flow), 0x66800000);
    EXPECT_EQ(ntohs(grh()->paylen), 12 + 8 + 16 + 4);
    EXPECT_EQ(grh()->next_hdr, 0x1b);
    EXPECT_EQ(std::bit_cast<RawGid>(grh()->sgid), std::bit_cast<RawGid>(gid));
    EXPECT_EQ(std::bit_cast<RawGid>(grh()->dgid), std::bit_cast<RawGid>(gid));
  }
}

TEST_F(InfiniBand, AGroupNeedsAMulticastLid) {
  const ibv_gid group{{0xff, 0x12, 0x40, 0x1b}};
  EXPECT_EQ(ibv_attach_mcast(server.qp.get(), &group, 0), EINVAL);
  ASSERT_EQ(ibv_attach_mcast(server.qp.get(), &group, 0xc001), 0);
  ibv_ah_attr address{.grh = {group}, .dlid = 0xc001, .is_global = 1, .port_num = 1};
  const auto ah = own(ibv_create_ah(pd.get(), &address), "ibv_create_ah");
  ASSERT_EQ(server.post_receive(), 0);
  client.run(send(client.memory.sge(0, 8)).to(ah.get(), 0xffffff, common_qkey));
  const ibv_wc wc = server.completion();
  EXPECT_TRUE(wc.wc_flags == IBV_WC_GRH && wc.slid == port.lid);
  EXPECT_EQ(std::bit_cast<RawGid>(grh()->dgid), std::bit_cast<RawGid>(group));
  EXPECT_EQ(ibv_detach_mcast(server.qp.get(), &group, 0xc001), 0);
}

TEST_F(InfiniBand, AConnectedReceiveHasThePeersLid) {
  const End end{pd.get()};
  ibv_qp_attr attr = connection_to(address_of(end.qp.get()));
  attr.ah_attr = {.dlid = port.lid, .sl = 3, .port_num = 1};
  connect(end.qp.get(), attr);
  ASSERT_EQ(end.post_receive(), 0);
  ibv_wc wc = end.run(send(end.memory.sge(8192, 8)));
  if (wc.opcode != IBV_WC_RECV) wc = end.completion();
  EXPECT_TRUE(wc.opcode == IBV_WC_RECV && wc.slid == port.lid && wc.sl == 3);
}

TEST_F(InfiniBand, ALidThatNoPortCanHaveIsRefused) {
  for (const std::uint16_t lid : std::array<std::uint16_t, 2>{0, 0xc000}) {
    ibv_ah_attr address{.dlid = lid, .port_num = 1};
    EXPECT_EQ(errno_of(ibv_create_ah(pd.get(), &address)), EINVAL);
  }
}

}  // namespace
}  // namespace verbena::test
