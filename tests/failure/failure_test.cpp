// Fails the first, second, ... nth allocation or system call of each verb in turn.

#include <filesystem>
#include <functional>

#include "injector/injector.hpp"
#include "support/cm.hpp"
#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

int steps_until_failure = 0;
const char* failed_step = nullptr;

bool count_down(const char* step) {
  if (--steps_until_failure != 0) return false;
  failed_step = step;
  return true;
}

std::pair<std::ptrdiff_t, std::ptrdiff_t> allocations_and_descriptors() {
  const auto descriptors = std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
  return {injector::live_allocations(), descriptors};
}

// The objects that a verb needs, on a device that is reopened for each injected failure.
struct Stage : OpenDevice {
  End end{pd.get()};
  End datagram{pd.get(), 4, IBV_QPT_UD};
  Owned<ibv_srq> srq = create_srq(pd.get(), 4);
  Owned<ibv_xrcd> xrcd = own(open_xrcd(context.get()), "ibv_open_xrcd");
  Owned<ibv_qp> xrc_qp = create_xrc_receive_qp(xrcd.get());
  Owned<ibv_mr> mr = own(ibv_reg_mr(pd.get(), this, 8, 0), "ibv_reg_mr");
  Owned<ibv_dm> dm = [&] {
    ibv_alloc_dm_attr request{64};
    return own(ibv_alloc_dm(context.get(), &request), "ibv_alloc_dm");
  }();
  ibv_qp_attr to_itself = connection_to(address_of(end.qp.get()));
};

// Calls a verb and returns 0 or an errno. It leaves no object behind. After an injected failure it
// is called again, and must then succeed.
using Attempt = std::function<int()>;

// Runs `attempt`, and makes its `step`th allocation or system call fail. Returns true if the
// attempt got as far as that step.
bool fail_step(int step, const Attempt& attempt) {
  testing::internal::CaptureStderr();
  steps_until_failure = step;
  failed_step = nullptr;
  injector::set_judge(count_down);
  const int error = attempt();
  injector::set_judge(nullptr);
  const std::string said = testing::internal::GetCapturedStderr();

  SCOPED_TRACE(fmt::format("step {}, {}", step, failed_step ? failed_step : "none"));
  if (error == 0) return failed_step != nullptr;  // Some steps are optional.
  EXPECT_NE(failed_step, nullptr);
  EXPECT_THAT(said, testing::ContainsRegex("^verbena: cannot [a-z]+ "));
  EXPECT_EQ(attempt(), 0);
  return failed_step != nullptr;
}

struct Case {
  const char* name;
  int (*attempt)(Stage&);
  ibv_qp_state starts_in = IBV_QPS_RESET;
};
// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
void PrintTo(const Case& one, std::ostream* out) { *out << one.name; }

using EachStepFails = testing::TestWithParam<Case>;

TEST_P(EachStepFails, AndNothingLeaksAndTheDeviceStillWorks) {
  const auto trial = [&](int step) {
    Stage stage;
    if (GetParam().starts_in >= IBV_QPS_INIT)
      move_to(stage.end.qp.get(), IBV_QPS_INIT, stage.to_itself, to_init);
    if (GetParam().starts_in >= IBV_QPS_RTR)
      move_to(stage.end.qp.get(), IBV_QPS_RTR, stage.to_itself, to_rtr);
    const bool was_reached = fail_step(step, [&] { return GetParam().attempt(stage); });

    const End client{stage.pd.get()};
    const End server{stage.pd.get()};
    connect(client, server);
    EXPECT_THAT(client.run(write(client.memory.sge(0, 8), server.remote())), completed(0));
    return was_reached;
  };
  trial(0);  // Warms up, so that the libraries' permanent allocations do not count as leaks.
  const auto before = allocations_and_descriptors();
  int step = 1;
  for (; trial(step) && !HasFailure(); ++step)
    ASSERT_EQ(allocations_and_descriptors(), before) << step;
  EXPECT_GT(step, 1) << "it has no step that can fail";
}

