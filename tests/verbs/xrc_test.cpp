#include <sys/mman.h>
#include <unistd.h>

#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

// An XRC SRQ, with a PD, a CQ and memory of its own.
struct Inbox {
  Inbox(ibv_context* context, ibv_xrcd* xrcd, int cq_size = 16)
      : pd{own(ibv_alloc_pd(context), "ibv_alloc_pd")},
        cq{own(ibv_create_cq(context, cq_size, nullptr, nullptr, 0), "ibv_create_cq")},
        memory{pd.get(), 64},
        srq{create_xrc_srq(pd.get(), xrcd, cq.get())},
        number{number_of(srq.get())} {}

  Owned<ibv_pd> pd;
  Owned<ibv_cq> cq;
  Region memory;
  Owned<ibv_srq> srq;
  std::uint32_t number;
};

struct Xrc : DeviceTest {
  Xrc() {
    connect(client.qp.get(), connection_to(address_of(target.get())));
    connect(target.get(), connection_to(address_of(client.qp.get())));
  }
  ~Xrc() override { close(file); }

  ibv_wc send_to(const Inbox& to) const {
    if (to.srq) check(post_receive(to.srq.get(), to.memory.sge(0, 64)), "post");
    return client.run(send(client.memory.sge(0, 8)).to_srq(to.number));
  }
  ibv_qp* open_target(ibv_xrcd* domain) const {
    ibv_qp_open_attr request{IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
                             qpn, domain, nullptr, IBV_QPT_XRC_RECV};
    return ibv_open_qp(domain->context, &request);
  }

  int file = memfd_create("xrc", 0);
  Owned<ibv_xrcd> xrcd = own(open_xrcd(context.get(), file), "ibv_open_xrcd");
  Inbox inbox{context.get(), xrcd.get()};
  Owned<ibv_qp> target = create_xrc_receive_qp(xrcd.get());
  std::uint32_t qpn = target->qp_num;
  End client{pd.get(), 16, IBV_QPT_XRC_SEND};
};

TEST_F(Xrc, EachRequestChoosesItsSrqAndWithItThePd) {
  const Inbox other{context.get(), xrcd.get()};
  for (const Inbox* one : {&std::as_const(inbox), &other, &std::as_const(inbox)}) {
    ASSERT_THAT(send_to(*one), completed(0));
    EXPECT_EQ(next_completion(one->cq.get()).qp_num, qpn);
  }
  const Remote memory{other.memory.address(), other.memory.mr->rkey};
  EXPECT_THAT(client.run(read(client.memory.sge(0, 8), memory).to_srq(other.number)), completed(0));
  EXPECT_THAT(client.run(read(client.memory.sge(0, 8), memory).to_srq(inbox.number)),
              completed(0, IBV_WC_REM_ACCESS_ERR));
}

TEST_F(Xrc, OneInodeIsOneDomainInEveryContext) {
  const OpenDevice second;
  const auto same = own(open_xrcd(second.context.get(), file, 0), "ibv_open_xrcd");
  EXPECT_THAT(send_to({second.context.get(), same.get()}), completed(0));
  EXPECT_EQ(errno_of(open_xrcd(context.get(), file, O_CREAT | O_EXCL)), EINVAL);

  const auto nameless = own(open_xrcd(context.get()), "ibv_open_xrcd");
  EXPECT_EQ(errno_of(open_target(nameless.get())), EINVAL);
  EXPECT_THAT(send_to({context.get(), nameless.get()}), completed(0, IBV_WC_REM_INV_REQ_ERR));
}

TEST_F(Xrc, ADomainIsBusyWhileItsObjectsLiveAndGoesWithItsLastOpening) {
  EXPECT_EQ(ibv_close_xrcd(xrcd.get()), EBUSY);
  target.reset();
  inbox.srq.reset();
  ASSERT_EQ(ibv_close_xrcd(xrcd.release()), 0);
  EXPECT_EQ(errno_of(open_xrcd(context.get(), file, 0)), EAGAIN);
  EXPECT_EQ(errno_of(open_xrcd(context.get(), 1 << 30)), EBADF);
}

TEST_F(Xrc, AReceiveQpLivesUntilItsLastOpenerGoesAndTellsEachOfItsEvents) {
  auto second = own(open_target(xrcd.get()), "ibv_open_qp");
  auto third = own(open_target(xrcd.get()), "ibv_open_qp");
  target.reset();
  EXPECT_THAT(send_to(inbox), completed(0));

  inbox.srq.reset();  // The receive QP still has this SRQ in its cache.
  EXPECT_THAT(send_to(inbox), completed(0, IBV_WC_REM_INV_REQ_ERR));
  EXPECT_EQ(next_async_event(context.get()).element.qp, second.get());
  EXPECT_EQ(next_async_event(context.get()).element.qp, third.get());
  second.reset();
  third.reset();
  EXPECT_EQ(errno_of(open_target(xrcd.get())), EINVAL);
}

TEST_F(Xrc, AReceiveQpShowsThePdThatItWasGiven) {
  ibv_qp_init_attr_ex request{.qp_type = IBV_QPT_XRC_RECV,
                              .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD,
                              .pd = pd.get(),
                              .xrcd = xrcd.get()};
  EXPECT_EQ(create_qp(request)->pd, pd.get());
}

TEST_F(Xrc, EachHalfRefusesTheOthersRequests) {
  EXPECT_EQ(client.post_receive(), EINVAL);
  ibv_send_wr* bad = nullptr;
  EXPECT_EQ(ibv_post_send(target.get(), Request{IBV_WR_SEND, {}}.get(), &bad), EINVAL);
  ibv_qp_init_attr_ex request = qp_request(pd.get(), client.cq.get(), IBV_QPT_RC, inbox.srq.get());
  EXPECT_EQ(errno_of(ibv_create_qp_ex(context.get(), &request)), EINVAL);
}

TEST_F(Xrc, AnOverrunOfItsCqFailsTheSrq) {
  const Inbox small{context.get(), xrcd.get(), 1};
  ASSERT_THAT(send_to(small), completed(0));
  ASSERT_EQ(post_receive(small.srq.get(), small.memory.sge(0, 64)), 0);
  ASSERT_EQ(client.post(send(client.memory.sge(0, 8)).to_srq(small.number)), 0);
  for (const ibv_event_type type : {IBV_EVENT_CQ_ERR, IBV_EVENT_SRQ_ERR, IBV_EVENT_QP_FATAL})
    EXPECT_EQ(next_async_event(context.get()).event_type, type);
  EXPECT_EQ(post_receive(small.srq.get(), {}), EINVAL);
}

}  // namespace
}  // namespace verbena::test
