#pragma once

#include <optional>

#include "memory/memory_pools.hpp"
#include "trace/trace.hpp"

namespace verbena {

// Translates L_Keys and R_Keys to memory for one lane, and caches references to the MRs and MWs
// that they name. The memory that it returns stays valid while the lane is locked, because
// deregistration has to lock the lane to evict the MR from this cache.
class KeyCache {
 public:
  // `trace` is null without --trace.
  KeyCache(MemoryPools& pools, Trace* trace) : pools_{pools}, trace_{trace} {}

  // Translates an L_Key, which always names an MR. Returns nothing if the access is not allowed.
  std::optional<Memory> translate(Protection protection, wire::Key lkey, Range range,
                                  unsigned access) {
    const Mr* mr = find(mrs_, pools_.mrs, lkey);
    if (!mr || mr->key() != lkey || !mr->grants(protection, range, access)) [[unlikely]]
      return std::nullopt;
    return mr->memory_at(range, access);
  }

  // Translates an R_Key, which names an MR or an MW. An MW is left locked by `window_lock`.
  std::optional<Memory> translate(const Accessor& accessor, wire::Key rkey, Range range,
                                  unsigned access, Mw::Lock& window_lock) {
    const Mr* mr = mws_.contains(stem_of(rkey)) ? nullptr : find(mrs_, pools_.mrs, rkey);
    if (!mr || mr->key() != rkey || !mr->grants(accessor.protection, range, access)) [[unlikely]]
      return translate_window(accessor, rkey, range, access, window_lock);
    return mr->memory_at(range, access);
  }

  // The whole range of the MR or MW that an R_Key names. It checks no rights.
  Range range_of(wire::Key rkey);

  [[nodiscard]] bool bind(const Accessor& accessor, const Mw::Bind& request);
  [[nodiscard]] bool invalidate(const Accessor& accessor, wire::Key key);

  bool holds(const Mr& mr) { return mrs_.contains(stem_of(mr.key())); }
  bool holds(const Mw& mw) { return mws_.contains(stem_of(mw.first_key())); }
  void evict(const Mr& mr);
  void evict(const Mw& mw);

 private:
  [[gnu::noinline]] std::optional<Memory> translate_window(const Accessor& accessor, wire::Key rkey,
                                                           Range range, unsigned access,
                                                           Mw::Lock& window_lock);

  template <class T>
  T* find(RefCache<T>& cache, Pool<T>& pool, wire::Key key) {
    if (T* cached = cache.peek(stem_of(key))) [[likely]]
      return cached;
    return look_up(cache, pool, key);
  }

  template <class T>
  [[gnu::noinline]] T* look_up(RefCache<T>& cache, Pool<T>& pool, wire::Key key) {
    if (const T* displaced = cache.occupant(stem_of(key))) trace_reference("drops", *displaced);
    T* found = cache.find(stem_of(key), [&] { return pool.find(handle_of<T>(pools_.keys, key)); });
    if (found) trace_reference("takes", *found);
    return found;
  }

  void trace_reference(std::string_view verb, const Mr& mr) const;
  void trace_reference(std::string_view verb, const Mw& mw) const;

  MemoryPools& pools_;
  Trace* const trace_;
  RefCache<Mr> mrs_;
  RefCache<Mw> mws_;
};

}  // namespace verbena
