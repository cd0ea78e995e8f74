// A system test runs this with a --fault that fails the first call of each verb, and reads the
// output. The second call of each verb must succeed.

#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

// `call` returns 0 or an errno.
template <class Call>
void twice(const char* verb, Call call) {
  fmt::print("{} fails with {}\n", verb, call());
  check(call(), verb);
}

template <class Create>
auto made_twice(const char* verb, Create create) {
  fmt::print("{} fails with {}\n", verb, errno_of(create()));
  return own(create(), verb);
}

template <class T>
void destroy_twice(const char* verb, int (*destroy)(T*), Owned<T> object) {
  twice(verb, [&] { return destroy(object.get()); });
  (void)object.release();
}

void query_twice(ibv_context* context) {
  ibv_device_attr device{};
  ibv_port_attr port{};
  ibv_values_ex values{IBV_VALUES_MASK_RAW_CLOCK};
  twice("query_device", [&] { return ibv_query_device(context, &device); });
  twice("query_port", [&] { return ibv_query_port(context, 1, &port); });
  twice("query_rt_values", [&] { return ibv_query_rt_values_ex(context, &values); });
}

void use_domains_twice(ibv_pd* pd, ibv_cq* cq) {
  ibv_context* context = pd->context;
  ibv_td_init_attr of_td{};
  destroy_twice("dealloc_td", ibv_dealloc_td,
                made_twice("alloc_td", [&] { return ibv_alloc_td(context, &of_td); }));
  ibv_parent_domain_init_attr of_parent{pd};
  destroy_twice("dealloc_pd", ibv_dealloc_pd, made_twice("alloc_parent_domain", [&] {
                  return ibv_alloc_parent_domain(context, &of_parent);
                }));

  auto xrcd = made_twice("open_xrcd", [&] { return open_xrcd(context); });
  {
    const Owned<ibv_srq> srq = create_xrc_srq(pd, xrcd.get(), cq);
    std::uint32_t number = 0;
    twice("get_srq_num", [&] { return ibv_get_srq_num(srq.get(), &number); });
    const Owned<ibv_qp> qp = create_xrc_receive_qp(xrcd.get());
    ibv_qp_open_attr of_qp{IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
                           qp->qp_num, xrcd.get(), nullptr, IBV_QPT_XRC_RECV};
    made_twice("open_qp", [&] { return ibv_open_qp(context, &of_qp); });
  }
  destroy_twice("close_xrcd", ibv_close_xrcd, std::move(xrcd));
}

void use_memory_twice(ibv_pd* pd, ibv_mr* mr, ibv_qp* qp) {
  ibv_sge range{reinterpret_cast<std::uintptr_t>(mr->addr), 8, mr->lkey};
  twice("rereg_mr", [&] {
    const int access = IBV_ACCESS_ON_DEMAND | IBV_ACCESS_MW_BIND;
    return ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, access) ? errno : 0;
  });
  twice("advise_mr",
        [&] { return ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, &range, 1); });

  auto window = made_twice("alloc_mw", [&] { return ibv_alloc_mw(pd, IBV_MW_TYPE_1); });
  ibv_mw_bind bind{.bind_info = {mr, range.addr, 8, IBV_ACCESS_REMOTE_READ}};
  twice("bind_mw", [&] { return ibv_bind_mw(qp, window.get(), &bind); });
  destroy_twice("dealloc_mw", ibv_dealloc_mw, std::move(window));

  ibv_alloc_dm_attr of_dm{64};
  auto dm = made_twice("alloc_dm", [&] { return ibv_alloc_dm(pd->context, &of_dm); });
  destroy_twice("dereg_mr", ibv_dereg_mr, made_twice("reg_dm_mr", [&] {
                  return ibv_reg_dm_mr(pd, dm.get(), 0, 64, IBV_ACCESS_ZERO_BASED);
                }));
  destroy_twice("free_dm", ibv_free_dm, std::move(dm));
  made_twice("alloc_null_mr", [&] { return ibv_alloc_null_mr(pd); });
}

void use_srq_twice(ibv_pd* pd) {
  ibv_srq_init_attr request{.attr = {4, 1}};
  auto srq = made_twice("create_srq", [&] { return ibv_create_srq(pd, &request); });
  twice("query_srq", [&] { return ibv_query_srq(srq.get(), &request.attr); });
  twice("modify_srq", [&] { return ibv_modify_srq(srq.get(), &request.attr, IBV_SRQ_LIMIT); });
  twice("post_srq_recv", [&] { return post_receive(srq.get(), {}); });
  destroy_twice("destroy_srq", ibv_destroy_srq, std::move(srq));
}

