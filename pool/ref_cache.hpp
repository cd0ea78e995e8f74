#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ref.hpp"

namespace verbena::pool {

// Spares a hot path the pool's lock by keeping Refs under a 32-bit name. It has no lock of its own:
// its owner holds one across `find` and the use of the result, and takes the same one to `evict`.
template <class T, class Sync = StdSync, std::size_t size = 256>
class RefCache {
 public:
  // Calls `lookup()` for a Ref on a miss. Null if that finds nothing.
  template <class Lookup>
  T* find(std::uint32_t name, Lookup&& lookup) {
    Entry& entry = entry_for(name);
    if (entry.name != name || !entry.ref) [[unlikely]]
      fill(entry, name, lookup);
    return entry.ref.get();
  }

  // Null on a miss.
  T* peek(std::uint32_t name) {
    const Entry& entry = entry_for(name);
    return entry.name == name && entry.ref ? &*entry.ref : nullptr;
  }

  // The object whose Ref a miss on `name` would drop, or null.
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
