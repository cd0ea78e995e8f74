#pragma once

#include "pool/key_table.hpp"
#include "pool/pool.hpp"
#include "pool/ref_cache.hpp"

namespace verbena {

// The one place that chooses how the objects synchronise.
using Sync = pool::StdSync;

using pool::Handle;
template <class T>
using Pool = pool::Pool<T, Sync>;
template <class T>
using Ref = pool::Ref<T, Sync>;
template <class T>
using Dependency = pool::Dependency<T, Sync>;
template <class T>
using KeyTable = pool::KeyTable<T, Sync>;
template <class T>
using RefCache = pool::RefCache<T, Sync>;

}  // namespace verbena
