#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

struct Post : LoopbackTest {
  Request small_write(std::uint64_t id) {
    return write(client.memory.sge(0, 8), server.remote()).id(id);
  }
};

TEST_F(Post, BadWrPointsAtTheRefusedRequestAndThoseBeforeItRun) {
  Request good = small_write(1);
  Request bad{IBV_WR_SEND,
              std::vector(client.attr().cap.max_send_sge + 1, client.memory.sge(0, 1))};
  Request never = small_write(3);
  good.get()->next = bad.get();
  bad.get()->next = never.get();

  ibv_send_wr* refused = nullptr;
  EXPECT_EQ(ibv_post_send(client.qp.get(), good.get(), &refused), EINVAL);
  EXPECT_EQ(refused, bad.get());
  EXPECT_THAT(client.completion(), completed(1));
  EXPECT_THAT(client.run(small_write(4)), completed(4));
}

TEST_F(Post, RefusesRequestsThatCannotBe) {
  const auto inline_bytes = client.attr().cap.max_inline_data;
  EXPECT_EQ(client.post(send(client.memory.sge(0, inline_bytes + 1)).flags(IBV_SEND_INLINE)),
            EINVAL);
  EXPECT_EQ(client.post(read(client.memory.sge(0, 8), {}).flags(IBV_SEND_INLINE)), EINVAL);
  EXPECT_EQ(client.post(fetch_add(client.memory.sge(0, 4), {}, 1)), EINVAL);
  EXPECT_EQ(client.post(send(client.memory.sge(0, (1U << 31) + 1))), EINVAL);
  EXPECT_EQ(client.post({IBV_WR_TSO, {}}), EINVAL);
}

TEST_F(Post, AFullQueueAnswersEnomem) {
  const ibv_qp_cap cap = client.attr().cap;
  for (std::uint32_t i = 0; i < cap.max_recv_wr; ++i) ASSERT_EQ(client.post_receive(), 0);
  EXPECT_EQ(client.post_receive(), ENOMEM);
  // The server has no receive, so these stay queued.
  for (std::uint32_t i = 0; i < cap.max_send_wr; ++i) ASSERT_EQ(client.post({IBV_WR_SEND, {}}), 0);
  EXPECT_EQ(client.post({IBV_WR_SEND, {}}), ENOMEM);
}

TEST_F(Post, ASendWaitsForTheReceive) {
  ASSERT_EQ(client.post(send(client.memory.sge(0, 8))), 0);
  ASSERT_THAT(server.run(write(server.memory.sge(0, 8), client.remote(8))), completed(0));
  ASSERT_EQ(server.post_receive(8, 5), 0);
  EXPECT_THAT(server.completion(), completed(5));
  EXPECT_THAT(client.completion(), completed(0));
}

// New posts are batched while a polling program keeps many requests outstanding.
struct Stream : Post {
  static constexpr std::uint64_t length = 13;

  void SetUp() override {
    ASSERT_EQ(ibv_req_notify_cq(server.cq.get(), 0), 0);
    ASSERT_EQ(server.post_receive(8, 5), 0);
    ASSERT_THAT(client.run(small_write(0)), completed(0));
    for (std::uint64_t id = 1; id < length; ++id) ASSERT_EQ(client.post(small_write(id)), 0);
    ASSERT_EQ(client.post(send(client.memory.sge(0, 8)).id(length)), 0);
  }
};

TEST_F(Stream, ItsEndLeavesThoughTheProgramNeverCallsAgain) {
  ASSERT_TRUE(becomes_readable(server.channel->fd));
  for (std::uint64_t id = 1; id <= length; ++id) EXPECT_THAT(client.completion(), completed(id));
}

TEST_F(Stream, ItsEndLeavesBeforeTheQpIsDestroyed) {
  client.qp.reset();
  EXPECT_THAT(server.completion(), completed(5));
}

TEST_F(Post, AnExtendedBatchIsPostedWholeOrNotAtAll) {
  Request good = small_write(1);
  Request bad = fetch_add(client.memory.sge(0, 4), server.remote(), 1);
  good.get()->next = bad.get();
  EXPECT_EQ(post_extended(client.qp.get(), good.get()), EINVAL);

  ibv_qp_ex* extended = ibv_qp_to_qp_ex(client.qp.get());
  ibv_wr_start(extended);
  ibv_wr_rdma_write(extended, server.remote().rkey, server.remote().address);
  ibv_wr_abort(extended);

  ASSERT_EQ(post_extended(client.qp.get(), small_write(3).get()), 0);
  EXPECT_THAT(client.completion(), completed(3));
}

TEST_F(Post, ExtendedInlineDataIsCopiedByItsSetter) {
  ibv_qp_ex* extended = ibv_qp_to_qp_ex(client.qp.get());
  std::uint8_t byte = 7;
  ibv_wr_start(extended);
  extended->wr_id = 0;
  extended->wr_flags = IBV_SEND_SIGNALED;
  ibv_wr_send(extended);
  ibv_wr_set_inline_data(extended, &byte, 1);
  byte = 8;
  ASSERT_EQ(server.post_receive(), 0);
  ASSERT_EQ(ibv_wr_complete(extended), 0);
  ASSERT_THAT(server.completion(), completed(0));
  EXPECT_EQ(server.memory.bytes[0], 7);
}

}  // namespace
}  // namespace verbena::test
