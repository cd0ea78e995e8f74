#pragma once

#include <cstdint>
#include <mutex>
#include <random>
#include <unordered_map>
#include <utility>

#include "sync.hpp"

namespace verbena::pool {

// Gives handles 32-bit keys, for places where 64 bits do not fit. Keys are drawn at random, since
// they have no room for a generation: a stale key is then as unlikely to match as a guessed one.
//
// The table knows a key by its upper 24 bits, the stem, which is never 0. The low byte is the
// owner's to check, and to change. `Name` is a Handle, or a variant of several.
template <class Name, class Sync = StdSync>
class KeyTable {
 public:
  // Owns one key. As a member of the object that it names, it goes when the object goes.
  class Lease {
   public:
    Lease(Lease&& other) noexcept
        : table_{std::exchange(other.table_, nullptr)}, key_{other.key_} {}
    ~Lease() {
      if (table_) table_->erase(key_);
    }
    std::uint32_t key() const { return key_; }

   private:
    friend KeyTable;
    Lease(KeyTable& table, std::uint32_t key) : table_{&table}, key_{key} {}

    KeyTable* table_;
    std::uint32_t key_;
  };

  static constexpr std::uint32_t stem(std::uint32_t key) { return key >> 8; }

  explicit KeyTable(std::uint32_t seed) : random_{seed} {}

  // The pool's capacity must keep the table far below 2^24 entries.
  Lease lease(Name name) {
    std::scoped_lock lock{mutex_};
    for (;;) {
      const auto key = static_cast<std::uint32_t>(random_());
      if (stem(key) != 0 && entries_.try_emplace(stem(key), name).second) return {*this, key};
    }
  }

  // `Name{}` if the stem is unknown.
  Name find(std::uint32_t key_stem) {
    std::scoped_lock lock{mutex_};
    const auto found = entries_.find(key_stem);
    return found != entries_.end() ? found->second : Name{};
  }

 private:
  void erase(std::uint32_t key) {
    std::scoped_lock lock{mutex_};
    entries_.erase(stem(key));
  }

  typename Sync::Mutex mutex_;
  std::mt19937 random_;
  std::unordered_map<std::uint32_t, Name> entries_;
};

}  // namespace verbena::pool
