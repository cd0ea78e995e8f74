#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

struct NewQp : DeviceTest {
  End end{pd.get()};
  ibv_qp* qp = end.qp.get();
  ibv_qp_attr attr = connection_to(address_of(qp));
};

TEST_F(NewQp, TakesEachLimitAndRefusesOneMore) {
  ibv_device_attr device{};
  ASSERT_EQ(ibv_query_device(context.get(), &device), 0);
  const std::pair<std::uint32_t ibv_qp_cap::*, int> limits[]{
      {&ibv_qp_cap::max_send_wr, device.max_qp_wr},
      {&ibv_qp_cap::max_recv_wr, device.max_qp_wr},
      {&ibv_qp_cap::max_send_sge, device.max_sge},
      {&ibv_qp_cap::max_recv_sge, device.max_sge},
      {&ibv_qp_cap::max_inline_data, 512}};
  for (const auto& [field, limit] : limits) {
    ibv_qp_init_attr_ex request = qp_request(pd.get(), end.cq.get());
    request.cap.*field = limit;
    EXPECT_EQ(errno_of(ibv_create_qp_ex(context.get(), &request)), 0);
    request.cap.*field = limit + 1;
    EXPECT_EQ(errno_of(ibv_create_qp_ex(context.get(), &request)), EINVAL);
  }
  end.qp.reset();
  EXPECT_EQ(ibv_destroy_cq(end.cq.release()), 0) << "a failed create kept its hold on the CQ";
}

TEST_F(NewQp, RefusesAMissingOrForeignCqAndAnUnsupportedType) {
  ibv_qp_init_attr_ex request = qp_request(pd.get(), nullptr);
  EXPECT_EQ(errno_of(ibv_create_qp_ex(context.get(), &request)), EINVAL);

  const OpenDevice other;
  request = qp_request(other.pd.get(), end.cq.get());
  EXPECT_EQ(errno_of(ibv_create_qp_ex(other.context.get(), &request)), EINVAL);

  request = qp_request(pd.get(), end.cq.get());
  request.qp_type = IBV_QPT_RAW_PACKET;
  EXPECT_EQ(errno_of(ibv_create_qp_ex(context.get(), &request)), EOPNOTSUPP);
}

TEST_F(NewQp, EachStepNeedsEveryAttributeOfItsMaskAndNoOther) {
  EXPECT_EQ(move_to(qp, IBV_QPS_RTR, attr, to_rtr), EINVAL);
  for (const auto& [state, mask] :
       {std::pair{IBV_QPS_INIT, to_init}, {IBV_QPS_RTR, to_rtr}, {IBV_QPS_RTS, to_rts}}) {
    for (int bit = IBV_QP_STATE << 1; bit <= mask; bit <<= 1) {
      if (!(mask & bit)) continue;
      EXPECT_EQ(move_to(qp, state, attr, mask & ~bit), EINVAL) << state << " without " << bit;
    }
    EXPECT_EQ(move_to(qp, state, attr, mask | IBV_QP_QKEY), EINVAL);
    ASSERT_EQ(move_to(qp, state, attr, mask), 0);
  }
  EXPECT_EQ(end.attr().path_mtu, attr.path_mtu);
  EXPECT_EQ(end.attr().sq_psn, attr.sq_psn);
}

TEST_F(NewQp, ARefusedModifyChangesNothing) {
  ASSERT_EQ(move_to(qp, IBV_QPS_INIT, attr, to_init), 0);
  const auto try_with = [&](auto change) {
    ibv_qp_attr wrong = attr;
    change(wrong);
    return move_to(qp, IBV_QPS_RTR, wrong, to_rtr);
  };
  EXPECT_EQ(try_with([](auto& one) { one.max_dest_rd_atomic = 129; }), EINVAL);
  EXPECT_EQ(try_with([](auto& one) { one.ah_attr.is_global = 0; }), EINVAL);
  EXPECT_EQ(try_with([](auto& one) { one.ah_attr.grh.sgid_index = 15; }), ENODATA);
  EXPECT_EQ(try_with([](auto& one) { one.ah_attr.grh.dgid = {}; }), EINVAL);
  EXPECT_EQ(end.attr().qp_state, IBV_QPS_INIT);
  EXPECT_EQ(end.attr().dest_qp_num, 0);
}

TEST_F(NewQp, APeerOnAnotherHostNeedsNetdevAndIsToldSo) {
  ASSERT_EQ(move_to(qp, IBV_QPS_INIT, attr, to_init), 0);
  std::ranges::copy(Image{198, 19, 255, 254}, &attr.ah_attr.grh.dgid.raw[12]);
  testing::internal::CaptureStderr();
  EXPECT_EQ(move_to(qp, IBV_QPS_RTR, attr, to_rtr), ENETUNREACH);
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "verbena: 198.19.255.254 is not on this host; pass --netdev IF to reach the network\n");
}

