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

// Maps 32-bit keys to handles, for places where a 64-bit handle does not fit. A key has no room for
// a generation, so keys are drawn at random. A released key is quarantined for a while so that it
// cannot be reused, and after that a stale key is as unlikely to match as a guessed one.
//
// The table indexes a key by its upper 24 bits, called the stem, which is never 0. The table
// ignores the low byte: the key's owner checks it, and may change it. `Name` is a Handle, or a
// variant of several Handle types.
template <class Name, class Sync = StdSync>
class KeyTable {
 public:
  // Owns one key, and releases it on destruction. Make the Lease a member of the object that the
  // key names, so that both have the same lifetime.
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

  // The length of the quarantine: a released stem can be drawn again only after this many other
  // stems have been released.
  static constexpr std::size_t max_resting = 1 << 14;

  // Draws keys from the system's source of randomness, so they cannot be predicted.
  KeyTable() : draw_{draw_from_system} {}
  // Draws the same keys in every run with this seed, so the keys can be guessed.
  explicit KeyTable(std::uint32_t seed)
      : draw_{[random = std::make_shared<std::mt19937>(seed)] { return (*random)(); }} {}

  // Assigns an unused key to `name`. This retries until it draws a free stem, so the pool's
  // capacity must keep the table far below 2^24 entries.
  Lease lease(Name name) {
    std::scoped_lock lock{mutex_};
    for (;;) {
      const auto key = static_cast<std::uint32_t>(draw_());
      if (stem(key) != 0 && entries_.try_emplace(stem(key), Entry{name}).second)
        return {*this, key};
    }
  }

  // Returns `Name{}` if the stem is unknown or has been released.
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
    // Links the quarantined entries into a queue, so that releasing a key allocates no memory.
    std::uint32_t next_quarantined = 0;
  };

  void release(std::uint32_t key_stem) {
    std::scoped_lock lock{mutex_};
    entries_[key_stem].name = Name{};
    (quarantined_ == 0 ? first_quarantined_ : entries_[last_quarantined_].next_quarantined) =
        key_stem;
    last_quarantined_ = key_stem;
    if (quarantined_ < max_resting)
      ++quarantined_;
    else
      first_quarantined_ = entries_.extract(first_quarantined_).mapped().next_quarantined;
  }

  typename Sync::Mutex mutex_;
  std::function<std::uint_fast32_t()> draw_;
  std::unordered_map<std::uint32_t, Entry> entries_;
  std::size_t quarantined_ = 0;
  std::uint32_t first_quarantined_ = 0;
  std::uint32_t last_quarantined_ = 0;
};

}  // namespace verbena::pool
