#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

// The server's windows expose bytes 16 to 31 of an MR that grants no remote access itself.
struct Window : LoopbackTest {
  ibv_mw_bind_info part(unsigned access = IBV_ACCESS_REMOTE_WRITE) const {
    return {region.mr.get(), region.address(16), 16, access};
  }
  ibv_wc bind_type_1(const ibv_mw_bind_info& info) {
    ibv_mw_bind request{0, IBV_SEND_SIGNALED, info};
    check(ibv_bind_mw(server.qp.get(), type_1.get(), &request), "ibv_bind_mw");
    return server.completion();
  }
  Request bind_type_2(const ibv_mw_bind_info& info) const {
    return Request{IBV_WR_BIND_MW, {}}.with([&](ibv_send_wr& wr) {
      wr.bind_mw = {type_2.get(), key_2, info};
    });
  }
  Request invalidating(ibv_wr_opcode opcode) const {
    return Request{opcode, {}}.with([&](ibv_send_wr& wr) { wr.invalidate_rkey = key_2; });
  }
  // Returns whether a WRITE to `remote` is allowed. It then reconnects, since a remote access error
  // ends the connection.
  bool grants(Remote remote, std::size_t length = 16) {
    const ibv_wc_status status = client.run(write(client.memory.sge(0, length), remote)).status;
    EXPECT_THAT(status, testing::AnyOf(IBV_WC_SUCCESS, IBV_WC_REM_ACCESS_ERR));
    reconnect();
    return status == IBV_WC_SUCCESS;
  }
  void reconnect() {
    for (const End* end : {&client, &server}) check(move_to(end->qp.get(), IBV_QPS_RESET), "reset");
    connect(client, server);
  }

  Region region{pd.get(), 64, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND};
  Owned<ibv_mw> type_1 = own(ibv_alloc_mw(pd.get(), IBV_MW_TYPE_1), "ibv_alloc_mw");
  Owned<ibv_mw> type_2 = own(ibv_alloc_mw(pd.get(), IBV_MW_TYPE_2), "ibv_alloc_mw");
  const std::uint32_t key_2 = ibv_inc_rkey(type_2->rkey);
};

TEST_F(Window, GrantsItsRangeAndRightsAndNoMore) {
  EXPECT_FALSE(grants({region.address(16), type_1->rkey}));
  ASSERT_THAT(bind_type_1(part()), AllOf(completed(0), Field(&ibv_wc::opcode, IBV_WC_BIND_MW)));
  std::ranges::fill(client.memory.bytes, 7);
  EXPECT_TRUE(grants({region.address(16), type_1->rkey}));
  EXPECT_FALSE(grants({region.address(15), type_1->rkey}));
  EXPECT_FALSE(grants({region.address(17), type_1->rkey}));
  EXPECT_EQ(std::ranges::count(region.bytes, 7), 16);
  EXPECT_THAT(client.run(send({region.address(16), 8, type_1->rkey})),
              completed(0, IBV_WC_LOC_PROT_ERR))
      << "a window has no L_Key";
  reconnect();
  ASSERT_THAT(bind_type_1(part(IBV_ACCESS_REMOTE_READ)), completed(0));
  EXPECT_FALSE(grants({region.address(16), type_1->rkey}));
}

TEST_F(Window, OfType1LosesItsOldKeyWhenItIsBoundAgainAndHoldsItsRegion) {
  ASSERT_THAT(bind_type_1(part()), completed(0));
  const std::uint32_t old_key = type_1->rkey;
  ASSERT_THAT(bind_type_1(part()), completed(0));
  EXPECT_FALSE(grants({region.address(16), old_key}));
  EXPECT_EQ(ibv_dereg_mr(region.mr.get()), EBUSY);
  EXPECT_TRUE(grants({region.address(16), type_1->rkey}));

  ASSERT_THAT(bind_type_1({region.mr.get()}), completed(0));
  EXPECT_FALSE(grants({region.address(16), type_1->rkey}));
  EXPECT_EQ(ibv_dereg_mr(region.mr.release()), 0);
}

TEST_F(Window, OfType2ServesOnlyItsQpUntilEitherEndInvalidatesIt) {
  ASSERT_THAT(server.run(bind_type_2(part(IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_ZERO_BASED))),
              completed(0));
  EXPECT_TRUE(grants({0, key_2}));
  EXPECT_THAT(server.run(write(server.memory.sge(0, 8), {0, key_2})),
              completed(0, IBV_WC_REM_ACCESS_ERR));
  reconnect();
  ASSERT_THAT(server.run(invalidating(IBV_WR_LOCAL_INV)), completed(0));
  EXPECT_FALSE(grants({0, key_2}));

  ASSERT_EQ(post_extended(server.qp.get(), bind_type_2(part()).get()), 0);
  ASSERT_THAT(server.completion(), completed(0));
  ASSERT_EQ(server.post_receive(), 0);
  ASSERT_THAT(client.run(invalidating(IBV_WR_SEND_WITH_INV)), completed(0));
  const ibv_wc wc = server.completion();
  EXPECT_EQ(wc.wc_flags, IBV_WC_WITH_INV);
  EXPECT_EQ(wc.invalidated_rkey, key_2);
  EXPECT_FALSE(grants({region.address(16), key_2}));
}

TEST_F(Window, EndsWithItsDeallocationThoughTheKeyWasInUse) {
  ASSERT_THAT(server.run(bind_type_2(part())), completed(0));
  ASSERT_TRUE(grants({region.address(16), key_2}));
  type_2.reset();
  EXPECT_FALSE(grants({region.address(16), key_2}));
  EXPECT_EQ(ibv_dereg_mr(region.mr.release()), 0);
}

TEST_F(Window, ABindThatBreaksARuleFails) {
  const Region read_only{pd.get(), 64, IBV_ACCESS_MW_BIND};
  for (const ibv_mw_bind_info& wrong : std::vector<ibv_mw_bind_info>{
           {region.mr.get(), region.address(60), 5},
           {server.memory.mr.get(), server.memory.address(), 8},
           {read_only.mr.get(), read_only.address(), 8, IBV_ACCESS_REMOTE_WRITE},
           {region.mr.get(), region.address(), 0}}) {
    EXPECT_THAT(server.run(bind_type_2(wrong)), completed(0, IBV_WC_MW_BIND_ERR));
    reconnect();
  }
  ASSERT_THAT(server.run(bind_type_2(part())), completed(0));
  EXPECT_THAT(server.run(bind_type_2(part())), completed(0, IBV_WC_MW_BIND_ERR));
  EXPECT_EQ(
      server.post(bind_type_2(part()).with([&](ibv_send_wr& wr) { wr.bind_mw.mw = type_1.get(); })),
      EINVAL);
}

TEST_F(Window, AQueuedBindFailsIfItsRegionHasGone) {
  ASSERT_EQ(move_to(server.qp.get(), IBV_QPS_SQD), 0);
  ASSERT_EQ(server.post(bind_type_2(part())), 0);
  ASSERT_EQ(ibv_dereg_mr(region.mr.release()), 0);
  ASSERT_EQ(move_to(server.qp.get(), IBV_QPS_RTS), 0);
  EXPECT_THAT(server.completion(), completed(0, IBV_WC_MW_BIND_ERR));
}

}  // namespace
}  // namespace verbena::test
