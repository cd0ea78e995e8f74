#pragma once

#include <boost/intrusive/list.hpp>

#include <atomic>
#include <memory>

#include "device/event_queue.hpp"
#include "engine/engine.hpp"
#include "process/boundary.hpp"
#include "process/process.hpp"

namespace verbena::provider {

// Records which process created an object, so that a forked child can recognize inherited objects.
class Generation {
 public:
  bool is_inherited() const {
    return made_in_.load(std::memory_order_acquire) != Process::generation();
  }
  void renew() { made_in_ = Process::generation(); }

 private:
  std::atomic<unsigned> made_in_{Process::generation()};
};

// The base of the wrappers that contain the ibv_* structs that the program holds. libibverbs reads
// such a struct before it calls us, so the wrapper is allocated separately from the engine's pooled
// object, to which it refers.
class VerbsObject : public Generation,
                    public boost::intrusive::list_base_hook<
                        boost::intrusive::link_mode<boost::intrusive::normal_link>> {
 public:
  VerbsObject() = default;
  VerbsObject(const VerbsObject&) = delete;
  virtual ~VerbsObject() = default;

  // Called when the context closes. Drops the references to the object that do not come from other
  // objects, such as multicast attachments.
  virtual void detach(Engine& /*engine*/) {}
  // Destroys the engine's object. Throws a Refusal if other objects depend on it.
  virtual void destroy_object(Engine& engine) = 0;
  // Called after `destroy_object`. Discards the object's unread events, and waits until the program
  // has acknowledged those that it has read.
  virtual void drain_events(EventQueue& /*async_events*/) {}
};

// Owns the verbs objects of one context.
class VerbsObjects {
 public:
  // Frees a verbs object. With --check the memory is kept for a while, so that a use after destroy
  // is reported instead of crashing.
  using Disposer = void (*)(VerbsObject*);

  explicit VerbsObjects(Disposer dispose = [](VerbsObject* wrapper) { delete wrapper; })
      : dispose_{dispose} {}

  void add(std::unique_ptr<VerbsObject> wrapper) {
    std::scoped_lock lock{mutex_};
    list_.push_front(*wrapper.release());
  }

  void remove(VerbsObject& wrapper) {
    std::scoped_lock lock{mutex_};
    list_.erase_and_dispose(list_.iterator_to(wrapper), dispose_);
  }

  // Destroys the objects from newest to oldest, in repeated passes. One pass is not always enough,
  // because binding a window or re-registering an MR can make an older object depend on a newer
  // one.
  void destroy_all(Engine& engine) {
    for (VerbsObject& wrapper : list_) wrapper.detach(engine);
    for (std::size_t before = 0; before != list_.size();) {
      before = list_.size();
      list_.remove_and_dispose_if(
          [&](const VerbsObject& wrapper) {
            try {
              const_cast<VerbsObject&>(wrapper).destroy_object(engine);
              return true;
            } catch (const std::exception&) {  // It still has dependents. Retry next pass.
              return false;
            }
          },
          dispose_);
    }
  }

 private:
  const Disposer dispose_;
  Sync::Mutex mutex_;
  boost::intrusive::list<VerbsObject> list_;
};

}  // namespace verbena::provider
