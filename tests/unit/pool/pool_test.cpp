#include "pool/pool.hpp"

#include <gtest/gtest.h>

#include <map>
#include <set>
#include <stdexcept>
#include <type_traits>

#include "pool/key_table.hpp"
#include "pool/ref_cache.hpp"

namespace verbena::pool {
namespace {

static_assert(!std::is_copy_constructible_v<Ref<int>> && !std::is_copy_assignable_v<Ref<int>>);

// Counts its live instances in `alive`.
class Counted {
 public:
  explicit Counted(int& alive, bool fails = false) : alive_{alive} {
    if (fails) throw std::runtime_error{"half built"};
    ++alive_;
  }
  Counted(const Counted&) = delete;
  ~Counted() { --alive_; }

 private:
  int& alive_;
};

struct PoolTest : testing::Test {
  Handle<Counted> create() {
    auto reservation = pool.reserve();
    reservation.construct(alive);
    return std::move(reservation).publish().handle();
  }

  int alive = 0;
  Pool<Counted> pool{2};
};

TEST_F(PoolTest, LookupFindsAnObjectOnlyOnceItIsPublished) {
  auto reservation = pool.reserve();
  const Handle<Counted> handle = reservation.handle();
  EXPECT_FALSE(pool.find(handle));
  const Counted& object = reservation.construct(alive);
  EXPECT_FALSE(pool.find(handle));
  EXPECT_EQ(pool.destroy(handle), Outcome::unknown);

  std::move(reservation).publish();
  EXPECT_EQ(pool.find(handle).get(), &object);
}

TEST_F(PoolTest, ModifyHidesTheObjectWhileItChangesAndKeepsItsHandle) {
  const Handle<Counted> handle = create();
  Ref<Counted> cached = pool.find(handle);
  int changes = 0;
  const auto evict = [&](Counted&) { cached = {}; };
  const auto change = [&](Counted&) { changes += pool.find(handle) ? 100 : 1; };
  {
    const auto dependent = pool.depend_on(handle);
    EXPECT_EQ(pool.modify(handle, evict, change), Outcome::busy);
  }
  EXPECT_EQ(pool.modify(handle, evict, change), Outcome::done);
  EXPECT_EQ(changes, 1);
  EXPECT_TRUE(pool.find(handle));
}

TEST_F(PoolTest, AFailedCreateLeavesNothingBehind) {
  EXPECT_THROW(pool.reserve().construct(alive, true), std::runtime_error);
  // The object is built but never published, as if a later step failed.
  pool.reserve().construct(alive);
  EXPECT_EQ(alive, 0);
  EXPECT_EQ(pool.size(), 0);
}

TEST_F(PoolTest, AFullPoolRefusesUntilAnObjectGoes) {
  const Handle<Counted> first = create();
  create();
  EXPECT_FALSE(pool.reserve());
  pool.destroy(first);
  EXPECT_TRUE(pool.reserve());
}

TEST_F(PoolTest, AStaleHandleDoesNotNameTheNextTenantOfItsSlot) {
  const Handle<Counted> stale = create();
  ASSERT_EQ(pool.destroy(stale), Outcome::done);
  ASSERT_EQ(create().index(), stale.index());
  EXPECT_FALSE(pool.find(stale));
  EXPECT_EQ(pool.destroy(stale), Outcome::unknown);
  EXPECT_EQ(alive, 1);
}

TEST_F(PoolTest, ForeignAndEmptyHandlesNameNothing) {
  const Handle<Counted> ours = create();
  Pool<Counted> other{1};
  const Handle<Counted> theirs = other.reserve().handle();
  ASSERT_EQ(std::pair(theirs.index(), theirs.generation()),
            std::pair(ours.index(), ours.generation()));
  EXPECT_FALSE(pool.find(theirs));
  EXPECT_FALSE(pool.find({}));
  EXPECT_FALSE(pool.find({ours.pool(), 1, 1000}));
}

TEST_F(PoolTest, ARetiringObjectIsAliveButCannotBeFoundOrDestroyedAgain) {
  const Handle<Counted> handle = create();
  int alive_while_retiring = 0;
  pool.destroy(handle, [&](Counted&) {
    alive_while_retiring = alive;
    EXPECT_FALSE(pool.find(handle));
    EXPECT_FALSE(pool.depend_on(handle));
    EXPECT_EQ(pool.destroy(handle), Outcome::unknown);
  });
  EXPECT_EQ(alive_while_retiring, 1);
  EXPECT_EQ(alive, 0);
}

TEST_F(PoolTest, AnObjectWithDependentsIsBusyAndKeepsWorking) {
  const Handle<Counted> handle = create();
  Dependency<Counted> child = pool.depend_on(handle);
  EXPECT_EQ(pool.destroy(handle), Outcome::busy);
  EXPECT_TRUE(pool.find(handle));
  child = {};
  EXPECT_EQ(pool.destroy(handle), Outcome::done);
}

TEST_F(PoolTest, ACacheLooksUpOnceAndLetsGoWhenEvicted) {
  const Handle<Counted> handle = create();
  RefCache<Counted> cache;
  int lookups = 0;
  const auto lookup = [&] {
    ++lookups;
    return pool.find(handle);
  };
  EXPECT_NE(cache.find(5, lookup), nullptr);
  EXPECT_NE(cache.find(5, lookup), nullptr);
  EXPECT_EQ(lookups, 1);

  pool.destroy(handle, [&](Counted&) { cache.evict(5); });
  EXPECT_EQ(cache.find(5, lookup), nullptr);
}

TEST_F(PoolTest, ACacheDoesNotConfuseNamesThatShareAnEntry) {
  const Handle<Counted> handle = create();
  RefCache<Counted, StdSync, 1> cache;
  ASSERT_NE(cache.find(1, [&] { return pool.find(handle); }), nullptr);
  EXPECT_EQ(cache.find(2, [] { return Ref<Counted>{}; }), nullptr);
}

TEST_F(PoolTest, APeekSeesOnlyWhatTheCacheHolds) {
  const Handle<Counted> handle = create();
  RefCache<Counted, StdSync, 1> cache;
  EXPECT_EQ(cache.peek(0), nullptr);
  const Counted* found = cache.find(1, [&] { return pool.find(handle); });
  EXPECT_EQ(cache.peek(1), found);
  EXPECT_EQ(cache.peek(2), nullptr);
  cache.evict(1);
  EXPECT_EQ(cache.peek(1), nullptr);
}

TEST_F(PoolTest, AKeyNamesItsHandleForAsLongAsItsLeaseLasts) {
  const Handle<Counted> handle = create();
  using Keys = KeyTable<Handle<Counted>>;
  Keys keys{1};
  std::set<std::uint32_t> seen;
  for (int i = 0; i < 1000; ++i) {
    const auto lease = keys.lease(handle);
    EXPECT_EQ(keys.find(Keys::stem(lease.key())), handle);
    EXPECT_EQ(keys.find(Keys::stem(lease.key()) ^ 1), Handle<Counted>{});
    seen.insert(lease.key());
  }
  EXPECT_EQ(seen.size(), 1000);
  for (const std::uint32_t key : seen) EXPECT_EQ(keys.find(Keys::stem(key)), Handle<Counted>{});
}

TEST(KeyTable, AReleasedStemRestsBeforeItIsDrawnAgain) {
  using Keys = KeyTable<int>;
  Keys keys{1};
  std::map<std::uint32_t, std::size_t> last_drawn;
  std::size_t repeats = 0;
  for (std::size_t turn = 0; turn < 4 * Keys::max_resting; ++turn) {
    const auto [entry, is_new] = last_drawn.try_emplace(Keys::stem(keys.lease(1).key()), turn);
    if (is_new) continue;
    EXPECT_GT(turn - std::exchange(entry->second, turn), Keys::max_resting);
    ++repeats;
  }
  EXPECT_NE(repeats, 0);
}

TEST(KeyTable, WithoutASeedNoTwoTablesDrawAlike) {
  const auto first_keys = [] {
    KeyTable<int> keys;
    return std::array{keys.lease(1).key(), keys.lease(1).key(), keys.lease(1).key()};
  };
  EXPECT_NE(first_keys(), first_keys());
}

}  // namespace
}  // namespace verbena::pool
