#include "fabric/registry.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "support/matchers.hpp"

namespace verbena::fabric {
namespace {

// File locks belong to the open file, so two Registry objects in one process act as two processes.
struct ShmRegistry : testing::Test {
  const Home home{fmt::format("/verbena-test-{}", getpid())};
  const std::filesystem::path file = "/dev/shm" + home.name;
};

TEST_F(ShmRegistry, MembersGetDifferentNumbersAndFindEachOther) {
  Registry one{home};
  Registry other{home};
  const auto ours = one.claim(Endpoint{1});
  const auto theirs = other.claim(Endpoint{2});
  EXPECT_EQ(other.find(ours->qpn(Registry::block_size - 1)), Endpoint{1});
  EXPECT_EQ(one.find(theirs->qpn(0)), Endpoint{2});
  EXPECT_EQ(one.find(wire::Qpn{1}), Endpoint::none);
}

TEST_F(ShmRegistry, AReturnedBlockIsNotTheNextToBeClaimed) {
  Registry registry{home};
  const wire::Qpn returned = registry.claim(Endpoint{1})->qpn(0);
  EXPECT_NE(registry.claim(Endpoint{1})->qpn(0), returned);
}

// If numbers always began at the start of a block, another host would mistake a new process's
// requests for retransmissions from an old process.
TEST_F(ShmRegistry, TheFirstIdAndQpNumberOfABlockAreAnywhereInIt) {
  std::set<std::uint32_t> ids;
  std::set<std::uint32_t> qpns;
  for (int process = 0; process < 50; ++process) {
    Registry registry{home};
    const auto block = registry.claim(Endpoint{1});
    ids.insert(static_cast<std::uint32_t>(block->comm_id(0)) & 0xffff);
    qpns.insert(static_cast<std::uint32_t>(block->qpn(0)) & 0xff);
  }
  EXPECT_GT(ids.size(), 40);
  EXPECT_GT(qpns.size(), 25);
}

TEST_F(ShmRegistry, ListsAGroupsMembersForAsLongAsTheyAreRegistered) {
  Registry one{home};
  Registry other{home};
  const wire::Gid group = wire::Gid::parse("239.1.1.1").value();
  std::vector<Registration> crowd(200);
  for (Registration& hold : crowd)
    hold = one.join(wire::Gid::parse("239.1.1.2").value(), Endpoint{9});
  Registration ours = one.join(group, Endpoint{1});
  const Registration theirs = other.join(group, Endpoint{2});
  EXPECT_THAT(one.members_of(group), test::ElementsAre(Endpoint{1}, Endpoint{2}));
  ours.reset();
  EXPECT_THAT(one.members_of(group), test::ElementsAre(Endpoint{2}));
}

TEST_F(ShmRegistry, AMarkShowsToTheOthersWhileItIsHeld) {
  Registry one{home};
  const Registry other{home};
  Registration mark = one.mark(~0ULL);
  EXPECT_TRUE(other.is_marked_by_another(~0ULL));
  EXPECT_FALSE(other.is_marked_by_another(1));
  mark.reset();
  EXPECT_FALSE(other.is_marked_by_another(~0ULL));
}

TEST_F(ShmRegistry, EachSocketHasItsOwnKeyForAsLongAsItLives) {
  constexpr auto kind = Record::Kind::ring_socket;
  Registry one{home};
  const Registry other{home};
  const Registry::Socket lasting{one, kind, ProcessId{0x100}};
  {
    const Registry::Socket brief{one, kind, ProcessId{0x200}};
    EXPECT_EQ(other.key_of(kind, ProcessId{0x200}), brief.key());
    EXPECT_NE(brief.key(), lasting.key());
  }
  EXPECT_EQ(other.key_of(kind, ProcessId{0x200}), std::nullopt);
}

TEST_F(ShmRegistry, TheTotalsKeepWhatAMemberAddedBeforeItLeft) {
  Registry last{home};
  ASSERT_TRUE(Registry{home}.try_add_to_totals({.link = {.sent_pkts = 3}}));
  ASSERT_TRUE(last.try_add_to_totals({.link = {.sent_pkts = 4}}));
  EXPECT_EQ(last.totals().link.sent_pkts, 7);
}

TEST_F(ShmRegistry, TheLastMemberRemovesTheFile) {
  Registry last{home};
  Registry{home}.leave();
  EXPECT_TRUE(exists(file));
  last.leave();
  EXPECT_FALSE(exists(file));
}

TEST_F(ShmRegistry, AnotherReleaseIsRefusedByName) {
  const Registry running{home};
  std::fstream{file, std::ios::in | std::ios::out}.put(version + 1);
  EXPECT_THAT([&] { Registry{home}.leave(); }, test::fails_with(EPROTO, "another release"));
}

TEST_F(ShmRegistry, AFileThatOthersCanWriteIsRefused) {
  const Registry running{home};
  permissions(file, std::filesystem::perms::all);
  EXPECT_THAT([&] { Registry{home}.leave(); }, test::fails_with(EACCES, "not private"));
}

// Two such files are left by a race between two processes that both found the usual name taken by
// another user.
TEST_F(ShmRegistry, OfTwoUnusedFilesOneGivesWay) {
  const std::filesystem::path second = file.string() + ".1";
  for (const auto& path : {file, second}) {
    std::ofstream{path}.close();
    permissions(path, std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
  }
  const Registry one{home};
  const Registry other{home};
  EXPECT_EQ(one.secret(), other.secret());
  EXPECT_NE(exists(file), exists(second));
}

}  // namespace
}  // namespace verbena::fabric
