#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ref.hpp"

namespace verbena::pool {

// A direct-mapped cache of Refs, indexed by a 32-bit name, so that a hot path need not take the
// pool's lock. The cache has no lock of its own. Its owner must hold a lock from the call of `find`
// until it has finished using the result, and must take the same lock to call `evict`.
template <class T, class Sync = StdSync, std::size_t size = 256>
class RefCache {
 public:
  // On a miss, calls `lookup()` and caches the Ref that it returns. Returns null if the lookup
  // finds nothing.
  template <class Lookup>
  T* find(std::uint32_t name, Lookup&& lookup) {
    Entry& entry = entry_for(name);
    if (entry.name != name || !entry.ref) [[unlikely]]
      fill(entry, name, lookup);
    return entry.ref.get();
  }

  // Returns null on a miss, and leaves the cache unchanged.
  T* peek(std::uint32_t name) {
    const Entry& entry = entry_for(name);
    return entry.name == name && entry.ref ? &*entry.ref : nullptr;
  }

  // Returns the object that a miss on `name` would displace from the cache, or null.
  T* occupant(std::uint32_t name) { return entry_for(name).ref.get(); }

  bool contains(std::uint32_t name) {
    const Entry& entry = entry_for(name);
    return entry.name == name && entry.ref;
  }

  void evict(std::uint32_t name) {
    if (Entry& entry = entry_for(name); entry.name == name) entry = {};
  }

 private:
  struct Entry {
    std::uint32_t name = 0;
    Ref<T, Sync> ref;
  };

  template <class Lookup>
  [[gnu::noinline]] static void fill(Entry& entry, std::uint32_t name, Lookup& lookup) {
    entry = {name, lookup()};
  }

  Entry& entry_for(std::uint32_t name) { return entries_[(name ^ name >> 8) % size]; }

  std::array<Entry, size> entries_;
};

}  // namespace verbena::pool
