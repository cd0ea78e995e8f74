#include "base/streaming.hpp"

#include <gtest/gtest.h>

#include <vector>

#include "support/request.hpp"

namespace verbena {
namespace {

TEST(Streaming, CopiesExactlyItsBytesAtAnyAlignment) {
  const test::Image image = test::pattern(1200);
  const Bytes from = std::as_bytes(std::span{image}).subspan(1);
  for (const std::size_t size : {0, 1, 63, 64, 65, 127, 1024, 1100}) {
    for (std::size_t offset = 0; offset <= 64; ++offset) {
      std::vector<std::byte> wanted(1300);
      std::vector<std::byte> got = wanted;
      std::copy_n(from.data(), size, &wanted[offset]);
      streaming::copy(MutableBytes{got}.subspan(offset, size), from.data());
      streaming::finish();
      ASSERT_EQ(got, wanted) << size << " bytes at " << offset;
    }
  }
}

}  // namespace
}  // namespace verbena
