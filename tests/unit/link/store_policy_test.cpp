#include "link/shm/store_policy.hpp"

#include <gtest/gtest.h>

namespace verbena::shm {
namespace {

struct ShmStorePolicy : testing::Test {
  // Simulates `laps` laps of the ring. Each takes the time `cached` or `streamed`, depending on the
  // kind of store that the policy chooses. Returns how many laps used streaming stores.
  int run(int laps, Duration cached, Duration streamed) {
    int count = 0;
    for (; laps > 0; --laps) {
      count += policy.streams() ? 1 : 0;
      policy.on_lap(now += policy.streams() ? streamed : cached);
    }
    return count;
  }

  StorePolicy policy;
  Time now{1h};
};

TEST_F(ShmStorePolicy, TriesNothingWhileLapsAreFastEvenIfOneIsHeldUp) {
  EXPECT_EQ(run(100, 200us, 400us), 0);
  run(1, 1s, 1s);
  EXPECT_EQ(run(100, 200us, 400us), 0);
}

TEST_F(ShmStorePolicy, FollowsTheCoresAsTheyMoveApartAndTogether) {
  run(100, 200us, 400us);
  run(4, 1500us, 400us);
  EXPECT_TRUE(policy.streams());
  EXPECT_GE(run(2000, 1500us, 400us), 1950);
  run(200, 200us, 400us);
  EXPECT_EQ(run(1000, 200us, 400us), 0);
}

TEST_F(ShmStorePolicy, SeldomStreamsForAProgramThatSetsThePace) {
  const int streamed = run(2000, 10ms, 9ms);
  EXPECT_GT(streamed, 0);
  EXPECT_LT(streamed, 50);
}

TEST_F(ShmStorePolicy, SoonCorrectsAChoiceThatNoiseHasCaused) {
  run(100, 200us, 400us);
  run(2, 5ms, 400us);
  ASSERT_TRUE(policy.streams());
  EXPECT_LE(run(1000, 200us, 400us), 5);
}

}  // namespace
}  // namespace verbena::shm
