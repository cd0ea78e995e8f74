// Each event of `verbena inject`, as the program sees it.

#include <unistd.h>

#include <filesystem>

#include "support/cm.hpp"
#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

// Runs `verbena inject` on this process, and returns the command's output.
std::string inject(const std::string& words) {
  const auto folder = std::filesystem::canonical("/proc/self/exe").parent_path();
  setenv("FOLDER", folder.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): no other thread reads it.
  const std::string command = fmt::format("\"$FOLDER/verbena\" inject {} {} 2>&1", getpid(), words);
  const std::unique_ptr<FILE, int (*)(FILE*)> output{popen(command.c_str(), "r"), pclose};
  std::string said(200, '\0');
  said.resize(std::fread(said.data(), 1, said.size(), output.get()));
  return said;
}

struct Inject : LoopbackTest {
  int write_word() const {
    return client.run(write(client.memory.sge(0, 8), server.remote())).status;
  }
  ibv_port_state port_state() const {
    ibv_port_attr port{};
    check(ibv_query_port(context.get(), 1, &port), "ibv_query_port");
    return port.state;
  }
};

TEST_F(Inject, QpFatalFailsAndFlushesEveryQp) {
  ASSERT_EQ(server.post_receive(8, 5), 0);
  EXPECT_EQ(inject("qp-fatal"), "2 QPs failed\n");
  for (const End* end : {&client, &server}) {
    const ibv_async_event event = next_async_event(context.get());
    EXPECT_EQ(event.event_type, IBV_EVENT_QP_FATAL);
    EXPECT_EQ(event.element.qp, end->qp.get());
    EXPECT_EQ(end->attr().qp_state, IBV_QPS_ERR);
  }
  EXPECT_THAT(server.completion(), completed(5, IBV_WC_WR_FLUSH_ERR));
  EXPECT_EQ(write_word(), IBV_WC_WR_FLUSH_ERR);
  EXPECT_THAT(inject("qp-fatal"), HasSubstr("no QP to fail"));

  for (const End* end : {&client, &server}) ASSERT_EQ(move_to(end->qp.get(), IBV_QPS_RESET), 0);
  connect(client, server);
  EXPECT_EQ(write_word(), IBV_WC_SUCCESS);
}

TEST_F(Inject, QpFatalCanBeInjectedIntoOneQp) {
  EXPECT_THAT(inject("qp-fatal --qp 0x5"), HasSubstr("it has no QP 0x5"));
  EXPECT_EQ(inject(fmt::format("QP_Fatal --qp={:#x}", server.qp->qp_num)), "1 QP failed\n");
  EXPECT_EQ(next_async_event(context.get()).element.qp, server.qp.get());
  EXPECT_EQ(client.attr().qp_state, IBV_QPS_RTS);
}

TEST_F(Inject, CqErrorFailsTheCqAndTheQpsThatUseIt) {
  EXPECT_EQ(inject(fmt::format("cq-error --qp {}", client.qp->qp_num)), "1 CQ failed\n");
  const ibv_async_event of_cq = next_async_event(context.get());
  EXPECT_EQ(of_cq.event_type, IBV_EVENT_CQ_ERR);
  EXPECT_EQ(of_cq.element.cq, client.cq.get());
  const ibv_async_event of_qp = next_async_event(context.get());
  EXPECT_EQ(of_qp.event_type, IBV_EVENT_QP_FATAL);
  EXPECT_EQ(of_qp.element.qp, client.qp.get());

  ibv_wc none{};
  EXPECT_LT(ibv_poll_cq(client.cq.get(), 1, &none), 0);
  EXPECT_EQ(ibv_poll_cq(server.cq.get(), 1, &none), 0);
  EXPECT_EQ(server.attr().qp_state, IBV_QPS_RTS);
}

TEST_F(Inject, PortDownCutsOffAllTrafficUntilPortUp) {
  const End hasty{pd.get()};
  ibv_qp_attr to_itself = connection_to(address_of(hasty.qp.get()));
  to_itself.timeout = 8;
  connect(hasty.qp.get(), to_itself);

  EXPECT_EQ(inject("port-down"), "the port is down\n");
  EXPECT_EQ(next_async_event(context.get()).event_type, IBV_EVENT_PORT_ERR);
  EXPECT_EQ(port_state(), IBV_PORT_DOWN);
  EXPECT_THAT(hasty.run(write(hasty.memory.sge(0, 8), hasty.remote())),
              completed(0, IBV_WC_RETRY_EXC_ERR));

  EXPECT_EQ(inject("port-up"), "the port is up\n");
  EXPECT_EQ(next_async_event(context.get()).event_type, IBV_EVENT_PORT_ACTIVE);
  EXPECT_EQ(port_state(), IBV_PORT_ACTIVE);
  EXPECT_EQ(write_word(), IBV_WC_SUCCESS);
}

TEST_F(Inject, DeviceFatalLeavesAContextGoodOnlyForDestroying) {
  ASSERT_EQ(server.post_receive(8, 5), 0);
  EXPECT_EQ(inject("device-fatal"), "the device failed, with 2 QPs\n");
  EXPECT_EQ(next_async_event(context.get()).event_type, IBV_EVENT_DEVICE_FATAL);
  EXPECT_THAT(server.completion(), completed(5, IBV_WC_WR_FLUSH_ERR));
  EXPECT_EQ(errno_of(ibv_alloc_pd(context.get())), EIO);
  EXPECT_EQ(errno_of(ibv_reg_mr(pd.get(), this, 8, 0)), EIO);
  EXPECT_EQ(move_to(client.qp.get(), IBV_QPS_RESET), 0);
  EXPECT_EQ(move_to(client.qp.get(), IBV_QPS_INIT, connection_to({}), to_init), EIO);
  EXPECT_EQ(ibv_destroy_qp(client.qp.release()), 0);

  const Loopback reopened;
  EXPECT_THAT(
      reopened.client.run(write(reopened.client.memory.sge(0, 8), reopened.server.remote())),
      completed(0));
}

TEST(InjectWithCm, DeviceFatalTellsEachIdThatHasTheDevice) {
  const CmChannel events;
  CmId id{events};
  id.resolve(events, {"127.0.0.1", 1});
  EXPECT_THAT(inject("device-fatal"), HasSubstr("the device failed"));
  EXPECT_EQ(events.expect(RDMA_CM_EVENT_DEVICE_REMOVAL).id, id.get());
}

}  // namespace
}  // namespace verbena::test
