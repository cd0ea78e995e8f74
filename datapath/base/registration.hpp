#pragma once

#include <concepts>
#include <memory>
#include <utility>

namespace verbena {

// Owns an entry in someone else's table, such as a listener or a multicast membership. Destroying
// it removes the entry. It can be moved but not copied, so the entry has exactly one owner.
class Registration {
 public:
  Registration() = default;
  // Calls `remove` on destruction, or at once if this constructor throws.
  template <std::invocable Remove>
  explicit Registration(Remove remove) try : entry_{std::make_unique<Removal<Remove>>(remove)} {
  } catch (...) {
    remove();
  }
  // For an entry that `owner`, a smart pointer, already removes by itself.
  template <class Owner>
  static Registration owning(Owner owner) {
    Registration made;
    made.entry_ = std::make_unique<Owning<Owner>>(std::move(owner));
    return made;
  }

  void reset() { entry_.reset(); }
  explicit operator bool() const { return entry_ != nullptr; }

 private:
  struct Entry {
    virtual ~Entry() = default;
  };
  template <class Remove>
  struct Removal final : Entry {
    explicit Removal(Remove function) : remove{std::move(function)} {}
    ~Removal() override { remove(); }
    Remove remove;
  };

  template <class Owner>
  struct Owning final : Entry {
    explicit Owning(Owner given) : owner{std::move(given)} {}
    Owner owner;
  };

  std::unique_ptr<Entry> entry_;
};

}  // namespace verbena
