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

Range KeyCache::range_of(wire::Key rkey) {
  if (const Mr* mr = find(mrs_, pools_.mrs, rkey)) return mr->attributes().range();
  Mw* window = find(mws_, pools_.mws, rkey);
  return window ? window->range() : Range{};
}

bool KeyCache::bind(const Accessor& accessor, const Mw::Bind& request) {
  Mw* window = find(mws_, pools_.mws, request.window);
  if (!window || !window->bind(accessor, request,
                               pools_.mrs.depend_on(handle_of<Mr>(pools_.keys, request.mr))))
    return false;
  if (!trace_) return true;
  if (request.range.length == 0)
    trace_->note_for_lane("MW drops its MR");
  else
    trace_->note_for_lane("MW takes MR {:#x}", static_cast<std::uint32_t>(request.mr));
  return true;
}

bool KeyCache::invalidate(const Accessor& accessor, wire::Key key) {
  Mw* window = find(mws_, pools_.mws, key);
  if (!window || !window->invalidate(accessor, key)) return false;
  if (trace_) trace_->note_for_lane("MW drops its MR");
  return true;
}

void KeyCache::evict(const Mr& mr) {
  if (holds(mr)) trace_reference("drops", mr);
  mrs_.evict(stem_of(mr.key()));
}

void KeyCache::evict(const Mw& mw) {
  if (holds(mw)) trace_reference("drops", mw);
  mws_.evict(stem_of(mw.first_key()));
}

void KeyCache::trace_reference(std::string_view verb, const Mr& mr) const {
  if (trace_) trace_->note_for_lane("{} MR {:#x}", verb, static_cast<std::uint32_t>(mr.key()));
}

void KeyCache::trace_reference(std::string_view verb, const Mw& mw) const {
  if (trace_)
    trace_->note_for_lane("{} MW {:#x}", verb, static_cast<std::uint32_t>(mw.first_key()));
}

}  // namespace verbena
