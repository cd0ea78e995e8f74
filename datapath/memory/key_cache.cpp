#include "memory/key_cache.hpp"

namespace verbena {

std::optional<Memory> KeyCache::translate_window(const Accessor& accessor, wire::Key rkey,
                                                 Range range, unsigned access,
                                                 Mw::Lock& window_lock) {
  Mw* window = find(mws_, pools_.mws, rkey);
  if (window) return window->translate(accessor, rkey, range, access, window_lock);
  if (const auto tell = pools_.on_refused_rkey.load()) tell(rkey);
  return std::nullopt;
}

bool KeyCache::bind(const Accessor& accessor, const Mw::Bind& request) {
  Mw* window = find(mws_, pools_.mws, request.window);
  return window && window->bind(accessor, request,
                                pools_.mrs.depend_on(handle_of<Mr>(pools_.keys, request.mr)));
}

bool KeyCache::invalidate(const Accessor& accessor, wire::Key key) {
  Mw* window = find(mws_, pools_.mws, key);
  return window && window->invalidate(accessor, key);
}

}  // namespace verbena