// Runs `create` on a new PD and CQ. A failed create must leave no reference to them, or destroying
// them would fail with EBUSY.
int with_new_parents(Stage& stage, int (*create)(ibv_pd*, ibv_cq*)) {
  const injector::Judge judge = injector::set_judge(nullptr);
  ibv_pd* pd = ibv_alloc_pd(stage.context.get());
  ibv_cq* cq = ibv_create_cq(stage.context.get(), 4, nullptr, nullptr, 0);
  injector::set_judge(judge);
  const int error = create(pd, cq);
  injector::set_judge(nullptr);
  EXPECT_EQ(ibv_destroy_cq(cq), 0);
  EXPECT_EQ(ibv_dealloc_pd(pd), 0);
  return error;
}

// Like errno_of, but stops injecting failures before it destroys the object.
template <class T>
int made(T* object) {
  const int error = errno;
  injector::set_judge(nullptr);
  errno = error;
  return errno_of(object);
}

template <ibv_qp_type type>
int new_qp(Stage& stage) {
  return with_new_parents(stage, [](ibv_pd* pd, ibv_cq* cq) {
    auto request = qp_request(pd, cq, type);
    return made(ibv_create_qp_ex(pd->context, &request));
  });
}

const Case cases[]{
    {"alloc_pd", [](Stage& s) { return made(ibv_alloc_pd(s.context.get())); }},
    {"alloc_td",
     [](Stage& s) {
       ibv_td_init_attr request{};
       return made(ibv_alloc_td(s.context.get(), &request));
     }},
    {"alloc_parent_domain",
     [](Stage& s) {
       return with_new_parents(s, [](ibv_pd* pd, ibv_cq*) {
         ibv_parent_domain_init_attr request{pd};
         return made(ibv_alloc_parent_domain(pd->context, &request));
       });
     }},
    {"open_xrcd", [](Stage& s) { return made(open_xrcd(s.context.get(), s.context->cmd_fd)); }},
    {"reg_mr",
     [](Stage& s) {
       return with_new_parents(s,
                               [](ibv_pd* pd, ibv_cq*) { return made(ibv_reg_mr(pd, pd, 8, 0)); });
     }},
    {"alloc_mw",
     [](Stage& s) {
       return with_new_parents(
           s, [](ibv_pd* pd, ibv_cq*) { return made(ibv_alloc_mw(pd, IBV_MW_TYPE_2)); });
     }},
    {"alloc_dm",
     [](Stage& s) {
       ibv_alloc_dm_attr request{(1 << 24) - 64};  // All that is left, so none may have leaked.
       return made(ibv_alloc_dm(s.context.get(), &request));
     }},
    {"reg_dm_mr",
     [](Stage& s) {
       return made(ibv_reg_dm_mr(s.pd.get(), s.dm.get(), 0, 8, IBV_ACCESS_ZERO_BASED));
     }},
    {"create_ah", [](Stage& s) { return made(ibv_create_ah(s.pd.get(), &s.to_itself.ah_attr)); }},
    {"create_comp_channel",
     [](Stage& s) { return made(ibv_create_comp_channel(s.context.get())); }},
    {"create_cq",
     [](Stage& s) {
       return made(ibv_create_cq(s.context.get(), 4, nullptr, s.end.channel.get(), 0));
     }},
    {"resize_cq", [](Stage& s) { return ibv_resize_cq(s.end.cq.get(), 1000); }},
    {"create_srq",
     [](Stage& s) {
       return with_new_parents(s, [](ibv_pd* pd, ibv_cq*) {
         ibv_srq_init_attr request{.attr = {4, 1}};
         return made(ibv_create_srq(pd, &request));
       });
     }},
    {"resize_srq",
     [](Stage& s) {
       ibv_srq_attr wanted{100};
       return ibv_modify_srq(s.srq.get(), &wanted, IBV_SRQ_MAX_WR);
     }},
    {"create_rc_qp", new_qp<IBV_QPT_RC>},
    {"create_ud_qp", new_qp<IBV_QPT_UD>},
    {"create_xrc_qp",
     [](Stage& s) {
       ibv_qp_init_attr_ex request{
           .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = s.xrcd.get()};
       return made(ibv_create_qp_ex(s.context.get(), &request));
     }},
    {"open_qp",
     [](Stage& s) {
       ibv_qp_open_attr request{
           IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE, s.xrc_qp->qp_num,
           s.xrcd.get(), nullptr, IBV_QPT_XRC_RECV};
       return made(ibv_open_qp(s.context.get(), &request));
     }},
    {"modify_qp_to_rtr",
     [](Stage& s) { return move_to(s.end.qp.get(), IBV_QPS_RTR, s.to_itself, to_rtr); },
     IBV_QPS_INIT},
    {"modify_qp_to_rts",
     [](Stage& s) { return move_to(s.end.qp.get(), IBV_QPS_RTS, s.to_itself, to_rts); },
     IBV_QPS_RTR},
    {"attach_mcast",
     [](Stage& s) {
       const ibv_gid group{{0xff, 0x0e, 1}};
       const int error = ibv_attach_mcast(s.datagram.qp.get(), &group, 0);
       injector::set_judge(nullptr);
       EXPECT_EQ(ibv_detach_mcast(s.datagram.qp.get(), &group, 0), error == 0 ? 0 : EINVAL);
       return error;
     }},
};
INSTANTIATE_TEST_SUITE_P(Verbs, EachStepFails, testing::ValuesIn(cases),
                         [](const auto& row) { return row.param.name; });

