#include <gtest/gtest.h>

#include <functional>
#include <thread>
#include <vector>

#include "pool/pool.hpp"

namespace verbena::pool {
namespace {

// Simulates a race on one thread: wherever the pool would block, `other_thread` is called.
struct ScriptedSync : StdSync {
  static inline std::function<void()> other_thread;
  static inline int notifications = 0;

  struct Condition {
    template <class Lock, class Done>
    void wait(Lock& lock, Done done) {
      while (!done()) {
        lock.unlock();
        other_thread();
        lock.lock();
      }
    }
    static void notify_all() { ++notifications; }
  };
};

TEST(PoolRace, DestroyFreesOnlyAfterTheLastReferenceWakesIt) {
  Pool<std::shared_ptr<int>, ScriptedSync> pool{1};
  auto reservation = pool.reserve();
  const std::weak_ptr<int> object = reservation.construct(std::make_shared<int>());
  std::vector<Ref<std::shared_ptr<int>, ScriptedSync>> held;
  held.push_back(std::move(reservation).publish());
  held.push_back(held[0].share());
  held.push_back(pool.find(held[0].handle()));

  ScriptedSync::notifications = 0;
  ScriptedSync::other_thread = [&] {
    EXPECT_FALSE(object.expired());
    EXPECT_EQ(ScriptedSync::notifications, 0);
    held.pop_back();
  };
  EXPECT_EQ(pool.destroy(held[0].handle()), Outcome::done);
  EXPECT_TRUE(held.empty());
  EXPECT_EQ(ScriptedSync::notifications, 1);
  EXPECT_TRUE(object.expired());
}

constexpr int race_rounds = 5000;

struct SelfAware {
  explicit SelfAware(Handle<SelfAware> handle) : self{handle} {}
  Handle<SelfAware> self;
};

Handle<SelfAware> create_in(Pool<SelfAware>& pool) {
  auto reservation = pool.reserve();
  reservation.construct(reservation.handle());
  return std::move(reservation).publish().handle();
}

TEST(PoolRace, LookupGetsTheRightObjectOrNone) {
  Pool<SelfAware> pool{1};
  std::atomic<Handle<SelfAware>> latest{};
  std::atomic<int> wrong{0};
  const auto look = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const Handle<SelfAware> handle = latest;
      if (const Ref<SelfAware> ref = pool.find(handle); ref && ref.share()->self != handle) ++wrong;
    }
  };
  const std::jthread first{look};
  const std::jthread second{look};
  for (int round = 0; round < race_rounds; ++round) {
    latest = create_in(pool);
    ASSERT_EQ(pool.destroy(latest), Outcome::done);
  }
  EXPECT_EQ(wrong, 0);
}

TEST(PoolRace, OfADependentAndADestroyerExactlyOneWins) {
  Pool<SelfAware> pool{1};
  for (int round = 0; round < race_rounds / 10; ++round) {
    const Handle<SelfAware> handle = create_in(pool);
    Dependency<SelfAware> child;
    std::jthread attach{[&] { child = pool.depend_on(handle); }};
    if (round % 2 == 0) std::this_thread::yield();
    const Outcome result = pool.destroy(handle);
    attach.join();
    ASSERT_EQ(result, child ? Outcome::busy : Outcome::done);
    child = {};
    pool.destroy(handle);
  }
}

}  // namespace
}  // namespace verbena::pool
