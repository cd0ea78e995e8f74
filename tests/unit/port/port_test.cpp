#include "port/port.hpp"

#include "support/matchers.hpp"

namespace verbena::test {
namespace {

wire::Gid ip(const char* text) { return wire::Gid::parse(text).value(); }

std::vector<Interface> example_host() {
  const wire::Mac mac{std::byte{2}, {}, {}, {}, {}, std::byte{1}};
  return {{"lo", {}, 65536, true, true, {ip("127.0.0.1"), ip("::1")}},
          {"eth0", mac, 1500, true, false, {ip("2001:db8::1"), ip("198.18.0.1")}},
          {"eth1", mac, 1500, false, false, {ip("198.18.1.1")}},
          {"eth2", mac, 1500, true, false, {}},
          {"eth3", mac, 300, true, false, {ip("198.18.3.1")}}};
}

std::vector<std::string> table_of(const Port& port) {
  std::vector<std::string> table;
  for (const auto& entry : port.gids()) table.push_back(entry.gid.to_string());
  return table;
}

TEST(Port, ListsLinkLocalThenIpv4ThenTheRest) {
  EXPECT_THAT(table_of({{.netdev = "eth0"}, example_host()}),
              ElementsAre("fe80::ff:fe00:1", "198.18.0.1", "2001:db8::1"));
  EXPECT_THAT(table_of({{}, example_host()}),
              ElementsAre("fe80::ff:fe00:1", "198.18.0.1", "198.18.3.1", "127.0.0.1", "2001:db8::1",
                          "::1"));
}

TEST(Port, HasAnIpv4GidEvenOnAHostWithNoAddress) {
  EXPECT_EQ(table_of({{}, {{.name = "lo", .is_loopback = true}}}).at(1), "127.0.0.1");
}

TEST(Port, ALidAndItsAddressFollowFromEachOther) {
  for (const auto& [address, lid] : {std::pair{"198.18.0.2", 2},
                                     {"198.18.127.255", 0x7fff},
                                     {"198.18.200.5", 0x4805},
                                     {"198.18.128.0", 0x8000}}) {
    EXPECT_EQ(lid_of(ip(address)), static_cast<wire::Lid>(lid));
    EXPECT_EQ(lid_of(port_gid_of(ip(address))), static_cast<wire::Lid>(lid));
    wire::Gid neighbour = ip(address);
    neighbour.bytes.back() ^= std::byte{9};
    EXPECT_EQ(address_of(static_cast<wire::Lid>(lid), neighbour), ip(address));
  }
}

TEST(Port, OnlyAHostOfTheSameSubnetIsAddressedByLid) {
  const Port port{{.netdev = "eth0", .is_infiniband = true}, example_host()};
  EXPECT_EQ(port.lid_for({ip("198.18.0.1"), ip("198.18.0.7")}), wire::Lid{7});
  EXPECT_EQ(port.lid_for({ip("198.18.0.1"), ip("198.19.0.7")}), wire::Lid::none);
  EXPECT_EQ(port.lid_for({ip("2001:db8::1"), ip("2001:db8::7")}), wire::Lid::none);
  const Destination far = port.resolve({.dlid = 7, .port_num = 1}, wire::Service::rc);
  EXPECT_EQ(far.route.destination, ip("198.18.0.7"));
  EXPECT_FALSE(far.is_local);
}

TEST(Port, KeepsTheLastSlotEmpty) {
  Interface crowded{"eth0", {}, 1500, true};
  for (int i = 1; i < 100; ++i)
    crowded.addresses.push_back(ip(fmt::format("198.18.0.{}", i).c_str()));
  EXPECT_THAT(Port({}, {crowded}).gids(), SizeIs(Port::gid_table_size - 1));
}

TEST(Port, TakesEveryAddressOfTheHostAsLocalUnlessItIsADpdkPort) {
  const Port kernel{{.netdev = "eth0"}, example_host()};
  EXPECT_TRUE(kernel.is_local(ip("198.18.3.1")));
  EXPECT_FALSE(kernel.is_local(ip("198.18.0.2")));

  const Port dpdk{Config::parse({.dpdk = "--no-pci", .addr = "198.18.0.2/24"}), example_host()};
  EXPECT_TRUE(dpdk.is_local(ip("198.18.0.2")));
  EXPECT_FALSE(dpdk.is_local(ip("198.18.0.1")));
}

TEST(Port, SaysWhyAnInterfaceCannotBeUsed) {
  const auto open = [](const char* name) {
    return [=] { return Port{{.netdev = name}, example_host()}; };
  };
  EXPECT_THAT(open("eth9"), fails_with(ENODEV, R"(choose from "lo", "eth0")"));
  EXPECT_THAT(open("eth1"), fails_with(ENETDOWN, "is down"));
  EXPECT_THAT(open("eth2"), fails_with(EADDRNOTAVAIL, "no address"));
  EXPECT_THAT(open("eth3"), fails_with(EINVAL, "MTU 300"));
}

TEST(Port, KeepsTheIndexOfEachGidThatRemainsAndReusesTheGaps) {
  const Config config{.netdev = "eth0"};
  auto host = example_host();
  Port port{config, host};
  host[1].addresses = {ip("2001:db8::1")};
  port.follow(config, host);
  EXPECT_THAT(table_of(port), ElementsAre("fe80::ff:fe00:1", "::", "2001:db8::1"));

  host[1].addresses = {ip("2001:db8::2"), ip("2001:db8::1"), ip("198.18.0.7")};
  port.follow(config, host);
  EXPECT_THAT(table_of(port),
              ElementsAre("fe80::ff:fe00:1", "198.18.0.7", "2001:db8::1", "2001:db8::2"));

  port.follow(config, {host[0]});
  EXPECT_FALSE(port.is_active());
}

TEST(Config, ReadsStraySpacesAndQuotesAsTheCleanForm) {
  const Config config =
      Config::parse({.dpdk = "  --no-pci\t--vdev='a b'  \"-m\" 64\n", .addr = " 198.18.0.1 / 24 "});
  EXPECT_THAT(config.dpdk->eal_arguments, ElementsAre("--no-pci", "--vdev=a b", "-m", "64"));
  EXPECT_EQ(config.dpdk->address.address, ip("198.18.0.1"));
  EXPECT_EQ(config.dpdk->address.prefix_length, 24);
  EXPECT_EQ(Config::parse({.netdev = "eth0\r\n"}).netdev, "eth0");
}

}  // namespace
}  // namespace verbena::test