// ibv_rereg_mr and the other QP transitions must make no allocation or system call that can fail.
TEST(NoStepFails, InRegisteringAgainOrInTheOtherTransitions) {
  Stage stage;
  ibv_qp* qp = stage.end.qp.get();
  EXPECT_FALSE(fail_step(1, [&] { return move_to(qp, IBV_QPS_INIT, stage.to_itself, to_init); }));
  move_to(qp, IBV_QPS_RTR, stage.to_itself, to_rtr);
  move_to(qp, IBV_QPS_RTS, stage.to_itself, to_rts);
  EXPECT_FALSE(fail_step(1, [&] {
    return move_to(qp, IBV_QPS_SQD) | move_to(qp, IBV_QPS_ERR) | move_to(qp, IBV_QPS_RESET) |
           ibv_rereg_mr(stage.mr.get(), IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, &stage, 16, 0);
  }));
}

TEST(OpeningTheDevice, CanFailAtEachStep) {
  ibv_device** devices = ibv_get_device_list(nullptr);
  ibv_device* device = open_device()->device;
  const auto trial = [&](int step) {
    return fail_step(step, [&] { return made(ibv_open_device(device)); });
  };
  trial(0);
  const auto before = allocations_and_descriptors();
  int step = 2;  // Step 1 is libibverbs' own `open`.
  for (; trial(step) && !HasFailure(); ++step)
    ASSERT_EQ(allocations_and_descriptors(), before) << step;
  EXPECT_GT(step, 50);
  ibv_free_device_list(devices);
}

// The engine keeps running once librdmacm is in use, so a leak shows as a port that is still bound.
TEST(ListeningAndConnecting, CanFailAtEachStep) {
  const CmChannel channel;
  const auto port = static_cast<std::uint16_t>(1024 + getpid() % 30000);
  IpAddress address{"127.0.0.1", port};
  const auto attempt = [&] {
    const injector::Judge judge = injector::set_judge(nullptr);
    const CmId listener{channel};
    CmId client{channel};
    client.resolve(channel, address);
    injector::set_judge(judge);
    const int error =
        cm_errno(rdma_bind_addr(listener.get(), address.get()) || rdma_listen(listener.get(), 0) ||
                 rdma_connect(client.get(), nullptr));
    injector::set_judge(nullptr);
    if (error == 0) const CmId request{channel.expect(RDMA_CM_EVENT_CONNECT_REQUEST).id};
    return error;
  };
  int step = 1;
  while (fail_step(step, attempt) && !HasFailure()) ++step;
  EXPECT_GT(step, 10);
}

}  // namespace
}  // namespace verbena::test
