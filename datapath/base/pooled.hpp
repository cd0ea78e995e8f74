#pragma once

#include <utility>

#include "base/error.hpp"
#include "base/sync.hpp"
#include "pool/key_table.hpp"
#include "pool/pool.hpp"
#include "pool/ref_cache.hpp"

namespace verbena {

using pool::Handle;
template <class T>
using Pool = pool::Pool<T, Sync>;
template <class T>
using Ref = pool::Ref<T, Sync>;
template <class T>
using Dependency = pool::Dependency<T, Sync>;
template <class Name>
using KeyTable = pool::KeyTable<Name, Sync>;
template <class T>
using RefCache = pool::RefCache<T, Sync>;

// Wrappers around the pool's operations, for the verbs. On failure each throws a Refusal with the
// errno that a program expects.

template <class T>
auto reserve(Pool<T>& pool) {
  auto reservation = pool.reserve();
  require(static_cast<bool>(reservation), "the device's limit for such objects is reached", ENOMEM);
  return reservation;
}

template <class T, class... Args>
Ref<T> create(Pool<T>& pool, Args&&... args) {
  auto reservation = reserve(pool);
  reservation.construct(std::forward<Args>(args)...);
  return std::move(reservation).publish();
}

// Creates an object that is looked up by key. The new key is its constructor's first argument.
template <class T, class Name, class... Args>
Ref<T> create_with_key(Pool<T>& pool, KeyTable<Name>& keys, Args&&... args) {
  auto reservation = reserve(pool);
  reservation.construct(keys.lease(reservation.handle()), std::forward<Args>(args)...);
  return std::move(reservation).publish();
}

// Returns an empty Dependency for the null handle, which stands for an omitted optional object.
template <class T>
Dependency<T> depend_on(Pool<T>& pool, Handle<T> handle) {
  Dependency<T> dependency = pool.depend_on(handle);
  require(dependency || handle == Handle<T>{}, "no such object");
  return dependency;
}

inline void require(pool::Outcome outcome) {
  require(outcome != pool::Outcome::busy,
          "other objects still use it; destroy them first (`verbena ls` shows its holders)", EBUSY);
  require(outcome != pool::Outcome::unknown, "no such object");
}

// Destroys the object and resets the caller's Ref. If this throws a Refusal, the Ref stays valid.
template <class T>
void destroy(Pool<T>& pool, Ref<T>& object) {
  require(pool.destroy(object.handle(), [&](T&) { object = {}; }));
}

}  // namespace verbena
