#include <unistd.h>

#include <array>
#include <atomic>
#include <thread>

#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

struct Cq : LoopbackTest {
  void send_to_server(unsigned flags = 0) {
    ASSERT_EQ(server.post_receive(), 0);
    ASSERT_THAT(client.run(send(client.memory.sge(0, 8)).flags(IBV_SEND_SIGNALED | flags)),
                completed(0));
  }

  // Returns the CQ of the next event, or null with errno set if there is no event.
  ibv_cq* get_event() {
    ibv_cq* cq = nullptr;
    void* owner = nullptr;
    if (ibv_get_cq_event(server.channel.get(), &cq, &owner) != 0) return nullptr;
    EXPECT_EQ(owner, &server);
    return cq;
  }
};

TEST_F(Cq, RefusesASizeOrVectorOutOfRange) {
  ibv_device_attr device{};
  ASSERT_EQ(ibv_query_device(context.get(), &device), 0);
  const auto create = [&](int size, int vector) {
    return errno_of(ibv_create_cq(context.get(), size, nullptr, nullptr, vector));
  };
  EXPECT_EQ(create(device.max_cqe, 0), 0);
  EXPECT_EQ(create(device.max_cqe + 1, 0), EINVAL);
  EXPECT_EQ(create(0, 0), EINVAL);
  EXPECT_EQ(create(-1, 0), EINVAL);
  EXPECT_EQ(create(1, context->num_comp_vectors), EINVAL);
}

TEST_F(Cq, ThereIsAVectorForEachProcessor) {
  EXPECT_GE(context->num_comp_vectors, sysconf(_SC_NPROCESSORS_ONLN));
  EXPECT_EQ(
      errno_of(ibv_create_cq(context.get(), 1, nullptr, nullptr, context->num_comp_vectors - 1)),
      0);
}

TEST_F(Cq, ADuplicateOfTheChannelGivesTheSameEvents) {
  const int original = server.channel->fd;
  const int spare = open("/dev/null", O_RDONLY);
  const int first = dup(original);
  const std::array copies{dup2(first, spare), dup3(original, 200, O_CLOEXEC),
                          fcntl(original, F_DUPFD, 0), fcntl(original, F_DUPFD_CLOEXEC, 100)};
  close(first);
  for (const int copy : copies) {
    ibv_req_notify_cq(server.cq.get(), 0);
    send_to_server();
    std::uintptr_t element = 0;
    ASSERT_EQ(::read(copy, &element, sizeof element), sizeof element);
    EXPECT_EQ(element, reinterpret_cast<std::uintptr_t>(server.cq.get()));
    EXPECT_FALSE(is_readable(original));
    ibv_ack_cq_events(server.cq.get(), 1);
    close(copy);
  }
}

TEST_F(Cq, WhileAQpUsesItItIsBusyAndKeepsWorking) {
  EXPECT_EQ(ibv_destroy_cq(server.cq.get()), EBUSY);
  EXPECT_EQ(ibv_destroy_comp_channel(server.channel.get()), EBUSY);
  send_to_server();
  EXPECT_THAT(server.completion(), completed(0));
}

TEST_F(Cq, GivesOneEventForEachArmingAndIsReadableOnlyUntilItIsRead) {
  set_nonblocking(server.channel->fd);
  send_to_server();
  EXPECT_FALSE(is_readable(server.channel->fd));

  ibv_req_notify_cq(server.cq.get(), 0);
  send_to_server();
  send_to_server();
  EXPECT_TRUE(is_readable(server.channel->fd));
  ASSERT_EQ(get_event(), server.cq.get());
  ibv_ack_cq_events(server.cq.get(), 1);

  EXPECT_FALSE(is_readable(server.channel->fd));
  EXPECT_EQ(get_event(), nullptr);
  EXPECT_EQ(errno, EAGAIN);
}

TEST_F(Cq, ArmedForSolicitedIgnoresOtherCompletions) {
  ibv_req_notify_cq(server.cq.get(), 1);
  send_to_server();
  EXPECT_FALSE(is_readable(server.channel->fd));
  send_to_server(IBV_SEND_SOLICITED);
  EXPECT_TRUE(is_readable(server.channel->fd));
}

