#include "link/shm/ring.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <memory>
#include <thread>

#include "wire/packet.hpp"

namespace verbena::shm {
namespace {

struct ShmRing : testing::Test {
  struct alignas(4096) Memory : std::array<std::byte, ring_memory_size> {};

  bool put(std::uint32_t size, unsigned mark) {
    std::byte* packet = writer.claim(size);
    if (packet) std::memset(packet, static_cast<int>(mark), size);
    return packet != nullptr;
  }
  void publish() { writer.publish(); }

  std::unique_ptr<Memory> memory = std::make_unique<Memory>();
  RingWriter writer{*memory};
  RingReader reader{*memory};
};

TEST_F(ShmRing, ShowsNothingUntilItIsPublished) {
  put(12, 1);
  put(100, 2);
  EXPECT_TRUE(reader.next().empty());
  publish();
  EXPECT_EQ(reader.next().size(), 12);
  EXPECT_EQ(reader.next().size(), 100);
  EXPECT_TRUE(reader.next().empty());
}

TEST_F(ShmRing, KeepsTheLatestReceiptOfEachConnectionUntilItIsWithdrawn) {
  const auto leave = [&](std::uint32_t requester, std::uint32_t psn) {
    writer.leave_receipt({wire::Qpn{requester}, wire::Qpn{9}, wire::Psn{psn}});
  };
  leave(1, 100);
  leave(2, 200);
  leave(2, 201);
  writer.withdraw_receipts(wire::Qpn{1});
  ASSERT_EQ(reader.receipts().size(), 1);
  EXPECT_EQ(reader.receipts()[0].requester, wire::Qpn{2});
  EXPECT_EQ(reader.receipts()[0].psn, wire::Psn{201});
}

TEST_F(ShmRing, PausesOnlyTheQpsThatTheReaderLists) {
  reader.pause({wire::Qpn{5}, wire::Qpn{6}});
  reader.pause({wire::Qpn{6}});
  EXPECT_FALSE(writer.is_paused(wire::Qpn{5}));
  EXPECT_TRUE(writer.is_paused(wire::Qpn{6}));
}

TEST_F(ShmRing, WhenFullOfDataStillTakesAnAck) {
  std::size_t held = 0;
  for (const std::uint32_t size : {4096, 20})
    while (put(size, 1)) held += size;
  EXPECT_GT(held, ring_capacity * 9 / 10);
  EXPECT_TRUE(put(16, 2));
}

TEST_F(ShmRing, AStreamOfSmallPacketsOverwritesNoneThatIsUnread) {
  unsigned written = 0;
  for (unsigned read = 0; read < 3 * ring_capacity / cache_line;) {
    while (put(20, written)) ++written;
    publish();
    for (const unsigned end = read + 1001; read < end; ++read) {
      const Bytes packet = reader.next();
      ASSERT_EQ(packet.size(), 20);
      ASSERT_EQ(packet[0], static_cast<std::byte>(read));
    }
    reader.release();
  }
}

TEST_F(ShmRing, ReusesRoomOnlyOnceTheReaderHasReleasedIt) {
  while (put(4096, 1)) publish();
  for (int i = 0; i < 4; ++i) reader.next();
  EXPECT_FALSE(put(4096, 1));
  reader.release();
  EXPECT_TRUE(put(4096, 1));
}

TEST_F(ShmRing, AStreamFillsHalfOfItAndPassesThroughAll) {
  const std::byte* farthest = memory->data();
  for (std::size_t read = 0; read < 3 * ring_length; reader.release()) {
    while (put(4096, 1)) publish();
    ASSERT_LE(writer.position() - writer.consumed(), ring_capacity);
    for (int count = 0; count < 32; ++count, read += 4096)
      farthest = std::max(farthest, reader.next().data());
  }
  EXPECT_GT(farthest - memory->data(), ring_length * 99 / 100);
}

TEST_F(ShmRing, GrowsOneStepForALapThatFills) {
  const auto pass = [&](int packets) {
    const std::byte* farthest = memory->data();
    for (; packets > 0; --packets, reader.release()) {
      put(1000, 1);
      publish();
      farthest = std::max(farthest, reader.next().data());
    }
    return static_cast<double>(farthest - &(*memory)[ring_control_size]);
  };
  const double at_first = pass(100);
  while (put(1000, 1)) publish();
  while (!reader.next().empty()) reader.release();
  EXPECT_NEAR(pass(5000) / at_first, 2, 0.3);
}

TEST_F(ShmRing, AsksForOneWakeUpOfASleepingReader) {
  ASSERT_TRUE(reader.request_doorbell(Doorbell::futex));
  put(12, 1);
  writer.publish();
  const Doorbells wanted = writer.take_doorbells();
  EXPECT_TRUE(wanted.has(Doorbell::futex));
  EXPECT_FALSE(wanted.has(Doorbell::socket));
  EXPECT_FALSE(writer.wants_doorbell());
  EXPECT_FALSE(reader.request_doorbell(Doorbell::socket));
}

TEST_F(ShmRing, PostsWaitOnlyForAReaderThatWillRemindTheWriter) {
  EXPECT_TRUE(writer.ask_for_reminder());
  ASSERT_TRUE(reader.request_doorbell(Doorbell::socket));
  EXPECT_TRUE(reader.take_reminder());
  EXPECT_FALSE(reader.take_reminder());
  EXPECT_FALSE(writer.ask_for_reminder());
}

TEST_F(ShmRing, ARecordOfAnImpossibleSizeBreaksIt) {
  const std::uint64_t word = max_record_size + 1;
  std::memcpy(&(*memory)[ring_control_size], &word, sizeof word);
  EXPECT_TRUE(reader.next().empty());
  EXPECT_TRUE(reader.is_broken());
}

TEST_F(ShmRing, CarriesEveryByteInOrderBetweenTwoThreads) {
  constexpr unsigned count = 20000;
  const auto size_of = [](unsigned n) { return 12 + n * 997 % 4096; };
  const std::jthread sender{[&] {
    for (unsigned n = 0; n < count; ++n) {
      while (!put(size_of(n), n)) publish();
      if (n % 3 == 0) publish();
    }
    publish();
  }};
  unsigned wrong = 0;
  for (unsigned n = 0; n < count; reader.release()) {
    const Bytes packet = reader.next();
    if (packet.empty()) continue;
    wrong += std::ranges::count(packet, static_cast<std::byte>(n)) != size_of(n) ? 1 : 0;
    ++n;
  }
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace verbena::shm
