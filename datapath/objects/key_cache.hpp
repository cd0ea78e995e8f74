#pragma once

#include <optional>

#include "objects/objects.hpp"

namespace verbena {

// One lane's view of the keys. What it returns is valid while the lane stays locked, because
// deregistration has to lock the lane to evict from this cache.
class KeyCache {
 public:
  explicit KeyCache(Objects& objects) : objects_{objects} {}

  // An L_Key names a region.
  std::optional<Memory> translate(Protection protection, wire::Key lkey, Range range,
                                  unsigned access) {
    const Mr* mr = find(mrs_, objects_.mrs, lkey);
    return mr && mr->key() == lkey ? mr->translate(protection, range, access) : std::nullopt;
  }

  // An R_Key may name a window too, which it leaves locked in `window_lock`.
  std::optional<Memory> translate(const Accessor& accessor, wire::Key rkey, Range range,
                                  unsigned access, Mw::Lock& window_lock);

  [[nodiscard]] bool bind(const Accessor& accessor, const Mw::Bind& request);
  [[nodiscard]] bool invalidate(const Accessor& accessor, wire::Key key);

  void evict(const Mr& mr) { mrs_.evict(stem_of(mr.key())); }
  void evict(const Mw& mw) { mws_.evict(stem_of(mw.first_key())); }

 private:
  template <class T>
  T* find(RefCache<T>& cache, Pool<T>& pool, wire::Key key) {
    return cache.find(stem_of(key), [&] { return pool.find(handle_of<T>(objects_.keys, key)); });
  }

  Objects& objects_;
  RefCache<Mr> mrs_;
  RefCache<Mw> mws_;
};

}  // namespace verbena