TEST_F(Cq, WakesAProgramThatNeverPolls) {
  ibv_req_notify_cq(client.cq.get(), 0);
  ASSERT_EQ(client.post(read(client.memory.sge(0, 64 << 10), server.remote())), 0);
  EXPECT_TRUE(becomes_readable(client.channel->fd));
}

TEST_F(Cq, DestroyTakesBackAnUnreadEvent) {
  ibv_req_notify_cq(server.cq.get(), 0);
  send_to_server();
  ASSERT_TRUE(is_readable(server.channel->fd));
  server.qp.reset();
  ASSERT_EQ(ibv_destroy_cq(server.cq.release()), 0);

  EXPECT_FALSE(is_readable(server.channel->fd));
  set_nonblocking(server.channel->fd);
  EXPECT_EQ(get_event(), nullptr);
  EXPECT_EQ(errno, EAGAIN);
}

TEST_F(Cq, DestroyWaitsUntilADeliveredEventIsAcknowledged) {
  ibv_req_notify_cq(server.cq.get(), 0);
  send_to_server();
  ibv_cq* cq = get_event();
  server.qp.reset();

  std::atomic<bool> started{false};
  std::atomic<bool> acknowledging{false};
  const std::jthread destroyer{[&] {
    started = true;
    server.cq.reset();
    EXPECT_TRUE(acknowledging);
  }};
  // This takes some time, so that a destroy that did not wait for the ack would have returned.
  for (int i = 0; i < 100 || !started; ++i) open_device();
  acknowledging = true;
  ibv_ack_cq_events(cq, 1);
}

TEST_F(Cq, AnOverrunRaisesItsEventsAndThenFailsThePoll) {
  const End small{pd.get(), 1};
  connect(small.qp.get(), connection_to(address_of(small.qp.get())));
  for (int i = 0; i <= small.cq->cqe; ++i)
    ASSERT_EQ(small.post(write(small.memory.sge(0, 8), small.remote(8))), 0);

  const ibv_async_event event = next_async_event(context.get());
  EXPECT_EQ(event.event_type, IBV_EVENT_CQ_ERR);
  EXPECT_EQ(event.element.cq, small.cq.get());
  EXPECT_EQ(next_async_event(context.get()).event_type, IBV_EVENT_QP_FATAL);
  std::array<ibv_wc, 8> completions{};
  EXPECT_EQ(ibv_poll_cq(small.cq.get(), 8, completions.data()), small.cq->cqe);
  EXPECT_LT(ibv_poll_cq(small.cq.get(), 8, completions.data()), 0);
}

void make_receives_complete_at_once(ibv_qp* qp) {
  check(move_to(qp, IBV_QPS_INIT, {.port_num = 1}, to_init), "ibv_modify_qp");
  check(move_to(qp, IBV_QPS_ERR), "ibv_modify_qp");
}

TEST_F(Cq, ResizeKeepsTheCompletionsOfAWrappedRingInOrder) {
  const End end{pd.get(), 4};
  make_receives_complete_at_once(end.qp.get());
  for (int id = 0; id < 4; ++id) ASSERT_EQ(end.post_receive(8, id), 0);
  for (int id = 0; id < 2; ++id) ASSERT_EQ(end.completion().wr_id, id);
  for (int id = 4; id < 6; ++id) ASSERT_EQ(end.post_receive(8, id), 0);

  EXPECT_EQ(ibv_resize_cq(end.cq.get(), 3), EINVAL);
  EXPECT_EQ(ibv_resize_cq(end.cq.get(), (1 << 22) + 1), EINVAL);
  ASSERT_EQ(ibv_resize_cq(end.cq.get(), 30), 0);
  EXPECT_GE(end.cq->cqe, 30);
  for (int id = 6; id < 32; ++id) ASSERT_EQ(end.post_receive(8, id), 0);
  for (int id = 2; id < 32; ++id) ASSERT_EQ(end.completion().wr_id, id);
}