void use_datagrams_twice(ibv_pd* pd, ibv_cq* cq) {
  auto request = qp_request(pd, cq, IBV_QPT_UD);
  auto qp = made_twice("create_qp", [&] { return ibv_create_qp_ex(pd->context, &request); });
  ibv_ah_attr address = connection_to(address_of(qp.get())).ah_attr;
  destroy_twice("destroy_ah", ibv_destroy_ah,
                made_twice("create_ah", [&] { return ibv_create_ah(pd, &address); }));
  const ibv_gid group{.raw = {0xff, 0x0e, 1}};
  twice("attach_mcast", [&] { return ibv_attach_mcast(qp.get(), &group, 0); });
  twice("detach_mcast", [&] { return ibv_detach_mcast(qp.get(), &group, 0); });
  destroy_twice("destroy_qp", ibv_destroy_qp, std::move(qp));
}

// A refused request must be reported in `bad_wr`, and must not have been posted.
void send_twice(ibv_qp* qp) {
  ibv_qp_attr attr = connection_to(address_of(qp));
  ibv_qp_init_attr init{};
  twice("modify_qp", [&] { return move_to(qp, IBV_QPS_RESET); });
  connect(qp, attr);
  twice("query_qp", [&] { return ibv_query_qp(qp, &attr, 0, &init); });

  ibv_recv_wr receive{};
  ibv_recv_wr* bad_receive = nullptr;
  twice("post_recv", [&] { return ibv_post_recv(qp, &receive, &bad_receive); });
  EXPECT_EQ(bad_receive, &receive);
  Request request = Request{IBV_WR_SEND, {}}.flags(0);
  ibv_send_wr* bad_send = nullptr;
  twice("post_send", [&] { return ibv_post_send(qp, request.get(), &bad_send); });
  EXPECT_EQ(bad_send, request.get());

  ibv_wc unused{};
  twice("poll_cq", [&] { return -ibv_poll_cq(qp->recv_cq, 0, &unused); });
  EXPECT_EQ(next_completion(qp->recv_cq).opcode, IBV_WC_RECV);
  ASSERT_EQ(ibv_post_send(qp, Request{IBV_WR_RDMA_WRITE, {}}.get(), &bad_send), 0);
  EXPECT_EQ(next_completion(qp->send_cq).opcode, IBV_WC_RDMA_WRITE);
}

TEST(UnderFaults, EachVerbFailsOnceAndThenWorks) {
  const auto context = made_twice("open_device", []() -> ibv_context* {
    try {
      return open_device().release();
    } catch (const std::system_error& error) {
      errno = error.code().value();
      return nullptr;
    }
  });
  query_twice(context.get());
  const auto pd = made_twice("alloc_pd", [&] { return ibv_alloc_pd(context.get()); });
  const auto channel =
      made_twice("create_comp_channel", [&] { return ibv_create_comp_channel(context.get()); });
  auto cq = made_twice("create_cq",
                       [&] { return ibv_create_cq(context.get(), 8, nullptr, channel.get(), 0); });
  twice("resize_cq", [&] { return ibv_resize_cq(cq.get(), 16); });

  use_srq_twice(pd.get());
  use_datagrams_twice(pd.get(), cq.get());
  use_domains_twice(pd.get(), cq.get());
  {
    std::uint64_t word = 0;
    const auto mr = made_twice("reg_mr", [&] { return ibv_reg_mr(pd.get(), &word, 8, 0); });
    const Owned<ibv_qp> qp = create_qp(qp_request(pd.get(), cq.get()));
    send_twice(qp.get());
    use_memory_twice(pd.get(), mr.get(), qp.get());
  }
  twice("req_notify_cq", [&] { return ibv_req_notify_cq(cq.get(), 0); });
  destroy_twice("destroy_cq", ibv_destroy_cq, std::move(cq));
}

TEST(UnderFaults, TheExtendedPostAndPollFailToo) {
  const OpenDevice device;
  const End end{device.pd.get()};
  connect(end.qp.get(), connection_to(address_of(end.qp.get())));
  twice("post_send", [&] {
    return post_extended(end.qp.get(), Request{IBV_WR_RDMA_WRITE, {}}.get());
  });

  ibv_cq_init_attr_ex request{.cqe = 1};
  const auto cq = own(ibv_create_cq_ex(device.context.get(), &request), "ibv_create_cq_ex");
  ibv_poll_cq_attr none{};
  fmt::print("poll_cq fails with {}\n", ibv_start_poll(cq.get(), &none));
  EXPECT_EQ(ibv_start_poll(cq.get(), &none), ENOENT);
}

}  // namespace
}  // namespace verbena::test
