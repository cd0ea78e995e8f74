#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <list>
#include <set>

#include "fabric/registry.hpp"
#include "support/matchers.hpp"

namespace verbena::fabric {
namespace {

using Binding = PortTable::Binding;

// The same rules apply within a process and between two. The parameter is true for two processes.
struct Ports : testing::TestWithParam<bool> {
  static PortTable::Request at(const char* address, bool is_dual = false, bool is_shared = false) {
    return {wire::PortSpace::tcp, wire::Gid::parse(address).value(), 7, is_dual, is_shared};
  }
  PortTable& other() { return GetParam() ? second.ports() : first.ports(); }
  bool is_free(const PortTable::Request& request) {
    try {
      return Binding{other(), request}.port() == request.port;
    } catch (const Refusal& refusal) {
      EXPECT_THAT(refusal.code(), testing::AnyOf(EADDRINUSE, EADDRNOTAVAIL));
      return false;
    }
  }

  void expect_conflict(const char* held, const char* wanted, int error) {
    const Binding holder{first.ports(), at(held)};
    EXPECT_THAT([&] { Binding(other(), at(wanted)); }, test::fails_with(error));
  }

  const Home home{fmt::format("/verbena-test-{}", getpid())};
  Registry first{home};
  Registry second{home};
};

TEST_P(Ports, AnAddressConflictsWithItselfAndItsWildcards) {
  const Binding taken{first.ports(), at("198.18.0.1")};
  EXPECT_TRUE(is_free(at("198.18.0.2")));
  EXPECT_TRUE(is_free(at("::")));
  EXPECT_FALSE(is_free(at("198.18.0.1")));
  EXPECT_FALSE(is_free(at("0.0.0.0")));
  EXPECT_FALSE(is_free(at("::", true)));
  EXPECT_TRUE(is_free({wire::PortSpace::udp, wire::Gid::wildcard(true), 7}));
}

TEST_P(Ports, AConflictHasTheErrnoThatLinuxGives) {
  expect_conflict("198.18.0.1", "198.18.0.1", EADDRINUSE);
  expect_conflict("0.0.0.0", "198.18.0.1", EADDRNOTAVAIL);
  expect_conflict("198.18.0.1", "0.0.0.0", EADDRNOTAVAIL);
  expect_conflict("127.0.0.1", "127.0.0.1", EADDRNOTAVAIL);
}

TEST_P(Ports, APortIsFreeOnceItsBindingHasGone) {
  {
    Binding taken{first.ports(), at("::", true)};
    EXPECT_FALSE(is_free(at("198.18.0.1")));
    taken.keep_to_one_family();
    EXPECT_TRUE(is_free(at("198.18.0.1")));
    EXPECT_FALSE(is_free(at("2001:db8::1")));
  }
  EXPECT_TRUE(is_free(at("::", true)));
}

TEST_P(Ports, AnyFreePortIsTakenLikeANamedOne) {
  const auto with_port = [](PortTable::Request request, std::uint16_t port) {
    request.port = port;
    return request;
  };
  std::list<Binding> taken;
  std::set<std::uint16_t> ports;
  for (int i = 0; i < 600; ++i) {
    PortTable& table = i % 2 == 0 ? first.ports() : other();
    ports.insert(taken.emplace_back(table, with_port(at("198.18.0.1"), 0)).port());
  }
  EXPECT_EQ(ports.size(), taken.size());

  const std::uint16_t port = taken.front().port();
  EXPECT_FALSE(is_free(with_port(at("198.18.0.1"), port)));
  EXPECT_FALSE(is_free(with_port(at("0.0.0.0", false, true), port)));
  EXPECT_TRUE(is_free(with_port(at("198.18.0.2"), port)));
  taken.pop_front();
  EXPECT_TRUE(is_free(with_port(at("0.0.0.0"), port)));
  EXPECT_FALSE(is_free(with_port(at("0.0.0.0"), std::next(taken.begin())->port())));
}

TEST_P(Ports, PortsOfItsOwnChoiceTakeFewLocks) {
  std::list<Binding> taken;
  PortTable::Request any = at("198.18.0.1");
  any.port = 0;
  while (taken.size() < 2000) taken.emplace_back(other(), any);
  taken.remove_if([](const Binding& one) { return one.port() % 2 == 0; });
  struct stat file {};
  ASSERT_EQ(stat(("/dev/shm" + home.name).c_str(), &file), 0);
  std::ifstream locks{"/proc/locks"};
  int count = 0;
  for (std::string line; std::getline(locks, line);)
    if (line.find(fmt::format(":{} ", file.st_ino)) != std::string::npos) ++count;
  EXPECT_THAT(count, testing::AllOf(testing::Gt(0), testing::Lt(50)));
}

TEST_P(Ports, SharingLastsUntilOneListens) {
  Binding taken{first.ports(), at("0.0.0.0", false, true)};
  EXPECT_FALSE(is_free(at("0.0.0.0")));
  {
    const Binding too{other(), at("0.0.0.0", false, true)};
    EXPECT_THAT([&] { taken.listen(Endpoint{1}, false); }, test::fails_with(EADDRNOTAVAIL));
  }
  taken.listen(Endpoint{1}, false);
  EXPECT_FALSE(is_free(at("0.0.0.0", false, true)));
}

TEST_P(Ports, AListenerIsFoundAtTheAddressesThatItCovers) {
  const auto listener = [&](const char* address, bool from_network) {
    return other().listener_of(service_id(wire::PortSpace::tcp, 7), at(address).address,
                               from_network);
  };
  {
    Binding taken{first.ports(), at("::", true)};
    EXPECT_EQ(listener("::1", false), Endpoint::none);
    taken.listen(Endpoint{1}, false);
    EXPECT_EQ(listener("::1", false), Endpoint{1});
    EXPECT_EQ(listener("198.18.0.1", false), Endpoint{1});
    EXPECT_EQ(listener("198.18.0.1", true), Endpoint::none);
  }
  Binding taken{first.ports(), at("198.18.0.1")};
  taken.listen(Endpoint{2}, true);
  EXPECT_EQ(listener("198.18.0.1", true), Endpoint{2});
  EXPECT_EQ(listener("198.18.0.2", false), Endpoint::none);
}

INSTANTIATE_TEST_SUITE_P(InOneProcessAndTwo, Ports, testing::Bool());

}  // namespace
}  // namespace verbena::fabric
