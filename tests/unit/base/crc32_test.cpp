#include "base/crc32.hpp"

#include <gtest/gtest.h>
#include <isa-l/crc.h>

#include <algorithm>
#include <random>
#include <vector>

namespace verbena {
namespace {

// Calls `check` with random data and a random register, for every length up to that of the longest
// packet. The lengths of a few rounds of the widest loop come at every alignment too.
template <class Check>
void for_each_input(Check check) {
  std::mt19937 random{testing::UnitTest::GetInstance()->random_seed() + 1U};
  std::vector<std::byte> memory(4300);
  std::ranges::generate(memory, [&] { return static_cast<std::byte>(random()); });
  for (std::size_t size = 0; size <= 4200 && !testing::Test::HasFailure(); ++size) {
    for (std::size_t round = 0; round < (size <= 640 ? 64 : 1); ++round) {
      // The data ends with its allocation, so that ASan sees a read that goes too far.
      const std::size_t offset = (size / 64 + round) % 64;
      const std::vector<std::byte> own(memory.data(), &memory[offset + size]);
      check(static_cast<std::uint32_t>(random()), Bytes{own}.subspan(offset), random() % 64);
    }
  }
}

std::uint32_t by_isal(std::uint32_t value, Bytes data) {
  return ~crc32_gzip_refl(~value, reinterpret_cast<const unsigned char*>(data.data()), data.size());
}

TEST(Crc32, HasTheCheckValueOfEthernets) {
  EXPECT_EQ(~crc32::update(~0U, std::as_bytes(std::span{"123456789", 9})), 0xcbf43926);
}

struct Crc32Variant : testing::TestWithParam<crc32::Width> {
  void SetUp() override {
    if (GetParam() > crc32::widest) GTEST_SKIP() << "this processor lacks the instructions";
  }
};
INSTANTIATE_TEST_SUITE_P(Each, Crc32Variant,
                         testing::Values(crc32::Width::isal_only, crc32::Width::bits_256,
                                         crc32::Width::bits_512));

TEST_P(Crc32Variant, AgreesWithIsalAtEveryLengthAndAlignment) {
  for_each_input([](std::uint32_t value, Bytes data, std::size_t /*offset*/) {
    EXPECT_EQ(crc32::update(value, data, GetParam()), by_isal(value, data))
        << data.size() << " bytes";
  });
}

TEST_P(Crc32Variant, CopyingStoresExactlyItsBytesAndGivesTheirCrc) {
  for_each_input([](std::uint32_t value, Bytes data, std::size_t offset) {
    if (data.empty()) return;
    std::vector<std::byte> got(data.size() + 128);
    std::vector<std::byte> wanted = got;
    std::ranges::copy(data, &wanted[offset]);
    EXPECT_EQ(
        crc32::copy(value, MutableBytes{got}.subspan(offset, data.size()), data.data(), GetParam()),
        by_isal(value, data))
        << data.size() << " bytes";
    EXPECT_TRUE(got == wanted) << data.size() << " bytes at " << offset;
  });
}

}  // namespace
}  // namespace verbena