struct ExtendedCq : DeviceTest {
  void create(std::uint32_t size, std::uint64_t fields, std::uint32_t flags = 0) {
    ibv_cq_init_attr_ex request{
        .cqe = size, .wc_flags = fields, .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS, .flags = flags};
    cq = own(ibv_create_cq_ex(context.get(), &request), "ibv_create_cq_ex");
    qp = create_qp(qp_request(pd.get(), ibv_cq_ex_to_cq(cq.get())));
    make_receives_complete_at_once(qp.get());
  }
  void complete(std::uint64_t id) const {
    ASSERT_EQ(post_extended(qp.get(), Request{IBV_WR_SEND, {}}.id(id).get()), 0);
  }
  std::uint64_t ticks() {
    ibv_values_ex values{IBV_VALUES_MASK_RAW_CLOCK};
    check(ibv_query_rt_values_ex(context.get(), &values), "ibv_query_rt_values_ex");
    return values.raw_clock.tv_sec * 1'000'000'000 + values.raw_clock.tv_nsec;
  }

  Owned<ibv_cq_ex> cq;
  Owned<ibv_qp> qp;
  ibv_poll_cq_attr poll{};
};

TEST_F(ExtendedCq, ATimestampLiesBetweenTheClockReadingsAroundIt) {
  create(4, IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_QP_NUM);
  EXPECT_EQ(ibv_start_poll(cq.get(), &poll), ENOENT);
  const std::uint64_t before = ticks();
  complete(7);
  const std::uint64_t after = ticks();

  ASSERT_EQ(ibv_start_poll(cq.get(), &poll), 0);
  EXPECT_EQ(cq->wr_id, 7);
  EXPECT_EQ(ibv_wc_read_qp_num(cq.get()), qp->qp_num);
  EXPECT_THAT(ibv_wc_read_completion_ts(cq.get()), AllOf(testing::Ge(before), testing::Le(after)));
  EXPECT_EQ(ibv_next_poll(cq.get()), ENOENT);
  ibv_end_poll(cq.get());
}

TEST_F(ExtendedCq, OneThatIgnoresOverrunsKeepsTheNewest) {
  create(2, 0, IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN);
  for (int id = 0; id < 5; ++id) complete(id);
  EXPECT_EQ(next_completion(ibv_cq_ex_to_cq(cq.get())).wr_id, 3);
  EXPECT_FALSE(take_async_event(context.get()));
}

TEST_F(ExtendedCq, RefusesAFieldThatItCannotFill) {
  ibv_cq_init_attr_ex request{.cqe = 1, .wc_flags = IBV_WC_EX_WITH_FLOW_TAG};
  EXPECT_EQ(errno_of(ibv_create_cq_ex(context.get(), &request)), EOPNOTSUPP);
}

TEST_F(DeviceTest, ACompletionHasOneWallClockTimeAndALaterOneNoEarlierTime) {
  const auto now = [] { return std::chrono::system_clock::now().time_since_epoch().count(); };
  ibv_cq_init_attr_ex request{.cqe = 64, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK};
  const auto cq = own(ibv_create_cq_ex(context.get(), &request), "ibv_create_cq_ex");
  const auto qp = create_qp(qp_request(pd.get(), ibv_cq_ex_to_cq(cq.get())));
  connect(qp.get(), connection_to(address_of(qp.get())));
  std::uint64_t last = now() - 1'000'000'000;
  for (int round = 0; round < 50; ++round) {
    for (int i = 0; i < 64; ++i) ASSERT_EQ(post_extended(qp.get(), write({}, {}).get()), 0);
    for (int left = 64; left > 0;) {
      if (ibv_poll_cq_attr none{}; ibv_start_poll(cq.get(), &none) != 0) continue;
      const std::uint64_t time = ibv_wc_read_completion_wallclock_ns(cq.get());
      const std::uint64_t again = ibv_wc_read_completion_wallclock_ns(cq.get());
      ibv_end_poll(cq.get());
      ASSERT_EQ(again, time);
      ASSERT_GE(time, std::exchange(last, time));
      --left;
    }
  }
  EXPECT_LE(last, now());
}

}  // namespace
}  // namespace verbena::test
