#include <atomic>
#include <cstring>
#include <thread>

#include "verbs/fixtures.hpp"

namespace verbena::test {
namespace {

template <class Body>
void on_threads(int count, Body body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) threads.emplace_back(body, index);
}

using Threads = LoopbackTest;

TEST_F(Threads, ShareOneQpAndOneCq) {
  constexpr std::uint64_t adds = 500;
  on_threads(4, [&](int index) {
    for (std::uint64_t i = 0; i < adds; ++i)
      ASSERT_THAT(client.run(fetch_add(client.memory.sge(8 * index, 8), server.remote(), 1)),
                  completed(0));
  });
  std::uint64_t sum = 0;
  ASSERT_THAT(client.run(read(client.memory.sge(0, 8), server.remote())), completed(0));
  std::memcpy(&sum, client.memory.bytes.data(), sizeof sum);
  EXPECT_EQ(sum, 4 * adds);
}

TEST_F(Threads, OpenConnectAndDestroyWithTrafficUnderWay) {
  on_threads(4, [&](int /*index*/) {
    for (int round = 0; round < 25; ++round) {
      Loopback pair;
      for (int i = 0; i < 8; ++i)
        ASSERT_EQ(pair.client.post(read(pair.client.memory.sge(0, 65536), pair.server.remote())),
                  0);
      EXPECT_THAT(pair.client.completion(), completed(0));
    }
  });
}

TEST_F(Threads, NothingLandsOnceDeregistrationHasReturned) {
  Region target{pd.get(), 64 << 10};
  const Remote remote{target.address(), target.mr->rkey};
  std::ranges::fill(client.memory.bytes, 0xff);
  ASSERT_THAT(client.run(write(client.memory.sge(0, 64 << 10), remote)), completed(0));

  std::jthread writer{[&] {
    ibv_wc last{};
    while (last.status == IBV_WC_SUCCESS)
      last = client.run(write(client.memory.sge(0, 64 << 10), remote));
    EXPECT_EQ(last.status, IBV_WC_REM_ACCESS_ERR);
  }};
  for (int i = 0; i < 20; ++i) Region{pd.get(), 8}.mr.reset();
  target.mr.reset();
  std::ranges::fill(target.bytes, 0);
  writer.join();
  EXPECT_THAT(target.bytes, Each(0));
}

TEST_F(Threads, NothingLandsThroughAWindowOnceAnotherQpHasFreedIt) {
  Region target{pd.get(), 64 << 10, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND};
  const auto window = own(ibv_alloc_mw(pd.get(), IBV_MW_TYPE_1), "ibv_alloc_mw");
  const End binder{pd.get()};
  connect(binder.qp.get(), connection_to(address_of(binder.qp.get())));
  const auto bind = [&](std::size_t length) {
    ibv_mw_bind request{
        0, IBV_SEND_SIGNALED, {target.mr.get(), target.address(), length, IBV_ACCESS_REMOTE_WRITE}};
    check(ibv_bind_mw(binder.qp.get(), window.get(), &request), "ibv_bind_mw");
    return binder.completion();
  };
  ASSERT_THAT(bind(64 << 10), completed(0));
  std::ranges::fill(client.memory.bytes, 0xff);

  std::atomic<int> writes{0};
  std::jthread writer{[&, remote = Remote{target.address(), window->rkey}] {
    do ++writes;
    while (client.run(write(client.memory.sge(0, 64 << 10), remote)).status == IBV_WC_SUCCESS);
    writes = 1000;
  }};
  while (writes < 10) std::this_thread::yield();
  EXPECT_THAT(bind(0), completed(0));
  std::ranges::fill(target.bytes, 0);
  writer.join();
  EXPECT_THAT(target.bytes, Each(0));
}

TEST_F(Threads, LanesDrawOnOneSrqWhileItAndTheirCqsAreResized) {
  constexpr int sends = 300;
  const auto srq = create_srq(pd.get(), 4);
  on_threads(3, [&](int /*index*/) {
    const End from{pd.get()};
    const End to{pd.get(), 16, IBV_QPT_RC, srq.get()};
    connect(from, to);
    for (int i = 0; i < sends; ++i) {
      ASSERT_EQ(post_receive(srq.get(), {}), 0);
      ASSERT_EQ(from.post({IBV_WR_SEND, {}}), 0);
      ibv_srq_attr size{.max_wr = 4U + i % 40};
      ASSERT_EQ(ibv_modify_srq(srq.get(), &size, IBV_SRQ_MAX_WR), 0);
      ASSERT_EQ(ibv_resize_cq(to.cq.get(), 1 + i % 40), 0);
      ASSERT_THAT(to.completion(), completed(0));
      ASSERT_THAT(from.completion(), completed(0));
    }
  });
}

TEST_F(Threads, JoinAndLeaveOneGroupWhileDatagramsGoToIt) {
  ibv_gid group{{0xff, 0x0e}};
  group.global.interface_id = client.qp->qp_num;
  const auto ah = create_ah(pd.get(), group);
  on_threads(4, [&](int /*index*/) {
    for (int round = 0; round < 25; ++round) {
      const End end{pd.get(), 16, IBV_QPT_UD};
      connect(end.qp.get(), connection_to({}));
      ASSERT_EQ(end.post_receive(), 0);
      ASSERT_EQ(ibv_attach_mcast(end.qp.get(), &group, 0), 0);
      ASSERT_EQ(end.post(Request{IBV_WR_SEND, {}}.to(ah.get(), 0xffffff, common_qkey).flags(0)), 0);
      EXPECT_THAT(end.completion(), completed(0));
      ASSERT_EQ(ibv_detach_mcast(end.qp.get(), &group, 0), 0);
    }
  });
}

}  // namespace
}  // namespace verbena::test
