#pragma once

#include <utility>

#include "slot.hpp"
#include "sync.hpp"

namespace verbena::pool {

template <class T, class Sync>
class Pool;
template <class T, class Sync>
class Dependency;

// Keeps a pooled object alive: destroy waits until every Ref to it has gone. Each Ref has one
// owner and there is no manual put, so a reference cannot be dropped twice or forgotten.
template <class T, class Sync = StdSync>
class Ref {
 public:
  Ref() = default;
  Ref(Ref&& other) noexcept : slot_{std::exchange(other.slot_, nullptr)} {}
  Ref& operator=(Ref&& other) noexcept {
    Ref taken{std::move(other)};
    std::swap(slot_, taken.slot_);
    return *this;
  }
  ~Ref() {
    if (slot_) slot_->release();
  }

  // Needs no lock: this Ref already keeps the count above zero.
  Ref share() const { return slot_ ? Ref{*slot_} : Ref{}; }

  Handle<T> handle() const { return slot_ ? slot_->handle : Handle<T>{}; }
  T* get() const { return slot_ ? slot_->object.get() : nullptr; }
  T& operator*() const { return *slot_->object; }
  T* operator->() const { return slot_->object.get(); }
  explicit operator bool() const { return slot_ != nullptr; }

  // These counts are for diagnostics only, since other threads may change them at any moment.
  // `references` includes this Ref and every Dependency.
  std::uint32_t references() const { return slot_ ? slot_->references.load() : 0; }
  std::uint32_t dependents() const { return slot_ ? slot_->dependents.load() : 0; }

 private:
  friend Pool<T, Sync>;
  friend Dependency<T, Sync>;

  explicit Ref(detail::Slot<T, Sync>& slot) : slot_{&slot} { slot.references.fetch_add(1); }

  detail::Slot<T, Sync>* slot_ = nullptr;
};

// A long-lived reference from one object to another, such as from a child to its parent. Destroy
// waits for a Ref, but while a Dependency exists it returns `Outcome::busy` instead.
template <class T, class Sync = StdSync>
class Dependency {
 public:
  Dependency() = default;
  Dependency(Dependency&&) noexcept = default;
  Dependency& operator=(Dependency&& other) noexcept {
    Dependency taken{std::move(other)};
    std::swap(ref_, taken.ref_);
    return *this;
  }
  ~Dependency() {
    if (ref_) ref_.slot_->dependents.fetch_sub(1);
  }

  Handle<T> handle() const { return ref_.handle(); }
  T* get() const { return ref_.get(); }
  T& operator*() const { return *ref_; }
  T* operator->() const { return &*ref_; }
  explicit operator bool() const { return static_cast<bool>(ref_); }

 private:
  friend Pool<T, Sync>;

  explicit Dependency(detail::Slot<T, Sync>& slot) : ref_{slot} { slot.dependents.fetch_add(1); }

  Ref<T, Sync> ref_;
};

}  // namespace verbena::pool
