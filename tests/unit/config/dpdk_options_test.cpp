#include "config/dpdk_options.hpp"

#include "support/matchers.hpp"

namespace verbena::test {
namespace {

using testing::StartsWith;

dpdk::Settings dpdk_settings(Options options) {
  if (options.dpdk.empty()) options.dpdk = "--no-pci";
  if (options.addr.empty()) options.addr = "198.18.0.1/24";
  return parse_dpdk(options).value();
}

TEST(DpdkOptions, APortsNameAloneStandsForTheArgumentsThatChooseIt) {
  EXPECT_THAT(dpdk_settings({.dpdk = " 3B:00.1 -m 256"}).eal_arguments,
              ElementsAre("--allow=3B:00.1", StartsWith("--file-prefix="), "-m", "256"));
  EXPECT_THAT(dpdk_settings({.dpdk = "net_af_xdp,iface=a"}).eal_arguments,
              ElementsAre("--no-pci", "--vdev=net_af_xdp,iface=a", StartsWith("--file-prefix=")));
  EXPECT_NE(dpdk_settings({.dpdk = "0000:3b:00.0"}).eal_arguments[1],
            dpdk_settings({.dpdk = "0000:3b:00.1"}).eal_arguments[1]);
}

TEST(DpdkOptions, TakesListsWithSpacesAndAnyLetterCase) {
  const dpdk::Settings settings = dpdk_settings(
      {.addr = "2001:2::A/64 , 198.18.0.1/24,", .gateway = "FE80::1, 198.18.0.9", .vlan = " 7 "});
  EXPECT_EQ(settings.address.address, wire::Gid::parse("2001:2::a"));
  EXPECT_THAT(settings.more_addresses, SizeIs(1));
  EXPECT_THAT(settings.gateways, SizeIs(2));
  EXPECT_EQ(settings.vlan, 7);
}

TEST(DpdkOptions, TakesAMacAddressInEachUsualForm) {
  const wire::Mac mac{std::byte{2}, {}, {}, {}, std::byte{0xab}, std::byte{0x1c}};
  for (const char* typed : {"02:00:00:00:ab:1c", " 02-00-00-00-AB-1C ", "0200.0000.ab1c"})
    EXPECT_EQ(dpdk_settings({.peer_mac = typed}).peer_mac, mac) << typed;
}

TEST(DpdkOptions, SaysWhatIsWrong) {
  const auto expect_refusal = [](const Options& options, const char* words) {
    EXPECT_THAT([&] { dpdk_settings(options); }, fails_with(EINVAL, words));
  };
  expect_refusal({.addr = "2001:2::1/129"}, "from 0 to 128");
  expect_refusal({.gateway = "198.18.0.9/24"}, "is not a host's address");
  expect_refusal({.gateway = "198.19.0.9"}, "on none of the networks");
  expect_refusal({.gateway = "198.18.0.8,198.18.0.9"}, "only one for each");
  expect_refusal({.peer_mac = "02:00:00:00:ab"}, "is not a MAC address");
  expect_refusal({.peer_mac = "02:00:00:00:ab:1g"}, "is not a MAC address");
  expect_refusal({.vlan = "4095"}, "from 1 to 4094");
  expect_refusal({.mtu = "100"}, "--mtu");
  expect_refusal({.dpdk_poll = "yes"}, "--dpdk-poll");
  expect_refusal({.dpdk_queues = "5"}, "from 1 to 4");
  EXPECT_THAT([] { parse_dpdk({.vlan = "5"}); }, fails_with(EINVAL, "--vlan is for --dpdk only"));
}

}  // namespace
}  // namespace verbena::test
