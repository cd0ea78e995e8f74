#include "memory/mw.hpp"

namespace verbena {

Mw::Mw(MemoryKeys::Lease key, Dependency<Pd> pd, ibv_mw_type type)
    : lease_{std::move(key)}, pd_{std::move(pd)}, type_{type} {
  require(type == IBV_MW_TYPE_1 || type == IBV_MW_TYPE_2, "no such type of window");
}

bool Mw::bind(const Accessor& accessor, const Bind& request, Dependency<Mr> mr) {
  if (accessor.protection != pd_->protection()) return false;
  std::scoped_lock lock{mutex_};
  if (type_ == IBV_MW_TYPE_1 && request.range.length == 0) {
    binding_ = {};  // A bind of length 0 unbinds a type 1 window.
    return true;
  }
  if (!may_cover(request, mr.get()) || (type_ == IBV_MW_TYPE_2 && binding_.mr)) return false;
  binding_ = {std::move(mr), request, type_ == IBV_MW_TYPE_2 ? accessor.qpn : std::nullopt};
  return true;
}

bool Mw::invalidate(const Accessor& accessor, wire::Key key) {
  std::scoped_lock lock{mutex_};
  if (type_ != IBV_MW_TYPE_2 || !is_open_to(accessor, key)) return false;
  binding_ = {};
  return true;
}

std::optional<Memory> Mw::translate(const Accessor& accessor, wire::Key key, Range range,
                                    unsigned access, Lock& lock) {
  lock = Lock{mutex_};
  const Bind& bound = binding_.request;
  const Range whole = bound.as_addressed();
  if (!is_open_to(accessor, key) || (bound.access & access) != access || !whole.contains(range))
    return std::nullopt;
  const Range in_mr{bound.range.start + (range.start - whole.start), range.length};
  if (!binding_.mr->grants(accessor.protection, in_mr, 0)) return std::nullopt;
  return binding_.mr->memory_at(in_mr, access);
}

Range Mw::range() {
  std::scoped_lock lock{mutex_};
  return binding_.request.as_addressed();
}

bool Mw::is_open_to(const Accessor& accessor, wire::Key key) const {
  return binding_.mr && key == binding_.request.window &&
         accessor.protection == pd_->protection() &&
         (!binding_.qpn || binding_.qpn == accessor.qpn);
}

bool Mw::may_cover(const Bind& request, const Mr* mr) const {
  const bool changes = (request.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0;
  const unsigned needed = IBV_ACCESS_MW_BIND | (changes ? IBV_ACCESS_LOCAL_WRITE : 0) |
                          (request.access & newer::access_flush_persistent);
  return mr && mr->key() == request.mr && request.range.length != 0 &&
         mr->grants(pd_->protection(), request.range, needed) &&
         !(mr->attributes().access & IBV_ACCESS_ZERO_BASED) &&
         (type_ == IBV_MW_TYPE_2 || !(request.access & IBV_ACCESS_ZERO_BASED));
}

}  // namespace verbena
