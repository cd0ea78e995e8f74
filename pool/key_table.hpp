#pragma once

#include <cstdint>
#include <mutex>
#include <random>
#include <unordered_map>
#include <utility>

#include "handle.hpp"
#include "sync.hpp"

namespace verbena::pool {

// Gives handles 32-bit keys, for places where 64 bits do not fit. Keys are drawn at random, since
// they have no room for a generation: a stale key is then as unlikely to match as a guessed one.
// Live keys differ in their upper 24 bits.
template <class T, class Sync = StdSync>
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

  explicit KeyTable(std::uint32_t seed) : random_{seed} {}

  // The pool's capacity must keep the table far below 2^24 entries.
  Lease lease(Handle<T> handle) {
    std::scoped_lock lock{mutex_};
    for (;;) {
      const auto key = static_cast<std::uint32_t>(random_());
      if (stem(key) != 0 && entries_.try_emplace(stem(key), Entry{key, handle}).second)
        return {*this, key};
    }
  }

  // A handle that names nothing if the key is unknown.
  Handle<T> find(std::uint32_t key) {
    std::scoped_lock lock{mutex_};
    const auto found = entries_.find(stem(key));
    return found != entries_.end() && found->second.key == key ? found->second.handle : Handle<T>{};
  }

 private:
  struct Entry {
    std::uint32_t key;
    Handle<T> handle;
  };

  static std::uint32_t stem(std::uint32_t key) { return key >> 8; }

  void erase(std::uint32_t key) {
    std::scoped_lock lock{mutex_};
    entries_.erase(stem(key));
  }

  typename Sync::Mutex mutex_;
  std::mt19937 random_;
  std::unordered_map<std::uint32_t, Entry> entries_;
};

}  // namespace verbena::pool
