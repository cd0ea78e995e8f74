#include "wire/icrc.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "support/request.hpp"
#include "wire/packet.hpp"

namespace verbena::wire {
namespace {

TEST(IcrcSeed, CanBeChangedToAnyIpv4Id) {
  const Gid address = Gid::parse("198.18.0.1").value();
  const IcrcSeed first = icrc_seed({{address, address}}, 1040);
  for (const auto id : std::to_array<std::uint16_t>({0, 1, 63, 0x1234, 0xffff}))
    EXPECT_EQ(with_ipv4_id(first, id),
              icrc_seed({.route = {address, address}, .ipv4_id = id}, 1040));
}

TEST(PendingIcrc, IsTheSameWhetherOrNotItCopiesTheData) {
  const Gid address = Gid::parse("198.18.0.1").value();
  const Envelope envelope{{address, address}};
  const test::Image data = test::pattern(max_mtu);
  for (const Opcode opcode : {Opcode::rc_send_middle, Opcode::rc_write_only}) {
    for (const std::uint32_t size : {0, 1, 255, 256, 257, 258, 259, 1024, 4095, 4096}) {
      const Bytes from = std::as_bytes(std::span{data}).first(size);
      const Headers headers{.bth = {.opcode = opcode}, .reth = {.length = size}};
      std::vector<std::byte> wanted(packet_size(opcode, size) + icrc_size, std::byte{0xaa});
      std::vector<std::byte> got = wanted;
      std::ranges::copy(from, build(headers, size, wanted.data()).begin());
      write_icrc(envelope, wanted);

      PendingIcrc pending{icrc_seed(envelope, got.size()), got};
      pending.copy_data(build(headers, size, got.data()), from.data());
      pending.write();
      ASSERT_EQ(got, wanted) << size << " bytes";
    }
  }
}

}  // namespace
}  // namespace verbena::wire
