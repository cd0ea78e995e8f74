#pragma once

#include <boost/intrusive/list.hpp>

#include <atomic>
#include <memory>

#include "device/event_queue.hpp"
#include "engine/engine.hpp"
#include "process/boundary.hpp"
#include "process/process.hpp"

namespace verbena::provider {

// Tells what a forked child has made from what it has inherited.
class Generation {
 public:
  bool is_inherited() const {
    return made_in_.load(std::memory_order_acquire) != Process::generation();
  }
  void renew() { made_in_ = Process::generation(); }

 private:
  std::atomic<unsigned> made_in_{Process::generation()};
};

// The ibv_* struct that a program holds. libibverbs reads it before it calls us, so it is a shell,
// kept apart from the pooled object that it names.
class VerbsObject : public Generation,
                    public boost::intrusive::list_base_hook<
                        boost::intrusive::link_mode<boost::intrusive::normal_link>> {
 public:
  VerbsObject() = default;
  VerbsObject(const VerbsObject&) = delete;
  virtual ~VerbsObject() = default;

  // Ends the holds on the object that are not objects themselves, as the context is closing.
  virtual void detach(Engine& /*engine*/) {}
  // Throws a Refusal if the object has dependents.
  virtual void destroy_object(Engine& engine) = 0;
  // Then takes back its unread events, and waits until the program has acknowledged the others.
  virtual void drain_events(EventQueue& /*async_events*/) {}
};

// Owns the shells of one context.
class VerbsObjects {
 public:
  // Under --check, a shell stays for a while, so that a use of it can be reported and not crash.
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

  // Newest first is nearly the right order, but a bind or a rereg makes an older object a
  // dependent.
  void destroy_all(Engine& engine) {
    for (VerbsObject& wrapper : list_) wrapper.detach(engine);
    for (std::size_t before = 0; before != list_.size();) {
      before = list_.size();
      list_.remove_and_dispose_if(
          [&](const VerbsObject& wrapper) {
            try {
              const_cast<VerbsObject&>(wrapper).destroy_object(engine);
              return true;
            } catch (const std::exception&) {  // It has dependents, until a later round.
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
