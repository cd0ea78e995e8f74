#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <random>
#include <system_error>
#include <unordered_map>
#include <utility>

#include "sync.hpp"

namespace verbena::pool {

// Gives handles 32-bit keys, for places where 64 bits do not fit. Keys are drawn at random, since
// they have no room for a generation. A released key rests for a while, and after that a stale key
// is as unlikely to match as a guessed one.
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
      if (table_) table_->release(stem(key_));
    }
    std::uint32_t key() const { return key_; }

   private:
    friend KeyTable;
    Lease(KeyTable& table, std::uint32_t key) : table_{&table}, key_{key} {}

    KeyTable* table_;
    std::uint32_t key_;
  };

  static constexpr std::uint32_t stem(std::uint32_t key) { return key >> 8; }

  // So many others are released before a stem can be drawn again.
  static constexpr std::size_t max_resting = 1 << 14;

  // Its keys come from the system's source of randomness, so no key says anything of the next.
  KeyTable() : draw_{draw_from_system} {}
  // Its keys are the same in every run, and so can be guessed.
  explicit KeyTable(std::uint32_t seed)
      : draw_{[random = std::make_shared<std::mt19937>(seed)] { return (*random)(); }} {}

  // The pool's capacity must keep the table far below 2^24 entries.
  Lease lease(Name name) {
    std::scoped_lock lock{mutex_};
    for (;;) {
      const auto key = static_cast<std::uint32_t>(draw_());
      if (stem(key) != 0 && entries_.try_emplace(stem(key), Entry{name}).second)
        return {*this, key};
    }
  }

  // `Name{}` if the stem is unknown.
  Name find(std::uint32_t key_stem) {
    std::scoped_lock lock{mutex_};
    const auto found = entries_.find(key_stem);
    return found != entries_.end() ? found->second.name : Name{};
  }

 private:
  // A std::random_device may use RDSEED, which takes tens of microseconds on some processors.
  static std::uint32_t draw_from_system() {
    std::uint32_t number = 0;
    if (getentropy(&number, sizeof number) != 0)
      throw std::system_error{errno, std::generic_category(), "cannot draw a key"};
    return number;
  }

  struct Entry {
    Name name{};
    std::uint32_t next_resting = 0;  // They form a queue, so that releasing allocates nothing.
  };

  void release(std::uint32_t key_stem) {
    std::scoped_lock lock{mutex_};
    entries_[key_stem].name = Name{};
    (resting_ == 0 ? first_resting_ : entries_[last_resting_].next_resting) = key_stem;
    last_resting_ = key_stem;
    if (resting_ < max_resting)
      ++resting_;
    else
      first_resting_ = entries_.extract(first_resting_).mapped().next_resting;
  }

  typename Sync::Mutex mutex_;
  std::function<std::uint_fast32_t()> draw_;
  std::unordered_map<std::uint32_t, Entry> entries_;
  std::size_t resting_ = 0;
  std::uint32_t first_resting_ = 0;
  std::uint32_t last_resting_ = 0;
};

}  // namespace verbena::pool
