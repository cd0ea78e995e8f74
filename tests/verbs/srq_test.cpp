#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

// Two connections whose servers share an SRQ. The SRQ has its own PD, which the keys of its
// receives belong to.
struct Srq : DeviceTest {
  Srq() {
    for (int i = 0; i < 2; ++i) connect(clients[i], servers[i]);
  }

  void post(std::uint64_t id) const {
    ASSERT_EQ(post_receive(srq.get(), buffer.sge(0, 64), id), 0);
  }
  ibv_wc deliver(int index) {
    EXPECT_THAT(clients[index].run({IBV_WR_SEND, {clients[index].memory.sge(0, 8)}}), completed(0));
    return servers[index].completion();
  }
  int modify(int mask, ibv_srq_attr attr) const { return ibv_modify_srq(srq.get(), &attr, mask); }
  ibv_srq_attr attr() const {
    ibv_srq_attr attr{};
    check(ibv_query_srq(srq.get(), &attr), "ibv_query_srq");
    return attr;
  }

  Owned<ibv_pd> own_pd = own(ibv_alloc_pd(context.get()), "ibv_alloc_pd");
  Region buffer{own_pd.get(), 64};
  Owned<ibv_srq> srq = create_srq(own_pd.get(), 4);
  End clients[2]{End{pd.get()}, End{pd.get()}};
  End servers[2]{End{pd.get(), 64, IBV_QPT_RC, srq.get()},
                 End{pd.get(), 64, IBV_QPT_RC, srq.get()}};
};

TEST_F(Srq, GivesItsReceivesInOrderToWhicheverQpNeedsOne) {
  for (int id = 0; id < 4; ++id) post(id);
  EXPECT_EQ(post_receive(srq.get(), {}), ENOMEM);
  for (int id = 0; id < 4; ++id)
    EXPECT_THAT(deliver(id % 2),
                AllOf(completed(id), Field(&ibv_wc::qp_num, servers[id % 2].qp->qp_num)));
  EXPECT_EQ(servers[0].post_receive(), EINVAL);
  EXPECT_EQ(ibv_destroy_srq(srq.get()), EBUSY);
}

TEST_F(Srq, RaisesItsLimitOnceWhenItFallsBelow) {
  for (int id = 0; id < 4; ++id) post(id);
  ASSERT_EQ(modify(IBV_SRQ_LIMIT, {.srq_limit = 3}), 0);
  deliver(0);
  EXPECT_FALSE(take_async_event(context.get()));
  deliver(0);
  const ibv_async_event event = next_async_event(context.get());
  EXPECT_EQ(event.event_type, IBV_EVENT_SRQ_LIMIT_REACHED);
  EXPECT_EQ(event.element.srq, srq.get());
  deliver(0);
  EXPECT_FALSE(take_async_event(context.get()));
  EXPECT_EQ(attr().srq_limit, 0);
}

TEST_F(Srq, ResizeKeepsTheReceivesOfAWrappedRingAndARefusalChangesNothing) {
  for (int id = 0; id < 4; ++id) post(id);
  for (int id = 0; id < 2; ++id) deliver(0);
  for (int id = 4; id < 6; ++id) post(id);
  EXPECT_EQ(modify(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT, {.max_wr = 3, .srq_limit = 1}), EINVAL);
  EXPECT_EQ(modify(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT, {.max_wr = 8, .srq_limit = 9}), EINVAL);
  EXPECT_EQ(attr().max_wr, 4);
  EXPECT_EQ(attr().srq_limit, 0);

  ASSERT_EQ(modify(IBV_SRQ_MAX_WR, {.max_wr = 8}), 0);
  for (int id = 6; id < 10; ++id) post(id);
  for (int id = 2; id < 10; ++id) EXPECT_THAT(deliver(1), completed(id));
}

TEST_F(Srq, AFailedQpSaysThatItTakesNoMoreAndLeavesTheReceivesToTheOthers) {
  post(1);
  ASSERT_EQ(move_to(servers[0].qp.get(), IBV_QPS_ERR), 0);
  const ibv_async_event event = next_async_event(context.get());
  EXPECT_EQ(event.event_type, IBV_EVENT_QP_LAST_WQE_REACHED);
  EXPECT_EQ(event.element.qp, servers[0].qp.get());
  EXPECT_THAT(deliver(1), completed(1));
}

}  // namespace
}  // namespace verbena::test
