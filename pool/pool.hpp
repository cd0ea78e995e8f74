#pragma once

#include <boost/intrusive/slist.hpp>

#include <algorithm>
#include <atomic>
#include <cassert>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "handle.hpp"
#include "ref.hpp"
#include "slot.hpp"
#include "sync.hpp"

namespace verbena::pool {

enum class Outcome : std::uint8_t {
  done,
  busy,     // The object has dependents, and remains usable.
  unknown,  // The handle is stale or foreign, or another thread is destroying the object.
};

namespace detail {
inline std::uint16_t next_pool_number() {
  static std::atomic<std::uint16_t> last{0};
  return ++last;
}
}  // namespace detail

// A lock-protected, refcounted index pool.
//
//   free --reserve--> reserved --publish--> published --destroy--> retiring --last Ref--> free
//
// Lookup finds published objects only. No constructor, destructor or callback runs under the lock.
template <class T, class Sync = StdSync>
class Pool {
  using Slot = detail::Slot<T, Sync>;
  using State = detail::State;

 public:
  // Owns a slot that lookup cannot see yet. If the reservation is destroyed without being
  // published, it destroys its object and frees the slot.
  class Reservation {
   public:
    Reservation(Reservation&& other) noexcept
        : pool_{other.pool_}, slot_{std::exchange(other.slot_, nullptr)} {}
    ~Reservation() {
      if (slot_) pool_.recycle(*slot_);
    }

    explicit operator bool() const { return slot_ != nullptr; }
    Handle<T> handle() const { return slot_->handle; }

    template <class... Args>
    T& construct(Args&&... args) {
      slot_->object = std::make_unique<T>(std::forward<Args>(args)...);
      return *slot_->object;
    }

    // Makes the object visible to lookup. This cannot fail, so call it after the last step that
    // can.
    Ref<T, Sync> publish() && { return pool_.publish(*std::exchange(slot_, nullptr)); }

   private:
    friend Pool;
    Reservation(Pool& pool, Slot* slot) : pool_{pool}, slot_{slot} {}

    Pool& pool_;
    Slot* slot_;
  };

  explicit Pool(std::uint32_t capacity) : capacity_{std::min(capacity, Handle<T>::max_index)} {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() {
    assert(std::ranges::all_of(slots_, [](Slot& slot) { return slot.references.load() == 0; }));
  }

  // The reservation is empty if the pool is full.
  Reservation reserve() {
    std::scoped_lock lock{monitor_.mutex};
    if (size_ == capacity_) return {*this, nullptr};
    if (free_.empty()) {
      const auto index = static_cast<std::uint32_t>(slots_.size());
      if (index > Handle<T>::max_index) return {*this, nullptr};
      free_.push_back(slots_.emplace_back(monitor_, Handle<T>{number_, 1, index}));
    }
    Slot& slot = free_.front();
    free_.pop_front();
    slot.state = State::reserved;
    ++size_;
    return {*this, &slot};
  }

  // Lookup and pin share one critical section, so a retiring object cannot be revived.
  Ref<T, Sync> find(Handle<T> handle) {
    std::scoped_lock lock{monitor_.mutex};
    Slot* slot = published(handle);
    return slot ? Ref<T, Sync>{*slot} : Ref<T, Sync>{};
  }

  // Lookup and attach share one critical section too: either this returns an empty Dependency, or a
  // racing destroy returns `busy`.
  Dependency<T, Sync> depend_on(Handle<T> handle) {
    std::scoped_lock lock{monitor_.mutex};
    Slot* slot = published(handle);
    return slot ? Dependency<T, Sync>{*slot} : Dependency<T, Sync>{};
  }

  // Unpublishes the object, waits until its last Ref is dropped, and then frees it. Before the wait
  // it calls `evict(object)`, which must drop the Refs that caches hold; by then no cache can take
  // a new one. The wait has no timeout, because the only alternative is to free what is still in
  // use.
  template <class Evict>
  Outcome destroy(Handle<T> handle, Evict&& evict) {
    return withdraw(handle, evict, [this](Slot& slot) { recycle(slot); });
  }

  Outcome destroy(Handle<T> handle) {
    return destroy(handle, [](T&) {});
  }

  // Changes an object that other threads read without a lock. It unpublishes, evicts and waits as
  // destroy does. Then it calls `change(object)`, which must not throw, and publishes the object
  // again under the same handle.
  template <class Evict, class Change>
  Outcome modify(Handle<T> handle, Evict&& evict, Change&& change) {
    return withdraw(handle, evict, [&](Slot& slot) {
      change(*slot.object);
      publish(slot);
    });
  }

  // Returns the handles of all published objects. Any may be stale by the time that it is used.
  std::vector<Handle<T>> handles() {
    std::scoped_lock lock{monitor_.mutex};
    std::vector<Handle<T>> found;
    for (const Slot& slot : slots_)
      if (slot.state == State::published) found.push_back(slot.handle);
    return found;
  }

  // Counts reserved and retiring objects too.
  std::uint32_t size() {
    std::scoped_lock lock{monitor_.mutex};
    return size_;
  }

 private:
  Slot* published(Handle<T> handle) {
    if (handle.index() >= slots_.size()) return nullptr;
    Slot& slot = slots_[handle.index()];
    return slot.handle == handle && slot.state == State::published ? &slot : nullptr;
  }

  template <class Evict, class Then>
  Outcome withdraw(Handle<T> handle, Evict& evict, Then then) {
    std::unique_lock lock{monitor_.mutex};
    Slot* slot = published(handle);
    if (!slot) return Outcome::unknown;
    if (slot->dependents.load() != 0) return Outcome::busy;
    slot->state = State::retiring;
    lock.unlock();

    evict(*slot->object);

    lock.lock();
    monitor_.drained.wait(lock, [&] { return slot->references.load() == 0; });
    lock.unlock();

    then(*slot);
    return Outcome::done;
  }

  Ref<T, Sync> publish(Slot& slot) {
    assert(slot.object);
    std::scoped_lock lock{monitor_.mutex};
    slot.state = State::published;
    return Ref<T, Sync>{slot};
  }

  void recycle(Slot& slot) {
    slot.object = nullptr;
    std::scoped_lock lock{monitor_.mutex};
    slot.state = State::free;
    --size_;
    // A slot that has used up its generations is never reused, so no handle ever repeats.
    if (slot.handle.generation() == Handle<T>::max_generation) return;
    slot.handle = {number_, slot.handle.generation() + 1, slot.handle.index()};
    free_.push_back(slot);
  }

  const std::uint16_t number_ = detail::next_pool_number();
  const std::uint32_t capacity_;
  detail::Monitor<Sync> monitor_;
  std::uint32_t size_ = 0;
  std::deque<Slot> slots_;  // Grows on demand, and never moves a slot.
  boost::intrusive::slist<Slot, boost::intrusive::cache_last<true>> free_;
};

}  // namespace verbena::pool