TEST_F(NewQp, TakesReceivesFromInitAndSendsFromRts) {
  EXPECT_EQ(end.post_receive(), EINVAL);
  ASSERT_EQ(move_to(qp, IBV_QPS_INIT, attr, to_init), 0);
  EXPECT_EQ(end.post_receive(), 0);
  ASSERT_EQ(move_to(qp, IBV_QPS_RTR, attr, to_rtr), 0);
  EXPECT_EQ(end.post(send(end.memory.sge(0, 8))), EINVAL);
}

TEST_F(NewQp, APeerThatIsGoneUsesUpTheRetries) {
  attr = connection_to(address_of(End{pd.get()}.qp.get()));
  attr.timeout = 5;
  connect(qp, attr);
  EXPECT_THAT(end.run(send(end.memory.sge(0, 8))), completed(0, IBV_WC_RETRY_EXC_ERR));
  EXPECT_EQ(end.attr().qp_state, IBV_QPS_ERR);
}

using ConnectedQp = LoopbackTest;

TEST_F(ConnectedQp, WorksAgainAfterAnErrorAndAReset) {
  ASSERT_THAT(client.run(write(client.memory.sge(0, 8), {})), completed(0, IBV_WC_REM_ACCESS_ERR));
  ASSERT_EQ(move_to(client.qp.get(), IBV_QPS_RESET), 0);
  ASSERT_EQ(move_to(server.qp.get(), IBV_QPS_RESET), 0);
  connect(client, server);
  EXPECT_THAT(client.run(write(client.memory.sge(0, 8), server.remote())), completed(0));
}

TEST_F(ConnectedQp, DestroyTakesBackItsCompletionsAndAsyncEvents) {
  ASSERT_EQ(server.post_receive(), 0);
  ASSERT_EQ(client.post(write(client.memory.sge(0, 8), {})), 0);
  ASSERT_TRUE(becomes_readable(context->async_fd));
  server.qp.reset();

  set_nonblocking(context->async_fd);
  ibv_async_event event{};
  EXPECT_EQ(ibv_get_async_event(context.get(), &event), -1);
  EXPECT_EQ(errno, EAGAIN);
  ibv_wc completion{};
  EXPECT_EQ(ibv_poll_cq(server.cq.get(), 1, &completion), 0);
}

TEST_F(ConnectedQp, SqdHoldsRequestsAndLetsTheProgramChangeThePath) {
  ibv_qp* qp = client.qp.get();
  ASSERT_EQ(move_to(qp, IBV_QPS_SQD, {.en_sqd_async_notify = 1},
                    IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY),
            0);
  EXPECT_EQ(next_async_event(context.get()).event_type, IBV_EVENT_SQ_DRAINED);
  ASSERT_EQ(client.post(write(client.memory.sge(0, 8), server.remote())), 0);
  EXPECT_THAT(server.run(write(server.memory.sge(0, 8), client.remote(8))), completed(0));
  EXPECT_EQ(client.attr().sq_psn, server.attr().sq_psn - 1) << "the request has left";

  ibv_qp_attr attr = connection_to(address_of(server.qp.get(), 0), 0);
  attr.max_dest_rd_atomic = 64;
  ASSERT_EQ(move_to(qp, IBV_QPS_SQD, attr, IBV_QP_AV | IBV_QP_MAX_DEST_RD_ATOMIC), 0);
  ASSERT_EQ(move_to(qp, IBV_QPS_RTS), 0);
  EXPECT_THAT(client.completion(), completed(0));
  EXPECT_EQ(client.attr().ah_attr.grh.sgid_index, 0);
}

TEST_F(ConnectedQp, IsDrainingUntilWhatItHasStartedCompletes) {
  ASSERT_EQ(client.post(send(client.memory.sge(0, 8))), 0);
  ASSERT_EQ(move_to(client.qp.get(), IBV_QPS_SQD), 0);
  EXPECT_TRUE(client.attr().sq_draining);
  EXPECT_EQ(move_to(client.qp.get(), IBV_QPS_SQD, {.timeout = 9}, IBV_QP_TIMEOUT), EINVAL);

  ASSERT_EQ(server.post_receive(), 0);
  EXPECT_THAT(client.completion(), completed(0));
  EXPECT_FALSE(client.attr().sq_draining);
  EXPECT_FALSE(take_async_event(context.get())) << "nobody asked for the event";
}

TEST_F(NewQp, EachServiceRefusesTheOperationsThatItLacks) {
  const End uc{pd.get(), 8, IBV_QPT_UC};
  connect(uc.qp.get(), connection_to(address_of(uc.qp.get())));
  for (const ibv_wr_opcode opcode :
       {IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_WRITE, IBV_WR_SEND_WITH_INV})
    EXPECT_EQ(uc.post({opcode, {uc.memory.sge(0, 8)}, uc.remote()}), EINVAL) << opcode;

  ibv_qp_init_attr_ex request = qp_request(pd.get(), end.cq.get(), IBV_QPT_UD);
  request.send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE;
  EXPECT_EQ(errno_of(ibv_create_qp_ex(context.get(), &request)), EOPNOTSUPP);
}

}  // namespace
}  // namespace verbena::test
