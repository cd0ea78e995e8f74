// Tests the schedule explorer with bugs that it must catch. The deliberately broken twins in
// lab/lessons are further such bugs.

#include <gtest/gtest.h>

#include <mutex>
#include <set>

#include "explorer/guarded_heap.hpp"
#include "explorer/scenario.hpp"

namespace verbena::explorer {
namespace {

using Kind = Failure::Kind;

void lost_update() {
  Atomic<int> counter;
  const auto add = [&] { counter.store(counter.load() + 1); };
  together({{"one", add}, {"other", add}});
  expect(counter == 2, "an update is lost");
}

TEST(Explorer, NeedsOnePreemptionToLoseAnUpdateAndCanReplayIt) {
  EXPECT_FALSE(explore(lost_update, 0).failure);
  const Failure failure = explore(lost_update, 3).failure.value();
  EXPECT_EQ(failure.preemptions, 1);
  EXPECT_EQ(replay(lost_update, parse_schedule(to_string(failure.schedule)))->detail,
            failure.detail);
  EXPECT_FALSE(replay(lost_update, {}));
}

TEST(Explorer, ReachesEveryInterleaving) {
  std::set<std::string> orders;
  const auto scenario = [&] {
    std::string order;
    const auto steps = [&](char name) {
      for (int i = 0; i < 3; ++i) {
        note("step");
        order += name;
      }
    };
    together({{"a", [&] { steps('a'); }}, {"b", [&] { steps('b'); }}});
    const GuardedHeap::Bypass bypass;
    orders.insert(order);
  };
  explore(scenario, 0);
  EXPECT_EQ(orders.size(), 2);
  explore(scenario, 6);
  EXPECT_EQ(orders.size(), 20);  // Six choose three.
}

TEST(Explorer, FindsLocksTakenInTwoOrders) {
  const auto scenario = [] {
    Mutex one;
    Mutex other;
    const auto lock_both = [](Mutex& first, Mutex& second) {
      const std::scoped_lock outer{first};
      const std::scoped_lock inner{second};
    };
    together({{"a", [&] { lock_both(one, other); }}, {"b", [&] { lock_both(other, one); }}});
  };
  EXPECT_EQ(explore(scenario, 1).failure.value().kind, Kind::deadlock);
}

TEST(Explorer, FindsANotificationThatIsGivenWithoutTheLock) {
  for (const bool locks : {true, false}) {
    const auto scenario = [&] {
      Mutex mutex;
      Condition changed;
      bool is_set = false;
      const auto wait = [&] {
        std::unique_lock lock{mutex};
        changed.wait(lock, [&] { return is_set; });
      };
      const auto set = [&] {
        const auto lock = locks ? std::unique_lock{mutex} : std::unique_lock<Mutex>{};
        is_set = true;
        changed.notify_all();
      };
      together({{"wait", wait}, {"set", set}});
    };
    const auto failure = explore(scenario, 2).failure;
    EXPECT_EQ(failure ? std::optional{failure->kind} : std::nullopt,
              locks ? std::nullopt : std::optional{Kind::lost_wake_up});
  }
}

TEST(Explorer, FailsEachStepInTurn) {
  const auto scenario = [] {
    with_each_step_failing([] {
      for (int i = 0; i < 3; ++i) std::make_unique<int>();
    });
  };
  EXPECT_EQ(explore(scenario, 0).schedules, 4);
}

TEST(Explorer, RefusesTextThatIsNoSchedule) {
  for (const char* text : {"", "3", "3:", "3:1,", "3:1,2:1", "3:1;4:1", "a:b"})
    EXPECT_THROW(parse_schedule(text), std::exception) << text;
}

}  // namespace
}  // namespace verbena::explorer
