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

}  // namespace
}  // namespace verbena::test
