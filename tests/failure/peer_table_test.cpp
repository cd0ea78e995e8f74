// Fails each step of sending a ring in turn, before the reader has accepted anything.

#include "link/shm/peer_table.hpp"

#include <gtest/gtest.h>

#include "injector/injector.hpp"
#include "link/shm/ring.hpp"

namespace verbena::shm {
namespace {

int steps_left = 0;

// Sends a ring, and makes the `step`th step fail. Returns null if the send fails.
std::shared_ptr<Offer> send_ring_failing_at(int step, PeerTable& writer, const PeerTable& reader) {
  const os::Fd memory = os::create_sealed_memory("ring", least_ring_memory, ring_memory_size);
  std::shared_ptr<Offer> offer;
  steps_left = step;
  injector::set_judge([](const char* /*step*/) { return --steps_left == 0; });
  try {
    offer = writer.send_ring(endpoint_of(reader.id(), 0), memory);
  } catch (const std::exception&) {
    offer = nullptr;
  }
  injector::set_judge(nullptr);
  return offer;
}

// The reader must not keep the failed attempt's socket and then close the retry's as a duplicate.
TEST(SendingARing, WorksAfterAnAttemptThatHasFailed) {
  int step = 1;
  for (;; ++step) {
    SCOPED_TRACE(step);
    fabric::Registry registry{fabric::Home{}};
    PeerTable writer{fabric::random_process_id(), registry, 1, true};
    PeerTable reader{fabric::random_process_id(), registry, 1, true};
    const bool has_succeeded = send_ring_failing_at(step, writer, reader) != nullptr;
    if (steps_left > 0) break;    // The send has fewer steps than this.
    if (has_succeeded) continue;  // Some steps are optional.

    const std::shared_ptr<Offer> offer = send_ring_failing_at(0, writer, reader);
    for (PeerTable* one : {&reader, &writer, &reader, &writer}) one->serve();
    EXPECT_FALSE(offer->has_failed());
    EXPECT_EQ(reader.collect(0).size(), 1);
  }
  EXPECT_GT(step, 5);
}

}  // namespace
}  // namespace verbena::shm
