#include "link/fault/fault_queue.hpp"

#include "support/matchers.hpp"

namespace verbena::fault {
namespace {

constexpr std::size_t packets_sent = 4000;

struct Outcome {
  std::vector<std::size_t> order;  // Each packet is identified by its size.
  LinkCounters counters;
};

Outcome pass(const PacketFaults& faults, std::uint64_t seed = 7) {
  Outcome outcome;
  FaultQueue::Randomness randomness{faults, outcome.counters, std::mt19937_64{seed}};
  FaultQueue queue{randomness, false};
  for (std::size_t size = 0; size < packets_sent; ++size) queue.enter(size);
  queue.apply({});
  for (; const auto* packet = queue.front(Time{1s}); queue.pop())
    outcome.order.push_back(packet->bytes.size());
  return outcome;
}

auto about_a_tenth() { return test::AllOf(testing::Gt(330U), testing::Lt(470U)); }

TEST(FaultQueue, LosesAndCorruptsAtItsRatesAndCountsEach) {
  const auto [after_loss, of_loss] = pass({.loss = 0.1});
  EXPECT_THAT(of_loss.injected_loss, about_a_tenth());
  EXPECT_EQ(after_loss.size(), packets_sent - of_loss.injected_loss);
  const auto [after_corruption, of_corruption] = pass({.corrupt = 0.1});
  EXPECT_THAT(of_corruption.injected_corrupt, about_a_tenth());
  EXPECT_EQ(after_corruption.size(), packets_sent - of_corruption.injected_corrupt);
}

TEST(FaultQueue, RepeatsPacketsInPlace) {
  const auto [order, counters] = pass({.dup = 0.1});
  EXPECT_THAT(counters.injected_dup, about_a_tenth());
  EXPECT_EQ(order.size(), packets_sent + counters.injected_dup);
  EXPECT_TRUE(std::ranges::is_sorted(order));
}

TEST(FaultQueue, ReordersWithoutLosing) {
  auto [order, counters] = pass({.reorder = 0.1});
  std::size_t overtaken = 0;
  for (std::size_t i = 1; i < order.size(); ++i) overtaken += order[i] < order[i - 1] ? 1 : 0;
  EXPECT_THAT(overtaken, about_a_tenth());
  EXPECT_LE(counters.injected_reorder - overtaken, 1);  // The last may not have been overtaken.
  std::ranges::sort(order);
  EXPECT_EQ(order, pass({}).order);
}

TEST(FaultQueue, HoldsAPacketForItsDelay) {
  const PacketFaults faults{.delay = 50us};
  LinkCounters counters;
  FaultQueue::Randomness randomness{faults, counters};
  FaultQueue queue{randomness, false};
  queue.enter(1);
  queue.apply(Time{1s});
  EXPECT_EQ(queue.deadline(), Time{1s + 50us});
  EXPECT_EQ(queue.front(Time{1s + 49us}), nullptr);
  EXPECT_NE(queue.front(Time{1s + 50us}), nullptr);
}

TEST(FaultQueue, TheSeedDecidesWhichPacketsGetAFault) {
  EXPECT_EQ(pass({.loss = 0.1}, 1).order, pass({.loss = 0.1}, 1).order);
  EXPECT_NE(pass({.loss = 0.1}, 1).order, pass({.loss = 0.1}, 2).order);
}

}  // namespace
}  // namespace verbena::fault
